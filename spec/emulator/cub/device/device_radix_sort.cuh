#pragma once

#include <cuda_runtime.h>

#include <numeric>

namespace cub {

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void *temp_storage, size_t &temp_storage_bytes, const Key *keys,
                               Key *sorted_keys, const Value *values, Value *sorted_values,
                               int count, int begin_bit, int end_bit, cudaStream_t stream) {
    temp_storage_bytes = 1;
    if (!temp_storage) return cudaSuccess;
    // A lower bound: CUB sorts only one tile with a single launch.
    emulator::add_call_count(&emulator::CallCounts::launch_count);
    return emulator::enqueue(stream, [=] {
      auto get_sort_bits = [=](int i) { return (keys[i] & ((1ULL << end_bit) - 1)) >> begin_bit; };
      std::vector<int> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [=](int a, int b) { return get_sort_bits(a) < get_sort_bits(b); });
      for (int i = 0; i < count; i++) {
        sorted_keys[i] = keys[order[i]];
        sorted_values[i] = values[order[i]];
      }
    });
  }
};

}  // namespace cub
