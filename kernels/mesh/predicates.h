// An exact test of a triangle against a half-open cell. A determinant is expanded into float64
// terms without rounding, and those are summed in fixed point.
#ifndef CUHASH_KERNELS_MESH_PREDICATES_H
#define CUHASH_KERNELS_MESH_PREDICATES_H

#include "kernels/runtime/portable.h"

// For functions that are rarely called, and too large to inline.
#ifdef __CUDACC__
#define CH_NOINLINE static __device__ __attribute__((noinline, unused))
#else
#define CH_NOINLINE static __attribute__((noinline, unused))
#endif

// Every coordinate is 0 or has at least this magnitude, so that no product underflows.
#define CH_MIN_EXACT_MAGNITUDE 0x1p-200

// In cell units.
typedef struct ch_triangle {
  double vertices[3][3];
} ch_triangle;

// The exact value parts[0] + parts[1].
typedef struct ch_double_pair {
  double parts[2];
} ch_double_pair;

// Digit d has the weight 2^(32 d + CH_MIN_TERM_EXPONENT), with carries deferred. A term is a
// product of up to three differences of coordinates, so it is a multiple of 2^-756 and below 2^97.
enum { CH_MIN_TERM_EXPONENT = -756 - 52, CH_SUM_DIGIT_COUNT = 28 };

typedef struct ch_exact_sum {
  int64_t digits[CH_SUM_DIGIT_COUNT];
} ch_exact_sum;

CH_INLINE ch_double_pair ch_subtract_exactly(double a, double b) {
  double difference = a - b, rounded_b = a - difference;
  ch_double_pair result = {{difference, (a - (difference + rounded_b)) + (rounded_b - b)}};
  return result;
}

CH_INLINE ch_double_pair ch_multiply_exactly(double a, double b) {
  ch_double_pair result = {{a * b, fma(a, b, -(a * b))}};
  return result;
}

CH_INLINE void ch_add_term(ch_exact_sum *sum, double term) {
  if (term == 0) return;
  int64_t bits;
  memcpy(&bits, &term, sizeof bits);
  int64_t magnitude = (bits & ((1LL << 52) - 1)) | 1LL << 52,
          significand = bits < 0 ? -magnitude : magnitude;
  int position = (int)(bits >> 52 & 0x7ff) - 1075 - CH_MIN_TERM_EXPONENT, shift = position & 31;
  sum->digits[position >> 5] += (uint32_t)significand << shift;
  sum->digits[(position >> 5) + 1] += significand >> (32 - shift);
}

CH_NOINLINE void ch_add_product(ch_exact_sum *sum, ch_double_pair a, ch_double_pair b) {
  for (int i = 0; i < 4; i++) {
    ch_double_pair product = ch_multiply_exactly(a.parts[i >> 1], b.parts[i & 1]);
    ch_add_term(sum, product.parts[0]);
    ch_add_term(sum, product.parts[1]);
  }
}

CH_INLINE int ch_compute_sum_sign(const ch_exact_sum *sum) {
  int64_t carry = 0;
  uint32_t low_bits = 0;
  for (int i = 0; i < CH_SUM_DIGIT_COUNT; i++) {
    carry += sum->digits[i];
    low_bits |= (uint32_t)carry;
    carry >>= 32;
  }
  return carry < 0 ? -1 : carry || low_bits;
}

CH_INLINE int ch_compare_doubles(double a, double b) { return (a > b) - (a < b); }

// The sign of component `axis` of (b - a) x (c - a).
CH_NOINLINE int ch_orient_2d(const double *a, const double *b, const double *c, int axis) {
  int u = (axis + 1) % 3, v = (axis + 2) % 3;
  double left = (b[u] - a[u]) * (c[v] - a[v]), right = (b[v] - a[v]) * (c[u] - a[u]);
  if (fabs(left - right) >= 0x1p-50 * (fabs(left) + fabs(right)))
    return ch_compare_doubles(left, right);
  ch_exact_sum sum = {{0}};
  ch_add_product(&sum, ch_subtract_exactly(b[u], a[u]), ch_subtract_exactly(c[v], a[v]));
  ch_add_product(&sum, ch_subtract_exactly(a[v], b[v]), ch_subtract_exactly(c[u], a[u]));
  return ch_compute_sum_sign(&sum);
}

CH_NOINLINE void ch_add_triple_product(ch_exact_sum *sum, ch_double_pair a, ch_double_pair b,
                                       ch_double_pair c) {
  for (int i = 0; i < 4; i++) {
    ch_double_pair product = ch_multiply_exactly(a.parts[i >> 1], b.parts[i & 1]);
    if (product.parts[0] != 0) ch_add_product(sum, product, c);
  }
}

// 1 if `point` is on the side of the triangle's normal, -1 if on the other, and 0 if in its plane.
CH_NOINLINE int ch_orient_3d(const ch_triangle *triangle, const double *point) {
  const double *a = triangle->vertices[0], *b = triangle->vertices[1], *c = triangle->vertices[2];
  ch_exact_sum sum = {{0}};
  for (int axis = 0; axis < 3; axis++) {
    int u = (axis + 1) % 3, v = (axis + 2) % 3;
    ch_double_pair offset = ch_subtract_exactly(point[axis], a[axis]);
    ch_add_triple_product(&sum, ch_subtract_exactly(b[u], a[u]), ch_subtract_exactly(c[v], a[v]),
                          offset);
    ch_add_triple_product(&sum, ch_subtract_exactly(a[v], b[v]), ch_subtract_exactly(c[u], a[u]),
                          offset);
  }
  return ch_compute_sum_sign(&sum);
}

// Writes the corner of `cell` that is furthest along a direction with the given signs. Returns the
// min orientation of that corner for the cell to reach a closed half-space: 1 if the corner is on
// an upper face, which the cell excludes, and otherwise 0.
CH_INLINE int ch_find_extreme_corner(double *corner, const int32_t *cell, const int *signs) {
  for (int axis = 0; axis < 3; axis++) corner[axis] = (double)cell[axis] + (signs[axis] > 0);
  return signs[0] > 0 || signs[1] > 0 || signs[2] > 0;
}

// The separating-axis test, for a cell that overlaps the triangle's bounding box.
CH_NOINLINE bool ch_overlaps_cell(const ch_triangle *triangle, const int32_t *cell) {
  int normal_signs[3];
  double corner[3];
  for (int axis = 0; axis < 3; axis++) {
    normal_signs[axis] =
        ch_orient_2d(triangle->vertices[0], triangle->vertices[1], triangle->vertices[2], axis);
    int u = (axis + 1) % 3, v = (axis + 2) % 3, winding = normal_signs[axis] < 0 ? -1 : 1;
    for (int edge = 0; edge < 3; edge++) {
      const double *a = triangle->vertices[edge], *b = triangle->vertices[(edge + 1) % 3];
      int inward_signs[3] = {0, 0, 0};
      inward_signs[u] = winding * ch_compare_doubles(a[v], b[v]);
      inward_signs[v] = winding * ch_compare_doubles(b[u], a[u]);
      if (!inward_signs[u] || !inward_signs[v]) continue;
      int min_orientation = ch_find_extreme_corner(corner, cell, inward_signs);
      if (winding * ch_orient_2d(a, b, corner, axis) < min_orientation) return false;
    }
  }
  for (int side = -1; side <= 1; side += 2) {
    int signs[3] = {side * normal_signs[0], side * normal_signs[1], side * normal_signs[2]};
    int min_orientation = ch_find_extreme_corner(corner, cell, signs);
    if (side * ch_orient_3d(triangle, corner) < min_orientation) return false;
  }
  return true;
}

#endif
