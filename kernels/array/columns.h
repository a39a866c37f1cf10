// Copies columns from one matrix to another.
#ifndef CUHASH_KERNELS_ARRAY_COLUMNS_H
#define CUHASH_KERNELS_ARRAY_COLUMNS_H

#include "kernels/array/move.h"
#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

// Copies `width` columns of each row into a wider or narrower matrix. Up to CH_MAX_COLUMN_SOURCES
// columns may each come from a different array, and then an item is a row. More must come from one
// array, and an item is an element, so that a GPU's accesses coalesce.
enum { CH_MAX_COLUMN_SOURCES = 8 };

typedef struct ch_strided_column {
  const void *first;
  int64_t stride;
} ch_strided_column;

typedef struct ch_copy_columns_job {
  void *output;                                    // at the first column written
  ch_strided_column input[CH_MAX_COLUMN_SOURCES];  // only input[0] for a larger `width`
  const int64_t *column_indices;                   // for a larger `width`; NULL for all in order
  int64_t width, output_width;
  int unit_size;
} ch_copy_columns_job;

CH_INLINE void ch_copy_column_group(const ch_copy_columns_job *job, int first, int count,
                                    ch_run run, int unit_size) {
  CH_FOR_EACH_LANE_UNROLLED (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    for (int c = first; c < first + count; c++) {
      ch_move_unit(job->output, row * job->output_width + c, job->input[c].first,
                   row * job->input[c].stride, unit_size);
    }
  }
}

// For a batch index and three axes, which a GPU writes faster with one store.
CH_INLINE void ch_copy_16_byte_rows(const ch_copy_columns_job *job, ch_run run) {
  typedef struct __attribute__((aligned(16))) aligned_row {
    uint32_t word[4];
  } aligned_row;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    aligned_row values;
    for (int c = 0; c < 4; c++) {
      ch_move_unit(values.word, c, job->input[c].first, row * job->input[c].stride, 4);
    }
    ((aligned_row *)job->output)[row] = values;
  }
}

CH_INLINE void ch_copy_row_segments(const ch_copy_columns_job *job, ch_run run, int unit_size) {
  CH_FOR_EACH_ROW_SEGMENT (segment, run, job->width) {
    char *output =
        (char *)job->output + (segment.row * job->output_width + segment.column) * unit_size;
    const char *row =
        (const char *)job->input->first + segment.row * job->input->stride * unit_size;
    if (job->column_indices) {
      CH_UNROLL for (int i = 0; i < segment.count; i++)
          ch_move_unit(output, i, row, job->column_indices[segment.column + i], unit_size);
    } else {
      memcpy(output, row + segment.column * unit_size, (size_t)segment.count * (size_t)unit_size);
    }
  }
}

CH_INLINE void ch_copy_column_units(const ch_copy_columns_job *job, ch_run run, int unit_size) {
  if (CH_LANE_STRIDE > 1 && unit_size == 4 && job->width == 4 && job->output_width == 4 &&
      (uintptr_t)job->output % 16 == 0) {
    ch_copy_16_byte_rows(job, run);
    return;
  }
  if (job->width <= CH_MAX_COLUMN_SOURCES) {
    for (int first = 0; first < job->width; first += 4) {
      switch (job->width - first) {
        case 1: ch_copy_column_group(job, first, 1, run, unit_size); break;
        case 2: ch_copy_column_group(job, first, 2, run, unit_size); break;
        case 3: ch_copy_column_group(job, first, 3, run, unit_size); break;
        default: ch_copy_column_group(job, first, 4, run, unit_size);
      }
    }
    return;
  }
  if (CH_LANE_STRIDE == 1) {
    ch_copy_row_segments(job, run, unit_size);
    return;
  }
  ch_matrix_indices matrix;
  ch_compute_matrix_indices(&matrix, run, job->width);
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = matrix.first_row + matrix.row[lane], column = matrix.column[lane];
    ch_move_unit(
        job->output, row * job->output_width + column, job->input->first,
        row * job->input->stride + (job->column_indices ? job->column_indices[column] : column),
        unit_size);
  }
}

CH_INLINE void ch_copy_columns_run(const ch_copy_columns_job *job, ch_run run) {
  switch (job->unit_size) {
    case 1: ch_copy_column_units(job, run, 1); break;
    case 2: ch_copy_column_units(job, run, 2); break;
    case 4: ch_copy_column_units(job, run, 4); break;
    default: ch_copy_column_units(job, run, 8);
  }
}
CH_DECLARE_ELEMENTWISE(copy_columns);

#endif
