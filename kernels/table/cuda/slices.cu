// Large batches of scattered queries on a table much larger than the L2 cache are sorted within
// their tiles, so that one slice of the table is accessed at a time. The results are written in
// that order, and then restored to input order.
#include "kernels/cuda/readback.cuh"
#include "kernels/table/cuda/slices.cuh"
#include "kernels/table/cuda/tile_sort.cuh"

namespace ch {
namespace {

constexpr uint32_t kThreads = 256, kWarpSize = 32, kLookupsPerThread = 2, kSampleCount = 64,
                   kKeysPerSample = 8;

// One half of the L2 cache mirrors the other, and the queries also stream through it.
constexpr int64_t kSlicesInCache = 10, kMaxSlices = 256;

// The position of a query that is skipped because it cannot hit.
constexpr uint16_t kMissPosition = kTileSize;

struct Slices {
  Runs runs;
  uint16_t *positions;  // of each query, in its sorted tile
  uint32_t tile_count;
};

// Counts the sampled queries whose brick recurs within kKeysPerSample queries.
__global__ void __launch_bounds__(kSampleCount *kKeysPerSample)
    sample_kernel(const __grid_constant__ ch_codec codec, const int32_t *coords, int64_t count,
                  ReadbackChannel channel) {
  __shared__ uint64_t bricks[kSampleCount][kKeysPerSample];
  uint32_t sample = threadIdx.x / kKeysPerSample, next = threadIdx.x % kKeysPerSample;
  const int32_t *key = coords + (count / kSampleCount * sample + next) * codec.dims;
  bricks[sample][next] = ch_get_slot_key(ch_encode_key(&codec, {codec.dims, false}, key));
  __syncthreads();
  bool has_repeat = false;
  CH_UNROLLED_FOR (j, kKeysPerSample - 1) has_repeat |= bricks[sample][j + 1] == bricks[sample][0];
  int repeat_count = __syncthreads_count(has_repeat && next == 0);
  if (threadIdx.x == 0) send_word(channel, 0, (uint32_t)repeat_count);
}

struct SliceStorage {
  DigitHistogram histogram;
  uint64_t code[kTileSize];
};

// Sorts each tile by slice, and records each query's sorted position.
template <int Dims, uint32_t Items>
__global__ void __launch_bounds__(kSortThreads, 2)
    slice_kernel(const __grid_constant__ ch_query_job job, Slices slices) {
  const Runs &runs = slices.runs;
  SliceStorage &storage = *(SliceStorage *)dynamic_shared;
  Keys<Dims, Items, kSortThreads> keys(job.view.codec, job.coords, job.count);
  uint64_t code[Items];
  uint32_t slice[Items], position[Items];
  storage.histogram.clear();
  keys.encode(code);
  CH_UNROLLED_FOR (j, Items)
    slice[j] = keys.may_hit(j) ? ch_get_region(code[j], runs.digit_count) : kNoDigit;
  storage.histogram.rank(slice, position);
  uint32_t total = storage.histogram.compute_positions(slice, position);
  CH_UNROLLED_FOR (j, Items) {
    if (slice[j] != kNoDigit) storage.code[position[j]] = code[j];
    slices.positions[keys.first + keys.item(j)] =
        slice[j] != kNoDigit ? (uint16_t)position[j] : kMissPosition;
  }
  runs.write_starts(storage.histogram, total);
  __syncthreads();
  CH_UNROLLED_FOR (j, Items) {
    if (keys.item(j) < total) runs.code[keys.first + keys.item(j)] = storage.code[keys.item(j)];
  }
}

// Blocks run slice by slice, so the slice in use stays in L2. One warp takes one run.
__global__ void __launch_bounds__(kThreads)
    lookup_kernel(const __grid_constant__ ch_layout layout, Slices slices, int32_t *out) {
  uint32_t tile = blockIdx.x * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
  if (tile >= slices.tile_count) return;
  const uint16_t *run = slices.runs.get_run_bounds(tile, blockIdx.y);
  size_t first = tile * (size_t)kTileSize;
  const uint64_t *codes = slices.runs.code + first;
  out += first;
  for (uint32_t i = run[0] + threadIdx.x % kWarpSize, end = run[1]; i < end;
       i += kLookupsPerThread * kWarpSize) {
    uint64_t code[kLookupsPerThread];
    bool is_active[kLookupsPerThread];
    int32_t row[kLookupsPerThread];
    CH_UNROLLED_FOR (j, kLookupsPerThread) {
      is_active[j] = i + j * kWarpSize < end;
      code[j] = is_active[j] ? __ldcs(codes + (i + j * kWarpSize)) : 0;
    }
    find_all(layout, code, is_active, row);
    CH_UNROLLED_FOR (j, kLookupsPerThread) {
      if (is_active[j]) __stcs(out + (i + j * kWarpSize), row[j]);
    }
  }
}

__global__ void __launch_bounds__(kSortThreads)
    unsort_kernel(Slices slices, int32_t *out, int64_t count, int base) {
  __shared__ int32_t sorted[kTileSize + 1];
  ThreadItems<kItemsPerThread, kSortThreads> items(count);
  uint32_t total = *slices.runs.get_run_bounds(blockIdx.x, slices.runs.digit_count),
           position[kItemsPerThread];
  int32_t row[kItemsPerThread];
  out += items.first;
  CH_UNROLLED_FOR (j, kItemsPerThread)
    position[j] = __ldcs(slices.positions + items.first + items.item(j));
  CH_UNROLLED_FOR (j, kItemsPerThread)
    row[j] = items.item(j) < total ? __ldcs(out + items.item(j)) : -1;
  CH_UNROLLED_FOR (j, kItemsPerThread) sorted[items.item(j)] = row[j];
  if (threadIdx.x == 0) sorted[kMissPosition] = -1;
  __syncthreads();
  CH_UNROLLED_FOR (j, kItemsPerThread) {
    if (items.has(j)) __stcs(out + items.item(j), sorted[position[j]] + base);
  }
}

// Slicing reads the whole table and slows ordered queries. A wide table's key comparisons would be
// scattered in any order.
bool should_slice(ch_call *call, const ch_query_job &job) {
  if (!job.may_block || job.view.codec.wide || job.count <= kSliceThreshold ||
      job.table_bytes < 2 * get_device_state(call->context).l2_bytes ||
      (size_t)job.count < job.table_bytes / 64 || is_capturing(call->context)) {
    return false;
  }
  Readback readback(call);
  launch(call, sample_kernel, {1, kSampleCount * kKeysPerSample}, job.view.codec, job.coords,
         job.count, readback.expect_words(1));
  return readback.wait() && readback[0] < kSampleCount / 4;
}

}  // namespace

// The scratch memory has a separate call, so that an allocation failure does not fail `call`.
bool try_sliced_query(ch_call *call, const ch_query_job &job) {
  if (!should_slice(call, job)) return false;
  auto slice_bytes = (int64_t)get_device_state(call->context).l2_bytes / kSlicesInCache;
  auto count = (uint32_t)ch_min(ch_ceil_div((int64_t)job.table_bytes, slice_bytes), kMaxSlices);
  ch_call scratch_call = ch_begin_call(call->context, nullptr);
  Slices slices = {{}, nullptr, count_blocks(job.count, kTileSize)};
  slices.runs =
      allocate_runs(&scratch_call, slices.tile_count, kTileSize, count, &slices.positions);
  if (ch_is_ok(&scratch_call)) {
    launch(call, CH_KERNEL_FOR_DIMS(job.view.codec.dims, slice_kernel, kItemsPerThread),
           {slices.tile_count, kSortThreads, sizeof(SliceStorage)}, job, slices);
    launch(call, lookup_kernel,
           {dim3(count_blocks(slices.tile_count, kThreads / kWarpSize), count), kThreads},
           job.view.layout, slices, job.out);
    launch(call, unsort_kernel, {slices.tile_count, kSortThreads}, slices, job.out, job.count,
           job.base);
  }
  return ch_end_call(&scratch_call) == CUHASH_OK;
}

}  // namespace ch
