// DBSCAN: a union-find over the pairs of core points, which are linked as they are found.
#include "kernels/search/clusters.h"
#include "kernels/table/keys.h"
#include "src/search/search.h"

// Returns a tree of the core points alone, and sets each row's nearest one.
static ch_tree_view find_core_points(ch_call *call, ch_cluster_state *state,
                                     const ch_tree_view *tree, ch_radius radius,
                                     int64_t min_points) {
  const ch_point_matrix *points = &state->points;
  ch_within_job count = {*tree, ch_get_own_queries(tree), radius, CH_COUNT_PAIRS,
                         .counts = state->labels};
  ch_search_within(call, &count);
  ch_nearest_job nearest = {ch_create_filtered_tree(call, tree, points, count.counts, min_points),
                            count.queries, radius, .k = 1};
  state->nearest_cores = nearest.rows = ch_allocate_scratch(call, points->count, sizeof(int32_t));
  nearest.distances = ch_allocate_scratch(call, points->count,
                                          cuhash_dtype_size(ch_get_float_dtype(points->is_f64)));
  ch_search_nearest(call, &nearest);
  return nearest.tree;
}

static void link_core_points(ch_call *call, ch_cluster_state *state, ch_radius radius,
                             int64_t min_points) {
  ch_tree_view tree = ch_create_scratch_tree(call, &state->points);
  if (min_points > 1) tree = find_core_points(call, state, &tree, radius, min_points);
  state->parents = ch_allocate_scratch(call, state->points.count, sizeof(int32_t));
  ch_offset_indices_job singletons = {state->parents, nullptr, 0};
  CH_LAUNCH(call, offset_indices, singletons, state->points.count);
  ch_within_job link = {tree, ch_get_own_queries(&tree), radius, CH_LINK_PAIRS,
                        .parents = state->parents};
  ch_search_within(call, &link);
}

static void label_points(ch_call *call, ch_cluster_state *state) {
  int64_t count = state->points.count;
  state->first_members = ch_allocate_scratch(call, count, sizeof(uint64_t));
  ch_fill_bytes(call, state->first_members, 0xff, (size_t)count * sizeof(uint64_t));
  state->is_first_member = ch_allocate_scratch(call, count, 1);
  CH_LAUNCH(call, assign_clusters, *state, count);
  CH_LAUNCH(call, mark_first_members, *state, count);
  state->clusters = ch_select_marked(call, state->is_first_member, count);
  CH_LAUNCH(call, label_clusters, *state, count);
}

cuhash_status cuhash_cluster_points(cuhash_context *context, const cuhash_array *points,
                                    double radius, int64_t min_points, int base, cuhash_array *out,
                                    int64_t *count, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_check_radius(&call, radius);
  ch_check_neighbor_count(&call, min_points, "min_points");
  ch_check_base(&call, base);
  ch_cluster_state state = {ch_prepare_search_points(&call, points, "points"), .base = base};
  ch_check_outputs(&call, points, (cuhash_array *[]){out, nullptr});
  state.labels =
      ch_prepare_result(&call, out, ch_make_vector_shape(CUHASH_I32, state.points.count)).data;
  if (ch_require(&call, count, "count must not be NULL")) {
    link_core_points(&call, &state, ch_round_radius(radius, state.points.is_f64), min_points);
    label_points(&call, &state);
    *count = state.clusters.count;
  }
  return ch_end_call(&call);
}
