// Voxels: cells, groups and neighbourhoods.
#include "src/lua/binding.h"

// ---- Arguments

// The number of values at `index`: 1, or the length of a list.
static int count_axis_values(lua_State *L, int index, const char *name) {
  if (!lua_istable(L, index)) return 1;
  if (lua_rawlen(L, index) < 1 || lua_rawlen(L, index) > CUHASH_MAX_DIMS) {
    chl_raise_error(L, "%s: a number, or a list of one for each axis, expected", name);
  }
  chl_check_list_keys(L, index, name);
  return (int)lua_rawlen(L, index);
}

static void push_axis(lua_State *L, int index, int axis) {
  if (lua_istable(L, index)) {
    lua_rawgeti(L, index, axis + 1);
  } else {
    lua_pushvalue(L, index);
  }
}

cuhash_reals chl_read_axis_numbers(lua_State *L, int index, const char *name, double *values) {
  int count = index ? count_axis_values(L, index, name) : 0;
  for (int axis = 0; axis < count; axis++, lua_pop(L, 1)) {
    push_axis(L, index, axis);
    values[axis] = chl_check_number(L, -1, name);
  }
  return (cuhash_reals){values, count};
}

static cuhash_integers read_axis_integers(lua_State *L, int index, const char *name,
                                          int32_t *values) {
  int count = index ? count_axis_values(L, index, name) : 0;
  for (int axis = 0; axis < count; axis++, lua_pop(L, 1)) {
    push_axis(L, index, axis);
    values[axis] = (int32_t)chl_check_integer(L, -1, name, 1, INT32_MAX);
  }
  return (cuhash_integers){values, count};
}

void chl_read_kernel_options(lua_State *L, int options, chl_kernel_storage *storage) {
  cuhash_kernel *kernel = &storage->kernel;
  kernel->size =
      read_axis_integers(L, chl_push_option(L, options, "kernel"), "kernel", storage->size);
  kernel->dilation =
      read_axis_integers(L, chl_push_option(L, options, "dilation"), "dilation", storage->dilation);
  kernel->stride =
      read_axis_integers(L, chl_push_option(L, options, "stride"), "stride", storage->stride);
  kernel->transpose = chl_get_boolean_option(L, options, "transpose");
  kernel->offsets =
      chl_push_option(L, options, "offsets") ? chl_check_array(L, -1, "offsets") : nullptr;
}

void chl_push_offsets(lua_State *L, const cuhash_kernel *kernel, const cuhash_array *coords,
                      int dims, bool batched) {
  if (!dims) dims = coords->rank == 2 ? (int)coords->shape[1] : coords->shape[0] > 0;
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_array *offsets = chl_new_array(L);
  CHL_CALL(L, cuhash_kernel_offsets(host, kernel, dims ? dims - batched : 0, offsets, &error));
}

typedef struct grid_storage {
  cuhash_grid grid;
  double size[CUHASH_MAX_DIMS], origin[CUHASH_MAX_DIMS];
} grid_storage;

// The size is argument 2, and the options are argument 3.
static void read_grid(lua_State *L, grid_storage *storage) {
  storage->grid.size = chl_read_axis_numbers(L, 2, "size", storage->size);
  storage->grid.origin =
      chl_read_axis_numbers(L, chl_push_option(L, 3, "origin"), "origin", storage->origin);
}

// ---- Groups: a plain table of buffers, whose methods are in extend/voxels.lua and here

static const char groups_name[] = "cuhash.groups";
static const char *const part_names[] = {"coords", "inverse", "counts", "first"};
enum { PART_COUNT = 4 };

// A result, and the buffers allocated in advance for its arrays, so that no error can leak them.
typedef struct pending_groups {
  cuhash_groups groups;
  cuhash_array *parts[PART_COUNT];
} pending_groups;

static pending_groups push_groups(lua_State *L) {
  pending_groups pending = {};
  lua_createtable(L, 0, PART_COUNT + 1);
  for (int part = 0; part < PART_COUNT; part++) {
    pending.parts[part] = chl_new_array(L);
    lua_setfield(L, -2, part_names[part]);
  }
  luaL_setmetatable(L, groups_name);
  return pending;
}

static int return_groups(lua_State *L, const pending_groups *pending) {
  const cuhash_groups *groups = &pending->groups;
  const cuhash_array parts[PART_COUNT] = {groups->coords, groups->inverse, groups->counts,
                                          groups->first};
  for (int part = 0; part < PART_COUNT; part++) *pending->parts[part] = parts[part];
  chl_set_integer(L, "dropped", groups->dropped);
  return 1;
}

static int module_unique(lua_State *L) {
  chl_check_options(L, 2, "device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  pending_groups pending = push_groups(L);
  CHL_CALL(L, cuhash_unique(context, coords, 1, &pending.groups, &error));
  return return_groups(L, &pending);
}

static int module_voxelize(lua_State *L) {
  chl_check_options(L, 3, "origin batch device");
  const cuhash_array *points = chl_check_array(L, 1, "points");
  grid_storage storage;
  read_grid(L, &storage);
  const cuhash_array *batch =
      chl_push_option(L, 3, "batch") ? chl_check_array(L, -1, "batch") : nullptr;
  cuhash_context *context = chl_get_context_option(L, 3, 1);
  pending_groups pending = push_groups(L);
  CHL_CALL(L, cuhash_voxelize(context, points, &storage.grid, batch, 1, &pending.groups, &error));
  return return_groups(L, &pending);
}

static int module_coarsen(lua_State *L) {
  chl_check_options(L, 3, "batched device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  int32_t values[CUHASH_MAX_DIMS];
  cuhash_integers stride = read_axis_integers(L, 2, "stride", values);
  bool batched = chl_get_boolean_option(L, 3, "batched");
  cuhash_context *context = chl_get_context_option(L, 3, 1);
  pending_groups pending = push_groups(L);
  CHL_CALL(L, cuhash_coarsen(context, coords, stride, batched, 1, &pending.groups, &error));
  return return_groups(L, &pending);
}

static int groups_reduce(lua_State *L) {
  static const char *const names[] = {"sum", "mean", "min", "max", "first", nullptr};
  luaL_argexpected(L, lua_istable(L, 1), 1, groups_name);
  const cuhash_array *values = chl_check_array(L, 2, "values"), *parts[PART_COUNT];
  cuhash_reduction op = (cuhash_reduction)chl_check_choice(L, 3, "op", names);
  for (int part = 1; part < PART_COUNT; part++) {
    if (!chl_push_option(L, 1, part_names[part])) luaL_typeerror(L, 1, groups_name);
    parts[part] = chl_check_array(L, -1, part_names[part]);
  }
  cuhash_context *context = chl_get_operand_context(L, -1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_reduce(
                  context,
                  &(cuhash_groups){.inverse = *parts[1], .counts = *parts[2], .first = *parts[3]},
                  1, values, op, out, &error));
  return 1;
}

// ---- Other functions

static int module_quantize(lua_State *L) {
  chl_check_options(L, 3, "origin device");
  const cuhash_array *points = chl_check_array(L, 1, "points");
  grid_storage storage;
  read_grid(L, &storage);
  cuhash_context *context = chl_get_context_option(L, 3, 1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_quantize(context, points, &storage.grid, out, &error));
  return 1;
}

static int module_distinct(lua_State *L) { return chl_call_on_coords(L, cuhash_distinct); }

static int module_pairlist(lua_State *L) {
  chl_check_options(L, 2, "base");
  const cuhash_array *map = chl_check_array(L, 1, "map");
  int base = chl_get_base_option(L, 2);
  cuhash_array *rows = chl_new_array(L), *queries = chl_new_array(L), *counts = chl_new_array(L);
  CHL_CALL(
      L, cuhash_pairlist(chl_get_operand_context(L, 1), map, base, rows, queries, counts, &error));
  return 3;
}

static int module_dilate(lua_State *L) {
  chl_check_options(L, 2, CHL_KERNEL_OPTIONS " batched device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  chl_kernel_storage storage;
  chl_read_kernel_options(L, 2, &storage);
  bool batched = chl_get_boolean_option(L, 2, "batched");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_dilate(context, coords, &storage.kernel, batched, out, &error));
  return 1;
}

static int module_components(lua_State *L) {
  static const char *const names[] = {"face", "edge", "corner", nullptr};
  chl_check_options(L, 2, "connectivity batched device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  cuhash_connectivity connectivity = CUHASH_CORNER;
  if (chl_push_option(L, 2, "connectivity")) {
    connectivity = (cuhash_connectivity)chl_check_choice(L, -1, "connectivity", names);
  }
  bool batched = chl_get_boolean_option(L, 2, "batched");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array *out = chl_new_array(L);
  int64_t count = 0;
  CHL_CALL(L, cuhash_components(context, coords, connectivity, batched, 1, out, &count, &error));
  lua_pushinteger(L, count);
  return 2;
}

static const chl_entry groups_methods[] = {{"reduce", groups_reduce, 3}, {}};

static const chl_entry functions[] = {
    {"quantize", module_quantize, 3},
    {"unique", module_unique, 2},
    {"voxelize", module_voxelize, 3},
    {"coarsen", module_coarsen, 3},
    {"pairlist", module_pairlist, 2},
    {"dilate", module_dilate, 2},
    {"components", module_components, 2},
    {"distinct", module_distinct, 2},
    {},
};

void chl_open_voxels(lua_State *L) {
  chl_push_classes(L);
  luaL_newmetatable(L, groups_name);
  luaL_getsubtable(L, -1, "methods");
  chl_set_functions(L, groups_methods);
  lua_setfield(L, -2, "__index");
  lua_setfield(L, -2, groups_name);
  lua_pop(L, 1);
  chl_set_functions(L, functions);
}
