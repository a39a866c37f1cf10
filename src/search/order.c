// Orders points by batch, and along a curve.
#include "kernels/search/curve.h"
#include "kernels/table/keys.h"
#include "src/search/search.h"

// Fewer points in one cell keep the order of their rows.
static constexpr int64_t MIN_SEGMENT_LENGTH = 48;

// The first index of each sequence of at least `min_length` equal keys.
static cuhash_array list_equal_keys(ch_call *call, const uint32_t *keys, int64_t count,
                                    int64_t min_length, uint32_t excluded_bits) {
  ch_mark_equal_keys_job job = {ch_allocate_scratch(call, count, 1), keys, count, min_length,
                                excluded_bits};
  CH_LAUNCH(call, mark_equal_keys, job, count);
  ch_selection selection = ch_select_marked(call, job.marks, count);
  cuhash_array starts =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, selection.count));
  if (selection.count) ch_list_members(call, &starts, &selection, 0);
  return starts;
}

// The segments of the next round, from the sorted keys of the items of `previous`.
static ch_segments find_segments(ch_call *call, const ch_segments *previous, const uint32_t *keys,
                                 uint32_t excluded_bits) {
  cuhash_array starts =
      list_equal_keys(call, keys, previous->item_count, MIN_SEGMENT_LENGTH, excluded_bits);
  ch_segments next = {.starts = starts.data, .count = starts.shape[0]};
  if (!next.count) return next;
  next.offsets = ch_allocate_scratch(call, next.count + 1, sizeof *next.offsets);
  ch_measure_segments_job job = {next, *previous, keys};
  CH_LAUNCH(call, measure_segments, job, next.count);
  next.item_count = ch_scan_counts(call, next.offsets, next.count);
  return next;
}

// Sorts the round's segments, and leaves their keys in `sorted_keys`.
static void sort_segments(ch_call *call, ch_curve_round *round, uint32_t *sorted_keys) {
  const cuhash_storage *mark = call->scratch;
  const ch_segments *segments = &round->segments;
  int64_t count = segments->item_count;
  // The segment's index, and the bit that excludes a point from later rounds.
  int prefix_bit_count = 32 - __builtin_clz((uint32_t)(2 * segments->count - 1));
  round->code_bit_count = (32 - prefix_bit_count) / 3 * 3;
  round->bounds = ch_allocate_scratch(call, segments->count * CH_BOX_FIELDS, sizeof(uint64_t));
  ch_fill_bytes(call, round->bounds, 0xff,
                (size_t)segments->count * CH_BOX_FIELDS * sizeof(uint64_t));
  CH_LAUNCH(call, bound_segments, *round, ch_ceil_div(count, CH_POINTS_PER_BOUNDS_ITEM));
  CH_LAUNCH(call, encode_curve, *round, count);
  uint32_t *sorted_rows =
      segments->starts ? ch_allocate_scratch(call, count, sizeof *sorted_rows) : round->order;
  ch_sort_pairs(call, (ch_sort_arrays){sorted_keys, sorted_rows},
                (ch_sort_arrays){round->keys, round->rows}, count,
                prefix_bit_count + round->code_bit_count);
  ch_scatter_order_job scatter = {round->order, sorted_rows, *segments};
  if (segments->starts) CH_LAUNCH(call, scatter_order, scatter, count);
  ch_rewind_scratch(call, mark);
}

static void sort_by_batch(ch_call *call, const ch_curve_round *round, const uint32_t *batch,
                          uint32_t *sorted_keys) {
  int64_t count = round->points.count;
  ch_offset_indices_job identity = {(int32_t *)round->rows, nullptr, 0};
  CH_LAUNCH(call, offset_indices, identity, count);
  ch_copy_bytes(call, round->keys, batch, (size_t)count * sizeof *batch, CH_ON_DEVICE);
  ch_sort_pairs(call, (ch_sort_arrays){sorted_keys, round->order},
                (ch_sort_arrays){round->keys, round->rows}, count, 32);
}

void ch_order_points(ch_call *call, uint32_t *order, const ch_point_matrix *points,
                     const uint32_t *batch, ch_batch_table *table) {
  int64_t count = points->count;
  if (!count) return;
  cuhash_array sorted_keys = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, count));
  ch_curve_round round = {.points = *points,
                          .segments = {.count = 1, .item_count = count},
                          .order = order,
                          .keys = ch_allocate_scratch(call, count, sizeof(uint32_t)),
                          .rows = ch_allocate_scratch(call, count, sizeof(uint32_t))};
  if (batch) {
    sort_by_batch(call, &round, batch, sorted_keys.data);
    round.segments = find_segments(call, &round.segments, sorted_keys.data, 0);
  }
  if (batch && table) {
    table->starts = list_equal_keys(call, sorted_keys.data, count, 1, 0);
    table->ids = ch_allocate_temporary(call, table->starts);
    ch_gather_rows(call, &table->ids, &sorted_keys, &table->starts, 0);
  }
  while (ch_is_ok(call) && round.segments.count) {
    sort_segments(call, &round, sorted_keys.data);
    round.segments =
        find_segments(call, &round.segments, sorted_keys.data, 1U << round.code_bit_count);
  }
}
