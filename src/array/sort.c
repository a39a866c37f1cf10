// Sorts rows by value.
#include "kernels/array/sort_keys.h"
#include "src/array/array.h"

// A 64-bit type is sorted by the low halves of its keys, and then stably by the high halves.
static void sort_rows(ch_call *call, const cuhash_array *rows, const cuhash_array *input,
                      int base) {
  int64_t count = ch_get_row_count(rows);
  int key_bit_count = ch_is_float(input->dtype) ? 32 : 8 * (int)cuhash_dtype_size(input->dtype);
  bool has_high_keys = cuhash_dtype_size(input->dtype) == sizeof(uint64_t);
  cuhash_array keys = ch_allocate_temporary(call, *rows);
  cuhash_array sorted_keys = ch_allocate_temporary(call, *rows);
  cuhash_array other_rows = ch_allocate_temporary(call, *rows);
  cuhash_array high_keys = has_high_keys ? ch_allocate_temporary(call, *rows) : (cuhash_array){};
  ch_encode_sort_keys_job job = {{keys.data, has_high_keys ? rows->data : other_rows.data},
                                 high_keys.data,
                                 ch_get_elements(input),
                                 base};
  CH_LAUNCH(call, encode_sort_keys, job, count);
  if (has_high_keys) {
    ch_sort_pairs(call, (ch_sort_arrays){sorted_keys.data, other_rows.data}, job.pairs, count, 32);
    ch_gather_rows(call, &keys, &high_keys, &other_rows, base);
    key_bit_count = 32;
  }
  ch_sort_pairs(call, (ch_sort_arrays){sorted_keys.data, rows->data},
                (ch_sort_arrays){keys.data, other_rows.data}, count, key_bit_count);
}

cuhash_status cuhash_argsort(cuhash_context *context, const cuhash_array *array, int base,
                             cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_matrix(&call, array, "array");
  ch_require(&call, input.shape[1] == 1, "array: one value per row expected, got %s",
             cuhash_describe(&input).text);
  ch_check_base(&call, base);
  ch_check_no_overlap(&call, out, &input);
  cuhash_array rows =
      ch_prepare_result(&call, out, ch_make_vector_shape(CUHASH_I32, input.shape[0]));
  if (ch_is_ok(&call)) sort_rows(&call, &rows, &input, base);
  return ch_end_call(&call);
}
