// What the voxel operations share.
#ifndef CUHASH_SRC_VOXELS_VOXELS_H
#define CUHASH_SRC_VOXELS_VOXELS_H

#include "src/table/table.h"

// For each key, the number of distinct keys in its own dilation by a transposed stencil, as i32.
cuhash_array ch_count_candidates(ch_call *call, const cuhash_array *keys,
                                 const ch_stencil *stencil);

// Fails the call if that many distinct keys exceed the row limit or the memory.
void ch_check_result_size(ch_call *call, double min_key_count, int dims);

// Fails the call if a lower bound on the dilation of `keys` exceeds the row limit or the memory.
void ch_check_dilation_size(ch_call *call, const cuhash_array *keys, const ch_stencil *stencil);

// The cells of N x D points. Returns the first coordinate that has none, or -1.
int64_t ch_quantize_points(ch_call *call, const cuhash_array *cells, const cuhash_array *points,
                           const cuhash_grid *grid);

// floor(key / stride), for a stride on each axis.
cuhash_array ch_coarsen_keys(ch_call *call, const cuhash_array *keys, const int32_t *stride);

// Groups with only `coords` and `first`, from 0.
cuhash_groups ch_list_first_rows(ch_call *call, const cuhash_array *keys);

// The distinct keys, in first-seen order.
static inline cuhash_array ch_list_distinct_keys(ch_call *call, const cuhash_array *keys) {
  return ch_list_first_rows(call, keys).coords;
}

// Groups whose arrays are temporaries of the call.
cuhash_groups ch_group_keys(ch_call *call, const cuhash_array *keys, int base);
// As ch_group_keys, given the index of `keys`, which it releases.
cuhash_groups ch_group_indexed_keys(ch_call *call, ch_index *index, const cuhash_array *keys,
                                    int base);
void ch_publish_groups(ch_call *call, cuhash_groups *out, const cuhash_groups *groups);

#endif
