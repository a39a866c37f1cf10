// Fills regions: inserts each region's keys, and then writes the rows of its multi-cell bricks.
#include "kernels/table/cpu/build.h"

typedef struct fill_totals {
  uint64_t key_count, brick_count, row_list_size;
  int32_t region_overflow;
} fill_totals;

typedef struct fill_task {
  const ch_partition *partition;
  fill_totals *totals;
  uint32_t *scratch;
  int64_t max_extra_cells, list_capacity, words_per_thread;
} fill_task;

// Assigns each multi-cell brick a range of `rows`, from `next_offset` on, and fills that range.
CH_INLINE void write_row_list(const ch_region *region, uint32_t *rows, uint32_t next_offset,
                              bool should_prefetch) {
  ch_slot *slots = region->slots;
  const uint32_t *first_refs = region->first_cell_refs, *extra_refs = region->extra_cell_refs;
  const uint32_t *extra_rows = region->extra_cell_rows;
  CH_UNROLL for (int64_t i = 0, count = region->first_cell_count; i < count; i++) {
    if (should_prefetch) ch_prefetch(ch_get_brick(slots, first_refs[i + CH_PREFETCH_DISTANCE]));
    ch_brick *brick = ch_get_brick(slots, first_refs[i]), original = *brick;
    rows[ch_get_row_offset((ch_brick){original.mask, next_offset}, first_refs[i])] = original.base;
    brick->base = next_offset;
    next_offset += (uint32_t)ch_popcount(original.mask);
  }
  // A store whose address waits for a load stalls the loads after it, so offsets are computed
  // apart.
  for (int64_t first = 0; first < region->extra_cell_count; first += CH_BATCH_SIZE) {
    uint32_t offsets[CH_BATCH_SIZE], slot_indices[CH_BATCH_SIZE];
    const uint32_t *refs = extra_refs + first;
    int64_t count = ch_min(CH_BATCH_SIZE, region->extra_cell_count - first);
    for (int64_t i = 0; i < count; i += CH_SIMD_LANE_COUNT) {
      ch_simd_vector indices = ch_simd_load(refs + i) >> CH_CELL_BITS;
      ch_simd_store(slot_indices + i,
                    ch_simd_select(ch_make_prefix_mask(count - i), indices, ch_simd_broadcast(0)));
    }
    for (int64_t i = 0; i < count; i += CH_SIMD_LANE_COUNT) {
      for (int lane = 0; should_prefetch && lane < CH_SIMD_LANE_COUNT; lane++) {
        ch_prefetch(ch_get_brick(slots, refs[i + lane + CH_PREFETCH_DISTANCE]));
      }
      ch_slot_vectors slot = ch_load_slots((const char *)slots, slot_indices + i, sizeof(uint64_t));
      ch_simd_vector bit = ch_simd_make_bit(~ch_simd_load(refs + i) & CH_CELL_MASK);
      ch_simd_store(offsets + i, slot.base + ch_simd_popcount(slot.mask & (bit - 1)));
    }
    CH_UNROLL for (int64_t i = 0; i < count; i++) rows[offsets[i]] = extra_rows[first + i];
  }
}

static bool fill_region(const fill_task *task, int64_t region_index, uint32_t *scratch) {
  const ch_layout *layout = &task->partition->job->layout;
  ch_region region = {.slots = layout->slots + region_index * layout->slots_per_region,
                      .slot_count = layout->slots_per_region,
                      .home_count = layout->home_count,
                      .extra_cell_refs = scratch,
                      .extra_cell_rows = scratch + task->list_capacity,
                      .first_cell_refs = scratch + 2 * task->list_capacity};
  memset(region.slots, 0, layout->slots_per_region * sizeof(ch_slot));
  ch_region_reader reader;
  ch_init_region_reader(&reader, task->partition, region_index, layout->region_count);
  if (!ch_insert_keys(&region, &reader, task->max_extra_cells)) return false;
  uint64_t row_list_size = (uint64_t)(region.first_cell_count + region.extra_cell_count);
  uint64_t first_offset =
      __atomic_fetch_add(&task->totals->row_list_size, row_list_size, __ATOMIC_RELAXED);
  if (first_offset + row_list_size > (uint64_t)task->partition->job->row_capacity) return true;
  if (region.slot_count * sizeof(ch_slot) > CH_CACHED_BYTES) {
    write_row_list(&region, layout->rows, (uint32_t)first_offset, true);
  } else {
    write_row_list(&region, layout->rows, (uint32_t)first_offset, false);
  }
  ch_atomic_add(&task->totals->brick_count, (uint64_t)region.brick_count);
  ch_atomic_add(&task->totals->key_count, (uint64_t)(region.brick_count + region.extra_cell_count));
  return true;
}

static void fill_range(const void *argument, int64_t begin, int64_t end, int worker) {
  const fill_task *task = argument;
  for (int64_t region_index = begin;
       region_index < end && !ch_atomic_load(&task->totals->region_overflow); region_index++) {
    if (!fill_region(task, region_index, task->scratch + worker * task->words_per_thread)) {
      ch_atomic_store(&task->totals->region_overflow, 1);
    }
  }
}

void ch_fill_regions(ch_call *call, ch_build_job *job, const ch_partition *partition,
                     int64_t max_extra_cells, int thread_count) {
  fill_totals totals = {};
  // An iteration may append all its keys to the lists before the limit is checked.
  int64_t list_capacity = ch_min(max_extra_cells + 2 * CH_MAX_PENDING_PROBES, job->count) +
                          CH_PREFETCH_DISTANCE + CH_SIMD_PADDING;
  int64_t words_per_thread =
      2 * list_capacity +
      ch_min(list_capacity, job->layout.slots_per_region + CH_PREFETCH_DISTANCE);
  ch_stack_scratch stack_scratch;
  fill_task task = {partition,
                    &totals,
                    ch_get_scratch_words(call, &stack_scratch, thread_count * words_per_thread),
                    max_extra_cells,
                    list_capacity,
                    words_per_thread};
  if (!task.scratch) return;
  ch_parallel_for(call, thread_count, partition->region_count,
                  ch_ceil_div(partition->region_count, thread_count * 32L), fill_range, &task);
  job->key_count = (int64_t)totals.key_count;
  job->brick_count = (int64_t)totals.brick_count;
  job->row_list_size = (int64_t)totals.row_list_size;
  job->status = job->row_list_size > job->row_capacity ? CH_ROW_LIST_OVERFLOW : CH_BUILT;
  if (totals.region_overflow) job->status = CH_REGION_OVERFLOW;
}
