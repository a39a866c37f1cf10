// The module "cuhash.internal": C functions for the embedded Lua, which are not part of the API.
#include <string.h>

#include "src/lua/binding.h"

// Returns the text of each embedded file whose module name starts with `prefix`, by module name.
static int get_embedded_sources(lua_State *L) {
  const char *prefix = luaL_checkstring(L, 1);
  lua_newtable(L);
  for (const chl_source *source = chl_sources; source->name; source++) {
    if (strncmp(source->name, prefix, strlen(prefix)) != 0) continue;
    lua_pushlstring(L, source->text, source->size);
    lua_setfield(L, -2, source->name);
  }
  return 1;
}

static int escape_text(lua_State *L) {
  luaL_checkstring(L, 1);
  lua_settop(L, 1);
  chl_escape_text(L);
  return 1;
}

// Takes a function's name, and the arguments that it received beyond those that it takes.
static int reject_extra_arguments(lua_State *L) {
  chl_check_argument_count(L, luaL_checkstring(L, 1), 1);
  return 0;
}

int chl_open_internal(lua_State *L) {
  static const chl_entry functions[] = {
      {"get_embedded_sources", get_embedded_sources, 1},
      {"escape_text", escape_text, 1},
      {"reject_extra_arguments", reject_extra_arguments, CHL_VARIADIC},
      {},
  };
  // One table for each state, so that extensions can add to it.
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "cuhash.internal");
  chl_set_functions(L, functions);
  return 1;
}
