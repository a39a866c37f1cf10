// Checks of the vertices and faces of a mesh, and vertices that are read from memory.
#include "src/io/mesh.h"

static void fill_from_memory(ch_call *call, cuhash_reader *reader, int64_t first_row,
                             int64_t row_count) {
  const unsigned char *records = reader->state;
  uint64_t error_index = CH_NO_ERROR_INDEX;
  ch_decode_records(reader, (ch_records){records + first_row * reader->columns->stride}, 0,
                    row_count, &error_index);
  ch_check_conversion(call, reader, first_row, error_index);
}

void ch_set_vertex_records(ch_call *call, cuhash_reader *reader, cuhash_array records) {
  static const char *const names[] = {"x", "y", "z", "red", "green", "blue"};
  int64_t size = (int64_t)cuhash_dtype_size(records.dtype);
  for (int i = 0; i < ch_min(records.shape[1], 6) && ch_is_ok(call); i++) {
    ch_column *column =
        ch_add_column(call, reader, names[i], strlen(names[i]), records.dtype, i * size);
    if (column) column->stride = records.shape[1] * size;
  }
  reader->row_count = records.shape[0];
  reader->position_rule = CH_POSITIONS_NAMED;
  reader->state = records.data;
  reader->fill = fill_from_memory;
}

char *ch_load_file_bytes(ch_call *call, cuhash_reader *reader) {
  char *bytes = ch_reader_allocate_uninitialized(call, reader, 1, reader->file.size + 1);
  return ch_input_read(call, &reader->file, 0, bytes, reader->file.size) ? bytes : nullptr;
}

int64_t ch_find_non_finite_row(const cuhash_array *vertices) {
  ch_elements values = ch_get_elements(vertices);
  for (int64_t i = 0, count = cuhash_elements(vertices); i < count; i++) {
    if (!isfinite(ch_get_element_f64(values, i))) return i / 3;
  }
  return -1;
}

// The units are unknown, so an error is compared with the extent: any above 1/10000 of it counts,
// as does one above 0.001 that centring the mesh would reduce several times.
bool ch_is_rounding_significant(const cuhash_array *vertices, double max_error) {
  ch_elements values = ch_get_elements(vertices);
  double extent = 0;
  for (int axis = 0; axis < 3; axis++) {
    double min = INFINITY, max = -INFINITY;
    for (int64_t row = 0; row < vertices->shape[0]; row++) {
      double value = ch_get_element_f64(values, 3 * row + axis);
      if (value < min) min = value;
      if (value > max) max = value;
    }
    extent = fmax(extent, max - min);
  }
  return (extent > 0 && max_error > extent * 1e-4) || max_error > fmax(1e-3, extent * 0x1p-22);
}

void ch_prepare_saved_faces(ch_call *call, ch_save_state *state, const cuhash_array *vertices,
                            const cuhash_array *faces, int base) {
  if (!ch_check_base(call, base) || !ch_check_array(call, faces, "faces")) return;
  bool is_empty = faces->rank > 0 && faces->shape[0] == 0;
  ch_require(call,
             is_empty || (faces->rank == 2 && faces->shape[1] == 3 && !ch_is_float(faces->dtype) &&
                          faces->dtype != CUHASH_BOOL),
             "faces: F x 3 integers expected, got %s", cuhash_describe(faces).text);
  ch_require(call,
             vertices->rank == 2 && vertices->shape[1] == 3 && vertices->shape[0] <= INT32_MAX,
             "vertices: N x 3 expected, with N below 2^31, got %s", cuhash_describe(vertices).text);
  const cuhash_storage *scratch_mark = call->scratch;
  cuhash_array host_vertices = ch_prepare_host_operand(call, vertices, "vertices");
  if (!ch_is_ok(call)) return;
  int64_t row = ch_find_non_finite_row(&host_vertices);
  ch_require(call, row < 0, "vertices: row %" PRId64 " is not finite", row + 1);
  ch_rewind_scratch(call, scratch_mark);

  cuhash_array input = ch_prepare_host_operand(call, faces, "faces");
  state->faces =
      ch_allocate_host_temporary(call, ch_make_matrix_shape(CUHASH_I32, faces->shape[0], 3));
  for (int64_t i = 0; i < 3 * faces->shape[0] && ch_is_ok(call); i++) {
    int64_t index = ch_get_element_i64(ch_get_elements(&input), i);
    if (ch_require(call, index >= base && index - base < vertices->shape[0],
                   "faces: row %" PRId64 " has the index %" PRId64 ", but the %" PRId64
                   " vertices are numbered from %d",
                   i / 3 + 1, index, vertices->shape[0], base)) {
      ((int32_t *)state->faces.data)[i] = (int32_t)(index - base);
    }
  }
}
