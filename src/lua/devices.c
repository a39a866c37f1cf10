// Device selection, and each device's threads, stream and memory.
#include <time.h>

#include "src/lua/binding.h"

static int module_devices(lua_State *L) {
  int gpu_count = cuhash_gpu_count();
  lua_createtable(L, gpu_count + 1, 0);
  for (int i = 0; i <= gpu_count; i++) {
    lua_pushstring(L, cuhash_device_name(i < gpu_count ? cuhash_gpu_device(i) : CUHASH_CPU).text);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static cuhash_context *get_context_argument(lua_State *L) {
  return cuhash_lua_context(
      L, lua_isnoneornil(L, 1) ? chl_get_default_device(L) : chl_check_device(L, 1));
}

static int module_device(lua_State *L) {
  if (!lua_isnoneornil(L, 1)) {
    chl_get_state(L)->device = cuhash_context_device(get_context_argument(L));
  }
  lua_pushstring(L, cuhash_device_name(chl_get_default_device(L)).text);
  return 1;
}

static int module_hardware(lua_State *L) {
  lua_pushstring(L, cuhash_context_hardware(get_context_argument(L)).text);
  return 1;
}

// Returns the first context at or after `*device`, or NULL, and advances `*device` past it.
static cuhash_context *get_next_context(lua_State *L, int *device) {
  const chl_state *state = chl_get_state(L);
  while (*device < state->context_slot_count) {
    cuhash_context *context = state->contexts[(*device)++];
    if (context) return context;
  }
  return NULL;
}

#define EACH_CONTEXT(L, context) for (int device = 0; ((context) = get_next_context(L, &device));)

static int module_threads(lua_State *L) {
  cuhash_context *context = NULL;
  if (!lua_isnoneornil(L, 1)) {
    int thread_count = (int)chl_check_integer(L, 1, "threads", 1, CUHASH_MAX_THREADS);
    chl_get_state(L)->options.context.threads = thread_count;
    EACH_CONTEXT (L, context) CHL_CALL(L, cuhash_set_threads(context, thread_count, &error));
  }
  lua_pushinteger(L, cuhash_threads(cuhash_lua_context(L, CUHASH_CPU)));
  return 1;
}

// A stream belongs to one GPU: the default device, or else the first.
static int module_stream(lua_State *L) {
  chl_require_pointers(L);
  bool has_argument = !lua_isnone(L, 1);
  if (!lua_isnoneornil(L, 1)) luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
  int device = chl_get_default_device(L);
  if (device == CUHASH_CPU) device = cuhash_gpu_device(0);
  cuhash_context *context = cuhash_lua_context(L, device);
  if (has_argument) CHL_CALL(L, cuhash_set_stream(context, lua_touserdata(L, 1), &error));
  lua_pushlightuserdata(L, cuhash_stream(context));
  return 1;
}

static int module_sync(lua_State *L) {
  cuhash_context *context = NULL;
  EACH_CONTEXT (L, context) CHL_CALL(L, cuhash_sync(context, &error));
  return 0;
}

static int module_clock(lua_State *L) {
  module_sync(L);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  lua_pushnumber(L, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
  return 1;
}

static int module_memory(lua_State *L) {
  cuhash_memory memory = cuhash_memory_usage(get_context_argument(L));
  lua_createtable(L, 0, 3);
  chl_set_integer(L, "used", (int64_t)memory.used);
  chl_set_integer(L, "cached", (int64_t)memory.cached);
  chl_set_integer(L, "peak", (int64_t)memory.peak);
  return 1;
}

static int module_trim(lua_State *L) {
  cuhash_context *context = NULL;
  EACH_CONTEXT (L, context) cuhash_trim(context);
  return 0;
}

static const chl_entry functions[] = {
    {"devices", module_devices, 0},   {"device", module_device, 1},
    {"hardware", module_hardware, 1}, {"threads", module_threads, 1},
    {"stream", module_stream, 1},     {"sync", module_sync, 0},
    {"clock", module_clock, 0},       {"memory", module_memory, 1},
    {"trim", module_trim, 0},         {},
};

void chl_open_devices(lua_State *L) { chl_set_functions(L, functions); }
