// Pools. User value 1 is a private copy of the list of objects.
#include "src/lua/binding.h"

static const chl_class pool_class;

static cuhash_pool *check_pool(lua_State *L) {
  return *(cuhash_pool **)chl_check_handle(L, 1, &pool_class);
}

static int module_pool(lua_State *L) {
  lua_Integer object_count = chl_check_list_length(L, 1, "objects");
  if (object_count < 1 || object_count > CUHASH_MAX_POOL) {
    chl_raise_error(L, "objects: 1 to %d expected, got %I", CUHASH_MAX_POOL, object_count);
  }
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_pool **pool = chl_new_handle(L, &pool_class);
  lua_newtable(L);
  for (lua_Integer i = 1; i <= object_count; i++) {
    if (lua_rawgeti(L, 1, i) == LUA_TNIL) chl_raise_error(L, "objects: entry %I is nil", i);
    lua_rawseti(L, -2, i);
  }
  lua_setiuservalue(L, -2, 1);
  CHL_CALL(L, cuhash_pool_new(host, object_count, pool, &error));
  return 1;
}

static int pool_get(lua_State *L) {
  cuhash_pool *pool = check_pool(L);
  bool hit = false;
  int slot = cuhash_pool_get(pool, chl_check_integer(L, 2, "index", 1, INT64_MAX), &hit);
  lua_getiuservalue(L, 1, 1);
  lua_rawgeti(L, -1, slot + 1);
  lua_pushboolean(L, hit);
  return 2;
}

static int pool_steal(lua_State *L) {
  cuhash_pool *pool = check_pool(L);
  int64_t from = chl_check_integer(L, 2, "from", 1, INT64_MAX);
  cuhash_pool_steal(pool, from, chl_check_integer(L, 3, "to", 1, INT64_MAX));
  return 0;
}

static int pool_reset(lua_State *L) {
  cuhash_pool_reset(check_pool(L));
  return 0;
}

static int pool_length(lua_State *L) {
  check_pool(L);
  lua_getiuservalue(L, 1, 1);
  lua_pushinteger(L, (lua_Integer)lua_rawlen(L, -1));
  return 1;
}

static int pool_describe(lua_State *L) {
  pool_length(L);
  lua_pushfstring(L, "cuhash.pool of %I objects", lua_tointeger(L, -1));
  return 1;
}

static void free_pool(void *payload) { cuhash_pool_free(*(cuhash_pool **)payload); }

static const chl_entry methods[] = {
    {"get", pool_get, 2},
    {"steal", pool_steal, 3},
    {"reset", pool_reset, 1},
    {"__len", pool_length, CHL_VARIADIC},
    {"__describe", pool_describe, CHL_VARIADIC},
    {},
};

static const chl_class pool_class = {"cuhash.pool", sizeof(cuhash_pool *), free_pool, methods};

static const chl_entry functions[] = {{"pool", module_pool, 1}, {}};

void chl_open_pool(lua_State *L) {
  chl_define_class(L, &pool_class, nullptr);
  chl_set_functions(L, functions);
}
