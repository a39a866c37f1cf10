// Threads that cast rays at one table, and so race to build and to extend its coarser tables.
#include <math.h>
#include <pthread.h>

#include "check.h"

enum { THREAD_COUNT = 4, KEY_COUNT = 2000, RAY_COUNT = 50 };

static int32_t keys[KEY_COUNT][2], expected_rows[RAY_COUNT];

static cuhash_array make_key_matrix(int32_t (*rows)[2], int64_t row_count) {
  cuhash_array matrix = make_host_vector(rows[0], row_count);
  matrix.rank = 2;
  matrix.shape[1] = 2;
  return matrix;
}

// Ray i runs along y = i.
static void *cast_rays(void *table) {
  int32_t origin_values[RAY_COUNT][2], direction_values[RAY_COUNT][2];
  for (int i = 0; i < RAY_COUNT; i++) {
    origin_values[i][0] = direction_values[i][1] = 0;
    origin_values[i][1] = i;
    direction_values[i][0] = 1;
  }
  cuhash_array origins = make_key_matrix(origin_values, RAY_COUNT),
               directions = make_key_matrix(direction_values, RAY_COUNT);
  cuhash_array rows = {0}, distances = {0}, normals = {0};
  CHECK_OK(cuhash_cast_rays(table, &origins, &directions, INFINITY, 0, &rows, &distances, &normals,
                            &error));
  CHECK(array_equals(cuhash_table_context(table), &rows, expected_rows, RAY_COUNT));
  cuhash_release(&rows);
  cuhash_release(&distances);
  cuhash_release(&normals);
  return NULL;
}

static void check_rays_on_threads(cuhash_table *table, int32_t first_row) {
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < RAY_COUNT; i++) expected_rows[i] = first_row + i;
  for (int i = 0; i < THREAD_COUNT; i++)
    CHECK(pthread_create(threads + i, NULL, cast_rays, table) == 0);
  for (int i = 0; i < THREAD_COUNT; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(void) {
  int32_t nearer_keys[RAY_COUNT][2];
  for (int i = 0; i < KEY_COUNT; i++) {
    keys[i][0] = 1000000 + 300 * i;
    keys[i][1] = i;
  }
  for (int i = 0; i < RAY_COUNT; i++) {
    nearer_keys[i][0] = 5000 + 300 * i;
    nearer_keys[i][1] = i;
  }
  for (int device = CUHASH_CPU; device <= (cuhash_gpu_count() > 0); device++) {
    cuhash_context *context = create_context(device);
    cuhash_array coords = make_key_matrix(keys, KEY_COUNT),
                 batch = make_key_matrix(nearer_keys, RAY_COUNT);
    cuhash_table *table = NULL;
    CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
    check_rays_on_threads(table, 0);
    CHECK_OK(cuhash_insert(table, &batch, &error));
    check_rays_on_threads(table, KEY_COUNT);
    cuhash_table_free(table);
    cuhash_context_free(context);
  }
  return 0;
}
