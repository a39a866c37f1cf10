// Selects columns, and concatenates arrays by rows or by columns.
#include <stdckdint.h>

#include "kernels/array/columns.h"
#include "src/array/array.h"

static bool check_vector_or_matrix(ch_call *call, const cuhash_array *array, const char *name) {
  return ch_require(call, array->rank == 1 || array->rank == 2, "%s: N or N x C expected, got %s",
                    name, cuhash_describe(array).text);
}

static ch_copy_columns_job make_copy_job(const cuhash_array *output, int64_t first) {
  int unit_size = (int)cuhash_dtype_size(output->dtype);
  return (ch_copy_columns_job){.output = (char *)output->data + first * unit_size,
                               .output_width = ch_get_row_width(output),
                               .unit_size = unit_size};
}

static ch_strided_column get_column(const cuhash_array *array, int64_t column) {
  size_t offset = (size_t)column * cuhash_dtype_size(array->dtype);
  return (ch_strided_column){(const char *)array->data + offset, ch_get_row_width(array)};
}

// Adds `count` columns of `input`: those in `column_indices`, in host memory, or else the first.
// More than CH_MAX_COLUMN_SOURCES need an empty job.
static void add_columns(ch_call *call, ch_copy_columns_job *job, const cuhash_array *input,
                        const int64_t *column_indices, int64_t count) {
  if (count > CH_MAX_COLUMN_SOURCES) {
    job->input[0] = get_column(input, 0);
    job->column_indices = column_indices ? ch_upload_bytes(call, column_indices,
                                                           (size_t)count * sizeof *column_indices)
                                         : nullptr;
  } else {
    for (int64_t c = 0; c < count; c++)
      job->input[job->width + c] = get_column(input, column_indices ? column_indices[c] : c);
  }
  job->width += count;
}

static void copy_columns(ch_call *call, ch_copy_columns_job job, int64_t row_count) {
  CH_LAUNCH(call, copy_columns, job,
            row_count * (job.width > CH_MAX_COLUMN_SOURCES ? job.width : 1));
}

cuhash_status cuhash_columns(cuhash_context *context, const cuhash_array *array,
                             const int64_t *columns, int64_t count, cuhash_array *out,
                             cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, array, "array");
  check_vector_or_matrix(&call, &input, "array");
  ch_check_no_overlap(&call, out, &input);
  if (!ch_require(&call, count >= 0 && (columns || !count),
                  "columns: a list expected, got %s with count %" PRId64,
                  columns ? "a pointer" : "NULL", count))
    return ch_end_call(&call);
  for (int64_t i = 0; ch_is_ok(&call) && i < count; i++) {
    ch_require(&call, columns[i] >= 0 && columns[i] < ch_get_row_width(&input),
               "columns: entry %" PRId64 " is %" PRId64 ", but there are %" PRId64 " columns",
               i + 1, columns[i], ch_get_row_width(&input));
  }
  cuhash_array output = ch_prepare_result(
      &call, out, ch_make_matrix_shape(input.dtype, ch_get_row_count(&input), count));
  if (cuhash_elements(&output)) {
    ch_copy_columns_job job = make_copy_job(&output, 0);
    add_columns(&call, &job, &input, columns, count);
    copy_columns(&call, job, ch_get_row_count(&output));
  }
  return ch_end_call(&call);
}

void ch_write_columns(ch_call *call, const cuhash_array *output, int64_t first,
                      const cuhash_array *input) {
  if (!ch_is_ok(call) || !cuhash_elements(input)) return;
  ch_copy_columns_job job = make_copy_job(output, first);
  add_columns(call, &job, input, nullptr, ch_get_row_width(input));
  copy_columns(call, job, ch_get_row_count(input));
}

// An empty list can be concatenated with rows of any shape.
static bool is_empty_list(const cuhash_array *array, int axis) {
  return axis == 0 && array->rank == 1 && array->shape[0] == 0;
}

// The size of `part` along `axis`, after checking its other axes against `shape`.
static int64_t get_extent(ch_call *call, const cuhash_array *part, const cuhash_array *shape,
                          int axis, int64_t index) {
  cuhash_array resized = cuhash_slice(part, 0, ch_get_row_count(shape));
  bool is_compatible = axis == 0 ? part->rank >= 1 && ch_has_same_shape(&resized, shape)
                                 : check_vector_or_matrix(call, part, "arrays") &&
                                       ch_get_row_count(part) == ch_get_row_count(shape);
  ch_require(call, is_compatible,
             "arrays: entry %" PRId64 " is %s, whose %s do not match the first's", index + 1,
             cuhash_describe(part).text, axis == 0 ? "columns" : "rows");
  return axis == 0 ? ch_get_row_count(part) : ch_get_row_width(part);
}

static cuhash_array get_joined_shape(ch_call *call, const cuhash_array *arrays, int64_t count,
                                     int axis) {
  cuhash_array shape = {};
  for (int64_t i = 0; i < count && ch_check_array(call, arrays + i, "arrays"); i++) {
    const cuhash_array *part = arrays + i;
    if (is_empty_list(part, axis)) continue;
    if (!shape.dtype) {
      shape = axis == 0 ? cuhash_slice(part, 0, 0)
                        : ch_make_matrix_shape(part->dtype, ch_get_row_count(part), 0);
    }
    if (part->dtype != shape.dtype) shape.dtype = ch_promote_dtypes(shape.dtype, part->dtype);
    int64_t extent = get_extent(call, part, &shape, axis, i);
    ch_require(call, !ckd_add(&shape.shape[axis], shape.shape[axis], extent),
               "arrays: the total size of axis %d overflows i64", axis);
  }
  return shape.dtype ? shape : arrays[0];
}

static void join_rows(ch_call *call, const cuhash_array *output, const cuhash_array *arrays,
                      int64_t count) {
  const cuhash_storage *mark = call->scratch;
  for (int64_t i = 0, offset = 0; i < count && ch_is_ok(call); i++) {
    cuhash_array part = ch_prepare_operand(call, arrays + i, "arrays");
    cuhash_array rows = cuhash_slice(output, offset, ch_get_row_count(&part));
    ch_convert_into(call, &rows, &part, "arrays");
    offset += ch_get_row_count(&part);
    ch_rewind_scratch(call, mark);
  }
}

// Narrow parts are copied together, because each copy passes over the whole result.
static void join_columns(ch_call *call, const cuhash_array *output, const cuhash_array *arrays,
                         int64_t count) {
  const cuhash_storage *mark = call->scratch;
  for (int64_t i = 0, offset = 0; i < count && ch_is_ok(call) && cuhash_elements(output);) {
    ch_copy_columns_job job = make_copy_job(output, offset);
    do {
      cuhash_array part = ch_prepare_operand(call, arrays + i, "arrays");
      part = ch_ensure_dtype(call, &part, output->dtype, "arrays");
      if (ch_is_ok(call)) add_columns(call, &job, &part, nullptr, ch_get_row_width(&part));
    } while (++i < count && job.width + ch_get_row_width(arrays + i) <= CH_MAX_COLUMN_SOURCES);
    copy_columns(call, job, ch_get_row_count(output));
    offset += job.width;
    ch_rewind_scratch(call, mark);
  }
}

cuhash_status cuhash_concat(cuhash_context *context, const cuhash_array *arrays, int64_t count,
                            int axis, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, axis == 0 || axis == 1, "axis: 0 or 1 expected, got %d", axis);
  if (!ch_require(&call, arrays && count >= 1, "arrays: at least one expected")) {
    return ch_end_call(&call);
  }
  cuhash_array output = ch_prepare_result(&call, out, get_joined_shape(&call, arrays, count, axis));
  for (int64_t i = 0; i < count && ch_is_ok(&call); i++)
    ch_check_no_overlap(&call, out, arrays + i);
  (axis == 0 ? join_rows : join_columns)(&call, &output, arrays, count);
  return ch_end_call(&call);
}
