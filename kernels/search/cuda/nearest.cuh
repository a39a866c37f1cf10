// Nearest neighbours on a GPU.
#pragma once

#include "kernels/search/cuda/traverse.cuh"

namespace ch {
namespace {

// The best k of at most Capacity neighbours, ascending, in the last k registers.
template <int Capacity>
struct RegisterList {
  ch_neighbor entries[Capacity];

  __device__ RegisterList(const ch_nearest_job &job, const Query &) {
    CH_UNROLL for (int i = 0; i < Capacity; i++) {
      entries[i] = i < Capacity - job.k ? ch_neighbor{-1, 0} : ch_make_missing_neighbor(&job);
    }
  }

  __device__ ch_neighbor get_limit() const { return entries[Capacity - 1]; }

  // Shifts from the end, with one comparison per entry. `neighbor` precedes the limit.
  __device__ void insert(ch_neighbor neighbor) {
    bool precedes_entry = true;
    CH_UNROLL for (int i = Capacity - 1; i > 0; i--) {
      bool precedes_previous = ch_precedes(neighbor, entries[i - 1]);
      if (precedes_entry) entries[i] = neighbor;
      if (precedes_previous) entries[i] = entries[i - 1];
      precedes_entry = precedes_previous;
    }
    if (precedes_entry) entries[0] = neighbor;
  }

  __device__ void publish(const ch_nearest_job &job, const Query &query) const {
    ch_neighbor_list output = ch_get_neighbor_list(&job, query.position);
    if constexpr (Capacity % 4 == 0) {
      if (job.k == Capacity && ((uintptr_t)job.rows | (uintptr_t)job.distances) % 16 == 0) {
        return publish_vectors(output, job.base);
      }
    }
    CH_UNROLL for (int i = 0; i < Capacity; i++) {
      int64_t index = i - (Capacity - job.k);
      if (index >= 0) ch_publish_neighbor(output, index, entries[i], job.base);
    }
  }

  // The lanes' lists are far apart, so wide stores save memory transactions.
  __device__ void publish_vectors(ch_neighbor_list output, int base) const {
    struct alignas(16) Distances {
      ch_real values[4];
    };
    CH_UNROLL for (int first = 0; first < Capacity; first += 4) {
      Distances distances = {};
      uint32_t rows[4] = {};
      CH_UNROLL for (int i = 0; i < 4; i++) {
        ch_publish_neighbor({distances.values, rows, 4}, i, entries[first + i], base);
      }
      *(Distances *)(output.distances + first) = distances;
      *(uint4 *)(output.rows + first) = make_uint4(rows[0], rows[1], rows[2], rows[3]);
    }
  }
};

// Any number of neighbours, as a heap in the results' memory.
struct HeapList {
  ch_neighbor_list heap = {};
  ch_neighbor top;

  __device__ HeapList(const ch_nearest_job &job, const Query &query)
      : top(ch_make_missing_neighbor(&job)) {
    if (query.exists) heap = ch_get_neighbor_list(&job, query.position);
    ch_clear_heap(heap, &job);
  }

  __device__ ch_neighbor get_limit() const { return top; }

  __device__ void insert(ch_neighbor neighbor) {
    ch_replace_heap_top(heap, neighbor);
    top = ch_get_neighbor(heap, 0);
  }

  __device__ void publish(const ch_nearest_job &job, const Query &) const {
    ch_publish_heap(heap, &job);
  }
};

template <class List>
struct NearestCollector {
  static constexpr bool kIsNearestFirst = true;
  const ch_tree_view &tree;
  List list;

  __device__ ch_real get_bound() const { return ch_get_squared_bound(list.get_limit().distance); }

  __device__ bool should_visit(int level, uint32_t index, ch_box, ch_real gap,
                               const Query &) const {
    return ch_may_precede(gap, tree.levels[level].min_rows + index, list.get_limit());
  }

  // An insertion costs the whole warp its time, so each lane first finds a point that needs one.
  __device__ void add_points(const LeafPoint *leaf, uint32_t mask, ch_point query) {
    while (__ballot_sync(kAllLanes, mask != 0)) {
      ch_real bound = get_bound(), square = 0;
      uint32_t row = CH_NO_ROW;
      for (; mask && row == CH_NO_ROW; mask &= mask - 1) {
        LeafPoint candidate = leaf[__ffs((int)mask) - 1];
        square = ch_get_squared_distance(candidate.point, query);
        if (square <= bound) row = candidate.row;
      }
      __syncwarp(kAllLanes);
      ch_neighbor neighbor = ch_make_neighbor(square, row);
      if (row != CH_NO_ROW && ch_precedes(neighbor, list.get_limit())) list.insert(neighbor);
    }
  }
};

template <class List>
__global__ void __launch_bounds__(kSearchBlockSize)
    nearest_kernel(const __grid_constant__ ch_nearest_job job, uint32_t queries_per_warp) {
  Query query = load_query(job, queries_per_warp);
  NearestCollector<List> collector = {job.tree, List(job, query)};
  traverse_tree(job.tree, query, collector);
  if (query.exists) collector.list.publish(job, query);
}

void launch_nearest(ch_call *call, const ch_nearest_job &job) {
  // f64 has one capacity fewer, for compile time.
  constexpr int kSmallCapacity = CH_REAL_BITS == 32 ? 8 : 16;
  auto kernel = job.k == 1                ? nearest_kernel<RegisterList<1>>
                : job.k <= kSmallCapacity ? nearest_kernel<RegisterList<kSmallCapacity>>
                : job.k <= 16             ? nearest_kernel<RegisterList<16>>
                : job.k <= 32             ? nearest_kernel<RegisterList<32>>
                                          : nearest_kernel<HeapList>;
  launch_search(call, kernel, job);
}

}  // namespace
}  // namespace ch
