// Loads files, whole or in chunks.
#include <string.h>

#include "src/lua/file_header.h"

#define READ_OPTIONS "format columns width fields dtype device decimal name"

// The options' strings and lists stay on the stack, so they cannot be collected.
static cuhash_read_options read_options(lua_State *L, int index, bool *returns_fields) {
  static const char *const decimal_separators[] = {".", ",", NULL};
  cuhash_read_options options = {sizeof options};
  options.format = chl_get_string_option(L, index, "format");
  options.name = chl_get_string_option(L, index, "name");
  options.dtype = chl_get_dtype_option(L, index, CUHASH_NO_DTYPE);
  if (chl_push_option(L, index, "decimal"))
    options.decimal = *decimal_separators[chl_check_choice(L, -1, "decimal", decimal_separators)];
  options.width = (int)chl_get_integer_option(L, index, "width", 1, CUHASH_MAX_COLUMNS);
  if (chl_push_option(L, index, "columns")) {
    options.columns = chl_read_column_list(L, "columns", CUHASH_MAX_COLUMNS, &options.column_count);
    if (!options.column_count) chl_raise_error(L, "columns: at least one expected, got none");
  }
  *returns_fields = chl_push_option(L, index, "fields") && lua_toboolean(L, -1);
  options.rejects_text_fields =
      *returns_fields && lua_type(L, -1) == LUA_TSTRING && strcmp(lua_tostring(L, -1), "all") == 0;
  options.all_fields = *returns_fields && (lua_isboolean(L, -1) || options.rejects_text_fields);
  if (*returns_fields && !options.all_fields) {
    options.fields = chl_read_column_list(L, "fields", CUHASH_MAX_FIELDS, &options.field_count);
  }
  return options;
}

static void release_data(void *payload) { cuhash_data_release(payload); }

// Owns the loaded arrays until buffers reference them.
static const chl_class data_class = {"cuhash.data", sizeof(cuhash_data), release_data, NULL};

// The __index metamethod that resolves fields[4] to fields["4"].
static int get_field_by_number(lua_State *L) {
  if (!lua_istable(L, 1) || !lua_isinteger(L, 2)) return 0;
  lua_pushfstring(L, "%I", lua_tointeger(L, 2));
  lua_rawget(L, 1);
  return 1;
}

static void push_fields(lua_State *L, const cuhash_data *data) {
  lua_createtable(L, 0, data->field_count);
  for (int i = 0; i < data->field_count; i++) {
    cuhash_array *array = chl_new_array(L);
    *array = cuhash_retain(&data->fields[i].values);
    lua_setfield(L, -2, data->fields[i].name);
  }
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, get_field_by_number);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
}

// Pushes the buffers of the data handle on top of the stack, closes it, and returns the result
// count.
static int push_data(lua_State *L, const cuhash_data *data, bool returns_fields) {
  int data_index = lua_gettop(L);
  cuhash_array *values = chl_new_array(L);
  *values = cuhash_retain(&data->values);
  if (returns_fields) {
    push_fields(L, data);
    chl_push_header(L, data);
  }
  chl_close_handle(L, data_index);
  return returns_fields ? 3 : 1;
}

static int module_load(lua_State *L) {
  const char *path = chl_check_path(L, 1);
  chl_check_options(L, 2, READ_OPTIONS);
  bool returns_fields = false;
  cuhash_read_options options = read_options(L, 2, &returns_fields);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_data *data = chl_new_handle(L, &data_class);
  CHL_FILE_CALL(L, cuhash_load(context, path, &options, data, &error));
  return push_data(L, data, returns_fields);
}

static int module_load_mesh(lua_State *L) {
  const char *path = chl_check_path(L, 1);
  chl_check_options(L, 2, "format fields dtype device decimal base");
  bool returns_fields = false;
  cuhash_read_options options = read_options(L, 2, &returns_fields);
  int base = chl_get_base_option(L, 2);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_array *faces = chl_new_array(L);
  int faces_index = lua_gettop(L);
  cuhash_data *data = chl_new_handle(L, &data_class);
  CHL_FILE_CALL(L, cuhash_load_mesh(context, path, &options, base, data, faces, &error));
  int result_count = push_data(L, data, returns_fields);
  lua_pushvalue(L, faces_index);
  lua_insert(L, -result_count);
  return result_count + 1;
}

// ---- Chunks

typedef struct chunk_iterator {
  cuhash_reader *reader;
  int64_t rows_per_chunk;
  bool returns_fields;
} chunk_iterator;

static const chl_class chunks_class;

static int module_chunks(lua_State *L) {
  const char *path = chl_check_path(L, 1);
  chl_check_options(L, 2, "rows " READ_OPTIONS);
  int64_t rows_per_chunk = chl_get_integer_option(L, 2, "rows", 1, INT64_MAX);
  bool returns_fields = false;
  cuhash_read_options options = read_options(L, 2, &returns_fields);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  chunk_iterator *self = chl_new_file_handle(L, &chunks_class);
  *self = (chunk_iterator){NULL, rows_per_chunk, returns_fields};
  CHL_CALL(L, cuhash_reader_open(context, path, &options, &self->reader, &error));
  // The fourth value is the one that a for loop closes.
  lua_pushnil(L);
  lua_pushnil(L);
  lua_pushvalue(L, -3);
  return 4;
}

static int chunks_next(lua_State *L) {
  const chunk_iterator *self = chl_check_handle(L, 1, &chunks_class);
  chl_check_iterator_arguments(L, "chunks", 2);
  bool returns_fields = self->returns_fields;
  cuhash_data *data = chl_new_handle(L, &data_class);
  CHL_CALL(L, cuhash_reader_next(self->reader, self->rows_per_chunk, data, &error));
  if (data->values.dtype) return push_data(L, data, returns_fields);
  lua_pushnil(L);
  return 1;
}

static const cuhash_reader *check_reader(lua_State *L) {
  return ((const chunk_iterator *)chl_check_handle(L, 1, &chunks_class))->reader;
}

static int chunks_rows(lua_State *L) {
  lua_pushinteger(L, cuhash_reader_rows(check_reader(L)));
  return 1;
}

static int chunks_has_column_names(lua_State *L) {
  lua_pushboolean(L, cuhash_reader_has_column_names(check_reader(L)));
  return 1;
}

static int chunks_progress(lua_State *L) {
  const cuhash_reader *reader = check_reader(L);
  int64_t row_count = cuhash_reader_rows(reader);
  lua_pushnumber(L, row_count ? (double)cuhash_reader_position(reader) / (double)row_count : 1);
  return 1;
}

static int chunks_describe(lua_State *L) {
  const cuhash_reader *reader = check_reader(L);
  lua_pushfstring(L, "cuhash.chunks, %I of %I rows read",
                  (lua_Integer)cuhash_reader_position(reader),
                  (lua_Integer)cuhash_reader_rows(reader));
  return 1;
}

static void free_reader(void *payload) { cuhash_reader_free(((chunk_iterator *)payload)->reader); }

static const chl_entry chunks_methods[] = {{"__call", chunks_next, CHL_VARIADIC},
                                           {"rows", chunks_rows, 1},
                                           {"has_column_names", chunks_has_column_names, 1},
                                           {"progress", chunks_progress, 1},
                                           {"__describe", chunks_describe, CHL_VARIADIC},
                                           {}};

static const chl_class chunks_class = {"cuhash.chunks", sizeof(chunk_iterator), free_reader,
                                       chunks_methods};

static const chl_entry functions[] = {
    {"load", module_load, 2}, {"load_mesh", module_load_mesh, 2}, {"chunks", module_chunks, 2}, {}};

void chl_open_load(lua_State *L) {
  chl_define_class(L, &data_class, NULL);
  chl_define_class(L, &chunks_class, NULL);
  chl_set_functions(L, functions);
}
