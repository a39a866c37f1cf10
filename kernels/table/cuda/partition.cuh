// The kernels that group a build's keys by region.
#pragma once

#include "kernels/table/cuda/cardinality.cuh"
#include "kernels/table/cuda/tile_sort.cuh"

namespace ch {
namespace {

// The `Dims` of a first pass whose keys are the cells of points.
constexpr int kFromPoints = -1;

struct BuildInput {
  const int32_t *coords, *input_rows;
  int64_t count;
  ch_codec codec;
  DeviceCounters *d_counters;
  bool measures_box;
  uint32_t sample_limit;
  ch_point_source points;  // replaces `coords` in the kernel instances for kFromPoints
};

// A record is a key's code and its row.
struct Records {
  Runs runs;
  uint32_t *row;
};

// Large inputs are first split into buckets of `digit_count` regions, each assigned whole tiles.
struct Buckets {
  uint32_t count, *size, *first_tile;
  uint16_t *tile_bucket;
};

// The row of a record that is only padding.
constexpr uint32_t kPaddingRow = ~0U;

template <uint32_t Items>
struct SortStorage {
  DigitHistogram histogram;
  uint64_t code[Items * kSortThreads];
  uint32_t row[Items * kSortThreads], encoded_bounds[kBoundCount];
};

// One thread's records of a tile, which the block sorts into shared memory.
template <uint32_t Items>
class TileSorter {
 public:
  static constexpr uint32_t kSize = Items * kSortThreads;

  static __device__ __forceinline__ SortStorage<Items> &get_storage() {
    return *(SortStorage<Items> *)dynamic_shared;
  }

  template <int Dims>
  __device__ __forceinline__ void load_keys(const BuildInput &input) {
    if constexpr (Dims == kFromPoints) {
      encode_keys(input,
                  Keys<CH_POINT_AXES, Items, kSortThreads>(input.codec, input.points, input.count));
    } else {
      encode_keys(input, Keys<Dims, Items, kSortThreads>(input.codec, input.coords, input.count));
    }
  }

  template <int Dims>
  __device__ __forceinline__ void encode_keys(const BuildInput &input,
                                              const Keys<Dims, Items, kSortThreads> &keys) {
    CH_UNROLLED_FOR (j, Items)
      row_[j] = keys.has(j) ? (uint32_t)keys.first + keys.item(j) : kPaddingRow;
    if (input.input_rows) {
      CH_UNROLLED_FOR (j, Items)
        row_[j] = keys.has(j) ? __ldcs(input.input_rows + row_[j]) : kPaddingRow;
    }
    if (threadIdx.x < kBoundCount) get_storage().encoded_bounds[threadIdx.x] = 0;
    get_storage().histogram.clear();
    if (Dims >= 3 && input.measures_box) update_bounds(get_storage().encoded_bounds, keys);
    keys.encode(code_);
  }

  __device__ __forceinline__ void load_records(const Records &records, uint32_t end) {
    ThreadItems<Items, kSortThreads> items(end);
    CH_UNROLLED_FOR (j, Items) {
      code_[j] = items.has(j) ? __ldcs(records.runs.code + items.first + items.item(j)) : 0;
      row_[j] = items.has(j) ? __ldcs(records.row + items.first + items.item(j)) : kPaddingRow;
    }
    get_storage().histogram.clear();
  }

  // A record's digit is the index of its hash range among `range_count`, minus `first`. Duplicates
  // are dropped if a digit exceeds `max_digit_size`.
  __device__ __forceinline__ void rank(uint32_t range_count, uint32_t first,
                                       uint32_t max_digit_size) {
    CH_UNROLLED_FOR (j, Items) {
      digit_[j] = row_[j] == kPaddingRow ? kNoDigit : ch_get_region(code_[j], range_count) - first;
    }
    if (!get_storage().histogram.rank(digit_, position_, max_digit_size) || max_digit_size >= kSize)
      return;
    drop_duplicates();
    get_storage().histogram.clear();
    get_storage().histogram.rank(digit_, position_);
  }

  // Returns the record count. The records are in shared storage after the next barrier.
  __device__ __forceinline__ uint32_t sort() {
    uint32_t total = get_storage().histogram.compute_positions(digit_, position_);
    CH_UNROLLED_FOR (j, Items) {
      if (digit_[j] == kNoDigit) continue;
      get_storage().code[position_[j]] = code_[j];
      get_storage().row[position_[j]] = row_[j];
    }
    return total;
  }

  // Calls write(position) for each sorted record.
  template <class Write>
  static __device__ __forceinline__ void for_each_sorted(uint32_t total, Write write) {
    CH_UNROLLED_FOR (j, Items) {
      if (j * kSortThreads + threadIdx.x < total) write(j * kSortThreads + threadIdx.x);
    }
  }

  // Merges the tile's bounds and sample into the global counters. The tile is sorted into
  // `range_count` hash ranges, so the sample is at its start.
  static __device__ __forceinline__ void update_counters(const BuildInput &input,
                                                         uint32_t range_count, uint32_t total) {
    if (input.measures_box && threadIdx.x < kBoundCount) {
      atomicMax(input.d_counters->key_bounds + threadIdx.x,
                get_storage().encoded_bounds[threadIdx.x]);
    }
    if (!input.sample_limit) return;
    uint32_t end_digit = ch_scale_to_range(input.sample_limit, range_count) + 1;
    uint32_t end = end_digit < range_count ? get_storage().histogram.start[end_digit] : total;
    CH_NO_UNROLL for (uint32_t i = threadIdx.x; i < end; i += kSortThreads) {
      add_to_sketch(input.d_counters, input.sample_limit, get_storage().code, i);
    }
  }

  // Sorts by region. The tile's regions start at index `first` of `region_count`.
  __device__ __forceinline__ uint32_t write_runs(const Records &out, uint32_t region_count,
                                                 uint32_t first) {
    // A scan repeats a few keys in every tile. With a margin that did not shrink with the tile,
    // those would give one block of a small build several batches.
    constexpr uint32_t kDigitSizeMargin = kSize * 3 / 64;
    rank(region_count, first, 2 * kSize / out.runs.digit_count + kDigitSizeMargin);
    uint32_t total = sort();
    out.runs.write_starts(get_storage().histogram, total);
    __syncthreads();
    uint64_t *code = out.runs.code + blockIdx.x * (size_t)kSize;
    uint32_t *row = out.row + blockIdx.x * (size_t)kSize;
    for_each_sorted(total, [&](uint32_t i) {
      code[i] = get_storage().code[i];
      row[i] = get_storage().row[i];
    });
    return total;
  }

 private:
  // Drops most duplicates within the tile and keeps the min row, so that a very frequent key (a
  // scanner's 0, 0, 0) does not give one block all the work.
  __device__ __forceinline__ void drop_duplicates() {
    auto get_entry = [&](uint32_t j) { return (uint32_t)(code_[j] ^ code_[j] >> 11) % kSize; };
    auto owns_entry = [&](uint32_t j) {
      return digit_[j] != kNoDigit && get_storage().code[get_entry(j)] == code_[j];
    };
    CH_UNROLLED_FOR (j, Items) {
      get_storage().row[j * kSortThreads + threadIdx.x] = kPaddingRow;
      // A frequent key usually wins its entry.
      if (digit_[j] != kNoDigit)
        atomicExch((unsigned long long *)get_storage().code + get_entry(j), code_[j]);
    }
    __syncthreads();
    CH_UNROLLED_FOR (j, Items) {
      if (owns_entry(j)) atomicMin(get_storage().row + get_entry(j), row_[j]);
    }
    __syncthreads();
    CH_UNROLLED_FOR (j, Items) {
      if (owns_entry(j) && get_storage().row[get_entry(j)] != row_[j]) digit_[j] = kNoDigit;
    }
  }

  uint64_t code_[Items];
  uint32_t row_[Items], digit_[Items], position_[Items];
};

template <int Dims, uint32_t Items>
__global__ void __launch_bounds__(kSortThreads, 2)
    group_keys_kernel(const __grid_constant__ BuildInput input,
                      const __grid_constant__ Records out) {
  TileSorter<Items> sorter;
  sorter.template load_keys<Dims>(input);
  sorter.update_counters(input, out.runs.digit_count,
                         sorter.write_runs(out, out.runs.digit_count, 0));
}

// Each block assigns one bucket its tiles: `tiles_per_bucket`, or enough for `sizes` from an
// earlier split if that is not null.
__global__ void __launch_bounds__(kSortThreads)
    assign_tiles_kernel(Buckets buckets, uint32_t tiles_per_bucket, const uint32_t *sizes) {
  __shared__ uint32_t first_tile;
  auto get_tile_count = [=](uint32_t bucket) {
    return sizes ? (sizes[bucket] + kTileSize - 1) / kTileSize : tiles_per_bucket;
  };
  uint32_t bucket_tile_count = get_tile_count(blockIdx.x), partial_sum = 0;
  if (threadIdx.x == 0) first_tile = 0;
  for (uint32_t bucket = threadIdx.x; bucket < blockIdx.x; bucket += kSortThreads)
    partial_sum += get_tile_count(bucket);
  __syncthreads();
  atomicAdd(&first_tile, partial_sum);
  __syncthreads();
  for (uint32_t tile = threadIdx.x; tile < bucket_tile_count; tile += kSortThreads) {
    buckets.tile_bucket[first_tile + tile] = (uint16_t)blockIdx.x;
  }
  if (threadIdx.x != 0) return;
  buckets.size[blockIdx.x] = 0;
  buckets.first_tile[blockIdx.x + 1] = first_tile + bucket_tile_count;
  if (blockIdx.x == 0) buckets.first_tile[0] = 0;
}

// A bucket that overflows is still counted, for the split that will replace this one.
template <int Dims, uint32_t Items>
__global__ void __launch_bounds__(kSortThreads, 2)
    split_kernel(const __grid_constant__ BuildInput input, const __grid_constant__ Buckets buckets,
                 const __grid_constant__ Records out) {
  constexpr uint32_t kBucketsPerThread = kMaxDigits / 2 / kSortThreads;
  TileSorter<Items> sorter;
  uint32_t *start = sorter.get_storage().histogram.start, count[kBucketsPerThread] = {},
           offset[kBucketsPerThread] = {}, first[kBucketsPerThread] = {},
           end[kBucketsPerThread] = {};
  sorter.template load_keys<Dims>(input);
  sorter.rank(buckets.count, 0, kTileSize);
  CH_UNROLLED_FOR (j, kBucketsPerThread) {
    uint32_t bucket = j * kSortThreads + threadIdx.x;
    if (bucket >= buckets.count) continue;
    count[j] = start[bucket];
    offset[j] = atomicAdd(buckets.size + bucket, count[j]);
    first[j] = buckets.first_tile[bucket];
    end[j] = buckets.first_tile[bucket + 1];
  }
  uint32_t total = sorter.sort(), *shift = start + kMaxDigits / 2;
  CH_UNROLLED_FOR (j, kBucketsPerThread) {
    uint32_t bucket = j * kSortThreads + threadIdx.x;
    if (bucket >= buckets.count) continue;
    bool fits = offset[j] + count[j] <= (end[j] - first[j]) * kTileSize;
    if (!fits) input.d_counters->overflow = 1;
    shift[bucket] = first[j] * kTileSize + (fits ? offset[j] : 0) - start[bucket];
  }
  __syncthreads();
  sorter.for_each_sorted(total, [&](uint32_t i) {
    uint64_t code = sorter.get_storage().code[i];
    uint32_t position = shift[ch_get_region(code, buckets.count)] + i;
    out.runs.code[position] = code;
    out.row[position] = sorter.get_storage().row[i];
  });
  sorter.update_counters(input, buckets.count, total);
}

__global__ void __launch_bounds__(kSortThreads, 2)
    group_records_kernel(const __grid_constant__ Buckets buckets,
                         const __grid_constant__ Records records) {
  if (blockIdx.x >= buckets.first_tile[buckets.count]) return;
  uint32_t bucket = buckets.tile_bucket[blockIdx.x], digit_count = records.runs.digit_count;
  uint32_t end = buckets.first_tile[bucket] * kTileSize + buckets.size[bucket];
  if (blockIdx.x * kTileSize >= end) return;
  TileSorter<kItemsPerThread> sorter;
  sorter.load_records(records, end);
  sorter.write_runs(records, buckets.count * digit_count, bucket * digit_count);
}

}  // namespace
}  // namespace ch
