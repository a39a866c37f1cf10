// Elementwise operations that broadcast: arithmetic, comparison and selection by a mask.
#include "kernels/array/combine.h"
#include "kernels/array/combine_int64.h"
#include "kernels/array/modulo.h"
#include "kernels/array/where.h"
#include "src/array/array.h"

static bool is_one_row_of(const cuhash_array *part, const cuhash_array *whole) {
  int skipped_axis_count = part->rank == whole->rank && part->shape[0] == 1;
  return whole->rank >= 2 && part->rank - skipped_axis_count == whole->rank - 1 &&
         memcmp(part->shape + skipped_axis_count, whole->shape + 1,
                (size_t)(whole->rank - 1) * sizeof(int64_t)) == 0;
}

static bool find_broadcast_mode(const cuhash_array *part, const cuhash_array *whole,
                                ch_broadcast_mode *broadcast) {
  if (ch_has_same_shape(part, whole)) {
    *broadcast = CH_BROADCAST_NONE;
  } else if (part->rank == 0 || (part->rank == 1 && part->shape[0] == 1 && whole->rank == 1)) {
    *broadcast = CH_BROADCAST_SCALAR;
  } else if (is_one_row_of(part, whole)) {
    *broadcast = CH_BROADCAST_ROW;
  } else if (part->rank == 2 && part->shape[1] == 1 && whole->rank >= 1 &&
             part->shape[0] == whole->shape[0]) {
    *broadcast = CH_BROADCAST_COLUMN;
  } else {
    return false;
  }
  return true;
}

static cuhash_dtype get_result_dtype(cuhash_operator op, cuhash_dtype left, cuhash_dtype right) {
  if (op >= CUHASH_EQ && op <= CUHASH_DIFFERS) return CUHASH_BOOL;
  cuhash_dtype promoted = ch_promote_dtypes(left, right);
  return op == CUHASH_DIVIDE && !ch_is_float(promoted) ? CUHASH_F64 : promoted;
}

static void launch_combine(ch_call *call, ch_combine_job job, int64_t count) {
  bool is_comparison = (job.op >= CUHASH_EQ && job.op <= CUHASH_GE) || job.op == CUHASH_DIFFERS;
  if (job.op == CUHASH_MODULO) {
    CH_LAUNCH(call, modulo, job, count);
  } else if (job.output.dtype == CUHASH_I64) {
    CH_LAUNCH(call, combine_int64, job, count);
  } else if (is_comparison && (ch_is_64_bit_integer(job.left.elements.dtype) ||
                               ch_is_64_bit_integer(job.right.elements.dtype))) {
    CH_LAUNCH(call, compare_int64, job, count);
  } else {
    CH_LAUNCH(call, combine, job, count);
  }
}

static void combine(ch_call *call, const cuhash_array *left, cuhash_operator op,
                    const cuhash_array *right, cuhash_array *out) {
  ch_combine_job job = {
      .left = {ch_get_elements(left)}, .right = {ch_get_elements(right)}, .op = op};
  const cuhash_array *whole = find_broadcast_mode(right, left, &job.right.broadcast) ? left : right;
  ch_require(call, whole == left || find_broadcast_mode(left, right, &job.left.broadcast),
             "operand: a number, one row, one column or the shape of %s expected, got %s",
             cuhash_describe(left).text, cuhash_describe(right).text);
  cuhash_dtype dtype = get_result_dtype(op, left->dtype, right->dtype);
  cuhash_array result = ch_prepare_result(call, out, ch_replace_dtype(*whole, dtype));
  job.output = ch_get_elements(&result);
  job.width = ch_get_row_width(whole);
  if (dtype == CUHASH_I32 || dtype == CUHASH_I64) job.error_index = ch_create_error_index(call);
  launch_combine(call, job, cuhash_elements(&result));
  int64_t invalid_index = ch_read_error_index(call, job.error_index);
  ch_require(call, invalid_index < 0, "%s overflow%s in row %" PRId64, cuhash_dtype_name(dtype),
             op == CUHASH_FLOOR_DIVIDE || op == CUHASH_MODULO ? " or division by zero" : "",
             invalid_index / job.width + 1);
}

cuhash_status cuhash_combine(cuhash_context *context, const cuhash_array *left, cuhash_operator op,
                             const cuhash_array *right, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array a = ch_prepare_operand(&call, left, "left"),
               b = ch_prepare_operand(&call, right, "right");
  ch_require(&call, (unsigned)op <= CUHASH_MODULO, "op: %d is not an operator", (int)op);
  if (ch_check_no_overlap(&call, out, &a) && ch_check_no_overlap(&call, out, &b)) {
    combine(&call, &a, op, &b, out);
  }
  return ch_end_call(&call);
}

static void select_by_mask(ch_call *call, cuhash_array mask, cuhash_array if_true,
                           cuhash_array if_false, cuhash_array *out) {
  ch_where_job job = {};
  const cuhash_array *candidates[] = {&if_true, &if_false, &mask}, *whole = nullptr;
  for (int i = 0; i < 3 && !whole; i++) {
    if (find_broadcast_mode(&mask, candidates[i], &job.mask.broadcast) &&
        find_broadcast_mode(&if_true, candidates[i], &job.if_true.broadcast) &&
        find_broadcast_mode(&if_false, candidates[i], &job.if_false.broadcast)) {
      whole = candidates[i];
    }
  }
  if (!ch_require(call, whole,
                  "mask, if_true and if_false: one shape, or a number, one row or one column of "
                  "it expected, got %s, %s and %s",
                  cuhash_describe(&mask).text, cuhash_describe(&if_true).text,
                  cuhash_describe(&if_false).text)) {
    return;
  }
  cuhash_dtype dtype = if_true.dtype == if_false.dtype
                           ? if_true.dtype
                           : ch_promote_dtypes(if_true.dtype, if_false.dtype);
  cuhash_array result = ch_prepare_result(call, out, ch_replace_dtype(*whole, dtype));
  if (cuhash_dtype_size(mask.dtype) > 1) mask = ch_ensure_dtype(call, &mask, CUHASH_BOOL, "mask");
  if_true = ch_ensure_dtype(call, &if_true, dtype, "if_true");
  if_false = ch_ensure_dtype(call, &if_false, dtype, "if_false");
  job.output = ch_get_elements(&result);
  job.mask.elements = ch_get_elements(&mask);
  job.if_true.elements = ch_get_elements(&if_true);
  job.if_false.elements = ch_get_elements(&if_false);
  job.width = ch_get_row_width(&result);
  CH_LAUNCH(call, where, job, cuhash_elements(&result));
}

cuhash_status cuhash_where(cuhash_context *context, const cuhash_array *mask,
                           const cuhash_array *if_true, const cuhash_array *if_false,
                           cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array condition = ch_prepare_operand(&call, mask, "mask"),
               a = ch_prepare_operand(&call, if_true, "if_true"),
               b = ch_prepare_operand(&call, if_false, "if_false");
  if (ch_check_no_overlap(&call, out, &condition) && ch_check_no_overlap(&call, out, &a) &&
      ch_check_no_overlap(&call, out, &b)) {
    select_by_mask(&call, condition, a, b, out);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_equals(cuhash_context *context, const cuhash_array *left,
                            const cuhash_array *right, bool *equal, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array a = ch_prepare_operand(&call, left, "left"),
               b = ch_prepare_operand(&call, right, "right");
  if (ch_require(&call, equal, "equal must not be NULL")) {
    *equal = ch_has_same_shape(&a, &b);
    if (*equal) {
      ch_combine_job job = {.left = {ch_get_elements(&a)},
                            .right = {ch_get_elements(&b)},
                            .op = CUHASH_DIFFERS,
                            .error_index = ch_create_error_index(&call)};
      launch_combine(&call, job, cuhash_elements(&a));
      *equal = ch_read_error_index(&call, job.error_index) < 0;
    }
  }
  return ch_end_call(&call);
}
