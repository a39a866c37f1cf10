// Dilation. A box is applied one axis at a time, which gives the same keys in the same order from
// far fewer candidates. Candidates are generated in chunks, so memory is proportional to the keys
// and the result.
#include "kernels/voxels/adjacency.h"
#include "src/voxels/voxels.h"

enum { CHUNK_COORDINATE_COUNT = 1 << 23 };

static const char overflow_message[] = "coords: a dilated key lies beyond int32";

// Returns the number of candidates written. A transposed job writes only the exact ones.
static int64_t make_candidates(ch_call *call, ch_expand_offsets_job job, bool transposed,
                               const cuhash_array *keys, const cuhash_array *output) {
  int64_t count = ch_get_row_count(output);
  cuhash_array candidates = transposed ? ch_allocate_temporary(call, *output) : *output;
  job.output = candidates.data;
  job.keys = keys->data;
  job.is_exact = transposed ? ch_allocate_scratch(call, count, 1) : nullptr;
  job.error_index = transposed ? ch_create_error_index(call) : nullptr;
  CH_LAUNCH(call, expand_offsets, job, count);
  if (!transposed) return count;
  ch_require(call, ch_read_error_index(call, job.error_index) < 0, "%s", overflow_message);
  ch_selection exact = ch_select_marked(call, job.is_exact, count);
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, exact.count));
  ch_list_members(call, &rows, &exact, 0);
  ch_gather_rows(call, output, &candidates, &rows, 0);
  return exact.count;
}

// Replaces `*held`, which has a reference of its own, and frees the scratch made since `mark`.
static void replace_array(ch_call *call, cuhash_array *array, cuhash_array next,
                          const cuhash_storage *mark) {
  next = cuhash_retain(&next);
  cuhash_release(array);
  *array = next;
  ch_rewind_scratch(call, mark);
}

// The keys' bounds give the extreme results, so candidates that are not transposed need no check.
static void check_dilated_range(ch_call *call, const cuhash_array *keys,
                                const cuhash_array *offsets, const int32_t *stride) {
  cuhash_number min[CUHASH_MAX_DIMS], max[CUHASH_MAX_DIMS];
  if (!ch_is_ok(call) || !cuhash_elements(keys) ||
      !ch_run_step(call, cuhash_bounds(call->context, keys, min, max, call->error)))
    return;
  const int32_t *offset = offsets->data;
  bool fits = true;
  for (int64_t row = 0; row < ch_get_row_count(offsets); row++) {
    for (int64_t axis = 0; axis < keys->shape[1]; axis++, offset++) {
      fits &= min[axis].integer * stride[axis] + *offset >= INT32_MIN &&
              max[axis].integer * stride[axis] + *offset <= INT32_MAX;
    }
  }
  ch_require(call, fits, "%s", overflow_message);
}

static void apply_stencil(ch_call *call, cuhash_array *keys, const ch_stencil *stencil) {
  int64_t dims = stencil->dims, count = stencil->count;
  const cuhash_storage *start = call->scratch;
  cuhash_array offsets = ch_list_offsets(call, stencil);
  if (!stencil->transposed) check_dilated_range(call, keys, &offsets, stencil->stride);
  ch_expand_offsets_job job = {
      .offsets = ch_prepare_operand(call, &offsets, "offsets").data,
      .stride = ch_upload_bytes(call, stencil->stride, (size_t)dims * sizeof(int32_t)),
      .dims = dims,
      .offset_count = count};
  const cuhash_storage *mark = call->scratch;
  cuhash_array result = ch_make_matrix_shape(CUHASH_I32, 0, dims);
  for (int64_t first_row = 0; count && first_row < ch_get_row_count(keys) && ch_is_ok(call);) {
    int64_t result_count = ch_get_row_count(&result),
            capacity = ch_max(CHUNK_COORDINATE_COUNT / dims,
                              3 * ch_max(result_count, ch_get_row_count(keys)));
    int64_t chunk_size =
        ch_min(ch_ceil_div(ch_min(capacity, (CUHASH_MAX_ROWS - result_count) / 2), count),
               ch_get_row_count(keys) - first_row);
    ch_require(call, chunk_size > 0 && result_count + chunk_size * count <= CUHASH_MAX_ROWS,
               "the result would have more than %d keys", CUHASH_MAX_ROWS);
    cuhash_array combined = ch_allocate_temporary(
        call, ch_make_matrix_shape(CUHASH_I32, result_count + chunk_size * count, dims));
    cuhash_array chunk = cuhash_slice(keys, first_row, chunk_size);
    cuhash_array candidates = cuhash_slice(&combined, result_count, chunk_size * count);
    ch_copy_bytes(call, combined.data, result.data, cuhash_bytes(&result), CH_ON_DEVICE);
    combined.shape[0] =
        result_count + make_candidates(call, job, stencil->transposed, &chunk, &candidates);
    replace_array(call, &result, ch_list_distinct_keys(call, &combined), mark);
    first_row += chunk_size;
  }
  replace_array(call, keys, result, start);
  cuhash_release(&result);
}

static void apply_box_by_axis(ch_call *call, cuhash_array *keys, const ch_stencil *box) {
  ch_stencil axis_stencil = *box;
  for (int axis = 0; axis < box->dims; axis++) {
    axis_stencil.size[axis] = axis_stencil.stride[axis] = axis_stencil.period[axis] = 1;
  }
  for (int axis = 0; axis < box->dims; axis++) {
    axis_stencil.count = axis_stencil.size[axis] = box->size[axis];
    axis_stencil.stride[axis] = box->stride[axis];
    // One pass is always made, to remove duplicates.
    if (axis_stencil.count > 1 || axis_stencil.stride[axis] > 1 || axis == box->dims - 1)
      apply_stencil(call, keys, &axis_stencil);
    axis_stencil.size[axis] = axis_stencil.stride[axis] = 1;
  }
}

// Whether some key could have no exact candidate under a transposed box.
static bool has_unreachable_residues(const ch_stencil *box) {
  for (int axis = 0; axis < box->dims; axis++) {
    int32_t stride = box->stride[axis];
    if (box->size[axis] < stride) return true;
    // The offsets cover every residue only if the dilation and the stride are coprime.
    for (int64_t multiple = 1; multiple < stride; multiple++) {
      if (multiple * box->dilation[axis] % stride == 0) return true;
    }
  }
  return false;
}

// A key that a later axis would drop must not overflow int32, or fill memory, on an earlier one.
static void drop_keys_without_candidates(ch_call *call, cuhash_array *keys, const ch_stencil *box) {
  const cuhash_storage *mark = call->scratch;
  cuhash_array counts = ch_count_candidates(call, keys, box);
  ch_selection selection = ch_select_nonzero(call, &counts);
  cuhash_array rows =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, selection.count));
  cuhash_array selected =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, selection.count, box->dims));
  ch_list_members(call, &rows, &selection, 0);
  ch_gather_rows(call, &selected, keys, &rows, 0);
  replace_array(call, keys, selected, mark);
}

cuhash_status cuhash_dilate(cuhash_context *context, const cuhash_array *coords,
                            const cuhash_kernel *kernel, bool batched, cuhash_array *out,
                            cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_coords(&call, coords, "coords");
  ch_stencil stencil;
  if (!ch_init_stencil(&call, &stencil, kernel, (int)input.shape[1], batched))
    return ch_end_call(&call);
  ch_check_dilation_size(&call, &input, &stencil);
  cuhash_array keys = cuhash_retain(&input);
  if (kernel && kernel->offsets) {
    apply_stencil(&call, &keys, &stencil);
  } else {
    if (stencil.transposed && has_unreachable_residues(&stencil)) {
      drop_keys_without_candidates(&call, &keys, &stencil);
    }
    apply_box_by_axis(&call, &keys, &stencil);
  }
  if (keys.owner && keys.owner != input.owner) {
    ch_adopt_storage(&call, keys.owner);
  } else {
    ch_release_storage(keys.owner);
  }
  ch_publish_result(&call, out, &keys);
  return ch_end_call(&call);
}
