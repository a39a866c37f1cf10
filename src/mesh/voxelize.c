// From triangles to cells. Triangles are taken in chunks, whose blocks are merged into those found
// so far, so memory is proportional to the result however often the triangles overlap.
#include "kernels/mesh/voxelize.h"

#include "src/mesh/mesh.h"

enum { MIN_CHUNK_BLOCK_COUNT = 1 << 18, MIN_CHECKED_CELL_COUNT = 1 << 26 };

// N x 3 block coordinates, and each block's mask of cells.
typedef struct block_set {
  cuhash_array keys, masks;
} block_set;

static const double *scale_vertices(ch_call *call, const cuhash_array *vertices,
                                    const cuhash_grid *grid) {
  if (!ch_check_grid(call, grid, 3)) return nullptr;
  ch_scale_vertices_job job = {ch_allocate_temporary(call, *vertices).data, vertices->data};
  for (int axis = 0; axis < 3; axis++) {
    job.size[axis] = grid->size.values[axis % grid->size.count];
    job.origin[axis] = grid->origin.count ? grid->origin.values[axis % grid->origin.count] : 0;
  }
  job.error_index = ch_create_error_index(call);
  CH_LAUNCH(call, scale_vertices, job, ch_get_row_count(vertices));
  int64_t index = ch_read_error_index(call, job.error_index);
  ch_require(call, index < 0,
             "vertices: row %" PRId64
             " holds %s, which is not finite or lies in a cell beyond int32",
             index / 3 + 1, ch_format_element(call, vertices, index).text);
  return job.output;
}

// Writes the estimated block count before each triangle, and returns the max root level.
static int measure_triangles(ch_call *call, int64_t *offsets, const ch_mesh *mesh,
                             const cuhash_array *faces) {
  const cuhash_storage *mark = call->scratch;
  ch_mesh_totals totals = {CH_NO_ERROR_INDEX, UINT64_MAX, 0};
  ch_measure_triangles_job job = {offsets, ch_allocate_scratch(call, 1, sizeof totals), *mesh};
  ch_copy_bytes(call, job.totals, &totals, sizeof totals, CH_UPLOAD);
  CH_LAUNCH(call, measure_triangles, job, ch_get_row_count(faces));
  ch_copy_bytes(call, &totals, job.totals, sizeof totals, CH_DOWNLOAD);
  ch_require(call, totals.error_index == CH_NO_ERROR_INDEX,
             "faces: row %" PRIu64 " holds %s, but vertices has %" PRId64 " rows, numbered from %d",
             totals.error_index / 3 + 1,
             ch_format_element(call, faces, (int64_t)totals.error_index).text, mesh->vertex_count,
             mesh->base);
  int64_t max_extent = (int64_t)~totals.max_extent_complement,
          cell_count = ch_max((int64_t)totals.area, max_extent + 1);
  ch_require(call, cell_count <= CUHASH_MAX_ROWS,
             "size: the triangles cover more than %d cells; increase it", CUHASH_MAX_ROWS);
  // A result that cannot fit fails here, before the work.
  if (cell_count >= MIN_CHECKED_CELL_COUNT)
    ch_allocate_scratch(call, cell_count, sizeof(int32_t[3]));
  ch_rewind_scratch(call, mark);
  ch_scan_counts(call, offsets, ch_get_row_count(faces));
  return ch_choose_root_level(max_extent);
}

static int64_t read_offset(ch_call *call, const int64_t *offsets, int64_t index) {
  int64_t offset = 0;
  ch_copy_bytes(call, &offset, offsets + index, sizeof offset, CH_DOWNLOAD);
  return offset;
}

// The end of the longest range from `first` with at most `capacity` blocks, or of one triangle.
static int64_t find_chunk_end(ch_call *call, const int64_t *offsets, int64_t first, int64_t end,
                              int64_t capacity) {
  int64_t max_offset = read_offset(call, offsets, first) + capacity, low = first + 1, high = end;
  for (int64_t middle = high; low < high; middle = (low + high + 1) / 2) {
    if (read_offset(call, offsets, middle) <= max_offset) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// Returns the output count of the list's `node_count` nodes.
static int64_t test_nodes(ch_call *call, ch_node_list *list, int64_t node_count,
                          const ch_mesh *mesh) {
  list->masks = ch_allocate_scratch(call, node_count, sizeof *list->masks);
  list->offsets = ch_allocate_scratch(call, node_count + 1, sizeof *list->offsets);
  ch_test_nodes_job job = {*list, *mesh};
  CH_LAUNCH(call, test_nodes, job, node_count);
  return ch_scan_counts(call, list->offsets, node_count);
}

// `blocks`, followed by the blocks of triangles `first` to before `end`.
static block_set append_blocks(ch_call *call, const block_set *blocks, const ch_mesh *mesh,
                               int64_t first, int64_t end, int max_level) {
  int64_t node_count = end - first, block_count = ch_get_row_count(&blocks->keys);
  ch_node_list list = {ch_allocate_scratch(call, node_count, sizeof *list.nodes)};
  ch_create_root_nodes_job roots = {list.nodes, *mesh, first};
  CH_LAUNCH(call, create_root_nodes, roots, node_count);
  for (list.level = max_level; list.level > 0; list.level--) {
    int64_t child_count = test_nodes(call, &list, node_count, mesh);
    ch_split_nodes_job split = {ch_allocate_scratch(call, child_count, sizeof *list.nodes), list};
    CH_LAUNCH(call, split_nodes, split, node_count);
    list.nodes = split.children;
    node_count = child_count;
  }
  int64_t total_count = block_count + test_nodes(call, &list, node_count, mesh);
  ch_check_result_count(call, total_count, "cells");
  block_set result = {
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, total_count, 3))};
  result.masks = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_U64, total_count));
  if (!ch_is_ok(call)) return result;
  ch_copy_bytes(call, result.keys.data, blocks->keys.data, cuhash_bytes(&blocks->keys),
                CH_ON_DEVICE);
  ch_copy_bytes(call, result.masks.data, blocks->masks.data, cuhash_bytes(&blocks->masks),
                CH_ON_DEVICE);
  ch_list_leaf_nodes_job leaves = {(int32_t *)result.keys.data + 3 * block_count,
                                   (uint64_t *)result.masks.data + block_count, list};
  CH_LAUNCH(call, list_leaf_nodes, leaves, node_count);
  return result;
}

// The distinct blocks, in first-seen order, with references of their own.
static block_set merge_blocks(ch_call *call, const block_set *blocks) {
  if (!ch_is_ok(call)) return (block_set){};
  cuhash_groups groups = ch_group_keys(call, &blocks->keys, 0);
  cuhash_array masks = ch_allocate_temporary(
      call, ch_make_vector_shape(CUHASH_U64, ch_get_row_count(&groups.coords)));
  ch_fill_bytes(call, masks.data, 0, cuhash_bytes(&masks));
  ch_merge_block_masks_job job = {masks.data, blocks->masks.data, groups.inverse.data};
  CH_LAUNCH(call, merge_block_masks, job, 2 * ch_get_row_count(&blocks->keys));
  return (block_set){cuhash_retain(&groups.coords), cuhash_retain(&masks)};
}

static void release_blocks(block_set *blocks) {
  cuhash_release(&blocks->keys);
  cuhash_release(&blocks->masks);
}

static cuhash_array list_cells(ch_call *call, const block_set *blocks) {
  int64_t block_count = ch_get_row_count(&blocks->keys);
  ch_count_block_cells_job count = {ch_allocate_scratch(call, block_count + 1, sizeof(int64_t)),
                                    blocks->masks.data};
  CH_LAUNCH(call, count_block_cells, count, block_count);
  int64_t cell_count = ch_scan_counts(call, count.counts, block_count);
  ch_check_result_count(call, cell_count, "cells");
  cuhash_array cells = ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, cell_count, 3));
  ch_list_block_cells_job list = {cells.data, blocks->keys.data, count.masks, count.counts};
  CH_LAUNCH(call, list_block_cells, list, block_count);
  return cells;
}

static cuhash_array voxelize_surface(ch_call *call, const ch_mesh *mesh,
                                     const cuhash_array *faces) {
  int64_t face_count = ch_get_row_count(faces);
  int64_t *offsets = ch_allocate_scratch(call, face_count + 1, sizeof *offsets);
  int max_level = measure_triangles(call, offsets, mesh, faces);
  block_set blocks = {ch_make_matrix_shape(CUHASH_I32, 0, 3), ch_make_vector_shape(CUHASH_U64, 0)};
  const cuhash_storage *mark = call->scratch;
  for (int64_t first = 0, end = 0; first < face_count && ch_is_ok(call); first = end) {
    end = find_chunk_end(call, offsets, first, face_count,
                         ch_max(MIN_CHUNK_BLOCK_COUNT, 2 * ch_get_row_count(&blocks.keys)));
    block_set combined = append_blocks(call, &blocks, mesh, first, end, max_level);
    release_blocks(&blocks);
    blocks = merge_blocks(call, &combined);
    ch_rewind_scratch(call, mark);
  }
  cuhash_array cells = list_cells(call, &blocks);
  release_blocks(&blocks);
  return cells;
}

cuhash_status cuhash_voxelize_mesh(cuhash_context *context, const cuhash_array *vertices,
                                   const cuhash_array *faces, const cuhash_grid *grid, bool solid,
                                   int base, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array points = ch_prepare_triples(&call, vertices, CUHASH_F64, "vertices");
  cuhash_array triangles = ch_prepare_triples(&call, faces, CUHASH_I32, "faces");
  ch_check_base(&call, base);
  ch_mesh mesh = {scale_vertices(&call, &points, grid), triangles.data, ch_get_row_count(&points),
                  base};
  cuhash_array cells = voxelize_surface(&call, &mesh, &triangles);
  if (solid) cells = ch_fill_enclosed_cells(&call, &cells);
  ch_publish_result(&call, out, &cells);
  return ch_end_call(&call);
}
