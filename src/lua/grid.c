#include "src/lua/grid.h"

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

// An `index` of 0 gives an empty list.
static cuhash_reals read_axis_numbers(lua_State *L, int index, const char *name, double *values) {
  int count = index ? count_axis_values(L, index, name) : 0;
  for (int axis = 0; axis < count; axis++, lua_pop(L, 1)) {
    push_axis(L, index, axis);
    values[axis] = chl_check_number(L, -1, name);
  }
  return (cuhash_reals){values, count};
}

cuhash_integers chl_read_axis_integers(lua_State *L, int index, const char *name, int32_t *values) {
  int count = index ? count_axis_values(L, index, name) : 0;
  for (int axis = 0; axis < count; axis++, lua_pop(L, 1)) {
    push_axis(L, index, axis);
    values[axis] = (int32_t)chl_check_integer(L, -1, name, 1, INT32_MAX);
  }
  return (cuhash_integers){values, count};
}

void chl_read_grid(lua_State *L, int size_index, int options, chl_grid_storage *storage) {
  storage->grid.size = read_axis_numbers(L, size_index, "size", storage->size);
  storage->grid.origin =
      read_axis_numbers(L, chl_push_option(L, options, "origin"), "origin", storage->origin);
}

void chl_read_grid_options(lua_State *L, int options, chl_grid_storage *storage) {
  int top = lua_gettop(L);
  chl_read_grid(L, chl_push_option(L, options, "size"), options, storage);
  if (storage->grid.origin.count && !storage->grid.size.count)
    chl_raise_error(L, "origin: the option size is required with it");
  lua_settop(L, top);
}

void chl_set_grid_fields(lua_State *L, cuhash_grid grid, int dims, bool batched) {
  if (!grid.size.count) return;
  // Copied before any allocation, whose finalisers could close the owner of `grid`.
  double size[CUHASH_MAX_DIMS], origin[CUHASH_MAX_DIMS];
  int axis_count = dims ? dims - batched : grid.size.count;
  for (int axis = 0; axis < axis_count; axis++) {
    size[axis] = grid.size.values[axis % grid.size.count];
    origin[axis] = grid.origin.values[axis % grid.origin.count];
  }
  chl_set_numbers(L, "size", size, axis_count);
  chl_set_numbers(L, "origin", origin, axis_count);
}
