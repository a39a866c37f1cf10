// The GPU's loop around an elementwise kernel: each thread handles one run.
#pragma once

#include "kernels/cuda/cuda.cuh"
#include "kernels/runtime/run.h"

namespace ch {

constexpr int64_t kItemsPerBlock = (int64_t)CH_LANE_COUNT * CH_LANE_STRIDE;

CH_INLINE ch_run get_thread_run(int64_t item_count, uint32_t blocks_per_plane) {
  ch_run run = {blockIdx.x % blocks_per_plane * kItemsPerBlock + threadIdx.x,
                blockIdx.x / blocks_per_plane, CH_LANE_COUNT};
  return ch_clip_run(run, item_count);
}

template <class Job>
void launch_elementwise(ch_call *call, void (*kernel)(Job, int64_t, uint32_t), const Job &job,
                        int64_t item_count, int64_t plane_count) {
  int64_t blocks_per_plane = ch_ceil_div(item_count, kItemsPerBlock);
  int64_t block_count = blocks_per_plane * plane_count;
  if (block_count && ch_require(call, block_count <= INT32_MAX,
                                "%ld items in %ld planes exceed the size of a CUDA grid",
                                item_count, plane_count)) {
    launch(call, kernel, {(uint32_t)block_count, CH_LANE_STRIDE}, job, item_count,
           (uint32_t)blocks_per_plane);
  }
}

}  // namespace ch

#define CH_DEFINE_ELEMENTWISE(name, grain_size)                                      \
  static __global__ void __launch_bounds__(CH_LANE_STRIDE)                           \
      name##_kernel(const __grid_constant__ ch_##name##_job job, int64_t item_count, \
                    uint32_t blocks_per_plane) {                                     \
    ch_run run = ch::get_thread_run(item_count, blocks_per_plane);                   \
    if (run.count) ch_##name##_run(&job, run);                                       \
  }                                                                                  \
  CH_DEFINE_KERNEL(ch_launch_##name, const ch_##name##_job *job, int64_t item_count, \
                   int64_t plane_count) {                                            \
    ch::launch_elementwise(call, name##_kernel, *job, item_count, plane_count);      \
  }
