// Describes a file's columns for the reader.
#include <stdio.h>

#include "src/io/reader.h"

ch_column *ch_add_column(ch_call *call, cuhash_reader *reader, const char *name, size_t length,
                         cuhash_dtype dtype, int64_t offset) {
  int count = reader->column_count;
  if (!ch_require_in_file(call, reader, count < CUHASH_MAX_COLUMNS,
                          "the file has more than %d columns", CUHASH_MAX_COLUMNS)) {
    return nullptr;
  }
  if ((count & (count - 1)) == 0) {
    ch_column *grown =
        ch_reader_allocate_uninitialized(call, reader, ch_max(2 * count, 1), sizeof *grown);
    if (!grown) return nullptr;
    if (count) memcpy(grown, reader->columns, (size_t)count * sizeof *grown);
    reader->columns = grown;
  }
  ch_column *column = reader->columns + reader->column_count++;
  *column = (ch_column){.stored_dtype = dtype, .dtype = dtype, .offset = offset, .count = 1};
  if (reader->is_text && ch_is_float(dtype)) column->dtype = CUHASH_F64;
  if (length) {
    column->is_named = true;
    memcpy(column->name, name, (size_t)ch_min((int64_t)length, CUHASH_MAX_FIELD_NAME));
  } else {
    (void)snprintf(column->name, sizeof column->name, "%d", reader->column_count);
  }
  return column;
}

bool ch_set_record_layout(ch_call *call, cuhash_reader *reader, size_t start, int64_t row_count,
                          int64_t stride) {
  int64_t available_size = (int64_t)reader->file.size - (int64_t)start;
  if (!ch_require_in_file(call, reader,
                          available_size >= 0 && (ch_int128)row_count * stride <= available_size,
                          "the file is truncated: the header declares %" PRId64 " rows of %" PRId64
                          " bytes, but %" PRId64 " bytes follow it",
                          row_count, stride, ch_max(available_size, 0))) {
    return false;
  }
  reader->records_offset = start;
  reader->row_count = row_count;
  for (int i = 0; i < reader->column_count; i++) reader->columns[i].stride = stride;
  return true;
}

void ch_set_array_layout(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options,
                         const cuhash_array *array) {
  int64_t size = (int64_t)cuhash_dtype_size(array->dtype), width = ch_get_row_width(array);
  bool is_split = array->rank == 2 && width && (options->column_count || options->field_count);
  ch_require_in_file(call, reader, !options->column_count || is_split || array->rank == 1,
                     "columns: an N or N x C array expected, got %s", cuhash_describe(array).text);
  reader->row_count = ch_get_row_count(array);
  reader->is_fortran &= array->rank > 1;
  reader->stored_array = *array;
  for (int64_t i = 0; i < (is_split ? width : 1); i++) {
    int64_t offset = i * size * (reader->is_fortran ? reader->row_count : 1);
    ch_column *column = ch_add_column(call, reader, nullptr, 0, array->dtype, offset);
    if (!column) return;
    column->stride = reader->is_fortran ? size : width * size;
    column->count = is_split ? 1 : width;
  }
  reader->array_column_count = reader->column_count;
}
