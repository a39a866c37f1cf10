// Creates packs, adds entries to them, and reads entries from them.
#include "src/pack/pack.h"

#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

cuhash_pack *ch_create_pack(ch_call *call, const char *origin) {
  cuhash_pack *pack = ch_allocate_object(call, sizeof *pack);
  if (!pack) return nullptr;
  pack->context = ch_retain_context(call->context);
  (void)getentropy(&pack->seed, sizeof pack->seed);
  (void)snprintf(pack->origin, sizeof pack->origin, "%s", origin);
  return pack;
}

void ch_publish_pack(ch_call *call, cuhash_pack *result, cuhash_pack **pack) {
  if (ch_require(call, pack, "pack must not be NULL")) {
    *pack = result;
  } else {
    cuhash_pack_free(result);
  }
}

cuhash_status cuhash_pack_new(cuhash_context *context, cuhash_pack **pack, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_publish_pack(&call, ch_create_pack(&call, "pack"), pack);
  return ch_end_call(&call);
}

void cuhash_pack_free(cuhash_pack *pack) {
  if (!pack) return;
  cuhash_context *context = pack->context;
  ch_free_entries(context, &pack->tensors);
  ch_free_entries(context, &pack->metadata);
  ch_free_entries(context, &pack->extras);
  ch_input_close(&pack->source);
  ch_release_storage(pack->copy);
  ch_free_object(context, pack, sizeof *pack);
  ch_release_context(context);
}

// ---- Adding

bool ch_check_unique_name(ch_call *call, const cuhash_pack *pack, cuhash_text name) {
  bool is_duplicate = cuhash_pack_has(pack, CUHASH_PACK_TENSORS, name) ||
                      cuhash_pack_has(pack, CUHASH_PACK_TABLES, name) ||
                      cuhash_pack_has(pack, CUHASH_PACK_MAPS, name);
  return ch_require(call, !is_duplicate, "name: the pack already has '%.*s'", CH_TEXT_ARGS(name));
}

void ch_insert_tensor(cuhash_pack *pack, ch_entry *entry) {
  entry->tensor.data_index = pack->tensors.count;
  ch_insert_entry(pack->context, &pack->tensors, entry);
  pack->saves_verbatim = false;
}

cuhash_status cuhash_pack_add(cuhash_pack *pack, cuhash_text name, const cuhash_array *array,
                              const uint64_t *id, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(pack->context, error);
  if (ch_check_text(&call, name, "name") && ch_check_array(&call, array, "array") &&
      ch_reserve_entries(&call, &pack->tensors, 1)) {
    cuhash_array retained = array->owner ? *array : ch_allocate_host_temporary(&call, *array);
    if (!array->owner) ch_run_step(&call, cuhash_copy(pack->context, array, &retained, error));
    ch_entry *entry = ch_create_tensor(&call, pack, name, &retained, id);
    if (entry) ch_insert_tensor(pack, entry);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_pack_set(cuhash_pack *pack, cuhash_text key, cuhash_text value,
                              cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(pack->context, error);
  if (ch_check_text(&call, key, "key") && ch_check_text(&call, value, "text") &&
      ch_reserve_entries(&call, &pack->metadata, !ch_find_entry(&pack->metadata, "", key))) {
    ch_entry *entry = ch_create_entry(&call, key, value);
    if (entry) {
      ch_insert_entry(pack->context, &pack->metadata, entry);
      pack->saves_verbatim = false;
    }
  }
  return ch_end_call(&call);
}

// ---- Lookup

static const char *get_name_prefix(cuhash_pack_list list) {
  if (list == CUHASH_PACK_MAPS) return CH_MAP_PREFIX;
  return list == CUHASH_PACK_TABLES ? CH_TABLE_PREFIX : "";
}

static ch_entries get_entries(const cuhash_pack *pack, cuhash_pack_list list) {
  if (!pack) return (ch_entries){};
  if (list == CUHASH_PACK_TENSORS) return pack->tensors;
  if (list == CUHASH_PACK_METADATA || !pack->metadata.count) return pack->metadata;
  // UTF-8 never contains the byte 0xff, so every table name sorts before it.
  int64_t first = ch_search_entries(&pack->metadata, get_name_prefix(list), cuhash_text_of(""));
  int64_t end = ch_search_entries(&pack->metadata, get_name_prefix(list), cuhash_text_of("\xff"));
  return (ch_entries){pack->metadata.items + first, end - first};
}

static const ch_entry *find_in_list(const cuhash_pack *pack, cuhash_pack_list list,
                                    cuhash_text name) {
  ch_entries entries = get_entries(pack, list);
  return ch_find_entry(&entries, get_name_prefix(list), name);
}

int64_t cuhash_pack_count(const cuhash_pack *pack, cuhash_pack_list list) {
  return get_entries(pack, list).count;
}

cuhash_text cuhash_pack_name(const cuhash_pack *pack, cuhash_pack_list list, int64_t index) {
  ch_entries entries = get_entries(pack, list);
  if (index < 0 || index >= entries.count) return (cuhash_text){};
  cuhash_text name = entries.items[index]->name;
  size_t prefix_size = strlen(get_name_prefix(list));
  return (cuhash_text){name.bytes + prefix_size, name.size - prefix_size};
}

bool cuhash_pack_has(const cuhash_pack *pack, cuhash_pack_list list, cuhash_text name) {
  return find_in_list(pack, list, name) != nullptr;
}

cuhash_text cuhash_pack_value(const cuhash_pack *pack, cuhash_text key) {
  const ch_entry *entry = find_in_list(pack, CUHASH_PACK_METADATA, key);
  return entry ? entry->value : (cuhash_text){};
}

bool cuhash_pack_describe(const cuhash_pack *pack, cuhash_text name, cuhash_tensor *tensor) {
  const ch_entry *entry = find_in_list(pack, CUHASH_PACK_TENSORS, name);
  if (!entry || !tensor) return entry != nullptr;
  const ch_tensor *stored = &entry->tensor;
  uint64_t generated_id = XXH3_64bits_withSeed(name.bytes, name.size, pack->seed) | 1;
  *tensor = (cuhash_tensor){{.dtype = stored->array.dtype, .rank = stored->array.rank},
                            stored->size,
                            stored->has_id ? stored->id : generated_id,
                            stored->has_id};
  memcpy(tensor->shape.shape, stored->array.shape, sizeof stored->array.shape);
  return true;
}

// ---- Reading tensors

static const void *convert_u32_to_bool(ch_call *call, const unsigned char *words, size_t count) {
  bool *bools = ch_allocate_host_scratch(call, (int64_t)count, sizeof *bools);
  for (size_t i = 0; bools && i < count; i++) bools[i] = memcmp(words + 4 * i, "\0\0\0", 4) != 0;
  return bools;
}

static void read_stored_tensor(ch_call *call, const cuhash_pack *pack, const ch_tensor *tensor,
                               char *destination) {
  size_t size_ratio = (size_t)tensor->element_size / cuhash_dtype_size(tensor->array.dtype);
  if (ch_is_ok(call) && size_ratio == 1 && call->context->device == CUHASH_CPU) {
    ch_input_read(call, &pack->source, pack->data_start + tensor->start, destination, tensor->size);
    return;
  }
  const cuhash_storage *mark = call->scratch;
  for (uint64_t copied_size = 0; ch_is_ok(call) && copied_size < tensor->size;
       copied_size += CH_PACK_CHUNK_SIZE) {
    uint64_t offset = pack->data_start + tensor->start + copied_size;
    size_t size = (size_t)ch_min(CH_PACK_CHUNK_SIZE, (int64_t)(tensor->size - copied_size));
    const void *source = ch_input_load(call, &pack->source, offset, size);
    if (source && size_ratio > 1) source = convert_u32_to_bool(call, source, size / size_ratio);
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the ratio is 1 or 4
    ch_copy_bytes(call, destination + copied_size / size_ratio, source, size / size_ratio,
                  CH_UPLOAD);
    ch_rewind_scratch(call, mark);
  }
}

cuhash_status cuhash_pack_get(cuhash_context *context, const cuhash_pack *pack, cuhash_text name,
                              cuhash_array *out, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(context, error);
  const ch_entry *entry = find_in_list(pack, CUHASH_PACK_TENSORS, name);
  if (!ch_require(&call, entry, "name: the pack has no tensor '%.*s'", CH_TEXT_ARGS(name))) {
    return ch_end_call(&call);
  }
  const ch_tensor *tensor = &entry->tensor;
  if (tensor->unsupported_reason) {
    ch_reject_pack(&call, pack, "tensor '%.*s' cannot be read: %s", CH_TEXT_ARGS(name),
                   tensor->unsupported_reason);
  } else if (tensor->array.owner) {
    ch_check_no_overlap(&call, out, &tensor->array);
    ch_publish_result(&call, out, &tensor->array);
  } else {
    cuhash_array result = ch_prepare_result(&call, out, tensor->array);
    read_stored_tensor(&call, pack, tensor, result.data);
  }
  return ch_end_call(&call);
}
