// Radius search on a GPU.
#pragma once

#include "kernels/search/cuda/traverse.cuh"

namespace ch {
namespace {

struct WithinCollector {
  static constexpr bool kIsNearestFirst = false;
  const ch_within_job &job;
  int64_t offset;
  int32_t ancestor;
  uint32_t count;

  __device__ ch_real get_bound() const { return (ch_real)job.radius.squared; }

  __device__ bool should_visit(int level, uint32_t index, ch_box box, ch_real, const Query &query) {
    if (job.action == CH_LINK_PAIRS) {
      return !ch_is_clique(&job, box) ||
             !ch_try_link_clique(&job, level, index, box, query.point, &ancestor);
    }
    return job.action == CH_LIST_PAIRS || !level ||
           !ch_try_count_box(&job, level, index, get_level_shift(level), box, query.point,
                             query.range, &count);
  }

  __device__ void add_points(const LeafPoint *leaf, uint32_t mask, ch_point) {
    if (job.action == CH_LIST_PAIRS) {
      int32_t *rows = job.rows + offset + count;
      for (uint32_t bits = mask; bits; bits &= bits - 1)
        *rows++ = (int32_t)leaf[__ffs((int)bits) - 1].row + job.base;
    } else if (job.action == CH_LINK_PAIRS) {
      for (uint32_t bits = mask; bits; bits &= bits - 1)
        ancestor = ch_unite_rows(job.parents, ancestor, (int32_t)leaf[__ffs((int)bits) - 1].row);
    }
    count += __popc(mask);
  }
};

// The whole warp writes each lane's `count` copies of `row`, so that the stores coalesce.
CH_INLINE void fill_query_rows(int32_t *query_rows, int64_t offset, uint32_t count, int32_t row) {
  for (uint32_t lanes = __ballot_sync(kAllLanes, count != 0); lanes; lanes &= lanes - 1) {
    int lane = __ffs((int)lanes) - 1;
    int32_t *output = query_rows + __shfl_sync(kAllLanes, offset, lane);
    int32_t value = __shfl_sync(kAllLanes, row, lane);
    uint32_t end = __shfl_sync(kAllLanes, count, lane);
    for (uint32_t i = get_lane(); i < end; i += kWarpSize) output[i] = value;
  }
}

__global__ void __launch_bounds__(kSearchBlockSize)
    within_kernel(const __grid_constant__ ch_within_job job, uint32_t queries_per_warp) {
  Query query = load_query(job, queries_per_warp);
  int32_t row = query.exists ? (int32_t)job.queries.points.rows[query.position] : 0;
  WithinCollector collector = {job, job.action == CH_LIST_PAIRS ? job.offsets[row] : 0, row, 0};
  // The later point of each pair links it.
  if (job.action == CH_LINK_PAIRS && query.range.end)
    query.range.end = (uint32_t)query.position + 1;
  traverse_tree(job.tree, query, collector);
  if (job.action == CH_LIST_PAIRS) {
    fill_query_rows(job.query_rows, collector.offset, collector.count, row + job.base);
  } else if (job.action == CH_COUNT_PAIRS && query.exists) {
    job.counts[row] = (int32_t)collector.count;
  }
}

}  // namespace
}  // namespace ch
