// One block's counts by group, which a huge group cannot serialise.
#pragma once

#include "kernels/cuda/cuda.cuh"

namespace ch {

// Adds 1 to the count of each of a thread's labels that is among the `groups` values from `base`.
// A block counts in shared memory the first group that hashes to each cache entry, which is likely
// to be a frequent one, and other groups directly in global memory.
template <uint32_t Threads, uint32_t Items>
CH_INLINE void add_to_histogram(int32_t *counts, uint32_t groups, const uint32_t (&labels)[Items],
                                int base) {
  constexpr uint32_t kCacheEntryCount = 1024, kEmptyEntry = ~0U;
  __shared__ uint32_t cached_groups[kCacheEntryCount];
  __shared__ int32_t cached_counts[kCacheEntryCount];
  for (uint32_t i = threadIdx.x; i < kCacheEntryCount; i += Threads) {
    cached_groups[i] = kEmptyEntry;
    cached_counts[i] = 0;
  }
  __syncthreads();
  CH_UNROLL for (uint32_t j = 0; j < Items; j++) {
    uint32_t group = labels[j] - base;
    if (group >= groups) continue;
    uint32_t entry = group % kCacheEntryCount,
             cached_group = *(volatile uint32_t *)(cached_groups + entry);
    if (cached_group == kEmptyEntry)
      cached_group = atomicCAS(cached_groups + entry, kEmptyEntry, group);
    if (cached_group == kEmptyEntry || cached_group == group) {
      atomicAdd(cached_counts + entry, 1);
    } else {
      atomicAdd(counts + group, 1);
    }
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < kCacheEntryCount; i += Threads) {
    if (cached_counts[i]) atomicAdd(counts + cached_groups[i], cached_counts[i]);
  }
}

}  // namespace ch
