// A lookup in the resident tiles. A key of any other tile stores that tile's index in its result
// element, for a later pass, so grouping a batch by tile takes no memory.
#ifndef CUHASH_KERNELS_TILED_JOBS_H
#define CUHASH_KERNELS_TILED_JOBS_H

#include "kernels/table/lookup.h"
#include "kernels/tiled/routes.h"

// The view holds rows minus `first_row`, or indices into `rows` where those would not fit an i32.
typedef struct ch_tile {
  ch_view view;  // zeroed unless the tile is resident
  int64_t first_row;
  const int64_t *rows;
} ch_tile;

CH_INLINE int64_t ch_to_global_row(const ch_tile *tile, int32_t local_row) {
  if (tile->rows && local_row >= 0) return tile->rows[local_row];
  return (tile->first_row + local_row) | local_row >> 31;
}

CH_INLINE int64_t ch_find_in_tile(const ch_tile *tile, const int32_t *key, int dims) {
  const ch_key_format form = {dims, tile->view.codec.wide};
  return ch_to_global_row(tile, ch_find_row(&tile->view, form, key));
}

// One pass over a result: the first, or one for the keys deferred to these tiles.
typedef struct ch_pass {
  int64_t *out;
  int64_t out_stride, key_stride;  // items from one plane to the next
  int32_t first_tile, tile_count;  // tile_count is 0 in the first pass
} ch_pass;

// The result is below every row and miss. The function is its own inverse.
CH_INLINE int64_t ch_encode_deferred_tile(int64_t tile) { return -2 - tile; }

// An item is a key.
typedef struct ch_query_tiles_job {
  ch_pass pass;
  const int32_t *keys;
  const uint8_t *is_valid;  // NULL if all are
  const ch_node *nodes;
  const ch_tile *tiles;
  const int32_t *boxes;  // each tile's min and max key
  int32_t *needed;       // set for each tile that the first pass uses or defers a key to
  int dims, base;
} ch_query_tiles_job;
CH_DECLARE_ELEMENTWISE(query_tiles);

// The keys that a neighbour map looks up. An item is a centre, and a plane an offset. A batch
// column has offset 0 and stride 1.
typedef struct ch_offset_keys_job {
  ch_pass pass;
  int32_t *keys;
  uint8_t *is_valid;
  const int32_t *centers, *offsets, *strides;
  int dims;
  bool transpose;
} ch_offset_keys_job;
CH_DECLARE_ELEMENTWISE(offset_keys);

CH_INLINE void ch_mark_tile_needed(const ch_query_tiles_job *job, int32_t tile) {
  if (!ch_atomic_load(job->needed + tile)) ch_atomic_store(job->needed + tile, 1);
}

// Returns whether this pass looks the key up in `tile`, which is -1 for none. If not, the first
// pass writes a miss or the deferred tile to `out`. A key outside its tile's box is a miss that
// loads nothing.
CH_INLINE bool ch_admit_key(const ch_query_tiles_job *job, int32_t tile, const int32_t *key,
                            int64_t *out, int dims) {
  if (job->pass.tile_count) return tile >= 0;
  if (tile >= 0 && job->tiles[tile].view.layout.slots) {
    ch_mark_tile_needed(job, tile);
    return true;
  }
  const int32_t *low = job->boxes + ch_max(tile, 0) * 2 * dims;
  bool is_deferred = tile >= 0 && ch_is_within(key, low, low + dims, dims);
  if (is_deferred) ch_mark_tile_needed(job, tile);
  *out = is_deferred ? ch_encode_deferred_tile(tile) : job->base - 1;
  return false;
}

#endif
