// The layout of a search tree, and its query kernels.
//
// A point's position is its index along a space-filling curve. A leaf is 2^leaf_bits consecutive
// positions. Box i of level 0 bounds leaf i. A node is 2^node_bits consecutive boxes of one level,
// and box i of the next level bounds node i. The last level is one node.
#ifndef CUHASH_KERNELS_SEARCH_TREE_H
#define CUHASH_KERNELS_SEARCH_TREE_H

#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

// A CPU vector tests the boxes of a node, and a GPU warp has one lane per box or point.
enum { CH_CPU_LEAF_BITS = 4, CH_CPU_NODE_BITS = 3, CH_GPU_LEAF_BITS = 5, CH_GPU_NODE_BITS = 5 };
enum { CH_MAX_TREE_LEVELS = 9 };

// Adding `base` to it gives a miss.
#define CH_NO_ROW UINT32_MAX

CH_INLINE double ch_load_float(const void *array, bool is_f64, int64_t index) {
  return is_f64 ? ((const double *)array)[index] : (double)((const float *)array)[index];
}

CH_INLINE void ch_store_float(void *array, bool is_f64, int64_t index, double value) {
  if (is_f64) {
    ((double *)array)[index] = value;
  } else {
    ((float *)array)[index] = (float)value;
  }
}

// N x 2 or N x 3, by row.
typedef struct ch_point_matrix {
  const void *data;
  int64_t count;
  int dims;
  bool is_f64;
} ch_point_matrix;

// Returns whether the point is finite. In two dimensions z is 0.
CH_INLINE bool ch_load_point(const ch_point_matrix *points, int64_t row, double point[3]) {
  point[0] = ch_load_float(points->data, points->is_f64, row * points->dims);
  point[1] = ch_load_float(points->data, points->is_f64, row * points->dims + 1);
  point[2] = points->dims == 3 ? ch_load_float(points->data, points->is_f64, row * 3 + 2) : 0;
  return fabs(point[0]) < HUGE_VAL && fabs(point[1]) < HUGE_VAL && fabs(point[2]) < HUGE_VAL;
}

// Leaves and nodes are blocks of 2^bits items, stored by field: x, y, z for points, and the three
// mins and then the three maxes for boxes.
enum { CH_POINT_FIELDS = 3, CH_BOX_FIELDS = 6 };

CH_INLINE int64_t ch_get_field_index(int64_t item, int field, int field_count, int bits) {
  return (((item >> bits) * field_count + field) << bits) + (item & ((1 << bits) - 1));
}

// Points by position, padded to whole leaves. Padding, and points that are not finite, are NaN.
typedef struct ch_leaves {
  void *coordinates;
  uint32_t *rows;
  int64_t count;
  bool is_f64;
} ch_leaves;

// Padded to whole nodes with empty boxes. All three arrays ignore NaN points.
typedef struct ch_box_level {
  void *bounds;
  uint32_t *min_rows, *point_counts;
} ch_box_level;

typedef struct ch_tree_view {
  ch_leaves points;
  ch_box_level levels[CH_MAX_TREE_LEVELS];
  int level_count;
  // Each batch's value, ascending as unsigned, and its first position. NULL without batches.
  const uint32_t *batch_ids, *batch_starts;
  int64_t batch_count;
} ch_tree_view;

// The queries at positions `first` to `end - 1` of `points`, which have the distances' type.
typedef struct ch_query_set {
  ch_leaves points;
  const uint32_t *batch;  // by row; NULL without batches, or for the tree's own points
  int64_t first, end;
  bool is_sorted;  // along a curve
} ch_query_set;

// The positions from `begin` to `end - 1`.
typedef struct ch_position_range {
  uint32_t begin, end;
} ch_position_range;

// The number of ascending `values` that are at most `value`.
CH_INLINE int64_t ch_count_at_most(const uint32_t *values, int64_t count, uint32_t value) {
  int64_t low = 0;
  while (low < count) {
    int64_t middle = (low + count) / 2;
    if (values[middle] <= value) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// The tree's positions that belong to the batch of the query at `position`.
CH_INLINE ch_position_range ch_get_batch_range(const ch_tree_view *tree,
                                               const ch_query_set *queries, int64_t position) {
  ch_position_range range = {0, (uint32_t)tree->points.count};
  if (!tree->batch_ids) return range;
  const uint32_t *values = queries->batch ? tree->batch_ids : tree->batch_starts;
  uint32_t value =
      queries->batch ? queries->batch[queries->points.rows[position]] : (uint32_t)position;
  int64_t next = ch_count_at_most(values, tree->batch_count, value);
  if (queries->batch && (!next || values[next - 1] != value)) {
    range.end = 0;
  } else {
    range.begin = tree->batch_starts[next - 1];
    if (next < tree->batch_count) range.end = tree->batch_starts[next];
  }
  return range;
}

// One bit for each of 2^bits items from `first_item` that intersects `range`. An item is 2^shift
// positions.
CH_INLINE uint32_t ch_get_range_mask(ch_position_range range, uint32_t first_item, int bits,
                                     int shift) {
  if (range.begin == range.end) return 0;
  int64_t begin = ch_max((int64_t)(range.begin >> shift) - first_item, 0);
  int64_t end = ch_min((int64_t)((range.end - 1) >> shift) + 1 - first_item, 1 << bits);
  return begin < end ? (uint32_t)((1ULL << end) - (1ULL << begin)) : 0;
}

// The largest distance of the distances' type that is at most the caller's radius, and the largest
// squared distance whose root is at most that.
typedef struct ch_radius {
  double distance, squared;
} ch_radius;

typedef struct ch_nearest_job {
  ch_tree_view tree;
  ch_query_set queries;
  ch_radius radius;
  int64_t k;
  int32_t *rows;
  void *distances;
  int base;
  bool is_output_by_position;  // from `queries.first`, instead of by the query's row
} ch_nearest_job;

CH_INLINE int64_t ch_get_output_offset(const ch_nearest_job *job, int64_t position) {
  return job->k * (job->is_output_by_position ? position - job->queries.first
                                              : (int64_t)job->queries.points.rows[position]);
}

typedef enum ch_within_action {
  CH_COUNT_PAIRS,  // into `counts`
  CH_LIST_PAIRS,   // into `rows` and `query_rows` from `offsets`, by ascending position
  CH_LINK_PAIRS    // in the union-find `parents`; the queries are the tree's own points
} ch_within_action;

// `counts`, `offsets` and `parents` are indexed by row.
typedef struct ch_within_job {
  ch_tree_view tree;
  ch_query_set queries;
  ch_radius radius;
  ch_within_action action;
  int base;
  int32_t *counts, *rows, *query_rows, *parents;
  const int64_t *offsets;
} ch_within_job;

// The suffix is the distances' type. An f64 kernel also reads a tree of f32 points.
CH_DECLARE_KERNEL(ch_search_nearest_f32, const ch_nearest_job *job);
CH_DECLARE_KERNEL(ch_search_nearest_f64, const ch_nearest_job *job);
CH_DECLARE_KERNEL(ch_search_within_f32, const ch_within_job *job);
CH_DECLARE_KERNEL(ch_search_within_f64, const ch_within_job *job);

#endif
