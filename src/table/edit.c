// Inserts and erases keys in place.
#include "src/table/edit.h"

#include "kernels/table/keys.h"
#include "src/table/rehash.h"

// A batch with more than BUILD_RATIO times the table's keys is faster to build than to insert.
enum { BUILD_RATIO = 4, MAX_REBUILDS = 200 };

// A refit to a new box takes time in proportion to the table. Each inserted key pays for
// REFIT_CREDIT refitted keys, and a table that owes MAX_UNPAID_REFITS takes wide keys, which have
// no box. So no sequence of keys costs more than amortised constant time.
enum { REFIT_CREDIT = 2, MAX_UNPAID_REFITS = 8, MIN_REFIT_KEY_COUNT = 1024 };

ch_call ch_begin_table_edit(const cuhash_table *table, cuhash_error *error) {
  ch_call call = ch_begin_call(cuhash_table_context(table), error);
  ch_check_not_capturing(&call, "insert or erase keys");
  return call;
}

static void rebuild_index(ch_call *call, cuhash_table *table, const cuhash_array *keys,
                          const ch_insert_job *job, int64_t span) {
  int64_t key_count = table->index.key_count;
  if (job->status == CH_KEY_OUTSIDE_BOX) table->refit_cost += key_count;
  bool allows_narrow =
      keys->shape[1] <= 2 ||
      table->refit_cost <= MAX_UNPAID_REFITS * ch_max(key_count, MIN_REFIT_KEY_COUNT);
  ch_rebuild_index(call, &table->index, keys, span, job->reservation, job->status, allows_narrow);
}

// Only a compact index with inline fields can keep its codec.
static bool try_keep_codec(ch_call *call, ch_index *index) {
  const ch_codec *codec = &index->view.codec;
  if (!index->key_count || codec->wide || codec->dims > CH_MAX_INLINE_AXES ||
      !ch_rehash_index(call, index, (ch_reservation){})) {
    return false;
  }
  ch_widen_limits(index->view.codec.inline_axes, index->view.codec.dims);
  return true;
}

void ch_insert_table_keys(ch_call *call, cuhash_table *table, const cuhash_array *keys,
                          ch_insert_job *job, int64_t span) {
  ch_record_insertion(call, &table->pyramid, keys, table->index.key_count);
  if (!ch_is_ok(call)) return;
  ch_index *index = &table->index;
  job->coords = keys->data;
  job->count = ch_get_row_count(keys);
  if (!index->max_used_slot_count && !try_keep_codec(call, index))
    rebuild_index(call, table, keys, job, span);
  for (int rebuild_count = 0; ch_is_ok(call); rebuild_count++) {
    if (!index->view.codec.wide) index->span = span;
    ch_insert_with_rehash(call, index, job);
    if (job->status == CH_INSERTED) break;
    ch_require(call, rebuild_count < MAX_REBUILDS,
               "coords must not change during an edit; %d attempts failed", rebuild_count);
    rebuild_index(call, table, keys, job, span);
  }
  if (ch_is_ok(call)) {
    table->refit_cost = ch_max(table->refit_cost - REFIT_CREDIT * job->count, 0);
  } else if (job->new_key_count) {
    ch_undo_insertion(table, keys, job->rows, nullptr);
  }
}

int32_t *ch_query_rows(ch_call *call, const cuhash_table *table, const cuhash_array *keys) {
  int32_t *rows = ch_allocate_scratch(call, ch_get_row_count(keys), sizeof *rows);
  ch_index_query(call, &table->index, keys, rows, 0, true);
  return rows;
}

void *ch_allocate_erase_workspace(ch_call *call, int64_t key_count) {
  if (!ch_is_ok(call) || call->context->device == CUHASH_CPU) return nullptr;
  return ch_allocate_scratch(call, key_count + 1, CH_ERASE_WORKSPACE_BYTES);
}

int64_t ch_erase_table_keys(ch_call *call, cuhash_table *table, const cuhash_array *keys,
                            ch_erase_job job) {
  ch_index *index = &table->index;
  if (!ch_is_ok(call) || !index->key_count || !ch_get_row_count(keys)) return 0;
  job.coords = keys->data;
  job.count = ch_get_row_count(keys);
  job.view = index->view;
  if (!job.workspace) job.workspace = ch_allocate_erase_workspace(call, job.count);
  if (!job.rows && job.workspace && index->view.codec.wide)
    job.rows = ch_query_rows(call, table, keys);
  CH_DISPATCH(call, ch_erase_from_layout, &job);
  table->pyramid.erased_count += job.erased_key_count;
  index->key_count -= job.erased_key_count;
  index->brick_count -= job.erased_brick_count;
  index->edit_count += job.erased_key_count > 0;
  return job.erased_key_count;
}

void ch_undo_insertion(cuhash_table *table, const cuhash_array *keys, const int32_t *rows,
                       void *workspace) {
  ch_call call = ch_begin_call(table->context, nullptr);
  ch_erase_table_keys(&call, table, keys,
                      (ch_erase_job){.rows = rows, .only_new_rows = true, .workspace = workspace});
  ch_end_call(&call);
}

void ch_clear_table(ch_call *call, cuhash_table *table) {
  ch_index empty;
  cuhash_array no_keys = ch_make_matrix_shape(CUHASH_I32, 0, table->dims);
  ch_index_build(call, &empty, &no_keys, nullptr, 0);
  if (!ch_is_ok(call)) return;
  ch_replace_index(&table->index, &empty);
  ch_release_pyramid(&table->pyramid);
  table->row_count = table->refit_cost = 0;
}

// Builds a compact index of the table's keys followed by `batch`.
static void build_with_batch(ch_call *call, cuhash_table *table, const cuhash_array *batch) {
  int64_t old_count = table->index.key_count, new_count = ch_get_row_count(batch);
  cuhash_array keys = *batch, rows = {};
  if (table->row_count) {
    keys = ch_allocate_temporary(
        call, ch_make_matrix_shape(CUHASH_I32, old_count + new_count, batch->shape[1]));
    rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, old_count + new_count));
    if (!ch_is_ok(call)) return;
    cuhash_array old_keys = cuhash_slice(&keys, 0, old_count),
                 old_rows = cuhash_slice(&rows, 0, old_count);
    ch_index_keys(call, &table->index, &old_keys, &old_rows, 0);
    ch_copy_bytes(call, cuhash_slice(&keys, old_count, new_count).data, batch->data,
                  cuhash_bytes(batch), CH_ON_DEVICE);
    ch_offset_indices_job job = {cuhash_slice(&rows, old_count, new_count).data, nullptr,
                                 (int32_t)table->row_count};
    CH_LAUNCH(call, offset_indices, job, new_count);
  }
  ch_release_pyramid(&table->pyramid);
  ch_index built;
  ch_index_build(call, &built, &keys, rows.data, table->row_count + new_count);
  if (ch_is_ok(call)) ch_replace_index(&table->index, &built);
}

static cuhash_array check_edit(ch_call *call, const cuhash_table *table,
                               const cuhash_array *coords) {
  ch_require(call, !table->belongs_to_map, "table belongs to a map, which alone can edit it");
  return ch_check_table_keys(call, coords, ch_is_ok(call) ? table->dims : 0);
}

cuhash_status cuhash_insert(cuhash_table *table, const cuhash_array *coords, cuhash_error *error) {
  ch_call call = ch_begin_table_edit(table, error);
  if (!table) return ch_end_call(&call);
  cuhash_array keys = check_edit(&call, table, coords);
  int64_t count = ch_get_row_count(&keys);
  ch_check_grid_dims(&call, &table->grid, keys.shape[1], table->batched);
  if (!ch_require(&call, count <= CUHASH_MAX_ROWS - table->row_count,
                  "coords: a table holds at most %d rows, and has %" PRId64, CUHASH_MAX_ROWS,
                  table->row_count) ||
      !ch_check_batched_dims(&call, keys.shape[1], table->batched) || count == 0) {
    return ch_end_call(&call);
  }
  if (count > BUILD_RATIO * table->index.key_count) {
    build_with_batch(&call, table, &keys);
  } else {
    ch_insert_job job = {.first_row = table->row_count};
    if (call.context->device == CUHASH_CPU) job.rows = ch_query_rows(&call, table, &keys);
    ch_insert_table_keys(&call, table, &keys, &job, table->row_count + count);
  }
  if (ch_is_ok(&call)) {
    table->dims = (int)keys.shape[1];
    table->row_count += count;
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_erase_keys(cuhash_table *table, const cuhash_array *coords,
                                cuhash_error *error) {
  ch_call call = ch_begin_table_edit(table, error);
  cuhash_array keys = check_edit(&call, table, coords);
  if (ch_is_ok(&call)) ch_erase_table_keys(&call, table, &keys, (ch_erase_job){});
  return ch_end_call(&call);
}
