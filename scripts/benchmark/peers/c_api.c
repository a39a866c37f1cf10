// Repeats a call directly from C, to measure the overhead of the Lua binding.
#include <cuhash_lua.h>
#include <lauxlib.h>

typedef struct operands {
  cuhash_table *table;
  cuhash_context *context;
  cuhash_array keys, out;
} operands;

typedef enum operation { FIND, QUERY, NEIGHBORS, BUILD, VOXELIZE } operation;

static cuhash_status run_operation(operation kind, operands *arguments, cuhash_error *error) {
  static const int32_t key[3] = {1, 2, 3};
  static const double size = 1;
  int32_t row = 0;
  if (kind == FIND) return cuhash_find(arguments->table, key, 3, &row, error);
  if (kind == QUERY)
    return cuhash_query(arguments->table, &arguments->keys, 1, &arguments->out, error);
  if (kind == NEIGHBORS)
    return cuhash_neighbors(arguments->table, &arguments->keys, NULL, 1, &arguments->out, error);
  cuhash_table *table = NULL;
  cuhash_groups groups = {0};
  cuhash_status status =
      kind == BUILD ? cuhash_build(arguments->context, &arguments->keys, false, &table, error)
                    : cuhash_voxelize(arguments->context, &arguments->keys,
                                      &(cuhash_grid){{&size, 1}}, NULL, 1, &groups, error);
  cuhash_table_free(table);
  cuhash_groups_release(&groups);
  return status;
}

// repeat_operation(name, call_count, table, keys, out)
static int repeat_operation(lua_State *L) {
  static const char *const names[] = {"find", "query", "neighbors", "build", "voxelize", NULL};
  operation kind = (operation)luaL_checkoption(L, 1, NULL, names);
  operands arguments = {cuhash_lua_check_table(L, 3), NULL, cuhash_lua_check_buffer(L, 4),
                        cuhash_lua_check_buffer(L, 5)};
  arguments.context = cuhash_table_context(arguments.table);
  cuhash_error error;
  for (lua_Integer remaining = luaL_checkinteger(L, 2); remaining > 0; remaining--) {
    if (run_operation(kind, &arguments, &error)) return luaL_error(L, "%s", error.message);
  }
  return 0;
}

int luaopen_peers_c_api(lua_State *L) {
  lua_pushcfunction(L, repeat_operation);
  return 1;
}
