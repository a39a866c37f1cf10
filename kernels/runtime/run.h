// A run is the set of an elementwise kernel's items that one call of its inline function handles:
// consecutive items on the CPU, so that its loops vectorise, and a few items CH_LANE_STRIDE apart
// on a GPU, so that a warp's accesses coalesce. Branches on the element type stay outside the
// loops.
#ifndef CUHASH_KERNELS_RUNTIME_RUN_H
#define CUHASH_KERNELS_RUNTIME_RUN_H

#include "kernels/runtime/portable.h"

typedef struct ch_run {
  int64_t first;  // the first item, within its plane
  int64_t plane;
  int count;  // 1 to CH_LANE_COUNT
} ch_run;

#ifdef __CUDACC__
enum { CH_LANE_COUNT = 4, CH_LANE_STRIDE = 256 };
// A constant bound keeps arrays of lanes in registers.
#define CH_FOR_EACH_LANE(lane, run) \
  CH_UNROLL for (int lane = 0; lane < CH_LANE_COUNT; lane++) if (lane < (run).count)
#define CH_FOR_EACH_LANE_UNROLLED CH_FOR_EACH_LANE
#else
enum { CH_LANE_COUNT = 256, CH_LANE_STRIDE = 1 };
#define CH_FOR_EACH_LANE(lane, run) for (int lane = 0; (lane) < (run).count; (lane)++)
// For a short body that does not vectorise.
#define CH_FOR_EACH_LANE_UNROLLED(lane, run) CH_UNROLL CH_FOR_EACH_LANE (lane, run)
#endif

CH_INLINE int64_t ch_get_item_index(ch_run run, int lane) {
  return run.first + (int64_t)lane * CH_LANE_STRIDE;
}

// Prefetches the elements of the run two ahead, so that memory is busy during the stages of a run
// that only compute. `size` is the bytes per element.
CH_INLINE void ch_prefetch_ahead(const void *array, size_t size, ch_run run) {
  ch_prefetch_bytes((const char *)array + (size_t)(run.first + 2 * CH_LANE_COUNT) * size,
                    CH_LANE_COUNT * size);
}

// Adds `distance` to the item index of every lane.
CH_INLINE ch_run ch_shift_run(ch_run run, int64_t distance) {
  run.first += distance;
  return run;
}

// Keeps the lanes whose item index is below `end`; there may be none.
CH_INLINE ch_run ch_clip_run(ch_run run, int64_t end) {
  run.count = (int)ch_min(run.count, ch_ceil_div(ch_max(end - run.first, 0), CH_LANE_STRIDE));
  return run;
}

// The row and column of each of a run's items in a matrix. `row` is relative to `first_row`.
typedef struct ch_matrix_indices {
  int64_t first_row;
  int32_t row[CH_LANE_COUNT];
  int64_t column[CH_LANE_COUNT];
} ch_matrix_indices;

// Divides once per run. A run crosses at most one boundary of long rows, and for short rows
// multiplication by the reciprocal is exact.
CH_INLINE void ch_compute_matrix_indices(ch_matrix_indices *indices, ch_run run, int64_t width) {
  int64_t first_column = run.first % width;
  indices->first_row = run.first / width;
  if (width >= CH_LANE_COUNT * CH_LANE_STRIDE) {
    CH_FOR_EACH_LANE (lane, run) indices->row[lane] = first_column + lane * CH_LANE_STRIDE >= width;
  } else {
    uint32_t reciprocal = (1U << 22) / (uint32_t)width + 1;
    CH_FOR_EACH_LANE (lane, run) {
      indices->row[lane] =
          (int32_t)((uint32_t)(first_column + lane * CH_LANE_STRIDE) * reciprocal >> 22);
    }
  }
  CH_FOR_EACH_LANE (lane, run)
    indices->column[lane] = first_column + lane * CH_LANE_STRIDE - indices->row[lane] * width;
}

// The lanes of a run that are in one row. The CPU processes long rows by segment.
typedef struct ch_row_segment {
  int64_t row, column;  // of the first lane
  int lane, count;
} ch_row_segment;

CH_INLINE ch_row_segment ch_make_row_segment(ch_run run, int64_t width, int64_t row, int lane) {
  int64_t column = run.first + lane - row * width;
  ch_row_segment segment = {row, column, lane, (int)ch_min(width - column, run.count - lane)};
  return segment;
}

#define CH_FOR_EACH_ROW_SEGMENT(segment, run, width)                                       \
  for (ch_row_segment segment = ch_make_row_segment(run, width, (run).first / (width), 0); \
       (segment).lane < (run).count;                                                       \
       (segment) =                                                                         \
           ch_make_row_segment(run, width, (segment).row + 1, (segment).lane + (segment).count))

// A subset of a run's lanes, built without a branch that the CPU could mispredict. Clear it, call
// ch_add_lane_if for each lane in order, and iterate with CH_FOR_EACH_SELECTED_LANE.
#ifdef __CUDACC__
typedef struct ch_lane_set {
  uint32_t lanes;
} ch_lane_set;

CH_INLINE void ch_clear_lane_set(ch_lane_set *set) { set->lanes = 0; }
CH_INLINE void ch_add_lane_if(ch_lane_set *set, int lane, bool condition) {
  set->lanes |= (uint32_t)condition << lane;
}
#define CH_FOR_EACH_SELECTED_LANE(lane, set) \
  CH_UNROLL for (int lane = 0; lane < CH_LANE_COUNT; lane++) if ((set).lanes >> lane & 1)
#else
typedef struct ch_lane_set {
  int count, lanes[CH_LANE_COUNT];
} ch_lane_set;

CH_INLINE void ch_clear_lane_set(ch_lane_set *set) { set->count = 0; }
CH_INLINE void ch_add_lane_if(ch_lane_set *set, int lane, bool condition) {
  set->lanes[set->count] = lane;
  set->count += condition;
}
#define CH_FOR_EACH_SELECTED_LANE(lane, set) \
  for (int set_index = 0, lane = 0;          \
       set_index < (set).count && (lane = (set).lanes[set_index], true); set_index++)
#endif

// A kernel reports an invalid item by an atomic min of its index into a word with this initial
// value.
#define CH_NO_ERROR_INDEX UINT64_MAX

#endif
