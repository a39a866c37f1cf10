// The parameters of in-place insertion and erasure, and the rules that both back ends follow.
//
// An erased brick keeps its slot, with a mask of 0, until the next rehash. Insertion probes may
// continue into the next region, which lookups follow without a change.
#ifndef CUHASH_KERNELS_TABLE_EDIT_H
#define CUHASH_KERNELS_TABLE_EDIT_H

#include "kernels/table/jobs.h"

// At the max load factor, a probe exceeds CH_MAX_PROBE_LENGTH once in 10^12 insertions. The last
// CH_TRAILING_SLOTS of a layout stay empty, because the CPU's lookups read ahead.
enum { CH_MAX_PROBE_LENGTH = 256, CH_TRAILING_SLOTS = 3 };

CH_HOST_DEVICE int64_t ch_count_layout_slots(const ch_layout *layout) {
  return (int64_t)layout->region_count * layout->slots_per_region;
}

CH_INLINE int64_t ch_get_probe_end(const ch_layout *layout, int64_t home_slot) {
  return ch_min(home_slot + CH_MAX_PROBE_LENGTH, ch_count_layout_slots(layout) - CH_TRAILING_SLOTS);
}

// The entries of `layout.rows` that an editable layout reserves for a brick of `cell_count` cells.
// The CPU adds one cell at a time, so it rounds up to a power of two, from 4.
CH_INLINE uint32_t ch_get_run_capacity(int cell_count) {
  if (cell_count < 2) return 0;
#ifdef __CUDACC__
  return (uint32_t)cell_count;
#else
  return 1U << (32 - __builtin_clz((uint32_t)(cell_count - 1) | 3));
#endif
}

// The sign bit of a row marks the first occurrence in a batch of a key that was absent. Rows are
// below INT32_MAX, so a marked row differs from a miss.
CH_HOST_DEVICE int32_t ch_mark_new_row(int64_t row) { return (int32_t)row | INT32_MIN; }
CH_HOST_DEVICE bool ch_is_new_row(int32_t row) { return row < -1; }
CH_HOST_DEVICE int32_t ch_unmark_row(int32_t row) { return row & INT32_MAX; }

// Rows for new keys: a stack of erased rows, and then those from `row_count` on.
typedef struct ch_row_pool {
  const int32_t *free_rows;
  int64_t free_count, row_count;
} ch_row_pool;

// The row of the new key with index `rank` in first-seen order.
CH_HOST_DEVICE int64_t ch_get_pool_row(const ch_row_pool *pool, int64_t rank) {
  return rank < pool->free_count ? pool->free_rows[pool->free_count - 1 - rank]
                                 : pool->row_count + rank - pool->free_count;
}

typedef struct ch_index_counts {
  int64_t key_count, brick_count;
  int64_t used_slot_count, row_list_size;  // including erased bricks and unused entries
  int64_t position_count;                  // of a wide index
} ch_index_counts;

// The capacity that a batch needs beyond the keys of the index.
typedef struct ch_reservation {
  int64_t brick_count, row_list_size, position_count;
} ch_reservation;

typedef enum ch_insert_status {
  CH_INSERTED,
  CH_LAYOUT_FULL,     // the slots or the row list have reached their limit
  CH_POSITIONS_FULL,  // the arrays of a wide index have
  CH_KEY_OUTSIDE_BOX,
  CH_HASH_CONFLICT  // a probe was too long, or two wide keys have the same code
} ch_insert_status;

// One attempt to insert the keys from `next_key` on. The CPU stops at the first that does not fit.
// A GPU inserts all or none.
typedef struct ch_insert_job {
  const int32_t *coords;
  int64_t count;
  // A new key's row is its entry of `given_rows`, or else is from `pool`, which only the CPU
  // supports, or else is `first_row` plus its index.
  const int32_t *given_rows;
  const ch_row_pool *pool;
  int64_t first_row;
  // Optional, and only for the CPU. On entry, each key's row if it is known to be present, or -1.
  // On exit, its row, marked if it is new.
  int32_t *rows;

  ch_view view;
  ch_index_counts counts, limits;  // the kernel updates `counts`
  int64_t next_key, new_key_count;
  ch_insert_status status;
  ch_reservation reservation;  // raised by an attempt that does not fit
} ch_insert_job;

// The bytes of `workspace` per key.
enum { CH_ERASE_WORKSPACE_BYTES = 16 };

// Erasure allocates nothing, so it can undo an insertion after an allocation has failed.
typedef struct ch_erase_job {
  const int32_t *coords;
  int64_t count;
  // Optional, except for a wide index on a GPU. Each key's row or -1, to skip the misses, or with
  // `only_new_rows` all keys but the marked ones.
  const int32_t *rows;
  bool only_new_rows;
  int32_t *erased_rows;  // optional, and only for the CPU: receives them in first-seen order
  void *workspace;       // only for a GPU: `count` + 1 entries

  ch_view view;
  int64_t erased_key_count, erased_brick_count;  // outputs
} ch_erase_job;

CH_INLINE bool ch_is_key_selected(const ch_erase_job *job, int64_t index) {
  if (!job->rows) return true;
  return job->only_new_rows ? ch_is_new_row(job->rows[index]) : job->rows[index] != -1;
}

CH_INLINE bool ch_is_wide_key_at(const ch_view *view, const int32_t *key, uint32_t position) {
  return ch_verify_key(view, ch_get_key_format(&view->codec), key, (int32_t)position) >= 0;
}

CH_INLINE void ch_store_wide_key(const ch_view *view, int64_t position, const int32_t *key,
                                 uint32_t row) {
  int dims = view->codec.dims;
  for (int axis = 0; axis < dims; axis++)
    ((int32_t *)view->coords)[position * dims + axis] = key[axis];
  ((int32_t *)view->rows)[position] = (int32_t)row;
}

// The address of the value of `cell`, which `brick` must have.
CH_INLINE uint32_t *ch_get_cell_entry(uint32_t *rows, ch_brick *brick, uint32_t cell) {
  return ch_has_multiple_cells(brick->mask)
             ? rows + brick->base + ch_get_cell_rank(brick->mask, cell)
             : &brick->base;
}

// Both require `job->count` >= 1.
CH_DECLARE_KERNEL(ch_insert_into_layout, ch_insert_job *job);
CH_DECLARE_KERNEL(ch_erase_from_layout, ch_erase_job *job);

#endif
