// Packs through the C interface: caller-owned memory, and NULL arguments.
#include "check.h"

static void test_copies_caller_memory(cuhash_context *context) {
  int32_t values[] = {4, 5, 6}, expected[] = {4, 5, 6}, output[3] = {0};
  cuhash_array array = make_host_vector(values, 3), bytes = {0}, out = {0},
               caller_output = make_host_vector(output, 3);
  cuhash_text name = cuhash_text_of("values");
  cuhash_pack *pack = NULL, *parsed = NULL;
  const uint64_t id = UINT64_MAX;
  CHECK_OK(cuhash_pack_new(context, &pack, &error));
  CHECK_OK(cuhash_pack_add(pack, name, &array, &id, &error));
  values[0] = 0;
  CHECK_OK(cuhash_pack_bytes(pack, &bytes, &error));
  cuhash_pack_free(pack);
  CHECK_OK(cuhash_pack_parse(context, bytes.data, cuhash_bytes(&bytes), &parsed, &error));
  cuhash_release(&bytes);

  cuhash_tensor tensor;
  CHECK(cuhash_pack_describe(parsed, name, &tensor) && tensor.id == id && tensor.bytes == 12);
  CHECK(strcmp(cuhash_pack_name(parsed, CUHASH_PACK_TENSORS, 0).bytes, "values") == 0);
  CHECK(!cuhash_pack_name(parsed, CUHASH_PACK_TENSORS, 1).bytes);
  CHECK_OK(cuhash_pack_get(context, parsed, name, &out, &error));
  CHECK(array_equals(context, &out, expected, 3));
  if (cuhash_context_device(context) == CUHASH_CPU) {
    CHECK_OK(cuhash_pack_get(context, parsed, name, &caller_output, &error));
    CHECK(array_equals(context, &caller_output, expected, 3));
  }
  cuhash_release(&out);
  cuhash_pack_free(parsed);
}

static void test_rejects_null(cuhash_context *context) {
  cuhash_pack *pack = NULL;
  cuhash_table *table = NULL;
  cuhash_array out = {0};
  cuhash_text name = cuhash_text_of("x"), null_text = cuhash_text_of(NULL);
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_new(context, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_open(context, NULL, &pack, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_parse(context, NULL, 0, &pack, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_set(NULL, name, name, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_get(context, NULL, name, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_get_table(context, NULL, name, &table, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_bytes(NULL, &out, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_table_save(NULL, "unused.bpk", &error));
  CHECK_OK(cuhash_pack_new(context, &pack, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_set(pack, null_text, name, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_add(pack, name, NULL, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_add_table(pack, name, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_pack_save(pack, NULL, &error));
  CHECK_STATUS(CUHASH_INVALID, "no tensor 'x'", cuhash_pack_get(context, pack, name, &out, &error));
  CHECK(cuhash_pack_count(pack, CUHASH_PACK_TENSORS) == 0 &&
        !cuhash_pack_value(pack, null_text).bytes);
  cuhash_pack_free(pack);
}

int main(void) {
  for (int device = CUHASH_CPU; device <= cuhash_gpu_count(); device++) {
    cuhash_context *context = create_context(device);
    test_copies_caller_memory(context);
    test_rejects_null(context);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }
  return 0;
}
