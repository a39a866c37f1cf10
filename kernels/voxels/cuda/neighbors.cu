// One window of a neighbour map, with a thread for each query.
#include "kernels/table/cuda/keys.cuh"
#include "kernels/voxels/cuda/cube.cuh"
#include "kernels/voxels/window.h"

namespace ch {
namespace {

constexpr uint32_t kBlockSize = 128;

CH_INLINE ch_brick probe_window_brick(const ch_view &view, ch_key_format form,
                                      const ch_corner &corner, uint32_t x, uint32_t y, uint32_t z,
                                      bool is_needed) {
  uint64_t hash = ch_hash_window_brick(&view.codec, form, &corner, x, y, z, &is_needed);
  return is_needed ? ch_find_brick(&view.layout, hash) : ch_brick{0, 0};
}

// Any window. A thread keeps its bricks in shared memory, where it can index them.
CH_INLINE void map_window(const ch_neighbors_job &job, ch_key_format form, const int32_t *key,
                          int32_t *out) {
  ch_brick *bricks = (ch_brick *)dynamic_shared + threadIdx.x;
  ch_corner corner = ch_get_window_corner(&job, form, job.transposed, key);
  uint64_t brick_masks = corner.is_reachable ? job.brick_masks[corner.cell] : 0;
  for (uint32_t x = 0, brick_index = 0; x < job.brick_counts[0]; x++) {
    for (uint32_t y = 0; y < job.brick_counts[1]; y++) {
      for (uint32_t z = 0; z < job.brick_counts[2]; z++, brick_index++) {
        bricks[brick_index * kBlockSize] =
            probe_window_brick(job.view, form, corner, x, y, z, brick_masks >> brick_index & 1);
      }
    }
  }
#pragma unroll 4
  for (int i = 0; i < job.entry_count; i++) {
    ch_window_entry entry = job.entries[i];
    ch_window_position position = ch_get_window_position(form.dims, corner.cell, entry);
    uint32_t brick_index = ch_get_window_brick_index(
        &job, position.brick_delta[0], position.brick_delta[1], position.brick_delta[2]);
    int32_t row = ch_get_cell_row(&job.view.layout, bricks[brick_index * kBlockSize],
                                  ch_get_cell_bit(&job.view.codec, form, &corner, position));
    if (form.wide) row = ch_verify_neighbor(&job, form, key, entry, row);
    __stcs(out + entry.offset_index * job.count, row + job.base);
  }
}

template <int Dims, uint32_t Threads>
__global__ void __launch_bounds__(Threads)
    window_kernel(const __grid_constant__ ch_neighbors_job job) {
  Keys<Dims, 1, Threads> keys(job.view.codec, job.coords, job.count);
  if (!keys.has(0)) return;
  int32_t *out = job.out + keys.first + threadIdx.x;
  if (keys.is_wide()) {
    map_window(job, keys.get_format(true), keys[0], out);
  } else {
    map_window(job, keys.get_format(false), keys[0], out);
  }
}

}  // namespace

CH_DEFINE_KERNEL(ch_query_window, const ch_neighbors_job *job) {
  if (try_map_cube(call, *job)) return;
  size_t brick_count = ch_get_window_brick_index(job, job->brick_counts[0], 0, 0);
  launch(call, CH_KERNEL_FOR_DIMS(job->view.codec.dims, window_kernel, kBlockSize),
         {count_blocks(job->count, kBlockSize), kBlockSize,
          brick_count * sizeof(ch_brick) * kBlockSize},
         *job);
}

}  // namespace ch
