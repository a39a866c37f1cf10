// An open tiled table, and the steps that its operations share.
#ifndef CUHASH_SRC_TILED_TILED_H
#define CUHASH_SRC_TILED_TILED_H

#include "kernels/runtime/mutex.h"
#include "src/support/input.h"
#include "src/tiled/format.h"

typedef struct ch_resident {
  cuhash_storage *memory;  // all that the view points to
  ch_tile view;
  int64_t brick_count, slot_count;
  int32_t tile;
} ch_resident;

struct cuhash_tiled {
  cuhash_context *context;
  ch_mutex lock;  // over residency and `stats`
  cuhash_tiled_stats stats;
  ch_grid grid;
  ch_input file;

  cuhash_storage *host_memory, *device_memory;
  ch_directory directory;  // in host memory
  uint64_t *tile_offsets;  // in the file
  cuhash_pool *pool;
  ch_resident *residents;  // for each of the pool's slots
  ch_query_tiles_job job;  // the device's copy of the directory, and its views of the tiles
};

// A call that holds the lock.
ch_call ch_begin_tiled(cuhash_tiled *tiled, cuhash_error *error);
cuhash_status ch_end_tiled(ch_call *call, cuhash_tiled *tiled);

static inline const int32_t *ch_get_tile_box(const cuhash_tiled *tiled, int64_t tile) {
  return tiled->directory.boxes + tile * 2 * tiled->stats.dims;
}

bool ch_fail_tile(ch_call *call, const cuhash_tiled *tiled, int64_t tile, const char *reason);

// A tile's checked keys and rows, in host scratch.
ch_keyed_rows ch_read_tile(ch_call *call, const cuhash_tiled *tiled, int64_t tile);

// The tile, as the most recently used, if it is resident. That counts as a hit.
const ch_resident *ch_touch_tile(cuhash_tiled *tiled, int32_t tile);

// Whether `tile` can be loaded while the newest tiles, of `bytes` in total, stay resident.
bool ch_can_load_without_eviction(const cuhash_tiled *tiled, int32_t tile, size_t bytes);

// Loads a tile that is not resident, evicting the least recently used to stay within the budget.
const ch_resident *ch_load_tile(ch_call *call, cuhash_tiled *tiled, int32_t tile);

// The tiled table's ch_table_kind.map_neighbors.
void ch_map_tiled_neighbors(ch_call *call, void *tiled, const cuhash_array *keys,
                            const ch_stencil *stencil, const cuhash_array *map, int base);

// Runs `job` over a whole result. Its tiles and base are set; the function sets the other fields.
typedef void ch_pass_runner(ch_call *call, ch_query_tiles_job job, const void *work);

// Fills `rows`: one pass for the resident tiles, and one for each batch of others that fit
// together.
void ch_run_passes(ch_call *call, cuhash_tiled *tiled, const cuhash_array *rows, int base,
                   ch_pass_runner *run, const void *work);

#endif
