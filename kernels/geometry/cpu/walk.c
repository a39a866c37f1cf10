// Walks spans on the CPU. Each worker drops the cells that it has already listed, as far as its
// cache remembers them. It takes spans in ascending order, so a cell's first occurrence is always
// kept.
#include "kernels/geometry/traverse.h"
#include "kernels/runtime/parallel.h"

// Rounding to cells lets another axis have a few more steps in a span than the longest one.
enum { MAX_AXIS_STEPS = 2 * CH_SPAN_LENGTH, SPANS_PER_TASK = 256 };

// Returns false if the cache already has `key`, which has three coordinates.
CH_INLINE bool add_to_cache(ch_cell_block *cache, int cache_bits, const uint32_t *key) {
  uint64_t xy = ((uint64_t)key[0] << 32 | key[1]) & 0xFFFFFFFCFFFFFFFCULL, z = key[2] >> 2;
  // A low-discrepancy hash of x and y. Blocks that are adjacent in z stay adjacent.
  uint64_t hash = (xy * 0x24784369304FEA6AULL >> (64 - cache_bits)) + z;
  ch_cell_block *block = cache + (hash & ((1U << cache_bits) - 1));
  if (__builtin_expect(((block->xy ^ xy) | (block->z ^ z)) != 0, 0))
    *block = (ch_cell_block){xy, z, 0};
  uint64_t bit = 1ULL << (((key[0] * 4 + (key[1] & 3)) * 4 + (key[2] & 3)) & 63);
  bool is_new = !(block->mask & bit);
  block->mask |= bit;
  return is_new;
}

// Merges the axes' crossings, which are computed first so that no step waits for arithmetic.
// Returns the end of the output.
CH_INLINE int32_t *walk_span(int32_t *output, ch_cell_block *cache, int cache_bits,
                             const ch_ray_span *span, int dims) {
  const ch_ray *ray = &span->segment.ray;
  struct {
    ch_crossing crossings[MAX_AXIS_STEPS];
    uint32_t coordinates[MAX_AXIS_STEPS];
  } axes[CH_MAX_RAY_DIMS];
  CH_FOR_EACH_AXIS (axis, dims) {
    int step_count = (int)(span->end[axis] - span->start[axis]);
    double boundary = (double)(span->start[axis] + 1);
    uint32_t start = (uint32_t)span->start[axis], mirror = (uint32_t)ray->mirror[axis];
    // Whole vectors, which also cover the entry after the last step.
    for (int first = 0; first <= step_count; first += 8) {
      for (int step = first; step < first + 8; step++) {
        axes[axis].crossings[step] = ch_get_boundary_crossing(ray, axis, boundary + step);
        axes[axis].coordinates[step] = (start + (uint32_t)step) ^ mirror;
      }
    }
    axes[axis].crossings[step_count] = CH_NO_CROSSING;
  }
  for (size_t steps[CH_MAX_RAY_DIMS] = {};;) {
    ch_crossing first = CH_NO_CROSSING;
    uint32_t key[CH_MAX_RAY_DIMS] = {};
    CH_FOR_EACH_AXIS (axis, dims) first = ch_min_crossing(first, axes[axis].crossings[steps[axis]]);
    if (first == CH_NO_CROSSING) return output;
    CH_FOR_EACH_AXIS (axis, dims) {
      key[axis] = axes[axis].coordinates[steps[axis]];
      steps[axis] += axes[axis].crossings[steps[axis]] <= first;
    }
    CH_FOR_EACH_AXIS (axis, dims) output[axis] = (int32_t)key[axis];
    output += (size_t)add_to_cache(cache, cache_bits, key) * (size_t)dims;
  }
}

CH_INLINE void walk_spans(const ch_walk_spans_job *job, int64_t begin, int64_t end, int worker,
                          int dims) {
  int64_t offset = job->cell_offsets[begin];
  int32_t *start = job->cells + offset * dims, *output = start;
  ch_cell_block *cache = job->caches + ((size_t)worker << job->cache_bits);
  ch_ray_span span = {};
  for (int64_t index = begin; index < end; index++) {
    ch_load_span(&span, &job->spans, index, dims);
    output = walk_span(output, cache, job->cache_bits, &span, dims);
  }
  memset(job->marks + offset, 1, (size_t)((output - start) / dims));
}

static void run_walk(const void *argument, int64_t begin, int64_t end, int worker) {
  const ch_walk_spans_job *job = argument;
  if (job->spans.segments.grid.dims == 3) {
    walk_spans(job, begin, end, worker, 3);
  } else {
    walk_spans(job, begin, end, worker, 2);
  }
}

CH_DEFINE_KERNEL(ch_walk_spans, const ch_walk_spans_job *job) {
  ch_parallel_for(call, job->thread_count, job->spans.count, SPANS_PER_TASK, run_walk, job);
}
