// A flood fill whose cost follows the surface. The surface cells are sorted by x, y and z. Gap i is
// the empty cells between rows i - 1 and i of one column, and gap 0 is all the empty cells that are
// not between two rows of a column. A union-find joins the gaps that share a face.
#ifndef CUHASH_KERNELS_MESH_SOLID_H
#define CUHASH_KERNELS_MESH_SOLID_H

#include "kernels/voxels/adjacency.h"

enum { CH_OUTSIDE_GAP = 0 };

// The sort keys of `rows` on one axis. An item is a row.
typedef struct ch_encode_axis_keys_job {
  uint32_t *keys;
  const uint32_t *rows;
  const int32_t *cells;
  int64_t min;
  int axis;
} ch_encode_axis_keys_job;

CH_INLINE void ch_encode_axis_keys_run(const ch_encode_axis_keys_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    job->keys[index] = (uint32_t)(job->cells[3 * (int64_t)job->rows[index] + job->axis] - job->min);
  }
}
CH_DECLARE_ELEMENTWISE(encode_axis_keys);

typedef struct ch_gaps {
  const int32_t *cells;  // sorted
  int64_t count;
  int32_t *parents;
  int64_t *offsets;  // enclosed cell counts, until they are scanned
} ch_gaps;

CH_INLINE bool ch_is_in_column(const ch_gaps *gaps, int64_t row, int64_t x, int64_t y) {
  return row >= 0 && row < gaps->count && gaps->cells[3 * row] == x &&
         gaps->cells[3 * row + 1] == y;
}

CH_INLINE int64_t ch_get_gap_length(const ch_gaps *gaps, int64_t gap) {
  const int32_t *end = gaps->cells + 3 * gap;
  return ch_is_in_column(gaps, gap - 1, end[0], end[1]) ? (int64_t)end[2] - end[-1] - 1 : 0;
}

// The first row that does not precede (x, y, z).
CH_INLINE int64_t ch_find_sorted_cell(const ch_gaps *gaps, int64_t x, int64_t y, int64_t z) {
  int64_t low = 0, high = gaps->count;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    const int32_t *cell = gaps->cells + 3 * middle;
    if (cell[0] != x ? cell[0] < x : cell[1] != y ? cell[1] < y : cell[2] < z) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Joins `gap` to the gaps of column (x, y) that have a cell from `z` to before `end_z`.
CH_INLINE void ch_link_column(const ch_gaps *gaps, int32_t gap, int64_t x, int64_t y, int64_t z,
                              int64_t end_z) {
  for (int64_t row = ch_find_sorted_cell(gaps, x, y, z); z < end_z; row++) {
    bool is_bounded = ch_is_in_column(gaps, row, x, y);
    int64_t next_z = is_bounded ? gaps->cells[3 * row + 2] : end_z;
    if (next_z > z) {
      is_bounded = is_bounded && ch_is_in_column(gaps, row - 1, x, y);
      ch_unite_rows(gaps->parents, gap, (int32_t)(is_bounded ? row : (int64_t)CH_OUTSIDE_GAP));
    }
    z = next_z + 1;
  }
}

// An item is a gap.
typedef ch_gaps ch_link_gaps_job;

CH_INLINE void ch_link_gaps_run(const ch_link_gaps_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t gap = ch_get_item_index(run, lane), length = ch_get_gap_length(job, gap);
    const int32_t *end = job->cells + 3 * gap;
    for (int side = 0; length && side < 4; side++) {
      int64_t step = side & 1 ? 1 : -1;
      ch_link_column(job, (int32_t)gap, end[0] + (side < 2 ? step : 0),
                     end[1] + (side < 2 ? 0 : step), end[2] - length, end[2]);
    }
  }
}
CH_DECLARE_ELEMENTWISE(link_gaps);

// An item is a gap. A set's root is its min gap.
typedef ch_gaps ch_count_gap_cells_job;

CH_INLINE void ch_count_gap_cells_run(const ch_count_gap_cells_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t gap = ch_get_item_index(run, lane);
    bool is_outside = ch_find_root(job->parents, (int32_t)gap) == CH_OUTSIDE_GAP;
    job->offsets[gap] = is_outside ? 0 : ch_get_gap_length(job, gap);
  }
}
CH_DECLARE_ELEMENTWISE(count_gap_cells);

// An item is an enclosed cell.
typedef struct ch_list_gap_cells_job {
  int32_t *cells;
  ch_gaps gaps;
} ch_list_gap_cells_job;

CH_INLINE void ch_list_gap_cells_run(const ch_list_gap_cells_job *job, ch_run run) {
  const int64_t *offsets = job->gaps.offsets;
  int64_t gap = 0;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    for (int64_t last = job->gaps.count - 1; offsets[gap + 1] <= index;) {
      int64_t middle = (gap + last) / 2;
      if (offsets[middle + 1] <= index) {
        gap = middle + 1;
      } else {
        last = middle;
      }
    }
    const int32_t *end = job->gaps.cells + 3 * gap;
    job->cells[3 * index] = end[0];
    job->cells[3 * index + 1] = end[1];
    job->cells[3 * index + 2] = (int32_t)(end[2] - (offsets[gap + 1] - index));
  }
}
CH_DECLARE_ELEMENTWISE(list_gap_cells);

#endif
