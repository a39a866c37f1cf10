// From cells to triangles: their exposed faces, or an isosurface of their values.
#include "kernels/mesh/faces.h"
#include "kernels/mesh/isosurface.h"
#include "src/mesh/mesh.h"

// The neighbour map of `keys` among themselves, with base 0.
static const int32_t *map_neighbors(ch_call *call, const cuhash_array *keys,
                                    const cuhash_kernel *kernel) {
  ch_stencil stencil;
  if (!ch_is_ok(call) || !ch_init_stencil(call, &stencil, kernel, 3, false)) return nullptr;
  ch_index index;
  ch_index_build(call, &index, keys, nullptr, ch_get_row_count(keys));
  int32_t *map = ch_allocate_scratch(call, stencil.count * ch_get_row_count(keys), sizeof *map);
  ch_map_index_neighbors(call, &index, keys, &stencil, map, 0);
  ch_index_release(&index);
  return map;
}

static void check_corner_range(ch_call *call, const cuhash_array *keys) {
  cuhash_number min[3] = {}, max[3] = {};
  if (ch_get_row_count(keys))
    ch_run_step(call, cuhash_bounds(call->context, keys, min, max, call->error));
  ch_require(call, ch_max(ch_max(max[0].integer, max[1].integer), max[2].integer) < INT32_MAX,
             "coords: a cell at %d has corners beyond int32", INT32_MAX);
}

static ch_exposed_faces count_exposed_faces(ch_call *call, const cuhash_array *keys) {
  int32_t offsets[CH_CELL_FACE_COUNT + 1][3] = {};
  for (int face = 0; face < CH_CELL_FACE_COUNT; face++) offsets[face][face / 2] = face % 2 ? 1 : -1;
  cuhash_array offset_array = ch_make_matrix_shape(CUHASH_I32, CH_CELL_FACE_COUNT + 1, 3);
  offset_array.data = offsets;
  ch_exposed_faces faces = {keys->data,
                            map_neighbors(call, keys, &(cuhash_kernel){.offsets = &offset_array}),
                            ch_get_row_count(keys)};
  faces.offsets = ch_allocate_scratch(call, faces.cell_count + 1, sizeof *faces.offsets);
  CH_LAUNCH(call, count_exposed_faces, faces, faces.cell_count);
  return faces;
}

cuhash_status cuhash_extract_faces(cuhash_context *context, const cuhash_array *coords, int base,
                                   cuhash_array *vertices, cuhash_array *faces, cuhash_array *rows,
                                   cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_triples(&call, coords, CUHASH_I32, "coords");
  ch_check_base(&call, base);
  ch_check_no_overlap(&call, rows, &keys);
  check_corner_range(&call, &keys);
  ch_exposed_faces exposed = count_exposed_faces(&call, &keys);
  int64_t quad_count = ch_scan_counts(&call, exposed.offsets, exposed.cell_count);
  ch_check_result_count(&call, 4 * quad_count, "face corners");
  cuhash_array corners =
      ch_allocate_temporary(&call, ch_make_matrix_shape(CUHASH_I32, 4 * quad_count, 3));
  ch_list_face_corners_job list = {
      corners.data,
      ch_prepare_result(&call, rows, ch_make_vector_shape(CUHASH_I32, 2 * quad_count)).data,
      exposed, base};
  CH_LAUNCH(&call, list_face_corners, list, exposed.cell_count);
  cuhash_groups groups = ch_group_keys(&call, &corners, base);
  ch_split_quads_job split = {
      ch_prepare_result(&call, faces, ch_make_matrix_shape(CUHASH_I32, 2 * quad_count, 3)).data,
      groups.inverse.data};
  CH_LAUNCH(&call, split_quads, split, quad_count);
  ch_publish_result(&call, vertices, &groups.coords);
  return ch_end_call(&call);
}

static ch_cubes prepare_cubes(ch_call *call, const cuhash_array *keys, const cuhash_array *values,
                              double level) {
  ch_cubes cubes = {.count = ch_get_row_count(keys), .level = level};
  cuhash_array column = ch_prepare_matrix(call, values, "values");
  ch_require(call, column.shape[0] == cubes.count && column.shape[1] == 1,
             "values: one number for each of %" PRId64 " rows of coords expected, got %s",
             cubes.count, cuhash_describe(values).text);
  ch_require(call, isfinite(level), "level: a finite number expected, got %g", level);
  cubes.values = ch_ensure_dtype(call, &column, CUHASH_F64, "values").data;
  cubes.map = map_neighbors(call, keys, &(cuhash_kernel){.size = {(int32_t[]){2}, 1}});
  cubes.cases = ch_allocate_scratch(call, cubes.count, sizeof *cubes.cases);
  cubes.offsets = ch_allocate_scratch(call, cubes.count + 1, sizeof *cubes.offsets);
  return cubes;
}

cuhash_status cuhash_extract_isosurface(cuhash_context *context, const cuhash_array *coords,
                                        const cuhash_array *values, double level, int base,
                                        cuhash_array *vertices, cuhash_array *faces,
                                        cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_triples(&call, coords, CUHASH_I32, "coords");
  ch_check_base(&call, base);
  ch_cubes cubes = prepare_cubes(&call, &keys, values, level);
  if (ch_check_no_overlap(&call, vertices, &keys)) ch_check_no_overlap(&call, vertices, values);
  ch_compare_values_job compare = {ch_allocate_scratch(&call, cubes.count + 1, sizeof(uint16_t)),
                                   cubes};
  CH_LAUNCH(&call, compare_values, compare, cubes.count + 1);
  ch_classify_cubes_job classify = {cubes, compare.sides,
                                    ch_allocate_marks(&call, 3 * cubes.count)};
  CH_LAUNCH(&call, classify_cubes, classify, cubes.count);
  int64_t face_count = ch_scan_counts(&call, cubes.offsets, cubes.count);
  ch_selection edges = ch_select_marked(&call, classify.edge_marks, 3 * cubes.count);
  ch_check_result_count(&call, face_count, "faces");
  ch_check_result_count(&call, edges.count, "vertices");
  cuhash_array edge_list =
      ch_allocate_temporary(&call, ch_make_vector_shape(CUHASH_I64, edges.count));
  ch_list_members(&call, &edge_list, &edges, 0);
  ch_interpolate_vertices_job interpolate = {
      ch_prepare_result(&call, vertices, ch_make_matrix_shape(CUHASH_F64, edges.count, 3)).data,
      edge_list.data, keys.data, cubes};
  CH_LAUNCH(&call, interpolate_vertices, interpolate, edges.count);
  ch_list_cube_triangles_job list = {
      ch_prepare_result(&call, faces, ch_make_matrix_shape(CUHASH_I32, face_count, 3)).data, cubes,
      edges, base};
  CH_LAUNCH(&call, list_cube_triangles, list, cubes.count);
  return ch_end_call(&call);
}
