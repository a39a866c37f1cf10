// Per-axis arguments, and the grid of every kind of table.
#ifndef CUHASH_SRC_LUA_GRID_H
#define CUHASH_SRC_LUA_GRID_H

#include "src/lua/binding.h"

#define CHL_GRID_OPTIONS "size origin"

typedef struct chl_grid_storage {
  cuhash_grid grid;
  double size[CUHASH_MAX_DIMS], origin[CUHASH_MAX_DIMS];
} chl_grid_storage;

// Reads a positive integer, or a list of one for each axis. An `index` of 0 gives an empty list.
cuhash_integers chl_read_axis_integers(lua_State *L, int index, const char *name, int32_t *values);

// Reads the size at `size_index`, or none if that is 0, and the option `origin`.
void chl_read_grid(lua_State *L, int size_index, int options, chl_grid_storage *storage);

// Reads CHL_GRID_OPTIONS. Without them, both counts of the grid are 0.
void chl_read_grid_options(lua_State *L, int options, chl_grid_storage *storage);

// Sets `size` and `origin` of the table on top of the stack to lists of one number for each spatial
// axis, unless `grid` is empty.
void chl_set_grid_fields(lua_State *L, cuhash_grid grid, int dims, bool batched);

#endif
