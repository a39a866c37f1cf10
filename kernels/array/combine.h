// Arithmetic and comparison. An item is an element of the result.
#ifndef CUHASH_KERNELS_ARRAY_COMBINE_H
#define CUHASH_KERNELS_ARRAY_COMBINE_H

#include "kernels/array/broadcast.h"
#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef struct ch_broadcast_operand {
  ch_elements elements;
  ch_broadcast_mode broadcast;
} ch_broadcast_operand;

typedef struct ch_combine_job {
  ch_elements output;
  ch_broadcast_operand left, right;
  cuhash_operator op;
  int64_t width;
  uint64_t *error_index;
} ch_combine_job;

#define CH_DEFINE_BROADCAST(function, type, load, gather, get_element)                             \
  CH_INLINE void function(type *values, ch_broadcast_operand operand, int64_t width, ch_run run) { \
    if (operand.broadcast == CH_BROADCAST_SCALAR) {                                                \
      type value = (type)get_element(operand.elements, 0);                                         \
      CH_FOR_EACH_LANE (lane, run) values[lane] = value;                                           \
    } else if (operand.broadcast == CH_BROADCAST_NONE || ch_is_broadcast_by_copy(width)) {         \
      ch_run source = ch_get_source_run(run, operand.broadcast, width);                            \
      load(values, operand.elements, source);                                                      \
      ch_replicate_elements(values, sizeof(type), source.count, operand.broadcast, (int)width,     \
                            run);                                                                  \
    } else if (CH_LANE_STRIDE == 1) {                                                              \
      CH_FOR_EACH_ROW_SEGMENT (segment, run, width) {                                              \
        ch_run segment_run = {segment.column, 0, segment.count};                                   \
        if (operand.broadcast == CH_BROADCAST_ROW) {                                               \
          load(values + segment.lane, operand.elements, segment_run);                              \
        } else {                                                                                   \
          type value = (type)get_element(operand.elements, segment.row);                           \
          CH_FOR_EACH_LANE (lane, segment_run) values[segment.lane + lane] = value;                \
        }                                                                                          \
      }                                                                                            \
    } else {                                                                                       \
      int64_t indices[CH_LANE_COUNT];                                                              \
      ch_compute_broadcast_indices(indices, operand.broadcast, width, run);                        \
      gather(values, operand.elements, indices, run);                                              \
    }                                                                                              \
  }
CH_DEFINE_BROADCAST(ch_broadcast_f64, double, ch_load_f64, ch_gather_f64, ch_get_element_f64)
CH_DEFINE_BROADCAST(ch_broadcast_i64, int64_t, ch_load_i64, ch_gather_i64, ch_get_element_i64)
CH_DEFINE_BROADCAST(ch_broadcast_i32, int32_t, ch_load_i32, ch_gather_i32, ch_get_element_i64)

#define CH_BOOLEAN_OPERATORS(X)      \
  X(CUHASH_EQ, (a == b))             \
  X(CUHASH_NE, (a != b))             \
  X(CUHASH_LT, (a < b))              \
  X(CUHASH_LE, (a <= b))             \
  X(CUHASH_GT, (a > b))              \
  X(CUHASH_GE, (a >= b))             \
  X(CUHASH_AND, (a != 0) & (b != 0)) \
  X(CUHASH_OR, (a != 0) | (b != 0))

#define CH_F64_OPERATORS(X)            \
  X(CUHASH_ADD, (a + b))               \
  X(CUHASH_SUBTRACT, (a - b))          \
  X(CUHASH_MULTIPLY, (a * b))          \
  X(CUHASH_DIVIDE, (a / b))            \
  X(CUHASH_FLOOR_DIVIDE, floor(a / b)) \
  CH_BOOLEAN_OPERATORS(X)              \
  X(CUHASH_DIFFERS, (a != b) & ((a == a) | (b == b)))

CH_INLINE void ch_apply_operator(cuhash_operator op, double *left, const double *right,
                                 ch_run run) {
  switch (op) {
#define CH_CASE(constant, result)             \
  case constant:                              \
    CH_FOR_EACH_LANE (lane, run) {            \
      double a = left[lane], b = right[lane]; \
      left[lane] = (result);                  \
    }                                         \
    break;
    CH_F64_OPERATORS(CH_CASE)
#undef CH_CASE
    default: break;
  }
}

// Without `output.data`, any nonzero value sets the error index to 0.
CH_INLINE void ch_store_combined(const ch_combine_job *job, const double *values, ch_run run) {
  if (job->output.data) {
    ch_store_f64(job->output, values, run, job->error_index);
    return;
  }
  int64_t has_nonzero = 0;
  CH_FOR_EACH_LANE (lane, run) has_nonzero |= values[lane] != 0;
  if (has_nonzero) ch_atomic_min(job->error_index, 0);
}

// For an equality test, the CPU skips runs with identical bytes, and all runs after a difference.
// That is about four times as fast as comparing doubles.
#ifdef __CUDACC__
CH_INLINE bool ch_can_skip_comparison(const ch_combine_job *, ch_run) { return false; }
#else
CH_INLINE bool ch_can_skip_comparison(const ch_combine_job *job, ch_run run) {
  if (job->output.data) return false;
  if (__atomic_load_n(job->error_index, __ATOMIC_RELAXED) == 0) return true;
  ch_elements left = job->left.elements, right = job->right.elements;
  if (left.dtype != right.dtype) return false;
  ch_prefetch_elements(left, run);
  ch_prefetch_elements(right, run);
  size_t size = ch_get_dtype_size(left.dtype), start = (size_t)run.first * size;
  return !memcmp((char *)left.data + start, (char *)right.data + start, (size_t)run.count * size);
}
#endif

// Returns false, having stored nothing, if the result could overflow an i32 or a divisor is zero.
CH_INLINE bool ch_try_combine_i32(const ch_combine_job *job, ch_run run) {
  int32_t left[CH_LANE_COUNT], right[CH_LANE_COUNT], *output = (int32_t *)job->output.data;
  ch_broadcast_i32(left, job->left, job->width, run);
  ch_broadcast_i32(right, job->right, job->width, run);
  ch_prefetch_elements(job->output, run);
  int32_t left_bits = 0, right_bits = 0, has_zero_divisor = 0;
  CH_FOR_EACH_LANE (lane, run) {
    left_bits |= left[lane] ^ left[lane] >> 31;
    right_bits |= right[lane] ^ right[lane] >> 31;
    has_zero_divisor |= right[lane] == 0;
  }
  int64_t a = (int64_t)left_bits + 1, b = (int64_t)right_bits + 1;
  if ((job->op == CUHASH_MULTIPLY ? a * b : a + b) > INT32_MAX) return false;
  if (job->op == CUHASH_FLOOR_DIVIDE) {
    if (has_zero_divisor) return false;
    CH_FOR_EACH_LANE (lane, run)
      output[ch_get_item_index(run, lane)] = (int32_t)floor((double)left[lane] / right[lane]);
  } else if (job->op == CUHASH_MULTIPLY) {
    CH_FOR_EACH_LANE (lane, run) output[ch_get_item_index(run, lane)] = left[lane] * right[lane];
  } else {
    int32_t sign = job->op == CUHASH_ADD ? 1 : -1;
    CH_FOR_EACH_LANE (lane, run)
      output[ch_get_item_index(run, lane)] = left[lane] + sign * right[lane];
  }
  return true;
}

// Comparing in 32-bit lanes is over twice as fast on the CPU as converting to doubles.
CH_INLINE void ch_compare_i32(const ch_combine_job *job, ch_run run) {
  int32_t left[CH_LANE_COUNT], right[CH_LANE_COUNT];
  uint8_t *output = (uint8_t *)job->output.data;
  ch_broadcast_i32(left, job->left, job->width, run);
  ch_broadcast_i32(right, job->right, job->width, run);
  ch_prefetch_elements(job->output, run);
  switch (job->op) {
#define CH_CASE(constant, result)                      \
  case constant:                                       \
    CH_FOR_EACH_LANE (lane, run) {                     \
      int32_t a = left[lane], b = right[lane];         \
      output[ch_get_item_index(run, lane)] = (result); \
    }                                                  \
    break;
    CH_BOOLEAN_OPERATORS(CH_CASE)
    CH_CASE(CUHASH_DIFFERS, a != b)
#undef CH_CASE
    default: break;
  }
}

// Doubles are exact for every result that fits an i32, and round an f32 result correctly.
CH_INLINE void ch_combine_run(const ch_combine_job *job, ch_run run) {
  if (ch_can_skip_comparison(job, run)) return;
  if (CH_LANE_STRIDE == 1 && job->output.dtype == CUHASH_BOOL &&
      ch_is_i32_subset(job->left.elements.dtype) && ch_is_i32_subset(job->right.elements.dtype)) {
    ch_compare_i32(job, run);
    return;
  }
  if (job->output.dtype == CUHASH_I32 && ch_try_combine_i32(job, run)) return;
  double left[CH_LANE_COUNT], right[CH_LANE_COUNT];
  ch_broadcast_f64(left, job->left, job->width, run);
  ch_broadcast_f64(right, job->right, job->width, run);
  ch_apply_operator(job->op, left, right, run);
  ch_store_combined(job, left, run);
}
CH_DECLARE_ELEMENTWISE(combine);

#endif
