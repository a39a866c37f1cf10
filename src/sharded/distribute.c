#include "src/sharded/distribute.h"

#include "kernels/sharded/rows.h"
#include "src/sharded/router.h"

static constexpr int64_t MAX_ROWS_PER_RANK = INT64_C(1) << 42;

typedef struct input_state {
  ch_key_source source;
  int base;
  int64_t dims;  // 0 until a chunk of this rank has some
  bool is_at_end;
  int64_t first_row;  // of the current chunk, within this rank
  // The current chunk. `rows` is zeroed if they are consecutive.
  cuhash_array keys, rows;
  int64_t requested_row_count;
  int64_t row_count;  // up to the last key that has been numbered
} input_state;

static int64_t get_max_row_count(const input_state *input) {
  return MAX_ROWS_PER_RANK - input->first_row;
}

static void finish_chunk(ch_call *call, input_state *input) {
  int64_t row_count = input->requested_row_count ? input->requested_row_count : input->row_count;
  if (ch_require(call, row_count >= input->row_count && row_count <= get_max_row_count(input),
                 "row_count: %" PRId64 " to %" PRId64 " expected, got %" PRId64, input->row_count,
                 get_max_row_count(input), row_count)) {
    input->first_row += row_count;
  }
  input->keys = input->rows = (cuhash_array){};
  input->requested_row_count = input->row_count = 0;
}

static void start_chunk(ch_call *call, input_state *input, const cuhash_sharded_chunk *chunk) {
  input->keys = ch_view_points(call, chunk->coords, "coords");
  input->requested_row_count = chunk->row_count;
  int64_t count = input->keys.shape[0], dims = input->keys.shape[1];
  ch_require(call, !dims || !input->dims || dims == input->dims,
             "coords: earlier chunks have %" PRId64 " dimensions, but this one has %" PRId64,
             input->dims, dims);
  input->dims = ch_max(input->dims, dims);
  if (chunk->rows && ch_check_array(call, chunk->rows, "rows") &&
      ch_require(call, chunk->rows->rank == 1 && chunk->rows->shape[0] == count,
                 "rows: one for each of %" PRId64 " keys expected, got %s", count,
                 cuhash_describe(chunk->rows).text)) {
    input->rows = *chunk->rows;
  }
}

// Advances to the next chunk that has a key, or to the end.
static void read_next_chunk(ch_call *call, input_state *input) {
  do {
    cuhash_sharded_chunk chunk = {};
    finish_chunk(call, input);
    if (!ch_is_ok(call) || input->is_at_end) return;
    cuhash_error error = {.message = "the source of chunks failed"};
    cuhash_status status = input->source.read_chunk(input->source.user, &chunk, &error);
    if (status != CUHASH_OK) ch_fail(call, status, "%s", error.message);
    input->is_at_end = !chunk.coords;
    if (chunk.coords && ch_is_ok(call)) start_chunk(call, input, &chunk);
  } while (!input->keys.shape[0]);
}

// Checks the batch's explicit rows, and returns them on the device.
static const int64_t *read_explicit_rows(ch_call *call, const ch_batch *batch, input_state *input) {
  cuhash_array rows = ch_convert_batch(call, batch, &input->rows, CUHASH_I64, "rows");
  const int64_t *values = ch_prepare_host_operand(call, &rows, "rows").data;
  for (int64_t i = 0; ch_is_ok(call) && i < batch->count; i++) {
    int64_t min = input->row_count + input->base, max = get_max_row_count(input) - 1 + input->base;
    if (ch_require(call, values[i] >= min && values[i] <= max,
                   "rows: %" PRId64 " to %" PRId64 " expected in entry %" PRId64 ", got %" PRId64,
                   min, max, batch->first + i + 1, values[i])) {
      input->row_count = values[i] - input->base + 1;
    }
  }
  return rows.data;
}

// Returns the rows of the batch's items within this rank, in host memory.
static const int64_t *number_batch(ch_call *call, const ch_batch *batch, input_state *input) {
  if (!batch->count) return nullptr;
  cuhash_array rows =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, batch->item_count));
  ch_number_sent_keys_job job = {rows.data, batch->indices, batch->groups.first.data};
  if (input->rows.dtype) {
    job.rows = read_explicit_rows(call, batch, input);
    job.row_offset = input->first_row - input->base;
  } else {
    job.row_offset = input->first_row + batch->first;
    input->row_count += batch->count;
  }
  CH_LAUNCH(call, number_sent_keys, job, batch->item_count);
  return ch_prepare_host_operand(call, &rows, "rows").data;
}

static void exchange_chunks(ch_call *call, ch_collective *collective, input_state *input,
                            int64_t round_bytes, ch_received_keys *received) {
  const cuhash_storage *mark = call->scratch;
  input->keys.rank = 2;
  input->keys.shape[1] = received->dims;
  ch_router router = ch_create_router(call, collective, &input->keys, nullptr, round_bytes);
  size_t key_bytes = (size_t)received->dims * sizeof(int32_t);
  const int64_t *sent_rows = nullptr;
  while (ch_begin_round(call, &router)) {
    const ch_round *round = &router.round;
    if (ch_is_first_round(&router.batch)) sent_rows = number_batch(call, &router.batch, input);
    ch_keys_and_rows out = ch_append_round(call, received, round->receive_counts);
    ch_exchange_items(call, collective, round, key_bytes, router.batch.keys.data, out.keys);
    ch_exchange_items(call, collective, round, sizeof *sent_rows, sent_rows, out.rows);
  }
  ch_rewind_scratch(call, mark);
}

// Agrees on the keys' dimension, the batch column and the grid, and returns the dimension.
static int agree_on_key_shape(ch_call *call, ch_collective *collective, int64_t local_dims,
                              const cuhash_sharded_options *options) {
  int64_t dims = ch_agree_on_max(call, collective, local_dims);
  ch_grid grid = {};
  if (ch_check_batched_dims(call, dims, options->batched)) {
    ch_set_grid(call, &grid, &options->grid, (int)dims, options->batched);
  }
  ch_add_to_signature(collective, &options->batched, sizeof options->batched);
  ch_add_to_signature(collective, ch_serialize_grid(&grid).data,
                      ch_get_grid_bytes(grid.axis_count));
  ch_release_grid(&grid);
  return (int)dims;
}

int64_t ch_distribute_keys(ch_call *call, ch_collective *collective, ch_key_source source,
                           const cuhash_sharded_options *options, ch_received_keys *received) {
  input_state input = {source, options->base};
  ch_check_base(call, options->base);
  read_next_chunk(call, &input);
  // A rank that has no key now has reached its end, so no later chunk can have the first dims.
  received->dims = agree_on_key_shape(call, collective, input.dims, options);
  ch_require(call, !input.dims || input.dims == received->dims,
             "coords: another rank's have %d dimensions, but these have %" PRId64, received->dims,
             input.dims);
  while (ch_agree_on_max(call, collective, !input.is_at_end)) {
    exchange_chunks(call, collective, &input, (int64_t)options->round_bytes, received);
    read_next_chunk(call, &input);
  }
  return input.first_row;
}
