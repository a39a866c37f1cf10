// Opens the module: the C functions, then the Lua of lua/cuhash/extend.
#include <string.h>

#include "src/lua/binding.h"

static void push_chunk(lua_State *L, const chl_source *source) {
  const char *name = lua_pushfstring(L, "=%s", source->name);
  if (luaL_loadbufferx(L, source->text, source->size, name, "t") != LUA_OK) lua_error(L);
  lua_remove(L, -2);
}

// Compiles on demand, so that `require "cuhash"` does not compile the command's modules.
static int load_embedded(lua_State *L) {
  push_chunk(L, lua_touserdata(L, lua_upvalueindex(1)));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  return 1;
}

static void register_preloader(lua_State *L, const chl_source *source) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushlightuserdata(L, (void *)source);
  lua_pushcclosure(L, load_embedded, 1);
  lua_setfield(L, -2, source->name);
  lua_pop(L, 1);
}

// An extension returns a function, which receives the module, the class metatables and
// cuhash.internal.
static void run_extension(lua_State *L, const chl_source *source) {
  push_chunk(L, source);
  lua_call(L, 0, 1);
  lua_pushvalue(L, -2);
  chl_push_classes(L);
  chl_open_internal(L);
  lua_call(L, 3, 0);
}

int luaopen_cuhash(lua_State *L) {
  static const char extension_prefix[] = "cuhash.extend.";
  luaL_checkversion(L);
  chl_open_state(L);
  lua_newtable(L);
  chl_set_string(L, "_VERSION", "cuhash " CUHASH_VERSION);
  chl_open_devices(L);
  chl_open_buffers(L);
  chl_open_buffer_operations(L);
  chl_open_tables(L);
  chl_open_maps(L);
  chl_open_voxels(L);
  chl_open_search(L);
  chl_open_meshes(L);
  chl_open_load(L);
  chl_open_save(L);
  chl_open_pictures(L);
  chl_open_packs(L);
  chl_open_pool(L);
  chl_open_bins(L);
  chl_open_tiled(L);
  chl_open_rays(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, chl_open_internal);
  lua_setfield(L, -2, "cuhash.internal");
  lua_pop(L, 1);
  for (const chl_source *source = chl_sources; source->name; source++) {
    if (strncmp(source->name, extension_prefix, sizeof extension_prefix - 1) == 0) {
      run_extension(L, source);
    } else {
      register_preloader(L, source);
    }
  }
  return 1;
}
