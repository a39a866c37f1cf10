// Creates a writer and appends keys to it.
#include "src/tiled/writer.h"

// Below these budgets, tiles and buffers shrink no further.
enum { MIN_TILE_BUDGET = 64 << 10, MIN_BUFFER_BUDGET = 1 << 20 };
enum { MIN_PARALLEL_BUDGET = 32 << 20 };
enum { BLOCK_BYTES = 256 << 10, BLOCKS_PER_BATCH = 4, MIN_KEYS_PER_TILE = 16 };

static ch_writer_limits compute_limits(int64_t memory, int dims) {
  int64_t buffer_bytes = ch_max(memory, MIN_BUFFER_BUDGET);
  int64_t tile_bytes = ch_min(ch_max(memory, MIN_TILE_BUDGET) / 4, CH_MAX_LOAD_BYTES);
  int64_t keys_per_block = ch_min(buffer_bytes / 64, BLOCK_BYTES) / (4 * dims + 8);
  int64_t thread_count = memory < MIN_PARALLEL_BUDGET ? 1 : memory / (2 * tile_bytes);
  return (ch_writer_limits){
      .keys_per_block = keys_per_block,
      .keys_per_batch = BLOCKS_PER_BATCH * keys_per_block,
      .keys_per_tile = ch_max(tile_bytes / ch_get_load_bytes_per_key(dims), MIN_KEYS_PER_TILE),
      .sample_bytes = buffer_bytes / 8,
      .partition_bytes = buffer_bytes / 2,
      .max_thread_count = (int)ch_min(thread_count, CUHASH_MAX_THREADS)};
}

cuhash_status cuhash_tiled_create(cuhash_context *context, const char *path, bool batched,
                                  size_t memory, cuhash_tiled_writer **writer,
                                  cuhash_error *error) {
  ch_call call = ch_begin_call(context ? context->host : nullptr, error);
  if (!ch_require(&call, writer, "writer must not be NULL")) {
    return ch_end_call(&call);
  }
  cuhash_tiled_writer *result = ch_allocate_object(&call, sizeof *result);
  if (result) {
    result->context = ch_retain_context(call.context);
    result->memory = memory > INT64_MAX ? INT64_MAX
                     : memory           ? (int64_t)memory
                                        : CUHASH_TILED_MEMORY;
    result->batched = batched;
    ch_writer_open(&call, path, &result->file);
    ch_writer_open_scratch(&call, &result->file, &result->spill);
  }
  if (!ch_is_ok(&call)) cuhash_tiled_writer_free(result);
  *writer = ch_is_ok(&call) ? result : nullptr;
  return ch_end_call(&call);
}

void cuhash_tiled_writer_free(cuhash_tiled_writer *writer) {
  if (!writer) return;
  cuhash_context *context = writer->context;
  ch_writer_discard(&writer->spill);
  ch_writer_discard(&writer->file);
  ch_sample_release(&writer->sample);
  ch_release_storage(writer->staging);
  ch_release_storage(writer->partition.memory);
  ch_release_grid(&writer->grid);
  ch_free_object(context, writer, sizeof *writer);
  ch_release_context(context);
}

ch_call ch_begin_writing(cuhash_tiled_writer *writer, cuhash_error *error) {
  ch_call call = ch_begin_call(writer ? writer->context : nullptr, error);
  ch_require(&call, writer && writer->file.is_open, "the writer has finished");
  return call;
}

cuhash_status cuhash_tiled_set_grid(cuhash_tiled_writer *writer, const cuhash_grid *grid,
                                    cuhash_error *error) {
  ch_call call = ch_begin_writing(writer, error);
  if (ch_is_ok(&call)) ch_set_grid(&call, &writer->grid, grid, writer->dims, writer->batched);
  return ch_end_call(&call);
}

int64_t cuhash_tiled_numbered(const cuhash_tiled_writer *writer) {
  return writer ? writer->row_count : 0;
}

// Each task spills one batch of `list` as a separate chain.
typedef struct spill_job {
  cuhash_tiled_writer *writer;
  ch_keyed_rows list;
  ch_chain chain;
} spill_job;

static ch_keyed_rows slice_rows(ch_keyed_rows list, int64_t index, int64_t size) {
  list.keys += index * size * list.dims;
  if (list.rows) list.rows += index * size;
  list.first_row += index * size;
  list.count = ch_min(size, list.count - index * size);
  return list;
}

static void *spill_batch(ch_call *call, const void *argument, int64_t index) {
  const spill_job *job = argument;
  const ch_writer_limits *limits = &job->writer->limits;
  ch_keyed_rows batch = slice_rows(job->list, index, limits->keys_per_batch);
  ch_chain *chain = ch_allocate_chains(call, 1);
  for (int64_t i = 0; ch_is_ok(call) && i * limits->keys_per_block < batch.count; i++) {
    ch_keyed_rows block = slice_rows(batch, i, limits->keys_per_block);
    ch_spill_write(call, &job->writer->spill, chain, &block);
  }
  return chain;
}

static void join_batch(ch_call *call, void *argument, int64_t index, const void *chain) {
  spill_job *job = argument;
  cuhash_tiled_writer *writer = job->writer;
  ch_keyed_rows batch = slice_rows(job->list, index, writer->limits.keys_per_batch);
  ch_join_chains(call, &writer->spill, &job->chain, *(const ch_chain *)chain);
  if (writer->sample.memory) ch_sample_add(&writer->sample, batch.keys, batch.count);
}

// Spills all of `list` or none of it.
static void spill_keys(ch_call *call, cuhash_tiled_writer *writer, ch_keyed_rows list) {
  uint64_t size = writer->spill.size;
  spill_job job = {writer, list, writer->spilled};
  ch_run_ordered_tasks(
      call, ch_choose_ordered_thread_count(call, list.count, writer->limits.max_thread_count), 0,
      ch_ceil_div(list.count, writer->limits.keys_per_batch),
      (ch_ordered_tasks){spill_batch, join_batch, &job});
  if (ch_is_ok(call)) {
    writer->spilled = job.chain;
    writer->key_count += list.count;
  } else {
    ch_writer_truncate(&writer->spill, size);
    ch_sample_release(&writer->sample);
  }
}

void ch_spill_staged(ch_call *call, cuhash_tiled_writer *writer) {
  if (!ch_is_ok(call) || !writer->staged_count) return;
  spill_keys(call, writer,
             (ch_keyed_rows){writer->staging->data, nullptr, writer->staged_count,
                             writer->row_count - writer->staged_count, writer->dims});
  if (ch_is_ok(call)) writer->staged_count = 0;
}

static void reset_dims(cuhash_tiled_writer *writer) {
  ch_sample_release(&writer->sample);
  ch_release_storage(writer->staging);
  writer->staging = nullptr;
  writer->dims = 0;
}

static void init_dims(ch_call *call, cuhash_tiled_writer *writer, int dims) {
  writer->dims = dims;
  writer->limits = compute_limits(writer->memory, dims);
  writer->staging =
      ch_create_storage(call, call->context, writer->limits.keys_per_block * dims, sizeof(int32_t));
  ch_sample_init(call, &writer->sample, dims, writer->limits.sample_bytes, 0);
}

static void add_keys(ch_call *call, cuhash_tiled_writer *writer, const cuhash_array *keys) {
  int64_t count = ch_get_row_count(keys), capacity = writer->limits.keys_per_block;
  if (writer->staged_count + count > capacity) ch_spill_staged(call, writer);
  if (!ch_is_ok(call) || count == 0) return;
  if (count > capacity) {
    spill_keys(call, writer,
               (ch_keyed_rows){keys->data, nullptr, count, writer->row_count, writer->dims});
  } else {
    memcpy((int32_t *)writer->staging->data + writer->staged_count * writer->dims, keys->data,
           cuhash_bytes(keys));
    writer->staged_count += count;
  }
  if (ch_is_ok(call)) writer->row_count += count;
}

// `rows` are 0-based. Staged keys have consecutive rows, so these are spilled at once.
static void add_keys_with_rows(ch_call *call, cuhash_tiled_writer *writer, const cuhash_array *keys,
                               int64_t *rows) {
  int64_t count = ch_get_row_count(keys);
  ch_spill_staged(call, writer);
  if (!ch_is_ok(call) || count == 0) return;
  spill_keys(call, writer, (ch_keyed_rows){keys->data, rows, count, rows[0], writer->dims});
  if (ch_is_ok(call)) writer->row_count = rows[count - 1] + 1;
}

static bool check_row_capacity(ch_call *call, const cuhash_tiled_writer *writer, int64_t count) {
  return ch_require(call, count >= 0 && count <= CH_TILED_MAX_ROWS - writer->row_count,
                    "count: 0 to %" PRId64 " more rows expected, got %" PRId64,
                    CH_TILED_MAX_ROWS - writer->row_count, count);
}

// With NULL `rows`, the keys' rows continue from the last.
static void append_keys(ch_call *call, cuhash_tiled_writer *writer, const cuhash_array *keys,
                        int64_t *rows) {
  int dims = (int)keys->shape[1];
  if (!dims || !check_row_capacity(call, writer, ch_get_row_count(keys)) ||
      !ch_require(call, !writer->dims || dims == writer->dims,
                  "coords: the table has %d dimensions, but these have %d", writer->dims, dims) ||
      !ch_check_batched_dims(call, dims, writer->batched) ||
      !ch_check_grid_dims(call, &writer->grid, dims, writer->batched)) {
    return;
  }
  bool is_first = !writer->dims;
  if (is_first) init_dims(call, writer, dims);
  if (rows) {
    add_keys_with_rows(call, writer, keys, rows);
  } else {
    add_keys(call, writer, keys);
  }
  if (is_first && !ch_is_ok(call)) reset_dims(writer);
}

cuhash_status cuhash_tiled_append(cuhash_tiled_writer *writer, const cuhash_array *coords,
                                  cuhash_error *error) {
  ch_call call = ch_begin_writing(writer, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  append_keys(&call, writer, &keys, nullptr);
  return ch_end_call(&call);
}

// Returns 0-based rows in scratch.
static int64_t *convert_rows(ch_call *call, const cuhash_tiled_writer *writer,
                             const cuhash_array *rows, int64_t count, int base) {
  cuhash_array input = ch_prepare_operand(call, rows, "rows");
  ch_require(call, input.rank == 1 && input.shape[0] == count,
             "rows: one for each of %" PRId64 " keys expected, got %s", count,
             cuhash_describe(&input).text);
  const int64_t *values = ch_ensure_dtype(call, &input, CUHASH_I64, "rows").data;
  int64_t *result = ch_allocate_scratch(call, count, sizeof *result);
  for (int64_t i = 0; ch_is_ok(call) && i < count; i++) {
    int64_t min = (i ? result[i - 1] + 1 : writer->row_count) + base;
    int64_t max = CH_TILED_MAX_ROWS - 1 + base;
    bool is_valid =
        ch_require(call, values[i] >= min && values[i] <= max,
                   "rows: %" PRId64 " to %" PRId64 " expected in entry %" PRId64 ", got %" PRId64,
                   min, max, i + 1, values[i]);
    if (is_valid) result[i] = values[i] - base;
  }
  return result;
}

cuhash_status cuhash_tiled_append_rows(cuhash_tiled_writer *writer, const cuhash_array *coords,
                                       const cuhash_array *rows, int base, cuhash_error *error) {
  ch_call call = ch_begin_writing(writer, error);
  ch_check_base(&call, base);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  int64_t *converted = convert_rows(&call, writer, rows, ch_get_row_count(&keys), base);
  if (ch_is_ok(&call)) append_keys(&call, writer, &keys, converted);
  return ch_end_call(&call);
}

cuhash_status cuhash_tiled_skip(cuhash_tiled_writer *writer, int64_t count, cuhash_error *error) {
  ch_call call = ch_begin_writing(writer, error);
  if (check_row_capacity(&call, writer, count) && count) {
    ch_spill_staged(&call, writer);
    if (ch_is_ok(&call)) writer->row_count += count;
  }
  return ch_end_call(&call);
}
