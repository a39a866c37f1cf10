// Point search: trees, normals and clusters.
#include <math.h>

#include "src/lua/binding.h"

enum { DEFAULT_NORMAL_NEIGHBORS = 16 };

static const chl_class tree_class;

static cuhash_tree **check_tree(lua_State *L) { return chl_check_handle(L, 1, &tree_class); }

static const cuhash_array *get_batch_option(lua_State *L, int options) {
  return chl_push_option(L, options, "batch") ? chl_check_array(L, -1, "batch") : nullptr;
}

static double get_radius_option(lua_State *L, int options) {
  return chl_push_option(L, options, "radius") ? chl_check_number(L, -1, "radius") : INFINITY;
}

static int64_t get_count_option(lua_State *L, int options, const char *key, int64_t default_count) {
  int64_t count = chl_get_integer_option(L, options, key, 1, CUHASH_MAX_ROWS);
  return count ? count : default_count;
}

// Argument 2, where nil selects the tree's own points.
static const cuhash_array *check_queries(lua_State *L) {
  return lua_isnil(L, 2) ? nullptr : chl_check_array(L, 2, "queries");
}

static int module_build_tree(lua_State *L) {
  chl_check_options(L, 2, "batch device");
  const cuhash_array *points = chl_check_array(L, 1, "points"), *batch = get_batch_option(L, 2);
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_tree **tree = chl_new_handle(L, &tree_class);
  CHL_CALL(L, cuhash_build_tree(context, points, batch, tree, &error));
  return 1;
}

// Whether argument 2 is a table with keys but no list items.
static bool has_options_for_queries(lua_State *L) {
  if (!lua_istable(L, 2) || lua_rawlen(L, 2) || !lua_isnoneornil(L, 3)) return false;
  lua_settop(L, 2);
  lua_pushnil(L);
  bool has_keys = lua_next(L, 2);
  lua_settop(L, 2);
  return has_keys;
}

static int tree_find_nearest(lua_State *L) {
  cuhash_tree **tree = check_tree(L);
  if (has_options_for_queries(L)) {
    lua_pushnil(L);
    lua_insert(L, 2);
  }
  chl_check_options(L, 3, "k radius batch base");
  const cuhash_array *queries = check_queries(L), *batch = get_batch_option(L, 3);
  int64_t k = get_count_option(L, 3, "k", 1);
  double radius = get_radius_option(L, 3);
  int base = chl_get_base_option(L, 3);
  cuhash_array *rows = chl_new_array(L), *distances = chl_new_array(L);
  CHL_CALL(L, cuhash_find_nearest(*tree, queries, batch, k, radius, base, rows, distances, &error));
  return 2;
}

static int tree_find_within(lua_State *L) {
  cuhash_tree **tree = check_tree(L);
  chl_check_options(L, 4, "batch base");
  double radius = chl_check_number(L, 3, "radius");
  const cuhash_array *queries = check_queries(L), *batch = get_batch_option(L, 4);
  int base = chl_get_base_option(L, 4);
  cuhash_array *rows = chl_new_array(L), *query_rows = chl_new_array(L), *counts = chl_new_array(L);
  CHL_CALL(
      L, cuhash_find_within(*tree, queries, batch, radius, base, rows, query_rows, counts, &error));
  return 3;
}

static int tree_count_within(lua_State *L) {
  cuhash_tree **tree = check_tree(L);
  chl_check_options(L, 4, "batch");
  double radius = chl_check_number(L, 3, "radius");
  const cuhash_array *queries = check_queries(L), *batch = get_batch_option(L, 4);
  cuhash_array *counts = chl_new_array(L);
  CHL_CALL(L, cuhash_count_within(*tree, queries, batch, radius, counts, &error));
  return 1;
}

static cuhash_tree_info get_info(lua_State *L) { return cuhash_tree_get_info(*check_tree(L)); }

static int tree_length(lua_State *L) {
  lua_pushinteger(L, get_info(L).rows);
  return 1;
}

static int tree_device(lua_State *L) {
  lua_pushstring(L, cuhash_device_name(get_info(L).device).text);
  return 1;
}

static int tree_stats(lua_State *L) {
  cuhash_tree_info info = get_info(L);
  lua_createtable(L, 0, 5);
  chl_set_integer(L, "rows", info.rows);
  chl_set_integer(L, "dims", info.dims);
  chl_set_integer(L, "bytes", (int64_t)info.bytes);
  chl_set_string(L, "dtype", cuhash_dtype_name(info.dtype));
  chl_set_boolean(L, "batched", info.batched);
  return 1;
}

static int tree_describe(lua_State *L) {
  cuhash_tree_info info = get_info(L);
  lua_pushfstring(L, "cuhash.tree of %I points, %d-D %s%s, on %s", (lua_Integer)info.rows,
                  info.dims, cuhash_dtype_name(info.dtype), info.batched ? " batched" : "",
                  cuhash_device_name(info.device).text);
  return 1;
}

// Reads a list of 2 or 3 numbers into `values`.
static cuhash_reals get_viewpoint_option(lua_State *L, int options, double values[3]) {
  int index = chl_push_option(L, options, "viewpoint");
  if (!index) return (cuhash_reals){};
  int64_t count = chl_check_list_length(L, index, "viewpoint");
  if (count != 2 && count != 3)
    chl_raise_error(L, "viewpoint: 2 or 3 coordinates expected, got %I", (lua_Integer)count);
  for (int axis = 0; axis < count; axis++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, axis + 1);
    values[axis] = chl_check_number(L, -1, "viewpoint");
  }
  return (cuhash_reals){values, (int)count};
}

static int module_estimate_normals(lua_State *L) {
  chl_check_options(L, 2, "k radius viewpoint device");
  const cuhash_array *points = chl_check_array(L, 1, "points");
  int64_t k = get_count_option(L, 2, "k", DEFAULT_NORMAL_NEIGHBORS);
  double radius = get_radius_option(L, 2), values[3];
  cuhash_reals viewpoint = get_viewpoint_option(L, 2, values);
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array *normals = chl_new_array(L), *curvatures = chl_new_array(L);
  CHL_CALL(L, cuhash_estimate_normals(context, points, k, radius, viewpoint, normals, curvatures,
                                      &error));
  return 2;
}

static int module_cluster_points(lua_State *L) {
  chl_check_options(L, 3, "min_points device");
  const cuhash_array *points = chl_check_array(L, 1, "points");
  double radius = chl_check_number(L, 2, "radius");
  int64_t min_points = get_count_option(L, 3, "min_points", 1), count = 0;
  cuhash_context *context = chl_get_context_option(L, 3, 1);
  cuhash_array *labels = chl_new_array(L);
  CHL_CALL(L,
           cuhash_cluster_points(context, points, radius, min_points, 1, labels, &count, &error));
  lua_pushinteger(L, count);
  return 2;
}

static void free_tree(void *payload) { cuhash_tree_free(*(cuhash_tree **)payload); }

static const chl_entry methods[] = {
    {"find_nearest", tree_find_nearest, 3},
    {"find_within", tree_find_within, 4},
    {"count_within", tree_count_within, 4},
    {"__len", tree_length, CHL_VARIADIC},
    {"device", tree_device, 1},
    {"stats", tree_stats, 1},
    {"__describe", tree_describe, CHL_VARIADIC},
    {},
};

static const chl_class tree_class = {"cuhash.tree", sizeof(cuhash_tree *), free_tree, methods};

static const chl_entry functions[] = {
    {"build_tree", module_build_tree, 2},
    {"estimate_normals", module_estimate_normals, 2},
    {"cluster_points", module_cluster_points, 3},
    {},
};

void chl_open_search(lua_State *L) {
  chl_define_class(L, &tree_class, nullptr);
  chl_set_functions(L, functions);
}
