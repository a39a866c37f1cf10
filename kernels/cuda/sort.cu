#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/cuda.cuh"

namespace ch {

// Without values the keys serve as values too, so that CUB's kernels are instantiated only once.
void sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                int key_bit_count) {
  if (!input.values) {
    input.values = input.keys;
    output.values = allocate_scratch<uint32_t>(call, count);
  }
  size_t bytes = 0;
  auto sort = [&](void *workspace) {
    check_result(call, cub::DeviceRadixSort::SortPairs(
                           workspace, bytes, input.keys, output.keys, input.values, output.values,
                           (int)count, 0, key_bit_count, OrderedStream(call->context)));
  };
  sort(nullptr);
  if (void *workspace = ch_allocate_scratch(call, 1, bytes)) sort(workspace);
}

}  // namespace ch
