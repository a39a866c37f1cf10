// Changes the type of elements. An item is an element.
#ifndef CUHASH_KERNELS_ARRAY_CONVERT_H
#define CUHASH_KERNELS_ARRAY_CONVERT_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef struct ch_convert_job {
  ch_elements output, input;
  uint64_t *error_index;
} ch_convert_job;

// Exact if possible. Otherwise the discarded bits set a sticky bit, so that rounding again to a
// narrower float gives the result of a single rounding.
CH_INLINE double ch_round_to_odd(int64_t value, bool is_u64) {
  bool is_exact = is_u64 ? (uint64_t)value >> 53 == 0 : value >= -(1LL << 53) && value < 1LL << 53;
  if (!is_exact) value = (value & ~0x7ffLL) | (value & 0x7ff ? 0x800 : 0);
  return is_u64 ? (double)(uint64_t)value : (double)value;
}

CH_INLINE void ch_convert_run(const ch_convert_job *job, ch_run run) {
  bool is_u64 = job->input.dtype == CUHASH_U64;
  double floats[CH_LANE_COUNT];
  if (ch_is_float(job->input.dtype) || job->output.dtype == CUHASH_F64 ||
      (ch_is_float(job->output.dtype) && !ch_is_64_bit_integer(job->input.dtype))) {
    ch_load_f64(floats, job->input, run);
  } else {
    int64_t integers[CH_LANE_COUNT];
    ch_load_i64(integers, job->input, run);
    if (!ch_is_float(job->output.dtype)) {
      ch_store_i64(job->output, integers, is_u64, run, job->error_index);
      return;
    }
    CH_FOR_EACH_LANE (lane, run) floats[lane] = ch_round_to_odd(integers[lane], is_u64);
  }
  ch_store_f64(job->output, floats, run, job->error_index);
}
CH_DECLARE_ELEMENTWISE(convert);

#endif
