// Absolute values and square roots. An item is an element.
#ifndef CUHASH_KERNELS_ARRAY_UNARY_H
#define CUHASH_KERNELS_ARRAY_UNARY_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef enum ch_unary_operator { CH_UNARY_ABS, CH_UNARY_SQRT } ch_unary_operator;

typedef struct ch_unary_job {
  ch_elements output, input;
  ch_unary_operator op;
  uint64_t *error_index;
} ch_unary_job;

// The sign bit remains set for INT64_MIN, and for a u64 above INT64_MAX.
CH_INLINE void ch_compute_abs_i64(const ch_unary_job *job, ch_run run) {
  int64_t values[CH_LANE_COUNT];
  ch_load_i64(values, job->input, run);
  bool is_signed = job->input.dtype != CUHASH_U64;
  CH_FOR_EACH_LANE (lane, run) {
    uint64_t bits = (uint64_t)values[lane];
    values[lane] = (int64_t)(is_signed && values[lane] < 0 ? -bits : bits);
  }
  ch_elements output = {job->output.data, CUHASH_I64};
  ch_store_i64(output, values, true, run, job->error_index);
}

CH_INLINE void ch_apply_unary_f32(const ch_unary_job *job, ch_run run) {
  float values[CH_LANE_COUNT];
  ch_prefetch_elements(job->input, run);
  ch_prefetch_elements(job->output, run);
  CH_FOR_EACH_LANE (lane, run) {
    float value = ((const float *)job->input.data)[ch_get_item_index(run, lane)];
    values[lane] = job->op == CH_UNARY_ABS ? fabsf(value) : sqrtf(value);
  }
  CH_FOR_EACH_LANE (lane, run)
    ((float *)job->output.data)[ch_get_item_index(run, lane)] = values[lane];
}

CH_INLINE void ch_unary_run(const ch_unary_job *job, ch_run run) {
  if (job->output.dtype == CUHASH_I64) {
    ch_compute_abs_i64(job, run);
  } else if (job->output.dtype == CUHASH_F32) {
    ch_apply_unary_f32(job, run);
  } else {
    double values[CH_LANE_COUNT];
    ch_load_f64(values, job->input, run);
    CH_FOR_EACH_LANE (lane, run)
      values[lane] = job->op == CH_UNARY_ABS ? fabs(values[lane]) : sqrt(values[lane]);
    ch_elements output = {job->output.data,
                          job->output.dtype == CUHASH_I32 ? CUHASH_I32 : CUHASH_F64};
    ch_store_f64(output, values, run, job->error_index);
  }
}
CH_DECLARE_ELEMENTWISE(unary);

#endif
