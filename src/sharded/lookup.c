// The sharded table's implementation of the lookup interface. A query goes to its owners, which
// look it up in their shards and reply with rows.
#include "kernels/sharded/rows.h"
#include "src/sharded/router.h"

// The interface's `table`, for one call.
typedef struct lookup {
  cuhash_sharded *table;
  ch_collective collective;
} lookup;

static ch_call begin_read(void *handle, cuhash_error *error) {
  lookup *self = handle;
  return ch_begin_sharded_call(&self->collective, self->table, "lookup", error);
}

static cuhash_status end_read(ch_call *call, void *handle) {
  lookup *self = handle;
  return ch_end_sharded_call(call, &self->collective, self->table);
}

static ch_key_shape get_key_shape(const void *handle) {
  const cuhash_table *shard = ((const lookup *)handle)->table->shard;
  return (ch_key_shape){shard->dims, shard->batched};
}

// Receives one round's queries, and sends their replies to each source's `replies`.
static void serve_round(ch_call *call, const cuhash_sharded *table, const ch_router *router,
                        const ch_stencil *stencil, int64_t *replies) {
  const cuhash_storage *mark = call->scratch;
  const ch_index *index = &table->shard->index;
  int64_t count = router->round.receive_count, offset_count = stencil ? stencil->count : 1;
  int dims = table->shard->dims;
  cuhash_array keys =
      ch_allocate_host_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, dims));
  ch_exchange_items(call, router->collective, &router->round, (size_t)dims * sizeof(int32_t),
                    router->batch.keys.data, keys.data);
  keys = ch_prepare_operand(call, &keys, "coords");
  int32_t *positions = ch_allocate_scratch(call, offset_count * count, sizeof *positions);
  cuhash_array rows =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I64, count, offset_count));
  if (stencil) {
    ch_map_index_neighbors(call, index, &keys, stencil, positions, 1);
  } else if (ch_is_ok(call)) {
    ch_index_query(call, index, &keys, positions, 1, true);
  }
  ch_encode_replies_job job = {rows.data, positions, table->rows.data, count, offset_count};
  CH_LAUNCH_PLANES(call, encode_replies, job, count,
                   ch_ceil_div(offset_count, CH_OFFSETS_PER_PLANE));
  ch_round reply_round = ch_reverse_round(&router->round);
  ch_exchange_items(call, router->collective, &reply_round, (size_t)offset_count * sizeof *replies,
                    ch_prepare_host_operand(call, &rows, "rows").data, replies);
  ch_rewind_scratch(call, mark);
}

static void fill_misses(ch_call *call, int64_t *rows, int64_t count, int base) {
  ch_fill_bytes(call, rows, base ? 0 : 0xff, (size_t)count * sizeof *rows);
}

// `job` describes the whole result, and has the batch's `replies` in host memory.
static void store_batch(ch_call *call, const ch_batch *batch, ch_decode_replies_job job) {
  if (!ch_is_ok(call) || !batch->count) return;
  ch_expand_repeats_job expand = {job.out + batch->first, nullptr, batch->groups.inverse.data,
                                  job.out_stride, batch->distinct_count};
  job.out = expand.out;
  if (expand.inverse) {
    int64_t count = job.offset_count * batch->distinct_count;
    expand.distinct_rows = job.out = ch_allocate_scratch(call, count, sizeof *job.out);
    job.out_stride = batch->distinct_count;
    if (!job.is_exclusive) fill_misses(call, job.out, count, job.base);
  }
  job.indices = batch->indices;
  job.replies = ch_upload_bytes(call, job.replies,
                                (size_t)(batch->item_count * job.offset_count) * sizeof(int64_t));
  CH_LAUNCH_PLANES(call, decode_replies, job, batch->item_count,
                   ch_ceil_div(job.offset_count, CH_OFFSETS_PER_PLANE));
  if (expand.inverse)
    CH_LAUNCH_PLANES(call, expand_repeats, expand, batch->count, job.offset_count);
}

// A NULL `stencil` looks up the keys themselves.
static void run_lookup(ch_call *call, lookup *self, const cuhash_array *keys,
                       const ch_stencil *stencil, const cuhash_array *out, int base) {
  int64_t offset_count = stencil ? stencil->count : 1, *replies = nullptr;
  if (stencil || !self->table->key_count) fill_misses(call, out->data, cuhash_elements(out), base);
  if (!self->table->key_count || !offset_count) return;
  ch_router router =
      ch_create_router(call, &self->collective, keys, stencil, self->table->round_bytes);
  const ch_batch *batch = &router.batch;
  while (ch_begin_round(call, &router)) {
    if (ch_is_first_round(batch)) {
      replies = ch_allocate_host_scratch(call, batch->item_count * offset_count, sizeof *replies);
    }
    serve_round(call, self->table, &router, stencil, replies);
    if (!ch_is_last_round(batch)) continue;
    store_batch(call, batch,
                (ch_decode_replies_job){.out = out->data,
                                        .replies = replies,
                                        .out_stride = ch_get_row_count(keys),
                                        .offset_count = offset_count,
                                        .base = base,
                                        .is_exclusive = !stencil});
  }
}

static void query_keys(ch_call *call, void *handle, const cuhash_array *keys,
                       const cuhash_array *rows, int base, bool) {
  run_lookup(call, handle, keys, nullptr, rows, base);
}

static void map_neighbors(ch_call *call, void *handle, const cuhash_array *keys,
                          const ch_stencil *stencil, const cuhash_array *map, int base) {
  lookup *self = handle;
  // A table without dims takes them from each rank's queries.
  if (self->table->shard->dims) {
    cuhash_array offsets = ch_list_offsets(call, stencil);
    if (!ch_is_ok(call)) return;
    ch_add_to_signature(&self->collective, offsets.data, cuhash_bytes(&offsets));
    ch_add_to_signature(&self->collective, stencil->stride,
                        (size_t)stencil->dims * sizeof *stencil->stride);
    ch_add_to_signature(&self->collective, &stencil->transposed, sizeof stencil->transposed);
  }
  run_lookup(call, self, keys, stencil, map, base);
}

static const ch_table_kind sharded_kind = {.row_dtype = CUHASH_I64,
                                           .begin_read = begin_read,
                                           .end_read = end_read,
                                           .get_key_shape = get_key_shape,
                                           .query = query_keys,
                                           .map_neighbors = map_neighbors};

cuhash_status cuhash_sharded_query(cuhash_sharded *table, const cuhash_array *coords, int base,
                                   cuhash_array *out, cuhash_error *error) {
  return ch_query_table(&sharded_kind, &(lookup){table}, coords, base, out, error);
}

cuhash_status cuhash_sharded_contains(cuhash_sharded *table, const cuhash_array *coords,
                                      cuhash_array *out, cuhash_error *error) {
  return ch_test_membership(&sharded_kind, &(lookup){table}, coords, out, error);
}

cuhash_status cuhash_sharded_find(cuhash_sharded *table, const int32_t *key, int dims, int64_t *row,
                                  cuhash_error *error) {
  return ch_find_table_row(&sharded_kind, &(lookup){table}, key, dims, row, error);
}

cuhash_status cuhash_sharded_neighbors(cuhash_sharded *table, const cuhash_array *coords,
                                       const cuhash_kernel *kernel, int base, cuhash_array *out,
                                       cuhash_error *error) {
  return ch_map_table_neighbors(&sharded_kind, &(lookup){table}, coords, kernel, base, out, error);
}
