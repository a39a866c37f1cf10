// The children of a 4 x 4 x 4 node that a triangle overlaps, as a mask whose bit 16 x + 4 y + z is
// the child at (x, y, z). Separating axes are tested in float64 with an error bound, and only a
// cell within that bound needs the exact test.
#ifndef CUHASH_KERNELS_MESH_OVERLAP_H
#define CUHASH_KERNELS_MESH_OVERLAP_H

#include "kernels/mesh/predicates.h"

// GCC vectorises a short loop only if it does not unroll it first.
#ifdef __CUDACC__
#define CH_VECTORIZE CH_UNROLL
#else
#define CH_VECTORIZE _Pragma("GCC unroll 2")
#endif

// Each child is a cube of 4^level cells per axis. `corner` is the first child, in those units.
typedef struct ch_triangle_node {
  int32_t corner[3], level, triangle;
} ch_triangle_node;

typedef struct ch_cell_box {
  int32_t min[3], max[3];
} ch_cell_box;

typedef struct ch_overlap_masks {
  uint64_t possible, certain;
} ch_overlap_masks;

CH_INLINE int ch_count_children(uint64_t mask) {
  return ch_popcount((uint32_t)mask) + ch_popcount((uint32_t)(mask >> 32));
}

CH_INLINE int ch_find_first_child(uint64_t mask) {
#ifdef __CUDA_ARCH__
  return __ffsll((long long)mask) - 1;
#else
  return __builtin_ctzll(mask);
#endif
}

CH_INLINE int ch_get_child_shift(int axis) { return 4 - 2 * axis; }
CH_INLINE int ch_get_child_offset(int child, int axis) {
  return child >> ch_get_child_shift(axis) & 3;
}

CH_INLINE double ch_min_double(double a, double b) { return a < b ? a : b; }
CH_INLINE double ch_max_double(double a, double b) { return a > b ? a : b; }

CH_INLINE ch_cell_box ch_compute_cell_box(const ch_triangle *triangle) {
  ch_cell_box box;
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    double a = triangle->vertices[0][axis], b = triangle->vertices[1][axis],
           c = triangle->vertices[2][axis];
    box.min[axis] = (int32_t)floor(ch_min_double(ch_min_double(a, b), c));
    box.max[axis] = (int32_t)floor(ch_max_double(ch_max_double(a, b), c));
  }
  return box;
}

CH_INLINE int64_t ch_get_max_extent(ch_cell_box box) {
  int64_t extent = 0;
  CH_UNROLL for (int axis = 0; axis < 3; axis++) extent =
      ch_max(extent, (int64_t)box.max[axis] - box.min[axis]);
  return extent;
}

// Component `axis` of the normal whose length is twice the area.
CH_INLINE double ch_compute_normal_component(const ch_triangle *triangle, int axis) {
  const double *a = triangle->vertices[0], *b = triangle->vertices[1], *c = triangle->vertices[2];
  int u = (axis + 1) % 3, v = (axis + 2) % 3;
  return (b[u] - a[u]) * (c[v] - a[v]) - (b[v] - a[v]) * (c[u] - a[u]);
}

// The children whose offset on `axis` is `first` to `last`.
CH_INLINE uint64_t ch_make_range_mask(int axis, int64_t first, int64_t last) {
  int shift = ch_get_child_shift(axis);
  uint64_t range = (2ULL << (((last + 1) << shift) - 1)) - (1ULL << (first << shift));
  return range * (axis == 0 ? 1 : axis == 1 ? 0x0001000100010001ULL : 0x1111111111111111ULL);
}

// Tests the three edge normals of the projection along `axis`. In `local`, the children's centres
// are at 0 to 3. An edge that is parallel to an axis repeats the bounding-box test, and is skipped.
CH_INLINE void ch_test_projection(ch_overlap_masks *masks, const ch_triangle *triangle,
                                  const ch_triangle *local, int axis, double error_bound) {
  int u = (axis + 1) % 3, v = (axis + 2) % 3;
  double area = 0.5 * ch_compute_normal_component(local, axis);
  double u_steps[3], v_steps[3], offsets[3], radii[3];
  CH_UNROLL for (int edge = 0; edge < 3; edge++) {
    int next = (edge + 1) % 3;
    const double *a = local->vertices[edge], *b = local->vertices[next];
    bool is_parallel = (triangle->vertices[edge][u] == triangle->vertices[next][u]) |
                       (triangle->vertices[edge][v] == triangle->vertices[next][v]);
    u_steps[edge] = a[v] - b[v];
    v_steps[edge] = b[u] - a[u];
    offsets[edge] = u_steps[edge] * a[u] + v_steps[edge] * a[v] + area;
    radii[edge] =
        is_parallel ? HUGE_VAL : fabs(area) + 0.5 * (fabs(u_steps[edge]) + fabs(v_steps[edge]));
  }
  uint64_t column = axis == 0 ? 0x0001000100010001ULL : axis == 1 ? 0x1111 : 0xf;
  uint64_t possible = 0, certain = 0;
  CH_VECTORIZE for (int k = 0; k < 16; k++) {
    int i = k >> 2, j = k & 3;
    double margin = HUGE_VAL;
    CH_UNROLL for (int edge = 0; edge < 3; edge++) {
      margin = ch_min_double(
          margin, radii[edge] - fabs(u_steps[edge] * i + v_steps[edge] * j - offsets[edge]));
    }
    uint64_t children = column << ((i << ch_get_child_shift(u)) + (j << ch_get_child_shift(v)));
    possible |= children & -(uint64_t)(margin >= -error_bound);
    certain |= children & -(uint64_t)(margin > error_bound);
  }
  masks->possible &= possible;
  masks->certain &= certain;
}

CH_INLINE void ch_test_plane(ch_overlap_masks *masks, const ch_triangle *local,
                             double error_bound) {
  double normal[3], offset = 0, radius = 0;
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    normal[axis] = ch_compute_normal_component(local, axis);
    offset += normal[axis] * local->vertices[0][axis];
    radius += 0.5 * fabs(normal[axis]);
  }
  uint64_t possible = 0, certain = 0;
  for (uint64_t remaining = masks->possible; remaining; remaining &= remaining - 1) {
    int child = ch_find_first_child(remaining);
    double distance = -offset;
    CH_UNROLL for (int axis = 0; axis < 3; axis++) distance +=
        normal[axis] * ch_get_child_offset(child, axis);
    possible |= (uint64_t)(radius - fabs(distance) >= -error_bound) << child;
    certain |= (uint64_t)(radius - fabs(distance) > error_bound) << child;
  }
  masks->possible = possible;
  masks->certain &= certain;
}

// Takes `triangle` by value, so that the caller's copy stays in registers.
CH_NOINLINE uint64_t ch_test_cells_exactly(ch_triangle triangle, ch_triangle_node node,
                                           uint64_t mask) {
  for (uint64_t remaining = mask; remaining; remaining &= remaining - 1) {
    int child = ch_find_first_child(remaining);
    int32_t cell[3];
    for (int axis = 0; axis < 3; axis++)
      cell[axis] = node.corner[axis] + ch_get_child_offset(child, axis);
    if (!ch_overlaps_cell(&triangle, cell)) mask ^= 1ULL << child;
  }
  return mask;
}

// Exact at level 0, and conservative above it. The node overlaps the triangle's bounding box.
CH_INLINE uint64_t ch_find_overlapped_children(const ch_triangle *triangle, ch_triangle_node node) {
  ch_cell_box box = ch_compute_cell_box(triangle);
  ch_overlap_masks masks = {UINT64_MAX, UINT64_MAX};
  int64_t extents[3];
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    int64_t first = (int64_t)(box.min[axis] >> 2 * node.level) - node.corner[axis],
            last = (int64_t)(box.max[axis] >> 2 * node.level) - node.corner[axis];
    masks.possible &= ch_make_range_mask(axis, ch_max(first, 0), ch_min(last, 3));
    extents[axis] = last - first;
  }
  // An axis on which the triangle stays within one child cannot separate anything.
  int spanned_axis_count = (extents[0] > 0) + (extents[1] > 0) + (extents[2] > 0);
  if (spanned_axis_count < 2) return masks.possible;
  ch_triangle local;
  double scale = 1.0 / (1 << 2 * node.level);
  CH_UNROLL for (int i = 0; i < 3; i++) {
    CH_UNROLL for (int axis = 0; axis < 3; axis++) local.vertices[i][axis] =
        triangle->vertices[i][axis] * scale - (node.corner[axis] + 0.5);
  }
  // No local coordinate or edge exceeds `magnitude`. The bounds allow 2^9 roundings of its square,
  // and 2^11 of its cube.
  double magnitude = (double)(ch_max(ch_max(extents[0], extents[1]), extents[2]) + 5);
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    if (extents[(axis + 1) % 3] && extents[(axis + 2) % 3])
      ch_test_projection(&masks, triangle, &local, axis, 0x1p-44 * magnitude * magnitude);
  }
  if (spanned_axis_count == 3)
    ch_test_plane(&masks, &local, 0x1p-42 * magnitude * magnitude * magnitude);
  uint64_t uncertain = masks.possible & ~masks.certain;
  if (node.level || !uncertain) return masks.possible;
  return (masks.possible & masks.certain) | ch_test_cells_exactly(*triangle, node, uncertain);
}

#endif
