// The Point Cloud Library's PCD: a text header, then lines, records, or one LZF block that holds
// all of the first field, all of the second, and so on.
#include "src/io/formats.h"
#include "src/io/lines.h"
#include "src/io/lzf_stream.h"
#include "src/io/numbers.h"

static const char *const channels[] = {"blue", "green", "red", "alpha"};  // in byte order

static char get_type_letter(cuhash_dtype dtype) {
  return (char)(ch_is_float(dtype) ? 'F' : dtype >= CUHASH_U8 ? 'U' : 'I');
}

// ---- The header

typedef struct pcd_header {
  ch_span names, sizes, types, counts, viewpoint, data;  // the text after each keyword
  int64_t width, height, point_count;                    // -1 if absent
} pcd_header;

static bool parse_header_line(pcd_header *header, ch_span remaining) {
  ch_span key = ch_consume_word(&remaining);
  if (ch_equals_ignoring_case(key, "FIELDS") || ch_equals_ignoring_case(key, "COLUMNS")) {
    header->names = remaining;
  }
  if (ch_equals_ignoring_case(key, "SIZE")) header->sizes = remaining;
  if (ch_equals_ignoring_case(key, "TYPE")) header->types = remaining;
  if (ch_equals_ignoring_case(key, "COUNT")) header->counts = remaining;
  if (ch_equals_ignoring_case(key, "VIEWPOINT")) header->viewpoint = remaining;
  if (ch_equals_ignoring_case(key, "DATA")) header->data = ch_consume_word(&remaining);
  int64_t *number = ch_equals_ignoring_case(key, "WIDTH")    ? &header->width
                    : ch_equals_ignoring_case(key, "HEIGHT") ? &header->height
                    : ch_equals_ignoring_case(key, "POINTS") ? &header->point_count
                                                             : nullptr;
  return !number || (*number = ch_parse_count(ch_consume_word(&remaining))) >= 0;
}

// Removes the header from `text`.
static bool parse_header(ch_call *call, cuhash_reader *reader, ch_span *text, pcd_header *header) {
  ch_span remaining = *text;
  char newline = ch_detect_newline(remaining);
  for (int line_count = ch_consume_header(call, reader, text, "DATA");
       line_count > 0 && ch_is_ok(call); line_count--) {
    ch_span line = ch_consume_line(&remaining, newline);
    if (!parse_header_line(header, line)) ch_reject_header_line(call, reader, line);
  }
  ch_int128 area = (ch_int128)header->width * (header->height < 0 ? 1 : header->height);
  if (header->point_count < 0 && area <= INT64_MAX) header->point_count = (int64_t)area;
  return ch_require_in_file(call, reader, header->names.begin && header->point_count >= 0,
                            "the header lacks FIELDS or POINTS") &&
         ch_require_in_file(
             call, reader, header->width < 0 || header->height < 0 || area == header->point_count,
             "the header has %" PRId64 " POINTS, which is not WIDTH x HEIGHT", header->point_count);
}

// A malformed VIEWPOINT is omitted, as it does not affect the points.
static void export_header(const pcd_header *header, cuhash_header *result) {
  result->width = header->width < 0 || header->height < 0 ? header->point_count : header->width;
  result->height = header->width < 0 || header->height < 0 ? 1 : header->height;
  ch_span remaining = header->viewpoint;
  if (!remaining.begin) return;
  double viewpoint[7];
  for (int i = 0; i < 7; i++) {
    ch_span word = ch_consume_word(&remaining);
    if (ch_parse_double(word.begin, word.end, '.', viewpoint + i) != word.end) return;
  }
  memcpy(result->viewpoint, viewpoint, sizeof viewpoint);
}

// ---- The fields

typedef struct pcd_field {
  ch_span name;  // in the head, so valid only while the file is being opened
  cuhash_dtype dtype;
  int64_t count, row_bytes;
  int64_t start;  // within the compressed block
} pcd_field;

typedef struct pcd_file {
  pcd_field *fields;
  int field_count;
  bool is_compressed;
  ch_lzf_stream initial_stream, *field_streams;  // the last read position of each field
  ch_lzf_workspace *workspace;
} pcd_file;

static bool is_padding(const pcd_field *field) {
  return ch_equals_ignoring_case(field->name, "_") || !field->count;
}

static cuhash_dtype parse_dtype(ch_span letter, int64_t size) {
  if (size == 1 && ch_equals_ignoring_case(letter, "B")) return CUHASH_U8;  // Open3D's bool
  for (cuhash_dtype dtype = CUHASH_I8; dtype <= CUHASH_F64 && ch_get_span_length(letter) == 1;
       dtype++) {
    if (ch_to_lower(*letter.begin) == ch_to_lower(get_type_letter(dtype)) &&
        (int64_t)cuhash_dtype_size(dtype) == size) {
      return dtype;
    }
  }
  return CUHASH_NO_DTYPE;
}

static ch_span consume_word_or(ch_span *list, const char *fallback) {
  return list->begin ? ch_consume_word(list) : ch_make_span(fallback);
}

static bool parse_fields(ch_call *call, cuhash_reader *reader, pcd_header header, pcd_file *file) {
  int count = 0;
  for (ch_span names = header.names; ch_get_span_length(ch_consume_word(&names));) count++;
  file->fields = ch_reader_allocate(call, reader, count, sizeof(pcd_field));
  for (; file->field_count < count && ch_is_ok(call); file->field_count++) {
    pcd_field *field = file->fields + file->field_count;
    int64_t size = ch_parse_count(consume_word_or(&header.sizes, "4"));
    field->name = ch_consume_word(&header.names);
    field->dtype = parse_dtype(consume_word_or(&header.types, "F"), size);
    field->count = ch_parse_count(consume_word_or(&header.counts, "1"));
    if (ch_require_in_file(call, reader,
                           field->dtype && field->count >= 0 && field->count <= CUHASH_MAX_COLUMNS,
                           "the header has no valid SIZE, TYPE and COUNT for the field '%s'",
                           ch_format_excerpt(field->name).text)) {
      field->row_bytes = size * field->count;
    }
  }
  size_t surplus_length = ch_get_span_length(consume_word_or(&header.sizes, "")) +
                          ch_get_span_length(consume_word_or(&header.types, "")) +
                          ch_get_span_length(consume_word_or(&header.counts, ""));
  return ch_require_in_file(call, reader, !surplus_length,
                            "the header has more SIZE, TYPE or COUNT than FIELDS");
}

static void add_channel(ch_call *call, cuhash_reader *reader, const pcd_field *field, int byte,
                        int64_t offset) {
  ch_column *column = ch_add_column(call, reader, channels[byte], strlen(channels[byte]), CUHASH_U8,
                                    offset + (reader->is_text ? 0 : byte));
  if (!column || !reader->is_text) return;
  column->stored_dtype = field->dtype;
  column->shift = 8 * byte;
  column->bits = 8;
}

static void add_field(ch_call *call, cuhash_reader *reader, const pcd_field *field,
                      int64_t offset) {
  bool has_alpha = ch_equals_ignoring_case(field->name, "rgba");
  if ((has_alpha || ch_equals_ignoring_case(field->name, "rgb")) && field->count == 1 &&
      field->row_bytes == 4) {
    for (int byte = 2; byte >= 0; byte--) add_channel(call, reader, field, byte, offset);
    if (has_alpha) add_channel(call, reader, field, 3, offset);
    return;
  }
  ch_column *column = ch_add_column(call, reader, field->name.begin,
                                    ch_get_span_length(field->name), field->dtype, offset);
  if (column) column->count = field->count;
}

// Returns the length of a row, in bytes or in cells.
static int64_t add_columns(ch_call *call, cuhash_reader *reader, const pcd_file *file) {
  int64_t length = 0;
  for (int i = 0; i < file->field_count; i++) {
    const pcd_field *field = file->fields + i;
    int first_column = reader->column_count;
    if (!is_padding(field)) add_field(call, reader, field, file->is_compressed ? 0 : length);
    for (int j = first_column; file->is_compressed && j < reader->column_count; j++) {
      reader->columns[j].plane = i;
      reader->columns[j].stride = field->row_bytes;
    }
    length += reader->is_text ? field->count : field->row_bytes;
  }
  return length;
}

// ---- The compressed block

static bool is_plane_bound(const cuhash_reader *reader, int plane) {
  return ch_find_plane_bindings(reader, plane) < ch_find_plane_bindings(reader, plane + 1);
}

static void decompress_field(ch_call *call, const cuhash_reader *reader, int plane,
                             int64_t first_row, int64_t row_count) {
  const pcd_file *file = reader->state;
  const pcd_field *field = file->fields + plane;
  ch_lzf_stream *stream = file->field_streams + plane;
  uint64_t error_index = CH_NO_ERROR_INDEX;
  for (int64_t row_offset = 0, block_rows = CH_LZF_CHUNK_BYTES / field->row_bytes;
       row_offset < row_count; row_offset += block_rows) {
    int64_t count = ch_min(block_rows, row_count - row_offset),
            offset = field->start + (first_row + row_offset) * field->row_bytes;
    const unsigned char *values =
        ch_lzf_read(stream, file->workspace, offset, count * field->row_bytes);
    if (!ch_require_in_file(call, reader, values, "the compressed data is corrupt")) {
      stream->next_offset = 0;
      return;
    }
    ch_decode_records(reader, (ch_records){values, plane}, row_offset, count, &error_index);
  }
  ch_check_conversion(call, reader, first_row, error_index);
}

// Each field resumes from its own stream position or, initially, from the previous field's.
static void fill_compressed(ch_call *call, cuhash_reader *reader, int64_t first_row,
                            int64_t row_count) {
  const pcd_file *file = reader->state;
  const ch_lzf_stream *previous = &file->initial_stream;
  for (int i = 0; i < file->field_count && ch_is_ok(call); i++) {
    if (!is_plane_bound(reader, i)) continue;
    int64_t offset = file->fields[i].start + first_row * file->fields[i].row_bytes;
    if (!ch_lzf_can_read(file->field_streams + i, offset)) file->field_streams[i] = *previous;
    decompress_field(call, reader, i, first_row, row_count);
    previous = file->field_streams + i;
  }
}

// Returns the total size of the fields. The Point Cloud Library omits padding fields.
static ch_int128 assign_field_offsets(pcd_file *file, int64_t row_count, bool with_padding) {
  ch_int128 size = 0;
  for (pcd_field *field = file->fields; field < file->fields + file->field_count; field++) {
    field->start = (int64_t)size;
    if (with_padding || !is_padding(field)) size += (ch_int128)row_count * field->row_bytes;
  }
  return size;
}

static void open_compressed(ch_call *call, cuhash_reader *reader, pcd_file *file, uint64_t offset) {
  struct {
    uint32_t compressed, decompressed;
  } sizes = {};
  if (!reader->row_count) return;
  size_t body_size = reader->file.size - offset;
  ch_read_bytes(reader, offset, &sizes, (size_t)ch_min(sizeof sizes, (int64_t)body_size));
  ch_require_in_file(call, reader, sizeof sizes + sizes.compressed <= body_size,
                     "the file is truncated within its compressed data");
  ch_require_in_file(
      call, reader,
      sizes.decompressed / CH_LZF_MAX_RATIO <= sizes.compressed &&
          (assign_field_offsets(file, reader->row_count, false) == sizes.decompressed ||
           assign_field_offsets(file, reader->row_count, true) == sizes.decompressed),
      "the compressed data does not hold the %" PRId64 " points that the header declares",
      reader->row_count);
  ch_require_in_file(call, reader, file->field_count <= CUHASH_MAX_FIELDS,
                     "the file has %d fields, more than %d", file->field_count, CUHASH_MAX_FIELDS);
  file->field_streams =
      ch_reader_allocate(call, reader, file->field_count, sizeof *file->field_streams);
  file->workspace = ch_reader_allocate_uninitialized(call, reader, 1, sizeof *file->workspace);
  if (!ch_is_ok(call)) return;
  file->initial_stream.input = &reader->file;
  file->initial_stream.read_error = &reader->read_error;
  file->initial_stream.next_offset = offset + sizeof sizes;
  file->initial_stream.end_offset = file->initial_stream.next_offset + sizes.compressed;
  reader->state = file;
  reader->fill = fill_compressed;
}

void ch_open_pcd(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  if (!ch_load_header(call, reader, "DATA")) return;
  ch_span text = reader->head;
  ch_dialect dialect = {ch_detect_newline(text), ' ', options->decimal};
  pcd_header header = {.width = -1, .height = -1, .point_count = -1};
  pcd_file *file = ch_reader_allocate(call, reader, 1, sizeof *file);
  if (!file || !parse_header(call, reader, &text, &header) ||
      !parse_fields(call, reader, header, file)) {
    return;
  }
  export_header(&header, &reader->header);
  reader->position_rule = CH_POSITIONS_NAMED;
  reader->is_text = ch_equals_ignoring_case(header.data, "ascii");
  file->is_compressed = ch_equals_ignoring_case(header.data, "binary_compressed");
  int64_t length = add_columns(call, reader, file);
  uint64_t body_offset = ch_get_head_offset(reader, text.begin);
  if (reader->is_text) {
    ch_index_lines(call, reader, (ch_text_layout){body_offset, dialect, length});
    ch_require_in_file(call, reader, reader->row_count >= header.point_count,
                       "the file is truncated: the header declares %" PRId64 " points, but %" PRId64
                       " follow",
                       header.point_count, reader->row_count);
    ch_select_lines(call, reader, 0, header.point_count);
  } else if (file->is_compressed) {
    reader->row_count = header.point_count;
    open_compressed(call, reader, file, body_offset);
  } else if (ch_require_in_file(call, reader, ch_equals_ignoring_case(header.data, "binary"),
                                "DATA is '%s', not ascii, binary or binary_compressed",
                                ch_format_excerpt(header.data).text)) {
    ch_set_record_layout(call, reader, body_offset, header.point_count, length);
  }
}

// ---- Writing

// Open3D and PCL read binary positions and normals of eight bytes as zeros, or not at all.
static bool is_wide_geometry(const ch_save_state *state, int index) {
  bool is_geometry = index == 0;
  for (int axis = 0; axis < 3; axis++) is_geometry |= index == state->normal_indices[axis];
  return is_geometry && cuhash_dtype_size(state->arrays[index].stored_dtype) == 8;
}

static void plan_pcd(ch_call *call, ch_save_state *state) {
  static const char *const normal_names[] = {"normal_x", "normal_y", "normal_z"};
  if (!ch_plan_point_cloud(call, state, normal_names)) return;
  for (int i = 0; i < state->array_count; i++) {
    ch_saved_array *array = state->arrays + i;
    ch_span name = ch_make_span(array->name);
    bool is_packed_color =
        (ch_equals_ignoring_case(name, "rgb") || ch_equals_ignoring_case(name, "rgba")) &&
        ch_get_row_width(&array->values) == 1 && cuhash_dtype_size(array->stored_dtype) == 4;
    ch_require(call, !is_packed_color && !ch_equals_ignoring_case(name, "_"),
               "fields: in a .pcd file '%s' means %s", array->name,
               is_packed_color ? "a packed color; pass red, green and blue" : "padding");
    array->needs_statistics |= is_wide_geometry(state, i);
  }
}

// Stores positions and normals as f32 if that is exact, and otherwise selects ASCII.
static void choose_precision(ch_save_state *state) {
  for (int i = 0; i < state->array_count; i++) {
    if (is_wide_geometry(state, i) && state->arrays[i].exceeds_f32) state->delimiter = ' ';
  }
  for (int i = 0; i < state->array_count && !state->delimiter; i++) {
    if (is_wide_geometry(state, i)) state->arrays[i].stored_dtype = CUHASH_F32;
  }
}

// Viewers display only packed colors. The packed field takes the index of red.
static bool is_packed_channel(const ch_save_state *state, int index) {
  bool is_channel = false;
  for (int i = 0; i < 4; i++) is_channel |= index == state->color_indices[i];
  return index && is_channel;
}

typedef enum field_attribute { NAME, SIZE, TYPE, COUNT } field_attribute;

static void write_attribute(ch_call *call, ch_save_state *state, field_attribute kind,
                            const char *name, cuhash_dtype dtype, int64_t count) {
  if (kind == NAME) ch_write_text(call, state, " %s", name);
  if (kind == SIZE) ch_write_text(call, state, " %zu", cuhash_dtype_size(dtype));
  if (kind == TYPE) ch_write_text(call, state, " %c", get_type_letter(dtype));
  if (kind == COUNT) ch_write_text(call, state, " %" PRId64, count);
}

static void write_attributes(ch_call *call, ch_save_state *state, field_attribute kind) {
  static const char *const keys[] = {"FIELDS", "SIZE", "TYPE", "COUNT"};
  static const char *const axes[] = {"x", "y", "z"};
  ch_write_text(call, state, "%s", keys[kind]);
  for (int i = 0; i < 3; i++) {
    write_attribute(call, state, kind, axes[i], state->arrays->stored_dtype, 1);
  }
  bool has_alpha = state->color_indices[3];
  for (int i = 1; i < state->array_count; i++) {
    const ch_saved_array *array = state->arrays + i;
    if (i == state->color_indices[0]) {
      write_attribute(call, state, kind, has_alpha ? "rgba" : "rgb",
                      has_alpha || state->delimiter ? CUHASH_U32 : CUHASH_F32, 1);
    } else if (!is_packed_channel(state, i)) {
      write_attribute(call, state, kind, array->name, array->stored_dtype,
                      ch_get_row_width(&array->values));
    }
  }
  ch_write_text(call, state, "\n");
}

static void write_viewpoint(ch_call *call, ch_save_state *state) {
  static const double identity[7] = {[3] = 1};
  const double *viewpoint = identity;
  for (int i = 0; i < 7; i++) {
    if (state->header.viewpoint[i] != 0) viewpoint = state->header.viewpoint;
  }
  ch_write_text(call, state, "VIEWPOINT");
  for (int i = 0; i < 7; i++) {
    char text[CH_NUMBER_BYTES];
    bool is_integer = fabs(viewpoint[i]) < 0x1p53 && viewpoint[i] == floor(viewpoint[i]);
    *(is_integer ? ch_format_int64(text, (int64_t)viewpoint[i], false)
                 : ch_format_double(text, viewpoint[i])) = '\0';
    ch_write_text(call, state, " %s", text);
  }
  ch_write_text(call, state, "\n");
}

static void write_pcd_header(ch_call *call, ch_save_state *state) {
  ch_choose_color_conversion(call, state, CUHASH_U8);
  choose_precision(state);
  ch_write_text(call, state, "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n");
  for (field_attribute kind = NAME; kind <= COUNT; kind++) write_attributes(call, state, kind);
  int64_t width = state->header.width, height = state->header.height;
  bool has_shape = width > 0 && (ch_int128)width * height == state->row_count && height > 0;
  ch_write_text(call, state, "WIDTH %" PRId64 "\nHEIGHT %" PRId64 "\n",
                has_shape ? width : state->row_count, has_shape ? height : 1);
  write_viewpoint(call, state);
  ch_write_text(call, state, "POINTS %" PRId64 "\nDATA %s\n", state->row_count,
                state->delimiter ? "ascii" : "binary");
}

static cuhash_array pack_colors(ch_call *call, const ch_save_state *state,
                                const cuhash_array *arrays) {
  static const int byte_offsets[] = {2, 1, 0, 3};
  int64_t row_count = arrays->shape[0];
  cuhash_array packed =
      ch_allocate_host_temporary(call, ch_make_vector_shape(CUHASH_U32, row_count));
  if (!packed.data) return packed;
  memset(packed.data, 0, cuhash_bytes(&packed));
  for (int i = 0; i < 4 && state->color_indices[i]; i++) {
    ch_copy_strided_rows((char *)packed.data + byte_offsets[i], 4,
                         arrays[state->color_indices[i]].data, 1, row_count, 1);
  }
  return packed;
}

static void write_pcd_rows(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                           int array_count) {
  cuhash_array *fields = ch_allocate_host_scratch(call, array_count, sizeof *fields);
  int field_count = 0;
  for (int i = 0; fields && i < array_count; i++) {
    if (!is_packed_channel(state, i)) {
      fields[field_count++] = arrays[i];
    } else if (i == state->color_indices[0]) {
      fields[field_count++] = pack_colors(call, state, arrays);
    }
  }
  if (!ch_is_ok(call)) return;
  (state->delimiter ? ch_write_text_rows : ch_write_records)(call, state, fields, field_count);
}

const ch_format_writer ch_pcd_writer = {plan_pcd, write_pcd_header, write_pcd_rows};
