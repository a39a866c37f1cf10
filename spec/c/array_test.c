// Array operations with a caller's `out`, and the arguments that only C can pass.
#include "check.h"

static cuhash_array allocate_vector(cuhash_context *context, cuhash_dtype dtype, int64_t count) {
  cuhash_array array = {NULL, dtype, CUHASH_CPU, 1, {count}, NULL};
  CHECK_OK(cuhash_allocate(context, &array, &error));
  return array;
}

static bool has_values(cuhash_context *context, const cuhash_array *array, int32_t *expected) {
  cuhash_array expected_array = make_host_vector(expected, array->shape[0]);
  bool is_equal = false;
  CHECK_OK(cuhash_equals(context, array, &expected_array, &is_equal, &error));
  return is_equal;
}

static void test_results_are_written_to_out(cuhash_context *context) {
  cuhash_array values = make_host_vector((int32_t[]){9, -4}, 2);
  cuhash_array matrix = {(int32_t[]){1, 2, 3, 4}, CUHASH_I32, CUHASH_CPU, 2, {2, 2}, NULL};
  cuhash_array mask = allocate_vector(context, CUHASH_U8, 2);
  cuhash_array integers = allocate_vector(context, CUHASH_I32, 2);
  cuhash_array sums = allocate_vector(context, CUHASH_I64, 2);
  cuhash_array floats = allocate_vector(context, CUHASH_F64, 2);
  CHECK_OK(cuhash_abs(context, &values, &integers, &error));
  CHECK_OK(cuhash_sqrt(context, &integers, &floats, &error));
  CHECK(has_values(context, &floats, (int32_t[]){3, 2}));
  CHECK_OK(cuhash_arange(context, 0, &mask, &error));
  CHECK_OK(cuhash_where(context, &mask, &values, &mask, &integers, &error));
  CHECK(has_values(context, &integers, (int32_t[]){0, -4}));
  CHECK_OK(cuhash_argsort(context, &floats, 0, &integers, &error));
  CHECK(has_values(context, &integers, (int32_t[]){1, 0}));
  CHECK_OK(cuhash_sum_axis(context, &matrix, 0, &sums, &error));
  CHECK(has_values(context, &sums, (int32_t[]){4, 6}));
  CHECK_OK(cuhash_sum_axis(context, &matrix, 1, &sums, &error));
  CHECK(has_values(context, &sums, (int32_t[]){3, 7}));
  CHECK_OK(cuhash_matmul(context, &matrix, &values, false, &floats, &error));
  CHECK(has_values(context, &floats, (int32_t[]){1, 11}));
  CHECK_OK(cuhash_matmul(context, &matrix, &values, true, &floats, &error));
  CHECK(has_values(context, &floats, (int32_t[]){-3, 2}));
  cuhash_release(&mask);
  cuhash_release(&integers);
  cuhash_release(&sums);
  cuhash_release(&floats);
}

static void test_invalid_arguments_are_rejected(cuhash_context *context) {
  cuhash_array values = make_host_vector((int32_t[]){9, -4}, 2), out = {0};
  cuhash_array array = allocate_vector(context, CUHASH_I32, 2);
  CHECK_STATUS(CUHASH_INVALID, "overlap", cuhash_abs(context, &array, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "overlap", cuhash_argsort(context, &array, 0, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "overlap", cuhash_sum_axis(context, &array, 1, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "overlap",
               cuhash_where(context, &values, &values, &array, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "overlap",
               cuhash_matmul(context, &values, &array, true, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "out: f64 [2]", cuhash_sqrt(context, &values, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "base: 0 or 1", cuhash_arange(context, 2, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "base: 0 or 1", cuhash_argsort(context, &values, 2, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "axis: 0 or 1", cuhash_sum_axis(context, &values, 2, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "right must not be NULL",
               cuhash_matmul(context, &values, NULL, false, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "out must not be NULL",
               cuhash_sum_axis(context, &values, 0, NULL, &error));
  values.shape[0] = (int64_t)CUHASH_MAX_ROWS + 1;
  CHECK_STATUS(CUHASH_INVALID, "at most 2147483647 rows",
               cuhash_argsort(context, &values, 0, &out, &error));
  CHECK(!out.data);
  cuhash_release(&array);
}

int main(void) {
  for (int device = CUHASH_CPU; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    test_results_are_written_to_out(context);
    test_invalid_arguments_are_rejected(context);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }
  return 0;
}
