// Keeps as many tiles as the budget allows as tables on the device.
#include "src/tiled/tiled.h"

// Subtracts the first row from each, in place, and uploads the result as i32.
static const int32_t *upload_relative_rows(ch_call *call, const ch_keyed_rows *list) {
  int32_t *relative = (int32_t *)list->rows;
  for (int64_t i = 0, first = list->rows[0]; i < list->count; i++) {
    relative[i] = (int32_t)(list->rows[i] - first);
  }
  return ch_upload_bytes(call, relative, (size_t)list->count * sizeof *relative);
}

// Returns the rows on the device if their span exceeds CUHASH_MAX_ROWS, and otherwise NULL.
static cuhash_storage *build_table(ch_call *call, ch_index *index, const ch_keyed_rows *list) {
  int64_t span = list->rows[list->count - 1] - list->rows[0] + 1;
  cuhash_array host_keys = ch_view_keys(list), keys = ch_prepare_operand(call, &host_keys, "tile");
  if (span <= CUHASH_MAX_ROWS) {
    ch_index_build(call, index, &keys, upload_relative_rows(call, list), span);
    return nullptr;
  }
  ch_index_build(call, index, &keys, nullptr, list->count);
  cuhash_storage *rows = ch_create_storage(call, call->context, list->count, sizeof *list->rows);
  if (rows) ch_copy_bytes(call, rows->data, list->rows, rows->bytes, CH_UPLOAD);
  return rows;
}

static size_t get_padded_bytes(const cuhash_storage *part) {
  enum { CACHE_LINE = 64 };
  return part ? (size_t)ch_ceil_div((int64_t)part->bytes, CACHE_LINE) * CACHE_LINE : 0;
}

static void *copy_part_prefix(ch_call *call, char **next, const cuhash_storage *part,
                              size_t bytes) {
  char *destination = *next;
  *next += get_padded_bytes(part);
  return part && ch_copy_bytes(call, destination, part->data, bytes, CH_ON_DEVICE) ? destination
                                                                                   : nullptr;
}

static void *copy_part(ch_call *call, char **next, const cuhash_storage *part) {
  return copy_part_prefix(call, next, part, part ? part->bytes : 0);
}

// One allocation can use huge pages, for which the separate parts are too small.
static void join_parts(ch_call *call, ch_resident *result, const ch_index *index,
                       const cuhash_storage *rows) {
  size_t bytes = get_padded_bytes(rows);
  for (int part = 0; part < CH_INDEX_PART_COUNT; part++)
    bytes += get_padded_bytes(index->parts[part]);
  result->memory = ch_create_storage(call, call->context, 1, bytes);
  if (!result->memory) return;
  char *next = result->memory->data;
  ch_view *view = &result->view.view;
  *view = index->view;
  view->layout.slots = copy_part(call, &next, index->parts[CH_SLOTS]);
  view->layout.rows = copy_part_prefix(call, &next, index->parts[CH_ROW_LIST],
                                       (size_t)index->row_list_size * sizeof(uint32_t));
  view->codec.external_axes = copy_part(call, &next, index->parts[CH_EXTERNAL_AXES]);
  view->coords = copy_part(call, &next, index->parts[CH_WIDE_COORDS]);
  view->rows = copy_part(call, &next, index->parts[CH_WIDE_ROWS]);
  result->view.rows = copy_part(call, &next, rows);
}

static ch_resident make_resident(ch_call *call, const cuhash_tiled *tiled, int32_t tile) {
  const cuhash_storage *mark = call->scratch;
  ch_index index = {};
  ch_keyed_rows list = ch_read_tile(call, tiled, tile);
  cuhash_storage *rows = ch_is_ok(call) ? build_table(call, &index, &list) : nullptr;
  if (index.key_count != list.count) ch_fail_tile(call, tiled, tile, "it has a duplicate key");
  ch_rewind_scratch(call, mark);
  ch_resident result = {.view.first_row = tiled->directory.records[tile].block.first_row,
                        .brick_count = index.brick_count,
                        .slot_count = ch_count_index_slots(&index),
                        .tile = tile};
  join_parts(call, &result, &index, rows);
  ch_index_release(&index);
  ch_release_storage(rows);
  return result;
}

// `capacity` includes the allocator's rounding.
static void update_resident_stats(cuhash_tiled_stats *stats, const ch_resident *resident,
                                  int sign) {
  stats->resident += sign;
  stats->bricks += sign * resident->brick_count;
  stats->slots += sign * resident->slot_count;
  stats->bytes += (size_t)sign * resident->memory->capacity;
}

static ch_tile *get_device_view(const cuhash_tiled *tiled, int32_t tile) {
  return (ch_tile *)tiled->device_memory->data + tile;
}

// A table that fits a cache gets more slots per key, which can double its size.
static size_t get_load_bytes(const cuhash_tiled *tiled, int32_t tile) {
  enum { SMALL_TABLE_BYTES = 4 << 20 };
  int64_t bytes =
      tiled->directory.records[tile].block.count * ch_get_load_bytes_per_key(tiled->stats.dims);
  return (size_t)(bytes + ch_min(bytes, SMALL_TABLE_BYTES));
}

bool ch_can_load_without_eviction(const cuhash_tiled *tiled, int32_t tile, size_t bytes) {
  size_t directory_bytes = tiled->host_memory->bytes + tiled->device_memory->bytes;
  return directory_bytes + bytes + get_load_bytes(tiled, tile) <= tiled->stats.memory;
}

// Device memory is freed in the order of the stream, so queued work is done with it first.
static void evict_tiles(ch_call *call, cuhash_tiled *tiled, size_t bytes) {
  while (ch_is_ok(call) && tiled->stats.resident &&
         tiled->stats.bytes + bytes > tiled->stats.memory) {
    ch_resident *oldest = tiled->residents + cuhash_pool_evict(tiled->pool);
    ch_fill_bytes(call, get_device_view(tiled, oldest->tile), 0, sizeof(ch_tile));
    update_resident_stats(&tiled->stats, oldest, -1);
    ch_release_storage(oldest->memory);
    oldest->memory = nullptr;
  }
}

const ch_resident *ch_load_tile(ch_call *call, cuhash_tiled *tiled, int32_t tile) {
  evict_tiles(call, tiled, get_load_bytes(tiled, tile));
  ch_resident result = make_resident(call, tiled, tile);
  if (!ch_copy_bytes(call, get_device_view(tiled, tile), &result.view, sizeof result.view,
                     CH_UPLOAD)) {
    ch_release_storage(result.memory);
    return nullptr;
  }
  update_resident_stats(&tiled->stats, &result, 1);
  tiled->stats.tile_loads++;
  bool hit = false;
  ch_resident *resident = tiled->residents + cuhash_pool_get(tiled->pool, tile, &hit);
  *resident = result;
  return resident;
}

const ch_resident *ch_touch_tile(cuhash_tiled *tiled, int32_t tile) {
  bool hit = false;
  if (cuhash_pool_find(tiled->pool, tile) < 0) return nullptr;
  tiled->stats.tile_hits++;
  return tiled->residents + cuhash_pool_get(tiled->pool, tile, &hit);
}
