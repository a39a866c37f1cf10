// Products of matrices with few columns. Each sum is in float64 and in ascending index order, so it
// is the same on every device.
#ifndef CUHASH_KERNELS_ARRAY_MATMUL_H
#define CUHASH_KERNELS_ARRAY_MATMUL_H

#include "kernels/array/f64x4.h"
#include "kernels/runtime/target.h"

// ---- N x C by C x E. An item is a row.

typedef struct ch_matmul_job {
  ch_elements output, left;  // f32 or f64; `output` is f32 only if `left` is
  double *right;
  int left_width, right_width;
} ch_matmul_job;

enum { CH_MATMUL_TILE_SIZE = 4 };

// Computes `tile_width` elements of one row of the result, from `first_column`.
CH_INLINE void ch_multiply_row(ch_matmul_job job, int64_t row, int first_column, int tile_width) {
  ch_elements right = {job.right, CUHASH_F64};
  ch_f64x4 sums = {0}, factors;
  for (int i = 0; i < job.left_width; i++) {
    ch_load_f64x4(&factors, right, i * job.right_width + first_column, tile_width);
    ch_add_scaled_f64x4(&sums, ch_get_element_f64(job.left, row * job.left_width + i), &factors);
  }
  ch_store_f64x4(job.output, row * job.right_width + first_column, &sums, tile_width);
}

// With constant widths, a local copy of `right` stays in registers.
CH_INLINE void ch_multiply_by_3x3(ch_matmul_job job, ch_run run) {
  double right[3 * 3];
  for (int i = 0; i < 3 * 3; i++) right[i] = job.right[i];
  job.right = right;
  job.left_width = job.right_width = 3;
  CH_FOR_EACH_LANE (lane, run) ch_multiply_row(job, ch_get_item_index(run, lane), 0, 3);
}

CH_INLINE void ch_matmul_as(ch_matmul_job job, ch_run run, cuhash_dtype left_dtype,
                            cuhash_dtype output_dtype) {
  job.left.dtype = left_dtype;
  job.output.dtype = output_dtype;
  if (job.left_width == 3 && job.right_width == 3) {
    ch_multiply_by_3x3(job, run);
    return;
  }
  for (int lane = 0; lane < run.count; lane++) {
    int64_t row = ch_get_item_index(run, lane);
    int column = 0;
    for (; column + CH_MATMUL_TILE_SIZE <= job.right_width; column += CH_MATMUL_TILE_SIZE)
      ch_multiply_row(job, row, column, CH_MATMUL_TILE_SIZE);
    for (; column < job.right_width; column++) ch_multiply_row(job, row, column, 1);
  }
}

CH_INLINE void ch_matmul_run(const ch_matmul_job *job, ch_run run) {
  if (job->output.dtype == CUHASH_F32) {
    ch_matmul_as(*job, run, CUHASH_F32, CUHASH_F32);
  } else if (job->left.dtype == CUHASH_F32) {
    ch_matmul_as(*job, run, CUHASH_F32, CUHASH_F64);
  } else {
    ch_matmul_as(*job, run, CUHASH_F64, CUHASH_F64);
  }
}
CH_DECLARE_ELEMENTWISE(matmul);

// ---- N x C transposed by N x E. An item is one tile of the product of a chunk of rows.

// Planes of this many items give each GPU thread a single item.
enum { CH_TILES_PER_PLANE = 256, CH_MAX_TILE_SIZE = 6 };

typedef struct ch_matmul_transposed_job {
  double *output;           // C x E per chunk
  ch_elements left, right;  // both f32 or both f64
  int left_width, right_width, tile_height, tile_width, tiles_per_row, tiles_per_chunk;
  int64_t row_count, rows_per_chunk, item_count;
} ch_matmul_transposed_job;

// The shapes C x E that are a single tile: normal equations of a 3-D pose, and covariances.
#define CH_SINGLE_TILE_SHAPES(X) X(6, 6) X(1, 6) X(3, 3)

// A tile that would cross the edge of the product is shifted inward, and stores only the elements
// that the preceding tiles lack.
CH_INLINE void ch_multiply_tile(ch_matmul_transposed_job job, int64_t chunk, int tile, int height,
                                int width) {
  int tile_row = tile / job.tiles_per_row * height, tile_column = tile % job.tiles_per_row * width;
  int first_row = (int)ch_min(tile_row, job.left_width - height);
  int first_column = (int)ch_min(tile_column, job.right_width - width);
  ch_f64x4 sums[CH_MAX_TILE_SIZE][2] = {{{0}}}, factors[2];
  int64_t end = ch_min((chunk + 1) * job.rows_per_chunk, job.row_count);
  for (int64_t row = chunk * job.rows_per_chunk; row < end; row++) {
    for (int j = 0; j < width; j += 4)
      ch_load_f64x4(&factors[j / 4], job.right, row * job.right_width + first_column + j,
                    width - j);
    for (int i = 0; i < height; i++) {
      double value = ch_get_element_f64(job.left, row * job.left_width + first_row + i);
      for (int j = 0; j < width; j += 4)
        ch_add_scaled_f64x4(&sums[i][j / 4], value, &factors[j / 4]);
    }
  }
  double *product = job.output + chunk * job.left_width * job.right_width;
  for (int i = 0; i < height; i++) {
    for (int j = 0; j < width; j++) {
      if (first_row + i >= tile_row && first_column + j >= tile_column)
        product[(first_row + i) * job.right_width + first_column + j] = sums[i][j / 4][j % 4];
    }
  }
}

// With a constant type and tile shape, the sums stay in registers.
CH_INLINE void ch_multiply_tile_as(ch_matmul_transposed_job job, int64_t item, cuhash_dtype dtype) {
  enum { SIZE = CH_MATMUL_TILE_SIZE };
  job.left.dtype = job.right.dtype = dtype;
#define CH_CASE(height, width)                                    \
  if (job.left_width == (height) && job.right_width == (width)) { \
    job.tiles_per_row = 1;                                        \
    ch_multiply_tile(job, item, 0, height, width);                \
    return;                                                       \
  }
  CH_SINGLE_TILE_SHAPES(CH_CASE)
#undef CH_CASE
  int64_t chunk = item / job.tiles_per_chunk;
  int tile = (int)(item % job.tiles_per_chunk);
  if (job.tile_height == SIZE && job.tile_width == SIZE) {
    ch_multiply_tile(job, chunk, tile, SIZE, SIZE);
  } else if (job.tile_height == SIZE) {
    ch_multiply_tile(job, chunk, tile, SIZE, 1);
  } else if (job.tile_width == SIZE) {
    ch_multiply_tile(job, chunk, tile, 1, SIZE);
  } else {
    ch_multiply_tile(job, chunk, tile, 1, 1);
  }
}

CH_INLINE void ch_matmul_transposed_run(const ch_matmul_transposed_job *job, ch_run run) {
  run = ch_clip_run(ch_shift_run(run, run.plane * CH_TILES_PER_PLANE), job->item_count);
  for (int lane = 0; lane < run.count; lane++) {
    if (job->left.dtype == CUHASH_F32) {
      ch_multiply_tile_as(*job, ch_get_item_index(run, lane), CUHASH_F32);
    } else {
      ch_multiply_tile_as(*job, ch_get_item_index(run, lane), CUHASH_F64);
    }
  }
}
CH_DECLARE_ELEMENTWISE(matmul_transposed);

#endif
