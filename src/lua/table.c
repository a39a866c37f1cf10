// Tables.
#include "src/lua/table.h"

#include "src/lua/grid.h"

// A method's first upvalue is its class: that of tables, or of maps.
static const chl_class *get_class(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static cuhash_table **check_table(lua_State *L) { return chl_check_handle(L, 1, get_class(L)); }

void cuhash_lua_push_table(lua_State *L, cuhash_table *table) {
  cuhash_table **handle = chl_new_handle(L, &chl_table_class);
  *handle = cuhash_table_retain(table);
}

cuhash_table *cuhash_lua_check_table(lua_State *L, int index) {
  return *(cuhash_table **)chl_check_handle(L, index, &chl_table_class);
}

static int module_build(lua_State *L) {
  chl_check_options(L, 2, "batched device " CHL_GRID_OPTIONS);
  chl_grid_storage storage;
  chl_read_grid_options(L, 2, &storage);
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  bool batched = chl_get_boolean_option(L, 2, "batched");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_table **table = chl_new_handle(L, &chl_table_class);
  CHL_CALL(L, cuhash_build(context, coords, batched, table, &error));
  CHL_CALL(L, cuhash_table_set_grid(*table, &storage.grid, &error));
  return 1;
}

static cuhash_status get_key_shape(void *table, int *dims, bool *batched, cuhash_error *error) {
  cuhash_stats stats = {};
  cuhash_status status = cuhash_table_stats(table, &stats, error);
  *dims = stats.dims;
  *batched = stats.batched;
  return status;
}

static cuhash_status query_keys(void *table, const cuhash_array *coords, int base,
                                cuhash_array *out, cuhash_error *error) {
  return cuhash_query(table, coords, base, out, error);
}

static cuhash_status test_membership(void *table, const cuhash_array *coords, cuhash_array *out,
                                     cuhash_error *error) {
  return cuhash_contains(table, coords, out, error);
}

static cuhash_status find_row(void *table, const int32_t *key, int dims, int64_t *row,
                              cuhash_error *error) {
  int32_t row32 = -1;
  cuhash_status status = cuhash_find(table, key, dims, &row32, error);
  *row = row32;
  return status;
}

static cuhash_status map_neighbors(void *table, const cuhash_array *coords,
                                   const cuhash_kernel *kernel, int base, cuhash_array *out,
                                   cuhash_error *error) {
  return cuhash_neighbors(table, coords, kernel, base, out, error);
}

static int table_insert(lua_State *L) {
  cuhash_table **table = check_table(L);
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  CHL_CALL(L, cuhash_insert(*table, coords, &error));
  lua_settop(L, 1);
  return 1;
}

static int table_erase_keys(lua_State *L) {
  cuhash_table **table = check_table(L);
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  CHL_CALL(L, cuhash_erase_keys(*table, coords, &error));
  lua_settop(L, 1);
  return 1;
}

static cuhash_stats get_stats(lua_State *L) {
  cuhash_stats stats;
  CHL_CALL(L, cuhash_table_stats(*check_table(L), &stats, &error));
  return stats;
}

static int table_length(lua_State *L) {
  lua_pushinteger(L, get_stats(L).keys);
  return 1;
}

static int table_dims(lua_State *L) {
  lua_pushinteger(L, cuhash_table_dims(*check_table(L)));
  return 1;
}

static int table_device(lua_State *L) {
  lua_pushstring(
      L, cuhash_device_name(cuhash_context_device(cuhash_table_context(*check_table(L)))).text);
  return 1;
}

static int table_to(lua_State *L) {
  cuhash_table **table = check_table(L);
  cuhash_context *context = cuhash_lua_context(L, chl_check_device(L, 2));
  cuhash_table **copy = chl_new_handle(L, &chl_table_class);
  CHL_CALL(L, cuhash_table_copy(context, *table, copy, &error));
  return 1;
}

static int table_keys(lua_State *L) {
  cuhash_table **table = check_table(L);
  cuhash_array *coords = chl_new_array(L), *rows = chl_new_array(L);
  CHL_CALL(L, cuhash_keys(*table, 1, coords, rows, &error));
  return 2;
}

void chl_push_table_stats(lua_State *L) {
  cuhash_stats stats = get_stats(L);
  lua_createtable(L, 0, 9);
  chl_set_integer(L, "keys", stats.keys);
  chl_set_integer(L, "rows", stats.rows);
  chl_set_integer(L, "dims", stats.dims);
  chl_set_integer(L, "bytes", (int64_t)stats.bytes);
  chl_set_integer(L, "bricks", stats.bricks);
  chl_set_integer(L, "slots", stats.slots);
  chl_set_number(L, "load", (double)stats.bricks / (double)stats.slots);
  chl_set_boolean(L, "batched", stats.batched);
  chl_set_boolean(L, "wide", stats.wide);
  chl_set_grid_fields(L, cuhash_table_get_grid(*check_table(L)), stats.dims, stats.batched);
}

static int table_stats(lua_State *L) {
  chl_push_table_stats(L);
  return 1;
}

int chl_describe_table(lua_State *L) {
  cuhash_stats stats = get_stats(L);
  table_device(L);
  lua_pushfstring(L, "%s of %I keys, %d-D%s, on %s", get_class(L)->name, (lua_Integer)stats.keys,
                  stats.dims, stats.batched ? " batched" : "", lua_tostring(L, -1));
  return 1;
}

static int module_check(lua_State *L) {
  chl_check_options(L, 4, "base");
  const cuhash_array *coords = chl_check_array(L, 1, "coords"),
                     *queries = chl_check_array(L, 2, "queries");
  const cuhash_array *rows = chl_check_array(L, 3, "rows");
  int base = chl_get_base_option(L, 4);
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_verdict verdict;
  CHL_CALL(L, cuhash_check(host, coords, queries, rows, base, &verdict, &error));
  lua_pushboolean(L, verdict.query < 0);
  if (verdict.query < 0) return 1;
  lua_pushfstring(L, "query %I: row %I expected, got %I", (lua_Integer)verdict.query + 1,
                  (lua_Integer)verdict.expected, (lua_Integer)verdict.given);
  return 2;
}

static void free_table(void *payload) { cuhash_table_free(*(cuhash_table **)payload); }

const chl_entry chl_table_read_methods[] = {
    {"__len", table_length, CHL_VARIADIC},
    {"dims", table_dims, 1},
    {"device", table_device, 1},
    {"keys", table_keys, 1},
    {},
};

static const chl_entry methods[] = {
    {"insert", table_insert, 2},
    {"erase_keys", table_erase_keys, 2},
    {"to", table_to, 2},
    {"stats", table_stats, 1},
    {"__describe", chl_describe_table, CHL_VARIADIC},
    {},
};

const chl_class chl_table_class = {"cuhash.table", sizeof(cuhash_table *), free_table, methods};

static const chl_table_kind plain_kind = {&chl_table_class, get_key_shape, query_keys,
                                          test_membership,  find_row,      map_neighbors};

const chl_table_kind chl_map_kind = {&chl_map_class,  get_key_shape, query_keys,
                                     test_membership, find_row,      map_neighbors};

static const chl_entry functions[] = {{"build", module_build, 2}, {"check", module_check, 4}, {}};

void chl_open_tables(lua_State *L) {
  chl_define_table_kind(L, &plain_kind);
  chl_define_class(L, &chl_table_class, chl_table_read_methods);
  chl_set_functions(L, functions);
}
