// The page formats of a Lua state, which scripts can add to.
#include <stdio.h>
#include <string.h>

#include "src/lua/bins.h"

// Its user values are the read and write functions.
typedef struct script_format {
  const chl_formats *registry;
} script_format;

enum { READ_FUNCTION = 1, WRITE_FUNCTION };

static const char registry_key[] = "cuhash.bins.formats";

static void free_registry(void *payload) {
  cuhash_page_formats_free(((chl_formats *)payload)->formats);
}

static const chl_class registry_class = {"cuhash.page formats", sizeof(chl_formats), free_registry};

chl_formats *chl_push_formats(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, registry_key) == LUA_TNIL) {
    cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
    chl_formats *registry = chl_new_handle(L, &registry_class);
    CHL_CALL(L, cuhash_page_formats_new(host, &registry->formats, &error));
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    // A finaliser may have created a registry in the meantime, and open files may depend on it.
    if (lua_getfield(L, LUA_REGISTRYINDEX, registry_key) == LUA_TNIL) {
      lua_copy(L, -2, -1);
      lua_pushvalue(L, -1);
      lua_setfield(L, LUA_REGISTRYINDEX, registry_key);
    }
    lua_replace(L, -3);
    lua_pop(L, 1);
  }
  return chl_check_handle(L, -1, &registry_class);
}

// The arguments and results of one call to a format's Lua function.
typedef struct callback_state {
  const script_format *format;
  cuhash_page *page;
  cuhash_array bytes;
  bool returned_error;  // the function returned nil and a message
} callback_state;

static callback_state *push_function(lua_State *L, int function_index) {
  callback_state *state = lua_touserdata(L, 1);
  chl_push_formats(L);
  lua_getiuservalue(L, -1, 1);
  lua_rawgetp(L, -1, state->format);
  lua_getiuservalue(L, -1, function_index);
  return state;
}

// Leaves the function's first result on top.
static void call_function(lua_State *L, callback_state *state) {
  lua_call(L, 1, 2);
  state->returned_error = !lua_toboolean(L, -2) && lua_type(L, -1) == LUA_TSTRING;
  if (state->returned_error) lua_error(L);
  lua_pop(L, 1);
}

static int run_write(lua_State *L) {
  callback_state *state = push_function(L, WRITE_FUNCTION);
  cuhash_page **page = chl_new_handle(L, &chl_page_class);
  *page = cuhash_page_retain(state->page);
  call_function(L, state);
  if (lua_type(L, -1) != LUA_TSTRING) {
    chl_raise_error(L, "the format's write: a string expected, got %s", chl_describe_value(L, -1));
  }
  cuhash_array text = {
      (void *)lua_tostring(L, -1), CUHASH_U8, CUHASH_CPU, 1, {(int64_t)lua_rawlen(L, -1)}};
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  CHL_CALL(L, cuhash_copy(host, &text, &state->bytes, &error));
  return 0;
}

static int run_read(lua_State *L) {
  callback_state *state = push_function(L, READ_FUNCTION);
  lua_pushlstring(L, state->bytes.data, cuhash_bytes(&state->bytes));
  call_function(L, state);
  cuhash_page **page = chl_test_handle(L, -1, &chl_page_class);
  if (!page)
    chl_raise_error(L, "the format's read: a page expected, got %s", chl_describe_value(L, -1));
  state->page = cuhash_page_retain(*page);
  return 0;
}

// A Lua error must not unwind through the library, so it is converted to a status.
static cuhash_status run_protected(lua_CFunction function, callback_state *state,
                                   cuhash_error *error) {
  lua_State *L = state->format->registry->caller;
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, state);
  int lua_result = lua_pcall(L, 1, 0, 0);
  if (lua_result == LUA_OK) return CUHASH_OK;
  (void)snprintf(error->message, sizeof error->message, "%s",
                 lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1)
                                                : "the format raised a value that is not a string");
  lua_pop(L, 1);
  if (lua_result == LUA_ERRMEM) return CUHASH_OUT_OF_MEMORY;
  return state->returned_error ? CUHASH_BAD_FILE : CUHASH_INVALID;
}

static cuhash_status write_in_lua(void *user, cuhash_page *page, cuhash_array *bytes,
                                  cuhash_error *error) {
  callback_state state = {user, page};
  cuhash_status status = run_protected(run_write, &state, error);
  *bytes = state.bytes;
  return status;
}

static cuhash_status read_in_lua(void *user, cuhash_context *, const void *bytes, size_t size,
                                 cuhash_page **page, cuhash_error *error) {
  callback_state state = {user,
                          .bytes = {(void *)bytes, CUHASH_U8, CUHASH_CPU, 1, {(int64_t)size}}};
  cuhash_status status = run_protected(run_read, &state, error);
  *page = state.page;
  return status;
}

void cuhash_lua_add_page_format(lua_State *L, const cuhash_page_format *format) {
  const chl_formats *registry = chl_push_formats(L);
  CHL_CALL(L, cuhash_page_formats_add(registry->formats, format, &error));
  lua_pop(L, 1);
}

static void store_function(lua_State *L, const char *key, int function_index) {
  if (!chl_push_option(L, 2, key)) lua_pushnil(L);
  chl_check_function(L, -1, key);
  lua_setiuservalue(L, -2, function_index);
}

static int bins_register(lua_State *L) {
  chl_check_options(L, 2, "read write");
  cuhash_page_format format = {"", write_in_lua, read_in_lua};
  const char *name = chl_check_string(L, 1, "name");
  memcpy(format.name, name, strnlen(name, sizeof format.name));
  const chl_formats *registry = chl_push_formats(L);
  lua_getiuservalue(L, -1, 1);
  script_format *script = format.user = lua_newuserdatauv(L, sizeof *script, 2);
  script->registry = registry;
  store_function(L, "read", READ_FUNCTION);
  store_function(L, "write", WRITE_FUNCTION);
  lua_rawsetp(L, -2, script);
  cuhash_lua_add_page_format(L, &format);
  return 0;
}

static int bins_formats(lua_State *L) {
  const chl_formats *registry = chl_push_formats(L);
  const cuhash_page_format *format = nullptr;
  lua_newtable(L);
  for (int i = 0; (format = cuhash_page_formats_at(registry->formats, i)); i++) {
    lua_pushstring(L, format->name);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static const chl_entry functions[] = {
    {"register", bins_register, 2}, {"formats", bins_formats, 0}, {}};

void chl_open_page_formats(lua_State *L) {
  chl_define_class(L, &registry_class, nullptr);
  chl_set_functions(L, functions);
}
