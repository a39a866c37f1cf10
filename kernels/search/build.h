// The kernels that fill a tree's leaves and boxes.
#ifndef CUHASH_KERNELS_SEARCH_BUILD_H
#define CUHASH_KERNELS_SEARCH_BUILD_H

#include "kernels/search/tree.h"

// An item is a position, padding included.
typedef struct ch_gather_leaves_job {
  ch_leaves leaves;
  ch_point_matrix points;
  const uint32_t *order;  // NULL for the order of the rows; it may be `leaves.rows`
  int leaf_bits;
  // Unless this is NULL, a point whose entry is below `min_weight` becomes NaN.
  const int32_t *weights;
  int64_t min_weight;
} ch_gather_leaves_job;

CH_INLINE void ch_gather_leaves_run(const ch_gather_leaves_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t position = ch_get_item_index(run, lane);
    uint32_t row = CH_NO_ROW;
    double point[3] = {0, 0, 0};
    bool is_valid = position < job->points.count;
    if (is_valid) {
      row = job->order ? job->order[position] : (uint32_t)position;
      is_valid = ch_load_point(&job->points, row, point) &&
                 (!job->weights || job->weights[row] >= job->min_weight);
    }
    job->leaves.rows[position] = row;
    int64_t first = ch_get_field_index(position, 0, CH_POINT_FIELDS, job->leaf_bits);
    for (int axis = 0; axis < 3; axis++) {
      ch_store_float(job->leaves.coordinates, job->leaves.is_f64, first + (axis << job->leaf_bits),
                     is_valid ? point[axis] : (double)NAN);
    }
  }
}
CH_DECLARE_ELEMENTWISE(gather_leaves);

// An item is a box, padding included. Planes 0 to 2 are the axes, and plane 3 is the min row and
// the point count. The children are points if they have no `point_counts`.
enum { CH_BOX_PLANE_COUNT = 4 };

typedef struct ch_merge_boxes_job {
  ch_box_level boxes, children;
  int64_t box_count;  // without padding
  int node_bits, child_bits;
  bool is_f64;
} ch_merge_boxes_job;

CH_INLINE void ch_merge_axis(const ch_merge_boxes_job *job, int64_t box, int axis) {
  int field_count = job->children.point_counts ? CH_BOX_FIELDS : CH_POINT_FIELDS;
  int64_t first_min = (box * field_count + axis) << job->child_bits;
  int64_t first_max = first_min + ((field_count - CH_POINT_FIELDS) << job->child_bits);
  int child_count = box < job->box_count ? 1 << job->child_bits : 0;
  double min = HUGE_VAL, max = -HUGE_VAL;
  for (int child = 0; child < child_count; child++) {
    double low = ch_load_float(job->children.bounds, job->is_f64, first_min + child);
    double high = ch_load_float(job->children.bounds, job->is_f64, first_max + child);
    min = low < min ? low : min;
    max = high > max ? high : max;
  }
  int64_t index = ch_get_field_index(box, axis, CH_BOX_FIELDS, job->node_bits);
  ch_store_float(job->boxes.bounds, job->is_f64, index, min);
  ch_store_float(job->boxes.bounds, job->is_f64, index + (3 << job->node_bits), max);
}

CH_INLINE void ch_merge_rows(const ch_merge_boxes_job *job, int64_t box) {
  const ch_box_level *children = &job->children;
  int64_t first = box << job->child_bits;
  int child_count = box < job->box_count ? 1 << job->child_bits : 0;
  uint32_t min_row = CH_NO_ROW, point_count = 0;
  for (int child = 0; child < child_count; child++) {
    uint32_t count =
        children->point_counts
            ? children->point_counts[first + child]
            : !isnan(ch_load_float(children->bounds, job->is_f64, first * CH_POINT_FIELDS + child));
    uint32_t row = children->min_rows[first + child] | (count ? 0 : CH_NO_ROW);
    min_row = row < min_row ? row : min_row;
    point_count += count;
  }
  job->boxes.min_rows[box] = min_row;
  job->boxes.point_counts[box] = point_count;
}

CH_INLINE void ch_merge_boxes_run(const ch_merge_boxes_job *job, ch_run run) {
  for (int lane = 0; lane < run.count; lane++) {
    if (run.plane < 3) {
      ch_merge_axis(job, ch_get_item_index(run, lane), (int)run.plane);
    } else {
      ch_merge_rows(job, ch_get_item_index(run, lane));
    }
  }
}
CH_DECLARE_ELEMENTWISE(merge_boxes);

#endif
