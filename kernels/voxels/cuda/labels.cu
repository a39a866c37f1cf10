// A group's number is the rank of its first row among all first rows. One kernel ranks them within
// each tile. The next needs no scan launch before it, because each block scans the tiles' totals.
#include <cub/block/block_scan.cuh>

#include "kernels/table/cuda/keys.cuh"
#include "kernels/voxels/cuda/histogram.cuh"
#include "kernels/voxels/labels.h"

namespace ch {
namespace {

constexpr uint32_t kThreads = 256, kRowsPerThread = 4, kTileRows = kThreads * kRowsPerThread;

// A block scans one tile of totals.
const int64_t kMaxRows = CH_THRESHOLD((int64_t)kTileRows * kTileRows, 5000);

struct TileRanks {
  uint32_t *totals;  // the first rows in each tile
  uint16_t *ranks;   // for each row, the first rows before it in its tile
};

// Converts `values`, which are consecutive within each thread, to their exclusive prefix sums over
// the block, and returns the total.
CH_INLINE uint32_t scan_tile(uint32_t (&values)[kRowsPerThread]) {
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan;
  uint32_t sum = 0, prefix, total;
  CH_UNROLLED_FOR (j, kRowsPerThread) sum += values[j];
  Scan(scan).ExclusiveSum(sum, prefix, total);
  CH_UNROLLED_FOR (j, kRowsPerThread) {
    uint32_t value = values[j];
    values[j] = prefix;
    prefix += value;
  }
  return total;
}

// Also zeroes the groups' counts.
__global__ void __launch_bounds__(kThreads)
    rank_first_rows_kernel(const __grid_constant__ ch_label_job job, TileRanks out) {
  uint32_t first = blockIdx.x * kTileRows + threadIdx.x * kRowsPerThread, ranks[kRowsPerThread];
  CH_UNROLLED_FOR (j, kRowsPerThread)
    ranks[j] = first + j < job.row_count && (uint32_t)job.inverse[first + j] == first + j;
  uint32_t total = scan_tile(ranks);
  if (threadIdx.x == 0) out.totals[blockIdx.x] = total;
  CH_UNROLLED_FOR (j, kRowsPerThread) {
    if (first + j < job.row_count) out.ranks[first + j] = (uint16_t)ranks[j];
    if (first + j < job.group_count) job.counts[first + j] = 0;
  }
}

// A thread accesses only its own rows of `job.inverse`, so it can overwrite them.
__global__ void __launch_bounds__(kThreads)
    label_rows_kernel(const __grid_constant__ ch_label_job job, TileRanks tiles) {
  __shared__ uint32_t tile_offsets[kTileRows];
  ThreadItems<kRowsPerThread, kThreads> rows(job.row_count);
  uint32_t first_rows[kRowsPerThread], groups[kRowsPerThread], offsets[kRowsPerThread];
  CH_UNROLLED_FOR (j, kRowsPerThread) {
    uint32_t tile = threadIdx.x * kRowsPerThread + j;
    offsets[j] = tile < gridDim.x ? tiles.totals[tile] : 0;
    first_rows[j] = rows.has(j) ? job.inverse[rows.first + rows.item(j)] : ~0U;
  }
  scan_tile(offsets);
  CH_UNROLLED_FOR (j, kRowsPerThread) tile_offsets[threadIdx.x * kRowsPerThread + j] = offsets[j];
  __syncthreads();
  CH_UNROLLED_FOR (j, kRowsPerThread) {
    uint32_t row = first_rows[j];
    groups[j] = row < job.row_count ? tile_offsets[row / kTileRows] + tiles.ranks[row] : ~0U;
  }
  CH_UNROLLED_FOR (j, kRowsPerThread) {
    int64_t row = rows.first + rows.item(j), group = groups[j];
    if (group >= job.group_count) continue;
    job.inverse[row] = (int32_t)group + job.base;
    if (first_rows[j] != row) continue;
    job.first[group] = (int32_t)row + job.base;
    for (int axis = 0; axis < job.dims; axis++)
      job.coords[group * job.dims + axis] = __ldg(job.keys + row * job.dims + axis);
  }
  add_to_histogram<kThreads>(job.counts, (uint32_t)job.group_count, groups, 0);
}

}  // namespace

CH_KERNEL_LINKAGE int64_t ch_get_max_label_rows_cuda() { return kMaxRows; }

CH_DEFINE_KERNEL(ch_label_rows, const ch_label_job *job) {
  uint32_t tile_count = count_blocks(job->row_count, kTileRows);
  auto *totals = (uint32_t *)ch_allocate_scratch(call, tile_count,
                                                 sizeof(uint32_t) + kTileRows * sizeof(uint16_t));
  if (!totals) return;
  TileRanks tiles = {totals, (uint16_t *)(totals + tile_count)};
  launch(call, rank_first_rows_kernel, {tile_count, kThreads}, *job, tiles);
  launch(call, label_rows_kernel, {tile_count, kThreads}, *job, tiles);
}

}  // namespace ch
