// Builds, copies and frees a table.
#include "src/table/table.h"
#include "kernels/table/keys.h"

static void create_table(ch_call *call, const cuhash_array *keys, const int32_t *rows,
                         int64_t numbered, bool batched, cuhash_table **result) {
  if (!ch_require(call, result, "table must not be NULL")) return;
  ch_check_batched_dims(call, keys->shape[1], batched);
  cuhash_table *table = *result = ch_allocate_object(call, sizeof *table);
  if (!table) return;
  *table = (cuhash_table){.context = ch_retain_context(call->context),
                          .references = 1,
                          .dims = (int)keys->shape[1],
                          .batched = batched,
                          .row_count = numbered};
  ch_index_build(call, &table->index, keys, rows, rows ? numbered : ch_get_row_count(keys));
  if (ch_is_ok(call)) return;
  cuhash_table_free(table);
  *result = nullptr;
}

cuhash_status cuhash_build(cuhash_context *context, const cuhash_array *coords, bool batched,
                           cuhash_table **table, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  create_table(&call, &keys, nullptr, ch_get_row_count(&keys), batched, table);
  return ch_end_call(&call);
}

static const int32_t *check_ascending_rows(ch_call *call, const cuhash_array *rows, int64_t count,
                                           int64_t numbered) {
  cuhash_array input = ch_prepare_operand(call, rows, "rows");
  ch_require(call, input.rank == 1 && input.shape[0] == count,
             "rows: one for each of %" PRId64 " keys expected, got %s", count,
             cuhash_describe(&input).text);
  ch_check_ascending_job job = {ch_ensure_dtype(call, &input, CUHASH_I32, "rows").data, numbered,
                                nullptr};
  job.error_index = ch_create_error_index(call);
  CH_LAUNCH(call, check_ascending, job, count);
  int64_t error_index = ch_read_error_index(call, job.error_index);
  ch_require(call, error_index < 0,
             "rows: they must ascend below %" PRId64 ", but entry %" PRId64 " does not", numbered,
             error_index + 1);
  return job.rows;
}

cuhash_status cuhash_restore(cuhash_context *context, const cuhash_array *coords,
                             const cuhash_array *rows, int64_t numbered, bool batched,
                             cuhash_table **table, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  ch_require(&call, numbered >= ch_get_row_count(&keys) && numbered <= CUHASH_MAX_ROWS,
             "numbered: %" PRId64 " to %d expected, got %" PRId64, ch_get_row_count(&keys),
             CUHASH_MAX_ROWS, numbered);
  const int32_t *row_data =
      rows ? check_ascending_rows(&call, rows, ch_get_row_count(&keys), numbered) : nullptr;
  create_table(&call, &keys, row_data, numbered, batched, table);
  return ch_end_call(&call);
}

cuhash_status cuhash_table_copy(cuhash_context *context, cuhash_table *source, cuhash_table **table,
                                cuhash_error *error) {
  cuhash_array coords = {}, rows = {};
  cuhash_status status = cuhash_keys(source, 0, &coords, &rows, error);
  // Another context on the same GPU has another stream.
  if (!status) status = cuhash_sync(source->context, error);
  if (!status) {
    status =
        cuhash_restore(context, &coords, &rows, source->row_count, source->batched, table, error);
  }
  if (!status) {
    cuhash_grid grid = cuhash_table_get_grid(source);
    status = cuhash_table_set_grid(*table, &grid, error);
    if (status) {
      cuhash_table_free(*table);
      *table = nullptr;
    }
  }
  cuhash_release(&coords);
  cuhash_release(&rows);
  return status;
}

cuhash_table *cuhash_table_retain(cuhash_table *table) {
  if (table) __atomic_fetch_add(&table->references, 1, __ATOMIC_RELAXED);
  return table;
}

void cuhash_table_free(cuhash_table *table) {
  if (!table || __atomic_sub_fetch(&table->references, 1, __ATOMIC_ACQ_REL) > 0) return;
  cuhash_context *context = table->context;
  ch_release_pyramid(&table->pyramid);
  ch_index_release(&table->index);
  ch_release_grid(&table->grid);
  ch_free_object(context, table, sizeof *table);
  ch_release_context(context);
}

cuhash_context *cuhash_table_context(const cuhash_table *table) {
  return table ? table->context : nullptr;
}

int cuhash_table_dims(const cuhash_table *table) { return table->dims; }

cuhash_status cuhash_table_stats(cuhash_table *table, cuhash_stats *stats, cuhash_error *error) {
  ch_call call = ch_begin_table_read(table, error);
  if (ch_require(&call, stats, "stats must not be NULL")) {
    const ch_index *index = &table->index;
    *stats = (cuhash_stats){.keys = index->key_count,
                            .rows = table->row_count,
                            .bricks = index->brick_count,
                            .slots = ch_count_index_slots(index),
                            .bytes = ch_get_index_bytes(index),
                            .dims = table->dims,
                            .batched = table->batched,
                            .wide = index->view.coords != nullptr};
  }
  return ch_end_call(&call);
}
