// Groups equal keys. The table's build finds each key's first row; ranking those rows numbers the
// groups, and querying the table with its own keys then gives each row's group.
#include <math.h>

#include "kernels/table/keys.h"
#include "kernels/voxels/cached_groups.h"
#include "kernels/voxels/labels.h"
#include "kernels/voxels/reduce.h"
#include "src/voxels/voxels.h"

// The index's first rows and their keys.
static ch_selection list_groups(ch_call *call, const ch_index *index, const cuhash_array *keys,
                                int base, cuhash_groups *groups) {
  groups->first = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, index->key_count));
  groups->coords = ch_allocate_temporary(call, cuhash_slice(keys, 0, index->key_count));
  if (index->key_count == ch_get_row_count(keys)) {
    ch_offset_indices_job sequence = {groups->first.data, nullptr, base};
    CH_LAUNCH(call, offset_indices, sequence, index->key_count);
    ch_convert_into(call, &groups->coords, keys, "coords");
    return (ch_selection){};
  }
  ch_selection first_rows = ch_index_select(call, index);
  ch_list_members(call, &groups->first, &first_rows, base);
  ch_gather_rows(call, &groups->coords, keys, &groups->first, base);
  return first_rows;
}

cuhash_groups ch_list_first_rows(ch_call *call, const cuhash_array *keys) {
  ch_index index;
  cuhash_groups groups = {};
  ch_index_build(call, &index, keys, nullptr, ch_get_row_count(keys));
  list_groups(call, &index, keys, 0, &groups);
  ch_index_release(&index);
  return groups;
}

// The first `row_count` rows of `array`, in memory of about their own size.
static cuhash_array shrink_to_rows(ch_call *call, const cuhash_array *array, int64_t row_count) {
  cuhash_array rows = cuhash_slice(array, 0, row_count), copy = ch_allocate_temporary(call, rows);
  ch_convert_into(call, &copy, &rows, "rows");
  return copy;
}

// Whether a sample of 8 sqrt(N) host `keys` has almost no repeats. If each key has m rows, about
// 32 (m - 1) are expected, and more if equal keys are adjacent.
static bool is_sample_distinct(ch_call *call, const cuhash_array *keys) {
  enum { MIN_ROW_COUNT = 1 << 16, RUN_LENGTH = 8, MAX_REPEAT_COUNT = 4, PRIME = 1000000007 };
  int64_t row_count = ch_get_row_count(keys), dims = keys->shape[1], run_size = RUN_LENGTH * dims;
  if (row_count < MIN_ROW_COUNT) return false;
  int64_t run_count = (int64_t)sqrt((double)row_count), count = run_count * RUN_LENGTH;
  const cuhash_storage *mark = call->scratch;
  int32_t *sample = ch_allocate_scratch(call, count * (2 * dims + 2), sizeof *sample);
  if (!sample) return false;
  for (int64_t run = 0; run < run_count; run++) {
    memcpy(sample + run * run_size,
           (const int32_t *)keys->data + run * PRIME % (row_count / RUN_LENGTH) * run_size,
           (size_t)run_size * sizeof *sample);
  }
  int32_t *coords = sample + count * dims, *inverse = coords + count * dims;
  ch_cached_groups_job job = {sample, count, (int)dims, 0, coords, inverse, inverse + count};
  CH_DISPATCH(call, ch_group_in_cache, &job);
  ch_rewind_scratch(call, mark);
  return count - job.group_count <= MAX_REPEAT_COUNT;
}

// One serial pass beats a build and a query while its table stays in cache, unless many threads
// share those, or the keys are distinct and need no query.
static bool try_group_in_cache(ch_call *call, const cuhash_array *keys, int base,
                               cuhash_groups *groups) {
  enum { ROWS_PER_THREAD = 150000, MAX_THREADS = 2 };
  int64_t row_count = ch_get_row_count(keys), dims = keys->shape[1];
  if (!ch_is_ok(call) || call->context->device != CUHASH_CPU || (dims != 3 && dims != 4) ||
      row_count == 0 || row_count > CH_MAX_CACHED_GROUP_ROWS ||
      ch_choose_thread_count(call, row_count, ROWS_PER_THREAD) > MAX_THREADS ||
      is_sample_distinct(call, keys)) {
    return false;
  }
  const cuhash_storage *mark = call->scratch;
  cuhash_array coords = ch_allocate_temporary(call, *keys);
  cuhash_array first = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, row_count));
  cuhash_array inverse = ch_allocate_temporary(call, first);
  ch_cached_groups_job job = {keys->data,  row_count,    (int)dims, base,
                              coords.data, inverse.data, first.data};
  CH_DISPATCH(call, ch_group_in_cache, &job);
  if (!job.group_count) {
    ch_rewind_scratch(call, mark);
    return false;
  }
  *groups = (cuhash_groups){.coords = shrink_to_rows(call, &coords, job.group_count),
                            .inverse = inverse,
                            .first = shrink_to_rows(call, &first, job.group_count)};
  groups->counts = ch_allocate_temporary(call, groups->first);
  CH_DISPATCH(call, ch_count_labels, groups->counts.data, job.group_count, inverse.data, row_count,
              base);
  return true;
}

// Ranks the rows that `index` stores, so that a query returns groups.
static void group_by_selection(ch_call *call, ch_index *index, const cuhash_array *keys, int base,
                               cuhash_groups *groups) {
  int64_t row_count = ch_get_row_count(keys);
  ch_selection first_rows = list_groups(call, index, keys, base, groups);
  groups->inverse = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, row_count));
  groups->counts = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, index->key_count));
  if (index->key_count == row_count) {
    ch_convert_into(call, &groups->inverse, &groups->first, "rows");
  } else {
    ch_rank_rows_job rank = {{index->view.layout, index->row_list_size}, first_rows};
    CH_LAUNCH(call, rank_rows, rank, index->row_list_size + ch_count_index_slots(index));
    if (index->view.coords) index->view.coords = groups->coords.data;
    ch_index_query(call, index, keys, groups->inverse.data, base, true);
  }
  if (ch_is_ok(call) && row_count) {
    CH_DISPATCH(call, ch_count_labels, groups->counts.data, index->key_count, groups->inverse.data,
                row_count, base);
  }
}

// Ranks the rows that a query returns, which takes more lookups but fewer launches.
static void group_by_labeling(ch_call *call, const ch_index *index, const cuhash_array *keys,
                              int base, cuhash_groups *groups) {
  int64_t row_count = ch_get_row_count(keys);
  groups->first = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, index->key_count));
  groups->coords = ch_allocate_temporary(call, cuhash_slice(keys, 0, index->key_count));
  groups->inverse = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, row_count));
  groups->counts = ch_allocate_temporary(call, groups->first);
  ch_index_query(call, index, keys, groups->inverse.data, 0, false);
  ch_label_job job = {.keys = keys->data,
                      .row_count = row_count,
                      .group_count = index->key_count,
                      .dims = (int)keys->shape[1],
                      .base = base,
                      .inverse = groups->inverse.data,
                      .coords = groups->coords.data,
                      .first = groups->first.data,
                      .counts = groups->counts.data};
  if (ch_is_ok(call)) ch_label_rows_cuda(call, &job);
}

cuhash_groups ch_group_indexed_keys(ch_call *call, ch_index *index, const cuhash_array *keys,
                                    int base) {
  cuhash_groups groups = {};
  if (ch_is_ok(call) && call->context->device != CUHASH_CPU && index->key_count &&
      ch_get_row_count(keys) <= ch_get_max_label_rows_cuda()) {
    group_by_labeling(call, index, keys, base, &groups);
  } else {
    group_by_selection(call, index, keys, base, &groups);
  }
  ch_index_release(index);
  return groups;
}

cuhash_groups ch_group_keys(ch_call *call, const cuhash_array *keys, int base) {
  cuhash_groups groups;
  if (try_group_in_cache(call, keys, base, &groups)) return groups;
  ch_index index;
  ch_index_build(call, &index, keys, nullptr, ch_get_row_count(keys));
  return ch_group_indexed_keys(call, &index, keys, base);
}

void ch_publish_groups(ch_call *call, cuhash_groups *out, const cuhash_groups *groups) {
  if (!ch_require(call, out, "groups must not be NULL")) return;
  *out = (cuhash_groups){.dropped = groups->dropped};
  ch_publish_result(call, &out->coords, &groups->coords);
  ch_publish_result(call, &out->inverse, &groups->inverse);
  ch_publish_result(call, &out->counts, &groups->counts);
  ch_publish_result(call, &out->first, &groups->first);
}

void cuhash_groups_release(cuhash_groups *groups) {
  if (!groups) return;
  cuhash_release(&groups->coords);
  cuhash_release(&groups->inverse);
  cuhash_release(&groups->counts);
  cuhash_release(&groups->first);
}

cuhash_status cuhash_unique(cuhash_context *context, const cuhash_array *coords, int base,
                            cuhash_groups *groups, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  ch_check_base(&call, base);
  cuhash_groups result = ch_group_keys(&call, &keys, base);
  ch_publish_groups(&call, groups, &result);
  return ch_end_call(&call);
}

cuhash_status cuhash_distinct(cuhash_context *context, const cuhash_array *coords,
                              cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  ch_check_no_overlap(&call, out, coords);
  cuhash_array result = ch_list_distinct_keys(&call, &keys);
  ch_publish_result(&call, out, &result);
  return ch_end_call(&call);
}

cuhash_array ch_coarsen_keys(ch_call *call, const cuhash_array *keys, const int32_t *stride) {
  double sizes[CUHASH_MAX_DIMS];
  int dims = (int)keys->shape[1];
  for (int axis = 0; axis < dims; axis++) sizes[axis] = stride[axis];
  cuhash_array cells = ch_allocate_temporary(call, *keys);
  if (dims) ch_quantize_points(call, &cells, keys, &(cuhash_grid){.size = {sizes, dims}});
  return cells;
}

cuhash_status cuhash_coarsen(cuhash_context *context, const cuhash_array *coords,
                             cuhash_integers stride, bool batched, int base, cuhash_groups *groups,
                             cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  int32_t strides[CUHASH_MAX_DIMS];
  if (ch_check_base(&call, base) &&
      ch_expand_per_axis(&call, strides, stride, 1, (int)keys.shape[1], batched, "stride")) {
    cuhash_array cells = ch_coarsen_keys(&call, &keys, strides);
    cuhash_groups result = ch_group_keys(&call, &cells, base);
    ch_publish_groups(&call, groups, &result);
  }
  return ch_end_call(&call);
}
