// Gathers rows by index.
#ifndef CUHASH_KERNELS_ARRAY_GATHER_H
#define CUHASH_KERNELS_ARRAY_GATHER_H

#include "kernels/array/broadcast.h"
#include "kernels/array/elements.h"
#include "kernels/array/move.h"
#include "kernels/runtime/target.h"

// An item is a unit of the result, whose rows are `width` units long.
typedef struct ch_gather_job {
  void *output;
  const void *input;
  const void *fill;  // for misses: one unit, or on the CPU the longest segment
  ch_elements rows;
  int64_t input_row_count, width;
  int unit_size, base;
  uint64_t *error_index;  // into `rows`; NULL if they are known to be valid
} ch_gather_job;

// The CPU overlaps more prefetches than loads with dependent stores.
CH_INLINE void ch_prefetch_if_scattered(const void *input, const int64_t *sources, ch_run run,
                                        int unit_size) {
  enum { NEARBY_BYTES = 1 << 20, SAMPLE_STEP = 37 };
  if (CH_LANE_STRIDE > 1) return;
  int64_t min = INT64_MAX, max = 0;
  for (int lane = 0; lane < run.count; lane += SAMPLE_STEP) {
    min = ch_min(min, sources[lane] & INT64_MAX);  // a miss affects neither bound
    max = ch_max(max, sources[lane]);
  }
  if (max - min < NEARBY_BYTES / unit_size) return;
  CH_FOR_EACH_LANE (lane, run) ch_prefetch((const char *)input + sources[lane] * unit_size);
}

CH_INLINE void ch_gather_units(const ch_gather_job *job, const int64_t *sources, bool has_misses,
                               ch_run run, int unit_size) {
  ch_prefetch_if_scattered(job->input, sources, run, unit_size);
  if (!has_misses) {
    ch_prefetch_ahead(job->output, (size_t)unit_size, run);
    CH_FOR_EACH_LANE_UNROLLED (lane, run)
      ch_move_unit(job->output, ch_get_item_index(run, lane), job->input, sources[lane], unit_size);
    return;
  }
  const char *addresses[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) {
    addresses[lane] = sources[lane] < 0 ? (const char *)job->fill
                                        : (const char *)job->input + sources[lane] * unit_size;
  }
  CH_FOR_EACH_LANE_UNROLLED (lane, run)
    ch_move_unit(job->output, ch_get_item_index(run, lane), addresses[lane], 0, unit_size);
}

// Subtracts `base` from `rows`, and sets invalid ones to -1, a miss. Returns whether any is -1.
// Each row covers `items_per_row` of the run's items.
CH_INLINE bool ch_validate_row_indices(const ch_gather_job *job, int64_t *rows, ch_run run,
                                       int64_t items_per_row) {
  uint64_t has_misses = 0, has_errors = 0, count = (uint64_t)job->input_row_count,
           base = (uint64_t)job->base;
  CH_FOR_EACH_LANE (lane, run) {
    has_misses |= (uint64_t)rows[lane] - base >= count;
    has_errors |= (uint64_t)rows[lane] - base + 1 > count;
  }
  if (has_errors) {
    CH_FOR_EACH_LANE (lane, run) {
      if ((uint64_t)rows[lane] - base + 1 <= count) continue;
      ch_atomic_min(job->error_index, (uint64_t)(ch_get_item_index(run, lane) / items_per_row));
      rows[lane] = (int64_t)base - 1;
    }
  }
  CH_FOR_EACH_LANE (lane, run) rows[lane] -= (int64_t)base;
  return has_misses;
}

// From this width in units, the CPU copies a row faster with memcpy.
enum { CH_MIN_SEGMENT_GATHER_WIDTH = 8 };

CH_INLINE const void *ch_get_gather_source(const ch_gather_job *job, int64_t row, int64_t column) {
  return row < 0 ? job->fill
                 : (const char *)job->input + (row * job->width + column) * job->unit_size;
}

// NOLINTBEGIN(clang-analyzer-core.*): the row of each segment was loaded
CH_INLINE void ch_gather_row_segments(const ch_gather_job *job, ch_run run) {
  int64_t rows[CH_LANE_COUNT];
  ch_run row_run = ch_get_source_run(run, CH_BROADCAST_COLUMN, job->width);
  ch_load_i64(rows, job->rows, row_run);
  ch_validate_row_indices(job, rows, row_run, 1);
  size_t unit_size = (size_t)job->unit_size;
  CH_FOR_EACH_ROW_SEGMENT (segment, run, job->width) {
    ch_prefetch_bytes(ch_get_gather_source(job, rows[segment.row - row_run.first], segment.column),
                      (size_t)segment.count * unit_size + 63);
  }
  ch_prefetch_ahead(job->output, unit_size, run);
  CH_FOR_EACH_ROW_SEGMENT (segment, run, job->width) {
    memcpy((char *)job->output + (size_t)ch_get_item_index(run, segment.lane) * unit_size,
           ch_get_gather_source(job, rows[segment.row - row_run.first], segment.column),
           (size_t)segment.count * unit_size);
  }
}
// NOLINTEND(clang-analyzer-core.*)

CH_INLINE void ch_gather_run(const ch_gather_job *job, ch_run run) {
  if (CH_LANE_STRIDE == 1 && job->width >= CH_MIN_SEGMENT_GATHER_WIDTH) {
    ch_gather_row_segments(job, run);
    return;
  }
  int64_t sources[CH_LANE_COUNT];
  bool has_misses = false;
  if (job->width == 1) {
    ch_load_i64(sources, job->rows, run);
    has_misses = ch_validate_row_indices(job, sources, run, 1);
  } else {
    ch_matrix_indices matrix;
    int64_t entries[CH_LANE_COUNT];
    ch_compute_matrix_indices(&matrix, run, job->width);
    CH_FOR_EACH_LANE (lane, run) entries[lane] = matrix.first_row + matrix.row[lane];
    ch_gather_i64(sources, job->rows, entries, run);
    has_misses = ch_validate_row_indices(job, sources, run, job->width);
    CH_FOR_EACH_LANE (lane, run) sources[lane] = sources[lane] * job->width + matrix.column[lane];
  }
  switch (job->unit_size) {
#define CH_CASE(unit_size) \
  case unit_size: ch_gather_units(job, sources, has_misses, run, unit_size); break;
    CH_FOR_EACH_UNIT_SIZE(CH_CASE)
#undef CH_CASE
    default: break;
  }
}
CH_DECLARE_ELEMENTWISE(gather);

#endif
