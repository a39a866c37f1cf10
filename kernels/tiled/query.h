// The elementwise kernels of a tiled table's queries and neighbour maps.
#ifndef CUHASH_KERNELS_TILED_QUERY_H
#define CUHASH_KERNELS_TILED_QUERY_H

#include "kernels/tiled/jobs.h"

CH_INLINE int64_t *ch_get_pass_output(const ch_pass *pass, ch_run run) {
  return pass->out + run.plane * pass->out_stride + run.first;
}

// Writes the tile of each lane that was deferred to this pass, or -1. Returns whether any was.
CH_INLINE bool ch_get_deferred_tiles(int32_t *tiles, const ch_pass *pass, ch_run run) {
  const int64_t *out = ch_get_pass_output(pass, run);
  int32_t all_bits = -1;
  CH_FOR_EACH_LANE (lane, run) {
    uint64_t index =
        (uint64_t)ch_encode_deferred_tile(out[lane * CH_LANE_STRIDE]) - (uint64_t)pass->first_tile;
    tiles[lane] = index < (uint64_t)pass->tile_count ? (int32_t)index + pass->first_tile : -1;
    all_bits &= tiles[lane];
  }
  return all_bits >= 0;
}

// ch_query_lanes looks up the lanes, whose tiles are known. `keys` and `out` are the first lane's.
#ifdef __CUDACC__
CH_INLINE void ch_query_lanes(const ch_query_tiles_job *job, const int32_t *tiles,
                              const int32_t *keys, int64_t *out, ch_run run, int dims) {
  CH_FOR_EACH_LANE (lane, run) {
    const int32_t *key = keys + lane * CH_LANE_STRIDE * dims;
    int64_t *row = out + lane * CH_LANE_STRIDE;
    if (!ch_admit_key(job, tiles[lane], key, row, dims)) continue;
    *row = ch_find_in_tile(job->tiles + tiles[lane], key, dims) + job->base;
  }
}
#else
#include "kernels/tiled/cpu/query.h"
#endif

CH_INLINE void ch_query_tiles_with_dims(const ch_query_tiles_job *job, ch_run run, int dims) {
  int32_t tiles[CH_LANE_COUNT];
  int64_t first = run.plane * job->pass.key_stride + run.first;
  const int32_t *keys = job->keys + first * dims;
  if (job->pass.tile_count) {
    if (!ch_get_deferred_tiles(tiles, &job->pass, run)) return;
  } else {
    ch_route_lanes(tiles, job->nodes, keys, run, dims);
    if (job->is_valid)
      CH_FOR_EACH_LANE (lane, run) tiles[lane] |= job->is_valid[first + lane * CH_LANE_STRIDE] - 1;
  }
  ch_query_lanes(job, tiles, keys, ch_get_pass_output(&job->pass, run), run, dims);
}

CH_INLINE void ch_query_tiles_run(const ch_query_tiles_job *job, ch_run run) {
  CH_WITH_DIMS(job->dims, ch_query_tiles_with_dims, job, run);
}

CH_INLINE void ch_offset_lanes(int32_t *__restrict__ keys, uint8_t *__restrict__ is_valid,
                               const ch_offset_keys_job *job, ch_run run, bool transpose,
                               int dims) {
  const int32_t *offset = job->offsets + run.plane * dims;
  CH_FOR_EACH_LANE (lane, run) {
    const int32_t *center = job->centers + ch_get_item_index(run, lane) * dims;
    int64_t index = (int64_t)lane * CH_LANE_STRIDE;
    bool is_exact = true;
    for (int axis = 0; axis < dims; axis++) {
      int64_t stride = job->strides[axis], difference = (int64_t)center[axis] - offset[axis];
      int64_t value = transpose ? difference / stride : center[axis] * stride + offset[axis];
      is_exact &= (value == (int32_t)value) & (!transpose || difference % stride == 0);
      keys[index * dims + axis] = (int32_t)value;
    }
    is_valid[index] = is_exact;
  }
}

CH_INLINE void ch_offset_keys_run(const ch_offset_keys_job *job, ch_run run) {
  int32_t tiles[CH_LANE_COUNT];
  if (job->pass.tile_count && !ch_get_deferred_tiles(tiles, &job->pass, run)) return;
  int64_t first = run.plane * job->pass.key_stride + run.first;
  int32_t *keys = job->keys + first * job->dims;
  if (job->transpose) {
    ch_offset_lanes(keys, job->is_valid + first, job, run, true, job->dims);
  } else {
    CH_WITH_DIMS(job->dims, ch_offset_lanes, keys, job->is_valid + first, job, run, false)
  }
}

#endif
