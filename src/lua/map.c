// Maps.
#include <stdlib.h>
#include <string.h>

#include "src/lua/grid.h"
#include "src/lua/table.h"

static chl_map *check_map(lua_State *L) { return chl_check_handle(L, 1, &chl_map_class); }

// A copy, because a finaliser may close the map during any Lua call that allocates.
static cuhash_map_field get_field(lua_State *L, int field) {
  return cuhash_map_get_options(((chl_map *)chl_check_open_handle(L, 1))->map).fields[field];
}

static int count_fields(const chl_map *self) {
  return cuhash_map_get_options(self->map).field_count;
}

static void push_field_names(lua_State *L, int field_count) {
  lua_pushstring(L, field_count ? "" : "none");
  for (int field = 0; field < field_count; field++) {
    lua_pushfstring(L, field ? ", %s" : "%s", get_field(L, field).name);
    lua_concat(L, 2);
  }
}

// Returns the index of the field whose name is at `index`.
static int check_field(lua_State *L, const chl_map *self, int index, const char *parameter) {
  const char *name = chl_check_string(L, index, parameter);
  int field = cuhash_map_find_field(self->map, name);
  if (field >= 0) return field;
  push_field_names(L, count_fields(self));
  chl_raise_error(L, "%s: unknown field '%s' (the fields are: %s)", parameter, name,
                  lua_tostring(L, -1));
}

static void check_named_table(lua_State *L, int index, const char *parameter) {
  if (lua_istable(L, index)) return;
  chl_raise_error(L, "%s: a table by field name expected, got %s", parameter,
                  chl_describe_value(L, index));
}

// ---- Creating

// Reads the name and the type that lua_next has pushed.
static cuhash_map_field read_field(lua_State *L) {
  cuhash_map_field field = {};
  const char *name = chl_check_string(L, -2, "fields: a field's name");
  if (!*name || strlen(name) >= sizeof field.name) {
    chl_raise_error(L, "fields: a name of 1 to %d bytes expected, got '%s'",
                    CUHASH_MAX_MAP_FIELD_NAME, name);
  }
  memcpy(field.name, name, strlen(name));
  if (!lua_istable(L, -1)) {
    field.dtype = chl_check_dtype(L, -1);
    return field;
  }
  if (chl_check_list_length(L, -1, "fields") != 2)
    chl_raise_error(L, "fields: a dtype or {dtype, width} expected for '%s'", name);
  lua_rawgeti(L, -1, 1);
  lua_rawgeti(L, -2, 2);
  field.dtype = chl_check_dtype(L, -2);
  field.width = (int)chl_check_integer(L, -1, "width", 1, CUHASH_MAX_MAP_FIELD_WIDTH);
  lua_pop(L, 2);
  return field;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const cuhash_map_field *)a)->name, ((const cuhash_map_field *)b)->name);
}

// Sorts them by name, so that equal maps give equal files.
static int read_fields(lua_State *L, cuhash_map_field *fields) {
  int count = 0;
  if (!chl_push_option(L, 1, "fields")) lua_pushnil(L);
  check_named_table(L, -1, "fields");
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (count == CUHASH_MAX_MAP_FIELDS)
      chl_raise_error(L, "fields: at most %d expected", CUHASH_MAX_MAP_FIELDS);
    fields[count++] = read_field(L);
  }
  qsort(fields, (size_t)count, sizeof *fields, compare_names);
  return count;
}

static int publish_map(chl_map *self) {
  self->table = cuhash_map_get_table(self->map);
  return 1;
}

static int module_create_map(lua_State *L) {
  chl_check_options(L, 1, "dims fields batched size origin capacity device");
  if (!chl_push_option(L, 1, "dims")) lua_pushnil(L);
  cuhash_map_field fields[CUHASH_MAX_MAP_FIELDS];
  chl_grid_storage grid;
  cuhash_map_options options = {.dims = (int)chl_check_integer(L, -1, "dims", 1, CUHASH_MAX_DIMS),
                                .fields = fields};
  options.batched = chl_get_boolean_option(L, 1, "batched");
  options.field_count = read_fields(L, fields);
  chl_read_grid_options(L, 1, &grid);
  options.grid = grid.grid;
  options.capacity = chl_get_integer_option(L, 1, "capacity", 0, CUHASH_MAX_ROWS);
  cuhash_context *context = chl_get_context_option(L, 1, 0);
  chl_map *self = chl_new_handle(L, &chl_map_class);
  CHL_CALL(L, cuhash_map_create(context, &options, &self->map, &error));
  return publish_map(self);
}

static int map_to(lua_State *L) {
  chl_map *self = check_map(L);
  cuhash_context *context = cuhash_lua_context(L, chl_check_device(L, 2));
  chl_map *copy = chl_new_handle(L, &chl_map_class);
  CHL_CALL(L, cuhash_map_copy(context, self->map, &copy->map, &error));
  return publish_map(copy);
}

int chl_push_stored_map(lua_State *L, cuhash_context *context, cuhash_pack *const *pack,
                        cuhash_text name) {
  chl_map *self = chl_new_handle(L, &chl_map_class);
  CHL_FILE_CALL(L, cuhash_pack_get_map(context, *pack, name, &self->map, &error));
  return publish_map(self);
}

static int map_save(lua_State *L) {
  chl_map *self = check_map(L);
  const char *path = chl_check_path(L, 2);
  CHL_FILE_CALL(L, cuhash_map_save(self->map, path, &error));
  lua_pushboolean(L, true);
  return 1;
}

// ---- Batches

static cuhash_map_op check_op(lua_State *L) {
  static const char *const names[] = {"replace", "add", "min", "max", nullptr};
  return (cuhash_map_op)chl_check_choice(L, -1, "op", names);
}

static void read_ops(lua_State *L, const chl_map *self, cuhash_map_update *updates) {
  if (!chl_push_option(L, 4, "op")) return;
  if (lua_istable(L, -1)) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
      int field = check_field(L, self, -2, "op");
      updates[field].op = check_op(L);
    }
    return;
  }
  cuhash_map_op op = check_op(L);
  for (int field = 0; field < CUHASH_MAX_MAP_FIELDS; field++) updates[field].op = op;
}

// Lua values are read as 64-bit numbers, so that the library's conversion names the field.
static cuhash_dtype get_list_dtype(cuhash_dtype dtype) {
  return dtype == CUHASH_U64 ? dtype : CUHASH_NO_DTYPE;
}

static int map_set_values(lua_State *L) {
  chl_map *self = check_map(L);
  chl_check_options(L, 4, "op");
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  cuhash_map_update updates[CUHASH_MAX_MAP_FIELDS] = {};
  check_named_table(L, 3, "values");
  read_ops(L, self, updates);
  lua_newtable(L);  // keeps the buffers alive
  for (lua_pushnil(L); lua_next(L, 3);) {
    int index = check_field(L, self, -2, "values");
    cuhash_map_field field = get_field(L, index);
    char name[sizeof "values." + CUHASH_MAX_MAP_FIELD_NAME] = "values.";
    memcpy(name + strlen(name), field.name, sizeof field.name);
    updates[index].values = chl_check_typed_array(L, -1, name, get_list_dtype(field.dtype));
    lua_rawseti(L, -3, index + 1);
  }
  CHL_CALL(L, cuhash_map_set_values(self->map, coords, updates, &error));
  lua_settop(L, 1);
  return 1;
}

// Pushes a table with a buffer for each field in the list at `names`, or for all if that is 0.
static void push_outputs(lua_State *L, const chl_map *self, int names, cuhash_array **outputs) {
  int64_t count = names ? chl_check_list_length(L, names, "fields") : count_fields(self);
  lua_newtable(L);
  for (int i = 0; i < count; i++) {
    int field = i;
    if (names) {
      lua_rawgeti(L, names, i + 1);
      field = check_field(L, self, -1, "fields");
      lua_pop(L, 1);
    }
    outputs[field] = chl_new_array(L);
    lua_setfield(L, -2, get_field(L, field).name);
  }
}

static const cuhash_array *get_fill_option(lua_State *L, int options, cuhash_dtype dtype) {
  if (!chl_push_option(L, options, "fill")) return nullptr;
  return chl_check_typed_array(L, -1, "fill", get_list_dtype(dtype));
}

static int map_get_values(lua_State *L) {
  chl_map *self = check_map(L);
  chl_check_options(L, 3, "fields fill");
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  const cuhash_array *fill = get_fill_option(L, 3, CUHASH_NO_DTYPE);
  cuhash_array *values[CUHASH_MAX_MAP_FIELDS] = {};
  push_outputs(L, self, chl_push_option(L, 3, "fields"), values);
  cuhash_array *found = chl_new_array(L);
  CHL_CALL(L, cuhash_map_get_values(self->map, coords, fill, values, found, &error));
  return 2;
}

static int map_get_items(lua_State *L) {
  chl_map *self = check_map(L);
  cuhash_array *coords = chl_new_array(L), *values[CUHASH_MAX_MAP_FIELDS] = {};
  push_outputs(L, self, 0, values);
  cuhash_array *slots = chl_new_array(L);
  CHL_CALL(L, cuhash_map_get_items(self->map, 1, coords, values, slots, &error));
  return 3;
}

static int map_gather_field(lua_State *L) {
  chl_map *self = check_map(L);
  chl_check_options(L, 4, "fill base");
  int field = check_field(L, self, 2, "field"), base = chl_get_base_option(L, 4);
  const cuhash_array *slots = chl_check_array(L, 3, "slots");
  const cuhash_array *fill = get_fill_option(L, 4, get_field(L, field).dtype);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_map_gather_field(self->map, field, slots, base, fill, out, &error));
  return 1;
}

static int map_erase_keys(lua_State *L) {
  chl_map *self = check_map(L);
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  CHL_CALL(L, cuhash_map_erase_keys(self->map, coords, &error));
  lua_settop(L, 1);
  return 1;
}

static int map_clear(lua_State *L) {
  chl_map *self = check_map(L);
  CHL_CALL(L, cuhash_map_clear(self->map, &error));
  lua_settop(L, 1);
  return 1;
}

// ---- Single keys. A successful call leaves no garbage, so it skips the collector's accounting.

static cuhash_number check_number(lua_State *L, int index, cuhash_dtype dtype) {
  if (chl_is_float(dtype)) return (cuhash_number){.real = chl_check_number(L, index, "value")};
  if (lua_isboolean(L, index)) return (cuhash_number){.integer = lua_toboolean(L, index)};
  return (cuhash_number){.integer = chl_check_integer(L, index, "value", INT64_MIN, INT64_MAX)};
}

// Reads a list of the field's width, or one number for all its elements.
static void check_value(lua_State *L, int index, const cuhash_map_field *field,
                        cuhash_number *value) {
  if (!field->width || !lua_istable(L, index)) {
    value[0] = check_number(L, index, field->dtype);
    for (int i = 1; i < field->width; i++) value[i] = value[0];
    return;
  }
  int64_t length = chl_check_list_length(L, index, "value");
  if (length != field->width) {
    chl_raise_error(L, "value: a list of %d expected for '%s', got one of %I", field->width,
                    field->name, (lua_Integer)length);
  }
  for (int i = 0; i < field->width; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, i + 1);
    value[i] = check_number(L, -1, field->dtype);
  }
}

static void push_number(lua_State *L, cuhash_number number, cuhash_dtype dtype) {
  if (chl_is_float(dtype)) {
    lua_pushnumber(L, number.real);
  } else if (dtype == CUHASH_BOOL) {
    lua_pushboolean(L, number.integer != 0);
  } else {
    lua_pushinteger(L, number.integer);
  }
}

static int map_get_value(lua_State *L) {
  chl_map *self = check_map(L);
  int32_t key[CUHASH_MAX_DIMS];
  int index = check_field(L, self, 2, "field"), dims = chl_check_key(L, 3, key);
  cuhash_number value[CUHASH_MAX_MAP_FIELD_WIDTH];
  bool found = false;
  if (cuhash_map_get_value(self->map, index, key, dims, value, &found, nullptr) != CUHASH_OK)
    CHL_CALL(L, cuhash_map_get_value(self->map, index, key, dims, value, &found, &error));
  if (!found) {
    lua_pushnil(L);
    return 1;
  }
  cuhash_map_field field = get_field(L, index);
  if (!field.width) {
    push_number(L, value[0], field.dtype);
    return 1;
  }
  lua_createtable(L, field.width, 0);
  for (int i = 0; i < field.width; i++) {
    push_number(L, value[i], field.dtype);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int map_set_value(lua_State *L) {
  chl_map *self = check_map(L);
  int index = check_field(L, self, 2, "field");
  cuhash_map_field field = get_field(L, index);
  cuhash_number value[CUHASH_MAX_MAP_FIELD_WIDTH];
  check_value(L, 3, &field, value);
  int32_t key[CUHASH_MAX_DIMS];
  int dims = chl_check_key(L, 4, key);
  if (cuhash_map_set_value(self->map, index, key, dims, value, nullptr) != CUHASH_OK)
    CHL_CALL(L, cuhash_map_set_value(self->map, index, key, dims, value, &error));
  lua_settop(L, 1);
  return 1;
}

static int map_erase_key(lua_State *L) {
  chl_map *self = check_map(L);
  int32_t key[CUHASH_MAX_DIMS];
  int dims = chl_check_key(L, 2, key);
  bool found = false;
  if (cuhash_map_erase_key(self->map, key, dims, &found, nullptr) != CUHASH_OK)
    CHL_CALL(L, cuhash_map_erase_key(self->map, key, dims, &found, &error));
  lua_pushboolean(L, found);
  return 1;
}

// ---- Properties

// Sets `fields` as cuhash.create_map takes it, and returns the bytes of one key's values.
static int64_t set_fields(lua_State *L, int field_count) {
  int64_t bytes = 0;
  lua_createtable(L, 0, field_count);
  for (int i = 0; i < field_count; i++) {
    cuhash_map_field field = get_field(L, i);
    bytes += (int64_t)cuhash_dtype_size(field.dtype) * (field.width ? field.width : 1);
    if (field.width) lua_createtable(L, 2, 0);
    lua_pushstring(L, cuhash_dtype_name(field.dtype));
    if (field.width) {
      lua_rawseti(L, -2, 1);
      lua_pushinteger(L, field.width);
      lua_rawseti(L, -2, 2);
    }
    lua_setfield(L, -2, field.name);
  }
  lua_setfield(L, -2, "fields");
  return bytes;
}

static int map_stats(lua_State *L) {
  chl_map *self = check_map(L);
  chl_push_table_stats(L);
  int64_t capacity = cuhash_map_get_options(self->map).capacity;
  chl_set_integer(L, "capacity", capacity);
  chl_set_integer(L, "value_bytes", capacity * set_fields(L, count_fields(self)));
  return 1;
}

static int map_describe(lua_State *L) {
  chl_map *self = check_map(L);
  chl_describe_table(L);
  lua_pushstring(L, "; fields: ");
  push_field_names(L, count_fields(self));
  lua_concat(L, 3);
  chl_escape_text(L);
  return 1;
}

static void free_map(void *payload) { cuhash_map_free(((chl_map *)payload)->map); }

static const chl_entry methods[] = {
    {"set_values", map_set_values, 4},
    {"get_values", map_get_values, 3},
    {"get_items", map_get_items, 1},
    {"gather_field", map_gather_field, 4},
    {"erase_keys", map_erase_keys, 2},
    {"clear", map_clear, 1},
    {"get_value", map_get_value, CHL_VARIADIC},
    {"set_value", map_set_value, CHL_VARIADIC},
    {"erase_key", map_erase_key, CHL_VARIADIC},
    {"to", map_to, 2},
    {"save", map_save, 2},
    {"stats", map_stats, 1},
    {"__describe", map_describe, CHL_VARIADIC},
    {},
};

const chl_class chl_map_class = {"cuhash.map", sizeof(chl_map), free_map, methods};

static const chl_entry functions[] = {{"create_map", module_create_map, 1}, {}};

void chl_open_maps(lua_State *L) {
  chl_define_table_kind(L, &chl_map_kind);
  chl_define_class(L, &chl_map_class, chl_table_read_methods);
  chl_set_functions(L, functions);
}
