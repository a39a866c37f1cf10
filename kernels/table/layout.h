// A table's memory layout and probe sequence. docs/design.md explains the design.
#ifndef CUHASH_KERNELS_TABLE_LAYOUT_H
#define CUHASH_KERNELS_TABLE_LAYOUT_H

#include "../runtime/portable.h"

// A code is a brick's hash above five bits that index one of its 32 cells. In a slot's key those
// five bits hold flags instead.
enum {
  CH_CELL_BITS = 5,
  CH_CELL_MASK = 31,
  CH_OCCUPIED = 1,
  CH_COLLISION_FLAGS = 30  // four flags; an insertion that skips this slot sets its own
};

// `base` is the row itself when `mask` has one bit, and otherwise an offset into `rows`.
typedef struct ch_brick {
  uint32_t mask, base;
} ch_brick;

typedef struct __attribute__((aligned(16))) ch_slot {
  uint64_t key;
  ch_brick brick;
} ch_slot;

// The slots form equal regions. A brick is stored at or after its home slot, which is among the
// first `home_count` of its region. The remaining slots let probes end without wrapping around.
typedef struct ch_layout {
  ch_slot *slots;
  uint32_t *rows;  // never empty
  uint32_t region_count, slots_per_region, home_count;
} ch_layout;

CH_INLINE uint32_t ch_get_cell(uint64_t code) { return (uint32_t)code & CH_CELL_MASK; }
CH_INLINE uint64_t ch_get_slot_key(uint64_t code) {
  return (code & ~(uint64_t)CH_CELL_MASK) | CH_OCCUPIED;
}

// With four flags, a miss continues past a slot for only a quarter of the insertions that did.
CH_INLINE uint32_t ch_get_collision_flag(uint64_t code) { return 2U << (code >> CH_CELL_BITS & 3); }

CH_INLINE uint32_t ch_get_region(uint64_t code, uint32_t region_count) {
  return ch_scale_to_range((uint32_t)(code >> 32), region_count);
}

CH_INLINE uint32_t ch_get_home(uint64_t code, uint32_t home_count) {
  return ch_scale_to_range((uint32_t)code & ~(uint32_t)CH_CELL_MASK, home_count);
}

CH_INLINE uint64_t ch_get_home_slot(const ch_layout *layout, uint64_t code) {
  return (uint64_t)ch_get_region(code, layout->region_count) * layout->slots_per_region +
         ch_get_home(code, layout->home_count);
}

CH_INLINE bool ch_is_slot_match(uint64_t slot_key, uint64_t key) {
  return ((slot_key ^ key) & ~(uint64_t)CH_COLLISION_FLAGS) == 0;
}

CH_INLINE bool ch_has_multiple_cells(uint32_t mask) { return (mask & (mask - 1)) != 0; }

CH_INLINE uint32_t ch_get_cell_rank(uint32_t mask, uint32_t cell) {
  return (uint32_t)ch_popcount(mask & ((1U << cell) - 1));
}

#ifdef __CUDACC__
// One 16-byte load through the read-only cache.
CH_INLINE ch_slot ch_load_slot(const ch_slot *slot) {
  uint4 words = __ldg((const uint4 *)slot);
  return {(uint64_t)words.y << 32 | words.x, {words.z, words.w}};
}
CH_INLINE uint32_t ch_load_row(const uint32_t *row) { return __ldg(row); }
#else
CH_INLINE ch_slot ch_load_slot(const ch_slot *slot) { return *slot; }
CH_INLINE uint32_t ch_load_row(const uint32_t *row) { return *row; }
#endif

// Finishes a probe whose first `slot` is already loaded from `address`. An absent brick has mask 0.
CH_INLINE ch_brick ch_finish_probe(const ch_slot *address, ch_slot slot, uint64_t code) {
  while (!ch_is_slot_match(slot.key, ch_get_slot_key(code))) {
    if (!(slot.key & ch_get_collision_flag(code))) {
      ch_brick absent = {0, 0};
      return absent;
    }
    slot = ch_load_slot(++address);
  }
  return slot.brick;
}

CH_INLINE ch_brick ch_find_brick(const ch_layout *layout, uint64_t code) {
  const ch_slot *address = layout->slots + ch_get_home_slot(layout, code);
  return ch_finish_probe(address, ch_load_slot(address), code);
}

// Returns all ones if `brick` lacks `cell`, otherwise 0. Masks, unlike conditions, never become
// branches, which keeps the CPU's loops vectorised.
CH_INLINE uint32_t ch_get_miss_mask(ch_brick brick, uint32_t cell) {
  return (brick.mask >> cell & 1) - 1;
}

// Returns the index in `rows` of the row of `cell`, or -1 if `brick` lacks it or has only one cell.
CH_INLINE int32_t ch_get_row_list_index(ch_brick brick, uint32_t cell) {
  uint32_t no_entry_mask =
      ch_get_miss_mask(brick, cell) | -(uint32_t)!ch_has_multiple_cells(brick.mask);
  return (int32_t)((brick.base + ch_get_cell_rank(brick.mask, cell)) | no_entry_mask);
}

// Returns the row of `cell` in a single-cell brick, or -1 if `brick` lacks it.
CH_INLINE int32_t ch_get_single_cell_row(ch_brick brick, uint32_t cell) {
  return (int32_t)(brick.base | ch_get_miss_mask(brick, cell));
}

CH_INLINE int32_t ch_get_cell_row(const ch_layout *layout, ch_brick brick, uint32_t cell) {
  int32_t index = ch_get_row_list_index(brick, cell);
  return index >= 0 ? (int32_t)ch_load_row(layout->rows + index)
                    : ch_get_single_cell_row(brick, cell);
}

#endif
