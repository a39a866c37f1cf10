// Consecutive integers. An item is an element.
#ifndef CUHASH_KERNELS_ARRAY_ARANGE_H
#define CUHASH_KERNELS_ARRAY_ARANGE_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef struct ch_arange_job {
  ch_elements output;  // of a type that has every value in range
  int base;
} ch_arange_job;

CH_INLINE void ch_arange_run(const ch_arange_job *job, ch_run run) {
  int64_t first_value = run.first + job->base;
  if (job->output.dtype == CUHASH_I32) {
    CH_FOR_EACH_LANE (lane, run) {
      ((int32_t *)job->output.data)[ch_get_item_index(run, lane)] =
          (int32_t)first_value + lane * CH_LANE_STRIDE;
    }
    return;
  }
  double values[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) values[lane] = (double)first_value + lane * CH_LANE_STRIDE;
  ch_store_f64(job->output, values, run, nullptr);
}
CH_DECLARE_ELEMENTWISE(arange);

#endif
