// The element "face" of a PLY file: a list of vertex indices in each row, among other properties.
#include "src/io/lines.h"
#include "src/io/mesh.h"
#include "src/io/ply.h"

// The caller has checked that the value lies within the file. A failed read gives 0.
static double read_value(const cuhash_reader *reader, ch_read_buffer *buffer, uint64_t *offset,
                         cuhash_dtype dtype) {
  size_t size = ch_get_dtype_size(dtype);
  const unsigned char *bytes = ch_read_buffer_fetch(buffer, *offset, size, buffer->capacity);
  *offset += size;
  uint64_t bits = 0;
  for (size_t i = 0; bytes && i < size; i++) {
    bits = bits << 8 | bytes[reader->is_big_endian ? i : size - 1 - i];
  }
  int unused_bits = 64 - 8 * (int)size;
  switch (dtype) {
    case CUHASH_F32:
      return (union {
               uint32_t bits;
               float value;
             }){(uint32_t)bits}
          .value;
    case CUHASH_F64:
      return (union {
               uint64_t bits;
               double value;
             }){bits}
          .value;
    case CUHASH_I8:
    case CUHASH_I16:
    case CUHASH_I32:
    case CUHASH_I64: return (double)((int64_t)(bits << unused_bits) >> unused_bits);
    default: return (double)bits;
  }
}

static void read_binary_faces(ch_call *call, cuhash_reader *reader, ch_face_builder *builder) {
  const ch_ply_file *file = reader->face_state;
  const ch_ply_element *faces = file->faces;
  ch_read_buffer buffer = file->buffer;
  uint64_t offset = faces->start;
  for (int64_t row = 0; row < faces->row_count && ch_is_ok(call) && !reader->read_error; row++) {
    for (const ch_ply_property *property = faces->properties;
         property < faces->properties + faces->property_count; property++) {
      double length =
          property->length_size ? read_value(reader, &buffer, &offset, property->length_dtype) : 1;
      if (!ch_require_in_file(call, reader, length >= 0 && length <= UINT32_MAX,
                              "face %" PRId64 " has a list of length %.0f", row + 1, length)) {
        return;
      }
      if (property != file->vertex_indices) {
        offset += (uint64_t)length * (uint64_t)property->size;
        continue;
      }
      for (int64_t i = 0; i < (int64_t)length && ch_is_ok(call) && !reader->read_error; i++) {
        ch_add_corner(call, builder, read_value(reader, &buffer, &offset, property->dtype));
      }
    }
    ch_finish_polygon(call, builder);
  }
}

static bool parse_face_line(ch_call *call, ch_face_builder *builder, ch_span line) {
  const ch_ply_file *file = builder->reader->face_state;
  for (const ch_ply_property *property = file->faces->properties;
       property < file->faces->properties + file->faces->property_count; property++) {
    int64_t length = property->length_size ? ch_parse_count(ch_consume_word(&line)) : 1;
    if (length < 0) return false;
    for (int64_t i = 0; i < length; i++) {
      ch_span word = ch_consume_word(&line);
      if (!ch_get_span_length(word)) return false;
      if (property != file->vertex_indices) continue;
      double index = 0;
      if (!ch_parse_number(word, '.', &index)) return false;
      ch_add_corner(call, builder, index);
    }
  }
  return !ch_get_span_length(ch_trim_span(line)) || ch_get_comment_prefix_length(line);
}

static void read_face_line(ch_call *call, void *argument, ch_span line) {
  ch_face_builder *builder = argument;
  bool is_valid = parse_face_line(call, builder, line);
  ch_require_in_file(call, builder->reader, is_valid,
                     "face %" PRId64 ": '%s' does not match the header's properties",
                     builder->polygon_count + 1, ch_format_excerpt(ch_trim_span(line)).text);
  ch_finish_polygon(call, builder);
}

void ch_read_ply_faces(ch_call *call, cuhash_reader *reader, ch_face_builder *builder) {
  const ch_ply_file *file = reader->face_state;
  const ch_ply_element *faces = file->faces;
  if (!faces->row_count || !ch_require_in_file(call, reader, file->vertex_indices,
                                               "the element 'face' has no list 'vertex_indices'")) {
    return;
  }
  if (reader->is_text) {
    ch_visit_lines(call, reader, (int64_t)faces->start, faces->row_count, read_face_line, builder);
  } else {
    read_binary_faces(call, reader, builder);
  }
}

void ch_write_ply_faces(ch_call *call, ch_save_state *state) {
  for (int64_t row = 0; row < state->faces.shape[0] && ch_is_ok(call); row++) {
    unsigned char record[1 + 3 * sizeof(int32_t)] = {3};
    memcpy(record + 1, (const int32_t *)state->faces.data + 3 * row, sizeof record - 1);
    ch_writer_append(call, &state->file, record, sizeof record);
  }
}
