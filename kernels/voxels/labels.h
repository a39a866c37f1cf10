// Numbers the groups of a small input on a GPU, where launches are most of the time.
#ifndef CUHASH_KERNELS_VOXELS_LABELS_H
#define CUHASH_KERNELS_VOXELS_LABELS_H

#include "kernels/runtime/target.h"

typedef struct ch_label_job {
  const int32_t *keys;
  int64_t row_count, group_count;
  int dims, base;
  int32_t *inverse;  // on entry, the first row of each row's key, from 0
  int32_t *coords, *first, *counts;
} ch_label_job;

// Both are only for a GPU's call. `job->row_count` is from 1 to the max.
CH_KERNEL_LINKAGE __attribute__((weak)) int64_t ch_get_max_label_rows_cuda();
CH_KERNEL_LINKAGE __attribute__((weak)) void ch_label_rows_cuda(ch_call *call,
                                                                const ch_label_job *job);

#endif
