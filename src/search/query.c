// Nearest-neighbour and radius queries.
#include <float.h>

#include "src/search/search.h"

// Sorting so few queries costs more than it saves. A GPU gives each unsorted query its own warp,
// which is efficient only where the tree has many points per query.
static constexpr int64_t MAX_UNSORTED_CPU_QUERIES = 64;
static constexpr int64_t MAX_UNSORTED_GPU_QUERIES = 32768;
static constexpr int64_t MIN_POINTS_PER_UNSORTED_GPU_QUERY = 8;

bool ch_check_radius(ch_call *call, double radius) {
  return ch_require(call, radius >= 0, "radius: a non-negative number expected, got %g",
                    isnan(radius) ? (double)NAN : radius);
}

bool ch_check_neighbor_count(ch_call *call, int64_t count, const char *name) {
  return ch_require(call, count >= 1 && count <= CUHASH_MAX_ROWS,
                    "%s: 1 to %d expected, got %" PRId64, name, CUHASH_MAX_ROWS, count);
}

static double round_to_type(double value, bool is_f64) { return is_f64 ? value : (float)value; }

static double get_next_value(double value, double direction, bool is_f64) {
  return is_f64 ? nextafter(value, direction) : nextafterf((float)value, (float)direction);
}

ch_radius ch_round_radius(double radius, bool is_f64) {
  if (isinf(radius)) return (ch_radius){radius, radius};
  double distance = round_to_type(fabs(radius), is_f64);
  if (distance > radius) distance = get_next_value(distance, 0, is_f64);
  double squared =
      round_to_type(distance * (1 + 4 * (is_f64 ? DBL_EPSILON : FLT_EPSILON)) * distance, is_f64);
  while (round_to_type(sqrt(squared), is_f64) > distance)
    squared = get_next_value(squared, 0, is_f64);
  return (ch_radius){distance, squared};
}

void ch_search_nearest(ch_call *call, const ch_nearest_job *job) {
  if (job->queries.first == job->queries.end) return;
  if (job->queries.points.is_f64) {
    CH_DISPATCH(call, ch_search_nearest_f64, job);
  } else {
    CH_DISPATCH(call, ch_search_nearest_f32, job);
  }
}

void ch_search_within(ch_call *call, const ch_within_job *job) {
  if (job->queries.first == job->queries.end) return;
  if (job->queries.points.is_f64) {
    CH_DISPATCH(call, ch_search_within_f64, job);
  } else {
    CH_DISPATCH(call, ch_search_within_f32, job);
  }
}

static bool should_sort_queries(const cuhash_tree *tree, int64_t count) {
  if (tree->context->device == CUHASH_CPU) return count > MAX_UNSORTED_CPU_QUERIES;
  return count > MAX_UNSORTED_GPU_QUERIES ||
         count * MIN_POINTS_PER_UNSORTED_GPU_QUERY > tree->view.points.count;
}

// `outputs` are the call's results, and end with NULL.
static ch_query_set prepare_queries(ch_call *call, const cuhash_tree *tree,
                                    const cuhash_array *queries, const cuhash_array *batch,
                                    cuhash_array *const *outputs) {
  if (!ch_is_ok(call)) return (ch_query_set){};
  if (!queries) {
    ch_require(call, !batch, "batch: the option needs queries, since a tree's points have theirs");
    return ch_get_own_queries(&tree->view);
  }
  ch_require(call, batch || !tree->batch_storage,
             "batch: the tree is batched, so the queries need one too");
  ch_require(call, !batch || tree->batch_storage, "batch: the tree was built without one");
  ch_point_matrix points = ch_prepare_search_points(call, queries, "queries");
  ch_require(call, points.dims == tree->dims || !points.dims || !tree->dims,
             "queries: N x %d expected, as the tree's points are, got %s", tree->dims,
             cuhash_describe(queries).text);
  ch_query_set set = {.batch = ch_prepare_batch(call, batch, points.count),
                      .end = points.count,
                      .is_sorted = should_sort_queries(tree, points.count)};
  ch_check_outputs(call, queries, outputs);
  ch_check_outputs(call, batch, outputs);
  set.points = ch_create_leaves(call, &points, set.batch, points.is_f64 || tree->view.points.is_f64,
                                set.is_sorted);
  return set;
}

static ch_call begin_query(const cuhash_tree *tree, double radius, cuhash_error *error) {
  ch_call call = ch_begin_call(tree ? tree->context : nullptr, error);
  ch_check_radius(&call, radius);
  return call;
}

cuhash_status cuhash_find_nearest(const cuhash_tree *tree, const cuhash_array *queries,
                                  const cuhash_array *batch, int64_t k, double radius, int base,
                                  cuhash_array *rows, cuhash_array *distances,
                                  cuhash_error *error) {
  ch_call call = begin_query(tree, radius, error);
  ch_check_neighbor_count(&call, k, "k");
  ch_check_base(&call, base);
  ch_query_set set =
      prepare_queries(&call, tree, queries, batch, (cuhash_array *[]){rows, distances, nullptr});
  if (!ch_is_ok(&call)) return ch_end_call(&call);
  ch_nearest_job job = {tree->view, set, ch_round_radius(radius, set.points.is_f64), k,
                        .base = base};
  cuhash_array shape = ch_make_matrix_shape(CUHASH_I32, set.end, k);
  job.rows = ch_prepare_result(&call, rows, shape).data;
  shape.dtype = ch_get_float_dtype(set.points.is_f64);
  job.distances = ch_prepare_result(&call, distances, shape).data;
  ch_search_nearest(&call, &job);
  return ch_end_call(&call);
}

// Returns the job that counted the pairs into `counts`, which it sets to the result `out`.
static ch_within_job count_pairs(ch_call *call, const cuhash_tree *tree, ch_query_set queries,
                                 double radius, cuhash_array *out, cuhash_array *counts) {
  *counts = ch_prepare_result(call, out, ch_make_vector_shape(CUHASH_I32, queries.end));
  if (!ch_is_ok(call)) return (ch_within_job){};
  ch_within_job job = {tree->view, queries, ch_round_radius(radius, queries.points.is_f64),
                       CH_COUNT_PAIRS, .counts = counts->data};
  ch_search_within(call, &job);
  return job;
}

cuhash_status cuhash_count_within(const cuhash_tree *tree, const cuhash_array *queries,
                                  const cuhash_array *batch, double radius, cuhash_array *out,
                                  cuhash_error *error) {
  ch_call call = begin_query(tree, radius, error);
  ch_query_set set = prepare_queries(&call, tree, queries, batch, (cuhash_array *[]){out, nullptr});
  count_pairs(&call, tree, set, radius, out, &(cuhash_array){});
  return ch_end_call(&call);
}

cuhash_status cuhash_find_within(const cuhash_tree *tree, const cuhash_array *queries,
                                 const cuhash_array *batch, double radius, int base,
                                 cuhash_array *rows, cuhash_array *query_rows, cuhash_array *counts,
                                 cuhash_error *error) {
  ch_call call = begin_query(tree, radius, error);
  ch_check_base(&call, base);
  ch_query_set set = prepare_queries(&call, tree, queries, batch,
                                     (cuhash_array *[]){rows, query_rows, counts, nullptr});
  cuhash_array pair_counts;
  ch_within_job job = count_pairs(&call, tree, set, radius, counts, &pair_counts);
  cuhash_array offsets =
      ch_allocate_temporary(&call, ch_make_vector_shape(CUHASH_I64, set.end + 1));
  offsets.shape[0] = set.end;
  ch_convert_into(&call, &offsets, &pair_counts, "counts");
  cuhash_array shape =
      ch_make_vector_shape(CUHASH_I32, ch_scan_counts(&call, offsets.data, set.end));
  job.action = CH_LIST_PAIRS;
  job.base = base;
  job.offsets = offsets.data;
  job.rows = ch_prepare_result(&call, rows, shape).data;
  job.query_rows = ch_prepare_result(&call, query_rows, shape).data;
  if (shape.shape[0]) ch_search_within(&call, &job);
  return ch_end_call(&call);
}
