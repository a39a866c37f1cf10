// Arithmetic and comparison for 64-bit integers, which doubles cannot all hold.
#ifndef CUHASH_KERNELS_ARRAY_COMBINE_INT64_H
#define CUHASH_KERNELS_ARRAY_COMBINE_INT64_H

#include "kernels/array/combine.h"
#include "kernels/runtime/target.h"

CH_INLINE ch_int128 ch_widen_to_int128(int64_t bits, ch_broadcast_operand operand) {
  return operand.elements.dtype == CUHASH_U64 ? (ch_int128)(uint64_t)bits : (ch_int128)bits;
}

// Whether every value fits in `bits` bits and a sign.
CH_INLINE bool ch_are_within_bits(const int64_t *values, ch_broadcast_operand operand, int bits,
                                  ch_run run) {
  uint64_t magnitude_bits = 0;
  int64_t signed_mask = operand.elements.dtype == CUHASH_U64 ? 0 : -1;
  CH_FOR_EACH_LANE (lane, run)
    magnitude_bits |= (uint64_t)(values[lane] ^ (values[lane] >> 63 & signed_mask));
  return magnitude_bits >> bits == 0;
}

// The result may lie beyond int64, and does for a division by zero.
CH_INLINE ch_int128 ch_combine_int128(cuhash_operator op, ch_int128 a, ch_int128 b) {
  const ch_int128 too_large = (ch_int128)1 << 64;
  if (op == CUHASH_ADD) return a + b;
  if (op == CUHASH_SUBTRACT) return a - b;
  if (op == CUHASH_MULTIPLY) return a > INT64_MAX && b > INT64_MAX ? too_large : a * b;
  if (b == 0) return too_large;
  uint64_t dividend = (uint64_t)(a < 0 ? -a : a), divisor = (uint64_t)(b < 0 ? -b : b);
  ch_int128 quotient = dividend / divisor;
  return (a < 0) == (b < 0) ? quotient : -quotient - (dividend % divisor != 0);
}

typedef ch_combine_job ch_combine_int64_job;

// The vectorised path takes values that are too small to overflow, or to round a quotient across an
// integer.
CH_INLINE void ch_combine_int64_run(const ch_combine_int64_job *job, ch_run run) {
  int64_t left[CH_LANE_COUNT], right[CH_LANE_COUNT], *output = (int64_t *)job->output.data;
  ch_broadcast_i64(left, job->left, job->width, run);
  ch_broadcast_i64(right, job->right, job->width, run);
  bool is_division = job->op == CUHASH_FLOOR_DIVIDE;
  int bits = job->op == CUHASH_MULTIPLY ? 31 : is_division ? 51 : 62, has_zero_divisor = 0;
  if (is_division) {
    CH_FOR_EACH_LANE (lane, run) has_zero_divisor |= right[lane] == 0;
  }
  if (has_zero_divisor || !ch_are_within_bits(left, job->left, bits, run) ||
      !ch_are_within_bits(right, job->right, bits, run)) {
    CH_FOR_EACH_LANE (lane, run) {
      ch_int128 result = ch_combine_int128(job->op, ch_widen_to_int128(left[lane], job->left),
                                           ch_widen_to_int128(right[lane], job->right));
      if (result != (int64_t)result)
        ch_atomic_min(job->error_index, (uint64_t)ch_get_item_index(run, lane));
      output[ch_get_item_index(run, lane)] = (int64_t)result;
    }
  } else if (is_division) {
    CH_FOR_EACH_LANE (lane, run) {  // GCC does not vectorise floor with a cast to 64 bits
      double quotient = (double)left[lane] / (double)right[lane];
      output[ch_get_item_index(run, lane)] =
          (int64_t)quotient - ((double)(int64_t)quotient > quotient);
    }
  } else if (job->op == CUHASH_MULTIPLY) {
    CH_FOR_EACH_LANE (lane, run) output[ch_get_item_index(run, lane)] = left[lane] * right[lane];
  } else {
    int64_t sign = job->op == CUHASH_ADD ? 1 : -1;
    CH_FOR_EACH_LANE (lane, run)
      output[ch_get_item_index(run, lane)] = left[lane] + sign * right[lane];
  }
}
CH_DECLARE_ELEMENTWISE(combine_int64);

// The difference between each element and its value in `rounded`.
CH_INLINE void ch_compute_rounding_errors(double *errors, const double *rounded,
                                          ch_broadcast_operand operand, int64_t width, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) errors[lane] = 0;
  if (!ch_is_64_bit_integer(operand.elements.dtype)) return;
  int64_t bits[CH_LANE_COUNT];
  ch_broadcast_i64(bits, operand, width, run);
  CH_FOR_EACH_LANE (lane, run) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): segments cover every lane
    ch_int128 exact = ch_widen_to_int128(bits[lane], operand);
    errors[lane] =
        (double)(int64_t)(exact >> 32) * 0x1p32 - rounded[lane] + (double)(uint32_t)exact;
  }
}

typedef ch_combine_job ch_compare_int64_job;

// Rounding is monotonic, so only large values that round to the same double need their rounding
// errors compared.
CH_INLINE void ch_compare_int64_run(const ch_compare_int64_job *job, ch_run run) {
  if (ch_can_skip_comparison(job, run)) return;
  double left[CH_LANE_COUNT], right[CH_LANE_COUNT];
  ch_broadcast_f64(left, job->left, job->width, run);
  ch_broadcast_f64(right, job->right, job->width, run);
  int has_rounded_tie = 0;
  CH_FOR_EACH_LANE (lane, run)
    has_rounded_tie |= (fabs(left[lane]) >= 0x1p53) & (left[lane] == right[lane]);
  if (has_rounded_tie) {
    double left_error[CH_LANE_COUNT], right_error[CH_LANE_COUNT];
    ch_compute_rounding_errors(left_error, left, job->left, job->width, run);
    ch_compute_rounding_errors(right_error, right, job->right, job->width, run);
    CH_FOR_EACH_LANE (lane, run) {
      if (left[lane] != right[lane]) continue;
      left[lane] = left_error[lane];
      right[lane] = right_error[lane];
    }
  }
  ch_apply_operator(job->op, left, right, run);
  ch_store_combined(job, left, run);
}
CH_DECLARE_ELEMENTWISE(compare_int64);

#endif
