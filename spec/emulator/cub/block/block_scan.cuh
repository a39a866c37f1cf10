#pragma once

#include <cuda_runtime.h>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_WARP_SCANS };

// As with CUB's, the storage cannot be used again until after another barrier.
template <class T, int ThreadCount, BlockScanAlgorithm = BLOCK_SCAN_RAKING>
struct BlockScan {
  struct TempStorage {
    T values[ThreadCount + 1];
  };
  TempStorage &storage;

  explicit BlockScan(TempStorage &storage) : storage(storage) {}

  void ExclusiveSum(T value, T &prefix, T &total) {
    ExclusiveScan(value, prefix, 0, std::plus<T>(), total);
  }

  template <class Operator>
  void ExclusiveScan(T value, T &prefix, T initial_value, Operator scan_op, T &total) {
    T *values = storage.values;
    values[threadIdx.x + 1] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      values[0] = initial_value;
      for (int i = 0; i < ThreadCount; i++) values[i + 1] = scan_op(values[i], values[i + 1]);
    }
    __syncthreads();
    prefix = storage.values[threadIdx.x];
    total = storage.values[ThreadCount];
  }
};

}  // namespace cub
