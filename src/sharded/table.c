// The calls on a sharded table that exchange no keys.
#include "src/sharded/sharded.h"

ch_call ch_begin_sharded_call(ch_collective *collective, cuhash_sharded *table, const char *name,
                              cuhash_error *error) {
  if (!table) return ch_begin_collective(collective, nullptr, nullptr, name, error);
  ch_call call = ch_begin_collective(collective, table->context, &table->transport, name, error);
  const int64_t identity[] = {table->key_count, table->row_count, table->shard->dims};
  ch_add_to_signature(collective, identity, sizeof identity);
  return call;
}

cuhash_status ch_end_sharded_call(ch_call *call, ch_collective *collective, cuhash_sharded *table) {
  if (table) table->bytes_sent += collective->bytes_sent;
  return ch_end_collective(call, collective);
}

void ch_list_shard_keys(ch_call *call, const cuhash_sharded *table, const cuhash_array *coords,
                        const cuhash_array *rows) {
  const cuhash_storage *mark = call->scratch;
  cuhash_array positions = ch_allocate_temporary(call, ch_replace_dtype(*rows, CUHASH_I32));
  ch_index_keys(call, &table->shard->index, coords, &positions, 1);
  if (ch_is_ok(call)) ch_gather_rows(call, rows, &table->rows, &positions, 0);
  ch_rewind_scratch(call, mark);
}

cuhash_status cuhash_sharded_get_local_keys(cuhash_sharded *table, int base, cuhash_array *coords,
                                            cuhash_array *rows, cuhash_error *error) {
  ch_collective collective;
  ch_call call = ch_begin_sharded_call(&collective, table, "get_local_keys", error);
  if (ch_check_base(&call, base)) {
    int64_t count = table->shard->index.key_count, offset = base;
    cuhash_array keys = ch_prepare_result(
        &call, coords, ch_make_matrix_shape(CUHASH_I32, count, table->shard->dims));
    cuhash_array result = ch_prepare_result(&call, rows, ch_make_vector_shape(CUHASH_I64, count));
    cuhash_array stored_rows = ch_allocate_temporary(&call, result);
    ch_list_shard_keys(&call, table, &keys, &stored_rows);
    ch_run_step(&call, cuhash_combine(call.context, &stored_rows, CUHASH_ADD,
                                      &(cuhash_array){&offset, CUHASH_I64}, &result, call.error));
  }
  return ch_end_sharded_call(&call, &collective, table);
}

cuhash_sharded_stats cuhash_sharded_get_stats(const cuhash_sharded *table) {
  if (!table) return (cuhash_sharded_stats){};
  return (cuhash_sharded_stats){.keys = table->key_count,
                                .rows = table->row_count,
                                .local_keys = table->shard->index.key_count,
                                .bytes_sent = table->bytes_sent,
                                .dims = table->shard->dims,
                                .device = table->context->device,
                                .batched = table->shard->batched,
                                .grid = cuhash_table_get_grid(table->shard)};
}

void cuhash_sharded_free(cuhash_sharded *table) {
  if (!table) return;
  cuhash_context *context = table->context;
  cuhash_table_free(table->shard);
  cuhash_release(&table->rows);
  ch_free_object(context, table, sizeof *table);
  ch_release_context(context);
}
