// Mesh operations with base 0, and the arguments that only C can pass.
#include "check.h"

static cuhash_array make_host_triples(int32_t *values, int64_t count) {
  cuhash_array array = {values, CUHASH_I32, CUHASH_CPU, 2, {count, 3}, NULL};
  return array;
}

static void test_voxel_round_trip(cuhash_context *context) {
  cuhash_array cell = make_host_triples((int32_t[]){0, 0, 0}, 1);
  cuhash_array vertices = {0}, faces = {0}, rows = {0}, cells = {0};
  cuhash_grid grid = {{(double[]){0.25}, 1}, {NULL, 0}};
  CHECK_OK(cuhash_extract_faces(context, &cell, 0, &vertices, &faces, &rows, &error));
  CHECK(array_equals(context, &rows, (int32_t[12]){0}, 12));
  CHECK_STATUS(CUHASH_INVALID, "faces: row 1 holds 0",
               cuhash_voxelize_mesh(context, &vertices, &faces, &grid, true, 1, &cells, &error));
  CHECK_STATUS(CUHASH_INVALID, "grid must not be NULL",
               cuhash_voxelize_mesh(context, &vertices, &faces, NULL, true, 0, &cells, &error));
  CHECK_STATUS(CUHASH_INVALID, "faces must not be NULL",
               cuhash_voxelize_mesh(context, &vertices, NULL, &grid, true, 0, &cells, &error));
  CHECK_OK(cuhash_voxelize_mesh(context, &vertices, &faces, &grid, true, 0, &cells, &error));
  CHECK(cells.shape[0] == 125);
  cuhash_release(&vertices);
  cuhash_release(&faces);
  cuhash_release(&rows);
  cuhash_release(&cells);
}

static void test_isosurface_of_one_cube(cuhash_context *context) {
  int32_t corners[24];
  for (int i = 0; i < 24; i++) corners[i] = i / 3 >> (2 - i % 3) & 1;
  cuhash_array coords = make_host_triples(corners, 8), vertices = {0}, faces = {0};
  cuhash_array values = make_host_vector((int32_t[]){-1, 1, 1, 1, 1, 1, 1, 1}, 8);
  CHECK_STATUS(CUHASH_INVALID, "values must not be NULL",
               cuhash_extract_isosurface(context, &coords, NULL, 0, 0, &vertices, &faces, &error));
  CHECK_STATUS(CUHASH_INVALID, "must not be NULL",
               cuhash_extract_isosurface(context, &coords, &values, 0, 0, &vertices, NULL, &error));
  CHECK_OK(cuhash_extract_isosurface(context, &coords, &values, 0, 0, &vertices, &faces, &error));
  CHECK(array_equals(context, &faces, (int32_t[]){0, 1, 2}, 3));
  cuhash_release(&vertices);
  cuhash_release(&faces);
}

static void test_memory_limit_is_checked_first(int device) {
  cuhash_context_options options = {.size = sizeof options, .memory_limit = (size_t)1 << 30};
  cuhash_context *context = NULL;
  CHECK_OK(cuhash_context_new(device, &options, &context, &error));
  cuhash_array vertices = make_host_triples((int32_t[]){0, 0, 0, 20000, 0, 0, 0, 20000, 0}, 3);
  cuhash_array faces = make_host_triples((int32_t[]){0, 1, 2}, 1), cells = {0};
  cuhash_grid grid = {{(double[]){1}, 1}, {NULL, 0}};
  CHECK_STATUS(CUHASH_OUT_OF_MEMORY, "out of memory",
               cuhash_voxelize_mesh(context, &vertices, &faces, &grid, false, 0, &cells, &error));
  CHECK(cuhash_memory_usage(context).peak < 1 << 20);
  cuhash_context_free(context);
}

int main(void) {
  for (int device = CUHASH_CPU; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    test_voxel_round_trip(context);
    test_isosurface_of_one_cube(context);
    test_memory_limit_is_checked_first(device);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }
  return 0;
}
