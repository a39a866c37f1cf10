// Builds a sharded table. Each owner orders the keys that it receives by source rank, which is by
// ascending row, so an ordinary build keeps each key's first row.
#include "src/sharded/distribute.h"

// A batch's item count fits in an int, even if each key goes to many ranks.
enum { MAX_ROUND_BYTES = 1 << 30 };
enum { CPU_ROUND_BYTES = 4 << 20, GPU_ROUND_BYTES = 64 << 20, ROUND_BYTES_PER_RANK = 64 << 10 };

static int64_t choose_round_bytes(const cuhash_sharded *table, size_t requested_bytes) {
  if (requested_bytes) {
    return requested_bytes < MAX_ROUND_BYTES ? (int64_t)requested_bytes : MAX_ROUND_BYTES;
  }
  return ch_min(ch_max(table->context->device == CUHASH_CPU ? CPU_ROUND_BYTES : GPU_ROUND_BYTES,
                       (int64_t)table->transport.rank_count * ROUND_BYTES_PER_RANK),
                MAX_ROUND_BYTES);
}

// Returns the sum of `value` over all ranks. `prefix_sums`, if not NULL, receives for each rank the
// sum over the lower ones.
static int64_t sum_over_ranks(ch_call *call, ch_collective *collective, int64_t value,
                              int64_t *prefix_sums) {
  int rank_count = collective->transport->rank_count;
  int64_t *send = ch_allocate_host_scratch(call, rank_count, sizeof *send);
  int64_t *receive = ch_allocate_host_scratch(call, rank_count, sizeof *receive), sum = 0;
  for (int rank = 0; send && rank < rank_count; rank++) send[rank] = value;
  if (!ch_transpose_values(call, collective, true, send, receive)) return 0;
  for (int rank = 0; rank < rank_count; sum += receive[rank++]) {
    if (prefix_sums) prefix_sums[rank] = sum;
  }
  return sum;
}

// Allocates the table's `rows` for `count` positions, and returns a view of those.
static cuhash_array allocate_rows(ch_call *call, cuhash_array *rows, int64_t count) {
  *rows = ch_make_vector_shape(CUHASH_I64, count + 1);
  if (!ch_run_step(call, cuhash_allocate(call->context, rows, call->error))) {
    return *rows = (cuhash_array){};
  }
  ch_fill_bytes(call, rows->data, 0xff, sizeof(int64_t));
  return cuhash_slice(rows, 1, count);
}

// Returns the keys that this rank owns, by ascending row, and sets the table's rows.
static cuhash_array collect_shard_keys(ch_call *call, ch_collective *collective,
                                       cuhash_sharded *table, ch_key_source source,
                                       const cuhash_sharded_options *options) {
  ch_received_keys received = {table->transport.rank_count};
  int64_t row_count = ch_distribute_keys(call, collective, source, options, &received);
  int64_t *first_rows = ch_allocate_host_scratch(call, received.rank_count, sizeof *first_rows);
  table->row_count = sum_over_ranks(call, collective, row_count, first_rows);
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, received.count, received.dims));
  cuhash_array rows = allocate_rows(call, &table->rows, received.count);
  ch_move_received_keys(call, &received, (ch_keys_and_rows){keys.data, rows.data}, first_rows);
  return keys;
}

// Rebuilds the shard from its distinct keys, so that it stores no rows of repeats.
static void compact_shard(ch_call *call, cuhash_sharded *table) {
  cuhash_sharded original = *table;
  int64_t count = original.shard->index.key_count;
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, original.shard->dims));
  cuhash_array rows = allocate_rows(call, &table->rows, count);
  ch_list_shard_keys(call, &original, &keys, &rows);
  bool batched = original.shard->batched;
  cuhash_table_free(original.shard);
  cuhash_release(&original.rows);
  table->shard = nullptr;
  ch_run_step(call, cuhash_build(call->context, &keys, batched, &table->shard, call->error));
}

static void build_shard(ch_call *call, ch_collective *collective, cuhash_sharded *table,
                        ch_key_source source, cuhash_sharded_options *options) {
  table->round_bytes = choose_round_bytes(table, options->round_bytes);
  options->round_bytes = (size_t)table->round_bytes;
  cuhash_array keys = collect_shard_keys(call, collective, table, source, options);
  ch_run_step(call,
              cuhash_build(call->context, &keys, options->batched, &table->shard, call->error));
  ch_rewind_scratch(call, nullptr);
  if (table->shard && 4 * table->shard->index.key_count < 3 * ch_get_row_count(&keys)) {
    compact_shard(call, table);
  }
  ch_run_step(call, cuhash_table_set_grid(table->shard, &options->grid, call->error));
  table->key_count =
      sum_over_ranks(call, collective, table->shard ? table->shard->index.key_count : 0, nullptr);
  table->bytes_sent = collective->bytes_sent;
}

// The source of a build from one array. `user` is its chunk, which this clears.
static cuhash_status take_single_chunk(void *user, cuhash_sharded_chunk *chunk, cuhash_error *) {
  *chunk = *(cuhash_sharded_chunk *)user;
  *(cuhash_sharded_chunk *)user = (cuhash_sharded_chunk){};
  return CUHASH_OK;
}

// The keys come from `coords` or from `source`, and the other is NULL.
static cuhash_status build_table(cuhash_context *context, const cuhash_transport *transport,
                                 const cuhash_array *coords, ch_key_source source,
                                 const cuhash_sharded_options *options, cuhash_sharded **table,
                                 cuhash_error *error) {
  ch_collective collective;
  ch_call call = ch_begin_collective(&collective, context, transport, "build", error);
  cuhash_sharded_options settings = {};
  if (options && ch_require(&call, options->size, "options: set size to sizeof the structure")) {
    memcpy(&settings, options, options->size < sizeof settings ? options->size : sizeof settings);
  }
  cuhash_sharded_chunk chunk = {coords, settings.rows, settings.row_count};
  if (coords) {
    source = (ch_key_source){take_single_chunk, &chunk};
  } else {
    ch_require(&call, source.read_chunk, "coords or source must not be NULL");
    ch_require(&call, !chunk.rows && !chunk.row_count,
               "options: rows and row_count must be given with each chunk");
  }
  bool is_valid = ch_require(&call, transport && table, "transport and table must not be NULL");
  cuhash_sharded *result = is_valid ? ch_allocate_object(&call, sizeof *result) : nullptr;
  if (result) {
    *result = (cuhash_sharded){ch_retain_context(context), *transport};
    build_shard(&call, &collective, result, source, &settings);
  }
  cuhash_status status = ch_end_collective(&call, &collective);
  if (status != CUHASH_OK) cuhash_sharded_free(result);
  if (table) *table = status == CUHASH_OK ? result : nullptr;
  return status;
}

cuhash_status cuhash_sharded_build(cuhash_context *context, const cuhash_transport *transport,
                                   const cuhash_array *coords,
                                   const cuhash_sharded_options *options, cuhash_sharded **table,
                                   cuhash_error *error) {
  return build_table(context, transport, coords, (ch_key_source){}, options, table, error);
}

cuhash_status cuhash_sharded_build_from_chunks(cuhash_context *context,
                                               const cuhash_transport *transport,
                                               cuhash_sharded_source source, void *user,
                                               const cuhash_sharded_options *options,
                                               cuhash_sharded **table, cuhash_error *error) {
  return build_table(context, transport, nullptr, (ch_key_source){source, user}, options, table,
                     error);
}
