// The grid that a table's keys were quantized on, for every kind of table.
#ifndef CUHASH_SRC_TABLE_GRID_H
#define CUHASH_SRC_TABLE_GRID_H

#include "src/array/array.h"

// Zeroed, it is no grid. `axis_count` is 1 if all axes have the same size and origin, so that equal
// grids have equal bytes, and otherwise the number of spatial axes.
typedef struct ch_grid {
  cuhash_storage *memory;  // on the host and immutable: the sizes, then the origins
  int axis_count;
} ch_grid;

// 0 if `reals` is empty. Adding zero turns -0 into 0.
static inline double ch_get_axis_value(cuhash_reals reals, int axis) {
  return reals.count ? reals.values[reals.count == 1 ? 0 : axis] + 0.0 : 0;
}

// Checks the count and the values of a grid's size and origin. An `axis_count` of 0 accepts any
// count.
bool ch_check_grid(ch_call *call, const cuhash_grid *grid, int64_t axis_count);

// Replaces `grid` with a copy of `input`, or with no grid if that is NULL. `dims` and `batched`
// describe the keys; `dims` is 0 if it is not known yet. A failure leaves `grid` unchanged.
void ch_set_grid(ch_call *call, ch_grid *grid, const cuhash_grid *input, int dims, bool batched);

// Fails unless keys of `dims` columns fit `grid`. It applies where a table gets its first key.
bool ch_check_grid_dims(ch_call *call, const ch_grid *grid, int64_t dims, bool batched);

void ch_release_grid(ch_grid *grid);

// Both counts are 0 if there is no grid.
cuhash_grid ch_view_grid(const ch_grid *grid);

// ---- The stored form: 2 x axis_count of f64, in host memory.

// A view, which has no elements if there is no grid.
cuhash_array ch_serialize_grid(const ch_grid *grid);

// A view of `values`, for ch_set_grid to validate.
static inline cuhash_grid ch_deserialize_grid(const double *values, int axis_count) {
  return (cuhash_grid){{values, axis_count}, {values + axis_count, axis_count}};
}

static inline size_t ch_get_grid_bytes(int axis_count) {
  return 2 * (size_t)axis_count * sizeof(double);
}

#endif
