// Packs, and table files.
#include "src/lua/grid.h"
#include "src/lua/table.h"

static const chl_class pack_class;

static cuhash_pack **check_pack(lua_State *L) { return chl_check_handle(L, 1, &pack_class); }

static cuhash_context *get_host_context(lua_State *L) { return cuhash_lua_context(L, CUHASH_CPU); }

static void push_text(lua_State *L, cuhash_text text) { lua_pushlstring(L, text.bytes, text.size); }

static int pack_new(lua_State *L) {
  cuhash_context *context = get_host_context(L);
  cuhash_pack **pack = chl_new_handle(L, &pack_class);
  CHL_CALL(L, cuhash_pack_new(context, pack, &error));
  return 1;
}

static int pack_open(lua_State *L) {
  const char *path = chl_check_path(L, 1);
  cuhash_context *context = get_host_context(L);
  cuhash_pack **pack = chl_new_file_handle(L, &pack_class);
  CHL_FILE_CALL(L, cuhash_pack_open(context, path, pack, &error));
  return 1;
}

static int pack_parse(lua_State *L) {
  cuhash_text bytes = chl_check_text(L, 1, "bytes");
  cuhash_context *context = get_host_context(L);
  cuhash_pack **pack = chl_new_handle(L, &pack_class);
  CHL_FILE_CALL(L, cuhash_pack_parse(context, bytes.bytes, bytes.size, pack, &error));
  return 1;
}

// A pack shares a buffer's memory, unless the host application can write to it; then it is copied.
static const cuhash_array *share_or_copy_array(lua_State *L, int index) {
  const cuhash_array *array = chl_check_array(L, index, "buffer");
  chl_buffer *buffer = chl_check_handle(L, index, &chl_buffer_class);
  buffer->is_copy_on_write = !buffer->is_shared;
  if (buffer->is_copy_on_write) return array;
  cuhash_context *context = get_host_context(L);
  cuhash_array *copy = chl_new_array(L);
  CHL_CALL(L, cuhash_copy(context, array, copy, &error));
  return copy;
}

static int pack_add(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  chl_check_options(L, 4, "id");
  cuhash_text name = chl_check_text(L, 2, "name");
  bool has_id = chl_push_option(L, 4, "id");
  uint64_t id = has_id ? (uint64_t)chl_check_integer(L, -1, "id", INT64_MIN, INT64_MAX) : 0;
  cuhash_table **table = chl_test_handle(L, 3, &chl_table_class);
  chl_map *map = chl_test_handle(L, 3, &chl_map_class);
  if ((table || map) && has_id)
    chl_raise_error(L, "id: only valid for a buffer, got a %s", chl_describe_value(L, 3));
  if (map) {
    CHL_CALL(L, cuhash_pack_add_map(*pack, name, map->map, &error));
  } else if (table) {
    CHL_CALL(L, cuhash_pack_add_table(*pack, name, *table, &error));
  } else {
    const cuhash_array *array = share_or_copy_array(L, 3);
    CHL_CALL(L, cuhash_pack_add(*pack, name, array, has_id ? &id : nullptr, &error));
  }
  lua_settop(L, 1);
  return 1;
}

static int pack_set(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  cuhash_text key = chl_check_text(L, 2, "key"), value = chl_check_text(L, 3, "text");
  CHL_CALL(L, cuhash_pack_set(*pack, key, value, &error));
  chl_report_allocation(L, key.size + value.size);
  lua_settop(L, 1);
  return 1;
}

static int push_names(lua_State *L, cuhash_pack_list list) {
  cuhash_pack **pack = check_pack(L);
  lua_newtable(L);
  for (int64_t i = 0; i < cuhash_pack_count(*pack, list); i++) {
    push_text(L, cuhash_pack_name(*pack, list, i));
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int pack_names(lua_State *L) { return push_names(L, CUHASH_PACK_TENSORS); }

static int pack_tables(lua_State *L) { return push_names(L, CUHASH_PACK_TABLES); }

static int pack_maps(lua_State *L) { return push_names(L, CUHASH_PACK_MAPS); }

static int pack_metadata(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  lua_newtable(L);
  for (int64_t i = 0; i < cuhash_pack_count(*pack, CUHASH_PACK_METADATA); i++) {
    push_text(L, cuhash_pack_name(*pack, CUHASH_PACK_METADATA, i));
    push_text(L, cuhash_pack_value(*pack, chl_check_text(L, -1, "key")));
    lua_rawset(L, -3);
  }
  return 1;
}

static int pack_get(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  chl_check_options(L, 3, "device");
  cuhash_text name = chl_check_text(L, 2, "name");
  cuhash_context *context = chl_get_context_option(L, 3, 0);
  if (cuhash_pack_has(*pack, CUHASH_PACK_TENSORS, name)) {
    cuhash_array *out = chl_new_array(L);
    CHL_FILE_CALL(L, cuhash_pack_get(context, *pack, name, out, &error));
  } else if (cuhash_pack_has(*pack, CUHASH_PACK_TABLES, name)) {
    cuhash_table **table = chl_new_handle(L, &chl_table_class);
    CHL_FILE_CALL(L, cuhash_pack_get_table(context, *pack, name, table, &error));
  } else if (cuhash_pack_has(*pack, CUHASH_PACK_MAPS, name)) {
    return chl_push_stored_map(L, context, pack, name);
  } else {
    lua_pushnil(L);
  }
  return 1;
}

// Pushes nil if there is no such tensor.
static bool describe_tensor(lua_State *L, cuhash_tensor *tensor) {
  cuhash_pack **pack = check_pack(L);
  if (cuhash_pack_describe(*pack, chl_check_text(L, 2, "name"), tensor)) return true;
  lua_pushnil(L);
  return false;
}

static int pack_id(lua_State *L) {
  cuhash_tensor tensor;
  if (!describe_tensor(L, &tensor)) return 1;
  lua_pushinteger(L, (lua_Integer)tensor.id);
  lua_pushboolean(L, tensor.id_is_stored);
  return 2;
}

static int pack_info(lua_State *L) {
  cuhash_tensor tensor;
  if (!describe_tensor(L, &tensor)) return 1;
  lua_createtable(L, 0, 3);
  chl_set_integer(L, "bytes", (int64_t)tensor.bytes);
  if (!tensor.shape.dtype) return 1;
  chl_set_string(L, "dtype", cuhash_dtype_name(tensor.shape.dtype));
  chl_push_shape(L, tensor.shape);
  lua_setfield(L, -2, "shape");
  return 1;
}

static int pack_save(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  const char *path = chl_check_path(L, 2);
  CHL_FILE_CALL(L, cuhash_pack_save(*pack, path, &error));
  lua_pushboolean(L, true);
  return 1;
}

static int pack_bytes(lua_State *L) {
  cuhash_pack **pack = check_pack(L);
  cuhash_array *bytes = chl_new_array(L);
  CHL_CALL(L, cuhash_pack_bytes(*pack, bytes, &error));
  lua_pushlstring(L, bytes->data, cuhash_bytes(bytes));
  chl_close_handle(L, -2);
  return 1;
}

static int pack_describe(lua_State *L) {
  const cuhash_pack *pack = *check_pack(L);
  lua_Integer tensor_count = cuhash_pack_count(pack, CUHASH_PACK_TENSORS);
  lua_Integer metadata_count = cuhash_pack_count(pack, CUHASH_PACK_METADATA);
  lua_pushfstring(L, "cuhash.pack of %I tensor%s and %I metadata entr%s", tensor_count,
                  tensor_count == 1 ? "" : "s", metadata_count, metadata_count == 1 ? "y" : "ies");
  return 1;
}

static int table_save(lua_State *L) {
  cuhash_table **table = chl_check_handle(L, 1, &chl_table_class);
  const char *path = chl_check_path(L, 2);
  CHL_FILE_CALL(L, cuhash_table_save(*table, path, &error));
  lua_pushboolean(L, true);
  return 1;
}

static int module_open(lua_State *L) {
  chl_check_options(L, 2, "name device");
  cuhash_text name =
      chl_push_option(L, 2, "name") ? chl_check_text(L, -1, "name") : (cuhash_text){};
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  if (pack_open(L) != 1) return 2;
  cuhash_pack **pack = chl_check_handle(L, -1, &pack_class);
  lua_toclose(L, -1);
  bool is_map = name.bytes ? cuhash_pack_has(*pack, CUHASH_PACK_MAPS, name)
                           : !cuhash_pack_count(*pack, CUHASH_PACK_TABLES) &&
                                 cuhash_pack_count(*pack, CUHASH_PACK_MAPS);
  if (is_map) return chl_push_stored_map(L, context, pack, name);
  cuhash_table **table = chl_new_handle(L, &chl_table_class);
  CHL_FILE_CALL(L, cuhash_pack_get_table(context, *pack, name, table, &error));
  return 1;
}

static int module_restore(lua_State *L) {
  chl_check_options(L, 4, "batched device " CHL_GRID_OPTIONS);
  chl_grid_storage storage;
  chl_read_grid_options(L, 4, &storage);
  const cuhash_array *coords = chl_check_array(L, 1, "coords"),
                     *rows = chl_check_array(L, 2, "rows");
  int64_t row_count = chl_check_integer(L, 3, "numbered", 0, CUHASH_MAX_ROWS);
  bool batched = chl_get_boolean_option(L, 4, "batched");
  cuhash_context *context = chl_get_context_option(L, 4, 1);
  int32_t one = 1;
  cuhash_array base = {&one, CUHASH_I32, CUHASH_CPU}, *zero_based_rows = chl_new_array(L);
  CHL_CALL(L, cuhash_combine(context, rows, CUHASH_SUBTRACT, &base, zero_based_rows, &error));
  cuhash_table **table = chl_new_handle(L, &chl_table_class);
  CHL_CALL(L, cuhash_restore(context, coords, zero_based_rows, row_count, batched, table, &error));
  CHL_CALL(L, cuhash_table_set_grid(*table, &storage.grid, &error));
  return 1;
}

static void free_pack(void *payload) { cuhash_pack_free(*(cuhash_pack **)payload); }

static const chl_entry methods[] = {
    {"add", pack_add, 4},
    {"set", pack_set, 3},
    {"get", pack_get, 3},
    {"names", pack_names, 1},
    {"metadata", pack_metadata, 1},
    {"tables", pack_tables, 1},
    {"maps", pack_maps, 1},
    {"id", pack_id, 2},
    {"info", pack_info, 2},
    {"save", pack_save, 2},
    {"bytes", pack_bytes, 1},
    {"__describe", pack_describe, CHL_VARIADIC},
    {},
};

static const chl_class pack_class = {"cuhash.pack", sizeof(cuhash_pack *), free_pack, methods};

static const chl_entry table_methods[] = {{"save", table_save, 2}, {}};

static const chl_entry functions[] = {{"open", module_open, 2}, {"restore", module_restore, 4}, {}};

static const chl_entry pack_functions[] = {
    {"new", pack_new, 0}, {"open", pack_open, 1}, {"parse", pack_parse, 1}, {}};

void chl_open_packs(lua_State *L) {
  chl_define_class(L, &pack_class, nullptr);
  chl_define_class(L, &chl_table_class, table_methods);
  chl_set_functions(L, functions);
  lua_newtable(L);
  chl_set_functions(L, pack_functions);
  lua_setfield(L, -2, "pack");
}
