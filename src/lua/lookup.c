#include "src/lua/lookup.h"

static const chl_table_kind *get_kind(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

static void **check_table(lua_State *L) { return chl_check_handle(L, 1, get_kind(L)->class); }

static int table_query(lua_State *L) {
  void **table = check_table(L);
  chl_check_options(L, 3, "out base");
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  int base = chl_get_base_option(L, 3);
  chl_push_output(L, 3);
  CHL_CALL(L, get_kind(L)->query(*table, coords, base, chl_get_output(L), &error));
  return 1;
}

static int table_contains(lua_State *L) {
  void **table = check_table(L);
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, get_kind(L)->contains(*table, coords, out, &error));
  return 1;
}

static int table_find(lua_State *L) {
  const chl_table_kind *kind = get_kind(L);
  void **table = chl_check_handle(L, 1, kind->class);
  int32_t key[CUHASH_MAX_DIMS];
  int dims = chl_check_key(L, 2, key);
  int64_t row = -1;
  // A successful lookup leaves no garbage, so it skips the collector's accounting.
  if (kind->find(*table, key, dims, &row, nullptr) != CUHASH_OK) {
    CHL_CALL(L, kind->find(*table, key, dims, &row, &error));
  }
  if (row < 0) {
    lua_pushnil(L);
  } else {
    lua_pushinteger(L, row + 1);
  }
  return 1;
}

static int table_neighbors(lua_State *L) {
  void **table = check_table(L);
  chl_check_options(L, 3, CHL_KERNEL_OPTIONS " out base");
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  chl_kernel_storage options;
  chl_read_kernel_options(L, 3, &options);
  int base = chl_get_base_option(L, 3), dims = 0;
  bool batched = false;
  CHL_CALL(L, get_kind(L)->get_key_shape(*table, &dims, &batched, &error));
  chl_push_output(L, 3);
  CHL_CALL(
      L, get_kind(L)->neighbors(*table, coords, &options.kernel, base, chl_get_output(L), &error));
  chl_push_offsets(L, &options.kernel, coords, dims, batched);
  return 2;
}

void chl_define_table_kind(lua_State *L, const chl_table_kind *kind) {
  static const chl_entry methods[] = {{"query", table_query, 3},
                                      {"contains", table_contains, 2},
                                      {"find", table_find, CHL_VARIADIC},
                                      {"neighbors", table_neighbors, 3},
                                      {}};
  chl_define_class(L, kind->class, nullptr);
  luaL_getmetatable(L, kind->class->name);
  lua_getfield(L, -1, "methods");
  for (const chl_entry *method = methods; method->name; method++) {
    lua_pushlightuserdata(L, (void *)kind);
    chl_push_function(L, method, 1);
    lua_setfield(L, -2, method->name);
  }
  lua_pop(L, 2);
}
