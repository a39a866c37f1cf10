// Gathers a region's records, which form one run in each of a range of tiles.
#pragma once

#include "kernels/table/cuda/partition.cuh"

namespace ch {
namespace {

constexpr uint32_t kFillThreads = 512, kMaxRegionKeys = 4 * kFillThreads;

// The records that a thread keeps in registers between the two passes: 25% more than its mean in
// the largest region.
constexpr uint32_t kRecordsPerThread = 5, kBatchSize = kRecordsPerThread * kFillThreads;

struct RecordSource {
  Records records;
  Buckets buckets;  // `count` is 0 when all tiles form one bucket
  uint32_t tile_count;
  uint32_t log2_threads_per_run;  // threads cooperate to list each run
};

// Lists the records' addresses at the start of shared memory. Only skewed input needs a second
// batch.
class Gatherer {
 public:
  __device__ __forceinline__ Gatherer(const RecordSource &source, uint32_t *gathered_count)
      : source_(source),
        gathered_count_(gathered_count),
        digit_(blockIdx.x),
        end_tile_(source.tile_count) {
    if (source.buckets.count) {
      uint32_t bucket = blockIdx.x / source.records.runs.digit_count;
      digit_ = blockIdx.x % source.records.runs.digit_count;
      first_tile_ = source.buckets.first_tile[bucket];
      end_tile_ = first_tile_ + (source.buckets.size[bucket] + kTileSize - 1) / kTileSize;
    }
  }

  // Calls callback(addresses, count) for each batch, and returns whether there was only one.
  template <class Callback>
  __device__ __forceinline__ bool for_each_batch(Callback callback) const {
    const Runs &runs = source_.records.runs;
    uint32_t *addresses = (uint32_t *)dynamic_shared, batch_count = 0, base_tile = first_tile_;
    uint32_t threads_per_run = 1U << source_.log2_threads_per_run,
             part = threadIdx.x & (threads_per_run - 1);
    do {
      uint32_t tile = base_tile + (threadIdx.x >> source_.log2_threads_per_run), run_start = 0,
               length = 0;
      if (tile < end_tile_) {
        run_start = runs.get_run_bounds(tile, digit_)[0];
        length = runs.get_run_bounds(tile, digit_)[1] - run_start;
      }
      if (batch_count) __syncthreads();
      if (threadIdx.x == 0) *gathered_count_ = 0;
      __syncthreads();
      uint32_t skipped = length * part >> source_.log2_threads_per_run;
      length = (length * (part + 1) >> source_.log2_threads_per_run) - skipped;
      uint32_t address = tile * runs.tile_size + run_start + skipped,
               position = atomicAdd(gathered_count_, length);
      for (uint32_t offset = 0;; offset += kBatchSize, position -= kBatchSize) {
        CH_NO_UNROLL for (; length && position < kBatchSize; length--) addresses[position++] =
            address++;
        __syncthreads();
        uint32_t remaining = *gathered_count_ - offset;
        callback(addresses, remaining < kBatchSize ? remaining : kBatchSize);
        batch_count++;
        if (remaining <= kBatchSize) break;
        __syncthreads();
      }
      base_tile += kFillThreads >> source_.log2_threads_per_run;
    } while (base_tile < end_tile_);
    return batch_count == 1;
  }

 private:
  const RecordSource &source_;
  uint32_t *gathered_count_, digit_, first_tile_ = 0, end_tile_;
};

}  // namespace
}  // namespace ch
