// Files of pages.
#include "src/lua/bins.h"

// ---- Saving

static void free_writer(void *payload) { cuhash_page_writer_free(*(cuhash_page_writer **)payload); }

static const chl_class writer_class = {"cuhash.page writer", sizeof(void *), free_writer};

// Pushes page `number` of the list or iterator at stack index 2. Returns NULL after the last.
static cuhash_page **push_page(lua_State *L, lua_Integer number) {
  if (lua_istable(L, 2)) {
    lua_rawgeti(L, 2, number);
    if ((lua_Unsigned)number > lua_rawlen(L, 2)) return nullptr;
  } else {
    lua_pushvalue(L, 2);
    lua_call(L, 0, 2);
    // An iterator that returns nil and a message has failed, not finished.
    if (lua_isnil(L, -2) && !lua_isnil(L, -1)) lua_error(L);
    lua_pop(L, 1);
    if (lua_isnil(L, -1)) return nullptr;
  }
  cuhash_page **page = chl_test_handle(L, -1, &chl_page_class);
  if (!page)
    chl_raise_error(L, "pages: a page expected at %I, got %s", number, chl_describe_value(L, -1));
  return page;
}

static int bins_save(lua_State *L) {
  chl_check_options(L, 3, "format");
  const char *path = chl_check_path(L, 1), *format = chl_get_string_option(L, 3, "format");
  if (!lua_istable(L, 2) && !lua_isfunction(L, 2)) {
    chl_raise_error(L, "pages: a list or an iterator expected, got %s", chl_describe_value(L, 2));
  }
  chl_formats *registry = chl_push_formats(L);
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_page_writer **writer = chl_new_handle(L, &writer_class);
  lua_toclose(L, -1);
  CHL_FILE_CALL(L, cuhash_page_writer_new(host, path, registry->formats, format, writer, &error));
  cuhash_page **page = nullptr;
  for (lua_Integer number = 1; (page = push_page(L, number)); number++, lua_pop(L, 1)) {
    CHL_FILE_CALL(L, (registry->caller = L, cuhash_page_writer_append(*writer, *page, &error)));
  }
  CHL_FILE_CALL(L, cuhash_page_writer_finish(*writer, &error));
  lua_pushboolean(L, true);
  return 1;
}

// ---- Reading

static const chl_class file_class;

static cuhash_page_file **check_file(lua_State *L) { return chl_check_handle(L, 1, &file_class); }

static int bins_open(lua_State *L) {
  chl_check_options(L, 2, "format cuts resident device");
  const char *path = chl_check_path(L, 1);
  cuhash_page_file_options options = {chl_push_formats(L)->formats,
                                      chl_get_string_option(L, 2, "format")};
  options.resident = chl_get_integer_option(L, 2, "resident", 1, INT64_MAX);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_cuts *const *cuts = chl_get_cuts_option(L, 2);
  cuhash_page_file **file = chl_new_file_handle(L, &file_class);
  CHL_FILE_CALL(
      L, (options.cuts = *cuts, cuhash_page_file_open(context, path, &options, file, &error)));
  return 1;
}

static int file_page(lua_State *L) {
  cuhash_page_file **file = check_file(L);
  int64_t number = chl_check_integer(L, 2, "page", 1, cuhash_page_file_about(*file)->pages);
  chl_formats *registry = chl_push_formats(L);
  cuhash_page **page = chl_new_handle(L, &chl_page_class);
  CHL_FILE_CALL(L, (registry->caller = L, cuhash_page_file_get(*file, number - 1, page, &error)));
  return 1;
}

static int file_length(lua_State *L) {
  lua_pushinteger(L, cuhash_page_file_about(*check_file(L))->pages);
  return 1;
}

static int file_stats(lua_State *L) {
  check_file(L);
  lua_createtable(L, 0, 5);
  cuhash_page_file_info info = *cuhash_page_file_about(*check_file(L));
  chl_set_string(L, "format", info.format);
  chl_set_integer(L, "pages", info.pages);
  chl_set_integer(L, "rows", info.rows);
  chl_set_integer(L, "page_hits", info.hits);
  chl_set_integer(L, "page_loads", info.loads);
  return 1;
}

static int file_describe(lua_State *L) {
  const cuhash_page_file_info *info = cuhash_page_file_about(*check_file(L));
  lua_pushfstring(L, "cuhash.pages: %I rows in %I pages, as %s", (lua_Integer)info->rows,
                  (lua_Integer)info->pages, info->format);
  return 1;
}

static void free_file(void *payload) { cuhash_page_file_free(*(cuhash_page_file **)payload); }

static const chl_entry file_methods[] = {
    {"page", file_page, 2},
    {"stats", file_stats, 1},
    {"__len", file_length, CHL_VARIADIC},
    {"__describe", file_describe, CHL_VARIADIC},
    {},
};

static const chl_class file_class = {"cuhash.pages", sizeof(void *), free_file, file_methods};

static const chl_entry functions[] = {{"save", bins_save, 3}, {"open", bins_open, 2}, {}};

void chl_open_page_files(lua_State *L) {
  chl_define_class(L, &writer_class, nullptr);
  chl_define_class(L, &file_class, nullptr);
  chl_set_functions(L, functions);
}
