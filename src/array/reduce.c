// Counts, sums and bounds.
#include "kernels/array/reduce.h"
#include "kernels/array/row_sums.h"
#include "src/array/array.h"

static constexpr int64_t MAX_PLANE_COUNT = 4096;
static constexpr int64_t MIN_CPU_LINES_PER_PLANE = 256;
static constexpr int64_t MIN_GPU_LINES_PER_PLANE = 8;
static constexpr int64_t PARTIAL_FAN_IN = 32;
static constexpr int64_t MAX_HOST_PARTIALS = 32;
static constexpr int64_t ROW_SEGMENT_LENGTH = 64;

// With the array's shape, this determines the order of a reduction's operations.
typedef struct line_layout {
  int64_t max_line_length, min_lines_per_plane;
} line_layout;

static constexpr line_layout DEVICE_INDEPENDENT_LAYOUT = {256, 64};

// One result for each of `column_count` interleaved columns, in host memory. `array` is not empty.
static const ch_partial_result *reduce_with_layout(ch_call *call, const cuhash_array *array,
                                                   ch_array_reduction kind, int64_t column_count,
                                                   line_layout layout) {
  if (!ch_is_ok(call)) return nullptr;
  int64_t count = cuhash_elements(array);
  int64_t line_length =
      ch_min(ch_max(layout.max_line_length / column_count, 1) * column_count, count);
  int64_t line_count = ch_ceil_div(count, line_length);
  int64_t lines_per_plane = ch_min(
      ch_max(ch_ceil_div(line_count, MAX_PLANE_COUNT), layout.min_lines_per_plane), line_count);
  int64_t plane_count = ch_ceil_div(line_count, lines_per_plane);
  ch_partial_result *partials =
      ch_allocate_scratch(call, plane_count * line_length, sizeof *partials);
  ch_reduce_lines_job lines_job = {partials,    ch_get_elements(array), kind, count,
                                   line_length, lines_per_plane};
  CH_LAUNCH_PLANES(call, reduce_lines, lines_job, line_length, plane_count);
  for (line_length *= plane_count; line_length > ch_max(MAX_HOST_PARTIALS, column_count);) {
    ch_reduce_partials_job partials_job = {nullptr, partials, kind, line_length, 0};
    partials_job.line_length = line_length =
        ch_ceil_div(line_length / column_count, PARTIAL_FAN_IN) * column_count;
    partials_job.output = partials = ch_allocate_scratch(call, line_length, sizeof *partials);
    CH_LAUNCH(call, reduce_partials, partials_job, line_length);
  }
  ch_partial_result *results = ch_allocate_host_scratch(call, line_length, sizeof *results);
  if (!ch_copy_bytes(call, results, partials, (size_t)line_length * sizeof *results, CH_DOWNLOAD))
    return nullptr;
  for (int64_t start = column_count; start < line_length; start += column_count) {
    for (int64_t c = 0; c < column_count; c++)
      ch_accumulate_partial(kind, results + c, results[start + c]);
  }
  return results;
}

// With the device's fastest layout. A GPU thread waits for each line that it loads, so a GPU uses
// more planes of fewer lines.
static const ch_partial_result *reduce_lines(ch_call *call, const cuhash_array *array,
                                             ch_array_reduction kind, int64_t column_count) {
  if (!ch_is_ok(call)) return nullptr;
  line_layout layout = {call->context->backend->items_per_block, call->context->device == CUHASH_CPU
                                                                     ? MIN_CPU_LINES_PER_PLANE
                                                                     : MIN_GPU_LINES_PER_PLANE};
  return reduce_with_layout(call, array, kind, column_count, layout);
}

int64_t ch_count_nonzero(ch_call *call, const cuhash_array *array) {
  const ch_partial_result *partial =
      cuhash_elements(array) ? reduce_lines(call, array, CH_REDUCE_COUNT, 1) : nullptr;
  return partial ? partial->a.integer : 0;
}

cuhash_status cuhash_count(cuhash_context *context, const cuhash_array *array, int64_t *count,
                           cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array values = ch_prepare_operand(&call, array, "array");
  if (ch_require(&call, count, "count must not be NULL")) {
    *count = ch_count_nonzero(&call, &values);
  }
  return ch_end_call(&call);
}

static ch_int128 join_halves(ch_partial_result halves) {
  return halves.a.integer + (ch_int128)halves.b.integer * (1LL << 32);
}

// Up to 2^31 elements at a time, the sums of their halves cannot overflow.
static int64_t sum_integers(ch_call *call, const cuhash_array *array) {
  cuhash_array flat = ch_make_vector_shape(array->dtype, cuhash_elements(array));
  flat.data = array->data;
  ch_int128 total = 0;
  for (int64_t offset = 0; offset < flat.shape[0]; offset += INT32_MAX) {
    cuhash_array part = cuhash_slice(&flat, offset, ch_min(INT32_MAX, flat.shape[0] - offset));
    const ch_partial_result *halves = reduce_lines(call, &part, CH_REDUCE_INTEGER_SUM, 1);
    if (halves) total += join_halves(*halves);
  }
  ch_require(call, total == (int64_t)total, "i64 overflow in the sum");
  return (int64_t)total;
}

cuhash_status cuhash_sum(cuhash_context *context, const cuhash_array *array, cuhash_number *sum,
                         cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array values = ch_prepare_operand(&call, array, "array");
  if (!ch_require(&call, sum, "sum must not be NULL")) {
    return ch_end_call(&call);
  }
  if (ch_is_float(values.dtype)) {
    const ch_partial_result *partial =
        cuhash_elements(&values) ? reduce_lines(&call, &values, CH_REDUCE_FLOAT_SUM, 1) : nullptr;
    sum->real = partial ? partial->a.real : 0;
  } else {
    sum->integer = sum_integers(&call, &values);
  }
  return ch_end_call(&call);
}

static cuhash_dtype get_sum_dtype(cuhash_dtype dtype) {
  return ch_is_float(dtype) ? CUHASH_F64 : CUHASH_I64;
}

cuhash_array ch_sum_columns(ch_call *call, const cuhash_array *matrix) {
  bool is_float = ch_is_float(matrix->dtype);
  int64_t column_count = matrix->shape[1];
  cuhash_array sums = ch_allocate_host_temporary(
      call, ch_make_vector_shape(get_sum_dtype(matrix->dtype), column_count));
  const ch_partial_result *partials =
      cuhash_elements(matrix)
          ? reduce_with_layout(call, matrix, is_float ? CH_REDUCE_FLOAT_SUM : CH_REDUCE_INTEGER_SUM,
                               column_count, DEVICE_INDEPENDENT_LAYOUT)
          : nullptr;
  for (int64_t c = 0; ch_is_ok(call) && c < column_count; c++) {
    ch_partial_result partial = partials ? partials[c] : (ch_partial_result){};
    if (is_float) {
      ((double *)sums.data)[c] = partial.a.real;
    } else {
      ch_int128 sum = join_halves(partial);
      ch_require(call, sum == (int64_t)sum, "i64 overflow in the sum of column %" PRId64, c + 1);
      ((int64_t *)sums.data)[c] = (int64_t)sum;
    }
  }
  return ch_is_ok(call) ? sums : (cuhash_array){};
}

// Each pass replaces the segments of a row with their sums. A row of 64-bit integers is a single
// segment, because a partial sum could overflow where the total does not.
static void sum_rows(ch_call *call, const cuhash_array *sums, cuhash_array matrix) {
  bool can_overflow = ch_is_64_bit_integer(matrix.dtype);
  int64_t row_count = matrix.shape[0];
  ch_sum_segments_job job = {.segment_length = can_overflow ? CUHASH_MAX_ROWS : ROW_SEGMENT_LENGTH,
                             .error_index = can_overflow ? ch_create_error_index(call) : nullptr};
  do {
    job.input = ch_get_elements(&matrix);
    job.column_count = matrix.shape[1];
    job.segments_per_row = ch_max(ch_ceil_div(job.column_count, job.segment_length), 1);
    matrix = job.segments_per_row == 1
                 ? *sums
                 : ch_allocate_temporary(
                       call, ch_make_matrix_shape(sums->dtype, row_count, job.segments_per_row));
    job.output = matrix.data;
    CH_LAUNCH(call, sum_segments, job, row_count * job.segments_per_row);
  } while (job.segments_per_row > 1);
  int64_t invalid_row = ch_read_error_index(call, job.error_index);
  ch_require(call, invalid_row < 0, "i64 overflow in the sum of row %" PRId64, invalid_row + 1);
}

cuhash_status cuhash_sum_axis(cuhash_context *context, const cuhash_array *array, int axis,
                              cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array matrix = ch_prepare_matrix(&call, array, "array");
  ch_require(&call, axis == 0 || axis == 1, "axis: 0 or 1 expected, got %d", axis);
  ch_check_no_overlap(&call, out, &matrix);
  if (axis == 0) {
    cuhash_array sums = ch_sum_columns(&call, &matrix);
    ch_publish_result(&call, out, &sums);
  } else {
    cuhash_array sums = ch_prepare_result(
        &call, out, ch_make_vector_shape(get_sum_dtype(matrix.dtype), matrix.shape[0]));
    sum_rows(&call, &sums, matrix);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_bounds(cuhash_context *context, const cuhash_array *array, cuhash_number *min,
                            cuhash_number *max, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array values = ch_prepare_operand(&call, array, "array");
  ch_require(&call, min && max, "min and max must not be NULL");
  ch_require(&call, ch_get_row_count(&values), "array: at least one row expected, got %s",
             cuhash_describe(&values).text);
  bool is_float = ch_is_float(values.dtype);
  int64_t column_count = ch_get_row_width(&values);
  bool are_keys = values.dtype == CUHASH_I32 && values.rank == 2 && column_count &&
                  column_count <= CUHASH_MAX_DIMS;
  if (ch_is_ok(&call) && are_keys && context->device == CUHASH_CPU) {
    CH_DISPATCH(&call, ch_find_key_bounds, &values, min, max);
    return ch_end_call(&call);
  }
  const ch_partial_result *partials =
      column_count
          ? reduce_lines(&call, &values,
                         is_float ? CH_REDUCE_FLOAT_BOUNDS : CH_REDUCE_INTEGER_BOUNDS, column_count)
          : nullptr;
  for (int64_t c = 0; partials && c < column_count; c++) {
    min[c] = partials[c].a;
    max[c] = partials[c].b;
    if (is_float && min[c].real > max[c].real) min[c].real = max[c].real = NAN;
    if (values.dtype == CUHASH_U64) {
      min[c].integer ^= INT64_MIN;
      max[c].integer ^= INT64_MIN;
    }
  }
  return ch_end_call(&call);
}
