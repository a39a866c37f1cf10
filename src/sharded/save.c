// Saves a sharded table. The tiled writer takes ascending rows, so each round sends rank 0 the keys
// of one range of rows.
#include "src/sharded/sharded.h"

typedef struct save_state {
  ch_collective collective;
  cuhash_tiled_writer *writer;  // on rank 0
  cuhash_array keys, rows;      // the shard's, on the host
  ch_round round;
  int64_t rows_per_round;
} save_state;

// Appends keys in ascending order of their distinct `rows`, which lie in the round from
// `first_row`.
static void append_in_order(ch_call *call, const save_state *self, const cuhash_array *keys,
                            const cuhash_array *rows, int64_t first_row) {
  int64_t count = ch_get_row_count(rows);
  uint32_t *pairs = ch_allocate_scratch(call, 4 * count, sizeof *pairs);
  if (!pairs) return;
  ch_sort_arrays input = {pairs, pairs + count}, sorted = {pairs + 2 * count, pairs + 3 * count};
  for (int64_t i = 0; i < count; i++) {
    input.keys[i] = (uint32_t)(((const int64_t *)rows->data)[i] - first_row);
    input.values[i] = (uint32_t)i;
  }
  ch_sort_pairs(call, sorted, input, count, 64 - __builtin_clzll((uint64_t)self->rows_per_round));
  cuhash_array order = {sorted.values, CUHASH_I32, CUHASH_CPU, 1, {count}};
  cuhash_array sorted_keys = ch_allocate_temporary(call, *keys);
  cuhash_array sorted_rows = ch_allocate_temporary(call, *rows);
  ch_gather_rows(call, &sorted_keys, keys, &order, 0);
  ch_gather_rows(call, &sorted_rows, rows, &order, 0);
  ch_run_step(call,
              cuhash_tiled_append_rows(self->writer, &sorted_keys, &sorted_rows, 0, call->error));
}

static void write_round(ch_call *call, save_state *self, int64_t first_row) {
  const cuhash_storage *mark = call->scratch;
  int64_t count = self->round.receive_count, dims = self->keys.shape[1];
  cuhash_array keys = ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, dims));
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, count));
  ch_exchange_items(call, &self->collective, &self->round, (size_t)dims * sizeof(int32_t),
                    self->keys.data, keys.data);
  ch_exchange_items(call, &self->collective, &self->round, sizeof(int64_t), self->rows.data,
                    rows.data);
  if (self->writer) append_in_order(call, self, &keys, &rows, first_row);
  ch_rewind_scratch(call, mark);
}

static void write_keys(ch_call *call, save_state *self) {
  const int64_t *rows = self->rows.data;
  for (int64_t next = 0, count = self->rows.shape[0];;) {
    // The round starts at the min unsent row of all ranks.
    int64_t complement =
        ch_agree_on_max(call, &self->collective, next < count ? INT64_MAX - rows[next] : 0);
    if (!complement) return;
    int64_t first_row = INT64_MAX - complement, first = next;
    while (next < count && rows[next] - first_row < self->rows_per_round) next++;
    self->round.send_offsets[0] = (int)first;
    self->round.send_counts[0] = (int)(next - first);
    if (ch_plan_round(call, &self->collective, &self->round, true)) {
      write_round(call, self, first_row);
    }
  }
}

static void open_writer(ch_call *call, save_state *self, const cuhash_table *shard,
                        const char *path, size_t memory) {
  cuhash_grid grid = cuhash_table_get_grid(shard);
  cuhash_array no_keys = ch_make_matrix_shape(CUHASH_I32, 0, shard->dims);
  ch_run_step(call, cuhash_tiled_create(call->context, path, shard->batched, memory, &self->writer,
                                        call->error));
  ch_run_step(call, cuhash_tiled_set_grid(self->writer, &grid, call->error));
  ch_run_step(call, cuhash_tiled_append(self->writer, &no_keys, call->error));
}

static void save_table(ch_call *call, save_state *self, const cuhash_sharded *table,
                       const char *path, size_t memory) {
  int64_t count = table->shard->index.key_count, dims = table->shard->dims;
  cuhash_array keys = ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, dims));
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, count));
  ch_list_shard_keys(call, table, &keys, &rows);
  self->keys = ch_prepare_host_operand(call, &keys, "coords");
  self->rows = ch_prepare_host_operand(call, &rows, "rows");
  self->round = ch_allocate_round(call, &self->collective);
  // Ranks may differ in `round_bytes`, and rank 0 receives the round.
  self->rows_per_round = ch_agree_on_max(
      call, &self->collective,
      table->transport.rank == 0 ? ch_max(table->round_bytes / (4 * dims + 8), 1) : 0);
  if (!ch_is_ok(call)) return;

  ch_call host_call = ch_begin_call(call->context->host, call->error);
  if (table->transport.rank == 0) open_writer(&host_call, self, table->shard, path, memory);
  write_keys(&host_call, self);
  if (self->writer) {
    int64_t trailing_row_count = table->row_count - cuhash_tiled_numbered(self->writer);
    ch_run_step(&host_call, cuhash_tiled_skip(self->writer, trailing_row_count, call->error));
    ch_run_step(&host_call, cuhash_tiled_finish(self->writer, nullptr, nullptr, call->error));
    cuhash_tiled_writer_free(self->writer);
  }
  ch_set_status(call, ch_end_call(&host_call));
}

cuhash_status cuhash_sharded_save(cuhash_sharded *table, const char *path, size_t memory,
                                  cuhash_error *error) {
  save_state self = {};
  ch_call call = ch_begin_sharded_call(&self.collective, table, "save", error);
  if (ch_is_ok(&call)) save_table(&call, &self, table, path, memory);
  return ch_end_sharded_call(&call, &self.collective, table);
}
