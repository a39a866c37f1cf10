// The bounding box and the cardinality estimate, computed in a build's first pass over the keys.
#pragma once

#include "kernels/cuda/readback.cuh"
#include "kernels/table/cuda/keys.cuh"

namespace ch {
namespace {

// The readback words of a build. The estimate's counts cover its sample, and the fill's the whole
// table.
enum { kRowListSizeWord, kBrickCountWord, kSingleCellCountWord, kOverflowWord, kBoxWord };
constexpr uint32_t kBoundCount = 2 * CH_MAX_INLINE_AXES, kBuildWordCount = kBoxWord + kBoundCount;

constexpr uint32_t kSampleRows = 16384, kSketchEntries = 1 << kBrickSampleBits,
                   kEstimateThreads = 256, kVectorsPerThread = 4,
                   kEstimateBlocks = kSketchEntries / 4 / kVectorsPerThread / kEstimateThreads;

// Maps `coordinate` to an unsigned value that increases with it if `is_max` and otherwise
// decreases, so that atomicMax from 0 finds either bound. Self-inverse.
CH_HOST_DEVICE uint32_t encode_bound(uint32_t coordinate, bool is_max) {
  return coordinate ^ (is_max ? 0x80000000U : 0x7fffffffU);
}

// `encoded_bounds` is the block's array in shared memory.
template <int Dims, uint32_t Items, uint32_t Threads>
CH_INLINE void update_bounds(uint32_t *encoded_bounds, const Keys<Dims, Items, Threads> &keys) {
  ch_box box = ch_make_empty_box();
  CH_UNROLLED_FOR (axis, Dims) {
    CH_UNROLLED_FOR (j, Items) ch_expand_box(&box, (int)axis, keys[j][axis], keys[j][axis]);
    atomicMax(encoded_bounds + axis, encode_bound(box.low[axis], false));
    atomicMax(encoded_bounds + CH_MAX_INLINE_AXES + axis, encode_bound(box.high[axis], true));
  }
}

// The kernel after the first pass sends the box. Fetching and sending are separate, so that other
// work hides the latency.
CH_INLINE bool is_bound_sender() { return blockIdx.x == 0 && threadIdx.x < kBoundCount; }

CH_INLINE uint32_t fetch_and_clear_bound(ReadbackChannel channel) {
  return is_bound_sender() ? atomicExch(channel.d_counters->key_bounds + threadIdx.x, 0U) : 0;
}

CH_INLINE void send_bound(ReadbackChannel channel, uint32_t bound) {
  if (is_bound_sender()) send_word(channel, kBoxWord + threadIdx.x, bound);
}

inline ch_box read_box(const Readback &readback) {
  ch_box box;
  for (uint32_t axis = 0; axis < CH_MAX_INLINE_AXES; axis++) {
    box.low[axis] = (int32_t)encode_bound(readback[kBoxWord + axis], false);
    box.high[axis] = (int32_t)encode_bound(readback[kBoxWord + axis + CH_MAX_INLINE_AXES], true);
  }
  return box;
}

// Samples the bricks whose high 32 hash bits are below `limit`. They come first in a sorted tile,
// where skipping a repeat of the previous code keeps a frequent key from contending for its entry.
CH_INLINE void add_to_sketch(DeviceCounters *d_counters, uint32_t limit, const uint64_t *sorted,
                             uint32_t i) {
  uint64_t code = sorted[i];
  if (code >> 32 >= limit || (i && sorted[i - 1] == code)) return;
  atomicOr((uint32_t *)d_counters->brick_masks + ((uint32_t)code >> (32 - kBrickSampleBits)),
           1U << ch_get_cell(code));
}

// Counts and clears the sketch. Also sends the bucket overflow flag as kOverflowWord.
__global__ void __launch_bounds__(kEstimateThreads)
    estimate_cardinality_kernel(ReadbackChannel channel) {
  __shared__ uint32_t totals[kGridSumCount];
  DeviceCounters &counters = *channel.d_counters;
  uint4 *entries = counters.brick_masks +
                   blockIdx.x * (size_t)(kVectorsPerThread * kEstimateThreads) + threadIdx.x,
        masks[kVectorsPerThread];
  CH_UNROLLED_FOR (j, kVectorsPerThread) masks[j] = entries[(size_t)j * kEstimateThreads];
  if (threadIdx.x < kGridSumCount) totals[threadIdx.x] = 0;
  send_bound(channel, fetch_and_clear_bound(channel));
  __syncthreads();
  uint32_t cell_count = 0, brick_count = 0, single_cell_count = 0;
  CH_UNROLLED_FOR (j, kVectorsPerThread) {
    entries[(size_t)j * kEstimateThreads] = make_uint4(0, 0, 0, 0);
    uint32_t components[] = {masks[j].x, masks[j].y, masks[j].z, masks[j].w};
    CH_UNROLLED_FOR (k, 4) {
      cell_count += __popc(components[k]);
      brick_count += components[k] != 0;
      single_cell_count += __popc(components[k]) == 1;
    }
  }
  atomicAdd(totals + kRowListSizeWord, cell_count - single_cell_count);
  atomicAdd(totals + kBrickCountWord, brick_count);
  atomicAdd(totals + kSingleCellCountWord, single_cell_count);
  __syncthreads();
  if (threadIdx.x >= kGridSumCount) return;
  bool sends_overflow = blockIdx.x == 0 && threadIdx.x == kOverflowWord;
  GridSum addend;
  addend.add(channel, threadIdx.x,
             sends_overflow ? atomicExch(&counters.overflow, 0U) : totals[threadIdx.x]);
  addend.finalize(channel, threadIdx.x);
}

struct CardinalityEstimate {
  double brick_count, key_count, row_list_size;
};

// Linear counting: bricks that share an entry count as one, which the fraction of empty entries
// corrects for.
inline CardinalityEstimate estimate_cardinality(const Readback &readback, uint32_t limit) {
  constexpr double kCellMargin = 256;  // for the variance of a sample with few bricks
  double scale = 4294967296.0 / limit;
  double empty_fraction =
      fmax(1 - (double)readback[kBrickCountWord] / kSketchEntries, 1.0 / kSketchEntries);
  double brick_count = -log(empty_fraction) * kSketchEntries,
         single_cell_count = readback[kSingleCellCountWord] / empty_fraction;
  double key_count = fmax(readback[kRowListSizeWord] + readback[kSingleCellCountWord], brick_count);
  return {brick_count * scale, key_count * scale,
          (fmax(key_count - single_cell_count, 0) + kCellMargin) * scale};
}

}  // namespace
}  // namespace ch
