// Binary STL: 80 bytes of text, a count, and each triangle's normal and corners as f32.
#include "src/io/mesh.h"

static void plan_stl(ch_call *call, ch_save_state *state) {
  ch_require(call, state->faces.dtype, "a .stl file holds triangles, so it needs the option faces");
  ch_require(call, state->array_count == 1, "fields: a .stl file holds none, got %d",
             state->array_count - 1);
  ch_require(call, state->faces.shape[0] <= UINT32_MAX,
             "faces: a .stl file holds fewer than 2^32, got %" PRId64, state->faces.shape[0]);
}

static void check_f32_rounding(ch_call *call, const cuhash_array *vertices) {
  double max_error = 0;
  for (int64_t i = 0; i < 3 * vertices->shape[0] && ch_is_ok(call); i++) {
    double value = ch_get_element_f64(ch_get_elements(vertices), i);
    if (ch_require(call, !ch_overflows_float(value, CUHASH_F32),
                   "vertices: row %" PRId64 " holds %g, beyond the f32 of a .stl file", i / 3 + 1,
                   value)) {
      max_error = fmax(max_error, ch_get_f32_error(value));
    }
  }
  ch_require(call, !ch_is_rounding_significant(vertices, max_error),
             "vertices: a .stl file holds f32, which would move them by up to %.3g; subtract an "
             "origin, or save as .ply or .obj",
             max_error);
}

static void write_triangle(ch_call *call, ch_writer *file, ch_elements vertices,
                           const int32_t *indices) {
  struct {
    float normal[3], corners[3][3];
    uint16_t attribute;
  } record = {};
  double edges[3][3], normal[3];
  for (int i = 0; i < 3; i++) {
    for (int axis = 0; axis < 3; axis++) {
      record.corners[i][axis] = (float)ch_get_element_f64(vertices, 3 * (int64_t)indices[i] + axis);
      edges[i][axis] = (double)record.corners[i][axis] - record.corners[0][axis];
    }
  }
  for (int axis = 0; axis < 3; axis++) {
    int u = (axis + 1) % 3, v = (axis + 2) % 3;
    normal[axis] = edges[1][u] * edges[2][v] - edges[1][v] * edges[2][u];
  }
  double length = sqrt(normal[0] * normal[0] + normal[1] * normal[1] + normal[2] * normal[2]);
  for (int axis = 0; length > 0 && axis < 3; axis++) {
    record.normal[axis] = (float)(normal[axis] / length);
  }
  ch_writer_append(call, file, &record, CH_STL_RECORD_BYTES);
}

static void save_stl(ch_call *call, ch_save_state *state) {
  cuhash_array vertices = ch_prepare_host_operand(call, &state->arrays->values, "vertices");
  if (ch_is_ok(call)) check_f32_rounding(call, &vertices);
  if (!ch_is_ok(call) || !ch_writer_open(call, state->path, &state->file)) return;
  struct {
    char text[80];
    uint32_t triangle_count;
  } header = {"Binary STL", (uint32_t)state->faces.shape[0]};
  ch_writer_append(call, &state->file, &header, CH_STL_HEADER_BYTES);
  for (int64_t row = 0; row < state->faces.shape[0] && ch_is_ok(call); row++) {
    write_triangle(call, &state->file, ch_get_elements(&vertices),
                   (const int32_t *)state->faces.data + 3 * row);
  }
  ch_writer_commit(call, &state->file);
}

const ch_format_writer ch_stl_writer = {plan_stl, .save = save_stl, .supports_faces = true};
