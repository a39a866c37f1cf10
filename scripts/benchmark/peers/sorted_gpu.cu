// The GPU's sorted search: CUB's radix sort, and a branchless binary search for each (x, y) offset.
#include <cub/device/device_radix_sort.cuh>

#include "gpu.cuh"
#include "sorted.h"

namespace peers {

struct ColumnOffsets {
  int64_t values[kMaxKernelSize * kMaxKernelSize];
};

// A thread searches for one key and one column. Adjacent threads read nearly the same positions.
template <class Key>
__global__ void __launch_bounds__(kBlockSize)
    search_kernel(int32_t *__restrict__ map, const Key *__restrict__ sorted, uint32_t count,
                  int kernel_size, const __grid_constant__ ColumnOffsets offsets) {
  uint32_t i = blockIdx.x * kBlockSize + threadIdx.x, position = 0;
  if (i >= count) return;
  Key target = sorted[i] + (Key)offsets.values[blockIdx.y];
  for (uint32_t length = count; length > 1; length -= length / 2)
    position += sorted[position + length / 2 - 1] < target ? length / 2 : 0;
  position += sorted[position] < target;
  for (int z = 0; z < kernel_size; z++) {
    bool is_hit = position < count && sorted[position] == target + z;
    position += is_hit;
    __stcs(map + (int64_t)(blockIdx.y * kernel_size + z) * count + i,
           is_hit ? (int32_t)position : 0);
  }
}

template <class Key>
struct Search : SortedKeys {
  using Bits = std::make_unsigned_t<Key>;

  Bits *get_unsorted_keys() const { return (Bits *)scratch + padded_count; }
  int32_t *get_unsorted_rows() const { return (int32_t *)(get_unsorted_keys() + padded_count); }

  size_t get_workspace_bytes() const {
    size_t bytes = 0;
    cub::DeviceRadixSort::SortPairs(nullptr, bytes, (Bits *)nullptr, (Bits *)nullptr,
                                    (int32_t *)nullptr, (int32_t *)nullptr, (int)count, 0,
                                    packing.bit_count, nullptr);
    return bytes;
  }

  int64_t get_scratch_bytes() const {
    return padded_count * (2 * sizeof(Key) + sizeof(int32_t)) + get_workspace_bytes();
  }

  void sort_keys(const int32_t *keys, int32_t *order) const {
    Bits *packed = get_unsorted_keys();
    int32_t *rows = get_unsorted_rows();
    Packing local_packing = packing;
    for_each(count, 1, [=] __device__(int64_t i, int) {
      packed[i] = local_packing.pack<Bits>(keys + i * local_packing.dims);
      rows[i] = (int32_t)i + 1;
    });
    size_t bytes = get_workspace_bytes();
    cub::DeviceRadixSort::SortPairs(rows + padded_count, bytes, packed, (Bits *)scratch, rows,
                                    order, (int)count, 0, packing.bit_count, nullptr);
  }

  void find_neighbors(int kernel_size, int32_t *map) const {
    ColumnOffsets offsets = {};
    for (int column = 0; column < kernel_size * kernel_size; column++)
      offsets.values[column] = packing.get_column_offset(kernel_size, column);
    cudaLaunchConfig_t config = {};
    config.gridDim =
        dim3((unsigned)((count + kBlockSize - 1) / kBlockSize), kernel_size * kernel_size);
    config.blockDim = kBlockSize;
    cudaLaunchKernelEx(&config, search_kernel<Key>, map, (const Key *)scratch, (uint32_t)count,
                       kernel_size, offsets);
  }
};

}  // namespace peers

extern "C" __attribute__((visibility("default"))) int luaopen_peers_sorted_gpu(lua_State *L) {
  return open_sorted_search<peers::Search>(L);
}
