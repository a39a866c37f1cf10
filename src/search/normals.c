// Normals from each point's nearest neighbours, which are found one chunk at a time.
#include "kernels/search/normals.h"
#include "src/search/search.h"

// Neighbours per chunk: enough to fill a CPU thread's cache, or to keep a GPU busy.
enum { CPU_CHUNK_SIZE = 1 << 17, GPU_CHUNK_SIZE = 1 << 24 };

// A larger k is first lowered to the most neighbours that any point has within the radius.
enum { MAX_UNCOUNTED_K = 64 };

static void read_viewpoint(ch_call *call, ch_fit_normals_job *job, cuhash_reals viewpoint) {
  int dims = job->points.dims;
  job->has_viewpoint = viewpoint.count != 0;
  if (!job->has_viewpoint || !dims ||
      !ch_require(call, viewpoint.count == dims && viewpoint.values,
                  "viewpoint: %d coordinates expected, got %d", dims,
                  viewpoint.values ? viewpoint.count : 0)) {
    return;
  }
  for (int axis = 0; axis < dims; axis++) {
    job->viewpoint[axis] = viewpoint.values[axis];
    ch_require(call, isfinite(job->viewpoint[axis]), "viewpoint: finite numbers expected, got %g",
               job->viewpoint[axis]);
  }
}

// The max number of points within the radius of any point, and at least 1.
static int64_t count_max_neighbors(ch_call *call, const ch_nearest_job *search) {
  cuhash_array counts =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, search->tree.points.count));
  ch_search_within(call, &(ch_within_job){search->tree, search->queries, search->radius,
                                          CH_COUNT_PAIRS, .counts = counts.data});
  cuhash_number min = {}, max = {};
  ch_run_step(call, cuhash_bounds(call->context, &counts, &min, &max, call->error));
  return ch_max(max.integer, 1);
}

static void fit_chunks(ch_call *call, ch_fit_normals_job fit, double radius) {
  ch_nearest_job search = {.tree = ch_create_scratch_tree(call, &fit.points),
                           .radius = ch_round_radius(radius, fit.points.is_f64),
                           .is_output_by_position = true};
  search.queries = ch_get_own_queries(&search.tree);
  if (fit.k > MAX_UNCOUNTED_K) fit.k = ch_min(fit.k, count_max_neighbors(call, &search));
  search.k = fit.k;
  int64_t count = fit.points.count, entry_count = call->context->device == CUHASH_CPU
                                                      ? CPU_CHUNK_SIZE * call->context->threads
                                                      : GPU_CHUNK_SIZE;
  int64_t chunk_size = ch_min(ch_ceil_div(entry_count, fit.k * 32) * 32, count);
  fit.neighbors = search.rows = ch_allocate_scratch(call, chunk_size * fit.k, sizeof(int32_t));
  search.distances = ch_allocate_scratch(call, chunk_size * fit.k,
                                         cuhash_dtype_size(ch_get_float_dtype(fit.points.is_f64)));
  for (int64_t first = 0; first < count && ch_is_ok(call); first += chunk_size) {
    search.queries.first = first;
    search.queries.end = ch_min(first + chunk_size, count);
    ch_search_nearest(call, &search);
    fit.rows = search.tree.points.rows + first;
    CH_LAUNCH(call, fit_normals, fit, search.queries.end - first);
  }
}

cuhash_status cuhash_estimate_normals(cuhash_context *context, const cuhash_array *points,
                                      int64_t k, double radius, cuhash_reals viewpoint,
                                      cuhash_array *normals, cuhash_array *curvatures,
                                      cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_check_neighbor_count(&call, k, "k");
  ch_check_radius(&call, radius);
  ch_fit_normals_job job = {.points = ch_prepare_search_points(&call, points, "points")};
  read_viewpoint(&call, &job, viewpoint);
  ch_check_outputs(&call, points, (cuhash_array *[]){normals, curvatures, nullptr});
  int64_t count = job.points.count;
  cuhash_dtype dtype = ch_get_float_dtype(job.points.is_f64);
  job.k = ch_min(k, count);
  job.normals =
      ch_prepare_result(&call, normals, ch_make_matrix_shape(dtype, count, job.points.dims)).data;
  job.curvatures = ch_prepare_result(&call, curvatures, ch_make_vector_shape(dtype, count)).data;
  if (ch_is_ok(&call) && count) fit_chunks(&call, job, radius);
  return ch_end_call(&call);
}
