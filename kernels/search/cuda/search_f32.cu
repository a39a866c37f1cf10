// Instantiates the GPU's search kernels for f32 distances.
#define CH_REAL_BITS 32

#include "kernels/search/cuda/nearest.cuh"
#include "kernels/search/cuda/within.cuh"

CH_DEFINE_KERNEL(ch_search_nearest_f32, const ch_nearest_job *job) {
  ch::launch_nearest(call, *job);
}

CH_DEFINE_KERNEL(ch_search_within_f32, const ch_within_job *job) {
  ch::launch_search(call, ch::within_kernel, *job);
}
