// Looks keys up, loading each tile that they need once.
#include "src/tiled/tiled.h"

// Loads the needed tiles from `first` on while they fit together, and returns the next tile's
// index. They are the newest in the pool, so loading one never evicts another.
static int32_t load_tile_batch(ch_call *call, cuhash_tiled *tiled, const int32_t *needed,
                               int32_t first) {
  size_t bytes = 0;
  int32_t tile = first;
  for (; ch_is_ok(call) && tile < tiled->stats.tiles; tile++) {
    if (!needed[tile]) continue;
    if (bytes && !ch_can_load_without_eviction(tiled, tile, bytes)) break;
    const ch_resident *loaded = ch_load_tile(call, tiled, tile);
    if (loaded) bytes += loaded->memory->capacity;
  }
  return tile;
}

void ch_run_passes(ch_call *call, cuhash_tiled *tiled, const cuhash_array *rows, int base,
                   ch_pass_runner *run, const void *work) {
  if (!ch_is_ok(call) || !cuhash_elements(rows)) return;
  int32_t tile_count = (int32_t)tiled->stats.tiles;
  if (!tile_count) {
    ch_fill_bytes(call, rows->data, base ? 0 : 0xff, cuhash_bytes(rows));
    return;
  }
  ch_query_tiles_job job = tiled->job;
  job.pass.out = rows->data;
  job.base = base;
  int32_t *needed = ch_allocate_host_scratch(call, tile_count, sizeof *needed);
  ch_fill_bytes(call, job.needed, 0, (size_t)tile_count * sizeof *needed);
  run(call, job, work);
  if (!ch_copy_bytes(call, needed, job.needed, (size_t)tile_count * sizeof *needed, CH_DOWNLOAD))
    return;
  for (int32_t tile = 0; tile < tile_count; tile++) {
    if (needed[tile] && ch_touch_tile(tiled, tile)) needed[tile] = false;
  }
  for (int32_t tile = 0; ch_is_ok(call) && tile < tile_count;) {
    job.pass.first_tile = tile;
    job.pass.tile_count = needed[tile] ? load_tile_batch(call, tiled, needed, tile) - tile : 0;
    if (job.pass.tile_count) run(call, job, work);
    tile += job.pass.tile_count ? job.pass.tile_count : 1;
  }
}

static void run_on_keys(ch_call *call, ch_query_tiles_job job, const void *work) {
  const cuhash_array *keys = work;
  job.keys = keys->data;
  CH_LAUNCH(call, query_tiles, job, ch_get_row_count(keys));
}

static ch_call begin_read(void *tiled, cuhash_error *error) {
  ch_call call = ch_begin_tiled(tiled, error);
  ch_require(&call, !cuhash_is_capturing(call.context),
             "a tiled table waits for its tiles, so its stream cannot be captured");
  return call;
}

static cuhash_status end_read(ch_call *call, void *tiled) { return ch_end_tiled(call, tiled); }

static ch_key_shape get_key_shape(const void *handle) {
  const cuhash_tiled *tiled = handle;
  return (ch_key_shape){tiled->stats.dims, tiled->stats.batched};
}

static void query_keys(ch_call *call, void *tiled, const cuhash_array *keys,
                       const cuhash_array *rows, int base, bool) {
  ch_run_passes(call, tiled, rows, base, run_on_keys, keys);
}

static bool try_find(ch_call *call, void *handle, const int32_t *key, int64_t *row) {
  cuhash_tiled *tiled = handle;
  if (!tiled->stats.tiles || tiled->stats.device != CUHASH_CPU) return false;
  int dims = tiled->stats.dims;
  int32_t tile = ch_find_tile(tiled->directory.nodes, key);
  const int32_t *box = ch_get_tile_box(tiled, tile);
  *row = -1;
  if (!ch_is_within(key, box, box + dims, dims)) return true;
  const ch_resident *resident = ch_touch_tile(tiled, tile);
  if (!resident) resident = ch_load_tile(call, tiled, tile);
  if (resident) *row = ch_find_in_tile(&resident->view, key, dims);
  return true;
}

static const ch_table_kind tiled_kind = {.row_dtype = CUHASH_I64,
                                         .begin_read = begin_read,
                                         .end_read = end_read,
                                         .get_key_shape = get_key_shape,
                                         .query = query_keys,
                                         .try_find = try_find,
                                         .map_neighbors = ch_map_tiled_neighbors};

cuhash_status cuhash_tiled_query(cuhash_tiled *tiled, const cuhash_array *coords, int base,
                                 cuhash_array *out, cuhash_error *error) {
  return ch_query_table(&tiled_kind, tiled, coords, base, out, error);
}

cuhash_status cuhash_tiled_contains(cuhash_tiled *tiled, const cuhash_array *coords,
                                    cuhash_array *out, cuhash_error *error) {
  return ch_test_membership(&tiled_kind, tiled, coords, out, error);
}

cuhash_status cuhash_tiled_find(cuhash_tiled *tiled, const int32_t *key, int dims, int64_t *row,
                                cuhash_error *error) {
  return ch_find_table_row(&tiled_kind, tiled, key, dims, row, error);
}

cuhash_status cuhash_tiled_neighbors(cuhash_tiled *tiled, const cuhash_array *coords,
                                     const cuhash_kernel *kernel, int base, cuhash_array *out,
                                     cuhash_error *error) {
  return ch_map_table_neighbors(&tiled_kind, tiled, coords, kernel, base, out, error);
}
