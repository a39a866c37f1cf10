// Sums segments of a matrix's rows from left to right, so float sums are the same on every device.
// An item is a segment.
#ifndef CUHASH_KERNELS_ARRAY_ROW_SUMS_H
#define CUHASH_KERNELS_ARRAY_ROW_SUMS_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef struct ch_sum_segments_job {
  void *output;  // `segments_per_row` f64 or i64 sums per row
  ch_elements input;
  int64_t column_count, segment_length, segments_per_row;
  uint64_t *error_index;  // for a 64-bit integer type
} ch_sum_segments_job;

CH_INLINE void ch_sum_segment(const ch_sum_segments_job *job, cuhash_dtype dtype, int64_t item,
                              int64_t first, int64_t length) {
  ch_elements input = {job->input.data, dtype};
  if (ch_is_float(dtype)) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++) sum += ch_get_element_f64(input, first + i);
    ((double *)job->output)[item] = sum;
    return;
  }
  ch_int128 sum = 0;
  for (int64_t i = 0; i < length; i++) {
    int64_t bits = ch_get_element_i64(input, first + i);
    sum += dtype == CUHASH_U64 ? (ch_int128)(uint64_t)bits : (ch_int128)bits;
  }
  if (ch_is_64_bit_integer(dtype) && sum != (int64_t)sum)
    ch_atomic_min(job->error_index, (uint64_t)item);
  ((int64_t *)job->output)[item] = (int64_t)sum;
}

CH_INLINE void ch_sum_segments_as(const ch_sum_segments_job *job, ch_run run, cuhash_dtype dtype) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    int64_t row = job->segments_per_row == 1 ? item : item / job->segments_per_row;
    int64_t column = (item - row * job->segments_per_row) * job->segment_length;
    ch_sum_segment(job, dtype, item, row * job->column_count + column,
                   ch_min(job->segment_length, job->column_count - column));
  }
}

// With a constant type and column count, the CPU vectorises across rows.
CH_INLINE void ch_sum_float_segments(const ch_sum_segments_job *job, ch_run run,
                                     cuhash_dtype dtype) {
  if (job->column_count != 3) {
    ch_sum_segments_as(job, run, dtype);
    return;
  }
  ch_prefetch_ahead(job->input.data, 3 * ch_get_dtype_size(dtype), run);
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    ch_sum_segment(job, dtype, row, 3 * row, 3);
  }
}

CH_INLINE void ch_sum_segments_run(const ch_sum_segments_job *job, ch_run run) {
  switch (job->input.dtype) {
    case CUHASH_F32: ch_sum_float_segments(job, run, CUHASH_F32); break;
    case CUHASH_F64: ch_sum_float_segments(job, run, CUHASH_F64); break;
    case CUHASH_I32: ch_sum_segments_as(job, run, CUHASH_I32); break;
    default: ch_sum_segments_as(job, run, job->input.dtype);
  }
}
CH_DECLARE_ELEMENTWISE(sum_segments);

#endif
