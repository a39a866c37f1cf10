// One block's counting sort of a tile of records, which builds and sliced queries both use.
#pragma once

#include <cub/block/block_scan.cuh>

#include "kernels/table/cuda/keys.cuh"

namespace ch {

constexpr uint32_t kSortThreads = 512, kItemsPerThread = 8,
                   kTileSize = kSortThreads * kItemsPerThread, kMaxDigits = 2048;

// The digit of a record that is left out.
constexpr uint32_t kNoDigit = ~0U;

// The record count of each digit, and after `compute_positions` its start in the sorted tile.
struct DigitHistogram {
  uint32_t start[kMaxDigits];

  __device__ __forceinline__ uint4 &get_thread_bins() { return ((uint4 *)start)[threadIdx.x]; }

  __device__ __forceinline__ void clear() {
    get_thread_bins() = make_uint4(0, 0, 0, 0);
    __syncthreads();
  }

  // Ranks the records within their digits. Returns whether any rank exceeds `max_digit_size`.
  template <uint32_t Items>
  __device__ __forceinline__ bool rank(const uint32_t (&digit)[Items], uint32_t (&position)[Items],
                                       uint32_t max_digit_size = kTileSize) {
    bool exceeds_limit = false;
    CH_UNROLLED_FOR (j, Items)
      position[j] = digit[j] != kNoDigit ? atomicAdd(start + digit[j], 1U) : 0;
    CH_UNROLLED_FOR (j, Items) exceeds_limit |= position[j] > max_digit_size;
    return __syncthreads_or(exceeds_limit);
  }

  // Converts the ranks to positions in the tile, and returns the record count.
  template <uint32_t Items>
  __device__ __forceinline__ uint32_t compute_positions(const uint32_t (&digit)[Items],
                                                        uint32_t (&position)[Items]) {
    using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage scan;
    uint4 counts = get_thread_bins();
    uint32_t offset, total;
    Scan(scan).ExclusiveSum(counts.x + counts.y + counts.z + counts.w, offset, total);
    get_thread_bins() = make_uint4(offset, offset + counts.x, offset + counts.x + counts.y,
                                   offset + counts.x + counts.y + counts.z);
    __syncthreads();
    CH_UNROLLED_FOR (j, Items) position[j] += digit[j] != kNoDigit ? start[digit[j]] : 0;
    return total;
  }
};

// Tiles that are sorted in place, so that skew cannot cause an overflow. starts[tile][0 to
// digit_count] delimit the runs.
struct Runs {
  uint64_t *code;
  uint16_t *starts;
  uint32_t tile_size, digit_count;

  __device__ __forceinline__ const uint16_t *get_run_bounds(uint32_t tile_index,
                                                            uint32_t digit) const {
    return starts + tile_index * (size_t)(digit_count + 1) + digit;
  }

  __device__ __forceinline__ void write_starts(const DigitHistogram &histogram,
                                               uint32_t total) const {
    uint16_t *tile_starts = starts + blockIdx.x * (size_t)(digit_count + 1);
    for (uint32_t digit = threadIdx.x; digit <= digit_count; digit += kSortThreads) {
      tile_starts[digit] = (uint16_t)(digit < digit_count ? histogram.start[digit] : total);
    }
  }
};

// One allocation holds the runs, and a `Payload` for each record.
template <class Payload>
Runs allocate_runs(ch_call *call, uint32_t tile_count, uint32_t tile_size, uint32_t digit_count,
                   Payload **payload) {
  size_t record_count = (size_t)tile_count * tile_size;
  auto *code = (uint64_t *)ch_allocate_scratch(
      call, tile_count,
      tile_size * (sizeof(uint64_t) + sizeof(Payload)) + (digit_count + 1) * sizeof(uint16_t));
  if (!code) return {};
  *payload = (Payload *)(code + record_count);
  return {code, (uint16_t *)(*payload + record_count), tile_size, digit_count};
}

}  // namespace ch
