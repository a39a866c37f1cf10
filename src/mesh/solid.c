// Fills the cells that a surface encloses.
#include "kernels/mesh/solid.h"

#include "kernels/table/keys.h"
#include "src/mesh/mesh.h"

static void *create_row_sequence(ch_call *call, int64_t count) {
  ch_offset_indices_job job = {ch_allocate_scratch(call, count, sizeof(int32_t)), nullptr, 0};
  CH_LAUNCH(call, offset_indices, job, count);
  return job.to;
}

// By x, then y, then z.
static cuhash_array sort_cells(ch_call *call, const cuhash_array *cells) {
  int64_t count = ch_get_row_count(cells);
  cuhash_number min[3] = {}, max[3] = {};
  ch_run_step(call, cuhash_bounds(call->context, cells, min, max, call->error));
  cuhash_array sorted = ch_allocate_temporary(call, *cells);
  const cuhash_storage *mark = call->scratch;
  ch_sort_arrays input = {ch_allocate_scratch(call, count, sizeof(uint32_t))}, output = {};
  input.values = create_row_sequence(call, count);
  output.keys = ch_allocate_scratch(call, count, sizeof(uint32_t));
  output.values = ch_allocate_scratch(call, count, sizeof(uint32_t));
  for (int axis = 2; axis >= 0; axis--) {
    ch_encode_axis_keys_job job = {input.keys, input.values, cells->data, min[axis].integer, axis};
    CH_LAUNCH(call, encode_axis_keys, job, count);
    uint32_t max_key = (uint32_t)(max[axis].integer - min[axis].integer);
    ch_sort_pairs(call, output, input, count, 32 - __builtin_clz(max_key | 1));
    ch_sort_arrays previous_input = input;
    input = output;
    output = previous_input;
  }
  cuhash_array rows = ch_make_vector_shape(CUHASH_I32, count);
  rows.data = input.values;
  ch_gather_rows(call, &sorted, cells, &rows, 0);
  ch_rewind_scratch(call, mark);
  return sorted;
}

cuhash_array ch_fill_enclosed_cells(ch_call *call, const cuhash_array *cells) {
  int64_t count = ch_get_row_count(cells);
  if (!ch_is_ok(call) || !count) return *cells;
  ch_gaps gaps = {sort_cells(call, cells).data, count};
  gaps.parents = create_row_sequence(call, count);
  gaps.offsets = ch_allocate_scratch(call, count + 1, sizeof *gaps.offsets);
  CH_LAUNCH(call, link_gaps, gaps, count);
  CH_LAUNCH(call, count_gap_cells, gaps, count);
  int64_t enclosed_count = ch_scan_counts(call, gaps.offsets, count);
  ch_check_result_count(call, count + enclosed_count, "cells");
  cuhash_array result =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count + enclosed_count, 3));
  if (ch_copy_bytes(call, result.data, cells->data, cuhash_bytes(cells), CH_ON_DEVICE)) {
    ch_list_gap_cells_job job = {(int32_t *)result.data + 3 * count, gaps};
    CH_LAUNCH(call, list_gap_cells, job, enclosed_count);
  }
  return result;
}
