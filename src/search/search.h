// Declarations that the files of point search share.
#ifndef CUHASH_SRC_SEARCH_SEARCH_H
#define CUHASH_SRC_SEARCH_SEARCH_H

#include "kernels/search/tree.h"
#include "src/array/array.h"

struct cuhash_tree {
  cuhash_context *context;
  cuhash_storage *storage, *batch_storage;
  ch_tree_view view;
  int dims;
};

static inline cuhash_dtype ch_get_float_dtype(bool is_f64) {
  return is_f64 ? CUHASH_F64 : CUHASH_F32;
}

// ---- order.c

// The distinct values of a batch column, ascending as unsigned, and each one's first position.
typedef struct ch_batch_table {
  cuhash_array ids, starts;
} ch_batch_table;

// Writes the rows of `points` to `order`: by `batch`, unless that is NULL, and then along a curve.
// The order is the same on every device. `table`, if not NULL, receives scratch arrays.
void ch_order_points(ch_call *call, uint32_t *order, const ch_point_matrix *points,
                     const uint32_t *batch, ch_batch_table *table);

// ---- tree.c

// A checked argument on the call's device, as f32 if it has that type and otherwise as f64.
ch_point_matrix ch_prepare_search_points(ch_call *call, const cuhash_array *points,
                                         const char *name);

// Requires that no result in `outputs`, which ends with NULL, overlaps `operand`.
void ch_check_outputs(ch_call *call, const cuhash_array *operand, cuhash_array *const *outputs);

// NULL for a NULL `batch`.
const uint32_t *ch_prepare_batch(ch_call *call, const cuhash_array *batch, int64_t row_count);

// Copies `points` to leaves in scratch, in curve order if `should_sort`.
ch_leaves ch_create_leaves(ch_call *call, const ch_point_matrix *points, const uint32_t *batch,
                           bool is_f64, bool should_sort);

// A tree without batches, in scratch.
ch_tree_view ch_create_scratch_tree(ch_call *call, const ch_point_matrix *points);

// A tree in scratch with the order of `tree`, in which only the points whose entry of `weights` is
// at least `min_weight` can be found.
ch_tree_view ch_create_filtered_tree(ch_call *call, const ch_tree_view *tree,
                                     const ch_point_matrix *points, const int32_t *weights,
                                     int64_t min_weight);

// ---- query.c

static inline ch_query_set ch_get_own_queries(const ch_tree_view *tree) {
  return (ch_query_set){.points = tree->points, .end = tree->points.count, .is_sorted = true};
}

bool ch_check_radius(ch_call *call, double radius);
bool ch_check_neighbor_count(ch_call *call, int64_t count, const char *name);
ch_radius ch_round_radius(double radius, bool is_f64);

void ch_search_nearest(ch_call *call, const ch_nearest_job *job);
void ch_search_within(ch_call *call, const ch_within_job *job);

#endif
