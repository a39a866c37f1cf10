// Finds the first key that each ray enters. An item is a ray.
//
// Level 0 is the table, and each further level is a table of its keys shifted right. A ray probes
// once per brick and steps through the brick's mask. It ascends a level after an empty brick, and
// descends at an occupied cell. The levels may hold extra keys, which change no result.
#ifndef CUHASH_KERNELS_GEOMETRY_CAST_H
#define CUHASH_KERNELS_GEOMETRY_CAST_H

#include "kernels/geometry/ray.h"
#include "kernels/table/jobs.h"

enum { CH_MAX_RAY_LEVELS = 10 };

// 0, 2, 4, 6, 8, 12 ... 28. Sparser levels above 8 save memory where keys are scattered.
CH_HOST_DEVICE int ch_get_level_shift(int level) { return level <= 4 ? 2 * level : 4 * level - 8; }

typedef struct ch_cast_rays_job {
  int32_t *rows, *normals;
  double *distances;
  ch_ray_vectors origins, directions;
  int64_t ray_count;
  ch_ray_grid grid;
  // A direction times `axis_scales` is in cells, if distances are in units of `min_size`.
  double axis_scales[CH_MAX_RAY_DIMS], min_size;
  double max_distance;
  int base;
  uint64_t *error_index;  // of an origin beyond CH_MAX_RAY_POSITION
  ch_box box;             // contains every key
  int level_count;        // 0 if there is no key
  ch_view levels[CH_MAX_RAY_LEVELS];
} ch_cast_rays_job;

typedef struct ch_ray_cursor {
  int64_t cell[CH_MAX_RAY_DIMS];  // mirrored, at the current level
  ch_crossing crossing;           // the last one
  ch_crossing end;                // the first that is out of range
} ch_ray_cursor;

// Moves `cursor` to the ray's first cell in `box`. Returns false if it has none.
CH_INLINE bool ch_clip_ray(ch_ray_cursor *cursor, const ch_ray *ray, const ch_box *box, int dims) {
  int64_t high[CH_MAX_RAY_DIMS];
  CH_FOR_EACH_AXIS (axis, dims) {
    int64_t a = box->low[axis] ^ ray->mirror[axis], b = box->high[axis] ^ ray->mirror[axis];
    int64_t low = ch_min(a, b);
    high[axis] = ch_max(a, b);
    if (ray->start[axis] > high[axis]) return false;
    ch_crossing entry = ray->start[axis] < low ? ch_get_crossing(ray, axis, low, 0) : 0;
    cursor->crossing = entry > cursor->crossing ? entry : cursor->crossing;
    cursor->end = ch_min_crossing(cursor->end, ch_get_crossing(ray, axis, high[axis] + 1, 0));
    cursor->cell[axis] = ray->start[axis];
  }
  if (!cursor->crossing) return true;
  if (cursor->crossing >= cursor->end) return false;
  CH_FOR_EACH_AXIS (axis, dims)
    cursor->cell[axis] = ch_locate_cell(ray, axis, cursor->crossing, 0, INT32_MIN, high[axis]);
  return true;
}

CH_INLINE uint32_t ch_get_cell_in_brick(const int64_t *cell, int dims) {
  uint32_t index = 0;
  CH_FOR_EACH_AXIS (axis, dims)
    index = ch_add_to_cell(index, (int32_t)cell[axis], ch_get_brick_shift(dims, axis));
  return index;
}

// Steps to the next cell, and returns whether that is in the same brick. `next` has each axis's
// next crossing.
CH_INLINE bool ch_step_in_brick(ch_ray_cursor *cursor, ch_crossing *next, const ch_ray *ray,
                                int shift, int dims) {
  int64_t brick_change = 0;
  cursor->crossing = CH_NO_CROSSING;
  CH_FOR_EACH_AXIS (axis, dims) cursor->crossing = ch_min_crossing(cursor->crossing, next[axis]);
  CH_FOR_EACH_AXIS (axis, dims) {
    int64_t cell = cursor->cell[axis] + (next[axis] == cursor->crossing);
    brick_change |= (cell ^ cursor->cell[axis]) >> ch_get_brick_shift(dims, axis);
    cursor->cell[axis] = cell;
    next[axis] = ch_get_crossing(ray, axis, cell + 1, shift);
  }
  return !brick_change;
}

CH_INLINE void ch_get_cursor_key(int32_t *key, const ch_ray_cursor *cursor, const ch_ray *ray,
                                 int dims) {
  CH_FOR_EACH_AXIS (axis, dims) key[axis] = (int32_t)cursor->cell[axis] ^ ray->mirror[axis];
}

// Returns the zero-based row of the first key from `cursor` on, and leaves `cursor` there; or -1.
CH_INLINE int32_t ch_find_first_key(const ch_cast_rays_job *job, ch_ray_cursor *cursor,
                                    const ch_ray *ray, int dims) {
  for (int level = 0;;) {
    const ch_view *view = job->levels + level;
    ch_key_format format = {dims, view->codec.wide};
    int shift = ch_get_level_shift(level);
    int32_t key[CH_MAX_RAY_DIMS];
    ch_crossing next[CH_MAX_RAY_DIMS];
    ch_get_cursor_key(key, cursor, ray, dims);
    uint64_t code = ch_encode_key(&view->codec, format, key);
    ch_brick brick = {0, 0};
    if (ch_is_key_in_box(&view->codec, format, key)) brick = ch_find_brick(&view->layout, code);
    // Mirroring and a wide table's permutation are both an XOR of the index in the brick.
    uint32_t permutation = ch_get_cell(code) ^ ch_get_cell_in_brick(cursor->cell, dims);
    CH_FOR_EACH_AXIS (axis, dims)
      next[axis] = ch_get_crossing(ray, axis, cursor->cell[axis] + 1, shift);
    bool is_occupied;
    do {
      uint32_t bit = ch_get_cell_in_brick(cursor->cell, dims) ^ permutation;
      is_occupied = brick.mask >> bit & 1;
      if (is_occupied) {
        if (level) break;
        int32_t row = ch_get_cell_row(&view->layout, brick, bit);
        ch_get_cursor_key(key, cursor, ray, dims);
        if (format.wide) row = ch_verify_key(view, format, key, row);
        if (row >= 0) return row;
        is_occupied = false;
      }
    } while (ch_step_in_brick(cursor, next, ray, shift, dims) && cursor->crossing < cursor->end);
    if (is_occupied) {
      int finer_shift = ch_get_level_shift(--level);
      int64_t ratio = (int64_t)1 << (shift - finer_shift);
      CH_FOR_EACH_AXIS (axis, dims) {
        int64_t low = cursor->cell[axis] * ratio;
        cursor->cell[axis] =
            ch_locate_cell(ray, axis, cursor->crossing, finer_shift, low, low + ratio - 1);
      }
    } else if (cursor->crossing >= cursor->end) {
      return -1;
    } else if (!brick.mask && level + 1 < job->level_count) {
      level++;
      CH_FOR_EACH_AXIS (axis, dims) cursor->cell[axis] >>= ch_get_level_shift(level) - shift;
    }
  }
}

// Through an edge or a corner, the face entered is that of the first axis.
CH_INLINE void ch_store_normal(int32_t *normal, const ch_ray_cursor *cursor, const ch_ray *ray,
                               int dims) {
  bool has_face = false;
  CH_FOR_EACH_AXIS (axis, dims) {
    bool is_entered = (cursor->cell[axis] > ray->start[axis]) & !has_face &
                      (ch_get_crossing(ray, axis, cursor->cell[axis], 0) == cursor->crossing);
    normal[axis] = -(int32_t)is_entered * (ray->mirror[axis] | 1);
    has_face |= is_entered;
  }
}

CH_INLINE void ch_cast_ray(const ch_cast_rays_job *job, int64_t index, int dims) {
  double position[CH_MAX_RAY_DIMS], velocity[CH_MAX_RAY_DIMS], squared_length = 0;
  job->rows[index] = job->base - 1;
  job->distances[index] = INFINITY;
  CH_FOR_EACH_AXIS (axis, dims) job->normals[index * dims + axis] = 0;
  if (!ch_load_ray_vector(position, job->origins, index, dims) ||
      !ch_load_ray_vector(velocity, job->directions, index, dims) ||
      !ch_rescale_vector(velocity, dims)) {
    return;
  }
  ch_convert_to_cells(position, &job->grid, dims);
  CH_FOR_EACH_AXIS (axis, dims) {
    if (!(fabs(position[axis]) <= CH_MAX_RAY_POSITION)) {
      ch_atomic_min(job->error_index, (uint64_t)index);
      return;
    }
    squared_length += velocity[axis] * velocity[axis];
    velocity[axis] *= job->axis_scales[axis];
  }
  ch_ray ray;
  ch_init_ray(&ray, position, velocity, dims);
  double cells_per_time = sqrt(squared_length) / ray.time_scale;
  // The margin leaves the decision at `max_distance` to the distance that is returned.
  double max_time = job->max_distance / job->min_size / cells_per_time * (1 + 0x1p-40);
  ch_ray_cursor cursor = {{0, 0, 0}, 0, ch_make_crossing(max_time, true) + 1};
  if (!job->level_count || !ch_clip_ray(&cursor, &ray, &job->box, dims)) return;
  int32_t row = ch_find_first_key(job, &cursor, &ray, dims);
  double distance = ch_get_crossing_time(cursor.crossing) * cells_per_time * job->min_size;
  if (row < 0 || distance > job->max_distance) return;
  job->rows[index] = row + job->base;
  job->distances[index] = distance;
  ch_store_normal(job->normals + index * dims, &cursor, &ray, dims);
}

CH_INLINE void ch_cast_rays_run(const ch_cast_rays_job *job, ch_run run) {
  if (job->grid.dims == 3) {
    CH_FOR_EACH_RAY (index, run, job->ray_count) ch_cast_ray(job, index, 3);
  } else {
    CH_FOR_EACH_RAY (index, run, job->ray_count) ch_cast_ray(job, index, 2);
  }
}
CH_DECLARE_ELEMENTWISE(cast_rays);

#endif
