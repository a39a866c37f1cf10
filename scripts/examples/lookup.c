// Builds a table of four keys and queries three, on a GPU if there is one.
#include <cuhash.h>
#include <stdio.h>

int main(void) {
  int32_t keys[4][3] = {{0, 0, 0}, {5, -2, 7}, {0, 0, 0}, {1, 0, 0}};
  int32_t query_keys[3][3] = {{1, 0, 0}, {9, 9, 9}, {0, 0, 0}}, rows[3];
  cuhash_array coords = {keys, CUHASH_I32, CUHASH_CPU, 2, {4, 3}, NULL};
  cuhash_array queries = {query_keys, CUHASH_I32, CUHASH_CPU, 2, {3, 3}, NULL};
  cuhash_array host_rows = {rows, CUHASH_I32, CUHASH_CPU, 1, {3}, NULL};
  cuhash_array result = {0};  // zeroed, so the library allocates it on the table's device

  int device = cuhash_gpu_device(0);
  cuhash_context *context = NULL;
  cuhash_table *table = NULL;
  cuhash_error error;
  bool failed = cuhash_context_new(device, NULL, &context, &error) ||
                cuhash_build(context, &coords, false, &table, &error) ||
                cuhash_query(table, &queries, 0, &result, &error) ||
                cuhash_copy(context, &result, &host_rows, &error);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
  } else {
    printf("rows %d %d %d\n", rows[0], rows[1], rows[2]);
  }
  cuhash_release(&result);
  cuhash_table_free(table);
  cuhash_context_free(context);
  return failed;
}
