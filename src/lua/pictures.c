// Pictures, in a file or for a terminal.
#include "src/lua/binding.h"

#define SHARED_OPTIONS "color palette view cutaway legend"

static cuhash_picture_options read_shared_options(lua_State *L, int options) {
  static const char *const palettes[] = {"values", "labels", nullptr};
  static const char *const views[] = {"iso", "top", "front", "side", nullptr};
  cuhash_picture_options result = {};
  if (chl_push_option(L, options, "color")) result.color = chl_check_array(L, -1, "color");
  if (chl_push_option(L, options, "palette")) {
    result.palette = CUHASH_VALUES + chl_check_choice(L, -1, "palette", palettes);
  }
  if (chl_push_option(L, options, "view"))
    result.view = CUHASH_ISO + chl_check_choice(L, -1, "view", views);
  result.keeps_ceiling =
      chl_push_option(L, options, "cutaway") && !chl_get_boolean_option(L, options, "cutaway");
  result.omits_legend =
      chl_push_option(L, options, "legend") && !chl_get_boolean_option(L, options, "legend");
  return result;
}

static int module_render(lua_State *L) {
  chl_check_options(L, 3, SHARED_OPTIONS " width height");
  const char *path = chl_check_path(L, 2);
  const cuhash_array *points = chl_check_array(L, 1, "points");
  cuhash_picture_options options = read_shared_options(L, 3);
  options.width = (int)chl_get_integer_option(L, 3, "width", 1, CUHASH_MAX_PICTURE);
  options.height = (int)chl_get_integer_option(L, 3, "height", 1, CUHASH_MAX_PICTURE);
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  CHL_FILE_CALL(L, cuhash_render(host, points, path, &options, &error));
  lua_pushboolean(L, true);
  return 1;
}

static int module_sketch(lua_State *L) {
  chl_check_options(L, 2, SHARED_OPTIONS " columns rows");
  const cuhash_array *points = chl_check_array(L, 1, "points");
  cuhash_picture_options options = read_shared_options(L, 2);
  options.width = (int)chl_get_integer_option(L, 2, "columns", 1, CUHASH_MAX_SKETCH);
  options.height = (int)chl_get_integer_option(L, 2, "rows", 1, CUHASH_MAX_SKETCH);
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_array *text = chl_new_array(L);
  lua_toclose(L, -1);
  CHL_CALL(L, cuhash_sketch(host, points, &options, text, &error));
  lua_pushlstring(L, text->data, cuhash_bytes(text));
  return 1;
}

static const chl_entry functions[] = {
    {"render", module_render, 3}, {"sketch", module_sketch, 2}, {}};

void chl_open_pictures(lua_State *L) { chl_set_functions(L, functions); }
