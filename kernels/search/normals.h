// Fits a plane to each point's neighbours. The eigenvectors of their covariance come from Jacobi
// rotations, which use only correctly rounded operations, so every device computes the same bits.
#ifndef CUHASH_KERNELS_SEARCH_NORMALS_H
#define CUHASH_KERNELS_SEARCH_NORMALS_H

#include "kernels/search/tree.h"

enum { CH_MIN_NORMAL_NEIGHBORS = 3, CH_JACOBI_SWEEP_COUNT = 5 };

// An item is an entry of `rows`, and its `k` entries of `neighbors`, with base 0.
typedef struct ch_fit_normals_job {
  void *normals, *curvatures;  // by row, in the points' type
  ch_point_matrix points;
  const uint32_t *rows;
  const int32_t *neighbors;
  int64_t k;
  double viewpoint[3];
  bool has_viewpoint;
} ch_fit_normals_job;

// A symmetric 3 x 3 matrix per lane, and the rotation applied to it so far. `off_diagonal[i]` is
// the entry of the two axes other than i, and `vectors[i]` belongs to `diagonal[i]`.
typedef struct ch_eigen_lanes {
  double diagonal[3][CH_LANE_COUNT], off_diagonal[3][CH_LANE_COUNT], vectors[3][3][CH_LANE_COUNT];
} ch_eigen_lanes;

// Sets the lane to the neighbours' covariance, scaled to a trace of 1, and returns their count.
// Coordinates are relative to the point, which keeps their precision far from the origin.
CH_INLINE int64_t ch_compute_covariance(ch_eigen_lanes *lanes, int lane,
                                        const ch_fit_normals_job *job, int64_t item) {
  const int32_t *neighbors = job->neighbors + item * job->k;
  double center[3], sums[3] = {0, 0, 0}, squares[3] = {0, 0, 0}, products[3] = {0, 0, 0};
  ch_load_point(&job->points, job->rows[item], center);
  int64_t count = 0;
  for (; count < job->k && neighbors[count] >= 0; count++) {
    double offset[3];
    ch_load_point(&job->points, neighbors[count], offset);
    CH_UNROLL for (int i = 0; i < 3; i++) offset[i] -= center[i];
    CH_UNROLL for (int i = 0; i < 3; i++) {
      sums[i] += offset[i];
      squares[i] += offset[i] * offset[i];
      products[i] += offset[(i + 1) % 3] * offset[(i + 2) % 3];
    }
  }
  CH_UNROLL for (int i = 0; i < 3; i++) squares[i] = squares[i] * (double)count - sums[i] * sums[i];
  double trace = squares[0] + squares[1] + squares[2], scale = trace > 1e-300 ? 1 / trace : 0;
  CH_UNROLL for (int i = 0; i < 3; i++) {
    lanes->diagonal[i][lane] = squares[i] * scale;
    lanes->off_diagonal[i][lane] =
        (products[i] * (double)count - sums[(i + 1) % 3] * sums[(i + 2) % 3]) * scale;
    CH_UNROLL for (int j = 0; j < 3; j++) lanes->vectors[i][j][lane] = i == j;
  }
  return count;
}

CH_INLINE void ch_rotate_pair(double *a, double *b, double cosine, double sine) {
  double rotated = cosine * *a - sine * *b;
  *b = sine * *a + cosine * *b;
  *a = rotated;
}

// Rotates about `axis` so that its off-diagonal entry becomes zero. Negligible entries are dropped
// before they become subnormal, which is slow.
CH_INLINE void ch_apply_jacobi_rotation(ch_eigen_lanes *lanes, ch_run run, int axis) {
  int p = (axis + 1) % 3, q = (axis + 2) % 3;
  CH_FOR_EACH_LANE (lane, run) {
    double entry = lanes->off_diagonal[axis][lane];
    entry = fabs(entry) > 1e-30 ? entry : 0;
    double gap = (lanes->diagonal[q][lane] - lanes->diagonal[p][lane]) / 2;
    double tangent = entry / (gap + copysign(sqrt(gap * gap + entry * entry + 1e-200), gap));
    double cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine;
    lanes->diagonal[p][lane] -= tangent * entry;
    lanes->diagonal[q][lane] += tangent * entry;
    lanes->off_diagonal[axis][lane] = 0;
    ch_rotate_pair(&lanes->off_diagonal[q][lane], &lanes->off_diagonal[p][lane], cosine, sine);
    CH_UNROLL for (int i = 0; i < 3; i++)
        ch_rotate_pair(&lanes->vectors[p][i][lane], &lanes->vectors[q][i][lane], cosine, sine);
  }
}

// Negative if `normal` must be reversed. If the viewpoint does not decide, the last component that
// is not zero does.
CH_INLINE double ch_get_orientation(const ch_fit_normals_job *job, uint32_t row,
                                    const double normal[3]) {
  double point[3], product = 0;
  if (job->has_viewpoint) {
    ch_load_point(&job->points, row, point);
    CH_UNROLL for (int i = 0; i < 3; i++) product += (job->viewpoint[i] - point[i]) * normal[i];
  }
  CH_UNROLL for (int i = 2; i >= 0; i--) product = product == 0 ? normal[i] : product;
  return product;
}

// A conversion between float types need not keep a NaN's bits, so each type stores its own.
CH_INLINE void ch_store_float_or_nan(void *array, bool is_f64, int64_t index, double value,
                                     bool is_defined) {
  if (is_defined || is_f64) {
    ch_store_float(array, is_f64, index, is_defined ? value : (double)NAN);
  } else {
    ((float *)array)[index] = NAN;
  }
}

CH_INLINE void ch_store_normal(const ch_fit_normals_job *job, uint32_t row,
                               const ch_eigen_lanes *lanes, int lane, bool is_defined) {
  int dims = job->points.dims;
  double normal[3] = {0, 0, 0}, variance = HUGE_VAL;
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    if (axis >= dims || !(lanes->diagonal[axis][lane] <= variance)) continue;
    variance = lanes->diagonal[axis][lane];
    CH_UNROLL for (int i = 0; i < 3; i++) normal[i] = lanes->vectors[axis][i][lane];
  }
  is_defined = is_defined && variance < HUGE_VAL;
  bool is_reversed = ch_get_orientation(job, row, normal) < 0;
  CH_UNROLL for (int i = 0; i < 3; i++) {
    if (i >= dims) continue;
    // Adding to 0 turns -0 into +0.
    double component = is_reversed ? 0 - normal[i] : 0 + normal[i];
    ch_store_float_or_nan(job->normals, job->points.is_f64, (int64_t)row * dims + i, component,
                          is_defined);
  }
  variance = variance > 0 ? variance : 0;
  ch_store_float_or_nan(job->curvatures, job->points.is_f64, row, variance, is_defined);
}

CH_INLINE void ch_fit_normals_run(const ch_fit_normals_job *job, ch_run run) {
  ch_eigen_lanes lanes;
  bool is_defined[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) {
    is_defined[lane] = ch_compute_covariance(&lanes, lane, job, ch_get_item_index(run, lane)) >=
                       CH_MIN_NORMAL_NEIGHBORS;
  }
  for (int sweep = 0; sweep < CH_JACOBI_SWEEP_COUNT; sweep++) {
    ch_apply_jacobi_rotation(&lanes, run, 2);
    ch_apply_jacobi_rotation(&lanes, run, 1);
    ch_apply_jacobi_rotation(&lanes, run, 0);
  }
  CH_FOR_EACH_LANE (lane, run)
    ch_store_normal(job, job->rows[ch_get_item_index(run, lane)], &lanes, lane, is_defined[lane]);
}
CH_DECLARE_ELEMENTWISE(fit_normals);

#endif
