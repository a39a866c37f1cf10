// Broadcasts an operand's elements to the lanes of a run of the result.
#ifndef CUHASH_KERNELS_ARRAY_BROADCAST_H
#define CUHASH_KERNELS_ARRAY_BROADCAST_H

#include "kernels/runtime/run.h"

typedef enum ch_broadcast_mode {
  CH_BROADCAST_NONE,
  CH_BROADCAST_SCALAR,
  CH_BROADCAST_ROW,
  CH_BROADCAST_COLUMN
} ch_broadcast_mode;

// The index in a row or column operand of each lane's element.
CH_INLINE void ch_compute_broadcast_indices(int64_t *indices, ch_broadcast_mode broadcast,
                                            int64_t width, ch_run run) {
  ch_matrix_indices matrix;
  ch_compute_matrix_indices(&matrix, run, width);
  CH_FOR_EACH_LANE (lane, run) {
    indices[lane] =
        broadcast == CH_BROADCAST_ROW ? matrix.column[lane] : matrix.first_row + matrix.row[lane];
  }
}

// Gathering single elements is slow on the CPU. For short rows it loads the run's source elements
// into the first lanes, and then replicates them.
enum { CH_MAX_COPIED_WIDTH = 64, CH_LANES_PER_COPY = 16 };

CH_INLINE bool ch_is_broadcast_by_copy(int64_t width) {
  return CH_LANE_STRIDE == 1 && width <= CH_MAX_COPIED_WIDTH;
}

CH_INLINE ch_run ch_get_source_run(ch_run run, ch_broadcast_mode broadcast, int64_t width) {
  ch_run source = run;
  if (broadcast == CH_BROADCAST_ROW) {
    source.first = 0;
    source.count = (int)width;
  } else if (broadcast == CH_BROADCAST_COLUMN) {
    source.first = run.first / width;
    source.count = (int)((run.first + run.count - 1) / width - source.first + 1);
  }
  return source;
}

CH_INLINE void ch_replicate_row(char *values, size_t size, int width, ch_run run) {
  char row[(CH_MAX_COPIED_WIDTH + CH_LANES_PER_COPY) * sizeof(double)];
  for (int i = 0, column = 0; i < width + CH_LANES_PER_COPY; i++) {
    memcpy(row + i * size, values + column * size, size);
    column = column + 1 < width ? column + 1 : 0;
  }
  int column = (int)(run.first % width), step = CH_LANES_PER_COPY % width;
  for (int lane = 0; lane < run.count; lane += CH_LANES_PER_COPY) {
    memcpy(values + lane * size, row + column * size, CH_LANES_PER_COPY * size);
    column += column + step < width ? step : step - width;
  }
}

CH_INLINE void ch_repeat_elements(char *output, const char *input, size_t size, size_t count,
                                  size_t repeat_count) {
  for (size_t i = 0; i < count; i++) {
    for (size_t copy = 0; copy < repeat_count; copy++) {
      memcpy(output + (i * repeat_count + copy) * size, input + i * size, size);
    }
  }
}

CH_INLINE void ch_replicate_column(char *values, size_t size, int row_count, int width,
                                   ch_run run) {
  char whole_rows[(CH_LANE_COUNT + 2 * CH_MAX_COPIED_WIDTH) * sizeof(double)];
  switch (width) {  // a constant width becomes a few shuffles
    case 1: return;
    case 2: ch_repeat_elements(whole_rows, values, size, row_count, 2); break;
    case 3: ch_repeat_elements(whole_rows, values, size, row_count, 3); break;
    case 4: ch_repeat_elements(whole_rows, values, size, row_count, 4); break;
    default: ch_repeat_elements(whole_rows, values, size, row_count, width);
  }
  const char *first = whole_rows + (size_t)(run.first % width) * size;
  CH_FOR_EACH_LANE (lane, run) memcpy(values + lane * size, first + lane * size, size);
}

// The first `loaded_count` lanes, of `size` bytes each, hold the run's source elements.
CH_INLINE
void ch_replicate_elements(void *values, size_t size, int loaded_count, ch_broadcast_mode broadcast,
                           int width, ch_run run) {
  if (broadcast == CH_BROADCAST_ROW) ch_replicate_row((char *)values, size, width, run);
  if (broadcast == CH_BROADCAST_COLUMN)
    ch_replicate_column((char *)values, size, loaded_count, width, run);
}

#endif
