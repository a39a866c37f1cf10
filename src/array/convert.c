// Type conversion.
#include <stdio.h>

#include "kernels/array/convert.h"
#include "src/array/array.h"

cuhash_label ch_format_element(ch_call *call, const cuhash_array *array, int64_t index) {
  cuhash_label label = {""};
  uint64_t bits = 0;
  size_t size = cuhash_dtype_size(array->dtype);
  ch_copy_bytes(call, &bits, (const char *)array->data + (size_t)index * size, size, CH_DOWNLOAD);
  ch_elements element = {&bits, array->dtype};
  if (ch_is_float(array->dtype)) {
    (void)snprintf(label.text, sizeof label.text, "%.17g", ch_get_element_f64(element, 0));
  } else if (array->dtype == CUHASH_U64) {
    (void)snprintf(label.text, sizeof label.text, "%" PRIu64, bits);
  } else {
    (void)snprintf(label.text, sizeof label.text, "%" PRId64, ch_get_element_i64(element, 0));
  }
  return label;
}

// A conversion that cannot fail needs no error index, and so no wait.
static bool is_always_representable(cuhash_dtype output, cuhash_dtype input) {
  if (ch_is_float(output) || output == CUHASH_BOOL || input == CUHASH_BOOL) return true;
  if (ch_is_float(input) || (input <= CUHASH_I64 && output >= CUHASH_U8)) return false;
  return cuhash_dtype_size(output) > cuhash_dtype_size(input);
}

void ch_convert_into(ch_call *call, const cuhash_array *output, const cuhash_array *input,
                     const char *name) {
  if (output->dtype == input->dtype) {
    ch_copy_bytes(call, output->data, input->data, cuhash_bytes(input), CH_ON_DEVICE);
    return;
  }
  ch_convert_job job = {
      ch_get_elements(output), ch_get_elements(input),
      is_always_representable(output->dtype, input->dtype) ? nullptr : ch_create_error_index(call)};
  CH_LAUNCH(call, convert, job, cuhash_elements(input));
  int64_t invalid_index = ch_read_error_index(call, job.error_index);
  ch_require(call, invalid_index < 0,
             "%s: row %" PRId64 " holds %s, which is not a whole number within %s", name,
             invalid_index / ch_get_row_width(input) + 1,
             ch_format_element(call, input, invalid_index).text, cuhash_dtype_name(output->dtype));
}

cuhash_array ch_ensure_dtype(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                             const char *name) {
  cuhash_array converted = *array;
  if (array->dtype != dtype) {
    converted = ch_allocate_temporary(call, ch_replace_dtype(*array, dtype));
    ch_convert_into(call, &converted, array, name);
  }
  return ch_is_ok(call) ? converted : (cuhash_array){};
}

cuhash_status cuhash_convert(cuhash_context *context, const cuhash_array *array, cuhash_dtype dtype,
                             cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, array, "array");
  ch_require(&call, cuhash_dtype_size(dtype), "dtype: %d is not a type", (int)dtype);
  ch_check_no_overlap(&call, out, &input);
  cuhash_array output = ch_prepare_result(&call, out, ch_replace_dtype(input, dtype));
  ch_convert_into(&call, &output, &input, "array");
  return ch_end_call(&call);
}
