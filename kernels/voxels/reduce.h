// How the values of a group's rows combine into one.
#ifndef CUHASH_KERNELS_VOXELS_REDUCE_H
#define CUHASH_KERNELS_VOXELS_REDUCE_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef enum ch_reduce_op {
  CH_FLOAT_SUM,
  CH_FLOAT_MIN,
  CH_FLOAT_MAX,
  CH_INTEGER_SUM,  // this and the following accumulate in int64
  CH_LOW_SUM,      // of the halves of 64-bit values, which cannot overflow
  CH_HIGH_SUM,
  CH_INTEGER_MIN,  // with a u64's top bit flipped, to make it signed
  CH_INTEGER_MAX
} ch_reduce_op;

// A row whose label is outside the groups is skipped.
typedef struct ch_reduce_job {
  cuhash_number *totals;  // groups x width
  ch_elements values;     // rows x width
  const int32_t *labels;
  int64_t row_count, width, group_count;
  int base;
  ch_reduce_op merge;
} ch_reduce_job;

CH_INLINE int64_t ch_get_order_mask(cuhash_dtype dtype) {
  return dtype == CUHASH_U64 ? INT64_MIN : 0;
}

CH_INLINE cuhash_number ch_get_reduce_identity(ch_reduce_op merge) {
  cuhash_number identity = {};
  if (merge == CH_FLOAT_MIN) identity.real = HUGE_VAL;
  if (merge == CH_FLOAT_MAX) identity.real = -HUGE_VAL;
  if (merge == CH_INTEGER_MIN) identity.integer = INT64_MAX;
  if (merge == CH_INTEGER_MAX) identity.integer = INT64_MIN;
  return identity;
}

CH_INLINE cuhash_number ch_load_reduce_operand(ch_reduce_op merge, ch_elements values,
                                               int64_t index) {
  cuhash_number operand;
  if (merge < CH_INTEGER_SUM) {
    operand.real = ch_get_element_f64(values, index);
    return operand;
  }
  operand.integer = ch_get_element_i64(values, index);
  if (merge == CH_LOW_SUM) operand.integer &= UINT32_MAX;
  if (merge == CH_HIGH_SUM) {
    operand.integer =
        values.dtype == CUHASH_U64 ? operand.integer >> 32 & UINT32_MAX : operand.integer >> 32;
  }
  if (merge >= CH_INTEGER_MIN) operand.integer ^= ch_get_order_mask(values.dtype);
  return operand;
}

// NaN propagates. A separate test for it leaves no branch that depends on which value is greater.
CH_INLINE double ch_combine_group_floats(ch_reduce_op merge, double a, double b) {
  if (merge == CH_FLOAT_SUM) return a + b;
  double extreme = merge == CH_FLOAT_MIN ? (b < a ? b : a) : (b > a ? b : a);
  return isnan(b) ? b : extreme;
}

CH_INLINE int64_t ch_combine_group_integers(ch_reduce_op merge, int64_t a, int64_t b) {
  return merge == CH_INTEGER_MIN ? ch_min(a, b) : merge == CH_INTEGER_MAX ? ch_max(a, b) : a + b;
}

CH_INLINE cuhash_number ch_apply_reduce_op(ch_reduce_op merge, cuhash_number a, cuhash_number b) {
  if (merge < CH_INTEGER_SUM) {
    a.real = ch_combine_group_floats(merge, a.real, b.real);
  } else {
    a.integer = ch_combine_group_integers(merge, a.integer, b.integer);
  }
  return a;
}

// Needs at least one row.
CH_DECLARE_KERNEL(ch_reduce_groups, const ch_reduce_job *job);

// Counts each of the `group_count` values from `base` among `labels`, skipping any other.
CH_DECLARE_KERNEL(ch_count_labels, int32_t *counts, int64_t group_count, const int32_t *labels,
                  int64_t row_count, int base);

#endif
