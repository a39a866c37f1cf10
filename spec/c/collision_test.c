// Adversarial keys that collide under the default seed, generated with the table's own hash.
#include "check.h"
#include "cuhash_device.h"

enum { KEY_COUNT = 200000, CANDIDATE_COUNT = 1 << 19 };

// Inserts distinct keys into a map in place, which must also change the seed.
static void check_edit_reseeds(cuhash_context *context, const cuhash_array *coords) {
  cuhash_map_options options = {.dims = (int)coords->shape[1]};
  cuhash_map *map = NULL;
  cuhash_array slots = {0};
  cuhash_verdict verdict;
  cuhash_lookup view;
  CHECK_OK(cuhash_map_create(context, &options, &map, &error));
  CHECK_OK(cuhash_map_set_values(map, coords, NULL, &error));
  CHECK_OK(cuhash_table_lookup(cuhash_map_get_table(map), CUHASH_VERSION, &view, &error));
  CHECK_OK(cuhash_query(cuhash_map_get_table(map), coords, 0, &slots, &error));
  CHECK_OK(cuhash_check(context, coords, coords, &slots, 0, &verdict, &error));
  CHECK(view.codec.seed != CH_DEFAULT_SEED && verdict.query == -1);
  cuhash_release(&slots);
  cuhash_map_free(map);
}

// Builds the keys on every device, and checks each row and that the seed had to change.
static void check_build_reseeds(int32_t *keys, int64_t count, int dims) {
  cuhash_array coords = {keys, CUHASH_I32, CUHASH_CPU, 2, {count, dims}, NULL};
  for (int device = CUHASH_CPU; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    cuhash_table *table = NULL;
    cuhash_array rows = {0};
    cuhash_verdict verdict;
    cuhash_lookup view;
    CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
    CHECK_OK(cuhash_table_lookup(table, CUHASH_VERSION, &view, &error));
    CHECK(view.codec.seed != CH_DEFAULT_SEED);
    CHECK_OK(cuhash_query(table, &coords, 0, &rows, &error));
    CHECK_OK(cuhash_check(context, &coords, &coords, &rows, 0, &verdict, &error));
    CHECK(verdict.query == -1);
    if (device == CUHASH_CPU) CHECK(cuhash_lookup_find(&view, keys + dims, dims) == 1);
    cuhash_array first_keys = cuhash_slice(&coords, 0, count < 5000 ? count : 5000);
    check_edit_reseeds(context, &first_keys);
    cuhash_release(&rows);
    cuhash_table_free(table);
    cuhash_context_free(context);
  }
}

// In two dimensions every hash belongs to some brick. `step` spreads hashes over one region's
// homes, or over regions with one home.
static void test_region_overflow(uint64_t step) {
  static int32_t keys[KEY_COUNT][2];
  cuhash_context *context = create_context(CUHASH_CPU);
  cuhash_array single_key = {keys, CUHASH_I32, CUHASH_CPU, 2, {1, 2}, NULL};
  cuhash_table *table = NULL;
  cuhash_lookup view;
  CHECK_OK(cuhash_build(context, &single_key, false, &table, &error));
  CHECK_OK(cuhash_table_lookup(table, CUHASH_VERSION, &view, &error));
  for (uint64_t i = 0; i < KEY_COUNT; i++) {
    ch_unpack_key(keys[i], &view.codec, (ch_key_format){2, false}, ch_unhash(&view.codec, i * step),
                  0);
  }
  cuhash_table_free(table);
  cuhash_context_free(context);
  check_build_reseeds(keys[0], KEY_COUNT, 2);
}

typedef struct candidate {
  uint64_t hash;
  int32_t x, y;
} candidate;

static int compare_hashes(const void *a, const void *b) {
  uint64_t first = ((const candidate *)a)->hash, second = ((const candidate *)b)->hash;
  return (first > second) - (first < second);
}

// Two bricks whose hashes after two axes differ only in low bits, which the third axis cancels.
static void test_wide_code_collision(void) {
  static candidate candidates[CANDIDATE_COUNT];
  ch_codec codec = {CH_DEFAULT_SEED, 3, true};
  ch_key_format format = {3, true};
  for (int32_t i = 0; i < CANDIDATE_COUNT; i++) {
    ch_hash hash = ch_add_to_hash(&codec, format, ch_split_hash(codec.seed), 0, i * 2001);
    candidates[i] =
        (candidate){ch_join_hash(ch_add_to_hash(&codec, format, hash, 1, i)), i * 2001, i};
  }
  qsort(candidates, CANDIDATE_COUNT, sizeof *candidates, compare_hashes);
  const candidate *a = candidates;
  while ((a[0].hash ^ a[1].hash) >> 29) CHECK(++a < candidates + CANDIDATE_COUNT - 1);
  int32_t keys[][3] = {{2 * a[0].x, 4 * a[0].y, 0},
                       {2 * a[1].x, 4 * a[1].y, 4 * (int32_t)(a[0].hash ^ a[1].hash)},
                       {INT32_MIN, INT32_MIN, INT32_MIN}};
  CHECK(ch_encode_key(&codec, format, keys[0]) == ch_encode_key(&codec, format, keys[1]));
  check_build_reseeds(keys[0], 3, 3);
}

// A lattice with a power-of-two spacing on each axis must not need another seed.
static void test_lattices_keep_default_seed(void) {
  enum { SIDE = 32, LATTICE_SIZE = SIDE * SIDE * SIDE, MAX_SHIFT = 15 };
  static int32_t keys[LATTICE_SIZE][3];
  cuhash_context *context = create_context(CUHASH_CPU);
  cuhash_array coords = {keys, CUHASH_I32, CUHASH_CPU, 2, {LATTICE_SIZE, 3}, NULL};
  for (int x_shift = 0; x_shift <= MAX_SHIFT; x_shift += 3) {
    for (int y_shift = 0; y_shift <= MAX_SHIFT; y_shift += 3) {
      for (int z_shift = 0; z_shift <= MAX_SHIFT; z_shift += 3) {
        for (int32_t i = 0; i < LATTICE_SIZE; i++) {
          keys[i][0] = i / (SIDE * SIDE) << x_shift;
          keys[i][1] = i / SIDE % SIDE << y_shift;
          keys[i][2] = i % SIDE << z_shift;
        }
        cuhash_table *table = NULL;
        cuhash_lookup view;
        CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
        CHECK_OK(cuhash_table_lookup(table, CUHASH_VERSION, &view, &error));
        CHECK(view.codec.seed == CH_DEFAULT_SEED);
        cuhash_table_free(table);
      }
    }
  }
  cuhash_context_free(context);
}

int main(void) {
  test_lattices_keep_default_seed();
  test_region_overflow(1 << 5);
  test_region_overflow(UINT32_MAX / KEY_COUNT / 4);
  test_region_overflow(UINT64_MAX / KEY_COUNT >> 32 << 32);
  test_wide_code_collision();
  return 0;
}
