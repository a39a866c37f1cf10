// A warp traverses the tree once for up to 32 queries that are adjacent on the curve. Each lane
// tests one box of a node against the box of all those queries, and then its own query against each
// box that passes. A leaf is loaded once, into shared memory.
#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/cuda/cuda.cuh"
#include "kernels/search/distance.h"

namespace ch {
namespace {

constexpr uint32_t kWarpSize = 32, kAllLanes = ~0U, kWarpsPerBlock = 4;
constexpr uint32_t kSearchBlockSize = kWarpSize * kWarpsPerBlock;
static_assert(1 << CH_GPU_LEAF_BITS == kWarpSize && 1 << CH_GPU_NODE_BITS == kWarpSize);

// A warp takes fewer queries if the GPU would otherwise be mostly idle, or if they would span so
// many points that they share few leaves.
const int64_t kMinWarpCount = CH_THRESHOLD(2048, 2), kMaxPointsPerWarp = 1024;

struct alignas(16) LeafPoint {
  ch_point point;
  uint32_t row;
};

// A lane without a query, or with one that is not finite, has a NaN point and an empty range.
struct Query {
  ch_point point;
  ch_position_range range;
  int64_t position;
  bool exists;
};

CH_INLINE uint32_t get_lane() { return threadIdx.x % kWarpSize; }

CH_INLINE int32_t reduce_warp_max(int32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int step = 1; step < (int)kWarpSize; step *= 2) {
    int32_t other = __shfl_xor_sync(kAllLanes, value, step);
    value = other > value ? other : value;
  }
  return value;
#endif
}

// The high 32 bits, whose order never contradicts that of non-negative values.
CH_INLINE int32_t get_order_bits(ch_real value) {
  std::conditional_t<CH_REAL_BITS == 32, int32_t, int64_t> bits;
  memcpy(&bits, &value, sizeof bits);
  return (int32_t)(bits >> (CH_REAL_BITS - 32));
}

CH_INLINE ch_point shuffle_point(ch_point point, int lane) {
  return {__shfl_sync(kAllLanes, point.x, lane), __shfl_sync(kAllLanes, point.y, lane),
          __shfl_sync(kAllLanes, point.z, lane)};
}

// Ignores NaN.
CH_INLINE ch_box bound_warp_points(ch_point point) {
  using std::fmax, std::fmin;
  ch_box box = {point, point};
  for (uint32_t step = 1; step < kWarpSize; step *= 2) {
    ch_point min = shuffle_point(box.min, (int)(get_lane() ^ step)),
             max = shuffle_point(box.max, (int)(get_lane() ^ step));
    box = {{fmin(box.min.x, min.x), fmin(box.min.y, min.y), fmin(box.min.z, min.z)},
           {fmax(box.max.x, max.x), fmax(box.max.y, max.y), fmax(box.max.z, max.z)}};
  }
  return box;
}

template <class Job>
CH_INLINE Query load_query(const Job &job, uint32_t queries_per_warp) {
  int64_t warp = (int64_t)blockIdx.x * kWarpsPerBlock + threadIdx.x / kWarpSize;
  Query query = {{NAN, NAN, NAN}, {0, 0}, job.queries.first + warp * queries_per_warp + get_lane()};
  query.exists = get_lane() < queries_per_warp && query.position < job.queries.end;
  if (!query.exists) return query;
  query.point = ch_load_leaf_point(&job.queries.points, query.position, CH_GPU_LEAF_BITS);
  if (!std::isnan(query.point.x))
    query.range = ch_get_batch_range(&job.tree, &job.queries, query.position);
  return query;
}

CH_INLINE int get_level_shift(int level) { return CH_GPU_LEAF_BITS + level * CH_GPU_NODE_BITS; }

// The pending box that is nearest to the query with the largest bound. `box` is the lane's own.
CH_INLINE uint32_t select_nearest_box(ch_box box, uint32_t pending, ch_point query,
                                      bool has_max_bound) {
  ch_point pivot = shuffle_point(query, __ffs((int)__ballot_sync(kAllLanes, has_max_bound)) - 1);
  int32_t priority =
      (get_order_bits(ch_get_squared_gap(box, {pivot, pivot})) & ~31) | (int32_t)get_lane();
  return ~reduce_warp_max(pending >> get_lane() & 1 ? ~priority : INT32_MIN) & 31;
}

// All lanes call it. `mask` has the leaf's points that the lane's query may find.
template <class Collector>
CH_INLINE void scan_leaf(const ch_leaves &points, uint32_t index, ch_point query, uint32_t mask,
                         Collector &collector) {
  __shared__ LeafPoint leaves[kWarpsPerBlock][kWarpSize];
  LeafPoint *leaf = leaves[threadIdx.x / kWarpSize];
  int64_t position = (int64_t)index * kWarpSize + get_lane();
  __syncwarp(kAllLanes);
  leaf[get_lane()] = {ch_load_leaf_point(&points, position, CH_GPU_LEAF_BITS),
                      points.rows[position]};
  __syncwarp(kAllLanes);
  // Testing all points before adding any keeps the lanes converged.
  ch_real bound = collector.get_bound();
  uint32_t hits = 0;
  CH_UNROLL for (uint32_t i = 0; i < kWarpSize; i++) {
    hits |= (uint32_t)(ch_get_squared_distance(leaf[i].point, query) <= bound) << i;
  }
  collector.add_points(leaf, hits & mask, query);
}

// A Collector has:
//   kIsNearestFirst   whether its bound shrinks; otherwise it gets points by ascending position
//   get_bound         the max squared distance that it accepts
//   should_visit      whether the query needs the contents of a box that is within that bound
//   add_points        takes the points of a leaf that are within the bound; all lanes call it
template <class Collector>
CH_INLINE void traverse_tree(const ch_tree_view &tree, const Query &query, Collector &collector) {
  bool is_active = query.range.begin < query.range.end;
  if (!__ballot_sync(kAllLanes, is_active)) return;
  ch_box warp_box = bound_warp_points(query.point);
  ch_position_range warp_range = {
      (uint32_t)~reduce_warp_max(is_active ? ~(int32_t)query.range.begin : INT32_MIN),
      (uint32_t)reduce_warp_max((int32_t)query.range.end)};
  uint32_t node = 0, pending = kAllLanes;
  uint32_t saved_pending = 0;  // lane L holds that of level L
  int skipped_level = -1;      // of the enclosing box that the lane's query does not visit
  for (int level = tree.level_count - 1; level < tree.level_count;) {
    uint32_t first = node * kWarpSize, child = 0;
    int shift = get_level_shift(level);
    if (skipped_level <= level) skipped_level = -1;
    ch_box own_box = ch_load_box(&tree, level, first + get_lane(), CH_GPU_NODE_BITS);
    int32_t own_gap = get_order_bits(ch_get_squared_gap(own_box, warp_box));
    uint32_t range_mask =
        skipped_level < 0 ? ch_get_range_mask(query.range, first, CH_GPU_NODE_BITS, shift) : 0;
    pending &= ch_get_range_mask(warp_range, first, CH_GPU_NODE_BITS, shift);
    bool should_descend = false;
    while (!should_descend) {
      int32_t bound = range_mask ? get_order_bits(collector.get_bound()) : -1;
      int32_t max_bound = reduce_warp_max(bound);
      pending &= __ballot_sync(kAllLanes, own_gap <= max_bound);
      if (!pending) break;
      child = Collector::kIsNearestFirst
                  ? select_nearest_box(own_box, pending, query.point, bound == max_bound)
                  : __ffs((int)pending) - 1;
      pending &= ~(1U << child);
      ch_box box = ch_load_box(&tree, level, first + child, CH_GPU_NODE_BITS);
      ch_real gap = ch_get_squared_gap(box, {query.point, query.point});
      bool should_visit = range_mask >> child & 1 && gap <= collector.get_bound() &&
                          collector.should_visit(level, first + child, box, gap, query);
      if (!__ballot_sync(kAllLanes, should_visit)) continue;
      should_descend = level > 0;
      if (should_descend) {
        if (!should_visit && skipped_level < 0) skipped_level = level;
      } else {
        uint32_t leaf = first + child;
        uint32_t mask = ch_get_range_mask(query.range, leaf * kWarpSize, CH_GPU_LEAF_BITS, 0);
        scan_leaf(tree.points, leaf, query.point, should_visit ? mask : 0, collector);
      }
    }
    if (should_descend) {
      if ((int)get_lane() == level--) saved_pending = pending;
      node = first + child;
      pending = kAllLanes;
    } else {
      node /= kWarpSize;
      pending = __shfl_sync(kAllLanes, saved_pending, ++level);
    }
  }
}

template <class Job>
void launch_search(ch_call *call, void (*kernel)(Job, uint32_t), const Job &job) {
  int64_t count = job.queries.end - job.queries.first;
  int64_t points_per_query = job.tree.points.count / job.queries.points.count;
  uint32_t queries_per_warp = job.queries.is_sorted ? kWarpSize : 1;
  while (queries_per_warp > 1 && (count < kMinWarpCount * queries_per_warp ||
                                  points_per_query * queries_per_warp > kMaxPointsPerWarp)) {
    queries_per_warp /= 2;
  }
  launch(call, kernel, {count_blocks(count, queries_per_warp * kWarpsPerBlock), kSearchBlockSize},
         job, queries_per_warp);
}

}  // namespace
}  // namespace ch
