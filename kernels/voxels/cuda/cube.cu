// The most common window of a neighbour map: 3 x 3 x 3 cells, with narrow keys.
#include "kernels/table/cuda/keys.cuh"
#include "kernels/voxels/cuda/cube.cuh"
#include "kernels/voxels/window.h"

namespace ch {
namespace {

constexpr uint32_t kBlockSize = 128, kMinBlocksPerSm = 8, kProbesInFlight = 4;

CH_INLINE ch_brick select_brick(bool first, ch_brick a, ch_brick b) {
  return {first ? a.mask : b.mask, first ? a.base : b.base};
}

// Selects, not indexing, keep the eight bricks in registers.
template <int Dims>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    cube_kernel(const __grid_constant__ ch_cube_job job) {
  Keys<Dims, 1, kBlockSize> keys(job.view.codec, job.coords, job.count);
  if (!keys.has(0)) return;
  ch_key_format form = keys.get_format(false);
  ch_corner corner =
      ch_locate_corner(&job.view.codec, form, job.corner, job.stride, false, keys[0]);
  ch_window_position last = ch_get_window_position(Dims, corner.cell, {0, 2, 2, 2});
  ch_brick bricks[8];
  CH_UNROLLED_FOR (group, 8 / kProbesInFlight) {
    uint64_t code[kProbesInFlight];
    bool is_needed[kProbesInFlight];
    CH_UNROLLED_FOR (j, kProbesInFlight) {
      uint32_t c = group * kProbesInFlight + j, x = c >> 2, y = c >> 1 & 1, z = c & 1;
      is_needed[j] = corner.is_reachable & (y <= last.brick_delta[1]) & (z <= last.brick_delta[2]);
      code[j] = ch_hash_window_brick(&job.view.codec, form, &corner, x, y, z, is_needed + j);
    }
    probe_all(job.view.layout, code, is_needed, bricks + group * kProbesInFlight);
  }
  int32_t *out = job.out + keys.first + threadIdx.x;
  CH_UNROLLED_FOR (x, 3) {
    bool is_next = ch_get_window_position(Dims, corner.cell, {0, x, 0, 0}).brick_delta[0];
    ch_brick slab[4];
    int32_t rows[9];
    CH_UNROLLED_FOR (c, 4) slab[c] = select_brick(is_next, bricks[4 + c], bricks[c]);
    CH_UNROLLED_FOR (k, 9) {
      ch_window_position position = ch_get_window_position(Dims, corner.cell, {0, x, k / 3, k % 3});
      ch_brick brick = select_brick(position.brick_delta[2],
                                    select_brick(position.brick_delta[1], slab[3], slab[1]),
                                    select_brick(position.brick_delta[1], slab[2], slab[0]));
      rows[k] = ch_get_cell_row(&job.view.layout, brick, position.cell);
    }
    CH_UNROLLED_FOR (k, 9) __stcs(out + (x * 9 + k) * job.count, rows[k] + job.base);
  }
}

bool is_cube(const ch_neighbors_job &job) {
  bool matches = job.entry_count == 27 && !job.transposed && ch_is_cube_key_format(&job.view.codec);
  for (int i = 0; matches && i < 27; i++) {
    ch_window_entry entry = job.entries[i];
    matches = entry.offset_index == job.entries[0].offset_index + i && entry.x == i / 9 &&
              entry.y == i / 3 % 3 && entry.z == i % 3;
  }
  return matches;
}

}  // namespace

CH_DEFINE_KERNEL(ch_query_cube, const ch_cube_job *job) {
  launch(call, job->view.codec.dims == 3 ? cube_kernel<3> : cube_kernel<4>,
         {count_blocks(job->count, kBlockSize), kBlockSize}, *job);
}

bool try_map_cube(ch_call *call, const ch_neighbors_job &job) {
  if (!is_cube(job)) return false;
  int32_t *out = job.out + job.entries[0].offset_index * job.count;
  ch_cube_job cube = {job.view, job.coords, out, job.count, job.base};
  memcpy(cube.corner, job.corner, sizeof cube.corner);
  memcpy(cube.stride, job.stride, sizeof cube.stride);
  ch_query_cube_cuda(call, &cube);
  return true;
}

}  // namespace ch
