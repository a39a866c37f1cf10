#pragma once

#include <cuda_runtime.h>

namespace cub {

struct DeviceScan {
  template <class T>
  static cudaError_t ExclusiveSum(void *temp_storage, size_t &temp_storage_bytes, const T *in,
                                  T *out, int64_t count, cudaStream_t stream) {
    temp_storage_bytes = 1;
    if (!temp_storage) return cudaSuccess;
    // CUB launches one kernel to initialise its tiles' states, and one to scan.
    emulator::add_call_count(&emulator::CallCounts::launch_count, 2);
    return emulator::enqueue(stream, [=] {
      T total = 0;
      for (int64_t i = 0; i < count; i++) out[i] = std::exchange(total, total + in[i]);
    });
  }
};

}  // namespace cub
