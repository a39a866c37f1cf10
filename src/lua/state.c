// The per-state contexts, and the conversion of errors to Lua.
#include <stdlib.h>
#include <string.h>

#include "src/lua/binding.h"

static const char state_key[] = "cuhash.state";

void chl_raise_error(lua_State *L, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  luaL_where(L, 1);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_concat(L, 2);
  chl_escape_text(L);
  lua_error(L);
  __builtin_unreachable();
}

int chl_push_file_error(lua_State *L, const cuhash_error *error) {
  if (error->status != CUHASH_IO && error->status != CUHASH_BAD_FILE) {
    chl_raise_error(L, "%s", error->message);
  }
  luaL_pushfail(L);
  lua_pushstring(L, error->message);
  chl_escape_text(L);
  return 2;
}

static chl_state *find_state(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, state_key);
  chl_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return state;
}

chl_state *chl_get_state(lua_State *L) {
  chl_state *state = find_state(L);
  if (!state || state->is_closed) chl_raise_error(L, "cuhash is not open in this Lua state");
  return state;
}

static int state_gc(lua_State *L) {
  chl_state *state = lua_touserdata(L, 1);
  state->is_closed = true;
  chl_close_tracked_handles(L);
  while (state->context_slot_count > 0)
    cuhash_context_free(state->contexts[--state->context_slot_count]);
  return 0;
}

void chl_open_state(lua_State *L) {
  if (find_state(L)) return;
  chl_state *state = lua_newuserdatauv(L, sizeof *state, 0);
  *state = (chl_state){.device = -1, .collection_threshold = CHL_MIN_GARBAGE_BYTES};
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, state_gc);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_setfield(L, LUA_REGISTRYINDEX, state_key);
}

void cuhash_lua_configure(lua_State *L, const cuhash_lua_options *options) {
  if (find_state(L))
    chl_raise_error(L, "cuhash_lua_configure must be called at most once, before luaopen_cuhash");
  if (!options->size) chl_raise_error(L, "options: set size to sizeof the structure");
  chl_open_state(L);
  memcpy(&chl_get_state(L)->options, options,
         options->size < sizeof *options ? options->size : sizeof *options);
}

cuhash_context *cuhash_lua_context(lua_State *L, int device) {
  chl_state *state = chl_get_state(L);
  if (device < 0 || device >= CHL_MAX_DEVICES) {
    chl_raise_error(L, "device %s is not available", cuhash_device_name(device).text);
  }
  cuhash_context **context = state->contexts + device;
  if (*context) return *context;
  if (state->context_slot_count <= device) state->context_slot_count = device + 1;
  state->options.context.size = sizeof state->options.context;
  // A finaliser that runs before a retry may have created the context.
  CHL_CALL(L, *context ? CUHASH_OK
                       : cuhash_context_new(device, &state->options.context, context, &error));
  return *context;
}

int chl_get_default_device(lua_State *L) {
  chl_state *state = chl_get_state(L);
  if (state->device >= 0) return state->device;
  const char *name = getenv("CUHASH_DEVICE");
  int device = CUHASH_CPU;
  if (!name || !name[0]) {
    device = cuhash_gpu_device(0);
  } else if (!cuhash_device_parse(name, &device)) {
    chl_raise_error(L, "CUHASH_DEVICE: 'cpu', 'cuda' or 'cuda:N' expected, got '%s'", name);
  } else {
    cuhash_lua_context(L, device);
  }
  return state->device = device;
}
