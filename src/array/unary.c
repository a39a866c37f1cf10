// Absolute values and square roots.
#include "kernels/array/unary.h"
#include "src/array/array.h"

static cuhash_status apply_unary(cuhash_context *context, const cuhash_array *array,
                                 ch_unary_operator op, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, array, "array");
  ch_check_no_overlap(&call, out, &input);
  cuhash_dtype dtype = ch_promote_dtypes(input.dtype, input.dtype);
  if (op == CH_UNARY_SQRT && !ch_is_float(dtype)) dtype = CUHASH_F64;
  cuhash_array result = ch_prepare_result(&call, out, ch_replace_dtype(input, dtype));
  ch_unary_job job = {ch_get_elements(&result), ch_get_elements(&input), op,
                      ch_is_float(dtype) ? nullptr : ch_create_error_index(&call)};
  CH_LAUNCH(&call, unary, job, cuhash_elements(&result));
  int64_t invalid_index = ch_read_error_index(&call, job.error_index);
  ch_require(&call, invalid_index < 0, "%s overflow in row %" PRId64, cuhash_dtype_name(dtype),
             invalid_index / ch_get_row_width(&input) + 1);
  return ch_end_call(&call);
}

cuhash_status cuhash_abs(cuhash_context *context, const cuhash_array *array, cuhash_array *out,
                         cuhash_error *error) {
  return apply_unary(context, array, CH_UNARY_ABS, out, error);
}

cuhash_status cuhash_sqrt(cuhash_context *context, const cuhash_array *array, cuhash_array *out,
                          cuhash_error *error) {
  return apply_unary(context, array, CH_UNARY_SQRT, out, error);
}
