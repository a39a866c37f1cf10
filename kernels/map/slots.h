// Elementwise kernels that assign and test a map's slots. An item is a row of the batch.
#ifndef CUHASH_KERNELS_MAP_SLOTS_H
#define CUHASH_KERNELS_MAP_SLOTS_H

#include "kernels/array/select.h"
#include "kernels/table/edit.h"

// Marks the first occurrence of each key that is present, or of each that is absent.
typedef struct ch_mark_first_keys_job {
  uint8_t *marks;
  const int32_t *slots, *first_rows;
  bool is_present;
} ch_mark_first_keys_job;

CH_INLINE void ch_mark_first_keys_run(const ch_mark_first_keys_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    job->marks[row] = (job->slots[row] >= 0) == job->is_present && job->first_rows[row] == row;
  }
}
CH_DECLARE_ELEMENTWISE(mark_first_keys);

// Replaces each miss with a slot from `pool`, which is marked at the key's first row.
typedef struct ch_assign_slots_job {
  int32_t *slots;
  const int32_t *first_rows;
  ch_selection new_keys;
  ch_row_pool pool;
} ch_assign_slots_job;

CH_INLINE void ch_assign_slots_run(const ch_assign_slots_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane), first_row = job->first_rows[row];
    if (job->slots[row] >= 0) continue;
    int64_t slot = ch_get_pool_row(&job->pool, ch_count_members_before(&job->new_keys, first_row));
    job->slots[row] = row == first_row ? ch_mark_new_row(slot) : (int32_t)slot;
  }
}
CH_DECLARE_ELEMENTWISE(assign_slots);

// Copies slots, with a miss for each free one. A slot that is out of range stays.
typedef struct ch_mask_free_slots_job {
  int32_t *output;
  const int32_t *slots;
  const uint8_t *is_used;
  int64_t slot_count;
  int base;
} ch_mask_free_slots_job;

CH_INLINE void ch_mask_free_slots_run(const ch_mask_free_slots_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane), slot = (int64_t)job->slots[row] - job->base;
    bool is_free = (uint64_t)slot < (uint64_t)job->slot_count && !job->is_used[slot];
    job->output[row] = is_free ? job->base - 1 : job->slots[row];
  }
}
CH_DECLARE_ELEMENTWISE(mask_free_slots);

#endif
