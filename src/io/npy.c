// NumPy's .npy, versions 1 to 3: a magic string, a Python dictionary, and the elements.
#include <stdckdint.h>
#include <stdio.h>

#include "src/io/cells.h"
#include "src/io/formats.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, ALIGNMENT = 64, MAX_DICTIONARY_BYTES = 1 << 20 };

// NumPy has no bfloat16 of its own; ml_dtypes saves it as <V2 or |V2.
static const char *const type_codes[] = {
    [CUHASH_I8] = "i1",   [CUHASH_I16] = "i2",  [CUHASH_I32] = "i4", [CUHASH_I64] = "i8",
    [CUHASH_U8] = "u1",   [CUHASH_U16] = "u2",  [CUHASH_U32] = "u4", [CUHASH_U64] = "u8",
    [CUHASH_F16] = "f2",  [CUHASH_BF16] = "V2", [CUHASH_F32] = "f4", [CUHASH_F64] = "f8",
    [CUHASH_BOOL] = "b1",
};

static void skip_space(ch_span *text) {
  while (text->begin < text->end && (ch_is_blank(*text->begin) || *text->begin == '\n')) {
    text->begin++;
  }
}

static bool consume_token(ch_span *text, const char *token) {
  skip_space(text);
  size_t length = strlen(token);
  if (ch_get_span_length(*text) < length || memcmp(text->begin, token, length) != 0) return false;
  text->begin += length;
  return true;
}

static bool parse_string(ch_span *text, ch_span *string) {
  if (!consume_token(text, "'") && !consume_token(text, "\"")) return false;
  *string = ch_consume_line(text, text->begin[-1]);
  return string->end < text->end;
}

typedef struct element_type {
  cuhash_dtype dtype;  // CUHASH_NO_DTYPE if there is no equivalent
  bool is_big_endian;
  int64_t size;  // in bytes, or -1 for a Python object or an invalid descriptor
} element_type;

// Parses a descriptor such as "<f4", "|S8" or "<M8[ns]".
static element_type parse_descriptor(ch_span code) {
  element_type type = {.is_big_endian = consume_token(&code, ">"), .size = -1};
  if (!consume_token(&code, "<") && !consume_token(&code, "|")) consume_token(&code, "=");
  if (!ch_get_span_length(code) || *code.begin == 'O') return type;
  for (cuhash_dtype dtype = CUHASH_I8; dtype <= CUHASH_BOOL && ch_get_span_length(code) == 2;
       dtype++) {
    if (memcmp(code.begin, type_codes[dtype], 2) == 0) type.dtype = dtype;
  }
  int64_t unit_size = *code.begin++ == 'U' ? 4 : 1;
  int64_t unit_count = ch_parse_count(ch_consume_line(&code, '['));
  if (unit_count >= 0 && unit_count <= INT32_MAX) type.size = unit_count * unit_size;
  return type;
}

static bool parse_shape(ch_call *call, const cuhash_reader *reader, ch_span *text,
                        cuhash_array *array) {
  if (!consume_token(text, "(")) return false;
  int64_t bytes = sizeof(int64_t);
  for (array->rank = 0; !consume_token(text, ")"); array->rank++) {
    ch_span digits = {text->begin, text->begin};
    while (digits.end < text->end && ch_is_digit(*digits.end)) text->begin = ++digits.end;
    int64_t size = ch_parse_count(digits);
    if (size < 0 ||
        !ch_require_in_file(call, reader, array->rank < CUHASH_MAX_RANK,
                            "shape has more than %d axes", CUHASH_MAX_RANK) ||
        !ch_require_in_file(call, reader, !ckd_mul(&bytes, bytes, ch_max(size, 1)),
                            "shape overflows a 64-bit byte count at size %" PRId64, size)) {
      return false;
    }
    array->shape[array->rank] = size;
    consume_token(text, "L");  // as Python 2 wrote long integers
    consume_token(text, ",");
  }
  return true;
}

// ---- Structured arrays

typedef struct record_type {
  int64_t size;  // in bytes
  bool has_byte_order;
} record_type;

// Parses "name" or "(title, name)".
static bool parse_field_name(ch_span *text, ch_span *name) {
  if (!consume_token(text, "(")) return parse_string(text, name);
  return parse_string(text, name) && consume_token(text, ",") && parse_string(text, name) &&
         consume_token(text, ")");
}

static bool add_field_column(ch_call *call, cuhash_reader *reader, record_type *record,
                             ch_span name, element_type type, int64_t count) {
  if (type.dtype && type.dtype != CUHASH_BF16 && type.size > 1) {
    ch_require_in_file(
        call, reader, !record->has_byte_order || reader->is_big_endian == type.is_big_endian,
        "the field '%s' has another byte order than those before it", ch_format_excerpt(name).text);
    reader->is_big_endian = type.is_big_endian;
    record->has_byte_order = true;
  }
  ch_column *column = ch_add_column(call, reader, name.begin, ch_get_span_length(name),
                                    type.dtype ? type.dtype : CUHASH_U8, record->size);
  if (!column) return false;
  column->count = type.dtype ? count : 1;
  if (!type.dtype) column->content = CH_CONTENT_TEXT;
  return true;
}

// Parses "(name, descriptor)" or "(name, descriptor, shape)". A field with no name is padding.
static bool parse_field(ch_call *call, cuhash_reader *reader, ch_span *text, record_type *record) {
  ch_span name, descriptor;
  cuhash_array subarray = {};
  if (!consume_token(text, "(") || !parse_field_name(text, &name) || !consume_token(text, ",") ||
      !ch_require_in_file(call, reader, !consume_token(text, "["),
                          "the field '%s' is a nested structure, which is unsupported",
                          ch_format_excerpt(name).text) ||
      !parse_string(text, &descriptor) ||
      (consume_token(text, ",") && !parse_shape(call, reader, text, &subarray)) ||
      !consume_token(text, ")")) {
    return false;
  }
  element_type type = parse_descriptor(descriptor);
  int64_t count = ch_get_row_count(&subarray) * ch_get_row_width(&subarray);
  if (!ch_require_in_file(
          call, reader, type.size >= 0 && (ch_int128)type.size * count + record->size <= INT32_MAX,
          "the field '%s' has the unsupported descr '%s', or ends beyond 2 GiB",
          ch_format_excerpt(name).text, ch_format_excerpt(descriptor).text) ||
      (ch_get_span_length(name) && count &&
       !add_field_column(call, reader, record, name, type, count))) {
    return false;
  }
  record->size += type.size * count;
  return true;
}

// Each element is a row, so an H x W array, such as an organised cloud, has H * W rows.
static void set_structured_layout(ch_call *call, cuhash_reader *reader, size_t start,
                                  const cuhash_array *array, int64_t record_size) {
  if (ch_require_in_file(call, reader, !reader->is_fortran || array->rank < 2,
                         "a structured array of %d axes in Fortran order is unsupported",
                         array->rank) &&
      ch_require_in_file(call, reader, reader->column_count && record_size,
                         "descr lists no field that has data")) {
    reader->is_fortran = false;
    ch_set_record_layout(call, reader, start, ch_get_row_count(array) * ch_get_row_width(array),
                         record_size);
  }
}

// ---- The header

// Sets the dtype of `array` or, for a structured array, adds columns and sets `record`.
static bool parse_dtype(ch_call *call, cuhash_reader *reader, ch_span *text, cuhash_array *array,
                        record_type *record) {
  if (consume_token(text, "[")) {
    for (; !consume_token(text, "]"); consume_token(text, ",")) {
      if (!parse_field(call, reader, text, record)) return false;
    }
    return true;
  }
  ch_span descriptor;
  if (!parse_string(text, &descriptor)) return false;
  element_type type = parse_descriptor(descriptor);
  reader->is_big_endian = type.is_big_endian;
  array->dtype = type.dtype;
  return ch_require_in_file(call, reader, type.dtype,
                            "descr '%s' is not an integer, a float of up to 64 bits or a boolean",
                            ch_format_excerpt(descriptor).text);
}

static bool parse_dictionary(ch_call *call, cuhash_reader *reader, ch_span text,
                             cuhash_array *array, record_type *record) {
  bool has_dtype = false, has_order = false, has_shape = false,
       is_valid = consume_token(&text, "{");
  for (ch_span key; is_valid && !consume_token(&text, "}"); consume_token(&text, ",")) {
    if (!parse_string(&text, &key) || !consume_token(&text, ":")) return false;
    if (ch_equals_ignoring_case(key, "descr")) {
      is_valid = !has_dtype && parse_dtype(call, reader, &text, array, record);
      has_dtype = true;
    } else if (ch_equals_ignoring_case(key, "fortran_order")) {
      reader->is_fortran = consume_token(&text, "True");
      is_valid = has_order = reader->is_fortran || consume_token(&text, "False");
    } else {
      is_valid = has_shape =
          ch_equals_ignoring_case(key, "shape") && parse_shape(call, reader, &text, array);
    }
  }
  return is_valid && has_dtype && has_order && has_shape;
}

void ch_open_npy(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  unsigned char bytes[MAGIC_BYTES + 6] = {};
  size_t size = reader->file.size;
  ch_read_bytes(reader, 0, bytes, size < sizeof bytes ? size : sizeof bytes);
  if (!ch_require_in_file(call, reader,
                          memcmp(bytes, magic, size < MAGIC_BYTES ? size : MAGIC_BYTES) == 0,
                          "not a .npy file%s", bytes[0] == 'P' ? "; unzip a .npz first" : "") ||
      !ch_require_in_file(call, reader, size >= MAGIC_BYTES + 6,
                          "the file is truncated within its header")) {
    return;
  }
  int version = bytes[MAGIC_BYTES];
  size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, length = 0;
  memcpy(&length, bytes + MAGIC_BYTES + 2, length_bytes);
  cuhash_array array = {};
  ch_require_in_file(call, reader, version >= 1 && version <= 3,
                     ".npy version %d is unsupported: 1 to 3 expected", version);
  ch_require_in_file(call, reader, length <= size - start,
                     "the file is truncated within its header");
  // The dictionary comes first, and only padding can make a header longer than this.
  size_t parsed_size = (size_t)ch_min((int64_t)length, MAX_DICTIONARY_BYTES);
  const char *header = ch_input_load(call, &reader->file, start, parsed_size);
  record_type record = {};
  if (!header ||
      !ch_require_in_file(
          call, reader,
          parse_dictionary(call, reader, (ch_span){header, header + parsed_size}, &array, &record),
          "the header is not a dictionary of descr, fortran_order and shape")) {
    return;
  }
  if (!array.dtype) {
    set_structured_layout(call, reader, start + length, &array, record.size);
  } else if (ch_set_record_layout(
                 call, reader, start + length, ch_get_row_count(&array),
                 ch_get_row_width(&array) * (int64_t)cuhash_dtype_size(array.dtype))) {
    ch_set_array_layout(call, reader, options, &array);
  }
}

static void plan_npy(ch_call *call, ch_save_state *state) {
  ch_require(call, state->array_count == 1, "fields: a .npy file holds no fields, got %d",
             state->array_count - 1);
  state->needs_row_count = true;
}

static void write_npy_header(ch_call *call, ch_save_state *state) {
  enum { PREAMBLE_BYTES = MAGIC_BYTES + 4 };
  const cuhash_array *array = &state->arrays->values;
  char text[320];
  int length = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                        cuhash_dtype_size(array->dtype) == 1 ? '|' : '<', type_codes[array->dtype]);
  for (int axis = 0; axis < array->rank; axis++) {
    length +=
        snprintf(text + length, sizeof text - (size_t)length, "%s%" PRId64 "%s", axis ? ", " : "",
                 axis ? array->shape[axis] : state->row_count, array->rank == 1 ? "," : "");
  }
  length += snprintf(text + length, sizeof text - (size_t)length, "), }");
  int padded_length =
      (int)ch_ceil_div(PREAMBLE_BYTES + length + 1, ALIGNMENT) * ALIGNMENT - PREAMBLE_BYTES;
  const unsigned char version_and_length[] = {1, 0, (unsigned char)padded_length,
                                              (unsigned char)(padded_length >> 8)};
  ch_writer_append(call, &state->file, magic, MAGIC_BYTES);
  ch_writer_append(call, &state->file, version_and_length, sizeof version_and_length);
  ch_write_text(call, state, "%-*s\n", padded_length - 1, text);
}

const ch_format_writer ch_npy_writer = {plan_npy, write_npy_header, ch_write_records};
