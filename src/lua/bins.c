// Cuts and pages.
#include "src/lua/bins.h"

// ---- Cuts

static const chl_class cuts_class;

static cuhash_cuts **check_cuts(lua_State *L) { return chl_check_handle(L, 1, &cuts_class); }

cuhash_cuts *const *chl_get_cuts_option(lua_State *L, int options) {
  static cuhash_cuts *const null_cuts = nullptr;
  if (!chl_push_option(L, options, "cuts")) return &null_cuts;
  cuhash_cuts **cuts = chl_test_handle(L, -1, &cuts_class);
  if (!cuts) {
    chl_raise_error(L, "cuts: the result of bins.cuts or bins.fit expected, got %s",
                    chl_describe_value(L, -1));
  }
  return cuts;
}

static int32_t read_max_bins(lua_State *L) {
  return (int32_t)chl_get_integer_option(L, 2, "max_bins", 2, INT32_MAX);
}

static int bins_fit(lua_State *L) {
  chl_check_options(L, 2, "max_bins device");
  const cuhash_array *values = chl_check_array(L, 1, "values");
  int32_t max_bins = read_max_bins(L);
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_cuts **cuts = chl_new_handle(L, &cuts_class);
  CHL_CALL(L, cuhash_cuts_fit(context, values, max_bins, cuts, &error));
  return 1;
}

// Pushes entry `column` of the list at stack index 1, and returns its bin count.
static int64_t push_column(lua_State *L, int64_t column) {
  if (lua_rawgeti(L, 1, column + 1) != LUA_TTABLE || lua_rawlen(L, -1) < 2) {
    chl_raise_error(L, "cuts: a lower bound and at least one cut expected in column %I, got %s",
                    (lua_Integer)column + 1,
                    lua_istable(L, -1) ? "a shorter list" : chl_describe_value(L, -1));
  }
  return (int64_t)lua_rawlen(L, -1) - 1;
}

static float read_bound(lua_State *L, int64_t index) {
  lua_rawgeti(L, -1, index);
  float bound = (float)chl_check_number(L, -1, "cuts");
  lua_pop(L, 1);
  return bound;
}

// Pushes the memory that the result points into.
static cuhash_cut_list read_cut_list(lua_State *L) {
  int64_t column_count = chl_check_list_length(L, 1, "cuts"), bin_count = 0;
  for (int64_t j = 0; j < column_count; j++, lua_pop(L, 1)) {
    int64_t count = push_column(L, j);
    if (count > CUHASH_MAX_BINS - bin_count) {
      chl_raise_error(L, "cuts: at most %d bins in total expected", CUHASH_MAX_BINS);
    }
    bin_count += count;
  }
  uint32_t *starts =
      lua_newuserdatauv(L, (size_t)(2 * column_count + 1 + bin_count) * sizeof(float), 0);
  float *lowers = (float *)(starts + column_count + 1), *uppers = lowers + column_count;
  starts[0] = 0;
  for (int64_t j = 0; j < column_count; j++, lua_pop(L, 1)) {
    int64_t count = push_column(L, j);
    if (count > bin_count - starts[j])
      chl_raise_error(L, "cuts: the list changed while it was read");
    lowers[j] = read_bound(L, 1);
    for (int64_t k = 0; k < count; k++) uppers[starts[j] + k] = read_bound(L, k + 2);
    starts[j + 1] = starts[j] + (uint32_t)count;
  }
  return (cuhash_cut_list){(int32_t)column_count, starts, uppers, lowers};
}

static int bins_cuts(lua_State *L) {
  chl_check_options(L, 2, "max_bins categorical device");
  cuhash_cut_list list = read_cut_list(L);
  list.max_bins = read_max_bins(L);
  list.categorical = chl_get_boolean_option(L, 2, "categorical");
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_cuts **cuts = chl_new_handle(L, &cuts_class);
  CHL_CALL(L, cuhash_cuts_new(context, &list, cuts, &error));
  return 1;
}

static int cuts_totable(lua_State *L) {
  // Allocating tables may run a finaliser that closes the caller's handle.
  cuhash_cuts **retained = chl_new_handle(L, &cuts_class);
  *retained = cuhash_cuts_retain(*check_cuts(L));
  lua_toclose(L, -1);
  const cuhash_cut_list *list = cuhash_cuts_list(*retained);
  lua_createtable(L, list->columns, 0);
  for (int32_t j = 0; j < list->columns; j++) {
    int count = (int)(list->starts[j + 1] - list->starts[j]);
    lua_createtable(L, count + 1, 0);
    for (int k = 0; k <= count; k++) {
      lua_pushnumber(L, k ? list->uppers[list->starts[j] + (uint32_t)k - 1] : list->lowers[j]);
      lua_rawseti(L, -2, k + 1);
    }
    lua_rawseti(L, -2, j + 1);
  }
  return 1;
}

static cuhash_page_options read_page_options(lua_State *L) {
  cuhash_page_options options = {.sparse_threshold = CUHASH_SPARSE_THRESHOLD};
  chl_check_options(L, 3, "dense sparse_threshold");
  if (chl_push_option(L, 3, "dense")) {
    options.form = chl_get_boolean_option(L, 3, "dense") ? CUHASH_DENSE : CUHASH_NOT_DENSE;
  }
  if (chl_push_option(L, 3, "sparse_threshold")) {
    options.sparse_threshold = chl_check_number(L, -1, "sparse_threshold");
  }
  return options;
}

static int cuts_bin(lua_State *L) {
  cuhash_cuts **cuts = check_cuts(L);
  cuhash_page_options options = read_page_options(L);
  const cuhash_array *values = chl_check_array(L, 2, "values");
  cuhash_page **page = chl_new_handle(L, &chl_page_class);
  CHL_CALL(L, cuhash_bin(*cuts, values, &options, page, &error));
  return 1;
}

static int cuts_page(lua_State *L) {
  cuhash_cuts **cuts = check_cuts(L);
  cuhash_page_options options = read_page_options(L);
  const cuhash_array *coords = chl_check_array(L, 2, "coords");
  cuhash_page **page = chl_new_handle(L, &chl_page_class);
  CHL_CALL(L, cuhash_page_new(*cuts, coords, 1, &options, page, &error));
  return 1;
}

static cuhash_label get_device_name(const cuhash_cuts *cuts) {
  return cuhash_device_name(cuhash_context_device(cuhash_cuts_context(cuts)));
}

static int cuts_length(lua_State *L) {
  lua_pushinteger(L, cuhash_cuts_list(*check_cuts(L))->columns);
  return 1;
}

static int cuts_device(lua_State *L) {
  lua_pushstring(L, get_device_name(*check_cuts(L)).text);
  return 1;
}

static int cuts_describe(lua_State *L) {
  const cuhash_cuts *cuts = *check_cuts(L);
  const cuhash_cut_list *list = cuhash_cuts_list(cuts);
  lua_pushfstring(L, "cuhash.cuts of %d columns, %d bins in all, on %s", list->columns,
                  (int)list->starts[list->columns], get_device_name(cuts).text);
  return 1;
}

// ---- Pages

static cuhash_page **check_page(lua_State *L) { return chl_check_handle(L, 1, &chl_page_class); }

static const cuhash_page_info *get_page_info(lua_State *L) {
  return cuhash_page_about(*check_page(L));
}

static int page_coords(lua_State *L) {
  cuhash_page **page = check_page(L);
  chl_check_options(L, 2, "out base");
  int base = chl_get_base_option(L, 2);
  chl_push_output(L, 2);
  CHL_CALL(L, cuhash_page_coords(*page, base, chl_get_output(L), &error));
  return 1;
}

static int page_hits(lua_State *L) {
  cuhash_page **page = check_page(L);
  cuhash_array *hits = chl_new_array(L);
  CHL_CALL(L, cuhash_page_hits(*page, hits, &error));
  return 1;
}

static int page_column(lua_State *L) {
  cuhash_page **page = check_page(L);
  int64_t column =
      chl_check_integer(L, 2, "column", 1, cuhash_cuts_list(get_page_info(L)->cuts)->columns);
  cuhash_array *bins = chl_new_array(L), *rows = chl_new_array(L);
  CHL_CALL(L, cuhash_page_column(*page, (int32_t)column - 1, 1, bins, rows, &error));
  return 2;
}

static int page_info(lua_State *L) {
  cuhash_page_info info = *get_page_info(L);
  cuhash_cut_list list = *cuhash_cuts_list(info.cuts);
  lua_createtable(L, 0, 5);
  chl_set_integer(L, "first_row", info.first_row + 1);
  chl_set_integer(L, "max_bins", list.max_bins);
  chl_set_integer(L, "width", info.width);
  chl_set_boolean(L, "dense", info.dense);
  chl_set_number(L, "sparse_threshold", info.sparse_threshold);
  return 1;
}

static int page_cuts(lua_State *L) {
  cuhash_cuts **cuts = chl_new_handle(L, &cuts_class);
  *cuts = cuhash_cuts_retain(get_page_info(L)->cuts);
  return 1;
}

static int page_bytes(lua_State *L) {
  cuhash_page **page = check_page(L);
  cuhash_array *bytes = chl_new_array(L);
  lua_toclose(L, -1);
  CHL_CALL(L, cuhash_page_encode(*page, bytes, &error));
  lua_pushlstring(L, bytes->data, cuhash_bytes(bytes));
  return 1;
}

static int bins_parse(lua_State *L) {
  chl_check_options(L, 2, "cuts device");
  cuhash_text bytes = chl_check_text(L, 1, "bytes");
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_cuts *const *cuts = chl_get_cuts_option(L, 2);
  cuhash_page **page = chl_new_handle(L, &chl_page_class);
  CHL_FILE_CALL(L, cuhash_page_decode(context, bytes.bytes, bytes.size, *cuts, page, &error));
  return 1;
}

static int page_length(lua_State *L) {
  lua_pushinteger(L, get_page_info(L)->rows);
  return 1;
}

static int page_device(lua_State *L) {
  lua_pushstring(L, get_device_name(get_page_info(L)->cuts).text);
  return 1;
}

static int page_describe(lua_State *L) {
  const cuhash_page_info *info = get_page_info(L);
  lua_pushfstring(L, "cuhash.page of %I x %d bins, %s, on %s", (lua_Integer)info->rows,
                  cuhash_cuts_list(info->cuts)->columns, info->dense ? "dense" : "not dense",
                  get_device_name(info->cuts).text);
  return 1;
}

static void free_cuts(void *payload) { cuhash_cuts_free(*(cuhash_cuts **)payload); }
static void free_page(void *payload) { cuhash_page_free(*(cuhash_page **)payload); }

static const chl_entry cuts_methods[] = {
    {"bin", cuts_bin, 3},
    {"page", cuts_page, 3},
    {"totable", cuts_totable, 1},
    {"device", cuts_device, 1},
    {"__len", cuts_length, CHL_VARIADIC},
    {"__describe", cuts_describe, CHL_VARIADIC},
    {},
};

static const chl_entry page_methods[] = {
    {"coords", page_coords, 2},
    {"hits", page_hits, 1},
    {"column", page_column, 2},
    {"info", page_info, 1},
    {"cuts", page_cuts, 1},
    {"bytes", page_bytes, 1},
    {"device", page_device, 1},
    {"__len", page_length, CHL_VARIADIC},
    {"__describe", page_describe, CHL_VARIADIC},
    {},
};

static const chl_class cuts_class = {"cuhash.cuts", sizeof(cuhash_cuts *), free_cuts, cuts_methods};
const chl_class chl_page_class = {"cuhash.page", sizeof(cuhash_page *), free_page, page_methods};

static const chl_entry functions[] = {
    {"fit", bins_fit, 2}, {"cuts", bins_cuts, 2}, {"parse", bins_parse, 2}, {}};

void chl_open_bins(lua_State *L) {
  chl_define_class(L, &cuts_class, nullptr);
  chl_define_class(L, &chl_page_class, nullptr);
  lua_newtable(L);
  chl_set_functions(L, functions);
  chl_open_page_formats(L);
  chl_open_page_files(L);
  lua_setfield(L, -2, "bins");
}
