// Combines the rows of a batch with a map's field. Both devices apply each key's rows in order, so
// float sums have the same bits on both.
#ifndef CUHASH_KERNELS_MAP_UPDATE_H
#define CUHASH_KERNELS_MAP_UPDATE_H

#include "kernels/table/edit.h"
#include "kernels/voxels/reduce.h"

typedef enum ch_update_op {
  CH_REPLACE,
  CH_ADD,
  CH_KEEP_MIN,
  CH_KEEP_MAX,
  CH_UNDO_ADD,  // of integers, whose sums wrap around
  CH_FILL_NEW,  // stores `fill` in the slots of new keys
  CH_FILL_ALL
} ch_update_op;

typedef struct ch_update_job {
  ch_elements field;  // slots x `width`
  ch_update_op op;
  const void *values;                 // of the field's type
  int64_t row_stride, column_stride;  // of `values`, in elements; 0 to broadcast
  int64_t width, count;
  const int32_t *slots;   // marked where a key is new
  const uint32_t *order;  // the row of each entry of `slots`; NULL for its index
  uint8_t fill;           // 0 or 1
  uint64_t *error_index;  // the first row whose integer sum overflows
} ch_update_job;

// Stores the low bytes of `bits`.
CH_INLINE void ch_set_element_bits(ch_elements output, int64_t index, int64_t bits) {
  switch (ch_get_dtype_size(output.dtype)) {
    case 1: ((uint8_t *)output.data)[index] = (uint8_t)bits; break;
    case 2: ((uint16_t *)output.data)[index] = (uint16_t)bits; break;
    case 4: ((uint32_t *)output.data)[index] = (uint32_t)bits; break;
    default: ((int64_t *)output.data)[index] = bits;
  }
}

CH_INLINE int64_t ch_get_element_bits(ch_elements input, int64_t index) {
  switch (ch_get_dtype_size(input.dtype)) {
    case 1: return ((const uint8_t *)input.data)[index];
    case 2: return ((const uint16_t *)input.data)[index];
    case 4: return ((const uint32_t *)input.data)[index];
    default: return ((const int64_t *)input.data)[index];
  }
}

// For a float type.
CH_INLINE void ch_set_element_f64(ch_elements output, int64_t index, double value) {
  if (output.dtype == CUHASH_F64) {
    ((double *)output.data)[index] = value;
  } else if (output.dtype == CUHASH_F32) {
    ((float *)output.data)[index] = (float)value;
  } else {
    ((uint16_t *)output.data)[index] = ch_narrow_half(value, ch_get_fraction_bits(output.dtype));
  }
}

// A new key's value is the identity of `op`. Masks select it, because a branch would mispredict.
CH_INLINE void ch_update_float(ch_elements field, ch_update_op op, int64_t index, double value,
                               bool is_new) {
  uint64_t identity = ch_get_double_bits(op == CH_ADD ? -0.0 : value), mask = -(uint64_t)is_new;
  double previous = ch_make_double_from_bits(
      (ch_get_double_bits(ch_get_element_f64(field, index)) & ~mask) | (identity & mask));
  ch_reduce_op merge = op == CH_ADD        ? CH_FLOAT_SUM
                       : op == CH_KEEP_MIN ? CH_FLOAT_MIN
                                           : CH_FLOAT_MAX;
  ch_set_element_f64(field, index, ch_combine_group_floats(merge, previous, value));
}

// Returns whether a sum overflows.
CH_INLINE bool ch_update_integer(ch_elements field, ch_update_op op, int64_t index, int64_t value,
                                 bool is_new) {
  int64_t mask = -(int64_t)is_new, previous = ch_get_element_i64(field, index) & ~mask;
  if (op == CH_KEEP_MIN || op == CH_KEEP_MAX) {
    int64_t order_mask = ch_get_order_mask(field.dtype);
    int64_t extreme =
        ch_combine_group_integers(op == CH_KEEP_MIN ? CH_INTEGER_MIN : CH_INTEGER_MAX,
                                  (previous | (value & mask)) ^ order_mask, value ^ order_mask);
    ch_set_element_bits(field, index, extreme ^ order_mask);
    return false;
  }
  int64_t sum = (int64_t)((uint64_t)previous + (op == CH_ADD ? (uint64_t)value : -(uint64_t)value));
  ch_set_element_bits(field, index, sum);
  if (op != CH_ADD) return false;
  if (field.dtype == CUHASH_I64) return ((previous ^ sum) & (value ^ sum)) < 0;
  if (field.dtype == CUHASH_U64) return (uint64_t)sum < (uint64_t)value;
  return ch_get_element_i64(field, index) != sum;
}

// Applies one element of `row` to `slot`, which may be marked. `dtype` and `op` repeat the job's,
// so that a caller can make them constants.
CH_INLINE void ch_update_element(const ch_update_job *job, cuhash_dtype dtype, ch_update_op op,
                                 int32_t slot, int64_t row, int64_t column) {
  ch_elements field = {job->field.data, dtype}, values = {(void *)job->values, dtype};
  int64_t index = ch_unmark_row(slot) * job->width + column;
  int64_t source = row * job->row_stride + column * job->column_stride;
  bool is_new = slot < 0;
  if (op == CH_FILL_NEW || op == CH_FILL_ALL) {
    if (is_new || op == CH_FILL_ALL) ch_set_element_bits(field, index, job->fill);
  } else if (op == CH_REPLACE) {
    ch_set_element_bits(field, index, ch_get_element_bits(values, source));
  } else if (ch_is_float(dtype)) {
    ch_update_float(field, op, index, ch_get_element_f64(values, source), is_new);
  } else if (ch_update_integer(field, op, index, ch_get_element_i64(values, source), is_new)) {
    ch_atomic_min(job->error_index, (uint64_t)row);
  }
}

// For `slots` in which equal ones are adjacent, in row order. An item is an element of the batch,
// and those of a slot's first row apply all its rows.
typedef ch_update_job ch_update_sorted_job;

CH_INLINE void ch_update_sorted_run(const ch_update_job *job, ch_run run) {
  bool uses_all_rows = job->op != CH_REPLACE && job->op < CH_FILL_NEW;
  for (int lane = 0; lane < run.count; lane++) {
    int64_t item = ch_get_item_index(run, lane), entry = item / job->width;
    int32_t slot = ch_unmark_row(job->slots[entry]);
    if (entry > 0 && ch_unmark_row(job->slots[entry - 1]) == slot) continue;
    do {
      ch_update_element(job, job->field.dtype, job->op, job->slots[entry],
                        job->order ? job->order[entry] : entry, item % job->width);
      entry++;
    } while (uses_all_rows && entry < job->count && job->slots[entry] == slot);
  }
}
CH_DECLARE_ELEMENTWISE(update_sorted);

// For `slots` in row order, on the CPU only.
CH_DECLARE_KERNEL(ch_update_in_order, const ch_update_job *job);

#endif
