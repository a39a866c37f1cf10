// The C interface on every device, with the caller's memory and the library's.
#include <math.h>

#include "check.h"

static void test_build_insert_and_query(cuhash_context *context) {
  int32_t keys[] = {7, 9, 7}, query_keys[] = {9, 8, 7}, row = 0;
  cuhash_array coords = make_host_vector(keys, 3), queries = make_host_vector(query_keys, 3),
               result = {0};
  cuhash_table *table = NULL;
  CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  CHECK_OK(cuhash_query(table, &queries, 0, &result, &error));
  CHECK(result.device == cuhash_context_device(context));
  CHECK(array_equals(context, &result, (int32_t[]){1, -1, 0}, 3));

  void *memory = result.data;
  CHECK_OK(cuhash_insert(table, &queries, &error));
  CHECK_OK(cuhash_query(table, &queries, 1, &result, &error));
  CHECK(result.data == memory && array_equals(context, &result, (int32_t[]){2, 5, 1}, 3));
  CHECK_OK(cuhash_find(table, query_keys + 1, 1, &row, &error));
  CHECK(row == 4);

  cuhash_verdict verdict;
  CHECK_OK(cuhash_check(context, &coords, &queries, &result, 1, &verdict, &error));
  CHECK(verdict.query == 1 && verdict.expected == 0 && verdict.given == 5);
  cuhash_release(&result);
  cuhash_table_free(table);
}

static void test_voxels_with_base_zero(cuhash_context *context) {
  double points[] = {4.5, NAN, 6.5, 4.6}, size = 1;
  cuhash_array input = {points, CUHASH_F64, CUHASH_CPU, 1, {4}, NULL}, labels = {0}, maxima = {0};
  cuhash_groups groups;
  CHECK_OK(cuhash_voxelize(context, &input, &(cuhash_grid){{&size, 1}}, NULL, 0, &groups, &error));
  CHECK(array_equals(context, &groups.inverse, (int32_t[]){0, -1, 1, 0}, 4) && groups.dropped == 1);
  CHECK(array_equals(context, &groups.first, (int32_t[]){0, 2}, 2));
  cuhash_array values = make_host_vector((int32_t[]){1, 2, 3, 4}, 4);
  CHECK_OK(cuhash_reduce(context, &groups, 0, &values, CUHASH_MAX, &maxima, &error));
  CHECK(array_equals(context, &maxima, (int32_t[]){4, 3}, 2));
  int64_t count = 0;
  CHECK_OK(
      cuhash_components(context, &groups.coords, CUHASH_FACE, false, 0, &labels, &count, &error));
  CHECK(count == 2 && array_equals(context, &labels, (int32_t[]){0, 1}, 2));
  cuhash_release(&labels);
  cuhash_release(&maxima);
  cuhash_groups_release(&groups);
}

static void test_row_count_limit(cuhash_context *context) {
  cuhash_array coords = make_host_vector((int32_t[]){5, 6}, 2), result = {0};
  cuhash_array rows = make_host_vector((int32_t[]){3, CUHASH_MAX_ROWS - 2}, 2);
  cuhash_array extra_key = make_host_vector((int32_t[]){7}, 1);
  cuhash_table *table = NULL;
  CHECK_STATUS(CUHASH_INVALID, "entry 2",
               cuhash_restore(context, &coords, &rows, 9, false, &table, &error));
  CHECK_OK(cuhash_restore(context, &coords, &rows, CUHASH_MAX_ROWS - 1, false, &table, &error));
  CHECK_STATUS(CUHASH_INVALID, "at most 2147483647 rows", cuhash_insert(table, &coords, &error));
  CHECK_OK(cuhash_query(table, &coords, 1, &result, &error));
  CHECK(array_equals(context, &result, (int32_t[]){4, CUHASH_MAX_ROWS - 1}, 2));
  CHECK_OK(cuhash_insert(table, &extra_key, &error));
  CHECK_STATUS(CUHASH_INVALID, "at most 2147483647 rows", cuhash_insert(table, &extra_key, &error));
  cuhash_release(&result);
  cuhash_table_free(table);
}

static void test_invalid_arguments_are_rejected(cuhash_context *context) {
  int32_t values[4] = {0};
  cuhash_array valid = make_host_vector(values, 2), invalid = valid, out = {0};
  cuhash_table *table = NULL;
  CHECK(cuhash_build(NULL, &valid, false, &table, NULL) == CUHASH_INVALID);
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_query(NULL, &valid, 0, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "coords", cuhash_build(context, NULL, false, &table, &error));
  invalid.shape[0] = (int64_t)CUHASH_MAX_ROWS + 1;
  CHECK_STATUS(CUHASH_INVALID, "at most 2147483647 rows",
               cuhash_build(context, &invalid, false, &table, &error));
  invalid.shape[0] = -1;
  CHECK_STATUS(CUHASH_INVALID, "negative", cuhash_build(context, &invalid, false, &table, &error));
  invalid = make_host_vector((int32_t *)((char *)values + 1), 2);
  CHECK_STATUS(CUHASH_INVALID, "aligned", cuhash_build(context, &invalid, false, &table, &error));
  invalid = valid;
  invalid.device = CUHASH_CUDA(40);
  CHECK_STATUS(CUHASH_INVALID, "without an owner",
               cuhash_build(context, &invalid, false, &table, &error));
  CHECK(!table && !out.data);
}

static void test_handles_outlive_context(int device) {
  cuhash_context *context = create_context(device), *other = create_context(CUHASH_CPU);
  cuhash_array coords = make_host_vector((int32_t[]){7, 9}, 2), result = {0};
  cuhash_table *table = NULL;
  CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  cuhash_context_free(context);
  CHECK_OK(cuhash_query(table, &coords, 0, &result, &error));
  cuhash_table_free(table);
  CHECK(array_equals(other, &result, (int32_t[]){0, 1}, 2));
  cuhash_context_free(other);
  cuhash_release(&result);
}

int main(void) {
  for (int device = CUHASH_CPU; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    test_build_insert_and_query(context);
    test_voxels_with_base_zero(context);
    test_row_count_limit(context);
    test_invalid_arguments_are_rejected(context);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
    test_handles_outlive_context(device);
  }
  cuhash_context *missing = NULL;
  CHECK_STATUS(CUHASH_NO_DEVICE, "cuda:40",
               cuhash_context_new(CUHASH_CUDA(40), NULL, &missing, &error));
  return 0;
}
