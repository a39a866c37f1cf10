// Reads and checks one tile.
#include <xxhash.h>

#include "src/tiled/tiled.h"

bool ch_fail_tile(ch_call *call, const cuhash_tiled *tiled, int64_t tile, const char *reason) {
  return ch_fail(call, CUHASH_BAD_FILE, "%.700s: tile %" PRId64 " is damaged: %s", tiled->file.path,
                 tile + 1, reason);
}

// The gaps were summed with no check, so they may have wrapped around.
static bool has_ascending_rows(const ch_keyed_rows *list, int64_t last) {
  bool is_ascending = list->rows[list->count - 1] == last;
  for (int64_t i = 1; i < list->count; i++) is_ascending &= list->rows[i] > list->rows[i - 1];
  return is_ascending;
}

// The tile's bytes, in scratch. The checksum proves that they belong to the directory in memory, so
// the file's times are consulted only to explain a mismatch.
static const unsigned char *read_tile_bytes(ch_call *call, const cuhash_tiled *tiled,
                                            int64_t tile) {
  enum { PREFIX_BYTES = 8 };  // that ch_decode_block may read
  const ch_tile_record *record = tiled->directory.records + tile;
  size_t size = ch_get_block_bytes(&record->block, tiled->stats.dims);
  unsigned char *buffer = ch_allocate_host_scratch(call, 1, PREFIX_BYTES + size);
  if (!buffer) return nullptr;
  int error = ch_input_try_read(&tiled->file, tiled->tile_offsets[tile] - PREFIX_BYTES, buffer,
                                PREFIX_BYTES + size);
  if (error || XXH3_64bits(buffer + PREFIX_BYTES, size) != record->checksum) {
    ch_input_check(call, &tiled->file, error);
    ch_fail_tile(call, tiled, tile, "its checksum is wrong");
  }
  return buffer + PREFIX_BYTES;
}

ch_keyed_rows ch_read_tile(ch_call *call, const cuhash_tiled *tiled, int64_t tile) {
  const ch_tile_record *record = tiled->directory.records + tile;
  ch_keyed_rows list = ch_allocate_keyed_rows(call, record->block.count, tiled->stats.dims);
  const cuhash_storage *mark = call->scratch;
  const unsigned char *bytes = read_tile_bytes(call, tiled, tile);
  ch_decode_block(call, &list, &record->block, ch_get_tile_box(tiled, tile), bytes);
  ch_rewind_scratch(call, mark);
  if (ch_is_ok(call) && !has_ascending_rows(&list, record->block.last_row)) {
    ch_fail_tile(call, tiled, tile, "its rows are out of order");
  }
  return list;
}

cuhash_status cuhash_tiled_chunk(cuhash_tiled *tiled, int64_t tile, int base, cuhash_array *coords,
                                 cuhash_array *rows, cuhash_error *error) {
  ch_call call = ch_begin_tiled(tiled, error);
  if (ch_check_base(&call, base) &&
      ch_require(&call, tile >= 0 && tile < tiled->stats.tiles,
                 "tile must be from 0 and below %" PRId64 ", got %" PRId64, tiled->stats.tiles,
                 tile)) {
    ch_keyed_rows list = ch_read_tile(&call, tiled, tile);
    for (int64_t i = 0; ch_is_ok(&call) && i < list.count; i++) list.rows[i] += base;
    cuhash_array keys = ch_view_keys(&list),
                 tile_rows = ch_make_vector_shape(CUHASH_I64, list.count);
    tile_rows.data = list.rows;
    ch_publish_result(&call, coords, &keys);
    ch_publish_result(&call, rows, &tile_rows);
  }
  return ch_end_tiled(&call, tiled);
}
