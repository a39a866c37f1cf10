// The helpers that the formats' writers share: checks, names, conversion and binary records.
#include <stdarg.h>
#include <stdio.h>

#include "src/io/formats.h"

void ch_index_field_names(ch_call *call, ch_save_state *state) {
  ch_name_index *names = &state->field_names;
  names->count = 0;
  for (int i = 1; i < state->array_count; i++) {
    names->entries[names->count++] = (ch_name_entry){state->arrays[i].name, i};
  }
  ch_sort_names(names);
  for (int i = 0; i < names->count; i++) {
    ch_require(call, !ch_is_name_repeated(names, names->entries + i, CH_MATCH_EXACT),
               "fields: '%s' is a duplicate name",
               ch_format_excerpt(ch_make_span(names->entries[i].name)).text);
  }
}

void ch_write_text(ch_call *call, ch_save_state *state, const char *format, ...) {
  char text[2 * sizeof(ch_column_name)];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  ch_writer_append(call, &state->file, text, strlen(text));
}

bool ch_check_tabular_shapes(ch_call *call, const ch_save_state *state, bool requires_positions) {
  const cuhash_array *primary = &state->arrays->values;
  ch_require(call, !requires_positions || (primary->rank == 2 && primary->shape[1] == 3),
             "a .%s file holds N x 3 positions, not %s; pass other columns as fields",
             state->format, cuhash_describe(primary).text);
  int64_t column_count = 0;
  for (int i = 0; i < state->array_count && ch_is_ok(call); i++) {
    const cuhash_array *values = &state->arrays[i].values;
    bool is_empty = !ch_get_row_count(primary) && state->array_count == 1;
    ch_require(
        call, (values->rank == 1 || values->rank == 2) && (ch_get_row_width(values) || is_empty),
        "a .%s file holds N or N x C values, not %s", state->format, cuhash_describe(values).text);
    column_count += ch_get_row_width(values);
    ch_require(call, column_count <= CUHASH_MAX_COLUMNS,
               "a .%s file holds at most %d columns, got %" PRId64, state->format,
               CUHASH_MAX_COLUMNS, column_count);
  }
  return ch_is_ok(call);
}

ch_column_name ch_format_column_name(ch_call *call, const ch_save_state *state, int array_index,
                                     int64_t column) {
  ch_column_name name = {""};
  const char *stem = state->arrays[array_index].name;
  int64_t width = ch_get_row_width(&state->arrays[array_index].values);
  if (array_index == 0 && width == 3) {
    name.text[0] = "xyz"[column];
    return name;
  }
  int length = width == 1 ? snprintf(name.text, sizeof name.text, "%s", stem)
                          : snprintf(name.text, sizeof name.text, "%s_%d", stem, (int)column + 1);
  ch_require(call, length <= CUHASH_MAX_FIELD_NAME, "fields: the name '%s' is too long",
             ch_format_excerpt(ch_make_span(stem)).text);
  const ch_name_entry *field = ch_find_name(&state->field_names, name.text, CH_MATCH_EXACT);
  ch_require(call, !field || field->index == array_index, "fields: two columns would be named '%s'",
             ch_format_excerpt(ch_make_span(name.text)).text);
  return name;
}

// Only 64-bit integers can lose precision in the conversion to `stored_dtype`.
static void check_exact_conversion(ch_call *call, const ch_save_state *state,
                                   const cuhash_array *input, const cuhash_array *converted) {
  bool is_u64 = input->dtype == CUHASH_U64;
  for (int64_t i = 0, count = cuhash_elements(converted); i < count && ch_is_ok(call); i++) {
    int64_t bits = ((const int64_t *)input->data)[i];
    ch_int128 value = is_u64 ? (ch_int128)(uint64_t)bits : bits;
    ch_require(call, (ch_int128)((const double *)converted->data)[i] == value,
               "row %" PRId64 " holds a 64-bit integer that a .%s file cannot store exactly",
               state->written_row_count + i / ch_get_row_width(input) + 1, state->format);
  }
}

cuhash_array ch_convert_stored_rows(ch_call *call, const ch_save_state *state, int array_index,
                                    cuhash_array input) {
  const ch_saved_array *array = state->arrays + array_index;
  if (array->color_factor) return ch_convert_color(call, array, &input);
  cuhash_array converted = input;
  if (array->stored_dtype != input.dtype) {
    converted = ch_prepare_operand(call, &input, "array");
    converted = ch_ensure_dtype(call, &converted, array->stored_dtype, "array");
  }
  converted = ch_prepare_host_operand(call, &converted, "array");
  if (ch_is_64_bit_integer(input.dtype) && array->stored_dtype == CUHASH_F64) {
    input = ch_prepare_host_operand(call, &input, "array");
    check_exact_conversion(call, state, &input, &converted);
  }
  return converted;
}

void ch_write_records(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                      int array_count) {
  enum { BATCH_BYTES = 1 << 20 };
  if (array_count == 1) {
    ch_writer_append_array(call, &state->file, arrays);
    return;
  }
  int64_t stride = ch_get_saved_row_bytes(arrays), row_count = arrays->shape[0];
  for (int i = 1; i < array_count; i++) stride += ch_get_saved_row_bytes(arrays + i);
  int64_t batch_rows = ch_min(ch_ceil_div(BATCH_BYTES, stride), row_count);
  char *records = ch_allocate_host_scratch(call, batch_rows, (size_t)stride);
  for (int64_t first_row = 0; first_row < row_count && ch_is_ok(call); first_row += batch_rows) {
    int64_t count = ch_min(batch_rows, row_count - first_row), offset = 0;
    for (int i = 0; i < array_count; i++) {
      int64_t size = ch_get_saved_row_bytes(arrays + i);
      ch_copy_strided_rows(records + offset, stride, (char *)arrays[i].data + first_row * size,
                           size, count, size);
      offset += size;
    }
    ch_writer_append(call, &state->file, records, (size_t)(count * stride));
  }
}
