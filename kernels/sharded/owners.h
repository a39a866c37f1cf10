// Maps keys and windows to the ranks that own them. A rank owns whole blocks of cells, selected by
// a hash that is independent of the table's.
#ifndef CUHASH_KERNELS_SHARDED_OWNERS_H
#define CUHASH_KERNELS_SHARDED_OWNERS_H

#include "kernels/tiled/routes.h"
#include "kernels/voxels/window.h"

// A block is 16 cells on each of the last three axes, 32 x 32 in two dimensions, or 256 in one.
CH_INLINE int ch_get_block_shift(int dims, int axis) {
  return dims == 1 ? 8 : dims == 2 ? 5 : axis >= dims - 3 ? 4 : 0;
}

CH_INLINE uint32_t ch_add_block_to_hash(uint32_t hash, int32_t block) {
  hash = (hash + (uint32_t)block + 0x9E3779B9U) * 0x85EBCA6BU;
  return hash ^ hash >> 15;
}

CH_INLINE uint32_t ch_get_owner(uint32_t hash, int rank_count) {
  return ch_scale_to_range(hash * 0xC2B2AE35U, (uint32_t)rank_count);
}

// An item is a key. It writes the pair of its owner and its index.
typedef struct ch_find_owners_job {
  ch_sort_arrays pairs;
  const int32_t *keys;
  int dims, rank_count;
} ch_find_owners_job;

CH_INLINE void ch_find_lane_owners(const ch_find_owners_job *job, ch_run run, int dims) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    uint32_t hash = 0;
    for (int axis = 0; axis < dims; axis++) {
      hash = ch_add_block_to_hash(hash,
                                  job->keys[index * dims + axis] >> ch_get_block_shift(dims, axis));
    }
    job->pairs.keys[index] = ch_get_owner(hash, job->rank_count);
    job->pairs.values[index] = (uint32_t)index;
  }
}

CH_INLINE void ch_find_owners_run(const ch_find_owners_job *job, ch_run run) {
  CH_WITH_DIMS(job->dims, ch_find_lane_owners, job, run);
}
CH_DECLARE_ELEMENTWISE(find_owners);

// A stencil on one axis. `first_offset` and `last_offset` give the min and the max cell.
typedef struct ch_axis_extent {
  int32_t first_offset, last_offset, stride;
} ch_axis_extent;

// An item is a query. It sets a bit for each rank that its window touches, in `word_count` zeroed
// words, and counts them.
typedef struct ch_mark_window_owners_job {
  uint32_t *masks;
  int64_t *counts;
  const int32_t *keys, *offsets;
  const ch_axis_extent *extents;
  int dims, rank_count, word_count, offset_count;
  bool transposed;
} ch_mark_window_owners_job;

// The block of `key` at an offset, on one axis. It is monotonic in `offset`. A cell that is inexact
// or beyond int32 is a miss on any rank.
CH_INLINE int32_t ch_get_offset_block(const ch_mark_window_owners_job *job, const int32_t *key,
                                      int dims, int axis, int32_t offset) {
  bool is_exact = true;
  int64_t cell =
      ch_apply_offset(key[axis], offset, job->extents[axis].stride, job->transposed, &is_exact);
  return (int32_t)ch_min(ch_max(cell, INT32_MIN), INT32_MAX) >> ch_get_block_shift(dims, axis);
}

// Returns 1 if the rank was not marked before.
CH_INLINE int ch_mark_owner(uint32_t *mask, uint32_t owner) {
  uint32_t word = mask[owner / 32];
  mask[owner / 32] = word | 1U << owner % 32;
  return (int)(~word >> owner % 32 & 1);
}

// Visits the corners of the window's bounding box if that spans at most two blocks per axis and has
// fewer corners than the stencil has offsets, and otherwise each offset.
CH_INLINE void ch_mark_query_owners(const ch_mark_window_owners_job *job, int64_t index, int dims) {
  const int32_t *key = job->keys + index * dims;
  int split_axis_count = 0, owner_count = 0;
  bool is_compact = true;
  uint32_t first_hash = 0, *mask = job->masks + index * job->word_count;
  for (int axis = 0; axis < dims; axis++) {
    int32_t first = ch_get_offset_block(job, key, dims, axis, job->extents[axis].first_offset);
    int32_t last = ch_get_offset_block(job, key, dims, axis, job->extents[axis].last_offset);
    split_axis_count += first != last;
    is_compact &= (int64_t)last - first <= 1;
    first_hash = ch_add_block_to_hash(first_hash, first);
  }
  is_compact = is_compact && split_axis_count < 16 && 1 << split_axis_count <= job->offset_count;
  if (is_compact) owner_count = ch_mark_owner(mask, ch_get_owner(first_hash, job->rank_count));
  for (int i = is_compact; i < (is_compact ? 1 << split_axis_count : job->offset_count); i++) {
    uint32_t hash = 0;
    for (int axis = 0, corner = i; axis < dims; axis++) {
      int32_t offset = is_compact ? job->extents[axis].first_offset : job->offsets[i * dims + axis];
      int32_t block = ch_get_offset_block(job, key, dims, axis, offset);
      if (is_compact &&
          block != ch_get_offset_block(job, key, dims, axis, job->extents[axis].last_offset)) {
        block += corner & 1;
        corner >>= 1;
      }
      hash = ch_add_block_to_hash(hash, block);
    }
    owner_count += ch_mark_owner(mask, ch_get_owner(hash, job->rank_count));
  }
  job->counts[index] = owner_count;
}

CH_INLINE void ch_mark_window_owners_run(const ch_mark_window_owners_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    if (job->dims == 3) {
      ch_mark_query_owners(job, ch_get_item_index(run, lane), 3);
    } else {
      ch_mark_query_owners(job, ch_get_item_index(run, lane), job->dims);
    }
  }
}
CH_DECLARE_ELEMENTWISE(mark_window_owners);

// An item is a query. It writes a pair of a rank and its index for each bit of its mask.
typedef struct ch_list_window_owners_job {
  ch_sort_arrays pairs;
  const uint32_t *masks;
  const int64_t *starts;
  int word_count;
} ch_list_window_owners_job;

CH_INLINE void ch_list_window_owners_run(const ch_list_window_owners_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane), next = job->starts[index];
    for (int word = 0; word < job->word_count; word++) {
      for (uint32_t bits = job->masks[index * job->word_count + word]; bits; bits &= bits - 1) {
        job->pairs.keys[next] = (uint32_t)(32 * word + ch_count_trailing_zeros(bits));
        job->pairs.values[next++] = (uint32_t)index;
      }
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_window_owners);

// An item is a rank. It writes the number of sorted `owners` that are below it.
typedef struct ch_find_owner_starts_job {
  int *starts;
  const uint32_t *owners;
  int count;
} ch_find_owner_starts_job;

CH_INLINE void ch_find_owner_starts_run(const ch_find_owner_starts_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t rank = ch_get_item_index(run, lane);
    int low = 0;
    for (int high = job->count; low < high;) {
      int middle = low + (high - low) / 2;
      if (job->owners[middle] < rank) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    job->starts[rank] = low;
  }
}
CH_DECLARE_ELEMENTWISE(find_owner_starts);

#endif
