// Sharded tables, and the functions of cuhash.mpi.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/lua/grid.h"
#include "src/lua/lookup.h"
#include "src/lua/transport.h"

static const char transport_key[] = "cuhash.transport";
static const chl_class sharded_class;

static chl_transport *get_transport(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, transport_key);
  chl_transport *transport = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return transport;
}

// ---- Collective functions

// Takes the status of a collective C function. Clearing `errno` makes the decision to retry depend
// on the status alone, which is the same on all ranks.
static cuhash_status record_status(chl_transport *transport, cuhash_status status) {
  if (transport) transport->is_failure_shared = status != CUHASH_OK;
  errno = 0;
  return status;
}

// Of the error value on top of the stack.
static const char *get_error_message(lua_State *L) {
  return lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "failed";
}

// Calls upvalue 1. An error that only this rank has raised, as for an invalid argument, is sent to
// the others, which are waiting in the C function.
static int call_collectively(lua_State *L) {
  chl_transport *transport = get_transport(L);
  transport->is_failure_shared = false;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  if (lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) == LUA_OK) return lua_gettop(L);
  const char *message = get_error_message(L);
  if (transport->is_failure_shared) chl_raise_error(L, "%s", message);
  cuhash_error error;
  cuhash_transport_agree(&transport->transport, CUHASH_INVALID, message, &error);
  chl_raise_error(L, "%s", error.message);
}

// Wraps the named functions of the table on top of the stack. `names` ends with NULL.
static void make_collective(lua_State *L, const char *const names[]) {
  for (; *names; names++) {
    lua_getfield(L, -1, *names);
    if (lua_tocfunction(L, -1) != call_collectively) lua_pushcclosure(L, call_collectively, 1);
    lua_setfield(L, -2, *names);
  }
}

// ---- Tables

// The lookup methods pass `self`, which closing sets to NULL, to the functions of sharded_kind.
typedef struct sharded_handle {
  struct sharded_handle *self;
  cuhash_sharded *table;
  chl_transport *transport;
} sharded_handle;

static sharded_handle *check_table(lua_State *L) { return chl_check_handle(L, 1, &sharded_class); }

static cuhash_sharded *get_table(void *handle) {
  return handle ? ((sharded_handle *)handle)->table : nullptr;
}

static cuhash_status record_table_status(void *handle, cuhash_status status) {
  return record_status(handle ? ((sharded_handle *)handle)->transport : nullptr, status);
}

static cuhash_status get_key_shape(void *handle, int *dims, bool *batched, cuhash_error *) {
  cuhash_sharded_stats stats = cuhash_sharded_get_stats(get_table(handle));
  *dims = stats.dims;
  *batched = stats.batched;
  return CUHASH_OK;
}

static cuhash_status query_keys(void *handle, const cuhash_array *coords, int base,
                                cuhash_array *out, cuhash_error *error) {
  return record_table_status(handle,
                             cuhash_sharded_query(get_table(handle), coords, base, out, error));
}

static cuhash_status test_membership(void *handle, const cuhash_array *coords, cuhash_array *out,
                                     cuhash_error *error) {
  return record_table_status(handle,
                             cuhash_sharded_contains(get_table(handle), coords, out, error));
}

// The method `find` first calls this without `error`, and repeats a call that failed. A rank that
// failed before that call would not repeat it, so only the second call communicates.
static cuhash_status find_row(void *handle, const int32_t *key, int dims, int64_t *row,
                              cuhash_error *error) {
  if (!error) return CUHASH_INVALID;
  return record_table_status(handle, cuhash_sharded_find(get_table(handle), key, dims, row, error));
}

static cuhash_status map_neighbors(void *handle, const cuhash_array *coords,
                                   const cuhash_kernel *kernel, int base, cuhash_array *out,
                                   cuhash_error *error) {
  return record_table_status(
      handle, cuhash_sharded_neighbors(get_table(handle), coords, kernel, base, out, error));
}

static int sharded_get_local_keys(lua_State *L) {
  sharded_handle *self = check_table(L);
  cuhash_array *coords = chl_new_array(L), *rows = chl_new_array(L);
  CHL_CALL(L, record_table_status(
                  self, cuhash_sharded_get_local_keys(self->table, 1, coords, rows, &error)));
  return 2;
}

static int sharded_save(lua_State *L) {
  sharded_handle *self = check_table(L);
  chl_check_options(L, 3, "memory");
  const char *path = chl_check_path(L, 2);
  size_t memory = chl_get_memory_option(L, 3);
  CHL_FILE_CALL(L,
                record_table_status(self, cuhash_sharded_save(self->table, path, memory, &error)));
  lua_pushboolean(L, true);
  return 1;
}

static cuhash_sharded_stats get_stats(lua_State *L) {
  return cuhash_sharded_get_stats(check_table(L)->table);
}

static int sharded_length(lua_State *L) {
  lua_pushinteger(L, get_stats(L).keys);
  return 1;
}

static int sharded_stats(lua_State *L) {
  cuhash_sharded_stats stats = get_stats(L);
  lua_createtable(L, 0, 9);
  chl_set_integer(L, "keys", stats.keys);
  chl_set_integer(L, "rows", stats.rows);
  chl_set_integer(L, "local_keys", stats.local_keys);
  chl_set_integer(L, "bytes_sent", stats.bytes_sent);
  chl_set_integer(L, "dims", stats.dims);
  chl_set_boolean(L, "batched", stats.batched);
  chl_set_string(L, "device", cuhash_device_name(stats.device).text);
  chl_set_grid_fields(L, get_stats(L).grid, stats.dims, stats.batched);
  return 1;
}

static int sharded_describe(lua_State *L) {
  cuhash_sharded_stats stats = get_stats(L);
  lua_pushfstring(L, "cuhash.sharded of %I keys, %d-D%s, with %I on this rank's %s",
                  (lua_Integer)stats.keys, stats.dims, stats.batched ? " batched" : "",
                  (lua_Integer)stats.local_keys, cuhash_device_name(stats.device).text);
  return 1;
}

static void free_table(void *payload) { cuhash_sharded_free(get_table(payload)); }

static const chl_entry methods[] = {
    {"get_local_keys", sharded_get_local_keys, 1},
    {"save", sharded_save, 3},
    {"stats", sharded_stats, 1},
    {"__len", sharded_length, CHL_VARIADIC},
    {"__describe", sharded_describe, CHL_VARIADIC},
    {},
};

static const chl_class sharded_class = {"cuhash.sharded", sizeof(sharded_handle), free_table,
                                        methods};

static const chl_table_kind sharded_kind = {&sharded_class,  get_key_shape, query_keys,
                                            test_membership, find_row,      map_neighbors};

// ---- The module

// The option `device = "cuda"` selects this rank's GPU, not the first.
static cuhash_context *get_shard_context(lua_State *L, int options, int operand) {
  const char *name = chl_get_string_option(L, options, "device");
  int device = name && strcmp(name, "cuda") == 0
                   ? cuhash_transport_select_device(&get_transport(L)->transport)
                   : CUHASH_CPU;
  return device == CUHASH_CPU ? chl_get_context_option(L, options, operand)
                              : cuhash_lua_context(L, device);
}

static const cuhash_array *get_rows_option(lua_State *L, int options) {
  return chl_push_option(L, options, "rows") ? chl_check_array(L, -1, "rows") : nullptr;
}

// Takes the iterator and a pointer to the chunk. Returns the values that own the chunk's arrays.
static int call_iterator(lua_State *L) {
  cuhash_sharded_chunk *chunk = lua_touserdata(L, 2);
  lua_settop(L, 1);
  lua_call(L, 0, 2);
  if (lua_isnil(L, 1) && lua_isnil(L, 2)) return 0;
  chl_check_options(L, 2, "rows row_count");
  chunk->coords = chl_check_array(L, 1, "coords");
  chunk->row_count = chl_get_integer_option(L, 2, "row_count", 0, INT64_MAX);
  chunk->rows = get_rows_option(L, 2);
  return lua_gettop(L);
}

// The iterator is at index 1, and the current chunk's values are above `top`.
typedef struct chunk_iterator {
  lua_State *L;
  int top;
} chunk_iterator;

static cuhash_status read_chunk(void *user, cuhash_sharded_chunk *chunk, cuhash_error *error) {
  const chunk_iterator *self = user;
  lua_State *L = self->L;
  lua_settop(L, self->top);
  lua_pushcfunction(L, call_iterator);
  lua_pushvalue(L, 1);
  lua_pushlightuserdata(L, chunk);
  if (lua_pcall(L, 2, LUA_MULTRET, 0) == LUA_OK) return CUHASH_OK;
  (void)snprintf(error->message, sizeof error->message, "%s", get_error_message(L));
  return CUHASH_INVALID;
}

// An iterator cannot be restarted, so this does not retry after a garbage collection.
static void build_from_iterator(lua_State *L, cuhash_context *context, sharded_handle *self,
                                const cuhash_sharded_options *options) {
  chunk_iterator iterator = {L, lua_gettop(L)};
  cuhash_error error;
  cuhash_status status = cuhash_sharded_build_from_chunks(
      context, &self->transport->transport, read_chunk, &iterator, options, &self->table, &error);
  lua_settop(L, iterator.top);
  if (record_table_status(self, status) != CUHASH_OK) chl_raise_error(L, "%s", error.message);
}

static int module_build_table(lua_State *L) {
  chl_check_options(L, 2, "batched device rows row_count round_bytes " CHL_GRID_OPTIONS);
  chl_grid_storage storage;
  chl_read_grid_options(L, 2, &storage);
  const cuhash_array *coords = lua_isfunction(L, 1) ? nullptr : chl_check_array(L, 1, "coords");
  cuhash_sharded_options options = {.size = sizeof options, .grid = storage.grid, .base = 1};
  options.batched = chl_get_boolean_option(L, 2, "batched");
  options.rows = get_rows_option(L, 2);
  options.row_count = chl_get_integer_option(L, 2, "row_count", 0, INT64_MAX);
  options.round_bytes = (size_t)chl_get_integer_option(L, 2, "round_bytes", 1, INT64_MAX);
  cuhash_context *context = get_shard_context(L, 2, coords ? 1 : 0);
  sharded_handle *self = chl_new_handle(L, &sharded_class);
  *self = (sharded_handle){self, nullptr, get_transport(L)};
  if (coords) {
    CHL_CALL(
        L, record_table_status(self, cuhash_sharded_build(context, &self->transport->transport,
                                                          coords, &options, &self->table, &error)));
  } else {
    build_from_iterator(L, context, self, &options);
  }
  return 1;
}

static int module_agree(lua_State *L) {
  const char *message = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "assertion failed";
  cuhash_error error;
  if (cuhash_transport_agree(&get_transport(L)->transport,
                             lua_toboolean(L, 1) ? CUHASH_OK : CUHASH_INVALID, message,
                             &error) != CUHASH_OK) {
    chl_raise_error(L, "%s", error.message);
  }
  return lua_gettop(L);
}

static int module_get_rank(lua_State *L) {
  lua_pushinteger(L, get_transport(L)->transport.rank);
  return 1;
}

static int module_get_rank_count(lua_State *L) {
  lua_pushinteger(L, get_transport(L)->transport.rank_count);
  return 1;
}

static int module_get_device(lua_State *L) {
  int device = cuhash_transport_select_device(&get_transport(L)->transport);
  lua_pushstring(L, cuhash_device_name(device).text);
  return 1;
}

// Makes this rank's GPU the default device, unless the user has selected one.
static void select_default_device(lua_State *L, const cuhash_transport *transport) {
  chl_state *state = chl_get_state(L);
  const char *name = getenv("CUHASH_DEVICE");
  if (state->device >= 0 || (name && name[0] && strcmp(name, "cuda") != 0)) return;
  int device = cuhash_transport_select_device(transport);
  if (device != CUHASH_CPU) state->device = device;
}

int chl_open_sharded(lua_State *L) {
  static const chl_entry functions[] = {
      {"build_table", module_build_table, 2}, {"agree", module_agree, CHL_VARIADIC},
      {"get_rank", module_get_rank, 0},       {"get_rank_count", module_get_rank_count, 0},
      {"get_device", module_get_device, 0},   {},
  };
  chl_transport *transport = luaL_checkudata(L, 1, CHL_TRANSPORT_NAME);
  transport->leave = cuhash_transport_leave;
  // Open tables point to the first transport.
  if (!get_transport(L)) {
    lua_pushvalue(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, transport_key);
  }
  select_default_device(L, &transport->transport);
  chl_define_table_kind(L, &sharded_kind);
  luaL_getmetatable(L, sharded_class.name);
  lua_getfield(L, -1, "methods");
  make_collective(L, (const char *const[]){"query", "contains", "find", "neighbors",
                                           "get_local_keys", "save", nullptr});
  lua_newtable(L);
  chl_set_functions(L, functions);
  make_collective(L, (const char *const[]){"build_table", nullptr});
  return 1;
}
