// Maps from C: the lookup view of an edited table, snapshots, and invalid arguments.
#include "check.h"
#include "cuhash_device.h"

static const cuhash_map_field fields[] = {{"hits", CUHASH_I32, 0}};
static const cuhash_map_options options = {.dims = 1, .fields = fields, .field_count = 1};

// The keys 5 and 9 have the slots 0 and 2, and slot 1 is free.
static cuhash_map *create_map(cuhash_context *context) {
  int32_t keys[] = {5, 7, 5, 9}, hits[] = {1, 2, 3, 4};
  cuhash_array coords = make_host_vector(keys, 4), values = make_host_vector(hits, 4);
  cuhash_map_update update = {&values, CUHASH_MAP_ADD};
  cuhash_map *map = NULL;
  bool found = false;
  CHECK_OK(cuhash_map_create(context, &options, &map, &error));
  CHECK_OK(cuhash_map_set_values(map, &coords, &update, &error));
  CHECK_OK(cuhash_map_erase_key(map, keys + 1, 1, &found, &error));
  CHECK(found);
  return map;
}

static void test_table_is_read_only(cuhash_context *context) {
  cuhash_map *map = create_map(context);
  cuhash_table *table = cuhash_map_get_table(map);
  int32_t keys[] = {9, 7};
  cuhash_array coords = make_host_vector(keys, 2);
  CHECK_STATUS(CUHASH_INVALID, "belongs to a map", cuhash_insert(table, &coords, &error));
  CHECK_STATUS(CUHASH_INVALID, "belongs to a map", cuhash_erase_keys(table, &coords, &error));
  cuhash_lookup view;
  CHECK_OK(cuhash_table_lookup(table, CUHASH_VERSION, &view, &error));
  if (cuhash_context_device(context) == CUHASH_CPU)
    CHECK(cuhash_lookup_find(&view, keys, 1) == 2 && cuhash_lookup_find(&view, keys + 1, 1) == -1);
  cuhash_map_free(map);
}

static void check_rejected(cuhash_context *context, const char *text, int32_t second_key,
                           int32_t second_slot, int32_t free_slot, int64_t value_count) {
  int32_t keys[] = {5, second_key}, slots[] = {0, second_slot};
  cuhash_map_snapshot snapshot = {make_host_vector(keys, 2),
                                  make_host_vector(slots, 2),
                                  make_host_vector(&free_slot, 1),
                                  {make_host_vector(keys, value_count)}};
  cuhash_map *map = NULL;
  CHECK_STATUS(CUHASH_INVALID, text,
               cuhash_map_restore(context, &options, &snapshot, &map, &error));
  CHECK(!map);
}

static void test_snapshots(cuhash_context *context) {
  cuhash_map *map = create_map(context);
  cuhash_map_snapshot snapshot;
  CHECK_OK(cuhash_map_take_snapshot(map, &snapshot, &error));
  CHECK(array_equals(context, &snapshot.slots, (const int32_t[]){0, 2}, 2));
  CHECK(array_equals(context, &snapshot.free_slots, (const int32_t[]){1}, 1));
  CHECK(array_equals(context, snapshot.values, (const int32_t[]){4, 4}, 2));
  cuhash_map_release_snapshot(&snapshot);
  cuhash_map_free(map);
  check_rejected(context, "a key is repeated", 5, 2, 1, 2);
  check_rejected(context, "must ascend below 3", 9, 3, 1, 2);
  check_rejected(context, "free_slots: entry 1 is 2", 9, 2, 2, 2);
  check_rejected(context, "free_slots: entry 1 is -1", 9, 2, -1, 2);
  check_rejected(context, "hits: i32 [2] expected", 9, 2, 1, 1);
}

static void test_null_handles(void) {
  int32_t key = 0;
  cuhash_array coords = make_host_vector(&key, 1);
  cuhash_number value = {0};
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_erase_keys(NULL, &coords, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_map_set_values(NULL, &coords, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_map_set_value(NULL, 0, &key, 1, &value, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_map_erase_keys(NULL, &coords, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_map_get_items(NULL, 0, NULL, NULL, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_map_save(NULL, "unused", &error));
}

int main(void) {
  test_null_handles();
  for (int i = 0; i <= (cuhash_gpu_count() > 0); i++) {
    cuhash_context *context = create_context(i ? cuhash_gpu_device(0) : CUHASH_CPU);
    test_table_is_read_only(context);
    test_snapshots(context);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }
  return 0;
}
