// Point search from C: base 0, results in the caller's memory, and invalid arguments.
#include <math.h>

#include "check.h"

static float coordinates[] = {0, 0, 4, 0, 5, 0, NAN, 0, 20, 0};
static const cuhash_array points = {coordinates, CUHASH_F32, CUHASH_CPU, 2, {5, 2}, NULL};

// The rows are not aligned for a GPU's vector stores.
static void test_unaligned_result(cuhash_context *context, const cuhash_tree *tree) {
  cuhash_array memory = {NULL, CUHASH_I32, 0, 1, {9}, NULL}, distances = {0};
  CHECK_OK(cuhash_allocate(context, &memory, &error));
  cuhash_array query = cuhash_slice(&points, 2, 1);
  cuhash_array rows = {(int32_t *)memory.data + 1, CUHASH_I32, memory.device, 2, {1, 8}, NULL};
  CHECK_OK(cuhash_find_nearest(tree, &query, NULL, 8, INFINITY, 0, &rows, &distances, &error));
  CHECK(array_equals(context, &rows, (int32_t[]){2, 1, 0, 4, -1, -1, -1, -1}, 8));
  cuhash_release(&distances);
  cuhash_release(&memory);
}

static void test_invalid_arguments(cuhash_context *context, const cuhash_tree *tree) {
  cuhash_array out = {0}, other = {0}, overlapping = make_host_vector((int32_t *)coordinates, 5);
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_build_tree(context, &points, NULL, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_count_within(NULL, NULL, NULL, 1, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "k: 1 to",
               cuhash_find_nearest(tree, NULL, NULL, 0, 1, 0, &out, &other, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL",
               cuhash_find_within(tree, NULL, NULL, 1, 0, &out, NULL, &other, &error));
  CHECK_STATUS(CUHASH_INVALID, "overlap",
               cuhash_count_within(tree, &points, NULL, 1, &overlapping, &error));
  CHECK_STATUS(CUHASH_INVALID, "count",
               cuhash_cluster_points(context, &points, 1, 1, 0, &out, NULL, &error));
  CHECK(!out.data && !other.data && cuhash_tree_get_info(NULL).rows == 0);
}

static void test_zero_based_labels(cuhash_context *context) {
  cuhash_array labels = {0};
  int64_t count = 0;
  CHECK_OK(cuhash_cluster_points(context, &points, 1, 1, 0, &labels, &count, &error));
  CHECK(count == 3 && array_equals(context, &labels, (int32_t[]){0, 1, 1, -1, 2}, 5));
  cuhash_release(&labels);
}

int main(void) {
  for (int device = 0; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    cuhash_tree *tree = NULL;
    CHECK_OK(cuhash_build_tree(context, &points, NULL, &tree, &error));
    test_unaligned_result(context, tree);
    test_invalid_arguments(context, tree);
    test_zero_based_labels(context);
    cuhash_tree_free(tree);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }
  return 0;
}
