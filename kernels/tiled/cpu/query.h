// The CPU's lookups for one run of keys whose tiles are known.
#ifndef CUHASH_KERNELS_TILED_CPU_QUERY_H
#define CUHASH_KERNELS_TILED_CPU_QUERY_H

#include "kernels/table/cpu/encode.h"
#include "kernels/tiled/jobs.h"

static_assert((int)CH_LANE_COUNT <= CH_BATCH_SIZE, "a run must fit one probe batch");

// Looks up `count` keys in one narrow tile, with the plain table's vectorised probes.
static inline void ch_query_one_tile(const ch_tile *tile, const int32_t *keys, int64_t *out,
                                     int count, int base) {
  const ch_layout *layout = &tile->view.layout;
  int32_t rows[CH_LANE_COUNT];
  ch_probes probes, empty_batch;
  ch_cells cells;
  empty_batch.count = 0;
  ch_init_key_probes(&probes, &tile->view, keys, count);
  for (int lane = 0; lane < count; lane++) ch_prefetch(layout->slots + probes.slot_index[lane]);
  ch_start_probes(&probes, layout, &empty_batch);
  ch_finish_probes(&probes, layout);
  ch_locate_probed_cells(&cells, &probes, layout);
  ch_fetch_rows(rows, &cells, count, layout->rows, 0);
  const ch_tile narrow = {.first_row = tile->first_row};
  for (int lane = 0; lane < count; lane++) out[lane] = ch_to_global_row(&narrow, rows[lane]) + base;
}

// Each key may be in a different tile. One loop prefetches the slots, and the next the rows.
CH_INLINE void ch_query_scattered(const ch_query_tiles_job *job, const int32_t *tiles,
                                  const int32_t *keys, int64_t *out, int count, int dims) {
  const ch_key_format narrow = {dims, false}, wide = {dims, true};
  const ch_slot *slots[CH_LANE_COUNT];
  uint64_t codes[CH_LANE_COUNT];
  const uint32_t *row_entries[CH_LANE_COUNT];
  int32_t rows[CH_LANE_COUNT], unlisted_masks[CH_LANE_COUNT];
  int64_t lanes[CH_LANE_COUNT];
  int active_count = 0;
  for (int64_t lane = 0; lane < count; lane++) {
    const int32_t *key = keys + lane * dims;
    if (!ch_admit_key(job, tiles[lane], key, out + lane, dims)) continue;
    const ch_view *view = &job->tiles[tiles[lane]].view;
    int i = active_count;
    codes[i] = view->codec.wide ? ch_encode_key(&view->codec, wide, key)
                                : ch_encode_key(&view->codec, narrow, key);
    slots[i] = view->layout.slots + ch_get_home_slot(&view->layout, codes[i]);
    ch_prefetch(slots[i]);
    lanes[i] = lane;
    out[lane] = job->base - 1;
    active_count += view->codec.wide || ch_is_key_in_box(&view->codec, narrow, key);
  }
  for (int i = 0; i < active_count; i++) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): every active entry is set
    ch_brick brick = ch_finish_probe(slots[i], *slots[i], codes[i]);
    int32_t index = ch_get_row_list_index(brick, ch_get_cell(codes[i]));
    rows[i] = ch_get_single_cell_row(brick, ch_get_cell(codes[i]));
    // A key without an entry reads entry 0 and masks it, which avoids a mispredicted branch.
    unlisted_masks[i] = index >> 31;
    row_entries[i] = job->tiles[tiles[lanes[i]]].view.layout.rows + (index & ~unlisted_masks[i]);
    ch_prefetch(row_entries[i]);
  }
  for (int i = 0; i < active_count; i++) {
    const ch_tile *tile = job->tiles + tiles[lanes[i]];
    int32_t row = (rows[i] & unlisted_masks[i]) | ((int32_t)*row_entries[i] & ~unlisted_masks[i]);
    if (tile->view.codec.wide) row = ch_verify_key(&tile->view, wide, keys + lanes[i] * dims, row);
    out[lanes[i]] = ch_to_global_row(tile, row) + job->base;
  }
}

// Handles the leading keys that share a narrow resident tile, or that a later pass skips, and
// returns their count.
CH_INLINE int ch_query_segment(const ch_query_tiles_job *job, const int32_t *tiles,
                               const int32_t *keys, int64_t *out, int count) {
  int32_t tile_index = tiles[0];  // NOLINT(clang-analyzer-core.*): count is at least 1
  uint32_t length = (uint32_t)count;
  for (int lane = 0; lane < count; lane++) {
    uint32_t end = (uint32_t)(lane | -(int32_t)(tiles[lane] == tile_index));
    length = end < length ? end : length;
  }
  if (tile_index < 0) return job->pass.tile_count ? (int)length : 0;
  const ch_tile *tile = job->tiles + tile_index;
  if (!tile->view.layout.slots || tile->view.codec.wide || tile->rows) return 0;
  ch_mark_tile_needed(job, tile_index);
  ch_query_one_tile(tile, keys, out, (int)length, job->base);
  return (int)length;
}

CH_INLINE void ch_query_lanes(const ch_query_tiles_job *job, const int32_t *tiles,
                              const int32_t *keys, int64_t *out, ch_run run, int dims) {
  for (int short_segment_count = 0; short_segment_count < 2 && run.count;) {
    int length = ch_query_segment(job, tiles, keys, out, run.count);
    short_segment_count += length < CH_MIN_SEGMENT_LENGTH;
    tiles += length;
    keys += (int64_t)length * dims;
    out += length;
    run.count -= length;
  }
  ch_query_scattered(job, tiles, keys, out, run.count, dims);
}

#endif
