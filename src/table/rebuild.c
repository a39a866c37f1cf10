// Re-encodes an index whose codec does not suit a batch: for a larger box, or with another seed.
#include "src/table/rehash.h"

enum { MAX_ATTEMPTS = 40, MIN_SPARE_POSITIONS = 16 };

void ch_widen_limits(ch_axis *axes, int dims) {
  for (int axis = 0; axis < dims; axis++) {
    int shift = ch_get_brick_shift(dims, axis);
    int64_t min = INT32_MIN >> shift, max = INT32_MAX >> shift, range = axes[axis].mask;
    int64_t low = axes[axis].low - (range - ((int64_t)axes[axis].high - axes[axis].low)) / 2;
    axes[axis].low = (int32_t)ch_max(ch_min(low, max - range), min);
    axes[axis].high = (int32_t)ch_min(axes[axis].low + range, max);
  }
}

static void include_keys(ch_call *call, ch_axis *axes, const cuhash_array *keys) {
  cuhash_number low[CUHASH_MAX_DIMS], high[CUHASH_MAX_DIMS];
  int dims = (int)keys->shape[1];
  if (!ch_get_row_count(keys) ||
      !ch_run_step(call, cuhash_bounds(call->context, keys, low, high, call->error))) {
    return;
  }
  for (int axis = 0; axis < dims; axis++) {
    int shift = ch_get_brick_shift(dims, axis);
    axes[axis].low = (int32_t)ch_min(axes[axis].low, low[axis].integer >> shift);
    axes[axis].high = (int32_t)ch_max(axes[axis].high, high[axis].integer >> shift);
  }
}

// Fits fields to both sets of keys, and divides the remaining bits among the axes as headroom.
// Returns false if the box needs more than CH_BRICK_BITS.
static bool fit_axes(ch_call *call, ch_axis *axes, const cuhash_array *keys,
                     const cuhash_array *batch) {
  int dims = (int)batch->shape[1], bits[CUHASH_MAX_DIMS] = {}, spare_bits = CH_BRICK_BITS;
  for (int axis = 0; axis < CUHASH_MAX_DIMS; axis++) axes[axis] = (ch_axis){INT32_MAX, INT32_MIN};
  include_keys(call, axes, keys);
  include_keys(call, axes, batch);
  if (!ch_is_ok(call)) return false;
  for (int axis = 0; axis < dims; axis++) {
    while (((int64_t)axes[axis].high - axes[axis].low) >> bits[axis]) bits[axis]++;
    spare_bits -= bits[axis];
  }
  if (spare_bits < 0) return false;
  for (int turn = 0; spare_bits > 0 && turn < 32 * dims; turn++) {
    int axis = turn % dims;
    if (bits[axis] + ch_get_brick_shift(dims, axis) == 32) continue;
    bits[axis]++;
    spare_bits--;
  }
  ch_assign_fields(axes, dims, bits);
  ch_widen_limits(axes, dims);
  return true;
}

static void *allocate_part(ch_call *call, ch_index *index, int part, int64_t count, size_t size) {
  index->parts[part] = ch_create_storage(call, call->context, count, size);
  return index->parts[part] ? index->parts[part]->data : nullptr;
}

// An empty index with the capacity for the keys of `source`.
static ch_index create_index(ch_call *call, const ch_index *source, ch_codec codec,
                             const ch_axis *axes, ch_reservation reservation) {
  ch_index index = {.view.codec = codec};
  size_t axes_bytes = (size_t)codec.dims * sizeof *axes;
  if (codec.wide) {
    int64_t count = source->key_count + reservation.position_count;
    ch_require(call, count < INT32_MAX,
               "coords: a wide table and a batch must have under %d keys, got %" PRId64, INT32_MAX,
               count);
    count = ch_min(count + count / 2 + MIN_SPARE_POSITIONS, INT32_MAX);
    index.view.coords = allocate_part(call, &index, CH_WIDE_COORDS, count * codec.dims, 4);
    index.view.rows = allocate_part(call, &index, CH_WIDE_ROWS, count, 4);
  } else if (codec.dims <= CH_MAX_INLINE_AXES) {
    memcpy(index.view.codec.inline_axes, axes, axes_bytes);
  } else {
    void *copy = allocate_part(call, &index, CH_EXTERNAL_AXES, 1, axes_bytes);
    ch_copy_bytes(call, copy, axes, axes_bytes, CH_UPLOAD);
    index.view.codec.external_axes = copy;
  }
  int64_t max_listed_count =
      ch_min(source->key_count, 2 * (source->key_count - source->brick_count));
  ch_allocate_editable_layout(call, &index, source, max_listed_count, reservation);
  return index;
}

void ch_rebuild_index(ch_call *call, ch_index *index, const cuhash_array *batch, int64_t span,
                      ch_reservation reservation, ch_insert_status cause, bool allows_narrow) {
  const cuhash_storage *mark = call->scratch;
  int64_t count = index->key_count;
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, batch->shape[1]));
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, count));
  ch_index_keys(call, index, &keys, &rows, 0);
  ch_axis axes[CUHASH_MAX_DIMS];
  ch_codec codec = {.seed = index->view.codec.seed ? index->view.codec.seed : CH_DEFAULT_SEED,
                    .dims = (int)batch->shape[1],
                    .wide = !allows_narrow || !fit_axes(call, axes, &keys, batch)};
  for (int attempt = 0;
       ch_require(call, attempt < MAX_ATTEMPTS, "%d attempts to rehash failed", attempt);
       attempt++) {
    if (attempt > 0 || cause == CH_HASH_CONFLICT) ch_reseed_codec(&codec);
    ch_index rebuilt = create_index(call, index, codec, axes, reservation);
    ch_insert_job job = {.coords = keys.data, .count = count, .given_rows = rows.data};
    if (count) ch_insert_with_rehash(call, &rebuilt, &job);
    if (!codec.wide) rebuilt.span = span;
    bool is_complete = ch_is_ok(call) && job.status == CH_INSERTED;
    if (is_complete) ch_replace_index(index, &rebuilt);
    ch_index_release(&rebuilt);
    if (is_complete) break;
  }
  ch_rewind_scratch(call, mark);
}
