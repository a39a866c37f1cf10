// Returns a few words from a kernel to the host. The kernel writes to mapped memory that the host
// polls, so the host continues without a copy, and before the kernel has ended.
#pragma once

#include "kernels/cuda/cuda.cuh"

namespace ch {

constexpr uint32_t kReadbackWordCount = 128, kGridSumCount = 4, kBrickSampleBits = 17;

// Counters that the blocks of a table build accumulate in device memory. The kernel that sends a
// counter also zeroes it, which saves a memset per build.
struct DeviceCounters {
  uint4 brick_masks[(1 << kBrickSampleBits) / 4];  // cell masks of sampled bricks, by hash
  unsigned long long sums[kGridSumCount];          // block count in the high half, total in the low
  uint32_t key_bounds[8];                          // min and max per axis, encoded for atomicMax
  uint32_t overflow;                               // whether a bucket exceeded its capacity
};

struct ReadbackChannel {
  volatile uint64_t *words;
  DeviceCounters *d_counters;
};

CH_INLINE void send_word(ReadbackChannel channel, uint32_t index, uint32_t value) {
  channel.words[index] = value;
}

// One block's contribution to a sum over the grid. The last block sends it as word `sum_index`.
class GridSum {
 public:
  __device__ __forceinline__ void add(ReadbackChannel channel, uint32_t sum_index, uint32_t value) {
    value_ = value;
    previous_ = atomicAdd(channel.d_counters->sums + sum_index, 1ULL << 32 | value);
  }

  // Separate from `add`, so that other work hides its latency. Returns the earlier blocks' total.
  __device__ __forceinline__ uint32_t finalize(ReadbackChannel channel, uint32_t sum_index) const {
    if (previous_ >> 32 == gridDim.x - 1) {
      channel.d_counters->sums[sum_index] = 0;
      send_word(channel, sum_index, (uint32_t)previous_ + value_);
    }
    return (uint32_t)previous_;
  }

 private:
  unsigned long long previous_ = 0;
  uint32_t value_ = 0;
};

// The host's side of a readback. It holds the device's readback_lock.
class Readback {
 public:
  explicit Readback(ch_call *call)
      : call_(call), device_(get_device_state(call->context)), lock_(device_.readback_lock) {
    ch_check_not_capturing(call, "wait for the GPU");
  }

  // For a kernel that sends each of the first `word_count` words once.
  ReadbackChannel expect_words(uint32_t word_count) {
    expected_count_ = word_count;
    for (uint32_t i = 0; i < word_count; i++) channel().words[i] = kUnsent;
    return channel();
  }

  // A kernel that faults sends nothing, so this also queries the stream periodically.
  bool wait() const {
    constexpr uint32_t kSpinsPerQuery = 1 << 16;
    bool has_ended = false;
    for (uint32_t index = 0, spin_count = 1; index < expected_count_ && ch_is_ok(call_);
         spin_count++) {
      if (channel().words[index] != kUnsent) {
        index++;
      } else if (has_ended) {
        ch_fail(call_, CUHASH_DEVICE_FAULT, "CUDA: a kernel ended without sending readback word %u",
                index);
      } else if (spin_count % kSpinsPerQuery == 0) {
        cudaError_t state = cudaStreamQuery(get_stream(call_->context));
        has_ended = test_result(state);
        if (state != cudaErrorNotReady) check_result(call_, state);
      }
    }
    return ch_is_ok(call_);
  }

  uint32_t operator[](uint32_t index) const { return (uint32_t)channel().words[index]; }

 private:
  static constexpr uint64_t kUnsent = UINT64_MAX;

  ReadbackChannel channel() const { return {device_.readback_words, device_.d_counters}; }

  ch_call *call_;
  Device &device_;
  Lock lock_;
  uint32_t expected_count_ = 0;
};

}  // namespace ch
