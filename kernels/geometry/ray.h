// The order in which a ray crosses cell boundaries.
//
// Axes on which the ray descends are mirrored, so cell `c` becomes `~c` and every step is +1. Each
// crossing time is computed from its boundary, so it does not depend on the steps before it.
#ifndef CUHASH_KERNELS_GEOMETRY_RAY_H
#define CUHASH_KERNELS_GEOMETRY_RAY_H

#include "kernels/array/elements.h"

enum { CH_MAX_RAY_DIMS = 3 };

// Up to this many cells from the grid's origin, a rounding error is far below one cell.
#define CH_MAX_RAY_POSITION 0x1p47

#define CH_FOR_EACH_AXIS(axis, dims) CH_UNROLL for (int axis = 0; axis < (dims); axis++)

// A ray takes thousands of cycles, so a GPU thread has one. Kernels are launched as planes of
// CH_RAYS_PER_PLANE items, which is one run on the CPU.
enum { CH_RAYS_PER_PLANE = 256 };
#define CH_LAUNCH_RAYS(call, name, job, count) \
  CH_LAUNCH_PLANES(call, name, job, CH_RAYS_PER_PLANE, ch_ceil_div(count, CH_RAYS_PER_PLANE))
#define CH_FOR_EACH_RAY(index, run, ray_count)                        \
  for (int64_t index = (run).plane * CH_RAYS_PER_PLANE + (run).first, \
               end_index = ch_min(index + (run).count, ray_count);    \
       index < end_index; index++)

typedef struct ch_ray_grid {
  double size[CH_MAX_RAY_DIMS], origin[CH_MAX_RAY_DIMS];
  int dims;  // 2 or 3
} ch_ray_grid;

// N x D f32 or f64. A `row_stride` of 0 repeats one row.
typedef struct ch_ray_vectors {
  ch_elements elements;
  int64_t row_stride;
} ch_ray_vectors;

// Returns whether the vector is finite.
CH_INLINE bool ch_load_ray_vector(double *vector, ch_ray_vectors input, int64_t row, int dims) {
  bool is_finite = true;
  CH_FOR_EACH_AXIS (axis, dims) {
    int64_t index = row * input.row_stride + axis;
    vector[axis] = input.elements.dtype == CUHASH_F32
                       ? ((const float *)input.elements.data)[index]
                       : ((const double *)input.elements.data)[index];
    is_finite &= fabs(vector[axis]) < INFINITY;
  }
  return is_finite;
}

// Converts a point to units of cells, with the rounding of cuhash_quantize.
CH_INLINE void ch_convert_to_cells(double *point, const ch_ray_grid *grid, int dims) {
  CH_FOR_EACH_AXIS (axis, dims) point[axis] = (point[axis] - grid->origin[axis]) / grid->size[axis];
}

// A crossing's time and then its phase, as an integer that orders crossings. Cells are half-open,
// so at equal times the ascending axes cross first, and the mirrored ones after them. Equal
// crossings are simultaneous. The ray's start is 0.
typedef uint64_t ch_crossing;
#define CH_NO_CROSSING UINT64_MAX

// `time` must not be negative.
CH_INLINE ch_crossing ch_make_crossing(double time, bool is_mirrored) {
  uint64_t bits;
  memcpy(&bits, &time, sizeof bits);
  return bits << 1 | is_mirrored;
}

CH_INLINE double ch_get_crossing_time(ch_crossing crossing) {
  double time;
  crossing >>= 1;
  memcpy(&time, &crossing, sizeof time);
  return time;
}

CH_INLINE ch_crossing ch_min_crossing(ch_crossing a, ch_crossing b) { return a < b ? a : b; }

// All members are in mirrored cell coordinates.
typedef struct ch_ray {
  double position[CH_MAX_RAY_DIMS];
  // The time per cell, and its inverse. A period is the product of the other axes' speeds. Unlike a
  // reciprocal that is exact for small integers, so a ray through an edge has equal crossings.
  double period[CH_MAX_RAY_DIMS], rate[CH_MAX_RAY_DIMS];
  double time_scale;  // the time in which the ray advances by its velocity
  int64_t start[CH_MAX_RAY_DIMS];
  int32_t mirror[CH_MAX_RAY_DIMS];  // -1 or 0, to XOR with a cell
} ch_ray;

// Rescales `vector` if a product of its components could overflow or underflow. Returns false if it
// is zero.
CH_INLINE bool ch_rescale_vector(double *vector, int dims) {
  double max = 0;
  CH_FOR_EACH_AXIS (axis, dims) max = fabs(vector[axis]) > max ? fabs(vector[axis]) : max;
  if (max > 0x1p60 || (max < 0x1p-60 && max > 0)) {
    CH_FOR_EACH_AXIS (axis, dims) vector[axis] /= max;
  }
  return max > 0;
}

CH_INLINE void ch_init_ray(ch_ray *ray, const double *position, const double *velocity, int dims) {
  const double min_speed = 0x1p-300;  // keeps the product of three speeds a normal number
  double speed[CH_MAX_RAY_DIMS] = {1, 1, 1};
  CH_FOR_EACH_AXIS (axis, dims) {
    if (velocity[axis] != 0)
      speed[axis] = fabs(velocity[axis]) > min_speed ? fabs(velocity[axis]) : min_speed;
  }
  ray->time_scale = speed[0] * speed[1] * speed[2];
  double inverse_scale = 1 / ray->time_scale;
  CH_FOR_EACH_AXIS (axis, dims) {
    bool is_moving = velocity[axis] != 0;
    ray->mirror[axis] = -(int32_t)(velocity[axis] < 0);
    ray->position[axis] = position[axis] * (ray->mirror[axis] | 1);
    ray->start[axis] = (int64_t)floor(position[axis]) ^ ray->mirror[axis];
    ray->period[axis] = is_moving ? speed[(axis + 1) % 3] * speed[(axis + 2) % 3] : INFINITY;
    ray->rate[axis] = is_moving ? speed[axis] * inverse_scale : 0;
  }
}

CH_INLINE ch_crossing ch_get_boundary_crossing(const ch_ray *ray, int axis, double boundary) {
  return ch_make_crossing((boundary - ray->position[axis]) * ray->period[axis], ray->mirror[axis]);
}

// The crossing into `cell` on `axis`, among cells of 2^shift grid cells. The result is meaningful
// only for a cell after the ray's start.
CH_INLINE ch_crossing ch_get_crossing(const ch_ray *ray, int axis, int64_t cell, int shift) {
  return ch_get_boundary_crossing(ray, axis, (double)(int64_t)((uint64_t)cell << shift));
}

// The ray's cell on `axis` just after `crossing`, clamped to the range from `low` to `high`.
CH_INLINE int64_t ch_locate_cell(const ch_ray *ray, int axis, ch_crossing crossing, int shift,
                                 int64_t low, int64_t high) {
  double estimate = ray->position[axis] + ch_get_crossing_time(crossing) * ray->rate[axis];
  low = ch_max(low, ray->start[axis] >> shift);
  // The estimate is at most one cell off, which the crossings themselves correct.
  int64_t cell = ch_min(ch_max((int64_t)floor(estimate) >> shift, low), high);
  return cell + ((cell < high) & (ch_get_crossing(ray, axis, cell + 1, shift) <= crossing)) -
         ((cell > low) & (ch_get_crossing(ray, axis, cell, shift) > crossing));
}

#endif
