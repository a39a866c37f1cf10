// Elementwise kernels that copy the bricks of a layout, without its erased bricks and unused
// entries. An item is CH_SLOTS_PER_ITEM consecutive slots, and a scan gives its output offset.
#ifndef CUHASH_KERNELS_TABLE_REHASH_H
#define CUHASH_KERNELS_TABLE_REHASH_H

#include "kernels/runtime/run.h"
#include "kernels/table/edit.h"

enum { CH_SLOTS_PER_ITEM = 16 };

#define CH_FOR_EACH_ITEM_SLOT(slot, layout, item)                                     \
  for (ch_slot *slot = (layout).slots + (item) * CH_SLOTS_PER_ITEM,                   \
               *end_slot = (layout).slots + ch_min(((item) + 1) * CH_SLOTS_PER_ITEM,  \
                                                   ch_count_layout_slots(&(layout))); \
       (slot) < end_slot; (slot)++)

// Counts each item's cells or, with `counts_runs`, the entries that its runs reserve.
typedef struct ch_count_entries_job {
  int64_t *counts;
  ch_layout layout;
  bool counts_runs;
} ch_count_entries_job;

CH_INLINE void ch_count_entries_run(const ch_count_entries_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane), count = 0;
    CH_FOR_EACH_ITEM_SLOT(slot, job->layout, item) {
      int cell_count = ch_popcount(slot->brick.mask);
      count += job->counts_runs ? ch_get_run_capacity(cell_count) : (uint32_t)cell_count;
    }
    job->counts[item] = count;
  }
}
CH_DECLARE_ELEMENTWISE(count_entries);

// Copies the values of the cells of `slot`, and returns their count.
CH_INLINE int ch_copy_brick_values(uint32_t *output, const ch_layout *layout, ch_slot *slot) {
  const uint32_t *values = ch_get_cell_entry(layout->rows, &slot->brick, 0);
  int count = ch_popcount(slot->brick.mask);
  for (int i = 0; i < count; i++) output[i] = values[i];
  return count;
}

// Prefetches the runs of an item. One past the last has no slots.
CH_INLINE void ch_prefetch_runs(const ch_layout *layout, int64_t item) {
  CH_FOR_EACH_ITEM_SLOT(slot, *layout, item) {
    uint32_t is_listed = ch_has_multiple_cells(slot->brick.mask);
    ch_prefetch(layout->rows + (slot->brick.base & -is_listed));
  }
}

// Lists the value of every cell.
typedef struct ch_list_values_job {
  uint32_t *values;
  const int64_t *offsets;
  ch_layout layout;
} ch_list_values_job;

CH_INLINE void ch_list_values_run(const ch_list_values_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    uint32_t *output = job->values + job->offsets[item];
    ch_prefetch_runs(&job->layout, item + 4);
    CH_FOR_EACH_ITEM_SLOT(slot, job->layout, item) {
      output += ch_copy_brick_values(output, &job->layout, slot);
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_values);

// Returns the slot of the brick of `code`, and sets `is_claimed` if it was empty. Returns NULL if
// the probe is too long. Threads may call it concurrently.
CH_INLINE ch_slot *ch_claim_slot(const ch_layout *layout, uint64_t code, bool *is_claimed) {
  int64_t index = (int64_t)ch_get_home_slot(layout, code), end = ch_get_probe_end(layout, index);
  uint64_t key = ch_get_slot_key(code), flag = ch_get_collision_flag(code);
  for (; index < end; index++) {
    uint64_t *word = &layout->slots[index].key;
#ifdef __CUDACC__
    uint64_t seen = *(volatile uint64_t *)word;
    if (!seen) seen = atomicCAS((unsigned long long *)word, 0ULL, key);
#else
    uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    if (!seen)
      __atomic_compare_exchange_n(word, &seen, key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
    *is_claimed = !seen;
    if (!seen || ch_is_slot_match(seen, key)) return layout->slots + index;
#ifdef __CUDACC__
    if (!(seen & flag)) atomicOr((unsigned long long *)word, flag);
#else
    if (!(seen & flag)) __atomic_fetch_or(word, flag, __ATOMIC_RELAXED);
#endif
  }
  return NULL;
}

// Moves each brick that has a cell to `target`, whose slots are zeroed. A probe that is too long
// sets `error_index`.
typedef struct ch_move_bricks_job {
  ch_layout target, source;
  const int64_t *offsets;
  uint64_t *error_index;
} ch_move_bricks_job;

CH_INLINE void ch_move_bricks_run(const ch_move_bricks_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    uint32_t offset = (uint32_t)job->offsets[item], occupied = 0, bit = 1;
    ch_prefetch_runs(&job->source, item + 4);
    CH_FOR_EACH_ITEM_SLOT(slot, job->source, item) {
      occupied |= bit & -(uint32_t)(slot->brick.mask != 0);
      bit <<= 1;
    }
    for (; occupied; occupied &= occupied - 1) {
      ch_slot *slot =
          job->source.slots + item * CH_SLOTS_PER_ITEM + ch_count_trailing_zeros(occupied);
      ch_brick brick = slot->brick;
      if (ch_has_multiple_cells(brick.mask)) {
        brick.base = offset;
        offset += ch_get_run_capacity(
            ch_copy_brick_values(job->target.rows + offset, &job->source, slot));
      }
      bool is_claimed = false;
      ch_slot *target = ch_claim_slot(&job->target, slot->key, &is_claimed);
      if (target) {
        target->brick = brick;
      } else {
        ch_atomic_min(job->error_index, (uint64_t)item);
      }
    }
  }
}
CH_DECLARE_ELEMENTWISE(move_bricks);

#endif
