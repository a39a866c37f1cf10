// Walks spans on a GPU, with a thread for each.
#include "kernels/cuda/cuda.cuh"
#include "kernels/geometry/traverse.h"

namespace ch {
namespace {

constexpr uint32_t kWalkBlockSize = 128;

template <int Dims>
__global__ void __launch_bounds__(kWalkBlockSize)
    walk_kernel(const __grid_constant__ ch_walk_spans_job job) {
  int64_t index = (int64_t)blockIdx.x * kWalkBlockSize + threadIdx.x;
  if (index >= job.spans.count) return;
  ch_ray_span span;
  span.segment_index = 0;
  ch_load_span(&span, &job.spans, index, Dims);
  const ch_ray *ray = &span.segment.ray;
  int64_t *cell = span.start;
  for (int64_t offset = job.cell_offsets[index];; offset++) {
    ch_crossing next[Dims], first = CH_NO_CROSSING;
    CH_FOR_EACH_AXIS (axis, Dims) {
      next[axis] = cell[axis] < span.end[axis] ? ch_get_crossing(ray, axis, cell[axis] + 1, 0)
                                               : CH_NO_CROSSING;
      first = ch_min_crossing(first, next[axis]);
    }
    if (first == CH_NO_CROSSING) return;
    job.marks[offset] = 1;
    CH_FOR_EACH_AXIS (axis, Dims) {
      job.cells[offset * Dims + axis] = (int32_t)cell[axis] ^ ray->mirror[axis];
      cell[axis] += next[axis] == first;
    }
  }
}

}  // namespace
}  // namespace ch

CH_DEFINE_KERNEL(ch_walk_spans, const ch_walk_spans_job *job) {
  auto block_count = (uint32_t)ch_ceil_div(job->spans.count, ch::kWalkBlockSize);
  ch::launch(call, job->spans.segments.grid.dims == 3 ? ch::walk_kernel<3> : ch::walk_kernel<2>,
             {block_count, ch::kWalkBlockSize}, *job);
}
