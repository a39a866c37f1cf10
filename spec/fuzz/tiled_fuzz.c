// Opens a tiled table, and looks up the keys and neighbours of its first tiles.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz.h"

enum { HEADER_BYTES = 48, RECORD_BYTES = 32, NODE_BYTES = 16, MAX_TILE_COUNT = 8 };

static uint64_t get_field(const uint8_t *bytes, size_t offset, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes + offset, size);
  return value;
}

static void set_field(uint8_t *bytes, size_t offset, uint64_t value) {
  memcpy(bytes + offset, &value, sizeof value);
}

// Sets the size and checksums that docs/tiled.md specifies, so that mutations pass those checks.
static void update_checksums(uint8_t *bytes, size_t size) {
  if (size < HEADER_BYTES) return;
  uint64_t dims = get_field(bytes, 16, 4), tiles = get_field(bytes, 20, 4);
  if (dims > CUHASH_MAX_DIMS) return;
  uint64_t grid_size = 2 * sizeof(double) * get_field(bytes, 14, 2);
  uint64_t directory_size = grid_size + tiles * (RECORD_BYTES + 2 * NODE_BYTES + 8 * dims) -
                            (tiles ? NODE_BYTES : 0),
           offset = HEADER_BYTES;
  if (directory_size > size - HEADER_BYTES) return;
  uint8_t *directory = bytes + size - directory_size;
  for (uint8_t *record = directory + grid_size;
       record < directory + grid_size + tiles * RECORD_BYTES; record += RECORD_BYTES) {
    uint64_t count = get_field(record, 16, 4);
    uint64_t length =
        (count - 1) * get_field(record, 20, 2) + count * dims * get_field(record, 22, 2);
    if (length > size - offset) break;
    set_field(record, 24, XXH3_64bits(bytes + offset, length));
    offset += length;
  }
  set_field(bytes, 32, size);
  set_field(bytes, 40, XXH3_64bits_withSeed(directory, directory_size, XXH3_64bits(bytes, 40)));
}

static bool is_expected(cuhash_status status) {
  return status == CUHASH_OK || status == CUHASH_BAD_FILE;
}

static void check_lookups(cuhash_tiled *tiled, const cuhash_array *coords, int64_t row_count) {
  cuhash_array rows = {0}, map = {0};
  const int32_t one = 1, two = 2;
  cuhash_kernel kernel = {.size = {&one, 1}, .stride = {&two, 1}};
  int64_t row = -1;
  CHECK(is_expected(cuhash_tiled_query(tiled, coords, 0, &rows, NULL)));
  for (int64_t i = 0; i < rows.shape[0]; i++) {
    CHECK(((int64_t *)rows.data)[i] >= -1 && ((int64_t *)rows.data)[i] < row_count);
  }
  CHECK(is_expected(cuhash_tiled_find(tiled, coords->data, (int)coords->shape[1], &row, NULL)));
  CHECK(is_expected(cuhash_tiled_neighbors(tiled, coords, &kernel, 0, &map, NULL)));
  cuhash_release(&rows);
  cuhash_release(&map);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  uint8_t *patched = malloc(size + 1);
  CHECK(patched);
  memcpy(patched, bytes, size);
  update_checksums(patched, size);
  cuhash_tiled *tiled = NULL;
  cuhash_tiled_stats stats = {0};
  CHECK(is_expected(
      cuhash_tiled_open(get_fuzz_context(), write_fuzz_file(patched, size), 8192, &tiled, NULL)));
  CHECK(!tiled || cuhash_tiled_get_stats(tiled, &stats, NULL) == CUHASH_OK);
  cuhash_grid grid = cuhash_tiled_get_grid(tiled);
  for (int axis = 0; axis < grid.size.count; axis++) CHECK(grid.size.values[axis] > 0);
  fuzz_accepted_count += tiled && !stats.tiles;
  for (int64_t tile = 0; tile < stats.tiles && tile < MAX_TILE_COUNT; tile++) {
    cuhash_array coords = {0}, rows = {0};
    CHECK(is_expected(cuhash_tiled_chunk(tiled, tile, 0, &coords, &rows, NULL)));
    fuzz_accepted_count += coords.dtype != CUHASH_NO_DTYPE;
    if (coords.dtype) check_lookups(tiled, &coords, stats.rows);
    cuhash_release(&coords);
    cuhash_release(&rows);
  }
  cuhash_tiled_free(tiled);
  free(patched);
  return 0;
}
