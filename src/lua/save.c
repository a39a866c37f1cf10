// Saves files, whole or in chunks.
#include <stdlib.h>
#include <string.h>

#include "src/lua/file_header.h"

// Fields that `field_order` does not list follow it in this order: numbered columns, other names,
// then the colour channels.
static int get_field_sort_key(const char *name) {
  static const char *const channels[] = {"red", "green", "blue", "alpha"};
  if (!name[strspn(name, "0123456789")]) return (int)strnlen(name, 10) - 11;
  for (int i = 0; i < 4; i++) {
    if (strcmp(name, channels[i]) == 0) return i + 1;
  }
  return 0;
}

typedef struct sortable_field {
  cuhash_field field;
  lua_Integer order;  // the index in `field_order`, or LUA_MAXINTEGER
} sortable_field;

static int compare_fields(const void *left, const void *right) {
  const sortable_field *a = left, *b = right;
  if (a->order != b->order) return a->order < b->order ? -1 : 1;
  int difference = get_field_sort_key(a->field.name) - get_field_sort_key(b->field.name);
  return difference ? difference : strverscmp(a->field.name, b->field.name);
}

// Pushes a list of the alternating keys and values of the table on top of the stack, and returns
// the pair count.
static int push_entries(lua_State *L) {
  int table_index = lua_gettop(L), field_count = 0;
  if (!lua_istable(L, table_index)) {
    chl_raise_error(L, "fields: a table of buffers by name expected, got %s",
                    chl_describe_value(L, table_index));
  }
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, table_index); field_count++) {
    if (field_count == CUHASH_MAX_FIELDS)
      chl_raise_error(L, "fields: at most %d expected", CUHASH_MAX_FIELDS);
    lua_rawseti(L, table_index + 1, 2 * field_count + 2);
    lua_pushvalue(L, -1);
    lua_rawseti(L, table_index + 1, 2 * field_count + 1);
  }
  return field_count;
}

typedef struct field_list {
  cuhash_field *fields;
  int count, entries_index;
} field_list;

// Reads the option `fields`, in the order of the table at `order_index`. Retains each field in a
// private buffer, because a finaliser could close the caller's.
static field_list read_fields(lua_State *L, int options_index, int order_index) {
  if (!chl_push_option(L, options_index, "fields")) return (field_list){};
  int field_count = push_entries(L), entries_index = lua_gettop(L);
  sortable_field *sorted = lua_newuserdatauv(L, (size_t)field_count * sizeof *sorted, 0);
  cuhash_field *fields = lua_newuserdatauv(L, (size_t)field_count * sizeof *fields, 0);
  for (int i = 0; i < field_count; i++) {
    lua_rawgeti(L, entries_index, 2 * i + 1);
    cuhash_field *field = &sorted[i].field;
    field->name = chl_check_string(L, -1, "fields: a name");
    sorted[i].order = lua_rawget(L, order_index) ? lua_tointeger(L, -1) : LUA_MAXINTEGER;
    lua_rawgeti(L, entries_index, 2 * i + 2);
    const cuhash_array *input = chl_check_array(L, -1, "fields");
    cuhash_array *retained = chl_new_array(L);
    field->values = *retained = cuhash_retain(input);
    lua_rawseti(L, entries_index, 2 * i + 2);
    lua_pop(L, 2);
  }
  qsort(sorted, (size_t)field_count, sizeof *sorted, compare_fields);
  for (int i = 0; i < field_count; i++) fields[i] = sorted[i].field;
  return (field_list){fields, field_count, entries_index};
}

static void release_fields(lua_State *L, field_list list) {
  for (int i = 0; i < list.count; i++) {
    lua_rawgeti(L, list.entries_index, 2 * i + 2);
    chl_close_handle(L, -1);
    lua_pop(L, 1);
  }
}

static int buffer_save(lua_State *L) {
  const chl_buffer *self = chl_check_handle(L, 1, &chl_buffer_class);
  const char *path = chl_check_path(L, 2);
  chl_check_options(L, 3, "format fields header faces base");
  const char *format = chl_get_string_option(L, 3, "format");
  cuhash_header header = {};
  chl_read_header(L, 3, &header);
  field_list list = read_fields(L, 3, lua_gettop(L));
  cuhash_write_options options = {sizeof options, format, list.fields, list.count, &header};
  if (chl_push_option(L, 3, "faces")) options.faces = chl_check_array(L, -1, "faces");
  options.base = chl_get_base_option(L, 3);
  cuhash_context *context = chl_get_operand_context(L, 1);
  cuhash_error error;
  cuhash_status status;
  CHL_CALL_WITH_RETRY(L, status, cuhash_save(context, &self->array, path, &options, &error));
  release_fields(L, list);
  if (status != CUHASH_OK) return chl_push_file_error(L, &error);
  lua_pushboolean(L, true);
  return 1;
}

// ---- Writers. The payload is a cuhash_writer pointer, and user value 1 holds the field order.

static const chl_class writer_class;

static int module_create_writer(lua_State *L) {
  const char *path = chl_check_path(L, 1);
  chl_check_options(L, 2, "format header row_count device");
  cuhash_header header = {};
  cuhash_writer_options options = {sizeof options, chl_get_string_option(L, 2, "format"), &header,
                                   chl_get_integer_option(L, 2, "row_count", 0, INT64_MAX)};
  chl_read_header(L, 2, &header);
  int order_index = lua_gettop(L);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_writer **writer = chl_new_file_handle(L, &writer_class);
  lua_pushvalue(L, order_index);
  lua_setiuservalue(L, -2, 1);
  CHL_FILE_CALL(L, cuhash_writer_open(context, path, &options, writer, &error));
  return 1;
}

static int writer_append(lua_State *L) {
  cuhash_writer *const *writer = chl_check_handle(L, 1, &writer_class);
  chl_check_options(L, 3, "fields");
  const cuhash_array *points = chl_check_array(L, 2, "points");
  lua_getiuservalue(L, 1, 1);
  field_list list = read_fields(L, 3, lua_gettop(L));
  cuhash_error error;
  cuhash_status status;
  CHL_CALL_WITH_RETRY(L, status,
                      cuhash_writer_append(*writer, points, list.fields, list.count, &error));
  release_fields(L, list);
  if (status != CUHASH_OK) chl_raise_error(L, "%s", error.message);
  lua_settop(L, 1);
  return 1;
}

static int writer_finish(lua_State *L) {
  cuhash_writer *const *writer = chl_check_handle(L, 1, &writer_class);
  CHL_FILE_CALL(L, cuhash_writer_finish(*writer, &error));
  chl_close_handle(L, 1);
  lua_pushboolean(L, true);
  return 1;
}

static void free_writer(void *payload) { cuhash_writer_free(*(cuhash_writer **)payload); }

static const chl_entry writer_methods[] = {
    {"append", writer_append, 3}, {"finish", writer_finish, 1}, {}};

static const chl_class writer_class = {"cuhash.writer", sizeof(cuhash_writer *), free_writer,
                                       writer_methods};

static const chl_entry buffer_methods[] = {{"save", buffer_save, 3}, {}};

static const chl_entry functions[] = {{"create_writer", module_create_writer, 2}, {}};

void chl_open_save(lua_State *L) {
  chl_define_class(L, &writer_class, NULL);
  chl_define_class(L, &chl_buffer_class, buffer_methods);
  chl_set_functions(L, functions);
}
