// Bounds the size of a dilation without computing it.
#include "kernels/voxels/adjacency.h"
#include "src/voxels/voxels.h"

// A dilation with fewer candidate coordinates is too small to be worth checking.
enum { MIN_CHECKED_COORDINATES = 1 << 28 };

static cuhash_array list_distinct_offsets(ch_call *call, const ch_stencil *stencil) {
  cuhash_array offsets = ch_list_offsets(call, stencil);
  offsets = ch_prepare_operand(call, &offsets, "offsets");
  return ch_list_distinct_keys(call, &offsets);
}

static cuhash_array compute_residues(ch_call *call, const cuhash_array *coords,
                                     const ch_stencil *stencil) {
  cuhash_array residues = ch_allocate_temporary(call, *coords);
  ch_compute_residues_job job = {
      residues.data, coords->data,
      ch_upload_bytes(call, stencil->stride, (size_t)stencil->dims * sizeof(int32_t)),
      stencil->dims};
  CH_LAUNCH(call, compute_residues, job, cuhash_elements(&residues));
  return residues;
}

// A transposed offset applies to the keys that are congruent to it modulo the stride.
static cuhash_groups group_offsets_by_residue(ch_call *call, const ch_stencil *stencil) {
  cuhash_array offsets = list_distinct_offsets(call, stencil);
  cuhash_array residues = compute_residues(call, &offsets, stencil);
  return ch_group_keys(call, &residues, 0);
}

cuhash_array ch_count_candidates(ch_call *call, const cuhash_array *keys,
                                 const ch_stencil *stencil) {
  cuhash_array counts =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, ch_get_row_count(keys)));
  const cuhash_storage *mark = call->scratch;
  cuhash_groups classes = group_offsets_by_residue(call, stencil);
  cuhash_array residues = compute_residues(call, keys, stencil);
  cuhash_array class_indices = ch_allocate_temporary(call, counts);
  ch_index index;
  ch_index_build(call, &index, &classes.coords, nullptr, ch_get_row_count(&classes.coords));
  ch_index_query(call, &index, &residues, class_indices.data, 1, true);
  ch_index_release(&index);
  ch_run_step(call, cuhash_gather(call->context, &classes.counts, &class_indices, 1, nullptr,
                                  &counts, call->error));
  ch_rewind_scratch(call, mark);
  return counts;
}

static int64_t get_max_candidate_count(ch_call *call, const ch_stencil *stencil) {
  if (!stencil->transposed) return stencil->count;
  cuhash_groups classes = group_offsets_by_residue(call, stencil);
  cuhash_number min = {}, max = {};
  ch_run_step(call, cuhash_bounds(call->context, &classes.counts, &min, &max, call->error));
  return max.integer;
}

// The total size of the separate dilations of one key from each cell.
static double sum_cell_candidates(ch_call *call, const cuhash_array *keys,
                                  const cuhash_array *cells, const ch_stencil *stencil) {
  cuhash_groups groups = ch_group_keys(call, cells, 0);
  cuhash_array first_keys = ch_allocate_temporary(call, groups.coords);
  ch_gather_rows(call, &first_keys, keys, &groups.first, 0);
  cuhash_array counts = ch_count_candidates(call, &first_keys, stencil);
  cuhash_number total = {};
  ch_run_step(call, cuhash_sum(call->context, &counts, &total, call->error));
  return (double)total.integer;
}

// In a grid as coarse as the kernel is wide, keys two cells apart share no candidate. The cells of
// one parity on every axis are that far apart, and some parity has at least the average total.
static double compute_lower_bound(ch_call *call, const cuhash_array *keys,
                                  const ch_stencil *stencil) {
  cuhash_array offsets = list_distinct_offsets(call, stencil);
  cuhash_number min[CUHASH_MAX_DIMS], max[CUHASH_MAX_DIMS];
  if (!ch_run_step(call, cuhash_bounds(call->context, &offsets, min, max, call->error))) return 0;
  int32_t spacing[CUHASH_MAX_DIMS];
  double parity_count = 1;
  for (int axis = 0; axis < stencil->dims; axis++) {
    int64_t extent = max[axis].integer - min[axis].integer + 1;
    if (!stencil->transposed) extent = ch_ceil_div(extent, stencil->stride[axis]);
    spacing[axis] = (int32_t)ch_min(extent, INT32_MAX);
    if (spacing[axis] > 1) parity_count *= 2;
  }
  cuhash_array cells = ch_coarsen_keys(call, keys, spacing);
  if (stencil->transposed) return sum_cell_candidates(call, keys, &cells, stencil) / parity_count;
  return (double)offsets.shape[0] * (double)ch_list_distinct_keys(call, &cells).shape[0] /
         parity_count;
}

void ch_check_result_size(ch_call *call, double min_key_count, int dims) {
  const cuhash_storage *mark = call->scratch;
  if (min_key_count > CUHASH_MAX_ROWS) {
    ch_fail(call, CUHASH_OUT_OF_MEMORY, "out of memory: the result would have more than %d keys",
            CUHASH_MAX_ROWS);
    return;
  }
  // The candidates, their records, their table and the result are all needed at once.
  ch_allocate_scratch(call, (int64_t)min_key_count, 2 * (size_t)dims * sizeof(int32_t) + 16);
  ch_rewind_scratch(call, mark);
}

void ch_check_dilation_size(ch_call *call, const cuhash_array *keys, const ch_stencil *stencil) {
  int64_t coordinate_count = cuhash_elements(keys);
  if (coordinate_count * stencil->count < MIN_CHECKED_COORDINATES) return;
  const cuhash_storage *mark = call->scratch;
  if (coordinate_count * get_max_candidate_count(call, stencil) >= MIN_CHECKED_COORDINATES) {
    double min_key_count = compute_lower_bound(call, keys, stencil);
    ch_rewind_scratch(call, mark);
    ch_check_result_size(call, min_key_count, stencil->dims);
  }
  ch_rewind_scratch(call, mark);
}
