// Matrix products.
#include "kernels/array/matmul.h"
#include "src/array/array.h"

static constexpr int64_t MIN_ROWS_PER_CHUNK = 64;

// The min ratio of a chunk's input elements to the elements of its product.
static constexpr int64_t MIN_CHUNK_REDUCTION = 16;

static void multiply(ch_call *call, const cuhash_array *result, cuhash_array left,
                     cuhash_array right) {
  if (left.dtype != CUHASH_F32) left = ch_ensure_dtype(call, &left, CUHASH_F64, "left");
  right = ch_ensure_dtype(call, &right, CUHASH_F64, "right");
  ch_matmul_job job = {ch_get_elements(result), ch_get_elements(&left), right.data,
                       (int)left.shape[1], (int)right.shape[1]};
  CH_LAUNCH(call, matmul, job, left.shape[0]);
}

static void choose_tile_shape(ch_matmul_transposed_job *job) {
  job->tile_height = job->left_width < CH_MATMUL_TILE_SIZE ? 1 : CH_MATMUL_TILE_SIZE;
  job->tile_width = job->right_width < CH_MATMUL_TILE_SIZE ? 1 : CH_MATMUL_TILE_SIZE;
#define CASE(height, width)                                         \
  if (job->left_width == (height) && job->right_width == (width)) { \
    job->tile_height = height;                                      \
    job->tile_width = width;                                        \
  }
  CH_SINGLE_TILE_SHAPES(CASE)
#undef CASE
  job->tiles_per_row = (int)ch_ceil_div(job->right_width, job->tile_width);
  job->tiles_per_chunk = job->tiles_per_row * (int)ch_ceil_div(job->left_width, job->tile_height);
}

// Multiplies each chunk of rows, and sums those products. The chunks depend only on the shapes.
static void multiply_transposed(ch_call *call, const cuhash_array *result, cuhash_array left,
                                cuhash_array right) {
  if (right.shape[1] == 1) {  // C x 1 has the elements of 1 x C, whose tiles vectorise
    cuhash_array column = right;
    right = left;
    left = column;
  }
  ch_matmul_transposed_job job = {.left_width = (int)left.shape[1],
                                  .right_width = (int)right.shape[1],
                                  .row_count = left.shape[0]};
  choose_tile_shape(&job);
  int64_t element_count = cuhash_elements(result);
  job.rows_per_chunk = ch_max(
      MIN_ROWS_PER_CHUNK, MIN_CHUNK_REDUCTION * element_count / (job.left_width + job.right_width));
  int64_t chunk_count = ch_ceil_div(job.row_count, job.rows_per_chunk);
  job.item_count = chunk_count * job.tiles_per_chunk;
  left = ch_ensure_dtype(call, &left, result->dtype, "left");
  right = ch_ensure_dtype(call, &right, result->dtype, "right");
  cuhash_array products =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_F64, chunk_count, element_count));
  job.output = products.data;
  job.left = ch_get_elements(&left);
  job.right = ch_get_elements(&right);
  CH_LAUNCH_PLANES(call, matmul_transposed, job, CH_TILES_PER_PLANE,
                   ch_ceil_div(job.item_count, CH_TILES_PER_PLANE));
  cuhash_array sums = ch_sum_columns(call, &products);
  sums = ch_prepare_operand(call, &sums, "sums");
  if (ch_is_ok(call)) ch_convert_into(call, result, &sums, "sums");
}

cuhash_status cuhash_matmul(cuhash_context *context, const cuhash_array *left,
                            const cuhash_array *right, bool transpose_left, cuhash_array *out,
                            cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array a = ch_prepare_matrix(&call, left, "left"),
               b = ch_prepare_matrix(&call, right, "right");
  int64_t row_count = a.shape[transpose_left], inner_size = a.shape[!transpose_left];
  ch_require(&call, b.shape[0] == inner_size,
             "right: %" PRId64 " rows expected, one per %s of %s, got %s", inner_size,
             transpose_left ? "row" : "column", cuhash_describe(left).text,
             cuhash_describe(right).text);
  ch_require(&call, ch_max(a.shape[1], b.shape[1]) <= CUHASH_MAX_MATMUL_COLUMNS,
             "left and right: at most %d columns expected, got %s and %s",
             CUHASH_MAX_MATMUL_COLUMNS, cuhash_describe(left).text, cuhash_describe(right).text);
  if (ch_check_no_overlap(&call, out, &a) && ch_check_no_overlap(&call, out, &b)) {
    cuhash_dtype dtype = a.dtype == CUHASH_F32 && b.dtype == CUHASH_F32 ? CUHASH_F32 : CUHASH_F64;
    cuhash_array result =
        ch_prepare_result(&call, out,
                          right->rank == 1 ? ch_make_vector_shape(dtype, row_count)
                                           : ch_make_matrix_shape(dtype, row_count, b.shape[1]));
    if (cuhash_elements(&result))
      (transpose_left ? multiply_transposed : multiply)(&call, &result, a, b);
  }
  return ch_end_call(&call);
}
