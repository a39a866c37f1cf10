// Distances, the order of neighbours, and what a query does with a whole box, for both devices. The
// including file first defines CH_REAL_BITS as 32 or 64: the width of `ch_real`.
#ifndef CUHASH_KERNELS_SEARCH_DISTANCE_H
#define CUHASH_KERNELS_SEARCH_DISTANCE_H

#include <float.h>

#include "kernels/search/tree.h"
#include "kernels/voxels/adjacency.h"

#if CH_REAL_BITS == 32
typedef float ch_real;
#define CH_REAL_EPSILON FLT_EPSILON
#define CH_SQRT sqrtf
#else
typedef double ch_real;
#define CH_REAL_EPSILON DBL_EPSILON
#define CH_SQRT sqrt
#endif

// For scalars and vectors. Rounding is monotonic, so the value for the gaps to a box never exceeds
// that for a point inside it.
#define CH_SUM_SQUARES(x, y, z) ((x) * (x) + (y) * (y) + (z) * (z))

// The distance between two intervals, given the function `max` for their type.
#define CH_INTERVAL_GAP(max, zero, a_min, a_max, b_min, b_max) \
  max(max((a_min) - (b_max), (b_min) - (a_max)), zero)

CH_INLINE ch_real ch_max_real(ch_real a, ch_real b) { return a > b ? a : b; }

typedef struct ch_point {
  ch_real x, y, z;
} ch_point;

typedef struct ch_box {
  ch_point min, max;
} ch_box;

// `array` is f32 or, only in an f64 kernel, f64.
CH_INLINE ch_real ch_load_real(const void *array, bool is_f64, int64_t index) {
  return CH_REAL_BITS == 64 && is_f64 ? ((const ch_real *)array)[index]
                                      : (ch_real)((const float *)array)[index];
}

CH_INLINE ch_point ch_load_fields(const void *array, bool is_f64, int64_t first, int bits) {
  ch_point point = {ch_load_real(array, is_f64, first),
                    ch_load_real(array, is_f64, first + (1 << bits)),
                    ch_load_real(array, is_f64, first + (2 << bits))};
  return point;
}

CH_INLINE ch_point ch_load_leaf_point(const ch_leaves *leaves, int64_t position, int leaf_bits) {
  return ch_load_fields(leaves->coordinates, leaves->is_f64,
                        ch_get_field_index(position, 0, CH_POINT_FIELDS, leaf_bits), leaf_bits);
}

CH_INLINE ch_box ch_load_box(const ch_tree_view *tree, int level, int64_t index, int node_bits) {
  const void *bounds = tree->levels[level].bounds;
  int64_t first = ch_get_field_index(index, 0, CH_BOX_FIELDS, node_bits);
  ch_box box = {ch_load_fields(bounds, tree->points.is_f64, first, node_bits),
                ch_load_fields(bounds, tree->points.is_f64, first + (3 << node_bits), node_bits)};
  return box;
}

CH_INLINE ch_real ch_get_squared_distance(ch_point a, ch_point b) {
  return CH_SUM_SQUARES(a.x - b.x, a.y - b.y, a.z - b.z);
}

// The min squared distance between points of the two boxes.
CH_INLINE ch_real ch_get_squared_gap(ch_box a, ch_box b) {
  ch_real x = CH_INTERVAL_GAP(ch_max_real, 0, a.min.x, a.max.x, b.min.x, b.max.x);
  ch_real y = CH_INTERVAL_GAP(ch_max_real, 0, a.min.y, a.max.y, b.min.y, b.max.y);
  ch_real z = CH_INTERVAL_GAP(ch_max_real, 0, a.min.z, a.max.z, b.min.z, b.max.z);
  return CH_SUM_SQUARES(x, y, z);
}

// The squared distance to the farthest corner.
CH_INLINE ch_real ch_get_squared_reach(ch_box box, ch_point point) {
  ch_real x = ch_max_real(point.x - box.min.x, box.max.x - point.x);
  ch_real y = ch_max_real(point.y - box.min.y, box.max.y - point.y);
  ch_real z = ch_max_real(point.z - box.min.z, box.max.z - point.z);
  return CH_SUM_SQUARES(x, y, z);
}

// ---- Nearest neighbours

// They are ordered by the distance that is returned, since different squares can share a root.
typedef struct ch_neighbor {
  ch_real distance;
  uint32_t row;
} ch_neighbor;

CH_INLINE ch_neighbor ch_make_neighbor(ch_real squared_distance, uint32_t row) {
  ch_neighbor neighbor = {CH_SQRT(squared_distance), row};
  return neighbor;
}

// Follows every neighbour within the job's radius.
CH_INLINE ch_neighbor ch_make_missing_neighbor(const ch_nearest_job *job) {
  ch_neighbor neighbor = {(ch_real)job->radius.distance, CH_NO_ROW};
  return neighbor;
}

CH_INLINE bool ch_precedes(ch_neighbor a, ch_neighbor b) {
  return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row));
}

// At least every squared distance whose root rounds to `distance`.
CH_INLINE ch_real ch_get_squared_bound(ch_real distance) {
  return distance * (1 + 4 * CH_REAL_EPSILON) * distance;
}

// Whether a box at that squared gap, with that min row, may hold a neighbour that precedes `limit`.
// The row prunes ties, so that repeated points stay cheap.
CH_INLINE bool ch_may_precede(ch_real squared_gap, const uint32_t *min_row, ch_neighbor limit) {
  return squared_gap < limit.distance * (1 - 4 * CH_REAL_EPSILON) * limit.distance ||
         ch_precedes(ch_make_neighbor(squared_gap, *min_row), limit);
}

// One query's k entries of the job's results. While it searches, the first `size` are a max-heap.
typedef struct ch_neighbor_list {
  ch_real *distances;
  uint32_t *rows;
  int64_t size;
} ch_neighbor_list;

CH_INLINE ch_neighbor_list ch_get_neighbor_list(const ch_nearest_job *job, int64_t position) {
  int64_t offset = ch_get_output_offset(job, position);
  ch_neighbor_list list = {(ch_real *)job->distances + offset, (uint32_t *)job->rows + offset,
                           ch_min(job->k, ch_max(job->tree.points.count, 1))};
  return list;
}

CH_INLINE ch_neighbor ch_get_neighbor(ch_neighbor_list list, int64_t index) {
  ch_neighbor neighbor = {list.distances[index], list.rows[index]};
  return neighbor;
}

CH_INLINE void ch_set_neighbor(ch_neighbor_list list, int64_t index, ch_neighbor neighbor) {
  list.distances[index] = neighbor.distance;
  list.rows[index] = neighbor.row;
}

// Writes an entry in its final form.
CH_INLINE void ch_publish_neighbor(ch_neighbor_list list, int64_t index, ch_neighbor neighbor,
                                   int base) {
  list.distances[index] = neighbor.row == CH_NO_ROW ? (ch_real)INFINITY : neighbor.distance;
  list.rows[index] = neighbor.row + (uint32_t)base;
}

CH_INLINE void ch_clear_heap(ch_neighbor_list heap, const ch_nearest_job *job) {
  for (int64_t i = 0; i < heap.size; i++) ch_set_neighbor(heap, i, ch_make_missing_neighbor(job));
}

CH_INLINE void ch_replace_heap_top(ch_neighbor_list heap, ch_neighbor neighbor) {
  int64_t index = 0;
  for (int64_t child = 1; child < heap.size; index = child, child = 2 * child + 1) {
    int64_t sibling = ch_min(child + 1, heap.size - 1);
    child += ch_precedes(ch_get_neighbor(heap, child), ch_get_neighbor(heap, sibling));
    if (!ch_precedes(neighbor, ch_get_neighbor(heap, child))) break;
    ch_set_neighbor(heap, index, ch_get_neighbor(heap, child));
  }
  ch_set_neighbor(heap, index, neighbor);
}

// Sorts the heap, and pads it to k entries.
CH_INLINE void ch_publish_heap(ch_neighbor_list heap, const ch_nearest_job *job) {
  for (int64_t i = heap.size; i < job->k; i++)
    ch_publish_neighbor(heap, i, ch_make_missing_neighbor(job), job->base);
  while (heap.size--) {
    ch_neighbor top = ch_get_neighbor(heap, 0);
    ch_replace_heap_top(heap, ch_get_neighbor(heap, heap.size));
    ch_publish_neighbor(heap, heap.size, top, job->base);
  }
}

// ---- Whole boxes. Each function returns true if the query need not visit the box's points, which
// keeps dense regions from taking quadratic time.

// `shift` converts the box's index to its first position.
CH_INLINE bool ch_try_count_box(const ch_within_job *job, int level, uint32_t index, int shift,
                                ch_box box, ch_point query, ch_position_range range,
                                uint32_t *count) {
  int64_t begin = (int64_t)index << shift;
  if (!(ch_get_squared_reach(box, query) <= (ch_real)job->radius.squared) || begin < range.begin ||
      ch_min(begin + ((int64_t)1 << shift), job->tree.points.count) > range.end) {
    return false;
  }
  *count += job->tree.levels[level].point_counts[index];
  return true;
}

// Whether all points of the box are within the radius of one another.
CH_INLINE bool ch_is_clique(const ch_within_job *job, ch_box box) {
  return box.min.x <= box.max.x &&
         ch_get_squared_distance(box.max, box.min) <= (ch_real)job->radius.squared;
}

// Every point of a clique joins the min row here, so that row represents the box. `ancestor` is any
// ancestor of the query in the union-find.
CH_INLINE bool ch_try_link_clique(const ch_within_job *job, int level, uint32_t index, ch_box box,
                                  ch_point query, int32_t *ancestor) {
  int32_t row = (int32_t)job->tree.levels[level].min_rows[index];
  if (ch_get_squared_reach(box, query) <= (ch_real)job->radius.squared) {
    *ancestor = ch_unite_rows(job->parents, *ancestor, row);
    return true;
  }
  *ancestor = ch_find_root(job->parents, *ancestor);
  return ch_find_ancestor(job->parents, row, *ancestor) == *ancestor;
}

#endif
