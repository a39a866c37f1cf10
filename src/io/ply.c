// PLY: a text header that lists elements and their properties, then each element's rows in turn.
#include "src/io/ply.h"

#include "src/io/lines.h"

enum { STAGING_ROWS = 64, BUFFER_BYTES = 128 << 10 };

// The 64-bit integers are not in the specification: some programs write them, and few read them.
static const char *const type_names[][2] = {
    [CUHASH_I8] = {"char", "int8"},      [CUHASH_U8] = {"uchar", "uint8"},
    [CUHASH_I16] = {"short", "int16"},   [CUHASH_U16] = {"ushort", "uint16"},
    [CUHASH_I32] = {"int", "int32"},     [CUHASH_U32] = {"uint", "uint32"},
    [CUHASH_I64] = {"int64", "int64"},   [CUHASH_U64] = {"uint64", "uint64"},
    [CUHASH_F32] = {"float", "float32"}, [CUHASH_F64] = {"double", "float64"},
};

// ---- The header

static cuhash_dtype parse_dtype(ch_span name) {
  if (ch_equals_ignoring_case(name, "bool")) return CUHASH_U8;
  for (cuhash_dtype dtype = CUHASH_I8; dtype <= CUHASH_F64; dtype++) {
    const char *const *names = type_names[dtype];
    if (names[0] &&
        (ch_equals_ignoring_case(name, names[0]) || ch_equals_ignoring_case(name, names[1])))
      return dtype;
  }
  return CUHASH_NO_DTYPE;
}

static bool parse_format(cuhash_reader *reader, ch_ply_file *file, ch_span remaining) {
  ch_span name = ch_consume_word(&remaining);
  reader->is_text = ch_equals_ignoring_case(name, "ascii");
  reader->is_big_endian = ch_equals_ignoring_case(name, "binary_big_endian");
  file->has_format = reader->is_text || reader->is_big_endian ||
                     ch_equals_ignoring_case(name, "binary_little_endian");
  return file->has_format && !file->element_count;
}

static bool parse_element(ch_ply_file *file, ch_span remaining) {
  ch_ply_element *added = file->elements + file->element_count++;
  added->name = ch_consume_word(&remaining);
  added->row_count = ch_parse_count(ch_consume_word(&remaining));
  added->properties = file->properties + file->property_count;
  if (!file->vertices && ch_equals_ignoring_case(added->name, "vertex")) file->vertices = added;
  if (!file->faces && ch_equals_ignoring_case(added->name, "face")) file->faces = added;
  return added->row_count >= 0;
}

static bool parse_property(ch_call *call, cuhash_reader *reader, ch_ply_file *file,
                           ch_span remaining) {
  ch_span word = ch_consume_word(&remaining);
  bool is_list = ch_equals_ignoring_case(word, "list");
  cuhash_dtype length = is_list ? parse_dtype(ch_consume_word(&remaining)) : CUHASH_NO_DTYPE;
  cuhash_dtype dtype = parse_dtype(is_list ? ch_consume_word(&remaining) : word);
  ch_span name = ch_trim_span(remaining);
  if (!file->element_count || !dtype || !ch_get_span_length(name)) return false;
  if (is_list && (!length || ch_is_float(length))) return false;
  ch_ply_element *element = file->elements + file->element_count - 1;
  if (element == file->vertices) {
    ch_column *column = ch_add_column(call, reader, name.begin, ch_get_span_length(name), dtype,
                                      reader->is_text ? element->property_count : element->stride);
    if (column && is_list) column->content = CH_CONTENT_LIST;
  }
  ch_ply_property added = {(int)cuhash_dtype_size(dtype), (int)cuhash_dtype_size(length), dtype,
                           length};
  if (element == file->faces && is_list &&
      (ch_equals_ignoring_case(name, "vertex_indices") ||
       ch_equals_ignoring_case(name, "vertex_index"))) {
    file->vertex_indices = file->properties + file->property_count;
  }
  file->properties[file->property_count++] = added;
  element->property_count++;
  element->has_lists |= is_list;
  element->stride += is_list ? 0 : added.size;
  return true;
}

// Removes the header from `text`.
static bool parse_header(ch_call *call, cuhash_reader *reader, ch_span *text, ch_ply_file *file) {
  char newline = ch_detect_newline(*text);
  if (!ch_equals_ignoring_case(ch_trim_span(ch_consume_line(text, newline)), "ply")) {
    return ch_reject_file(call, reader, "not a PLY file");
  }
  ch_span header = *text;
  int line_count = ch_consume_header(call, reader, text, "end_header");
  file->elements = ch_reader_allocate(call, reader, line_count, sizeof(ch_ply_element));
  file->properties = ch_reader_allocate(call, reader, line_count, sizeof(ch_ply_property));
  for (int i = 0; i < line_count - 1 && ch_is_ok(call); i++) {
    ch_span line = ch_consume_line(&header, newline), remaining = line,
            key = ch_consume_word(&remaining);
    // Some programs write their first comments without the keyword.
    bool is_comment = !file->element_count || !ch_get_span_length(key) ||
                      ch_equals_ignoring_case(key, "comment") ||
                      ch_equals_ignoring_case(key, "obj_info");
    bool is_valid = ch_equals_ignoring_case(key, "format") ? parse_format(reader, file, remaining)
                    : ch_equals_ignoring_case(key, "element") ? parse_element(file, remaining)
                    : ch_equals_ignoring_case(key, "property")
                        ? parse_property(call, reader, file, remaining)
                        : is_comment;
    if (!is_valid) ch_reject_header_line(call, reader, line);
  }
  return ch_require_in_file(call, reader, file->has_format, "the header has no format line") &&
         ch_require_in_file(call, reader, file->vertices, "the header has no vertex element");
}

// ---- Binary rows

// Returns the end offset of the row at `offset`, or 0 if that is beyond the file or a read fails.
// Copies the row's scalar properties to `destination` unless that is NULL.
static inline uint64_t scan_row(const cuhash_reader *reader, ch_read_buffer *buffer,
                                const ch_ply_element *element, uint64_t offset,
                                unsigned char *destination) {
  uint64_t end = reader->file.size;
  for (const ch_ply_property *property = element->properties;
       property < element->properties + element->property_count; property++) {
    size_t size = (size_t)(property->length_size ? property->length_size : property->size);
    const unsigned char *bytes =
        end - offset < size ? nullptr : ch_read_buffer_fetch(buffer, offset, size, BUFFER_BYTES);
    if (!bytes) return 0;
    offset += size;
    if (destination && !property->length_size) destination = mempcpy(destination, bytes, size);
    uint64_t length = 0;
    for (int i = 0; i < property->length_size; i++) {
      length = length << 8 | bytes[reader->is_big_endian ? i : property->length_size - 1 - i];
    }
    if (length > UINT32_MAX || length * (uint64_t)property->size > end - offset) return 0;
    offset += length * (uint64_t)property->size;
  }
  return offset;
}

// Skips cached rows that are one list with a one-byte length, as faces nearly always are, while
// they are as long as the first. No load then depends on the one before. Returns how many.
static int64_t skip_uniform_lists(const ch_read_buffer *buffer, const ch_ply_element *element,
                                  uint64_t *offset, int64_t max_rows) {
  if (element->property_count != 1 || element->properties->length_size != 1 ||
      *offset < buffer->begin || *offset >= buffer->end) {
    return 0;
  }
  const unsigned char *first = buffer->bytes + (*offset - buffer->begin), *next = first;
  int64_t stride = 1 + *first * element->properties->size, row_count = 0;
  for (int64_t remaining_size = (int64_t)(buffer->end - *offset);
       row_count < max_rows && remaining_size >= stride && *next == *first;
       remaining_size -= stride) {
    next += stride;
    row_count++;
  }
  *offset += (uint64_t)(next - first);
  return row_count;
}

static uint64_t scan_rows(const cuhash_reader *reader, ch_read_buffer *buffer,
                          const ch_ply_element *element, uint64_t offset, int64_t row_count) {
  if (!element->has_lists) {
    bool fits = (ch_int128)row_count * element->stride <= (int64_t)(reader->file.size - offset);
    return fits ? offset + (uint64_t)(row_count * element->stride) : 0;
  }
  for (int64_t row = 0; row < row_count && offset; row++) {
    row += skip_uniform_lists(buffer, element, &offset, row_count - row - 1);
    offset = scan_row(reader, buffer, element, offset, nullptr);
  }
  return offset;
}

static void fill_from_list_rows(ch_call *call, cuhash_reader *reader, int64_t first_row,
                                int64_t row_count) {
  ch_ply_file *file = reader->state;
  uint64_t offset =
      file->next && file->next_row == first_row
          ? file->next
          : scan_rows(reader, &file->buffer, file->vertices, reader->records_offset, first_row);
  uint64_t error_index = CH_NO_ERROR_INDEX;
  for (int64_t row_offset = 0; row_offset < row_count && offset; row_offset += STAGING_ROWS) {
    int64_t count = ch_min(STAGING_ROWS, row_count - row_offset);
    for (int64_t i = 0; i < count && offset; i++) {
      offset = scan_row(reader, &file->buffer, file->vertices, offset,
                        file->staging + i * file->vertices->stride);
    }
    ch_decode_records(reader, (ch_records){file->staging}, row_offset, count, &error_index);
  }
  ch_require_in_file(call, reader, offset, "the file has changed since it was opened");
  ch_check_conversion(call, reader, first_row, error_index);
  file->next = offset;
  file->next_row = first_row + row_count;
}

static void report_truncated_element(ch_call *call, const cuhash_reader *reader,
                                     const ch_ply_element *element) {
  ch_reject_file(call, reader, "the file is truncated within the %" PRId64 " rows of element '%s'",
                 element->row_count, ch_format_excerpt(element->name).text);
}

static void open_binary(ch_call *call, cuhash_reader *reader, ch_ply_file *file, uint64_t offset) {
  for (ch_ply_element *next = file->elements; next < file->elements + file->element_count; next++) {
    if (next->has_lists && !file->buffer.bytes) {
      file->buffer = ch_reader_create_buffer(call, reader, BUFFER_BYTES);
    }
    if (!ch_is_ok(call)) return;
    next->start = offset;
    offset = scan_rows(reader, &file->buffer, next, offset, next->row_count);
    if (!offset) {
      report_truncated_element(call, reader, next);
      return;
    }
    if (next != file->vertices) continue;
    ch_set_record_layout(call, reader, next->start, next->row_count, next->stride);
  }
  if (!file->vertices->has_lists) return;
  file->staging = ch_reader_allocate(call, reader, STAGING_ROWS, (size_t)file->vertices->stride);
  reader->state = file;
  reader->fill = fill_from_list_rows;
}

static void open_ascii(ch_call *call, cuhash_reader *reader, const ch_ply_file *file,
                       ch_text_layout layout) {
  ch_index_lines(call, reader, layout);
  int64_t total_row_count = 0;
  for (ch_ply_element *next = file->elements; next < file->elements + file->element_count; next++) {
    next->start = (uint64_t)total_row_count;
    if (!next->property_count) continue;
    if (next->row_count > reader->row_count - total_row_count) {
      report_truncated_element(call, reader, next);
      return;
    }
    total_row_count += next->row_count;
  }
  ch_select_lines(call, reader, (int64_t)file->vertices->start,
                  file->vertices->property_count ? file->vertices->row_count : 0);
}

void ch_open_ply(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  if (!ch_load_header(call, reader, "end_header")) return;
  ch_span text = reader->head;
  ch_dialect dialect = {ch_detect_newline(text), ' ', options->decimal};
  ch_ply_file *file = ch_reader_allocate(call, reader, 1, sizeof *file);
  if (!file || !parse_header(call, reader, &text, file)) return;
  reader->position_rule = CH_POSITIONS_NAMED;
  if (file->faces) {
    reader->header.face_count = file->faces->row_count;
    reader->read_faces = ch_read_ply_faces;
    reader->face_state = file;
  }
  uint64_t body_offset = ch_get_head_offset(reader, text.begin);
  if (reader->is_text) {
    open_ascii(call, reader, file,
               (ch_text_layout){body_offset, dialect, file->vertices->property_count});
  } else {
    open_binary(call, reader, file, body_offset);
  }
}

// ---- Writing

static void plan_ply(ch_call *call, ch_save_state *state) {
  static const char *const normal_names[] = {"nx", "ny", "nz"};
  if (!ch_plan_point_cloud(call, state, normal_names)) return;
  for (ch_saved_array *array = state->arrays; array < state->arrays + state->array_count; array++) {
    if (ch_is_64_bit_integer(array->stored_dtype)) array->stored_dtype = CUHASH_F64;
  }
  // MeshLab reads positions only as float or double.
  if (state->faces.dtype && !ch_is_float(state->arrays->stored_dtype)) {
    state->arrays->stored_dtype = CUHASH_F64;
  }
}

static void write_ply_header(ch_call *call, ch_save_state *state) {
  ch_choose_color_conversion(call, state, CUHASH_U8);
  ch_write_text(call, state, "ply\nformat binary_little_endian 1.0\nelement vertex %" PRId64 "\n",
                state->row_count);
  for (int i = 0; i < state->array_count; i++) {
    const ch_saved_array *array = state->arrays + i;
    for (int64_t j = 0; j < ch_get_row_width(&array->values); j++) {
      ch_write_text(call, state, "property %s %s\n", type_names[array->stored_dtype][0],
                    ch_format_column_name(call, state, i, j).text);
    }
  }
  if (state->faces.dtype) {
    ch_write_text(call, state, "element face %" PRId64 "\nproperty list uchar int vertex_indices\n",
                  state->faces.shape[0]);
  }
  ch_write_text(call, state, "end_header\n");
}

const ch_format_writer ch_ply_writer = {plan_ply, write_ply_header, ch_write_records,
                                        ch_write_ply_faces, .supports_faces = true};
