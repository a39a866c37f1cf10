#include "src/lua/file_header.h"

#define HEADER_KEYS                                                                           \
  "field_order crs scale offset point_format version las viewpoint width height f32_columns " \
  "color_fields face_count"

const cuhash_column *chl_read_column_list(lua_State *L, const char *key, int max_count,
                                          int *count) {
  int list_index = lua_gettop(L);
  if (!lua_istable(L, list_index) || lua_rawlen(L, list_index) > (size_t)max_count) {
    chl_raise_error(L, "%s: a list of at most %d names or numbers expected, got %s", key, max_count,
                    chl_describe_value(L, list_index));
  }
  *count = (int)lua_rawlen(L, list_index);
  lua_pushnil(L);
  if (!*count && lua_next(L, list_index))
    chl_raise_error(L, "%s: a list expected, got a table with keys", key);
  chl_check_list_keys(L, list_index, key);
  cuhash_column *columns = lua_newuserdatauv(L, (size_t)*count * sizeof *columns, 0);
  lua_createtable(L, *count, 0);
  for (int i = 0; i < *count; i++) {
    columns[i] =
        lua_rawgeti(L, list_index, i + 1) == LUA_TSTRING
            ? (cuhash_column){.name = chl_check_string(L, -1, key)}
            : (cuhash_column){.index = (int)chl_check_integer(L, -1, key, 1, INT32_MAX) - 1};
    lua_rawseti(L, -2, i + 1);
  }
  return columns;
}

// Sets a list of the strings that are the first member of each of `count` items.
static void set_names(lua_State *L, const char *key, const void *items, size_t item_size,
                      int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_pushstring(L, *(const char *const *)((const char *)items + (size_t)i * item_size));
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, key);
}

void chl_push_header(lua_State *L, const cuhash_data *data) {
  const cuhash_header *header = &data->header;
  lua_newtable(L);
  set_names(L, "field_order", data->fields, sizeof *data->fields, data->field_count);
  if (header->crs) chl_set_string(L, "crs", header->crs);
  if (header->las) {
    chl_set_numbers(L, "scale", header->scale, 3);
    chl_set_numbers(L, "offset", header->offset, 3);
    chl_set_integer(L, "point_format", header->point_format);
    lua_pushfstring(L, "1.%d", header->minor_version);
    lua_setfield(L, -2, "version");
    lua_pushlstring(L, header->las, header->las_size);
    lua_setfield(L, -2, "las");
  }
  bool has_viewpoint = false;
  for (int i = 0; i < 7; i++) has_viewpoint |= header->viewpoint[i] != 0;
  if (has_viewpoint) chl_set_numbers(L, "viewpoint", header->viewpoint, 7);
  if (header->height) {
    chl_set_integer(L, "width", header->width);
    chl_set_integer(L, "height", header->height);
  }
  if (header->face_count) chl_set_integer(L, "face_count", header->face_count);
  if (header->f32_column_count) {
    set_names(L, "f32_columns", header->f32_columns, sizeof *header->f32_columns,
              header->f32_column_count);
  }
  if (header->color_fields[0]) {
    set_names(L, "color_fields", header->color_fields, sizeof *header->color_fields, 3);
  }
}

// Reads a list of `count` numbers, for which one number may stand if `count` is 3. Returns whether
// the key is present.
static bool read_numbers(lua_State *L, int header_index, const char *key, double *numbers,
                         int count) {
  int index = chl_push_option(L, header_index, key);
  if (!index) return false;
  bool is_list = lua_istable(L, index);
  if (is_list ? lua_rawlen(L, index) != (size_t)count : count != 3) {
    chl_raise_error(L, "%s: a list of %d numbers expected", key, count);
  }
  for (int i = 0; i < count; i++) {
    is_list ? (void)lua_rawgeti(L, index, i + 1) : lua_pushvalue(L, index);
    numbers[i] = chl_check_number(L, -1, key);
    lua_pop(L, 1);
  }
  return true;
}

static const cuhash_column *read_names(lua_State *L, int header_index, const char *key,
                                       int max_count, int *count) {
  *count = 0;
  if (!chl_push_option(L, header_index, key)) return NULL;
  const cuhash_column *columns = chl_read_column_list(L, key, max_count, count);
  for (int i = 0; i < *count; i++) {
    if (!columns[i].name) chl_raise_error(L, "%s: names expected, got a number", key);
  }
  return columns;
}

void chl_read_header(lua_State *L, int options_index, cuhash_header *header) {
  static const char *const versions[] = {"1.0", "1.1", "1.2", "1.3", "1.4", "1.5", NULL};
  int index = chl_push_option(L, options_index, "header"), count = 0;
  if (!index) {
    lua_newtable(L);
    return;
  }
  if (!lua_istable(L, index)) {
    chl_raise_error(L, "header: a table expected, got %s", chl_describe_value(L, index));
  }
  chl_check_options(L, index, HEADER_KEYS);
  header->crs = chl_get_string_option(L, index, "crs");
  if (read_numbers(L, index, "scale", header->scale, 3) &&
      (header->scale[0] == 0 || header->scale[1] == 0 || header->scale[2] == 0)) {
    chl_raise_error(L, "scale: numbers other than 0 expected");
  }
  header->has_offset = read_numbers(L, index, "offset", header->offset, 3);
  read_numbers(L, index, "viewpoint", header->viewpoint, 7);
  header->has_point_format = chl_push_option(L, index, "point_format");
  header->point_format = (int)chl_get_integer_option(L, index, "point_format", 0, 10);
  header->width = chl_get_integer_option(L, index, "width", 0, INT64_MAX);
  header->height = chl_get_integer_option(L, index, "height", 0, INT64_MAX);
  if (chl_push_option(L, index, "version")) {
    header->minor_version = chl_check_choice(L, -1, "version", versions);
  }
  if (chl_push_option(L, index, "las")) {
    cuhash_text las = chl_check_text(L, -1, "las");
    header->las = las.bytes;
    header->las_size = las.size;
  }
  header->f32_columns =
      read_names(L, index, "f32_columns", CUHASH_MAX_COLUMNS, &header->f32_column_count);
  const cuhash_column *names = read_names(L, index, "color_fields", 3, &count);
  for (int i = 0; i < count; i++) header->color_fields[i] = names[i].name;
  names = read_names(L, index, "field_order", CUHASH_MAX_COLUMNS, &count);
  lua_createtable(L, 0, count);
  for (int i = count - 1; i >= 0; i--) chl_set_integer(L, names[i].name, i + 1);
}
