// The remainder of floor division, as Lua's `%`. An item is an element of the result.
#ifndef CUHASH_KERNELS_ARRAY_MODULO_H
#define CUHASH_KERNELS_ARRAY_MODULO_H

#include "kernels/array/combine_int64.h"
#include "kernels/array/operands.h"
#include "kernels/runtime/target.h"

typedef ch_combine_job ch_modulo_job;

CH_INLINE void ch_compute_modulo_i64(const ch_modulo_job *job, ch_run run) {
  int64_t left[CH_LANE_COUNT], right[CH_LANE_COUNT];
  ch_load_operand_i64(left, &job->left, job->width, &run);
  ch_load_operand_i64(right, &job->right, job->width, &run);
  CH_FOR_EACH_LANE (lane, run) {
    ch_int128 a = ch_widen_to_int128(left[lane], job->left);
    ch_int128 b = ch_widen_to_int128(right[lane], job->right);
    ch_int128 remainder = a - ch_combine_int128(CUHASH_FLOOR_DIVIDE, a, b) * b;
    if (b == 0 || remainder != (int64_t)remainder)
      ch_atomic_min(job->error_index, (uint64_t)ch_get_item_index(run, lane));
    ((int64_t *)job->output.data)[ch_get_item_index(run, lane)] = (int64_t)remainder;
  }
}

// Moves a `remainder` of the wrong sign by one divisor. Zero has the dividend's sign, as with fmod.
CH_INLINE double ch_adjust_remainder(double remainder, double dividend, double divisor) {
  double adjusted = (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
  return remainder == 0 ? copysign(0.0, dividend) : adjusted;
}

// A floored quotient below 2^51 is at most 1 too large, so a fused multiply-add gives the same
// result as fmod, and vectorises. A zero divisor gives NaN, which an i32 output rejects.
CH_INLINE void ch_compute_modulo_f64(const ch_modulo_job *job, ch_run run) {
  double left[CH_LANE_COUNT], right[CH_LANE_COUNT], remainders[CH_LANE_COUNT];
  ch_load_operand_f64(left, &job->left, job->width, &run);
  ch_load_operand_f64(right, &job->right, job->width, &run);
  int64_t needs_fmod = 0;
  CH_FOR_EACH_LANE (lane, run) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): segments cover every lane
    double a = left[lane], b = right[lane];
    double quotient = floor(a / b);
    needs_fmod |= !(fabs(quotient) < 0x1p51) | (fabs(b) == HUGE_VAL);
    remainders[lane] = ch_adjust_remainder(fma(-quotient, b, a), a, b);
  }
  if (needs_fmod) {
    CH_FOR_EACH_LANE (lane, run) {
      remainders[lane] =
          ch_adjust_remainder(fmod(left[lane], right[lane]), left[lane], right[lane]);
    }
  }
  ch_store_f64(job->output, remainders, run, job->error_index);
}

CH_INLINE void ch_modulo_run(const ch_modulo_job *job, ch_run run) {
  if (job->output.dtype == CUHASH_I64) {
    ch_compute_modulo_i64(job, run);
  } else {
    ch_compute_modulo_f64(job, run);
  }
}
CH_DECLARE_ELEMENTWISE(modulo);

#endif
