// Casts rays at a table.
#include "kernels/geometry/cast.h"
#include "src/geometry/geometry.h"

// Returns the dimension count, which is 0 if neither the table nor the rays have one.
static int check_dims(ch_call *call, const cuhash_table *table, int ray_dims) {
  if (!ch_is_ok(call)) return 0;
  int dims = table->dims ? table->dims : ray_dims;
  ch_require(call, !table->batched, "table: rays need keys without a batch column");
  ch_require(call, dims != 1 && dims <= CH_MAX_RAY_DIMS,
             "table: rays need keys of 2 or 3 dimensions, got %d", dims);
  ch_require(call, !ray_dims || ray_dims == dims,
             "directions: the table has %d dimensions, but these have %d", dims, ray_dims);
  ch_check_grid_dims(call, &table->grid, dims, false);
  return dims;
}

static void set_grid(ch_cast_rays_job *job, const cuhash_table *table, int dims) {
  job->grid = ch_make_ray_grid(cuhash_table_get_grid(table), dims);
  job->min_size = INFINITY;
  for (int axis = 0; axis < dims; axis++) job->min_size = fmin(job->min_size, job->grid.size[axis]);
  for (int axis = 0; axis < dims; axis++)
    job->axis_scales[axis] = job->min_size / job->grid.size[axis];
}

static void set_levels(ch_call *call, ch_cast_rays_job *job, cuhash_table *table) {
  if (!table->index.key_count) return;
  ch_update_pyramid(call, table);
  if (!ch_is_ok(call)) return;
  job->box = table->pyramid.box;
  job->levels[job->level_count++] = table->index.view;
  for (int level = 0; level < table->pyramid.level_count; level++)
    job->levels[job->level_count++] = table->pyramid.levels[level]->index.view;
}

cuhash_status cuhash_cast_rays(cuhash_table *table, const cuhash_array *origins,
                               const cuhash_array *directions, double max_distance, int base,
                               cuhash_array *rows, cuhash_array *distances, cuhash_array *normals,
                               cuhash_error *error) {
  ch_call call = ch_begin_table_read(table, error);
  ch_check_not_capturing(&call, "cast rays");
  ch_check_base(&call, base);
  ch_require(&call, max_distance >= 0, "max_distance: a non-negative number expected, got %g",
             max_distance);
  ch_ray_arguments rays = ch_prepare_rays(&call, origins, directions, "directions");
  int dims = check_dims(&call, table, rays.dims);
  cuhash_array *outputs[] = {rows, distances, normals};
  for (int i = 0; i < 3 && ch_is_ok(&call); i++) {
    ch_check_no_overlap(&call, outputs[i], origins);
    ch_check_no_overlap(&call, outputs[i], directions);
  }
  ch_cast_rays_job job = {.origins = rays.origins,
                          .directions = rays.targets,
                          .ray_count = rays.count,
                          .max_distance = max_distance,
                          .base = base};
  job.rows = ch_prepare_result(&call, rows, ch_make_vector_shape(CUHASH_I32, rays.count)).data;
  job.distances =
      ch_prepare_result(&call, distances, ch_make_vector_shape(CUHASH_F64, rays.count)).data;
  job.normals =
      ch_prepare_result(&call, normals, ch_make_matrix_shape(CUHASH_I32, rays.count, dims)).data;
  if (!ch_is_ok(&call) || !rays.count) return ch_end_call(&call);
  set_grid(&job, table, dims);
  set_levels(&call, &job, table);
  job.error_index = ch_create_error_index(&call);
  CH_LAUNCH_RAYS(&call, cast_rays, job, rays.count);
  int64_t error_index = ch_read_error_index(&call, job.error_index);
  ch_require(&call, error_index < 0,
             "origins: ray %" PRId64 " starts more than 2^47 cells from the grid's origin",
             error_index + 1);
  return ch_end_call(&call);
}
