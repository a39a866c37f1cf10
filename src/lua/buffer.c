// Buffer construction and element access.
#include <string.h>

#include "src/lua/binding.h"

enum { CACHED_BLOCK_VALUE = 1, OWNER_VALUE = 2 };  // user values
enum { BLOCK_BYTES = 64 << 10 };

static chl_buffer *check_buffer(lua_State *L, int index) {
  return chl_check_handle(L, index, &chl_buffer_class);
}

cuhash_array *chl_new_array(lua_State *L) { return chl_new_handle(L, &chl_buffer_class); }

cuhash_context *chl_get_operand_context(lua_State *L, int index) {
  const chl_buffer *buffer = check_buffer(L, index);
  return cuhash_lua_context(L, buffer->is_list ? chl_get_default_device(L) : buffer->array.device);
}

cuhash_array *chl_get_output(lua_State *L) { return chl_check_open_handle(L, -1); }

// Replaces the memory that a buffer shares with a pack by a private copy, before a write.
static void unshare_memory(lua_State *L, int index) {
  index = lua_absindex(L, index);
  chl_buffer *buffer = check_buffer(L, index);
  cuhash_context *context = chl_get_operand_context(L, index);
  cuhash_array *copy = chl_new_array(L);
  CHL_CALL(L, cuhash_copy(context, &buffer->array, copy, &error));
  cuhash_array shared_array = check_buffer(L, index)->array;
  buffer->array = *copy;
  buffer->is_copy_on_write = false;
  *copy = shared_array;
  chl_close_handle(L, -1);
  lua_pop(L, 1);
}

void chl_push_output(lua_State *L, int options) {
  if (!chl_push_option(L, options, "out")) {
    chl_new_array(L);
    return;
  }
  chl_buffer *out = chl_test_handle(L, -1, &chl_buffer_class);
  if (!out) chl_raise_error(L, "out: a buffer expected, got %s", chl_describe_value(L, -1));
  if (out->is_copy_on_write) unshare_memory(L, -1);
  out->cached_row_count = 0;
  // Each replay of a graph writes the buffer again.
  if (out->array.device != CUHASH_CPU && cuhash_is_capturing(chl_get_operand_context(L, -1))) {
    out->is_shared = true;
  }
}

// ---- Construction

static void require_same_size(lua_State *L, const cuhash_array *shape, const cuhash_array *input) {
  if (cuhash_elements(shape) != cuhash_elements(input)) {
    chl_raise_error(L, "shape: %s does not have the %I elements of the input",
                    cuhash_describe(shape).text, (lua_Integer)cuhash_elements(input));
  }
}

static void push_reshaped(lua_State *L, cuhash_context *context, const cuhash_array *array,
                          cuhash_array shape) {
  shape.dtype = array->dtype;
  require_same_size(L, &shape, array);
  cuhash_array *copy = chl_new_array(L);
  CHL_CALL(L, cuhash_copy(context, array, copy, &error));
  copy->rank = shape.rank;
  memcpy(copy->shape, shape.shape, sizeof copy->shape);
}

static int buffer_from_string(lua_State *L) {
  size_t size = 0;
  const char *bytes = lua_tolstring(L, 1, &size);
  cuhash_array shape = {.dtype = chl_get_dtype_option(L, 2, CUHASH_NO_DTYPE), .rank = 1};
  if (!shape.dtype) chl_raise_error(L, "dtype: required when values is a string of bytes");
  shape.shape[0] = (int64_t)(size / cuhash_dtype_size(shape.dtype));
  if (chl_push_option(L, 2, "shape")) chl_check_shape(L, -1, &shape);
  if (cuhash_bytes(&shape) != size) {
    chl_raise_error(L, "values: the string has %I bytes, but %s requires %I", (lua_Integer)size,
                    cuhash_describe(&shape).text, (lua_Integer)cuhash_bytes(&shape));
  }
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  cuhash_array *array = chl_new_array(L);
  *array = shape;
  CHL_CALL(L, cuhash_allocate(context, array, &error));
  cuhash_array source = {(void *)bytes, CUHASH_U8, CUHASH_CPU, 1, {(int64_t)size}, NULL};
  cuhash_array destination = {array->data, CUHASH_U8, array->device, 1, {(int64_t)size}, NULL};
  CHL_CALL(L, cuhash_copy(context, &source, &destination, &error));
  return 1;
}

static int module_buffer(lua_State *L) {
  chl_check_options(L, 2, "dtype shape device");
  if (lua_type(L, 1) == LUA_TSTRING) return buffer_from_string(L);
  cuhash_dtype dtype = chl_get_dtype_option(L, 2, CUHASH_NO_DTYPE);
  const cuhash_array *input = chl_check_typed_array(L, 1, "values", dtype);
  cuhash_context *context = chl_get_context_option(L, 2, 1);
  cuhash_array shape = *input;
  if (chl_push_option(L, 2, "shape")) chl_check_shape(L, -1, &shape);
  if (dtype && dtype != input->dtype) {
    cuhash_array *converted = chl_new_array(L);
    CHL_CALL(L, cuhash_convert(context, input, dtype, converted, &error));
    input = converted;
  }
  push_reshaped(L, context, input, shape);
  if (check_buffer(L, 1)->is_list) chl_close_handle(L, 1);
  return 1;
}

static cuhash_array *push_allocated(lua_State *L, cuhash_context *context, int shape_index,
                                    cuhash_dtype dtype) {
  cuhash_array *array = chl_new_array(L);
  chl_check_shape(L, shape_index, array);
  array->dtype = dtype;
  CHL_CALL(L, cuhash_allocate(context, array, &error));
  return array;
}

static int module_zeros(lua_State *L) {
  chl_check_options(L, 2, "dtype device");
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  const cuhash_array *array = push_allocated(L, context, 1, chl_get_dtype_option(L, 2, CUHASH_I32));
  CHL_CALL(L, cuhash_zero(context, array, &error));
  return 1;
}

static int module_arange(lua_State *L) {
  chl_check_options(L, 2, "dtype device base");
  int64_t count = chl_check_integer(L, 1, "count", 0, INT64_MAX / (int64_t)sizeof(int64_t));
  int base = chl_get_base_option(L, 2);
  cuhash_dtype dtype =
      chl_get_dtype_option(L, 2, count - 1 + base > INT32_MAX ? CUHASH_I64 : CUHASH_I32);
  cuhash_context *context = chl_get_context_option(L, 2, 0);
  const cuhash_array *array = push_allocated(L, context, 1, dtype);
  CHL_CALL(L, cuhash_arange(context, base, array, &error));
  return 1;
}

static int push_required_option(lua_State *L, int options, const char *key) {
  int index = chl_push_option(L, options, key);
  if (!index) chl_raise_error(L, "the option '%s' is required", key);
  return index;
}

static int module_random(lua_State *L) {
  chl_check_options(L, 1, "shape low high seed dtype device");
  int shape_index = push_required_option(L, 1, "shape");
  int low_index = push_required_option(L, 1, "low"),
      high_index = push_required_option(L, 1, "high");
  uint64_t seed = (uint64_t)chl_check_integer(L, push_required_option(L, 1, "seed"), "seed",
                                              INT64_MIN, INT64_MAX);
  cuhash_dtype dtype = chl_get_dtype_option(L, 1, CUHASH_I32);
  cuhash_context *context = chl_get_context_option(L, 1, 0);
  const cuhash_array *array = push_allocated(L, context, shape_index, dtype);
  if (chl_is_float(dtype)) {
    double low = chl_check_number(L, low_index, "low"),
           high = chl_check_number(L, high_index, "high");
    CHL_CALL(L, cuhash_random_floats(context, low, high, seed, array, &error));
  } else {
    int64_t low = chl_check_integer(L, low_index, "low", INT64_MIN, INT64_MAX);
    int64_t high = chl_check_integer(L, high_index, "high", INT64_MIN, INT64_MAX);
    CHL_CALL(L, cuhash_random_integers(context, low, high, seed, array, &error));
  }
  return 1;
}

void cuhash_lua_push_buffer(lua_State *L, const cuhash_array *array, void (*release)(void *user),
                            void *user) {
  cuhash_context *context = cuhash_lua_context(L, array->device);
  chl_buffer *buffer = chl_new_handle(L, &chl_buffer_class);
  buffer->array = cuhash_retain(array);
  buffer->is_shared = true;
  if (!array->owner) CHL_CALL(L, cuhash_borrow(context, &buffer->array, release, user, &error));
}

cuhash_array cuhash_lua_check_buffer(lua_State *L, int index) {
  chl_buffer *buffer = check_buffer(L, index);
  if (buffer->is_copy_on_write) unshare_memory(L, index);
  buffer->is_shared = true;
  return buffer->array;
}

static int module_wrap(lua_State *L) {
  chl_require_pointers(L);
  luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
  chl_check_options(L, 2, "dtype shape device owner");
  cuhash_array array = {.data = lua_touserdata(L, 1)};
  array.dtype = chl_check_dtype(L, push_required_option(L, 2, "dtype"));
  chl_check_shape(L, push_required_option(L, 2, "shape"), &array);
  // A pointer's device is not detected, so the default is the CPU, whatever the default device.
  if (chl_push_option(L, 2, "device")) array.device = chl_check_device(L, -1);
  cuhash_lua_push_buffer(L, &array, NULL, NULL);
  if (chl_push_option(L, 2, "owner")) lua_setiuservalue(L, -2, OWNER_VALUE);
  return 1;
}

static int buffer_reshape(lua_State *L) {
  const cuhash_array *array = &check_buffer(L, 1)->array;
  cuhash_array shape = {0};
  chl_check_shape(L, 2, &shape);
  push_reshaped(L, chl_get_operand_context(L, 1), array, shape);
  return 1;
}

// ---- Element access

static int64_t get_row_count(const cuhash_array *array) {
  return array->rank ? array->shape[0] : 1;
}

static cuhash_array get_row_view(const cuhash_array *array, int64_t row) {
  if (array->rank == 0) return *array;
  cuhash_array view = cuhash_slice(array, row, 1);
  view.rank--;
  memmove(view.shape, view.shape + 1, (size_t)view.rank * sizeof *view.shape);
  return view;
}

// Returns a view of host memory that the Lua stack keeps alive, because creating the row's lists
// may run a finaliser that closes the buffer.
static cuhash_array fetch_row(lua_State *L, chl_buffer *buffer, int64_t row) {
  cuhash_array view = get_row_view(&buffer->array, row);
  size_t row_bytes = cuhash_bytes(&view);
  bool is_cacheable = view.device != CUHASH_CPU && !buffer->is_shared && row_bytes > 0;
  if (is_cacheable && row >= buffer->first_cached_row &&
      row - buffer->first_cached_row < buffer->cached_row_count) {
    lua_getiuservalue(L, 1, CACHED_BLOCK_VALUE);
    view.data =
        (char *)lua_touserdata(L, -1) + (size_t)(row - buffer->first_cached_row) * row_bytes;
    return view;
  }
  int64_t rows_per_block = is_cacheable ? (int64_t)(BLOCK_BYTES / row_bytes) + 1 : 1;
  int64_t first_row = row - row % rows_per_block,
          remaining_row_count = get_row_count(&buffer->array) - first_row;
  int64_t row_count = remaining_row_count < rows_per_block ? remaining_row_count : rows_per_block;
  char *memory = lua_newuserdatauv(L, (size_t)row_count * row_bytes, 0);
  cuhash_context *context = chl_get_operand_context(L, 1);
  cuhash_array block = cuhash_slice(&buffer->array, first_row, row_count), copy = block;
  copy.data = memory;
  copy.device = CUHASH_CPU;
  CHL_CALL(L, cuhash_copy(context, buffer->array.dtype ? &block : NULL, &copy, &error));
  if (is_cacheable) {
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, CACHED_BLOCK_VALUE);
    buffer->first_cached_row = first_row;
    buffer->cached_row_count = row_count;
  }
  view.data = memory + (size_t)(row - first_row) * row_bytes;
  return view;
}

static int buffer_index(lua_State *L) {
  if (lua_type(L, 2) == LUA_TSTRING) {
    lua_settop(L, 2);
    lua_rawget(L, lua_upvalueindex(2));
    return 1;
  }
  chl_buffer *buffer = check_buffer(L, 1);
  int is_integer = false;
  int64_t row = lua_tointegerx(L, 2, &is_integer);
  if (!is_integer) {
    chl_raise_error(L, "index: an integer expected, got %s%s", chl_describe_value(L, 2),
                    lua_isnumber(L, 2) ? "" : "; use gather for row numbers, or filter for a mask");
  }
  if (row < 1 || row > get_row_count(&buffer->array)) return 0;
  cuhash_array view = get_row_view(&buffer->array, row - 1);
  int64_t row_copy[32];
  if (view.device == CUHASH_CPU && cuhash_bytes(&view) <= sizeof row_copy) {
    if (view.data) view.data = memcpy(row_copy, view.data, cuhash_bytes(&view));
  } else {
    view = fetch_row(L, buffer, row - 1);
  }
  chl_push_elements(L, &view);
  return 1;
}

static int buffer_newindex(lua_State *L) {
  chl_raise_error(L, "a buffer cannot be assigned to; create a new one, or use an 'out' option");
}

static int buffer_length(lua_State *L) {
  lua_pushinteger(L, get_row_count(&check_buffer(L, 1)->array));
  return 1;
}

static int buffer_shape(lua_State *L) {
  chl_push_shape(L, check_buffer(L, 1)->array);
  return 1;
}

static int buffer_dtype(lua_State *L) {
  lua_pushstring(L, cuhash_dtype_name(check_buffer(L, 1)->array.dtype));
  return 1;
}

static int buffer_device(lua_State *L) {
  lua_pushstring(L, cuhash_device_name(check_buffer(L, 1)->array.device).text);
  return 1;
}

static int buffer_describe(lua_State *L) {
  const cuhash_array *array = &check_buffer(L, 1)->array;
  lua_pushfstring(L, "cuhash.buffer %s on %s", cuhash_describe(array).text,
                  cuhash_device_name(array->device).text);
  return 1;
}

// Pushes a host buffer with the elements of `array`. Scripts cannot reach it, so cannot close it.
static const cuhash_array *push_host_buffer(lua_State *L, const cuhash_array *array) {
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_array *copy = chl_new_array(L);
  if (array->dtype && array->device == CUHASH_CPU) {
    *copy = cuhash_retain(array);
  } else {
    CHL_CALL(L, cuhash_copy(host, array, copy, &error));
  }
  return copy;
}

static int buffer_totable(lua_State *L) {
  chl_push_elements(L, push_host_buffer(L, &check_buffer(L, 1)->array));
  chl_close_handle(L, -2);
  return 1;
}

static int buffer_bytes(lua_State *L) {
  const cuhash_array *array = push_host_buffer(L, &check_buffer(L, 1)->array);
  lua_pushlstring(L, array->data, cuhash_bytes(array));
  chl_close_handle(L, -2);
  return 1;
}

static int buffer_pointer(lua_State *L) {
  chl_require_pointers(L);
  lua_pushlightuserdata(L, cuhash_lua_check_buffer(L, 1).data);
  return 1;
}

static void release_buffer(void *payload) { cuhash_release(payload); }

static const chl_entry methods[] = {
    {"__index", buffer_index, CHL_VARIADIC},
    {"__newindex", buffer_newindex, CHL_VARIADIC},
    {"__len", buffer_length, CHL_VARIADIC},
    {"__describe", buffer_describe, CHL_VARIADIC},
    {"shape", buffer_shape, 1},
    {"dtype", buffer_dtype, 1},
    {"device", buffer_device, 1},
    {"totable", buffer_totable, 1},
    {"bytes", buffer_bytes, 1},
    {"pointer", buffer_pointer, 1},
    {"reshape", buffer_reshape, 2},
    {},
};

const chl_class chl_buffer_class = {"cuhash.buffer", sizeof(chl_buffer), release_buffer, methods};

static const chl_entry functions[] = {
    {"buffer", module_buffer, 2}, {"zeros", module_zeros, 2}, {"arange", module_arange, 2},
    {"random", module_random, 1}, {"wrap", module_wrap, 2},   {},
};

void chl_open_buffers(lua_State *L) {
  chl_define_class(L, &chl_buffer_class, NULL);
  chl_set_functions(L, functions);
}
