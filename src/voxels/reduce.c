// Reduces the values of each group's rows to one row.
#include "kernels/voxels/groups.h"
#include "src/voxels/voxels.h"

static ch_reduce_op choose_operator(cuhash_reduction op, cuhash_dtype dtype) {
  bool is_float = ch_is_float(dtype);
  if (op == CUHASH_MIN) return is_float ? CH_FLOAT_MIN : CH_INTEGER_MIN;
  if (op == CUHASH_MAX) return is_float ? CH_FLOAT_MAX : CH_INTEGER_MAX;
  if (is_float || op == CUHASH_MEAN) return CH_FLOAT_SUM;
  return ch_is_64_bit_integer(dtype) ? CH_LOW_SUM : CH_INTEGER_SUM;
}

static cuhash_dtype get_result_dtype(ch_reduce_op merge, cuhash_dtype dtype) {
  if (merge == CH_FLOAT_SUM) return CUHASH_F64;
  return merge == CH_INTEGER_SUM || merge == CH_LOW_SUM ? CUHASH_I64 : dtype;
}

static cuhash_number *compute_totals(ch_call *call, ch_reduce_job job, ch_reduce_op merge,
                                     void *totals) {
  job.merge = merge;
  job.totals = totals
                   ? totals
                   : ch_allocate_scratch(call, job.group_count * job.width, sizeof(cuhash_number));
  const cuhash_storage *mark = call->scratch;
  CH_DISPATCH(call, ch_reduce_groups, &job);
  ch_rewind_scratch(call, mark);
  return job.totals;
}

static void reduce_values(ch_call *call, ch_reduce_job job, const cuhash_array *result,
                          const int32_t *counts) {
  bool in_place = cuhash_dtype_size(result->dtype) == sizeof(cuhash_number);
  ch_finish_totals_job finish = {
      .output = ch_get_elements(result),
      .totals = compute_totals(call, job, job.merge, in_place ? result->data : nullptr),
      .counts = counts,
      .width = job.width,
      .merge = job.merge,
      .error_index = ch_create_error_index(call)};
  if (job.merge == CH_LOW_SUM) finish.high_totals = compute_totals(call, job, CH_HIGH_SUM, nullptr);
  CH_LAUNCH(call, finish_totals, finish, cuhash_elements(result));
  int64_t error_index = finish.high_totals ? ch_read_error_index(call, finish.error_index) : -1;
  ch_require(call, error_index < 0, "i64 overflow in the sum of group %" PRId64,
             error_index / job.width + 1);
}

static cuhash_array check_i32_vector(ch_call *call, const cuhash_array *array, const char *name) {
  cuhash_array list = ch_prepare_operand(call, array, name);
  ch_require(call, list.dtype == CUHASH_I32 && list.rank == 1 && list.shape[0] <= CUHASH_MAX_ROWS,
             "%s: a list of i32 expected, got %s", name, cuhash_describe(&list).text);
  return list;
}

cuhash_status cuhash_reduce(cuhash_context *context, const cuhash_groups *groups, int base,
                            const cuhash_array *values, cuhash_reduction op, cuhash_array *out,
                            cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_check_base(&call, base);
  ch_require(&call, (unsigned)op <= CUHASH_FIRST, "op must be a cuhash_reduction, got %d", (int)op);
  if (!ch_require(&call, groups, "groups must not be NULL")) return ch_end_call(&call);
  cuhash_array labels = check_i32_vector(&call, &groups->inverse, "inverse");
  cuhash_array counts = check_i32_vector(&call, &groups->counts, "counts");
  cuhash_array input = ch_prepare_operand(&call, values, "values");
  ch_require(&call, input.rank >= 1 && ch_get_row_count(&input) == ch_get_row_count(&labels),
             "values: one row for each of %" PRId64 " expected, got %s", ch_get_row_count(&labels),
             cuhash_describe(&input).text);
  ch_require(&call, ch_get_row_count(&counts) <= ch_get_row_count(&labels),
             "groups: counts has %" PRId64 " entries, more than the %" PRId64 " of inverse",
             ch_get_row_count(&counts), ch_get_row_count(&labels));
  ch_check_no_overlap(&call, out, &input);
  if (op == CUHASH_FIRST) {
    ch_run_step(&call, cuhash_gather(context, &input, &groups->first, base, nullptr, out, error));
    return ch_end_call(&call);
  }
  ch_reduce_job job = {nullptr,
                       ch_get_elements(&input),
                       labels.data,
                       ch_get_row_count(&input),
                       ch_get_row_width(&input),
                       ch_get_row_count(&counts),
                       base,
                       choose_operator(op, input.dtype)};
  cuhash_array result =
      ch_prepare_result(&call, out,
                        ch_replace_dtype(cuhash_slice(&input, 0, job.group_count),
                                         get_result_dtype(job.merge, input.dtype)));
  if (cuhash_elements(&result))
    reduce_values(&call, job, &result, op == CUHASH_MEAN ? counts.data : nullptr);
  return ch_end_call(&call);
}
