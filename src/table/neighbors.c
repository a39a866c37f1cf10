// Neighbour maps: divides a kernel into windows, and has the back end map each.
#include "kernels/array/random.h"
#include "kernels/voxels/window.h"
#include "src/table/table.h"

// Up to this many offsets are compared pairwise. More are first hashed by window.
enum { MAX_UNHASHED_OFFSETS = 512 };

typedef struct planner {
  const ch_stencil *stencil;
  int64_t min_steps[3];  // per window axis
  int32_t *next_in_bucket;
  uint64_t planned[CUHASH_MAX_OFFSETS / 64];
} planner;

// The displacement of the looked-up cell by `offset`, up to a constant. Transposed offsets share
// that constant only if they differ by a multiple of the stride.
static int64_t get_steps(const ch_stencil *stencil, int axis, int64_t offset) {
  return stencil->transposed ? -ch_floor_div(offset, stencil->stride[axis]) : offset;
}

// The max extent in cells that overlaps at most 4, 3 and 3 bricks, and gives at most
// CH_WINDOW_OFFSETS cells in all.
static int get_window_extent(int dims, int window_axis) {
  return dims >= 3 || window_axis < 2 ? 7 : 2 * (1 << ch_get_window_shift(dims, window_axis)) + 1;
}

// Two offsets share a window if they have equal window keys on every axis.
static int64_t get_window_key(const planner *self, int axis, int64_t offset) {
  const ch_stencil *stencil = self->stencil;
  int window_axis = axis - ch_get_window_axis(stencil->dims, 0);
  if (window_axis < 0) return offset;
  int64_t window = (get_steps(stencil, axis, offset) - self->min_steps[window_axis]) /
                   get_window_extent(stencil->dims, window_axis);
  if (!stencil->transposed) return window;
  int64_t stride = stencil->stride[axis];
  return window * stride + offset - ch_floor_div(offset, stride) * stride;
}

static bool is_same_window(const planner *self, int first, int second) {
  const ch_stencil *stencil = self->stencil;
  for (int axis = 0; axis < stencil->dims; axis++) {
    int64_t a = ch_get_stencil_offset(stencil, first, axis),
            b = ch_get_stencil_offset(stencil, second, axis);
    if (a != b && get_window_key(self, axis, a) != get_window_key(self, axis, b)) return false;
  }
  return true;
}

static bool is_planned(const planner *self, int offset_index) {
  return self->planned[offset_index / 64] >> offset_index % 64 & 1;
}

static void gather_entries(planner *self, ch_neighbors_job *job, int first) {
  job->entry_count = 0;
  for (int offset_index = first;
       offset_index < self->stencil->count && job->entry_count < CH_WINDOW_OFFSETS;
       offset_index = self->next_in_bucket ? self->next_in_bucket[offset_index]
                                           : offset_index + 1) {
    if (is_planned(self, offset_index) || !is_same_window(self, first, offset_index)) continue;
    self->planned[offset_index / 64] |= 1ULL << offset_index % 64;
    job->entries[job->entry_count++] = (ch_window_entry){.offset_index = (uint32_t)offset_index};
  }
}

// Sets the corner to the min of the entries on one axis, and each entry's distance from it.
static void init_window_axis(const ch_stencil *stencil, ch_neighbors_job *job, int window_axis) {
  int axis = ch_get_window_axis(stencil->dims, window_axis),
      shift = ch_get_window_shift(stencil->dims, window_axis);
  job->brick_counts[window_axis] = 1;
  if (axis < 0) return;
  int32_t offsets[CH_WINDOW_OFFSETS], *corner = job->corner + axis;
  for (int i = 0; i < job->entry_count; i++) {
    offsets[i] = ch_get_stencil_offset(stencil, job->entries[i].offset_index, axis);
    if (get_steps(stencil, axis, offsets[i]) < get_steps(stencil, axis, *corner))
      *corner = offsets[i];
  }
  for (int i = 0; i < job->entry_count; i++) {
    uint32_t distance =
        (uint32_t)(get_steps(stencil, axis, offsets[i]) - get_steps(stencil, axis, *corner));
    if (window_axis == 0) job->entries[i].x = distance;
    if (window_axis == 1) job->entries[i].y = distance;
    if (window_axis == 2) job->entries[i].z = distance;
    job->brick_counts[window_axis] =
        (uint32_t)ch_max(job->brick_counts[window_axis], ch_ceil_div(distance, 1 << shift) + 1);
  }
}

CH_INLINE void compute_brick_masks(ch_neighbors_job *job, int dims) {
  uint64_t brick_masks[CH_CELL_MASK + 1] = {};
  for (int i = 0; i < job->entry_count; i++) {
    for (uint32_t cell = 0; cell <= CH_CELL_MASK; cell++) {
      ch_window_position position = ch_get_window_position(dims, cell, job->entries[i]);
      brick_masks[cell] |=
          1ULL << ch_get_window_brick_index(job, position.brick_delta[0], position.brick_delta[1],
                                            position.brick_delta[2]);
    }
  }
  memcpy(job->brick_masks, brick_masks, sizeof brick_masks);
}

static void plan_window(planner *self, ch_neighbors_job *job, int first) {
  const ch_stencil *stencil = self->stencil;
  gather_entries(self, job, first);
  for (int axis = 0; axis < stencil->dims; axis++) {
    job->corner[axis] = ch_get_stencil_offset(stencil, first, axis);
    job->stride[axis] = stencil->stride[axis];
  }
  for (int window_axis = 0; window_axis < 3; window_axis++)
    init_window_axis(stencil, job, window_axis);
  if (stencil->dims >= 3) {
    compute_brick_masks(job, 3);
  } else {
    compute_brick_masks(job, stencil->dims);
  }
}

static void init_planner(planner *self, const ch_stencil *stencil) {
  self->stencil = stencil;
  self->next_in_bucket = nullptr;
  memset(self->planned, 0, (size_t)ch_ceil_div(stencil->count, 64) * sizeof *self->planned);
  for (int window_axis = 0; window_axis < 3; window_axis++) {
    int axis = ch_get_window_axis(stencil->dims, window_axis);
    self->min_steps[window_axis] = INT64_MAX;
    for (int offset_index = 0; axis >= 0 && offset_index < stencil->count; offset_index++) {
      self->min_steps[window_axis] =
          ch_min(self->min_steps[window_axis],
                 get_steps(stencil, axis, ch_get_stencil_offset(stencil, offset_index, axis)));
    }
  }
}

static void hash_offsets_by_window(ch_call *call, planner *self) {
  const ch_stencil *stencil = self->stencil;
  int count = stencil->count;
  self->next_in_bucket = ch_allocate_host_scratch(call, 2 * (int64_t)count, sizeof(int32_t));
  if (!self->next_in_bucket) return;
  int32_t *bucket_heads = self->next_in_bucket + count;
  for (int bucket = 0; bucket < count; bucket++) bucket_heads[bucket] = count;
  for (int offset_index = count - 1; offset_index >= 0; offset_index--) {
    uint64_t hash = CH_DEFAULT_SEED;
    for (int axis = 0; axis < stencil->dims; axis++) {
      int64_t window_key =
          get_window_key(self, axis, ch_get_stencil_offset(stencil, offset_index, axis));
      hash = ch_mix_splitmix64(hash + (uint64_t)window_key);
    }
    int32_t *head = bucket_heads + hash % (uint64_t)count;
    self->next_in_bucket[offset_index] = *head;
    *head = offset_index;
  }
}

// Whether the stencil is a single ch_cube_job.
static bool is_cube(const ch_stencil *stencil, const ch_codec *codec) {
  bool matches = stencil->count == 27 && !stencil->custom_offsets && !stencil->transposed &&
                 ch_is_cube_key_format(codec);
  for (int axis = stencil->dims - 3; matches && axis < stencil->dims; axis++)
    matches = stencil->size[axis] == 3 && stencil->dilation[axis] == 1;
  return matches;
}

static void map_cube_on_gpu(ch_call *call, ch_cube_job job, const ch_stencil *stencil) {
  for (int axis = 0; axis < stencil->dims; axis++) {
    job.corner[axis] = ch_get_stencil_offset(stencil, 0, axis);
    job.stride[axis] = stencil->stride[axis];
  }
  ch_query_cube_cuda(call, &job);
}

void ch_map_index_neighbors(ch_call *call, const ch_index *index, const cuhash_array *keys,
                            const ch_stencil *stencil, int32_t *out, int base) {
  if (!ch_is_ok(call) || ch_get_row_count(keys) == 0) return;
  if (index->key_count == 0) {
    ch_fill_bytes(call, out, base ? 0 : 0xff,
                  (size_t)(ch_get_row_count(keys) * stencil->count) * sizeof *out);
    return;
  }
  if (call->context->device != CUHASH_CPU && is_cube(stencil, &index->view.codec)) {
    map_cube_on_gpu(call, (ch_cube_job){index->view, keys->data, out, ch_get_row_count(keys), base},
                    stencil);
    return;
  }
  ch_neighbors_job job = {.view = index->view,
                          .coords = keys->data,
                          .out = out,
                          .count = ch_get_row_count(keys),
                          .base = base,
                          .transposed = stencil->transposed};
  planner plan;
  const cuhash_storage *mark = call->scratch;
  init_planner(&plan, stencil);
  if (stencil->count > MAX_UNHASHED_OFFSETS) hash_offsets_by_window(call, &plan);
  for (int offset_index = 0; offset_index < stencil->count && ch_is_ok(call); offset_index++) {
    if (is_planned(&plan, offset_index)) continue;
    plan_window(&plan, &job, offset_index);
    CH_DISPATCH(call, ch_query_window, &job);
  }
  ch_rewind_scratch(call, mark);
}
