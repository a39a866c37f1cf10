// From points to cells, and to groups of points by cell.
#include "kernels/voxels/groups.h"
#include "src/voxels/voxels.h"

static ch_per_axis upload_per_axis(ch_call *call, cuhash_reals input) {
  bool varies = false;
  for (int i = 1; i < input.count; i++) varies |= input.values[i] != input.values[0];
  return (ch_per_axis){
      ch_get_axis_value(input, 0),
      varies ? ch_upload_bytes(call, input.values, (size_t)input.count * sizeof(double)) : nullptr};
}

int64_t ch_quantize_points(ch_call *call, const cuhash_array *cells, const cuhash_array *points,
                           const cuhash_grid *grid) {
  if (!ch_check_grid(call, grid, points->shape[1])) return -1;
  ch_quantize_job job = {
      .cells = cells->data, .points = ch_get_elements(points), .dims = points->shape[1]};
  job.size = upload_per_axis(call, grid->size);
  job.origin = upload_per_axis(call, grid->origin);
  job.error_index = ch_create_error_index(call);
  CH_LAUNCH(call, quantize, job, cuhash_elements(points));
  return ch_read_error_index(call, job.error_index);
}

static void reject_point(ch_call *call, const cuhash_array *points, int64_t element, int64_t row) {
  ch_fail(call, CUHASH_INVALID,
          "points: row %" PRId64 " holds %s, which is not finite or lies in a cell beyond int32",
          row + 1, ch_format_element(call, points, element).text);
}

cuhash_status cuhash_quantize(cuhash_context *context, const cuhash_array *points,
                              const cuhash_grid *grid, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_points(&call, points, "points");
  ch_check_no_overlap(&call, out, &input);
  cuhash_array cells = ch_prepare_result(&call, out, ch_replace_dtype(input, CUHASH_I32));
  int64_t error_index = ch_quantize_points(&call, &cells, &input, grid);
  if (error_index >= 0) reject_point(&call, &input, error_index, error_index / input.shape[1]);
  return ch_end_call(&call);
}

static cuhash_groups group_cells(ch_call *call, const cuhash_array *cells,
                                 const cuhash_array *batch, int base) {
  if (!batch->dtype) return ch_group_keys(call, cells, base);
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, ch_get_row_count(cells),
                                                       cells->shape[1] ? cells->shape[1] + 1 : 0));
  ch_write_columns(call, &keys, 0, batch);
  ch_write_columns(call, &keys, 1, cells);
  return ch_group_keys(call, &keys, base);
}

static cuhash_array gather_rows(ch_call *call, const cuhash_array *input, const cuhash_array *rows,
                                int base) {
  cuhash_array output = ch_allocate_temporary(call, cuhash_slice(input, 0, ch_get_row_count(rows)));
  ch_gather_rows(call, &output, input, rows, base);
  return output;
}

// Groups only the finite points, then maps the result back to the original rows.
static cuhash_groups group_finite_points(ch_call *call, const cuhash_array *points,
                                         const cuhash_grid *grid, cuhash_array cells,
                                         cuhash_array batch, int base) {
  int64_t row_count = ch_get_row_count(points), dims = points->shape[1];
  ch_mark_finite_job mark = {ch_allocate_marks(call, row_count), ch_get_elements(points), dims};
  CH_LAUNCH(call, mark_finite, mark, row_count);
  ch_selection finite = ch_select_marked(call, mark.marks, row_count);
  cuhash_array finite_rows =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, finite.count));
  ch_list_members(call, &finite_rows, &finite, base);
  cuhash_array finite_points = gather_rows(call, points, &finite_rows, base);
  cells.shape[0] = finite.count;
  int64_t error_index = ch_quantize_points(call, &cells, &finite_points, grid);
  if (error_index >= 0) {
    int32_t row = 0;
    ch_copy_bytes(call, &row, (int32_t *)finite_rows.data + error_index / dims, sizeof row,
                  CH_DOWNLOAD);
    reject_point(call, &finite_points, error_index, row - base);
  }
  if (batch.dtype) batch = gather_rows(call, &batch, &finite_rows, base);
  cuhash_groups groups = group_cells(call, &cells, &batch, base);
  ch_expand_job expand = {nullptr, groups.inverse.data, finite, base - 1};
  groups.inverse = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, row_count));
  expand.output = groups.inverse.data;
  CH_LAUNCH(call, expand, expand, row_count);
  groups.first = gather_rows(call, &finite_rows, &groups.first, base);
  groups.dropped = row_count - finite.count;
  return groups;
}

static bool can_quantize_in_build(const ch_call *call, const cuhash_array *points) {
  return ch_is_ok(call) && call->context->device != CUHASH_CPU && ch_get_row_count(points) > 0 &&
         points->shape[1] == CH_POINT_AXES &&
         (points->dtype == CUHASH_F32 || points->dtype == CUHASH_F64);
}

// Returns false after a failure, or if some point may have no cell.
static bool try_group_points(ch_call *call, const cuhash_array *points, const cuhash_grid *grid,
                             const cuhash_array *cells, const cuhash_array *batch, int base,
                             cuhash_groups *groups) {
  if (batch->dtype || !can_quantize_in_build(call, points)) {
    if (ch_quantize_points(call, cells, points, grid) >= 0) return false;
    *groups = group_cells(call, cells, batch, base);
    return ch_is_ok(call);
  }
  if (!ch_check_grid(call, grid, CH_POINT_AXES)) return false;
  ch_point_source source = {points->data, cells->data, points->dtype == CUHASH_F64};
  for (int axis = 0; axis < CH_POINT_AXES; axis++) {
    source.size[axis] = ch_get_axis_value(grid->size, axis);
    source.origin[axis] = ch_get_axis_value(grid->origin, axis);
  }
  ch_index index;
  if (!ch_index_build_from_points(call, &index, cells, &source)) return false;
  *groups = ch_group_indexed_keys(call, &index, cells, base);
  return ch_is_ok(call);
}

static cuhash_array check_batch_column(ch_call *call, const cuhash_array *batch,
                                       const cuhash_array *points) {
  if (!batch) return (cuhash_array){};
  cuhash_array column = ch_prepare_coords(call, batch, "batch");
  ch_require(call, ch_get_row_count(&column) == ch_get_row_count(points) && column.shape[1] <= 1,
             "batch: one integer for each of %" PRId64 " points expected, got %s",
             ch_get_row_count(points), cuhash_describe(batch).text);
  ch_require(call, points->shape[1] < CUHASH_MAX_DIMS, "batch: keys have at most %d dimensions",
             CUHASH_MAX_DIMS);
  return column;
}

cuhash_status cuhash_voxelize(cuhash_context *context, const cuhash_array *points,
                              const cuhash_grid *grid, const cuhash_array *batch, int base,
                              cuhash_groups *groups, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_points(&call, points, "points");
  cuhash_array batches = check_batch_column(&call, batch, &input);
  ch_check_base(&call, base);
  cuhash_array cells = ch_allocate_temporary(&call, ch_replace_dtype(input, CUHASH_I32));
  cuhash_groups result = {};
  if (!try_group_points(&call, &input, grid, &cells, &batches, base, &result) && ch_is_ok(&call))
    result = group_finite_points(&call, &input, grid, cells, batches, base);
  ch_publish_groups(&call, groups, &result);
  return ch_end_call(&call);
}
