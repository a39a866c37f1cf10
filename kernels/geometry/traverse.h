// Lists the cells that segments pass through. A segment is divided into spans of at most
// CH_SPAN_LENGTH steps on its longest axis, so that a long one is processed in parallel and in
// chunks.
#ifndef CUHASH_KERNELS_GEOMETRY_TRAVERSE_H
#define CUHASH_KERNELS_GEOMETRY_TRAVERSE_H

#include "kernels/geometry/ray.h"

enum { CH_SPAN_LENGTH = 128 };

typedef struct ch_segments {
  ch_ray_vectors origins, ends;
  int64_t count;
  ch_ray_grid grid;
} ch_segments;

typedef struct ch_segment {
  ch_ray ray;
  int64_t end[CH_MAX_RAY_DIMS];  // the mirrored end cell
  int64_t length;                // the max steps on one axis
} ch_segment;

// A segment that is not finite has length 0. Returns false for one with a cell beyond int32.
CH_INLINE bool ch_load_segment(ch_segment *segment, const ch_segments *segments, int64_t index,
                               int dims) {
  double origin[CH_MAX_RAY_DIMS], end[CH_MAX_RAY_DIMS], velocity[CH_MAX_RAY_DIMS];
  bool is_finite = ch_load_ray_vector(origin, segments->origins, index, dims), fits = true;
  is_finite &= ch_load_ray_vector(end, segments->ends, index, dims);
  ch_convert_to_cells(origin, &segments->grid, dims);
  ch_convert_to_cells(end, &segments->grid, dims);
  CH_FOR_EACH_AXIS (axis, dims) {
    fits &= (origin[axis] >= -0x1p31) & (origin[axis] < 0x1p31) & (end[axis] >= -0x1p31) &
            (end[axis] < 0x1p31);
  }
  CH_FOR_EACH_AXIS (axis, dims) {
    if (!fits) origin[axis] = end[axis] = 0;
    velocity[axis] = end[axis] - origin[axis];
  }
  ch_init_ray(&segment->ray, origin, velocity, dims);
  segment->length = 0;
  CH_FOR_EACH_AXIS (axis, dims) {
    segment->end[axis] = (int64_t)floor(end[axis]) ^ segment->ray.mirror[axis];
    segment->length = ch_max(segment->length, segment->end[axis] - segment->ray.start[axis]);
  }
  return fits || !is_finite;
}

// An item is a segment.
typedef struct ch_count_spans_job {
  int64_t *span_counts;
  ch_segments segments;
  uint64_t *error_index;
  uint64_t *inverted_max_length;  // the min of ~length
} ch_count_spans_job;

CH_INLINE void ch_count_spans(const ch_count_spans_job *job, int64_t index, int dims) {
  ch_segment segment;
  if (!ch_load_segment(&segment, &job->segments, index, dims))
    ch_atomic_min(job->error_index, (uint64_t)index);
  job->span_counts[index] = ch_ceil_div(segment.length, CH_SPAN_LENGTH);
  ch_atomic_min(job->inverted_max_length, ~(uint64_t)segment.length);
}

CH_INLINE void ch_count_spans_run(const ch_count_spans_job *job, ch_run run) {
  if (job->segments.grid.dims == 3) {
    CH_FOR_EACH_RAY (index, run, job->segments.count) ch_count_spans(job, index, 3);
  } else {
    CH_FOR_EACH_RAY (index, run, job->segments.count) ch_count_spans(job, index, 2);
  }
}
CH_DECLARE_ELEMENTWISE(count_spans);

// A chunk: `count` spans from `first` on.
typedef struct ch_ray_spans {
  ch_segments segments;
  const int64_t *offsets;  // each segment's first span, and then the total
  int64_t first, count;
} ch_ray_spans;

// Returns the segment of `span`, which is not before `low`.
CH_INLINE int64_t ch_find_segment(const ch_ray_spans *spans, int64_t span, int64_t low) {
  if (span < spans->offsets[low + 1]) return low;
  if (span < spans->offsets[++low + 1]) return low;
  for (int64_t high = spans->segments.count; high - low > 1;) {
    int64_t middle = (low + high) / 2;
    if (spans->offsets[middle] <= span) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

// The segment's cell after `step_count` steps on its longest axis, or its end cell.
CH_INLINE void ch_locate_step(int64_t *cell, const ch_segment *segment, int64_t step_count,
                              int dims) {
  const ch_ray *ray = &segment->ray;
  ch_crossing crossing = 0;
  CH_FOR_EACH_AXIS (axis, dims) cell[axis] = step_count ? segment->end[axis] : ray->start[axis];
  if (!step_count || step_count >= segment->length) return;
  CH_FOR_EACH_AXIS (axis, dims) {
    if (segment->end[axis] - ray->start[axis] == segment->length)
      crossing = ch_get_crossing(ray, axis, ray->start[axis] + step_count, 0);
  }
  CH_FOR_EACH_AXIS (axis, dims)
    cell[axis] = ch_locate_cell(ray, axis, crossing, 0, INT32_MIN, segment->end[axis]);
}

// The mirrored cells from `start` up to but excluding `end`.
typedef struct ch_ray_span {
  ch_segment segment;
  int64_t segment_index;
  int64_t start[CH_MAX_RAY_DIMS], end[CH_MAX_RAY_DIMS];
} ch_ray_span;

// Loads span `index` of the chunk. On entry, `span->segment_index` is 0 or that of an earlier span.
CH_INLINE void ch_load_span(ch_ray_span *span, const ch_ray_spans *spans, int64_t index, int dims) {
  index += spans->first;
  span->segment_index = ch_find_segment(spans, index, span->segment_index);
  int64_t first_step = (index - spans->offsets[span->segment_index]) * CH_SPAN_LENGTH;
  ch_load_segment(&span->segment, &spans->segments, span->segment_index, dims);
  ch_locate_step(span->start, &span->segment, first_step, dims);
  ch_locate_step(span->end, &span->segment, first_step + CH_SPAN_LENGTH, dims);
}

// Counts each span's steps on all axes, which bound its cell count. An item is a span.
typedef struct ch_count_steps_job {
  int64_t *step_counts;
  ch_ray_spans spans;
} ch_count_steps_job;

CH_INLINE void ch_count_steps(const ch_count_steps_job *job, ch_run run, int dims) {
  ch_ray_span span;
  span.segment_index = 0;
  CH_FOR_EACH_RAY (index, run, job->spans.count) {
    int64_t step_count = 0;
    ch_load_span(&span, &job->spans, index, dims);
    // NOLINTNEXTLINE(clang-analyzer-core.*): ch_load_span sets every axis
    CH_FOR_EACH_AXIS (axis, dims) step_count += span.end[axis] - span.start[axis];
    job->step_counts[index] = step_count;
  }
}

CH_INLINE void ch_count_steps_run(const ch_count_steps_job *job, ch_run run) {
  if (job->spans.segments.grid.dims == 3) {
    ch_count_steps(job, run, 3);
  } else {
    ch_count_steps(job, run, 2);
  }
}
CH_DECLARE_ELEMENTWISE(count_steps);

// The listed cells of one block of 4 x 4 x 4. Zeroed, it has none.
typedef struct ch_cell_block {
  uint64_t xy, z, mask;
} ch_cell_block;

// Writes the spans' cells in order, with gaps, and sets their `marks`. It may omit a cell that an
// earlier span has.
typedef struct ch_walk_spans_job {
  int32_t *cells;
  uint8_t *marks;
  const int64_t *cell_offsets;  // the scanned step counts
  ch_ray_spans spans;
  // Only for the CPU: a direct-mapped cache of 2^cache_bits blocks for each of `thread_count`
  // workers, which lasts across chunks.
  ch_cell_block *caches;
  int cache_bits, thread_count;
} ch_walk_spans_job;

CH_DECLARE_KERNEL(ch_walk_spans, const ch_walk_spans_job *job);

#endif
