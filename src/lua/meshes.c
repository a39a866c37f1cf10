// Meshes to voxels, and back.
#include "src/lua/grid.h"

static int module_voxelize_mesh(lua_State *L) {
  chl_check_options(L, 4, "origin solid device");
  const cuhash_array *vertices = chl_check_array(L, 1, "vertices");
  const cuhash_array *faces = chl_check_array(L, 2, "faces");
  chl_grid_storage storage;
  chl_read_grid(L, 3, 4, &storage);
  bool solid = chl_get_boolean_option(L, 4, "solid");
  cuhash_context *context = chl_get_context_option(L, 4, 1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_voxelize_mesh(context, vertices, faces, &storage.grid, solid, 1, out, &error));
  return 1;
}

static int module_extract_faces(lua_State *L) {
  chl_check_options(L, 2, "device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array *vertices = chl_new_array(L), *faces = chl_new_array(L), *rows = chl_new_array(L);
  CHL_CALL(L, cuhash_extract_faces(context, coords, 1, vertices, faces, rows, &error));
  return 3;
}

static int module_extract_isosurface(lua_State *L) {
  chl_check_options(L, 3, "level device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  const cuhash_array *values = chl_check_array(L, 2, "values");
  double level = chl_push_option(L, 3, "level") ? chl_check_number(L, -1, "level") : 0;
  cuhash_context *context = chl_get_context_option(L, 3, 1);
  cuhash_array *vertices = chl_new_array(L), *faces = chl_new_array(L);
  CHL_CALL(L,
           cuhash_extract_isosurface(context, coords, values, level, 1, vertices, faces, &error));
  return 2;
}

static const chl_entry functions[] = {
    {"voxelize_mesh", module_voxelize_mesh, 4},
    {"extract_faces", module_extract_faces, 2},
    {"extract_isosurface", module_extract_isosurface, 3},
    {},
};

void chl_open_meshes(lua_State *L) { chl_set_functions(L, functions); }
