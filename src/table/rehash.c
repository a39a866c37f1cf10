// Moves an index's bricks to a layout with spare capacity, without decoding a key.
#include "src/table/rehash.h"

#include "kernels/table/rehash.h"

enum { MAX_REGION_SLOTS = 4096, OVERFLOW_SLOTS = 32, MIN_SPARE_ENTRIES = 64 };

// The load factor doubles between two rehashes. With the row list's growth factor, that keeps an
// index within 2.5 times the bytes of a compact one.
constexpr double initial_load = 0.3;
constexpr double max_load = 0.6;
constexpr double row_list_growth = 2.3;

static int64_t count_items(const ch_index *index) {
  return ch_ceil_div(ch_count_index_slots(index), CH_SLOTS_PER_ITEM);
}

// Returns counts for ch_scan_counts or ch_exclusive_sum.
static int64_t *count_entries(ch_call *call, const ch_index *index, bool counts_runs) {
  ch_count_entries_job job = {ch_allocate_scratch(call, count_items(index) + 1, sizeof(int64_t)),
                              index->view.layout, counts_runs};
  CH_LAUNCH(call, count_entries, job, count_items(index));
  return job.counts;
}

cuhash_array ch_list_index_values(ch_call *call, const ch_index *index) {
  cuhash_array values =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, index->key_count));
  int64_t *offsets = count_entries(call, index, false);
  ch_exclusive_sum(call, offsets, count_items(index));
  ch_list_values_job job = {values.data, offsets, index->view.layout};
  CH_LAUNCH(call, list_values, job, count_items(index));
  return values;
}

// The spare entries are proportional to the whole index, which amortises the next rehash.
static int64_t choose_row_capacity(ch_call *call, const ch_index *source, int64_t run_size,
                                   int64_t reserved_size) {
  int64_t required_size = run_size + reserved_size + MIN_SPARE_ENTRIES;
  if (required_size > INT32_MAX) {
    ch_fail(call, CUHASH_INVALID, "coords: an edit needs %" PRId64 " row entries, more than %d",
            required_size, INT32_MAX);
  }
  int64_t listed_count = ch_min(source->key_count, run_size);
  int64_t capacity =
      ch_max((int64_t)((double)listed_count * row_list_growth), required_size + required_size / 4);
  return ch_min(capacity + source->brick_count, INT32_MAX);
}

void ch_allocate_editable_layout(ch_call *call, ch_index *target, const ch_index *source,
                                 int64_t run_size, ch_reservation reservation) {
  int64_t brick_count = source->brick_count + reservation.brick_count + 4;
  int64_t home_count = (int64_t)((double)brick_count / initial_load);
  int64_t region_count = ch_ceil_div(home_count, MAX_REGION_SLOTS);
  home_count = ch_ceil_div(home_count, 4 * region_count) * 4;
  // Slot indices are 32-bit.
  home_count = ch_min(home_count, (UINT32_MAX / region_count - OVERFLOW_SLOTS) / 4 * 4);
  ch_build_job job = {
      .layout = {.region_count = (uint32_t)region_count,
                 .slots_per_region = (uint32_t)home_count + OVERFLOW_SLOTS,
                 .home_count = (uint32_t)home_count},
      .row_capacity = choose_row_capacity(call, source, run_size, reservation.row_list_size)};
  if (ch_allocate_layout(call, &job, 0)) ch_fill_bytes(call, job.layout.slots, 0, job.slots->bytes);
  target->parts[CH_SLOTS] = job.slots;
  target->parts[CH_ROW_LIST] = job.rows;
  target->view.layout = job.layout;
  target->max_used_slot_count = (int64_t)((double)(region_count * home_count) * max_load);
}

void ch_replace_index(ch_index *index, ch_index *replacement) {
  replacement->edit_count = index->edit_count + 1;
  ch_index_release(index);
  *index = *replacement;
  *replacement = (ch_index){};
}

bool ch_rehash_index(ch_call *call, ch_index *index, ch_reservation reservation) {
  const cuhash_storage *mark = call->scratch;
  int64_t *offsets = count_entries(call, index, true);
  ch_index rehashed = *index;
  for (int part = CH_EXTERNAL_AXES; part < CH_INDEX_PART_COUNT; part++)
    ch_retain_storage(rehashed.parts[part]);
  rehashed.row_list_size = ch_scan_counts(call, offsets, count_items(index));
  rehashed.used_slot_count = index->brick_count;
  ch_allocate_editable_layout(call, &rehashed, index, rehashed.row_list_size, reservation);
  ch_move_bricks_job job = {rehashed.view.layout, index->view.layout, offsets,
                            ch_create_error_index(call)};
  CH_LAUNCH(call, move_bricks, job, count_items(index));
  bool is_complete = ch_read_error_index(call, job.error_index) < 0 && ch_is_ok(call);
  if (is_complete) ch_replace_index(index, &rehashed);
  ch_index_release(&rehashed);
  ch_rewind_scratch(call, mark);
  return is_complete;
}

static int64_t count_words(const ch_index *index, int part) {
  return index->parts[part] ? (int64_t)(index->parts[part]->bytes / sizeof(int32_t)) : 0;
}

static void attempt_insert(ch_call *call, ch_index *index, ch_insert_job *job) {
  const cuhash_storage *mark = call->scratch;
  job->view = index->view;
  job->counts = (ch_index_counts){index->key_count, index->brick_count, index->used_slot_count,
                                  index->row_list_size, index->span};
  job->limits = (ch_index_counts){.used_slot_count = index->max_used_slot_count,
                                  .row_list_size = count_words(index, CH_ROW_LIST),
                                  .position_count = count_words(index, CH_WIDE_ROWS)};
  CH_DISPATCH(call, ch_insert_into_layout, job);
  ch_rewind_scratch(call, mark);
  index->key_count = job->counts.key_count;
  index->brick_count = job->counts.brick_count;
  index->used_slot_count = job->counts.used_slot_count;
  index->row_list_size = job->counts.row_list_size;
  index->span = job->counts.position_count;
  index->edit_count++;
}

void ch_insert_with_rehash(ch_call *call, ch_index *index, ch_insert_job *job) {
  for (attempt_insert(call, index, job); ch_is_ok(call) && job->status == CH_LAYOUT_FULL;
       attempt_insert(call, index, job)) {
    if (!ch_rehash_index(call, index, job->reservation)) {
      job->status = CH_HASH_CONFLICT;
      return;
    }
  }
}
