// Counts and reductions by group, neither of which lets one huge group serialise the GPU.
#include "kernels/voxels/cuda/histogram.cuh"
#include "kernels/voxels/reduce.h"

namespace ch {
namespace {

constexpr uint32_t kThreads = 256;

CH_INLINE int64_t get_thread_index() { return blockIdx.x * (int64_t)kThreads + threadIdx.x; }

LaunchConfig make_launch_config(int64_t thread_count) {
  return {count_blocks(thread_count, kThreads), kThreads};
}

// ---- Counting

constexpr uint32_t kRowsPerThread = 8;

__global__ void __launch_bounds__(kThreads)
    histogram_kernel(int32_t *counts, uint32_t groups, const int32_t *labels, int64_t rows,
                     int base) {
  int64_t first_row = blockIdx.x * (int64_t)(kRowsPerThread * kThreads);
  auto block_row_count = (uint32_t)ch_min(rows - first_row, kRowsPerThread * kThreads);
  uint32_t loaded_labels[kRowsPerThread];
  CH_UNROLL for (uint32_t j = 0; j < kRowsPerThread; j++) {
    uint32_t offset = j * kThreads + threadIdx.x;
    loaded_labels[j] =
        offset < block_row_count ? (uint32_t)__ldcs(labels + first_row + offset) : groups + base;
  }
  add_to_histogram<kThreads>(counts, groups, loaded_labels, base);
}

// ---- Reducing
//
// Rows are sorted by group, stably. Level 1 holds the total of every aligned 32 of them that lies
// within one group, level 2 of every 32 of those, and so on. A group's total then takes at most 62
// terms from each level, in an order that only the sizes decide.

constexpr int kFanInBits = 5, kFanIn = 1 << kFanInBits, kLevelCount = 7;

struct ReductionTree {
  const uint32_t *group, *row;
  cuhash_number *level[kLevelCount];  // from 1
};

struct Span {
  uint32_t begin, end;
};

__global__ void __launch_bounds__(kThreads)
    make_sort_pairs_kernel(const __grid_constant__ ch_reduce_job job, uint32_t *group,
                           uint32_t *row) {
  int64_t i = get_thread_index();
  if (i >= job.row_count) return;
  group[i] = (uint32_t)ch_min((uint32_t)job.labels[i] - job.base, job.group_count);
  row[i] = (uint32_t)i;
}

__global__ void __launch_bounds__(kThreads)
    find_spans_kernel(Span *spans, const uint32_t *group, int64_t rows) {
  int64_t i = get_thread_index();
  if (i >= rows) return;
  if (i == 0 || group[i - 1] != group[i]) spans[group[i]].begin = (uint32_t)i;
  if (i == rows - 1 || group[i + 1] != group[i]) spans[group[i]].end = (uint32_t)i + 1;
}

CH_INLINE cuhash_number merge_range(const ch_reduce_job &job, const ReductionTree &tree,
                                    cuhash_number total, int level, int64_t begin, int64_t end,
                                    int64_t column) {
  for (int64_t i = begin; i < end; i++) {
    total = ch_apply_reduce_op(
        job.merge, total,
        level ? tree.level[level][i * job.width + column]
              : ch_load_reduce_operand(job.merge, job.values, tree.row[i] * job.width + column));
  }
  return total;
}

__global__ void __launch_bounds__(kThreads)
    reduce_level_kernel(const __grid_constant__ ch_reduce_job job,
                        const __grid_constant__ ReductionTree tree, int level) {
  int64_t block = get_thread_index() / job.width, column = get_thread_index() % job.width;
  int64_t first = block << kFanInBits * level, last = ((block + 1) << kFanInBits * level) - 1;
  if (last >= job.row_count || tree.group[first] != tree.group[last]) return;
  tree.level[level][get_thread_index()] =
      merge_range(job, tree, ch_get_reduce_identity(job.merge), level - 1, block * kFanIn,
                  (block + 1) * kFanIn, column);
}

__global__ void __launch_bounds__(kThreads)
    reduce_groups_kernel(const __grid_constant__ ch_reduce_job job,
                         const __grid_constant__ ReductionTree tree, const Span *spans) {
  int64_t group = get_thread_index() / job.width, column = get_thread_index() % job.width;
  if (group >= job.group_count) return;
  cuhash_number total = ch_get_reduce_identity(job.merge);
  int64_t begin = spans[group].begin, end = spans[group].end;
  for (int level = 0; begin < end; level++) {
    int64_t head_end = ch_min(ch_ceil_div(begin, kFanIn) * kFanIn, end);
    int64_t tail_begin = ch_max(end / kFanIn * kFanIn, head_end);
    total = merge_range(job, tree, total, level, begin, head_end, column);
    total = merge_range(job, tree, total, level, tail_begin, end, column);
    begin = head_end / kFanIn;
    end = tail_begin / kFanIn;
  }
  job.totals[get_thread_index()] = total;
}

ReductionTree sort_by_group(ch_call *call, const ch_reduce_job &job) {
  auto *group = allocate_scratch<uint32_t>(call, job.row_count),
       *row = allocate_scratch<uint32_t>(call, job.row_count);
  const cuhash_storage *mark = call->scratch;
  auto *unsorted_groups = allocate_scratch<uint32_t>(call, job.row_count),
       *unsorted_rows = allocate_scratch<uint32_t>(call, job.row_count);
  launch(call, make_sort_pairs_kernel, make_launch_config(job.row_count), job, unsorted_groups,
         unsorted_rows);
  ch_sort_pairs(call, {group, row}, {unsorted_groups, unsorted_rows}, job.row_count,
                64 - __builtin_clzll(job.group_count));
  ch_rewind_scratch(call, mark);
  return {group, row};
}

}  // namespace

CH_DEFINE_KERNEL(ch_count_labels, int32_t *counts, int64_t groups, const int32_t *labels,
                 int64_t rows, int base) {
  ch_fill_bytes(call, counts, 0, groups * sizeof *counts);
  launch(call, histogram_kernel, make_launch_config(ch_ceil_div(rows, kRowsPerThread)), counts,
         (uint32_t)groups, labels, rows, base);
}

CH_DEFINE_KERNEL(ch_reduce_groups, const ch_reduce_job *job) {
  ReductionTree tree = sort_by_group(call, *job);
  auto *spans = allocate_scratch<Span>(call, job->group_count + 1);
  ch_fill_bytes(call, spans, 0, (job->group_count + 1) * sizeof *spans);
  launch(call, find_spans_kernel, make_launch_config(job->row_count), spans, tree.group,
         job->row_count);
  for (int level = 1; job->row_count >> kFanInBits * level; level++) {
    int64_t totals = (job->row_count >> kFanInBits * level) * job->width;
    tree.level[level] = allocate_scratch<cuhash_number>(call, totals);
    launch(call, reduce_level_kernel, make_launch_config(totals), *job, tree, level);
  }
  launch(call, reduce_groups_kernel, make_launch_config(job->group_count * job->width), *job, tree,
         spans);
}

}  // namespace ch
