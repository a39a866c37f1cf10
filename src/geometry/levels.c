// Builds a table's pyramid, and extends it with the keys inserted since.
#include "kernels/geometry/cast.h"
#include "src/geometry/geometry.h"

static_assert(CH_MAX_COARSE_LEVELS + 1 == CH_MAX_RAY_LEVELS);

// The coarsest level has at most this many cells on each axis of the box.
enum { MAX_TOP_EXTENT = 16 };

static int count_levels(const ch_box *box, int dims) {
  int64_t extent = 0;
  int level_count = 1;
  for (int axis = 0; axis < dims; axis++)
    extent = ch_max(extent, (int64_t)box->high[axis] - box->low[axis]);
  while (extent >> ch_get_level_shift(level_count) >= MAX_TOP_EXTENT) level_count++;
  return level_count;
}

static void expand_box(ch_call *call, ch_box *box, const cuhash_array *keys) {
  cuhash_number low[CH_MAX_RAY_DIMS], high[CH_MAX_RAY_DIMS];
  if (!ch_run_step(call, cuhash_bounds(call->context, keys, low, high, call->error))) return;
  for (int axis = 0; axis < keys->shape[1]; axis++)
    ch_expand_box(box, axis, (int32_t)low[axis].integer, (int32_t)high[axis].integer);
}

static cuhash_array list_keys(ch_call *call, const cuhash_table *table) {
  int64_t count = table->index.key_count;
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, count, table->dims));
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, count));
  ch_index_keys(call, &table->index, &keys, &rows, 0);
  return keys;
}

// The distinct keys of `levels[level]` that cover `keys`, which are of the next finer level.
static cuhash_array coarsen_keys(ch_call *call, const cuhash_array *keys, int level) {
  int32_t stride = 1 << (ch_get_level_shift(level + 1) - ch_get_level_shift(level));
  cuhash_array coarse = ch_coarsen_keys(call, keys, (int32_t[]){stride, stride, stride});
  return ch_list_distinct_keys(call, &coarse);
}

static void build_level(ch_call *call, ch_pyramid *pyramid, const cuhash_array *keys) {
  cuhash_table **level = pyramid->levels + pyramid->level_count;
  if (ch_run_step(call, cuhash_build(call->context, keys, false, level, call->error)))
    pyramid->level_count++;
}

// Adds `keys` to every level, and builds the levels that the box lacks.
static void add_keys(ch_call *call, ch_pyramid *pyramid, cuhash_array keys) {
  int dims = (int)keys.shape[1], old_level_count = pyramid->level_count;
  expand_box(call, &pyramid->box, &keys);
  for (int level = 0; ch_is_ok(call) && level < count_levels(&pyramid->box, dims); level++) {
    if (level && level == old_level_count) keys = list_keys(call, pyramid->levels[level - 1]);
    keys = coarsen_keys(call, &keys, level);
    if (level < old_level_count) {
      ch_run_step(call, cuhash_insert(pyramid->levels[level], &keys, call->error));
    } else {
      build_level(call, pyramid, &keys);
    }
  }
}

// Erased keys slow rays down, so the pyramid is rebuilt once they outnumber the table's. Each
// insertion also uses rows of the levels.
static bool needs_rebuild(const ch_pyramid *pyramid, int64_t key_count) {
  return !pyramid->level_count || pyramid->erased_count > key_count ||
         pyramid->pending_count > CUHASH_MAX_ROWS - pyramid->levels[0]->row_count;
}

void ch_update_pyramid(ch_call *call, cuhash_table *table) {
  if (!ch_is_ok(call)) return;
  ch_pyramid *pyramid = &table->pyramid;
  const cuhash_storage *mark = call->scratch;
  // After a fork during an update, the pyramid's pointers cannot be trusted.
  if (!ch_lock_mutex(&table->pyramid_lock)) *pyramid = (ch_pyramid){};
  if (needs_rebuild(pyramid, table->index.key_count)) {
    ch_release_pyramid(pyramid);
    pyramid->box = ch_make_empty_box();
    cuhash_array keys = list_keys(call, table);
    if (ch_is_ok(call)) add_keys(call, pyramid, keys);
  } else if (pyramid->pending_count) {
    cuhash_array keys = ch_make_matrix_shape(CUHASH_I32, pyramid->pending_count, table->dims);
    keys.data = pyramid->pending_keys->data;
    keys.device = call->context->device;
    add_keys(call, pyramid, keys);
    pyramid->pending_count = 0;
  }
  if (!ch_is_ok(call)) ch_release_pyramid(pyramid);
  ch_unlock_mutex(&table->pyramid_lock);
  ch_rewind_scratch(call, mark);
}
