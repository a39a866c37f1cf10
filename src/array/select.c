// Selects rows by index or by mask.
#include "kernels/array/gather.h"
#include "src/array/array.h"

// The largest unit size that divides a row, and for which both arrays are aligned.
static int choose_unit_size(const cuhash_array *output, const cuhash_array *input) {
  int64_t row_bytes = ch_get_row_width(input) * (int64_t)cuhash_dtype_size(input->dtype);
  uintptr_t addresses = (uintptr_t)output->data | (uintptr_t)input->data;
  int element_size = (int)cuhash_dtype_size(input->dtype);
#define TRY(unit_size)                                                   \
  if (row_bytes % (unit_size) == 0 && (unit_size) % element_size == 0 && \
      addresses % ch_get_unit_alignment(unit_size) == 0)                 \
    return unit_size;
  CH_FOR_EACH_UNIT_SIZE(TRY)
#undef TRY
  return element_size;
}

static void gather(ch_call *call, const cuhash_array *output, const cuhash_array *input,
                   const cuhash_array *rows, ch_gather_job job) {
  if (!ch_is_ok(call)) return;
  job.output = output->data;
  job.input = input->data;
  job.rows = ch_get_elements(rows);
  job.input_row_count = ch_get_row_count(input);
  job.unit_size = choose_unit_size(output, input);
  job.width = ch_get_row_width(input) * (int64_t)cuhash_dtype_size(input->dtype) / job.unit_size;
  CH_LAUNCH(call, gather, job, cuhash_elements(rows) * job.width);
}

void ch_gather_rows(ch_call *call, const cuhash_array *output, const cuhash_array *input,
                    const cuhash_array *rows, int base) {
  gather(call, output, input, rows, (ch_gather_job){.base = base});
}

// `fill` on the device, repeated for the longest copy that a miss needs.
static const void *replicate_fill(ch_call *call, const cuhash_array *fill,
                                  const cuhash_array *input) {
  size_t size = cuhash_dtype_size(input->dtype), bytes = CH_MAX_UNIT_SIZE;
  if (call->context->device == CUHASH_CPU) {
    int64_t max_segment_bytes =
        ch_min(ch_get_row_width(input) * (int64_t)size, CH_LANE_COUNT * CH_MAX_UNIT_SIZE);
    bytes = (size_t)ch_max(max_segment_bytes, CH_MAX_UNIT_SIZE);
  }
  char *copies = ch_allocate_host_scratch(call, 1, bytes);
  if (!copies) return nullptr;
  memset(copies, 0, bytes);
  if (fill) {
    cuhash_array operand = ch_prepare_operand(call, fill, "fill");
    ch_require(call, cuhash_elements(&operand) == 1, "fill: one number expected, got %s",
               cuhash_describe(&operand).text);
    ch_copy_bytes(call, copies, ch_ensure_dtype(call, &operand, input->dtype, "fill").data, size,
                  CH_DOWNLOAD);
    for (size_t offset = size; offset < bytes; offset += size)
      memcpy(copies + offset, copies, size);
  }
  return ch_upload_bytes(call, copies, bytes);
}

cuhash_status cuhash_gather(cuhash_context *context, const cuhash_array *array,
                            const cuhash_array *rows, int base, const cuhash_array *fill,
                            cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, array, "array"),
               operand = ch_prepare_operand(&call, rows, "rows");
  ch_check_base(&call, base);
  ch_check_no_overlap(&call, out, &input);
  ch_check_no_overlap(&call, out, &operand);
  ch_require(&call, operand.dtype != CUHASH_BOOL, "rows: numbers expected, got bool; use filter");
  if (!ch_require(&call, input.rank >= 1 && operand.rank + input.rank - 1 <= CUHASH_MAX_RANK,
                  "rows: cannot gather %s rows from %s", cuhash_describe(&operand).text,
                  cuhash_describe(&input).text)) {
    return ch_end_call(&call);
  }
  if (operand.dtype != CUHASH_I32) operand = ch_ensure_dtype(&call, &operand, CUHASH_I64, "rows");
  cuhash_array shape = ch_replace_dtype(operand, input.dtype);
  for (int axis = 1; axis < input.rank; axis++) shape.shape[shape.rank++] = input.shape[axis];
  cuhash_array output = ch_prepare_result(&call, out, shape);
  ch_gather_job job = {.fill = replicate_fill(&call, fill, &input), .base = base};
  job.error_index = ch_create_error_index(&call);
  gather(&call, &output, &input, &operand, job);
  int64_t invalid_index = ch_read_error_index(&call, job.error_index);
  ch_require(&call, invalid_index < 0,
             "rows: entry %" PRId64 " is %s, but there are %" PRId64 " rows", invalid_index + 1,
             ch_format_element(&call, &operand, invalid_index).text, ch_get_row_count(&input));
  return ch_end_call(&call);
}

uint8_t *ch_allocate_marks(ch_call *call, int64_t position_count) {
  uint8_t *marks = ch_allocate_scratch(call, position_count, 1);
  ch_fill_bytes(call, marks, 0, (size_t)position_count);
  return marks;
}

// The selection's `offsets` hold counts, and still need a scan.
static ch_selection pack_marks(ch_call *call, const uint8_t *marks, int64_t position_count) {
  // An extra word makes `position_count` itself a valid argument of ch_count_members_before.
  ch_selection selection = {.word_count = position_count / CH_WORD_BITS + 1};
  selection.bits = ch_allocate_scratch(call, selection.word_count, sizeof(uint32_t));
  selection.offsets = ch_allocate_scratch(call, selection.word_count + 1, sizeof(int64_t));
  if (!ch_is_ok(call)) return (ch_selection){};
  ch_pack_marks_job job = {selection, marks, position_count};
  CH_LAUNCH(call, pack_marks, job, selection.word_count);
  return selection;
}

ch_selection ch_select_marked_with_count(ch_call *call, const uint8_t *marks,
                                         int64_t position_count, int64_t count) {
  ch_selection selection = pack_marks(call, marks, position_count);
  ch_exclusive_sum(call, selection.offsets, selection.word_count + 1);
  selection.count = ch_is_ok(call) ? count : 0;
  return selection;
}

ch_selection ch_select_marked(ch_call *call, const uint8_t *marks, int64_t position_count) {
  ch_selection selection = pack_marks(call, marks, position_count);
  selection.count = ch_scan_counts(call, selection.offsets, selection.word_count);
  return selection;
}

ch_selection ch_select_nonzero(ch_call *call, const cuhash_array *mask) {
  bool is_bytes = cuhash_dtype_size(mask->dtype) == 1;
  cuhash_array marks = is_bytes ? *mask : ch_ensure_dtype(call, mask, CUHASH_BOOL, "mask");
  return ch_select_marked(call, marks.data, cuhash_elements(mask));
}

void ch_list_members(ch_call *call, const cuhash_array *output, const ch_selection *selection,
                     int base) {
  ch_list_members_job job = {ch_get_elements(output), *selection, base};
  CH_LAUNCH(call, list_members, job, ch_count_list_items(call, selection));
}

cuhash_status cuhash_filter(cuhash_context *context, const cuhash_array *array,
                            const cuhash_array *mask, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, array, "array"),
               operand = ch_prepare_operand(&call, mask, "mask");
  ch_check_no_overlap(&call, out, &input);
  if (ch_require(&call,
                 input.rank >= 1 && ch_get_row_count(&operand) == ch_get_row_count(&input) &&
                     ch_get_row_width(&operand) == 1,
                 "mask: one value for each row of %s expected, got %s",
                 cuhash_describe(&input).text, cuhash_describe(&operand).text)) {
    ch_selection selection = ch_select_nonzero(&call, &operand);
    cuhash_array rows = ch_allocate_temporary(
        &call, ch_make_vector_shape(ch_get_row_count(&input) > INT32_MAX ? CUHASH_I64 : CUHASH_I32,
                                    selection.count));
    ch_list_members(&call, &rows, &selection, 0);
    cuhash_array output = ch_prepare_result(&call, out, cuhash_slice(&input, 0, selection.count));
    ch_gather_rows(&call, &output, &input, &rows, 0);
  }
  return ch_end_call(&call);
}
