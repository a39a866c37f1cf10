// Rays: casting them at a table or a map, and listing the cells along segments.
#include <math.h>

#include "src/lua/grid.h"
#include "src/lua/table.h"

static int cast_rays(lua_State *L, const chl_class *class) {
  cuhash_table **table = chl_check_handle(L, 1, class);
  chl_check_options(L, 4, "max_distance base");
  const cuhash_array *origins = chl_check_array(L, 2, "origins");
  const cuhash_array *directions = chl_check_array(L, 3, "directions");
  double max_distance =
      chl_push_option(L, 4, "max_distance") ? chl_check_number(L, -1, "max_distance") : INFINITY;
  int base = chl_get_base_option(L, 4);
  cuhash_array *rows = chl_new_array(L);
  cuhash_array *distances = chl_new_array(L);
  cuhash_array *normals = chl_new_array(L);
  CHL_CALL(L, cuhash_cast_rays(*table, origins, directions, max_distance, base, rows, distances,
                               normals, &error));
  return 3;
}

static int table_cast_rays(lua_State *L) { return cast_rays(L, &chl_table_class); }
static int map_cast_rays(lua_State *L) { return cast_rays(L, &chl_map_class); }

static int module_traverse_rays(lua_State *L) {
  chl_check_options(L, 4, "origin device");
  const cuhash_array *origins = chl_check_array(L, 1, "origins");
  const cuhash_array *ends = chl_check_array(L, 2, "ends");
  chl_grid_storage storage;
  chl_read_grid(L, 3, 4, &storage);
  // One origin is usually a list, which selects no device.
  const chl_buffer *first_operand = chl_check_handle(L, 1, &chl_buffer_class);
  cuhash_context *context = chl_get_context_option(L, 4, first_operand->is_list ? 2 : 1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_traverse_rays(context, origins, ends, &storage.grid, out, &error));
  return 1;
}

void chl_open_rays(lua_State *L) {
  static const chl_entry table_methods[] = {{"cast_rays", table_cast_rays, 4}, {}};
  static const chl_entry map_methods[] = {{"cast_rays", map_cast_rays, 4}, {}};
  static const chl_entry functions[] = {{"traverse_rays", module_traverse_rays, 4}, {}};
  chl_define_class(L, &chl_table_class, table_methods);
  chl_define_class(L, &chl_map_class, map_methods);
  chl_set_functions(L, functions);
}
