// Tiled tables and their writers.
#include <string.h>
#include <strings.h>

#include "src/lua/grid.h"
#include "src/lua/lookup.h"

// ---- Budgets

// The power of 1024 for a unit such as "MB", "MiB" or "m", or -1.
static int get_unit_exponent(const char *unit) {
  static const char *const units[] = {"",    "B", "B",  "K",   "KB", "KiB", "M",  "MB",
                                      "MiB", "G", "GB", "GiB", "T",  "TB",  "TiB"};
  for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
    if (strcasecmp(unit, units[i]) == 0) return (int)i / 3;
  }
  return -1;
}

// Returns 0 if `text` is not a size.
static double parse_byte_size(lua_State *L, const char *text) {
  size_t digit_count = strspn(text, "0123456789.");
  int exponent = get_unit_exponent(text + digit_count + strspn(text + digit_count, " "));
  lua_pushlstring(L, text, digit_count);
  return exponent < 0 ? 0 : lua_tonumber(L, -1) * (double)(INT64_C(1) << 10 * exponent);
}

size_t chl_get_memory_option(lua_State *L, int options) {
  int index = chl_push_option(L, options, "memory");
  if (!index) return 0;
  double bytes = lua_type(L, index) == LUA_TSTRING
                     ? parse_byte_size(L, chl_check_string(L, index, "memory"))
                     : lua_tonumber(L, index);
  if (!(bytes >= 1)) {
    chl_raise_error(L, "memory: a number of bytes or a size such as '512MB' expected, got %s",
                    chl_describe_value(L, index));
  }
  return bytes < 0x1p63 ? (size_t)bytes : INT64_MAX;
}

// ---- Writers. User value 1 is the progress function.

typedef struct writer_handle {
  cuhash_tiled_writer *writer;
  bool is_finishing;
} writer_handle;

static const chl_class writer_class, tiled_class;

static writer_handle *check_writer(lua_State *L) {
  writer_handle *self = chl_check_handle(L, 1, &writer_class);
  if (self->is_finishing)
    chl_raise_error(L, "the writer cannot be used from its progress function");
  return self;
}

static int module_create(lua_State *L) {
  chl_check_options(L, 2, "batched memory progress " CHL_GRID_OPTIONS);
  chl_grid_storage storage;
  chl_read_grid_options(L, 2, &storage);
  const char *path = chl_check_path(L, 1);
  bool batched = chl_get_boolean_option(L, 2, "batched");
  size_t memory = chl_get_memory_option(L, 2);
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  writer_handle *self = chl_new_file_handle(L, &writer_class);
  if (chl_push_option(L, 2, "progress")) {
    chl_check_function(L, -1, "progress");
    lua_setiuservalue(L, -2, 1);
  }
  CHL_FILE_CALL(L, cuhash_tiled_create(host, path, batched, memory, &self->writer, &error));
  CHL_CALL(L, cuhash_tiled_set_grid(self->writer, &storage.grid, &error));
  return 1;
}

// The first row is read on each attempt, since a finaliser may append between two.
static int writer_append(lua_State *L) {
  writer_handle *self = check_writer(L);
  chl_check_options(L, 3, "rows");
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  const cuhash_array *rows =
      chl_push_option(L, 3, "rows") ? chl_check_array(L, -1, "rows") : nullptr;
  int64_t first_row = 0;
  CHL_CALL(L, (first_row = cuhash_tiled_numbered(self->writer),
               rows ? cuhash_tiled_append_rows(self->writer, coords, rows, 1, &error)
                    : cuhash_tiled_append(self->writer, coords, &error)));
  lua_pushinteger(L, first_row + 1);
  return 1;
}

static int writer_skip(lua_State *L) {
  writer_handle *self = check_writer(L);
  int64_t count = chl_check_integer(L, 2, "count", 0, INT64_MAX), first_row = 0;
  CHL_CALL(L, (first_row = cuhash_tiled_numbered(self->writer),
               cuhash_tiled_skip(self->writer, count, &error)));
  lua_pushinteger(L, first_row + 1);
  return 1;
}

typedef struct progress_context {
  lua_State *L;
  writer_handle *self;
} progress_context;

// The function is at index 2, and what it raises is left at 3. Closing the writer also stops it.
static bool report_progress(void *user, int64_t done, int64_t total) {
  const progress_context *context = user;
  lua_pushvalue(context->L, 2);
  lua_pushinteger(context->L, done);
  lua_pushinteger(context->L, total);
  return lua_pcall(context->L, 2, 0, 0) == LUA_OK && context->self->is_finishing;
}

// The writer is detached from its handle during the call, so that closing the handle cannot free
// it.
static cuhash_status run_finish(lua_State *L, writer_handle *self, cuhash_error *error) {
  cuhash_tiled_writer *writer = self->writer;
  *self = (writer_handle){nullptr, true};
  cuhash_status status = cuhash_tiled_finish(writer, lua_isnil(L, 2) ? nullptr : report_progress,
                                             &(progress_context){L, self}, error);
  if (self->is_finishing) {
    *self = (writer_handle){writer, false};
  } else {
    cuhash_tiled_writer_free(writer);
  }
  if (lua_gettop(L) > 2) lua_error(L);
  return status;
}

static int writer_finish(lua_State *L) {
  writer_handle *self = check_writer(L);
  lua_settop(L, 1);
  lua_getiuservalue(L, 1, 1);
  CHL_FILE_CALL(L, run_finish(L, self, &error));
  chl_close_handle(L, 1);
  lua_pushboolean(L, true);
  return 1;
}

static int writer_length(lua_State *L) {
  lua_pushinteger(L, cuhash_tiled_numbered(check_writer(L)->writer));
  return 1;
}

static int writer_describe(lua_State *L) {
  const writer_handle *self = chl_check_handle(L, 1, &writer_class);
  lua_pushfstring(L, self->is_finishing ? "%s, finishing" : "%s of %I rows", writer_class.name,
                  (lua_Integer)cuhash_tiled_numbered(self->writer));
  return 1;
}

static void free_writer(void *payload) {
  cuhash_tiled_writer_free(((writer_handle *)payload)->writer);
}

// ---- Tables

static cuhash_tiled **check_table(lua_State *L) { return chl_check_handle(L, 1, &tiled_class); }

static int module_open(lua_State *L) {
  chl_check_options(L, 2, "memory device");
  const char *path = chl_check_path(L, 1);
  size_t memory = chl_get_memory_option(L, 2);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_tiled **tiled = chl_new_file_handle(L, &tiled_class);
  CHL_FILE_CALL(L, cuhash_tiled_open(context, path, memory, tiled, &error));
  return 1;
}

static cuhash_tiled_stats get_stats(lua_State *L) {
  cuhash_tiled_stats stats;
  CHL_CALL(L, cuhash_tiled_get_stats(*check_table(L), &stats, &error));
  return stats;
}

static cuhash_status get_key_shape(void *tiled, int *dims, bool *batched, cuhash_error *error) {
  cuhash_tiled_stats stats = {};
  cuhash_status status = cuhash_tiled_get_stats(tiled, &stats, error);
  *dims = stats.dims;
  *batched = stats.batched;
  return status;
}

static cuhash_status query_keys(void *tiled, const cuhash_array *coords, int base,
                                cuhash_array *out, cuhash_error *error) {
  return cuhash_tiled_query(tiled, coords, base, out, error);
}

static cuhash_status test_membership(void *tiled, const cuhash_array *coords, cuhash_array *out,
                                     cuhash_error *error) {
  return cuhash_tiled_contains(tiled, coords, out, error);
}

static cuhash_status find_row(void *tiled, const int32_t *key, int dims, int64_t *row,
                              cuhash_error *error) {
  return cuhash_tiled_find(tiled, key, dims, row, error);
}

static cuhash_status map_neighbors(void *tiled, const cuhash_array *coords,
                                   const cuhash_kernel *kernel, int base, cuhash_array *out,
                                   cuhash_error *error) {
  return cuhash_tiled_neighbors(tiled, coords, kernel, base, out, error);
}

// The upvalues are the table and the next tile.
static int next_chunk(lua_State *L) {
  int64_t tile = lua_tointeger(L, lua_upvalueindex(2));
  chl_check_iterator_arguments(L, "chunks", 1);
  lua_settop(L, 0);
  lua_pushvalue(L, lua_upvalueindex(1));
  cuhash_tiled **tiled = check_table(L);
  if (tile >= get_stats(L).tiles) return 0;
  cuhash_array *coords = chl_new_array(L), *rows = chl_new_array(L);
  CHL_CALL(L, cuhash_tiled_chunk(*tiled, tile, 1, coords, rows, &error));
  lua_pushinteger(L, tile + 1);
  lua_replace(L, lua_upvalueindex(2));
  return 2;
}

static int tiled_chunks(lua_State *L) {
  check_table(L);
  lua_settop(L, 1);
  lua_pushinteger(L, 0);
  lua_pushcclosure(L, next_chunk, 2);
  return 1;
}

static int tiled_length(lua_State *L) {
  lua_pushinteger(L, get_stats(L).keys);
  return 1;
}

static int tiled_dims(lua_State *L) {
  lua_pushinteger(L, get_stats(L).dims);
  return 1;
}

static int tiled_device(lua_State *L) {
  lua_pushstring(L, cuhash_device_name(get_stats(L).device).text);
  return 1;
}

static int tiled_stats(lua_State *L) {
  cuhash_tiled_stats stats = get_stats(L);
  lua_createtable(L, 0, 12);
  chl_set_integer(L, "keys", stats.keys);
  chl_set_integer(L, "rows", stats.rows);
  chl_set_integer(L, "dims", stats.dims);
  chl_set_integer(L, "bytes", (int64_t)stats.bytes);
  chl_set_integer(L, "memory", (int64_t)stats.memory);
  chl_set_integer(L, "file_bytes", (int64_t)stats.file_bytes);
  chl_set_integer(L, "tiles", stats.tiles);
  chl_set_integer(L, "resident", stats.resident);
  chl_set_integer(L, "tile_hits", stats.tile_hits);
  chl_set_integer(L, "tile_loads", stats.tile_loads);
  chl_set_number(L, "load", stats.slots ? (double)stats.bricks / (double)stats.slots : 0);
  chl_set_boolean(L, "batched", stats.batched);
  chl_set_grid_fields(L, cuhash_tiled_get_grid(*check_table(L)), stats.dims, stats.batched);
  return 1;
}

static int tiled_describe(lua_State *L) {
  cuhash_tiled_stats stats = get_stats(L);
  lua_pushfstring(L, "cuhash.tiled of %I keys in %I tiles, %d-D%s, on %s", (lua_Integer)stats.keys,
                  (lua_Integer)stats.tiles, stats.dims, stats.batched ? " batched" : "",
                  cuhash_device_name(stats.device).text);
  return 1;
}

static void free_tiled(void *payload) { cuhash_tiled_free(*(cuhash_tiled **)payload); }

static const chl_entry writer_methods[] = {
    {"append", writer_append, 3},
    {"skip", writer_skip, 2},
    {"finish", writer_finish, 1},
    {"__len", writer_length, CHL_VARIADIC},
    {"__describe", writer_describe, CHL_VARIADIC},
    {},
};

static const chl_entry tiled_methods[] = {
    {"chunks", tiled_chunks, 1},
    {"__len", tiled_length, CHL_VARIADIC},
    {"dims", tiled_dims, 1},
    {"device", tiled_device, 1},
    {"stats", tiled_stats, 1},
    {"__describe", tiled_describe, CHL_VARIADIC},
    {},
};

static const chl_class writer_class = {"cuhash.tiled.writer", sizeof(writer_handle), free_writer,
                                       writer_methods};
static const chl_class tiled_class = {"cuhash.tiled", sizeof(cuhash_tiled *), free_tiled,
                                      tiled_methods};

static const chl_table_kind tiled_kind = {&tiled_class,    get_key_shape, query_keys,
                                          test_membership, find_row,      map_neighbors};

static const chl_entry functions[] = {{"create", module_create, 2}, {"open", module_open, 2}, {}};

void chl_open_tiled(lua_State *L) {
  chl_define_class(L, &writer_class, nullptr);
  chl_define_table_kind(L, &tiled_kind);
  lua_newtable(L);
  chl_set_functions(L, functions);
  lua_setfield(L, -2, "tiled");
}
