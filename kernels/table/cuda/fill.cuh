// The kernel in which one block builds one region and writes it out once.
#pragma once

#include "kernels/table/cuda/region.cuh"

namespace ch {
namespace {

// A multiprocessor of sm_75 holds only 1,024 threads.
#if __CUDA_ARCH__ == 750
constexpr uint32_t kFillBlocksPerMultiprocessor = 2;
#else
constexpr uint32_t kFillBlocksPerMultiprocessor = 3;
#endif

struct FillParams {
  RecordSource source;
  ch_layout layout;
  RegionCapacity capacity;
  uint32_t row_capacity;
  ReadbackChannel channel;
};

CH_INLINE void load_records(const Records &records, const uint32_t *addresses, uint32_t count,
                            uint64_t (&code)[kRecordsPerThread],
                            uint32_t (&row)[kRecordsPerThread]) {
  CH_UNROLLED_FOR (j, kRecordsPerThread) {
    bool is_valid = j * kFillThreads + threadIdx.x < count;
    uint32_t address = is_valid ? addresses[j * kFillThreads + threadIdx.x] : 0;
    code[j] = is_valid ? records.runs.code[address] : 0;
    row[j] = is_valid ? records.row[address] : kPaddingRow;
  }
}

__global__ void __launch_bounds__(kFillThreads, kFillBlocksPerMultiprocessor)
    fill_kernel(const __grid_constant__ FillParams params) {
  __shared__ BlockCounts counts;
  const Records &records = params.source.records;
  Gatherer gatherer(params.source, &counts.gathered_count);
  Region region(params.layout, params.capacity, dynamic_shared + kBatchSize / 4);
  uint32_t thread = threadIdx.x, row[kRecordsPerThread], cell_ref[kRecordsPerThread];
  uint32_t bound = fetch_and_clear_bound(params.channel);
  if (thread == 0) counts.row_list_size = counts.single_cell_count = 0;
  bool is_in_registers = gatherer.for_each_batch([&](const uint32_t *addresses, uint32_t count) {
    uint64_t code[kRecordsPerThread];
    load_records(records, addresses, count, code, row);
    CH_UNROLLED_FOR (j, kRecordsPerThread) {
      cell_ref[j] = region.find_or_insert(code[j], j * kFillThreads + thread < count);
      if (j * kFillThreads + thread < count) region.mark_cell(cell_ref[j]);
    }
  });
  __syncthreads();
  region.assign_row_offsets(counts);
  uint32_t brick_count = region.assign_home_offsets();
  bool region_overflow = __syncthreads_or(region.has_overflow());
  uint32_t row_list_size = counts.row_list_size;
  bool rows_in_shared = row_list_size <= params.capacity.rows;
  send_bound(params.channel, bound);

  // Requests the region's row list offset early; it is usually needed only after the next pass.
  GridSum addend;
  if (thread < kGridSumCount) {
    addend.add(params.channel, thread,
               thread == kOverflowWord      ? region_overflow
               : region_overflow            ? 0
               : thread == kRowListSizeWord ? row_list_size
               : thread == kBrickCountWord  ? brick_count
                                            : counts.single_cell_count);
  }
  auto reserve_rows = [&] {
    uint32_t row_offset = thread < kGridSumCount ? addend.finalize(params.channel, thread) : 0;
    if (thread == kRowListSizeWord) counts.first_row = row_offset;
    __syncthreads();
    return !region_overflow && counts.first_row + row_list_size <= params.row_capacity;
  };
  uint32_t *rows = nullptr;
  if (region_overflow || !rows_in_shared) {
    if (!reserve_rows()) return;
    rows = params.layout.rows + counts.first_row;
    CH_NO_UNROLL for (uint32_t i = thread; i < row_list_size; i += kFillThreads) rows[i] = ~0U;
    __syncthreads();
  }
  if (is_in_registers && rows_in_shared) {
    CH_UNROLLED_FOR (j, kRecordsPerThread) {
      if (row[j] != kPaddingRow) region.update_min_row(cell_ref[j], row[j], nullptr);
    }
  } else {
    gatherer.for_each_batch([&](const uint32_t *addresses, uint32_t count) {
      uint64_t code[kRecordsPerThread];
      load_records(records, addresses, count, code, row);
      CH_UNROLLED_FOR (j, kRecordsPerThread) {
        uint32_t entry = region.find_or_insert(code[j], j * kFillThreads + thread < count);
        if (j * kFillThreads + thread < count) region.update_min_row(entry, row[j], rows);
      }
    });
  }
  region.assign_slots();
  if (!rows_in_shared) {
    __syncthreads();
  } else if (!reserve_rows()) {
    return;
  }

  region.write_slots(counts.first_row);
  _Pragma("unroll 2") for (uint32_t i = thread; rows_in_shared && i < row_list_size;
                           i += kFillThreads) {
    params.layout.rows[counts.first_row + i] = region.get_shared_rows()[i];
  }
}

}  // namespace
}  // namespace ch
