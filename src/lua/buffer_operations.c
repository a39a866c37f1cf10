// Buffer operations: copies, selection, arithmetic and reductions.
#include "src/lua/binding.h"

static const cuhash_array *check_self(lua_State *L) {
  return chl_check_handle(L, 1, &chl_buffer_class);
}

static int buffer_to(lua_State *L) {
  const cuhash_array *array = check_self(L);
  cuhash_context *context = cuhash_lua_context(L, chl_check_device(L, 2));
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_copy(context, array, out, &error));
  return 1;
}

static int buffer_astype(lua_State *L) {
  const cuhash_array *array = check_self(L);
  cuhash_dtype dtype = chl_check_dtype(L, 2);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_convert(chl_get_operand_context(L, 1), array, dtype, out, &error));
  return 1;
}

// Copies rows `i` to `j`, which are interpreted as in string.sub.
static cuhash_status copy_rows(cuhash_context *context, const cuhash_array *array, int64_t i,
                               int64_t j, cuhash_array *out, cuhash_error *error) {
  int64_t row_count = array->shape[0];
  int64_t first = i > 0 ? i - 1 : (i == 0 || i < -row_count ? 0 : row_count + i);
  int64_t end = j > row_count ? row_count : (j >= 0 ? j : (j < -row_count ? 0 : row_count + j + 1));
  cuhash_array slice =
      first < end ? cuhash_slice(array, first, end - first) : cuhash_slice(array, 0, 0);
  return cuhash_copy(context, &slice, out, error);
}

static int buffer_slice(lua_State *L) {
  const cuhash_array *array = check_self(L);
  if (array->rank == 0) chl_raise_error(L, "a buffer of rank 0 has no rows to slice");
  int64_t i = chl_check_integer(L, 2, "i", INT64_MIN, INT64_MAX);
  int64_t j = lua_isnoneornil(L, 3) ? -1 : chl_check_integer(L, 3, "j", INT64_MIN, INT64_MAX);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, copy_rows(chl_get_operand_context(L, 1), array, i, j, out, &error));
  return 1;
}

static int buffer_columns(lua_State *L) {
  const cuhash_array *array = check_self(L);
  int64_t column_count = chl_check_list_length(L, 2, "columns");
  int64_t *columns = lua_newuserdatauv(L, (size_t)column_count * sizeof *columns, 0);
  for (int64_t i = 0; i < column_count; i++) {
    lua_rawgeti(L, 2, i + 1);
    columns[i] = chl_check_integer(L, -1, "columns", 1, array->rank > 1 ? array->shape[1] : 1) - 1;
    lua_pop(L, 1);
  }
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(
      L, cuhash_columns(chl_get_operand_context(L, 1), array, columns, column_count, out, &error));
  return 1;
}

// Rebuilds `views` on each attempt, because a collection may have closed one of the parts.
static cuhash_status concat_parts(lua_State *L, int parts_index, cuhash_context *context,
                                  cuhash_array *views, int axis, cuhash_array *out,
                                  cuhash_error *error) {
  int64_t part_count = (int64_t)lua_rawlen(L, parts_index);
  for (int64_t i = 0; i < part_count; i++) {
    lua_rawgeti(L, parts_index, i + 1);
    views[i] = *chl_check_array(L, -1, "list");
    lua_pop(L, 1);
  }
  return cuhash_concat(context, views, part_count, axis, out, error);
}

static int module_concat(lua_State *L) {
  chl_check_options(L, 2, "axis");
  int axis = chl_push_option(L, 2, "axis") ? (int)chl_check_integer(L, -1, "axis", 1, 2) - 1 : 0;
  int part_count = (int)chl_check_list_length(L, 1, "list");
  if (part_count == 0) chl_raise_error(L, "list: at least one buffer expected, got none");
  lua_newtable(L);
  int parts_index = lua_gettop(L);
  cuhash_context *context = NULL;
  for (int i = 1; i <= part_count; i++) {
    lua_rawgeti(L, 1, i);
    chl_check_array(L, -1, "list");
    if (!context) context = chl_get_operand_context(L, -1);
    lua_rawseti(L, parts_index, i);
  }
  cuhash_array *views = lua_newuserdatauv(L, (size_t)part_count * sizeof *views, 0);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, concat_parts(L, parts_index, context, views, axis, out, &error));
  return 1;
}

static int buffer_gather(lua_State *L) {
  const cuhash_array *array = check_self(L);
  chl_check_options(L, 3, "fill base");
  const cuhash_array *rows = chl_check_array(L, 2, "rows");
  int base = chl_get_base_option(L, 3);
  const cuhash_array *fill =
      chl_push_option(L, 3, "fill")
          ? chl_check_typed_array(L, -1, "fill",
                                  array->dtype == CUHASH_U64 ? CUHASH_U64 : CUHASH_NO_DTYPE)
          : NULL;
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_gather(chl_get_operand_context(L, 1), array, rows, base, fill, out, &error));
  return 1;
}

static int buffer_filter(lua_State *L) {
  const cuhash_array *array = check_self(L), *mask = chl_check_array(L, 2, "mask");
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_filter(chl_get_operand_context(L, 1), array, mask, out, &error));
  return 1;
}

// A u64 of 2^63 or more is a negative integer in Lua. For eq and ne, a negative operand is read as
// that bit pattern. An ordering comparison would be ambiguous, and raises.
static void read_as_bit_patterns(lua_State *L, int index, cuhash_operator op) {
  const cuhash_array *operand = chl_check_array(L, index, "operand");
  if (!((const chl_buffer *)operand)->is_list) return;
  if (operand->dtype != CUHASH_I32 && operand->dtype != CUHASH_I64) return;
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_array *patterns = chl_new_array(L);
  CHL_CALL(L, cuhash_convert(host, operand, CUHASH_I64, patterns, &error));
  for (int64_t i = 0; op != CUHASH_EQ && op != CUHASH_NE && i < cuhash_elements(patterns); i++) {
    lua_Integer value = ((const int64_t *)patterns->data)[i];
    if (value < 0) {
      chl_raise_error(L, "operand: %I is ambiguous beside u64; pass it in a u64 or an i64 buffer",
                      value);
    }
  }
  patterns->dtype = CUHASH_U64;
  lua_replace(L, index);
}

static int apply_operator(lua_State *L, cuhash_operator op) {
  int buffer_index = chl_test_handle(L, 1, &chl_buffer_class) ? 1 : 2,
      other_index = 3 - buffer_index;
  const cuhash_array *buffer = chl_check_handle(L, buffer_index, &chl_buffer_class);
  if (buffer->dtype == CUHASH_U64 && op >= CUHASH_EQ && op <= CUHASH_GE) {
    read_as_bit_patterns(L, other_index, op);
  }
  if ((op == CUHASH_AND || op == CUHASH_OR) && lua_type(L, other_index) == LUA_TNUMBER) {
    chl_raise_error(L, "operand: %s is logical, not bitwise, so a mask is expected, got %s",
                    op == CUHASH_AND ? "&" : "|", chl_describe_value(L, other_index));
  }
  const cuhash_array *left = chl_check_array(L, 1, "operand"),
                     *right = chl_check_array(L, 2, "operand");
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L,
           cuhash_combine(chl_get_operand_context(L, buffer_index), left, op, right, out, &error));
  return 1;
}

#define OPERATORS(X)             \
  X(__add, CUHASH_ADD)           \
  X(__sub, CUHASH_SUBTRACT)      \
  X(__mul, CUHASH_MULTIPLY)      \
  X(__div, CUHASH_DIVIDE)        \
  X(__idiv, CUHASH_FLOOR_DIVIDE) \
  X(__mod, CUHASH_MODULO)        \
  X(eq, CUHASH_EQ)               \
  X(ne, CUHASH_NE)               \
  X(lt, CUHASH_LT)               \
  X(le, CUHASH_LE)               \
  X(gt, CUHASH_GT)               \
  X(ge, CUHASH_GE)               \
  X(__band, CUHASH_AND)          \
  X(__bor, CUHASH_OR)

#define DEFINE_OPERATOR(name, op) \
  static int operator_##op(lua_State *L) { return apply_operator(L, op); }
OPERATORS(DEFINE_OPERATOR)
#undef DEFINE_OPERATOR

static int apply_scalar_operator(lua_State *L, cuhash_operator op, lua_Integer number) {
  lua_settop(L, 1);
  lua_pushinteger(L, number);
  return apply_operator(L, op);
}

static int buffer_not(lua_State *L) { return apply_scalar_operator(L, CUHASH_EQ, 0); }
static int buffer_negate(lua_State *L) { return apply_scalar_operator(L, CUHASH_MULTIPLY, -1); }

static int apply_unary(lua_State *L, typeof(cuhash_abs) *function) {
  const cuhash_array *array = check_self(L);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, function(chl_get_operand_context(L, 1), array, out, &error));
  return 1;
}

static int buffer_abs(lua_State *L) { return apply_unary(L, cuhash_abs); }
static int buffer_sqrt(lua_State *L) { return apply_unary(L, cuhash_sqrt); }

// Runs on the device of the first operand that is a buffer, as an operator does.
static int module_where(lua_State *L) {
  lua_settop(L, 3);
  int buffer_index = 1;
  while (buffer_index < 3 && !chl_test_handle(L, buffer_index, &chl_buffer_class)) buffer_index++;
  const cuhash_array *mask = chl_check_array(L, 1, "mask"),
                     *if_true = chl_check_array(L, 2, "if_true"),
                     *if_false = chl_check_array(L, 3, "if_false");
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_where(chl_get_operand_context(L, buffer_index), mask, if_true, if_false, out,
                           &error));
  return 1;
}

static int buffer_matmul(lua_State *L) {
  const cuhash_array *left = check_self(L);
  chl_check_options(L, 3, "transpose_left");
  const cuhash_array *right = chl_check_array(L, 2, "right");
  bool transpose_left = chl_get_boolean_option(L, 3, "transpose_left");
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L,
           cuhash_matmul(chl_get_operand_context(L, 1), left, right, transpose_left, out, &error));
  return 1;
}

static int buffer_argsort(lua_State *L) {
  const cuhash_array *array = check_self(L);
  chl_check_options(L, 2, "base");
  int base = chl_get_base_option(L, 2);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, cuhash_argsort(chl_get_operand_context(L, 1), array, base, out, &error));
  return 1;
}

static int buffer_count(lua_State *L) {
  int64_t count = 0;
  CHL_CALL(L, cuhash_count(chl_get_operand_context(L, 1), check_self(L), &count, &error));
  lua_pushinteger(L, count);
  return 1;
}

static cuhash_dtype get_number_dtype(cuhash_dtype dtype) {
  return chl_is_float(dtype) ? CUHASH_F64 : CUHASH_I64;
}

static int buffer_sum(lua_State *L) {
  chl_check_options(L, 2, "axis");
  int axis = (int)chl_get_integer_option(L, 2, "axis", 1, 2);
  if (axis) {
    cuhash_array *out = chl_new_array(L);
    CHL_CALL(L,
             cuhash_sum_axis(chl_get_operand_context(L, 1), check_self(L), axis - 1, out, &error));
    return 1;
  }
  cuhash_number sum;
  cuhash_array result = {.data = &sum, .dtype = get_number_dtype(check_self(L)->dtype)};
  CHL_CALL(L, cuhash_sum(chl_get_operand_context(L, 1), check_self(L), &sum, &error));
  chl_push_elements(L, &result);
  return 1;
}

static int buffer_bounds(lua_State *L) {
  cuhash_array array = *check_self(L), list = {.dtype = get_number_dtype(array.dtype), .rank = 1};
  if (cuhash_elements(&array) == 0) {
    lua_newtable(L);
    lua_newtable(L);
    return 2;
  }
  array.shape[0] = 1;
  int64_t column_count = list.shape[0] = cuhash_elements(&array);
  cuhash_number *bounds = lua_newuserdatauv(L, 2 * (size_t)column_count * sizeof *bounds, 0);
  CHL_CALL(L, cuhash_bounds(chl_get_operand_context(L, 1), check_self(L), bounds,
                            bounds + column_count, &error));
  list.data = bounds;
  chl_push_elements(L, &list);
  list.data = bounds + column_count;
  chl_push_elements(L, &list);
  return 2;
}

static int buffer_equals(lua_State *L) {
  const cuhash_array *left = check_self(L);
  const cuhash_array *right = chl_check_typed_array(
      L, 2, "other", left->dtype == CUHASH_U64 ? CUHASH_U64 : CUHASH_NO_DTYPE);
  // An empty list has no column count, so it equals any buffer with no rows.
  bool is_equal = right->rank == 1 && right->shape[0] == 0 && left->rank > 0 &&
                  left->shape[0] == 0 && ((const chl_buffer *)right)->is_list;
  if (!is_equal)
    CHL_CALL(L, cuhash_equals(chl_get_operand_context(L, 1), left, right, &is_equal, &error));
  lua_pushboolean(L, is_equal);
  return 1;
}

int chl_call_on_coords(lua_State *L, chl_coords_function *function) {
  chl_check_options(L, 2, "device");
  const cuhash_array *coords = chl_check_array(L, 1, "coords");
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array *out = chl_new_array(L);
  CHL_CALL(L, function(context, coords, out, &error));
  return 1;
}

static int module_coords(lua_State *L) { return chl_call_on_coords(L, cuhash_coordinates); }

#define OPERATOR_ENTRY(name, op) {#name, operator_##op, 2},
static const chl_entry methods[] = {
    {"to", buffer_to, 2},
    {"astype", buffer_astype, 2},
    {"slice", buffer_slice, 3},
    {"columns", buffer_columns, 2},
    {"gather", buffer_gather, 3},
    {"filter", buffer_filter, 2},
    {"abs", buffer_abs, 1},
    {"sqrt", buffer_sqrt, 1},
    {"matmul", buffer_matmul, 3},
    {"argsort", buffer_argsort, 2},
    {"count", buffer_count, 1},
    {"sum", buffer_sum, 2},
    {"bounds", buffer_bounds, 1},
    {"equals", buffer_equals, 2},
    {"__bnot", buffer_not, CHL_VARIADIC},
    {"__unm", buffer_negate, CHL_VARIADIC},
    OPERATORS(OPERATOR_ENTRY){},
};

static const chl_entry functions[] = {
    {"concat", module_concat, 2}, {"coords", module_coords, 2}, {"where", module_where, 3}, {}};

void chl_open_buffer_operations(lua_State *L) {
  chl_define_class(L, &chl_buffer_class, methods);
  chl_set_functions(L, functions);
}
