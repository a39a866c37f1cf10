// Inserts a region's keys into its slots. A vector of keys probes its slots in one step, which
// claims the empty ones and sets the cells' bits. Keys that collide with another brick probe the
// next slot before the next batch starts. So a key's rows reach its slot in order, and the first
// one sets its bit.
#include "kernels/table/cpu/build.h"

enum { MAX_PROBES_PER_KEY = 10, MAX_RETRIES = CH_MAX_PENDING_PROBES - CH_MAX_READ_SIZE };

// Keys, and the byte offsets of the slots that they probe next.
typedef struct probe_list {
  const uint32_t *low, *high, *row, *slot_offset;
  int64_t count;
} probe_list;

typedef struct __attribute__((aligned(64))) retry_queue {
  uint32_t low[CH_MAX_PENDING_PROBES], high[CH_MAX_PENDING_PROBES], row[CH_MAX_PENDING_PROBES],
      slot_offset[CH_MAX_PENDING_PROBES];
} retry_queue;

typedef struct inserter {
  ch_region region;
  retry_queue *queue;  // for keys that collided with another brick
  int64_t retry_count, probe_budget;
  char *slots;
  uint32_t end_offset;  // the offset of a slot that stays empty
} inserter;

// One probe per SIMD lane. Lanes of the same brick behave as if they ran sequentially.
typedef struct probe_vector {
  ch_simd_vector low, high, row, slot_offset;
  ch_simd_vector earlier_cells, first_row;  // among the lanes for the same slot
  ch_lane_mask lanes;
} probe_vector;

// Sets `earlier_cells` and `first_row`. Returns the lanes that probe the same slot as an earlier
// lane, but for a different brick.
CH_INLINE ch_lane_mask resolve_conflicts(probe_vector *self, const uint32_t *slot_offsets) {
  self->first_row = self->row;
  ch_simd_vector previous_lane = ch_simd_find_conflicts(slot_offsets);
  ch_lane_mask duplicates = ch_simd_test_nonzero(self->lanes, previous_lane ^ ch_simd_iota(0));
  if (!ch_get_mask_bits(duplicates)) return duplicates;
  ch_simd_vector previous_low = ch_simd_permute(self->low, previous_lane);
  ch_simd_vector difference = (previous_low ^ self->low) >> CH_CELL_BITS |
                              (ch_simd_permute(self->high, previous_lane) ^ self->high);
  self->earlier_cells = ch_simd_select(duplicates, ch_simd_make_bit(previous_low & CH_CELL_MASK),
                                       self->earlier_cells);
  CH_UNROLL for (int distance = 1; distance < CH_SIMD_LANE_COUNT; distance *= 2) {
    self->earlier_cells |= ch_simd_permute(self->earlier_cells, previous_lane);
    previous_lane = ch_simd_permute(previous_lane, previous_lane);
  }
  self->first_row = ch_simd_permute(self->row, previous_lane);
  return ch_simd_test_nonzero(duplicates, difference);
}

// `previous_mask` has the cells that each lane found in its brick.
CH_INLINE void record_new_cells(ch_region *self, const probe_vector *keys, ch_lane_mask matches,
                                ch_simd_vector previous_mask) {
  ch_simd_vector cell = keys->low & CH_CELL_MASK;
  ch_lane_mask is_extra = ch_simd_test_zero(ch_simd_test_nonzero(matches, previous_mask),
                                            previous_mask & ch_simd_make_bit(cell));
  ch_lane_mask is_second = ch_simd_test_zero(is_extra, previous_mask & (previous_mask - 1));
  self->brick_count += ch_count_mask_lanes(ch_simd_test_zero(matches, previous_mask));
  ch_simd_compress_store(self->extra_cell_refs + self->extra_cell_count, is_extra,
                         CH_MAKE_CELL_REF(keys->slot_offset, cell));
  ch_simd_compress_store(self->extra_cell_rows + self->extra_cell_count, is_extra, keys->row);
  self->extra_cell_count += ch_count_mask_lanes(is_extra);
  ch_simd_compress_store(self->first_cell_refs + self->first_cell_count, is_second,
                         CH_MAKE_CELL_REF(keys->slot_offset, ch_simd_find_bit(previous_mask)));
  self->first_cell_count += ch_count_mask_lanes(is_second);
}

CH_INLINE void enqueue_retries(inserter *self, const probe_vector *keys, ch_lane_mask collides) {
  ch_simd_compress_store(self->queue->low + self->retry_count, collides, keys->low);
  ch_simd_compress_store(self->queue->high + self->retry_count, collides, keys->high);
  ch_simd_compress_store(self->queue->row + self->retry_count, collides, keys->row);
  ch_simd_compress_store(self->queue->slot_offset + self->retry_count, collides,
                         keys->slot_offset + (uint32_t)sizeof(ch_slot));
  self->retry_count += ch_count_mask_lanes(collides);
}

// `slot_offset` points to the offsets of `keys` in memory. `key` and `flag` are as in layout.h.
CH_INLINE void probe_slots(inserter *self, const probe_vector *keys, const uint32_t *slot_offset) {
  ch_slot_vectors slot = ch_load_slots(self->slots, slot_offset, 1);
  ch_simd_vector key = (keys->low & ~(uint32_t)CH_CELL_MASK) | CH_OCCUPIED;
  ch_simd_vector flag = ch_simd_get_collision_flag(keys->low);
  ch_lane_mask is_empty = ch_simd_test_zero(keys->lanes, slot.low);
  slot.low = ch_simd_select(is_empty, key, slot.low);
  slot.high = ch_simd_select(is_empty, keys->high, slot.high);
  slot.base = ch_simd_select(is_empty, keys->first_row, slot.base);
  ch_simd_vector difference =
      ((slot.low ^ key) & ~(uint32_t)CH_COLLISION_FLAGS) | (slot.high ^ keys->high);
  ch_lane_mask matches = ch_simd_test_zero(keys->lanes, difference);
  ch_lane_mask collides = ch_simd_test_nonzero(keys->lanes, difference);
  ch_simd_vector previous_mask = slot.mask | keys->earlier_cells;
  slot.low = ch_simd_select(collides, slot.low | flag, slot.low);
  slot.mask = ch_simd_select(matches, previous_mask | ch_simd_make_bit(keys->low & CH_CELL_MASK),
                             slot.mask);
  ch_store_slots(self->slots, slot_offset, slot);
  record_new_cells(&self->region, keys, matches, previous_mask);
  enqueue_retries(self, keys, collides);
}

CH_INLINE void prefetch_slots(const inserter *self, const uint32_t *slot_offset, int64_t count) {
#pragma GCC unroll 16
  for (int64_t i = 0; i < count; i++) ch_prefetch(self->slots + slot_offset[i]);
}

static void run_probes(inserter *state, const probe_list *input) {
  inserter self = *state;
  const probe_list list = *input;
  int64_t prefetch_count = self.end_offset > CH_CACHED_BYTES ? list.count : 0;
  prefetch_slots(&self, list.slot_offset, ch_min(prefetch_count, CH_PREFETCH_DISTANCE));
  for (int64_t i = 0, lane_count; i < list.count; i += lane_count) {
    if (i + CH_PREFETCH_DISTANCE + CH_SIMD_LANE_COUNT <= prefetch_count)
      prefetch_slots(&self, list.slot_offset + i + CH_PREFETCH_DISTANCE, CH_SIMD_LANE_COUNT);
    probe_vector keys = {.low = ch_simd_load(list.low + i),
                         .high = ch_simd_load(list.high + i),
                         .row = ch_simd_load(list.row + i),
                         .slot_offset = ch_simd_load(list.slot_offset + i),
                         .lanes = ch_make_prefix_mask(CH_SIMD_LANE_COUNT)};
    uint32_t conflicts = ch_get_mask_bits(resolve_conflicts(&keys, list.slot_offset + i)),
             masked_offsets[CH_SIMD_LANE_COUNT];
    const uint32_t *slot_offset = list.slot_offset + i;
    lane_count = CH_SIMD_LANE_COUNT;
    // The vector ends before the first conflict, and its other lanes probe the unused slot.
    if (__builtin_expect(conflicts || list.count - i < CH_SIMD_LANE_COUNT, 0)) {
      lane_count =
          ch_min(list.count - i, ch_count_trailing_zeros(conflicts | 1U << CH_SIMD_LANE_COUNT));
      keys.lanes = ch_make_prefix_mask(lane_count);
      ch_simd_vector offsets =
          ch_simd_select(keys.lanes, keys.slot_offset, (ch_simd_vector){0} + self.end_offset);
      slot_offset = memcpy(masked_offsets, &offsets, sizeof offsets);
    }
    probe_slots(&self, &keys, slot_offset);
  }
  *state = self;
}

// Without a compress instruction, one key at a time is faster. Only a collision is a branch.
static void run_scalar_probes(inserter *self, const probe_list *keys) {
  ch_region region = self->region;
  const probe_list list = *keys;
  bool should_prefetch = self->end_offset > CH_CACHED_BYTES;
  for (int64_t i = 0; i < list.count; i++) {
    if (should_prefetch)
      ch_prefetch(self->slots + list.slot_offset[ch_min(i + 16, list.count - 1)]);
    uint64_t code = (uint64_t)list.high[i] << 32 | list.low[i], key = ch_get_slot_key(code);
    uint32_t offset = list.slot_offset[i];
    ch_slot *slot = (ch_slot *)((char *)region.slots + offset);
    for (; !ch_is_slot_match(slot->key, key & -(slot->key & CH_OCCUPIED)); slot++) {
      slot->key |= ch_get_collision_flag(code);
      if (--self->probe_budget < 0 || (offset += sizeof *slot) >= self->end_offset) {
        self->probe_budget = -1;
        return;
      }
    }
    uint32_t mask = slot->brick.mask, cell = ch_get_cell(code), row = list.row[i];
    uint32_t is_first = mask == 0, is_extra = ~(is_first | mask >> cell) & 1;
    slot->key |= key;
    slot->brick.mask = mask | 1U << cell;
    slot->brick.base |= row & -is_first;
    region.brick_count += is_first;
    region.extra_cell_refs[region.extra_cell_count] = CH_MAKE_CELL_REF(offset, cell);
    region.extra_cell_rows[region.extra_cell_count] = row;
    region.extra_cell_count += is_extra;
    region.first_cell_refs[region.first_cell_count] =
        CH_MAKE_CELL_REF(offset, (uint32_t)ch_count_trailing_zeros(mask | 1U << CH_CELL_MASK));
    region.first_cell_count += is_extra & !ch_has_multiple_cells(mask);
  }
  self->region = region;
}

// Returns the number of keys read.
static int probe_home_slots(inserter *self, ch_region_reader *reader) {
  alignas(64) uint32_t slot_offset[CH_MAX_READ_SIZE];
  int count = ch_read_region(reader);
  for (int i = 0; i < count; i += CH_SIMD_LANE_COUNT) {
    ch_simd_vector hash_bits = ch_simd_load(reader->low + i) & ~(uint32_t)CH_CELL_MASK;
    ch_simd_store(slot_offset + i, ch_simd_scale_to_range(hash_bits, self->region.home_count) *
                                       (uint32_t)sizeof(ch_slot));
  }
  probe_list keys = {reader->low, reader->high, reader->rows, slot_offset, count};
  self->probe_budget += (MAX_PROBES_PER_KEY - 1L) * count;
  if (count) (CH_SIMD_LANE_COUNT > 4 ? run_probes : run_scalar_probes)(self, &keys);
  return count;
}

static bool has_overrun(const inserter *self) {
  uint32_t max_offset = 0;
  for (int64_t i = 0; i < self->retry_count; i++)
    max_offset =
        self->queue->slot_offset[i] > max_offset ? self->queue->slot_offset[i] : max_offset;
  return max_offset >= self->end_offset;
}

bool ch_insert_keys(ch_region *region, ch_region_reader *reader, int64_t max_extra_cells) {
  inserter self = {*region, .probe_budget = 4096, .slots = (char *)region->slots,
                   .end_offset = (region->slot_count - CH_UNUSED_SLOTS) * sizeof(ch_slot)};
  retry_queue queues[2];
  probe_list retries = {};
  for (int queue_index = 0;; queue_index ^= 1) {
    retry_queue *next = self.queue = queues + queue_index;
    self.retry_count = 0;
    if (retries.count) run_probes(&self, &retries);
    int read_count = self.retry_count <= MAX_RETRIES ? probe_home_slots(&self, reader) : 0;
    if (!read_count && !self.retry_count) break;
    self.probe_budget -= retries.count;
    if (self.probe_budget < 0 || self.region.extra_cell_count > max_extra_cells ||
        has_overrun(&self))
      return false;
    retries = (probe_list){next->low, next->high, next->row, next->slot_offset, self.retry_count};
  }
  *region = self.region;
  return true;
}
