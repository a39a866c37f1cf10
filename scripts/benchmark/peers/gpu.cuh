// Helpers of the GPU baselines, which run on the default stream, as cuhash does in the benchmark.
#pragma once

#include <cuda_runtime.h>

#include "peer.h"

constexpr unsigned kBlockSize = 256;

template <class Function>
__global__ void __launch_bounds__(kBlockSize) for_each_kernel(int64_t count, Function function) {
  int64_t item = blockIdx.x * (int64_t)kBlockSize + threadIdx.x;
  if (item < count) function(item, (int)blockIdx.y);
}

// One thread for each item of each plane.
template <class Function>
void for_each(int64_t count, unsigned plane_count, Function function) {
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3((unsigned)((count + kBlockSize - 1) / kBlockSize), plane_count);
  config.blockDim = kBlockSize;
  cudaLaunchKernelEx(&config, for_each_kernel<Function>, count, function);
}

template <class T>
struct DeviceArray {
  T *data = nullptr;
  explicit DeviceArray(size_t count) { cudaMalloc((void **)&data, count * sizeof(T)); }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() {
    cudaStreamSynchronize(nullptr);
    cudaFree(data);
  }
};

// Queries and neighbour maps, for a `View` with find(key).
template <int Dims, class View>
void find_all(View view, const int32_t *keys, int64_t count, int kernel_size, int32_t *rows) {
  if (kernel_size == 1) {
    for_each(count, 1, [=] __device__(int64_t i, int) { rows[i] = view.find(keys + i * Dims); });
    return;
  }
  for_each(count, kernel_size * kernel_size * kernel_size, [=] __device__(int64_t i, int offset) {
    int32_t neighbor[Dims];
    add_offset<Dims>(neighbor, keys + i * Dims, kernel_size, offset);
    rows[offset * count + i] = view.find(neighbor);
  });
}
