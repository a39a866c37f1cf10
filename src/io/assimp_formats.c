// STL and glTF. Assimp parses them; this file checks what it does not, such as truncation and the
// precision that its f32 numbers lose.
#include "src/io/assimp_import.h"
#include "src/io/gltf_check.h"

static void read_imported_faces(ch_call *call, cuhash_reader *reader, ch_face_builder *builder) {
  const ch_imported_mesh *mesh = reader->face_state;
  for (int64_t row = 0; row < mesh->triangle_count && ch_is_ok(call); row++) {
    for (int i = 0; i < 3; i++) ch_add_corner(call, builder, mesh->triangles[3 * row + i]);
    ch_finish_polygon(call, builder);
  }
}

// `max_error` is that of rounding the file's decimal coordinates to f32.
static void check_rounding(ch_call *call, const cuhash_reader *reader, const ch_imported_mesh *mesh,
                           double max_error) {
  ch_require_in_file(call, reader, !ch_is_rounding_significant(&mesh->vertices, max_error),
                     "this format is read as f32, which would move its coordinates by up to %.3g; "
                     "export the mesh relative to a local origin, or as PLY or OBJ",
                     max_error);
}

static void set_mesh(ch_call *call, cuhash_reader *reader, ch_imported_mesh mesh) {
  ch_imported_mesh *state = ch_reader_allocate(call, reader, 1, sizeof *state);
  if (!state) return;
  *state = mesh;
  ch_set_vertex_records(call, reader, mesh.vertices);
  reader->header.face_count = mesh.triangle_count;
  reader->read_faces = read_imported_faces;
  reader->face_state = state;
}

// ---- STL

typedef struct stl_summary {
  ch_span bytes;
  int64_t vertex_count;
  double max_error;
} stl_summary;

static stl_summary scan_ascii_stl(ch_call *call, const cuhash_reader *reader, ch_span text) {
  stl_summary summary = {text};
  char newline = ch_detect_newline(text);
  bool is_complete = false;
  for (int64_t line_number = 1; text.begin < text.end && ch_is_ok(call); line_number++) {
    ch_span line = ch_consume_line(&text, newline), keyword = ch_consume_word(&line);
    if (ch_get_span_length(keyword)) is_complete = ch_equals_ignoring_case(keyword, "endsolid");
    if (!ch_equals_ignoring_case(keyword, "vertex")) continue;
    summary.vertex_count++;
    for (int axis = 0; axis < 3; axis++) {
      ch_span word = ch_consume_word(&line);
      double value = 0;
      ch_require_in_file(call, reader, ch_parse_number(word, '.', &value),
                         "line %" PRId64 ": a number expected, got '%s'", line_number,
                         ch_format_excerpt(word).text);
      summary.max_error = fmax(summary.max_error, ch_get_f32_error(value));
    }
  }
  ch_require_in_file(call, reader, is_complete,
                     "the file is truncated or not STL: its last line is not 'endsolid'");
  return summary;
}

// Binary files may start with "solid" too, but their triangle count has a zero byte or matches
// their size. Assimp needs ASCII in lower case, and binary without trailing bytes.
static stl_summary scan_stl(ch_call *call, const cuhash_reader *reader, char *bytes) {
  size_t size = reader->file.size;
  uint32_t count = 0;
  if (size >= CH_STL_HEADER_BYTES) memcpy(&count, bytes + CH_STL_HEADER_BYTES - 4, sizeof count);
  size_t binary_size = CH_STL_HEADER_BYTES + (size_t)count * CH_STL_RECORD_BYTES;
  if (size != binary_size && !memchr(bytes, 0, size)) {
    for (size_t i = 0; i < size; i++) bytes[i] = (char)ch_to_lower(bytes[i]);
    return scan_ascii_stl(call, reader, ch_skip_byte_order_mark((ch_span){bytes, bytes + size}));
  }
  bool is_complete = ch_require_in_file(
      call, reader, size >= binary_size && (count || size == binary_size),
      "the file is truncated or not STL: %" PRIu32 " triangles need %zu bytes, and it has %zu",
      count, binary_size, size);
  return (stl_summary){{bytes, bytes + (is_complete ? binary_size : 0)}, 3 * (int64_t)count};
}

// STL repeats a vertex for each of its triangles. Equal ones are merged, as keys of their f32 bits.
static void merge_vertices(ch_call *call, ch_imported_mesh *mesh) {
  cuhash_array keys =
      ch_allocate_host_temporary(call, ch_replace_dtype(mesh->vertices, CUHASH_I32));
  for (int64_t i = 0; keys.data && i < 3 * keys.shape[0]; i++) {
    float value = (float)((const double *)mesh->vertices.data)[i] + 0.0f;  // -0 becomes 0
    memcpy((int32_t *)keys.data + i, &value, sizeof value);
  }
  cuhash_groups groups = {};
  if (!ch_run_step(call, cuhash_unique(call->context->host, &keys, 0, &groups, call->error)))
    return;
  for (int32_t *index = mesh->triangles; index < mesh->triangles + 3 * mesh->triangle_count;
       index++) {
    if (*index >= 0) *index = ((const int32_t *)groups.inverse.data)[*index];
  }
  memcpy(mesh->vertices.data, groups.coords.data, cuhash_bytes(&groups.coords));
  mesh->vertices.shape[0] = groups.coords.shape[0];
  mesh->vertices.dtype = CUHASH_F32;
  cuhash_groups_release(&groups);
}

void ch_open_stl(ch_call *call, cuhash_reader *reader, const cuhash_read_options *) {
  char *bytes = ch_load_file_bytes(call, reader);
  if (!bytes) return;
  stl_summary summary = scan_stl(call, reader, bytes);
  ch_imported_mesh mesh = {ch_make_matrix_shape(CUHASH_F32, 0, 3)};
  if (summary.vertex_count) {
    mesh = ch_import_mesh(call, reader, summary.bytes, "mesh.stl");
    ch_require_in_file(call, reader, 3 * mesh.triangle_count == summary.vertex_count,
                       "its %" PRId64 " vertices form only %" PRId64 " valid facets",
                       summary.vertex_count, mesh.triangle_count);
    check_rounding(call, reader, &mesh, summary.max_error);
    merge_vertices(call, &mesh);
  }
  set_mesh(call, reader, mesh);
}

// ---- glTF

void ch_open_gltf(ch_call *call, cuhash_reader *reader, const cuhash_read_options *) {
  char *bytes = ch_load_file_bytes(call, reader);
  if (!bytes) return;
  ch_span file = ch_skip_byte_order_mark((ch_span){bytes, bytes + reader->file.size});
  struct {
    char magic[4];
    uint32_t version, size, json_size, json_type;
  } header = {};
  size_t size = ch_get_span_length(file);
  memcpy(&header, file.begin, size < sizeof header ? size : sizeof header);
  bool is_binary = memcmp(header.magic, "glTF", 4) == 0;
  if (!ch_require_in_file(
          call, reader,
          !is_binary || (header.size <= size && sizeof header + header.json_size <= size),
          "the file is truncated: its header declares more than its %zu bytes", size)) {
    return;
  }
  char *json = bytes + (file.begin - bytes) + (is_binary ? sizeof header : 0);
  ch_gltf_summary summary = ch_check_gltf(call, reader, json, is_binary ? header.json_size : size);
  ch_imported_mesh mesh = ch_import_mesh(call, reader, file, is_binary ? "mesh.glb" : "mesh.gltf");
  // Assimp drops a triangle that has an index out of range.
  ch_require_in_file(call, reader, (double)mesh.triangle_count >= summary.triangle_count,
                     "only %" PRId64 " of the scene's %.0f triangles have valid vertex indices",
                     mesh.triangle_count, summary.triangle_count);
  check_rounding(call, reader, &mesh, summary.max_error);
  set_mesh(call, reader, mesh);
}
