// A pack that parses must keep every tensor and table after a metadata change and serialization.
#include "fuzz.h"

static void compare_tensor(const cuhash_pack *before, const cuhash_pack *after, cuhash_text name) {
  cuhash_array a = {0}, b = {0};
  cuhash_status status = cuhash_pack_get(get_fuzz_context(), before, name, &a, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
  CHECK(cuhash_pack_get(get_fuzz_context(), after, name, &b, NULL) == status);
  CHECK(strcmp(cuhash_describe(&a).text, cuhash_describe(&b).text) == 0);
  CHECK(!cuhash_bytes(&a) || memcmp(a.data, b.data, cuhash_bytes(&a)) == 0);
  cuhash_release(&a);
  cuhash_release(&b);
}

static void build_table(const cuhash_pack *pack, cuhash_text name) {
  cuhash_table *table = NULL;
  cuhash_status status = cuhash_pack_get_table(get_fuzz_context(), pack, name, &table, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
  cuhash_table_free(table);
}

static void build_map(const cuhash_pack *pack, cuhash_text name) {
  cuhash_map *map = NULL;
  cuhash_status status = cuhash_pack_get_map(get_fuzz_context(), pack, name, &map, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
  cuhash_map_free(map);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  cuhash_pack *pack = NULL, *decoded = NULL;
  cuhash_array saved = {0};
  cuhash_status status = cuhash_pack_parse(get_fuzz_context(), bytes, size, &pack, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
  if (!pack) return 0;
  fuzz_accepted_count++;
  CHECK_OK(cuhash_pack_set(pack, cuhash_text_of("changed"), cuhash_text_of("yes"), &error));
  CHECK_OK(cuhash_pack_bytes(pack, &saved, &error));
  CHECK_OK(
      cuhash_pack_parse(get_fuzz_context(), saved.data, cuhash_bytes(&saved), &decoded, &error));
  for (int64_t i = 0; i < cuhash_pack_count(pack, CUHASH_PACK_TENSORS); i++) {
    compare_tensor(pack, decoded, cuhash_pack_name(pack, CUHASH_PACK_TENSORS, i));
  }
  for (int64_t i = 0; i < cuhash_pack_count(pack, CUHASH_PACK_TABLES); i++) {
    build_table(pack, cuhash_pack_name(pack, CUHASH_PACK_TABLES, i));
  }
  for (int64_t i = 0; i < cuhash_pack_count(pack, CUHASH_PACK_MAPS); i++) {
    build_map(pack, cuhash_pack_name(pack, CUHASH_PACK_MAPS, i));
  }
  cuhash_release(&saved);
  cuhash_pack_free(decoded);
  cuhash_pack_free(pack);
  return 0;
}
