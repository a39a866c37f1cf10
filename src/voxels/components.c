// Connected components: a union-find over the neighbour map, computed one chunk at a time.
#include "kernels/table/keys.h"
#include "kernels/voxels/adjacency.h"
#include "src/voxels/voxels.h"

// Map entries per chunk: enough to fill a CPU's cache, or to keep a GPU busy.
enum { CPU_CHUNK_SIZE = 1 << 19, GPU_CHUNK_SIZE = 1 << 25 };

// With this many offsets, measuring the keys' bounds is negligible beside the neighbour map.
enum { MIN_PRUNED_OFFSETS = 256 };

// Of each pair of opposite offsets, the one whose first non-zero component is negative; and the
// zero offset, which joins a duplicate key to its first row.
typedef struct half_neighborhood {
  int32_t *offsets, current[CUHASH_MAX_DIMS];
  int64_t count;
  int axis_count;
  bool is_constant[CUHASH_MAX_DIMS];  // all keys are equal on the axis, so no step along it hits
} half_neighborhood;

// NOLINTNEXTLINE(misc-no-recursion)
static void list_offsets(half_neighborhood *self, int first_axis, int remaining_steps) {
  if (self->count > CUHASH_MAX_OFFSETS) return;
  if (self->offsets) {
    memcpy(self->offsets + self->count * self->axis_count, self->current,
           (size_t)self->axis_count * sizeof(int32_t));
  }
  self->count++;
  for (int axis = first_axis; remaining_steps && axis < self->axis_count; axis++) {
    if (self->is_constant[axis]) continue;
    for (int step = -1; step <= (first_axis ? 1 : -1); step += 2) {
      self->current[axis] = step;
      list_offsets(self, axis + 1, remaining_steps - 1);
    }
    self->current[axis] = 0;
  }
}

// The spatial axes are the last `self->axes` columns of `keys`.
static void find_constant_axes(ch_call *call, half_neighborhood *self, const cuhash_array *keys) {
  cuhash_number min[CUHASH_MAX_DIMS] = {}, max[CUHASH_MAX_DIMS] = {};
  if (ch_get_row_count(keys) > 1)
    ch_run_step(call, cuhash_bounds(call->context, keys, min, max, call->error));
  int64_t first_axis = keys->shape[1] - self->axis_count;
  for (int axis = 0; axis < self->axis_count; axis++) {
    self->is_constant[axis] = min[first_axis + axis].integer == max[first_axis + axis].integer;
  }
}

static cuhash_array list_adjacent_offsets(ch_call *call, const cuhash_array *keys,
                                          cuhash_connectivity connectivity, int axis_count) {
  int max_steps = connectivity == CUHASH_CORNER ? axis_count : connectivity == CUHASH_EDGE ? 2 : 1;
  half_neighborhood half = {.axis_count = axis_count};
  list_offsets(&half, 0, max_steps);
  ch_require(call, half.count <= CUHASH_MAX_OFFSETS,
             "connectivity: in %d dimensions it needs more than %d offsets; use \"face\"",
             axis_count, CUHASH_MAX_OFFSETS);
  if (ch_is_ok(call) && half.count >= MIN_PRUNED_OFFSETS) {
    find_constant_axes(call, &half, keys);
    half.count = 0;
    list_offsets(&half, 0, max_steps);
  }
  cuhash_array offsets =
      ch_allocate_host_temporary(call, ch_make_matrix_shape(CUHASH_I32, half.count, axis_count));
  half.offsets = offsets.data;
  half.count = 0;
  list_offsets(&half, 0, max_steps);
  return offsets;
}

static void link_rows(ch_call *call, int32_t *parents, const cuhash_array *keys,
                      const ch_stencil *stencil) {
  int64_t row_count = ch_get_row_count(keys),
          entry_count = call->context->device == CUHASH_CPU ? CPU_CHUNK_SIZE : GPU_CHUNK_SIZE;
  int64_t line_size = call->context->backend->items_per_block;
  int64_t rows_per_chunk =
      ch_min(ch_ceil_div(entry_count / line_size, stencil->count) * line_size + 16, row_count);
  const cuhash_storage *mark = call->scratch;
  ch_index index;
  ch_index_build(call, &index, keys, nullptr, row_count);
  int32_t *map = ch_allocate_scratch(call, rows_per_chunk * stencil->count, sizeof *map);
  for (int64_t first_row = 0; first_row < row_count && ch_is_ok(call);
       first_row += rows_per_chunk) {
    cuhash_array chunk =
        cuhash_slice(keys, first_row, ch_min(rows_per_chunk, row_count - first_row));
    ch_map_index_neighbors(call, &index, &chunk, stencil, map, 0);
    ch_link_rows_job job = {parents, map, first_row, ch_get_row_count(&chunk), stencil->count};
    CH_LAUNCH(call, link_rows, job, ch_get_row_count(&chunk));
  }
  ch_index_release(&index);
  ch_rewind_scratch(call, mark);
}

cuhash_status cuhash_components(cuhash_context *context, const cuhash_array *coords,
                                cuhash_connectivity connectivity, bool batched, int base,
                                cuhash_array *out, int64_t *count, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  int64_t row_count = ch_get_row_count(&keys);
  int dims = (int)keys.shape[1];
  ch_check_base(&call, base);
  ch_check_no_overlap(&call, out, &keys);
  ch_require(&call, (unsigned)connectivity <= CUHASH_CORNER,
             "connectivity must be a cuhash_connectivity, got %d", (int)connectivity);
  cuhash_array offsets =
      list_adjacent_offsets(&call, &keys, connectivity, dims ? dims - batched : 0);
  ch_stencil stencil;
  if (!ch_require(&call, count, "count must not be NULL") ||
      !ch_init_stencil(&call, &stencil, &(cuhash_kernel){.offsets = &offsets}, dims, batched)) {
    return ch_end_call(&call);
  }
  cuhash_array labels = ch_prepare_result(&call, out, ch_make_vector_shape(CUHASH_I32, row_count));
  ch_offset_indices_job singletons = {ch_allocate_scratch(&call, row_count, sizeof(int32_t)),
                                      nullptr, 0};
  CH_LAUNCH(&call, offset_indices, singletons, row_count);
  link_rows(&call, singletons.to, &keys, &stencil);
  ch_find_roots_job find = {labels.data, singletons.to, ch_allocate_marks(&call, row_count)};
  CH_LAUNCH(&call, find_roots, find, row_count);
  ch_label_roots_job label = {labels.data, ch_select_marked(&call, find.is_root, row_count), base};
  CH_LAUNCH(&call, label_roots, label, row_count);
  *count = label.roots.count;
  return ch_end_call(&call);
}
