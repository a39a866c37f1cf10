// Neighbour lookups. A kernel's offsets are divided into windows: boxes of the last three axes that
// overlap at most 4 x 3 x 3 bricks. A query probes each brick that it needs in a window once, and
// reads all the window's offsets from those.
#ifndef CUHASH_KERNELS_VOXELS_WINDOW_H
#define CUHASH_KERNELS_VOXELS_WINDOW_H

#include "cuhash.h"
#include "kernels/runtime/target.h"
#include "kernels/table/lookup.h"

enum { CH_WINDOW_OFFSETS = 343, CH_WINDOW_BRICKS = 36 };

// The key axis for window axis 0, 1 or 2; negative where keys have fewer than three axes.
CH_HOST_DEVICE int ch_get_window_axis(int dims, int window_axis) { return dims - 3 + window_axis; }

CH_HOST_DEVICE int ch_get_window_shift(int dims, int window_axis) {
  return ch_get_brick_shift(dims, ch_get_window_axis(dims, window_axis));
}

// An offset: its index in the kernel, and its distance from the window's corner.
typedef struct ch_window_entry {
  uint32_t offset_index : 16, x : 4, y : 4, z : 8;
} ch_window_entry;

CH_HOST_DEVICE uint32_t ch_get_entry_steps(ch_window_entry entry, int window_axis) {
  return window_axis == 0 ? entry.x : window_axis == 1 ? entry.y : entry.z;
}

// Passed as a CUDA kernel argument, so that nothing is allocated. It must stay below 4 KB.
typedef struct ch_neighbors_job {
  ch_view view;
  const int32_t *coords;
  int32_t *out;
  int64_t count;
  int base, entry_count;
  bool transposed;
  uint32_t brick_counts[3];  // per window axis
  uint64_t brick_masks[32];  // by the corner's cell: a bit for each brick that holds an entry
  int32_t corner[CUHASH_MAX_DIMS], stride[CUHASH_MAX_DIMS];  // the corner is an offset
  ch_window_entry entries[CH_WINDOW_OFFSETS];
} ch_neighbors_job;

CH_HOST_DEVICE uint32_t ch_get_window_brick_index(const ch_neighbors_job *job, uint32_t x,
                                                  uint32_t y, uint32_t z) {
  return (x * job->brick_counts[1] + y) * job->brick_counts[2] + z;
}

// Applies an offset to a coordinate. Clears `is_exact` if a transposed result is not an integer.
// Doubles divide these exactly, and faster than 64-bit integers.
CH_INLINE int64_t ch_apply_offset(int32_t coordinate, int32_t offset, int32_t stride,
                                  bool transposed, bool *is_exact) {
  if (!transposed) return (int64_t)coordinate * stride + offset;
  double quotient = ((double)coordinate - offset) / stride;
  *is_exact &= floor(quotient) * stride == (double)coordinate - offset;
  return (int64_t)quotient;
}

// A window's corner for one query.
typedef struct ch_corner {
  ch_hash hash;  // of the axes before the last three
  int32_t brick[3];
  uint32_t cell;
  bool is_reachable;
} ch_corner;

CH_INLINE ch_corner ch_locate_corner(const ch_codec *codec, ch_key_format form,
                                     const int32_t *offset, const int32_t *stride, bool transposed,
                                     const int32_t *key) {
  const int64_t limit = (1LL << 31) + 1024;  // no entry's offset brings this back into int32
  ch_corner corner = {ch_split_hash(codec->seed), {0, 0, 0}, 0, true};
  for (int axis = 0; axis < form.dims - 3; axis++) {
    int64_t coordinate =
        ch_apply_offset(key[axis], offset[axis], stride[axis], transposed, &corner.is_reachable);
    corner.is_reachable &= (coordinate == (int32_t)coordinate) &
                           ch_is_brick_in_box(codec, form, axis, (int32_t)coordinate);
    corner.hash = ch_add_to_hash(codec, form, corner.hash, axis, (int32_t)coordinate);
  }
  CH_UNROLL for (int window_axis = 0; window_axis < 3; window_axis++) {
    int axis = ch_get_window_axis(form.dims, window_axis),
        shift = ch_get_window_shift(form.dims, window_axis);
    if (axis < 0) continue;
    int64_t coordinate =
        ch_apply_offset(key[axis], offset[axis], stride[axis], transposed, &corner.is_reachable);
    coordinate = ch_min(ch_max(coordinate, -limit), limit);
    corner.brick[window_axis] = (int32_t)(coordinate >> shift);
    corner.cell = ch_add_to_cell(corner.cell, (int32_t)coordinate, shift);
  }
  return corner;
}

CH_INLINE ch_corner ch_get_window_corner(const ch_neighbors_job *job, ch_key_format form,
                                         bool transposed, const int32_t *key) {
  return ch_locate_corner(&job->view.codec, form, job->corner, job->stride, transposed, key);
}

// The hash of the brick at (x, y, z) from the corner's. Clears `is_inside` if it is outside the
// box.
CH_INLINE ch_hash ch_hash_window_brick_halves(const ch_codec *codec, ch_key_format form,
                                              const ch_corner *corner, uint32_t x, uint32_t y,
                                              uint32_t z, bool *is_inside) {
  ch_hash hash = corner->hash;
  CH_UNROLL for (int window_axis = 0; window_axis < 3; window_axis++) {
    int axis = ch_get_window_axis(form.dims, window_axis);
    if (axis < 0) continue;
    int32_t brick = corner->brick[window_axis] + (int32_t)(window_axis == 0   ? x
                                                           : window_axis == 1 ? y
                                                                              : z);
    *is_inside &= ch_is_brick_in_box(codec, form, axis, brick);
    hash = ch_add_to_hash(codec, form, hash, axis, brick);
  }
  return ch_finish_hash(form, hash);
}

CH_INLINE uint64_t ch_hash_window_brick(const ch_codec *codec, ch_key_format form,
                                        const ch_corner *corner, uint32_t x, uint32_t y, uint32_t z,
                                        bool *is_inside) {
  return ch_join_hash(ch_hash_window_brick_halves(codec, form, corner, x, y, z, is_inside));
}

// An entry's position: its brick relative to the corner's, and its cell in that brick.
typedef struct ch_window_position {
  uint32_t brick_delta[3], cell;
} ch_window_position;

CH_HOST_DEVICE ch_window_position ch_get_window_position(int dims, uint32_t corner_cell,
                                                         ch_window_entry entry) {
  ch_window_position position = {{0, 0, 0}, 0};
  int bit_offset = 0;
  for (int window_axis = 2; window_axis >= 0; window_axis--) {
    int shift = ch_get_window_shift(dims, window_axis);
    uint32_t cell_mask = (1U << shift) - 1;
    uint32_t steps =
        (corner_cell >> bit_offset & cell_mask) + ch_get_entry_steps(entry, window_axis);
    position.brick_delta[window_axis] = steps >> shift;
    position.cell |= (steps & cell_mask) << bit_offset;
    bit_offset += shift;
  }
  return position;
}

// The cell's bit in its brick's mask, which a wide brick shuffles.
CH_INLINE uint32_t ch_get_cell_bit(const ch_codec *codec, ch_key_format form,
                                   const ch_corner *corner, ch_window_position position) {
  if (!form.wide) return position.cell;
  bool is_inside = true;
  return position.cell ^ ch_get_cell(ch_hash_window_brick(
                             codec, form, corner, position.brick_delta[0], position.brick_delta[1],
                             position.brick_delta[2], &is_inside));
}

// The row of a wide table's hit, if it is the neighbour's, or -1.
CH_INLINE int32_t ch_verify_neighbor(const ch_neighbors_job *job, ch_key_format form,
                                     const int32_t *key, ch_window_entry entry, int32_t position) {
  if (position < 0) return -1;
  const int32_t *stored_key = job->view.coords + (int64_t)position * form.dims;
  bool is_equal = true;
  for (int axis = 0; axis < form.dims; axis++) {
    int window_axis = axis - ch_get_window_axis(form.dims, 0);
    int64_t coordinate = ch_apply_offset(key[axis], job->corner[axis], job->stride[axis],
                                         job->transposed, &is_equal);
    is_equal &= stored_key[axis] ==
                coordinate + (window_axis < 0 ? 0 : ch_get_entry_steps(entry, window_axis));
  }
  return is_equal ? ch_get_wide_row(&job->view, position) : -1;
}

// Needs at least one query.
CH_DECLARE_KERNEL(ch_query_window, const ch_neighbors_job *job);

// A window of 3 x 3 x 3 cells that is not transposed, for narrow keys of 3 or 4 axes. Its 27
// offsets have consecutive rows of the map from `out` on, so it needs no entries and no planning.
typedef struct ch_cube_job {
  ch_view view;
  const int32_t *coords;
  int32_t *out;
  int64_t count;
  int base;
  int32_t corner[CH_MAX_INLINE_AXES], stride[CH_MAX_INLINE_AXES];
} ch_cube_job;

CH_HOST_DEVICE bool ch_is_cube_key_format(const ch_codec *codec) {
  return !codec->wide && (codec->dims == 3 || codec->dims == 4);
}

// Only for a GPU's call, with at least one query.
CH_KERNEL_LINKAGE __attribute__((weak)) void ch_query_cube_cuda(ch_call *call,
                                                                const ch_cube_job *job);

#endif
