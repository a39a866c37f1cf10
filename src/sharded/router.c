#include "src/sharded/router.h"

#include <stdio.h>

#include "kernels/array/random.h"
#include "src/voxels/voxels.h"

// A sample is runs of consecutive keys, so it finds adjacent repeats as well as frequent keys.
enum { SAMPLE_RUN_COUNT = 256, SAMPLE_RUN_LENGTH = 4 };
enum { SAMPLE_SIZE = SAMPLE_RUN_COUNT * SAMPLE_RUN_LENGTH };

static bool may_have_repeats(ch_call *call, const cuhash_array *keys) {
  int64_t stratum_size = ch_get_row_count(keys) / SAMPLE_RUN_COUNT;
  if (stratum_size <= SAMPLE_RUN_LENGTH) return true;
  int32_t indices[SAMPLE_SIZE];
  for (int run = 0; run < SAMPLE_RUN_COUNT; run++) {
    int64_t first = run * stratum_size + (int64_t)(ch_mix_splitmix64((uint64_t)run) %
                                                   (uint64_t)(stratum_size - SAMPLE_RUN_LENGTH));
    for (int i = 0; i < SAMPLE_RUN_LENGTH; i++) {
      indices[run * SAMPLE_RUN_LENGTH + i] = (int32_t)(first + i);
    }
  }
  cuhash_array rows = ch_make_vector_shape(CUHASH_I32, SAMPLE_SIZE);
  rows.data = (void *)ch_upload_bytes(call, indices, sizeof indices);
  cuhash_array sample = ch_allocate_temporary(call, cuhash_slice(keys, 0, SAMPLE_SIZE));
  ch_gather_rows(call, &sample, keys, &rows, 0);
  return ch_list_distinct_keys(call, &sample).shape[0] < SAMPLE_SIZE;
}

static ch_sort_arrays allocate_pairs(ch_call *call, int64_t count) {
  uint32_t *keys = ch_allocate_scratch(call, count, sizeof *keys);
  return (ch_sort_arrays){keys, ch_allocate_scratch(call, count, sizeof(uint32_t))};
}

// Returns pairs of a destination and a key's index, and sets the batch's `item_count`.
static ch_sort_arrays list_destinations(ch_call *call, ch_router *router,
                                        const cuhash_array *keys) {
  int64_t count = ch_get_row_count(keys);
  ch_mark_window_owners_job mark = router->window;
  if (!mark.offset_count) {
    ch_find_owners_job job = {allocate_pairs(call, count), keys->data, (int)keys->shape[1],
                              router->collective->transport->rank_count};
    CH_LAUNCH(call, find_owners, job, count);
    router->batch.item_count = count;
    return job.pairs;
  }
  mark.keys = keys->data;
  mark.masks = ch_allocate_scratch(call, count * mark.word_count, sizeof *mark.masks);
  mark.counts = ch_allocate_scratch(call, count + 1, sizeof *mark.counts);
  ch_fill_bytes(call, mark.masks, 0, (size_t)(count * mark.word_count) * sizeof *mark.masks);
  CH_LAUNCH(call, mark_window_owners, mark, count);
  router->batch.item_count = ch_scan_counts(call, mark.counts, count);
  ch_list_window_owners_job list = {allocate_pairs(call, router->batch.item_count), mark.masks,
                                    mark.counts, mark.word_count};
  CH_LAUNCH(call, list_window_owners, list, count);
  return list.pairs;
}

static void sort_by_destination(ch_call *call, ch_router *router, const cuhash_array *keys) {
  ch_batch *batch = &router->batch;
  int rank_count = router->collective->transport->rank_count, rank_bit_count = 1;
  while ((rank_count - 1) >> rank_bit_count) rank_bit_count++;
  ch_sort_arrays pairs = list_destinations(call, router, keys);
  ch_sort_arrays sorted = allocate_pairs(call, batch->item_count);
  ch_sort_pairs(call, sorted, pairs, batch->item_count, rank_bit_count);
  batch->indices = sorted.values;

  cuhash_array starts =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, rank_count + 1));
  ch_find_owner_starts_job job = {starts.data, sorted.keys, (int)batch->item_count};
  CH_LAUNCH(call, find_owner_starts, job, rank_count + 1);
  batch->starts = ch_prepare_host_operand(call, &starts, "starts").data;

  cuhash_array indices = ch_make_vector_shape(CUHASH_I32, batch->item_count);
  indices.data = sorted.values;
  cuhash_array items = ch_allocate_temporary(
      call, ch_make_matrix_shape(CUHASH_I32, batch->item_count, keys->shape[1]));
  ch_gather_rows(call, &items, keys, &indices, 0);
  batch->keys = ch_prepare_host_operand(call, &items, "coords");
  for (int rank = 0; ch_is_ok(call) && rank < rank_count; rank++) {
    int count = batch->starts[rank + 1] - batch->starts[rank];
    batch->round_count = ch_max(batch->round_count, ch_ceil_div(count, router->quota));
  }
}

cuhash_array ch_convert_batch(ch_call *call, const ch_batch *batch, const cuhash_array *array,
                              cuhash_dtype dtype, const char *name) {
  char location[64];
  (void)snprintf(location, sizeof location, "%s, counting from row %" PRId64, name,
                 batch->first + 1);
  cuhash_array rows = cuhash_slice(array, batch->first, batch->count);
  rows = ch_prepare_operand(call, &rows, name);
  return ch_ensure_dtype(call, &rows, dtype, batch->first ? location : name);
}

static void start_batch(ch_call *call, ch_router *router) {
  ch_batch *batch = &router->batch;
  int64_t first = batch->first + batch->count;
  ch_rewind_scratch(call, router->batch_mark);
  *batch = (ch_batch){first, ch_min(router->batch_size, ch_get_row_count(&router->keys) - first)};
  if (!ch_is_ok(call) || !batch->count) return;
  cuhash_array keys = ch_convert_batch(call, batch, &router->keys, CUHASH_I32, "coords");
  if (may_have_repeats(call, &keys)) {
    batch->groups = ch_group_keys(call, &keys, 0);
    keys = batch->groups.coords;
  }
  batch->distinct_count = ch_get_row_count(&keys);
  if (ch_is_ok(call)) sort_by_destination(call, router, &keys);
}

bool ch_begin_round(ch_call *call, ch_router *router) {
  ch_batch *batch = &router->batch;
  if (ch_is_last_round(batch)) {
    start_batch(call, router);
  } else {
    batch->round_index++;
  }
  for (int rank = 0; ch_is_ok(call) && rank < router->collective->transport->rank_count; rank++) {
    int64_t end = batch->count ? batch->starts[rank + 1] : 0;
    int64_t first =
        batch->count ? ch_min(batch->starts[rank] + batch->round_index * router->quota, end) : 0;
    router->round.send_offsets[rank] = (int)first;
    router->round.send_counts[rank] = (int)ch_min(end - first, router->quota);
  }
  return ch_plan_round(call, router->collective, &router->round, batch->count > 0);
}

static ch_mark_window_owners_job describe_window(ch_call *call, const ch_stencil *stencil,
                                                 int rank_count) {
  int dims = stencil->dims;
  cuhash_array offsets = ch_list_offsets(call, stencil);
  ch_axis_extent *extents = ch_allocate_host_scratch(call, dims, sizeof *extents);
  for (int axis = 0; ch_is_ok(call) && axis < dims; axis++) {
    int32_t min = INT32_MAX, max = INT32_MIN;
    for (int i = 0; i < stencil->count; i++) {
      int32_t offset = ((const int32_t *)offsets.data)[i * dims + axis];
      min = (int32_t)ch_min(min, offset);
      max = (int32_t)ch_max(max, offset);
    }
    extents[axis] = stencil->transposed ? (ch_axis_extent){max, min, stencil->stride[axis]}
                                        : (ch_axis_extent){min, max, stencil->stride[axis]};
  }
  ch_mark_window_owners_job job = {.dims = dims,
                                   .rank_count = rank_count,
                                   .word_count = (int)ch_ceil_div(rank_count, 32),
                                   .offset_count = stencil->count,
                                   .transposed = stencil->transposed};
  job.offsets = ch_prepare_operand(call, &offsets, "offsets").data;
  job.extents = ch_upload_bytes(call, extents, (size_t)dims * sizeof *extents);
  return job;
}

ch_router ch_create_router(ch_call *call, ch_collective *collective, const cuhash_array *keys,
                           const ch_stencil *stencil, int64_t round_bytes) {
  ch_router router = {collective, *keys, .round = ch_allocate_round(call, collective)};
  if (ch_is_ok(call)) {
    int rank_count = collective->transport->rank_count;
    int64_t item_bytes = 4 * keys->shape[1] + 8 * (int64_t)(stencil ? stencil->count : 1);
    router.batch_size = ch_max(round_bytes / item_bytes, 1);
    // Twice the mean, so that an evenly distributed batch takes one round.
    router.quota = ch_ceil_div(2 * router.batch_size, rank_count);
    if (stencil) router.window = describe_window(call, stencil, rank_count);
  }
  router.batch_mark = call->scratch;
  return router;
}
