// Registers C functions with Lua, so that each raises for an argument that it does not take.
#include "src/lua/binding.h"

void chl_check_argument_count(lua_State *L, const char *name, int max_index) {
  for (int index = max_index + 1; index <= lua_gettop(L); index++) {
    if (lua_isnil(L, index)) continue;
    // As in t:insert(cuhash.load(path)) after a failed load, which returns nil and a message.
    if (index > 1 && lua_isnil(L, index - 1) && lua_type(L, index) == LUA_TSTRING) {
      chl_raise_error(L, "%s", lua_tostring(L, index));
    }
    chl_raise_error(L, "%s: unexpected extra argument, got %s%s", name,
                    chl_describe_value(L, index), max_index > 0 ? CHL_EXTRA_RESULT_HINT : "");
  }
}

void chl_check_iterator_arguments(lua_State *L, const char *name, int state_index) {
  if (!lua_isnoneornil(L, state_index)) chl_check_argument_count(L, name, state_index - 1);
}

// The entry is upvalue 3, after the two that a method has.
enum { ENTRY_UPVALUE = 3 };

static int call_checked(lua_State *L) {
  const chl_entry *entry = lua_touserdata(L, lua_upvalueindex(ENTRY_UPVALUE));
  chl_check_argument_count(L, entry->name, entry->max_argument_count);
  return entry->function(L);
}

void chl_push_function(lua_State *L, const chl_entry *entry, int upvalue_count) {
  if (entry->max_argument_count == CHL_VARIADIC) {
    lua_pushcclosure(L, entry->function, upvalue_count);
    return;
  }
  for (; upvalue_count < ENTRY_UPVALUE - 1; upvalue_count++) lua_pushnil(L);
  lua_pushlightuserdata(L, (void *)entry);
  lua_pushcclosure(L, call_checked, ENTRY_UPVALUE);
}

void chl_set_functions(lua_State *L, const chl_entry *entries) {
  for (; entries->name; entries++) {
    chl_push_function(L, entries, 0);
    lua_setfield(L, -2, entries->name);
  }
}
