// Instantiates the GPU's search kernels for f64 distances.
#define CH_REAL_BITS 64

#include "kernels/search/cuda/nearest.cuh"
#include "kernels/search/cuda/within.cuh"

CH_DEFINE_KERNEL(ch_search_nearest_f64, const ch_nearest_job *job) {
  ch::launch_nearest(call, *job);
}

CH_DEFINE_KERNEL(ch_search_within_f64, const ch_within_job *job) {
  ch::launch_search(call, ch::within_kernel, *job);
}
