// The metatables and lifetime of handles.
#include <string.h>

#include "src/lua/binding.h"

typedef struct handle {
  const chl_class *class;
  chl_state *file_owner;  // counts this handle among its open files; NULL if it holds no descriptor
  size_t is_open;         // word-sized, to align the payload
} handle;

static const char classes_key[] = "cuhash.classes", handles_key[] = "cuhash.handles";

static void close_handle(handle *self) {
  if (!self->is_open) return;
  self->is_open = false;
  self->class->close(self + 1);
  memset(self + 1, 0, self->class->size);
  chl_state *state = self->file_owner;
  if (state && --state->open_file_count < state->retained_file_count) state->retained_file_count--;
}

void chl_close_handle(lua_State *L, int index) { close_handle(lua_touserdata(L, index)); }

static handle *check_self(lua_State *L) {
  const chl_class *class = lua_touserdata(L, lua_upvalueindex(1));
  return luaL_checkudata(L, 1, class->name);
}

static int handle_close(lua_State *L) {
  close_handle(check_self(L));
  return 0;
}

// An open handle is described by its class's __describe, which Lua code may supply.
static int handle_tostring(lua_State *L) {
  const handle *self = check_self(L);
  if (!self->is_open || !luaL_callmeta(L, 1, "__describe")) {
    lua_pushfstring(L, self->is_open ? "%s" : "%s (closed)", self->class->name);
  }
  return 1;
}

void chl_push_classes(lua_State *L) { luaL_getsubtable(L, LUA_REGISTRYINDEX, classes_key); }

// Expects the metatable and the method table on top of the stack.
static void add_methods(lua_State *L, const chl_class *class, const chl_entry *methods) {
  for (; methods && methods->name; methods++) {
    lua_pushlightuserdata(L, (void *)class);
    lua_pushvalue(L, -2);
    chl_push_function(L, methods, 2);
    lua_setfield(L, strncmp(methods->name, "__", 2) == 0 ? -3 : -2, methods->name);
  }
}

void chl_define_class(lua_State *L, const chl_class *class, const chl_entry *extra_methods) {
  static const chl_entry common_methods[] = {{"close", handle_close, 1},
                                             {"__close", handle_close, CHL_VARIADIC},
                                             {"__gc", handle_close, CHL_VARIADIC},
                                             {"__tostring", handle_tostring, CHL_VARIADIC},
                                             {}};
  chl_push_classes(L);
  luaL_newmetatable(L, class->name);
  luaL_getsubtable(L, -1, "methods");
  // The class is registered last, so that luaopen_cuhash can be retried after running out of
  // memory.
  bool is_registered = lua_getfield(L, -3, class->name) != LUA_TNIL;
  lua_pop(L, 1);
  if (!is_registered) {
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__index");
    lua_pushstring(L, class->name);
    lua_setfield(L, -3, "__metatable");
    add_methods(L, class, common_methods);
    add_methods(L, class, class->methods);
  }
  add_methods(L, class, extra_methods);
  lua_pop(L, 1);
  lua_setfield(L, -2, class->name);
  lua_pop(L, 1);
}

// Lua does not finalise objects that a finaliser creates during lua_close. Such handles go in a
// weak set, which the state's own finaliser closes.
static void track_handle(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, handles_key) != LUA_TTABLE) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    chl_set_string(L, "__mode", "k");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, handles_key);
  }
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void *chl_new_handle(lua_State *L, const chl_class *class) {
  chl_get_state(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  handle *self = lua_newuserdatauv(L, sizeof *self + class->size, 2);
  memset(self, 0, sizeof *self + class->size);
  *self = (handle){.class = class, .is_open = true};
  luaL_setmetatable(L, class->name);
  // The collector never counts as running within a finaliser.
  if (lua_gc(L, LUA_GCISRUNNING) != 1) track_handle(L);
  return self + 1;
}

void *chl_new_file_handle(lua_State *L, const chl_class *class) {
  chl_collect_unreachable_files(L);
  handle *self = (handle *)chl_new_handle(L, class) - 1;
  self->file_owner = chl_get_state(L);
  self->file_owner->open_file_count++;
  return self + 1;
}

void chl_close_tracked_handles(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, handles_key) == LUA_TTABLE) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) chl_close_handle(L, -2);
  }
  lua_pop(L, 1);
}

static void *get_payload(lua_State *L, handle *self) {
  if (self && !self->is_open) chl_raise_error(L, "attempt to use a closed %s", self->class->name);
  return self ? self + 1 : NULL;
}

void *chl_check_handle(lua_State *L, int index, const chl_class *class) {
  return get_payload(L, luaL_checkudata(L, index, class->name));
}

void *chl_test_handle(lua_State *L, int index, const chl_class *class) {
  return get_payload(L, luaL_testudata(L, index, class->name));
}

void *chl_check_open_handle(lua_State *L, int index) {
  return get_payload(L, lua_touserdata(L, index));
}
