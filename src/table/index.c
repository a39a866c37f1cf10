// Builds an index: chooses the key encoding, and retries until the back end's build succeeds.
#include <sys/random.h>

#include "kernels/array/random.h"
#include "src/table/table.h"

enum { MAX_ATTEMPTS = 40 };

// Wide tables have a higher load factor, to offset the coordinates that they store.
constexpr double narrow_slots_per_brick = 2.0;
constexpr double wide_slots_per_brick = 1.65;
constexpr double max_slots_per_brick = 3.0;

static int get_bit_width(uint64_t span) { return span ? 64 - __builtin_clzll(span) : 0; }

static void set_limits(ch_axis *axes, int dims, int axis, int64_t low, int64_t high) {
  axes[axis].low = (int32_t)(low >> ch_get_brick_shift(dims, axis));
  axes[axis].high = (int32_t)(high >> ch_get_brick_shift(dims, axis));
}

static int get_axis_bits(ch_axis axis) {
  return get_bit_width((uint64_t)((int64_t)axis.high - axis.low));
}

void ch_assign_fields(ch_axis *axes, int dims, const int *bits) {
  uint32_t position = CH_CELL_BITS;
  for (int axis = dims - 1; axis >= 0; axis--) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): `dims` is within the arrays
    axes[axis].mask = (uint32_t)((1ULL << bits[axis]) - 1);
    axes[axis].position = bits[axis] ? position : 0;
    position += (uint32_t)bits[axis];
  }
}

// The default fields cover all of int32 in one or two axes. In three they cover 2^21 cells per
// axis, and in four, 2^11 batches of at least 2^17 cells per axis.
static void set_default_fields(ch_build_job *job) {
  static const int bits[CH_MAX_INLINE_AXES][CH_MAX_INLINE_AXES] = {
      {27}, {30, 29}, {21, 19, 19}, {11, 16, 16, 16}};
  int dims = job->codec.dims;
  for (int axis = 0; axis < dims; axis++) {
    set_limits(job->codec.inline_axes, dims, axis, INT32_MIN, INT32_MAX);
  }
  ch_assign_fields(job->codec.inline_axes, dims, bits[dims - 1]);
  job->measures_box = dims > 2;
}

// Sizes the fields to the limits of `axes`. Returns false if they need more than CH_BRICK_BITS.
static bool fit_fields(ch_axis *axes, int dims) {
  int bits[CUHASH_MAX_DIMS], total = 0;
  for (int axis = 0; axis < dims; axis++) total += bits[axis] = get_axis_bits(axes[axis]);
  if (total <= CH_BRICK_BITS) ch_assign_fields(axes, dims, bits);
  return total <= CH_BRICK_BITS;
}

static bool fit_to_bounds(ch_call *call, ch_axis *axes, const cuhash_array *keys) {
  cuhash_number low[CUHASH_MAX_DIMS], high[CUHASH_MAX_DIMS];
  int dims = (int)keys->shape[1];
  if (!ch_run_step(call, cuhash_bounds(call->context, keys, low, high, call->error))) return false;
  for (int axis = 0; axis < dims; axis++) {
    set_limits(axes, dims, axis, low[axis].integer, high[axis].integer);
  }
  return fit_fields(axes, dims);
}

static void set_limits_from_box(ch_build_job *job) {
  for (int axis = 0; axis < job->codec.dims; axis++) {
    set_limits(job->codec.inline_axes, job->codec.dims, axis, job->box.low[axis],
               job->box.high[axis]);
  }
}

static cuhash_storage *copy_to_storage(ch_call *call, const void *source, size_t bytes,
                                       ch_direction direction) {
  cuhash_storage *copy = ch_create_storage(call, call->context, 1, bytes);
  if (copy) ch_copy_bytes(call, copy->data, source, bytes, direction);
  return copy;
}

static void switch_to_wide_keys(ch_call *call, ch_index *index, ch_build_job *job,
                                const cuhash_array *keys) {
  index->parts[CH_WIDE_COORDS] =
      copy_to_storage(call, keys->data, cuhash_bytes(keys), CH_ON_DEVICE);
  if (job->input_rows) {
    index->parts[CH_WIDE_ROWS] =
        copy_to_storage(call, job->input_rows, (size_t)job->count * sizeof(int32_t), CH_ON_DEVICE);
  }
  if (!ch_is_ok(call)) return;
  index->view.coords = index->parts[CH_WIDE_COORDS]->data;
  index->view.rows = job->input_rows ? index->parts[CH_WIDE_ROWS]->data : NULL;
  index->span = job->count;
  job->input_rows = NULL;
  job->codec.wide = true;
  job->slots_per_brick = wide_slots_per_brick;
}

// The first SAMPLE_SIZE rows often show that keys are wide, which avoids measuring the rest. A GPU
// measures millions of elements in the time of the extra synchronisation.
static void measure_box(ch_call *call, ch_index *index, ch_build_job *job,
                        const cuhash_array *keys) {
  enum { SAMPLE_SIZE = 1024, GPU_SAMPLE_THRESHOLD = 1 << 22 };
  ch_axis axes[CUHASH_MAX_DIMS];
  int dims = job->codec.dims;
  bool uses_sample =
      call->context->device == CUHASH_CPU || cuhash_elements(keys) > GPU_SAMPLE_THRESHOLD;
  cuhash_array sample =
      cuhash_slice(keys, 0, uses_sample ? ch_min(job->count, SAMPLE_SIZE) : job->count);
  bool is_known_wide = job->measures_box && !fit_fields(job->codec.inline_axes, dims);
  job->measures_box = false;
  if (is_known_wide || !fit_to_bounds(call, axes, &sample) ||
      (job->count > ch_get_row_count(&sample) && !fit_to_bounds(call, axes, keys))) {
    switch_to_wide_keys(call, index, job, keys);
  } else if (dims <= CH_MAX_INLINE_AXES) {
    memcpy(job->codec.inline_axes, axes, (size_t)dims * sizeof *axes);
  } else {
    index->parts[CH_EXTERNAL_AXES] =
        copy_to_storage(call, axes, (size_t)dims * sizeof *axes, CH_UPLOAD);
    if (ch_is_ok(call)) job->codec.external_axes = index->parts[CH_EXTERNAL_AXES]->data;
  }
}

// The seed is unpredictable, so that no input can overflow every attempt. No result depends on it.
void ch_reseed_codec(ch_codec *codec) {
  uint64_t entropy = 0;
  (void)getentropy(&entropy, sizeof entropy);
  codec->seed = ch_mix_splitmix64(codec->seed + entropy + 1) & ~(uint64_t)CH_CELL_MASK;
}

// If two wide keys share a code, the lookup of one of them misses.
static bool has_distinct_codes(ch_call *call, const ch_index *index, const cuhash_array *keys) {
  enum { CHUNK_SIZE = 1 << 22 };
  int64_t count = ch_get_row_count(keys), found_count = 0;
  if (!index->view.codec.wide || index->key_count == count) return true;
  const cuhash_storage *mark = call->scratch;
  for (int64_t offset = 0; offset < count; offset += CHUNK_SIZE) {
    cuhash_array chunk = cuhash_slice(keys, offset, ch_min(CHUNK_SIZE, count - offset));
    cuhash_array rows =
        ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, ch_get_row_count(&chunk)));
    ch_index_query(call, index, &chunk, rows.data, 1, false);
    found_count += ch_count_nonzero(call, &rows);
    ch_rewind_scratch(call, mark);
  }
  return found_count == count;
}

static void move_layout(ch_index *index, ch_build_job *job) {
  ch_release_storage(index->parts[CH_SLOTS]);
  ch_release_storage(index->parts[CH_ROW_LIST]);
  index->parts[CH_SLOTS] = job->slots;
  index->parts[CH_ROW_LIST] = job->rows;
  index->view.layout = job->layout;
  index->view.codec = job->codec;
  index->key_count = job->key_count;
  index->brick_count = job->brick_count;
  index->row_list_size = job->row_list_size;
  job->slots = job->rows = NULL;
}

static void trim_rows(ch_call *call, ch_index *index) {
  if (!ch_is_ok(call)) return;
  size_t used_bytes = (size_t)index->row_list_size * sizeof(uint32_t);
  cuhash_storage **rows = index->parts + CH_ROW_LIST;
  // On a GPU, any copy is a significant fraction of a small build's time.
  size_t slack_bytes = used_bytes && call->context->device != CUHASH_CPU ? 2 << 20 : 65536;
  if ((*rows)->bytes <= 2 * used_bytes + slack_bytes) return;
  cuhash_storage *trimmed =
      ch_create_storage(call, call->context, ch_max(index->row_list_size, 1), sizeof(uint32_t));
  if (trimmed) ch_copy_bytes(call, trimmed->data, (*rows)->data, used_bytes, CH_ON_DEVICE);
  ch_release_storage(*rows);
  *rows = trimmed;
  index->view.layout.rows = trimmed ? trimmed->data : NULL;
}

static bool has_invalid_cell(const ch_build_job *job) {
  bool is_invalid = false;
  for (int axis = 0; job->points && axis < CH_POINT_AXES; axis++)
    is_invalid |= job->box.low[axis] == CH_INVALID_CELL;
  return is_invalid;
}

// Returns true on success, on error, or for an invalid point. Otherwise adjusts `job` for the next
// attempt.
static bool try_build(ch_call *call, ch_index *index, ch_build_job *job, const cuhash_array *keys) {
  const cuhash_storage *mark = call->scratch;
  CH_DISPATCH(call, ch_build_layout, job);
  ch_rewind_scratch(call, mark);
  if (job->measures_box) set_limits_from_box(job);
  move_layout(index, job);
  if (has_invalid_cell(job)) return true;
  job->points = nullptr;
  if (!ch_is_ok(call) || (job->status == CH_BUILT && has_distinct_codes(call, index, keys))) {
    return true;
  }
  move_layout(index, job);  // now empty, which frees the attempt's memory
  job->row_capacity = job->status == CH_ROW_LIST_OVERFLOW ? job->count : 0;
  if (job->status == CH_BOX_TOO_LARGE) {
    measure_box(call, index, job, keys);
  } else if (job->status != CH_ROW_LIST_OVERFLOW) {
    ch_reseed_codec(&job->codec);
    job->slots_per_brick = fmin(job->slots_per_brick * 1.1, max_slots_per_brick);
    job->allow_high_load = false;
  }
  return !ch_is_ok(call);
}

// One slot, which every probe finds empty.
static void build_empty(ch_call *call, ch_index *index, int dims) {
  ch_build_job job = {.codec = {.dims = dims, .wide = dims > CH_MAX_INLINE_AXES},
                      .layout = {.region_count = 1, .slots_per_region = 1, .home_count = 1},
                      .row_capacity = 1};
  ch_allocate_layout(call, &job, 0);
  ch_fill_bytes(call, job.layout.slots, 0, sizeof(ch_slot));
  move_layout(index, &job);
}

// Returns whether `index` was built.
static bool build_index(ch_call *call, ch_index *index, const cuhash_array *keys,
                        const int32_t *input_rows, int64_t span, const ch_point_source *points) {
  *index = (ch_index){.span = span};
  if (!ch_is_ok(call)) return false;
  ch_build_job job = {.coords = keys->data,
                      .input_rows = input_rows,
                      .count = ch_get_row_count(keys),
                      .codec = {.seed = CH_DEFAULT_SEED, .dims = (int)keys->shape[1]},
                      .slots_per_brick = narrow_slots_per_brick,
                      .allow_high_load = true,
                      .points = points};
  if (job.count == 0) {
    build_empty(call, index, job.codec.dims);
  } else {
    if (job.codec.dims <= CH_MAX_INLINE_AXES) {
      set_default_fields(&job);
    } else {
      measure_box(call, index, &job, keys);
    }
    for (int attempt_count = 1; ch_is_ok(call) && !try_build(call, index, &job, keys);
         attempt_count++) {
      ch_require(call, attempt_count < MAX_ATTEMPTS,
                 "coords must not change during the build; %d attempts failed", attempt_count);
    }
    if (!has_invalid_cell(&job)) trim_rows(call, index);
  }
  if (ch_is_ok(call) && !has_invalid_cell(&job)) return true;
  ch_index_release(index);
  return false;
}

void ch_index_build(ch_call *call, ch_index *index, const cuhash_array *keys,
                    const int32_t *input_rows, int64_t span) {
  build_index(call, index, keys, input_rows, span, nullptr);
}

bool ch_index_build_from_points(ch_call *call, ch_index *index, const cuhash_array *cells,
                                const ch_point_source *points) {
  return build_index(call, index, cells, nullptr, ch_get_row_count(cells), points);
}

void ch_index_release(ch_index *index) {
  for (int part = 0; part < CH_INDEX_PART_COUNT; part++) ch_release_storage(index->parts[part]);
  *index = (ch_index){};
}

size_t ch_get_index_bytes(const ch_index *index) {
  size_t bytes = 0;
  for (int part = 0; part < CH_INDEX_PART_COUNT; part++) {
    if (index->parts[part]) bytes += index->parts[part]->bytes;
  }
  return bytes;
}

void ch_index_query(ch_call *call, const ch_index *index, const cuhash_array *keys, int32_t *out,
                    int base, bool may_block) {
  if (!ch_is_ok(call) || ch_get_row_count(keys) == 0) return;
  if (index->key_count == 0) {
    ch_fill_bytes(call, out, base ? 0 : 0xff, (size_t)ch_get_row_count(keys) * sizeof *out);
    return;
  }
  ch_query_job job = {
      index->view, keys->data, out, ch_get_row_count(keys), ch_get_index_bytes(index),
      base,        may_block};
  CH_DISPATCH(call, ch_query_layout, &job);
}
