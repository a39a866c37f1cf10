// Grouping in one pass, for keys whose hash table stays in the CPU's cache.
#ifndef CUHASH_KERNELS_VOXELS_CACHED_GROUPS_H
#define CUHASH_KERNELS_VOXELS_CACHED_GROUPS_H

#include "kernels/runtime/target.h"

// The outputs have capacity for `row_count` rows, and number rows and groups from `base`.
typedef struct ch_cached_groups_job {
  const int32_t *keys;
  int64_t row_count;
  int dims, base;
  int32_t *coords, *inverse, *first;
  int64_t group_count;  // stays 0 if the pass does not suit the keys
} ch_cached_groups_job;

enum { CH_MAX_CACHED_GROUP_ROWS = 2000000 };

// CPU only, for keys of 3 or 4 axes and 1 to CH_MAX_CACHED_GROUP_ROWS rows.
CH_DECLARE_KERNEL(ch_group_in_cache, ch_cached_groups_job *job);

#endif
