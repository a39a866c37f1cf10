// Conversion between Lua numbers or nested lists, and arrays in host memory.
#include <string.h>

#include "src/lua/binding.h"

// Elements are stored as integers until one requires floating point; all are then converted.
typedef struct list_reader {
  lua_State *L;
  const char *name;
  const cuhash_array *shape;
  cuhash_number *values;
  int64_t element_count, row, boolean_count;
  bool has_integer_dtype, is_u64, has_floats, needs_i64;
} list_reader;

static double convert_to_double(const list_reader *self, int64_t integer) {
  return self->is_u64 ? (double)(uint64_t)integer : (double)integer;
}

static void read_element(list_reader *self, int type) {
  lua_State *L = self->L;
  int is_integer = true;
  int64_t integer = 0;
  if (type == LUA_TBOOLEAN) {
    integer = lua_toboolean(L, -1);
    self->boolean_count++;
  } else if (type != LUA_TNUMBER) {
    chl_raise_error(L, "%s: a number expected in row %I, got %s", self->name,
                    (lua_Integer)self->row, chl_describe_value(L, -1));
  } else if (lua_isinteger(L, -1)) {
    integer = lua_tointeger(L, -1);
  } else {
    integer = lua_tointegerx(L, -1, &is_integer);
    is_integer = is_integer && self->has_integer_dtype && !(self->is_u64 && integer < 0);
  }
  if (!is_integer && !self->has_floats) {
    self->has_floats = true;
    for (int64_t i = 0; i < self->element_count; i++) {
      self->values[i].real = convert_to_double(self, self->values[i].integer);
    }
  }
  cuhash_number *value = self->values + self->element_count++;
  if (self->has_floats) {
    value->real = is_integer ? convert_to_double(self, integer) : lua_tonumber(L, -1);
  } else {
    value->integer = integer;
    self->needs_i64 |= integer != (int32_t)integer;
  }
}

// Reads and pops the value on top of the stack, whose Lua type is `type`.
static void read_nested(list_reader *self, int type, int axis) {  // NOLINT(misc-no-recursion)
  lua_State *L = self->L;
  if (axis == self->shape->rank) {
    read_element(self, type);
  } else if (type != LUA_TTABLE || (int64_t)lua_rawlen(L, -1) != self->shape->shape[axis]) {
    chl_raise_error(L, "%s: a list of %I expected in row %I, got %s", self->name,
                    (lua_Integer)self->shape->shape[axis], (lua_Integer)self->row,
                    type == LUA_TTABLE
                        ? lua_pushfstring(L, "a list of %I", (lua_Integer)lua_rawlen(L, -1))
                        : chl_describe_value(L, -1));
  } else {
    for (int64_t i = 1; i <= self->shape->shape[axis]; i++) {
      if (axis == 0) self->row = i;
      read_nested(self, lua_rawgeti(L, -1, i), axis + 1);
    }
  }
  lua_pop(L, 1);
}

static void infer_shape(lua_State *L, int index, const char *name, cuhash_array *array) {
  if (lua_istable(L, index)) chl_check_list_keys(L, index, name);
  lua_pushvalue(L, index);
  while (lua_istable(L, -1)) {
    if (array->rank == CUHASH_MAX_RANK) {
      chl_raise_error(L, "%s: lists nested at most %d deep expected", name, CUHASH_MAX_RANK);
    }
    int64_t size = array->shape[array->rank++] = (int64_t)lua_rawlen(L, -1);
    lua_pushnil(L);
    if (size == 0 && lua_next(L, -2)) {
      chl_raise_error(L, "%s: a list expected, got a table with the key %s", name,
                      chl_describe_value(L, -2));
    }
    if (size > 0) lua_pop(L, 1);
    lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
  }
  lua_pop(L, 1);
}

static void replace_with_buffer(lua_State *L, int index, const char *name, cuhash_dtype dtype) {
  cuhash_context *host = cuhash_lua_context(L, CUHASH_CPU);
  cuhash_array *array = chl_new_array(L);
  ((chl_buffer *)array)->is_list = true;
  cuhash_array *staging = chl_new_array(L);
  staging->dtype = CUHASH_I64;
  infer_shape(L, index, name, staging);
  CHL_CALL(L, cuhash_allocate(host, staging, &error));
  list_reader self = {L,
                      name,
                      staging,
                      staging->data,
                      .row = 1,
                      .has_integer_dtype = dtype && !chl_is_float(dtype),
                      .is_u64 = dtype == CUHASH_U64};
  lua_pushvalue(L, index);
  read_nested(&self, lua_type(L, -1), 0);
  if (self.has_floats || self.is_u64) staging->dtype = self.has_floats ? CUHASH_F64 : CUHASH_U64;
  if (!dtype) dtype = self.has_floats || self.needs_i64 ? staging->dtype : CUHASH_I32;
  if (self.element_count && self.boolean_count == self.element_count && !self.has_integer_dtype &&
      !chl_is_float(dtype)) {
    dtype = CUHASH_BOOL;
  }
  if (dtype == staging->dtype) {
    *array = cuhash_retain(staging);
  } else {
    CHL_CALL(L, cuhash_convert(host, staging, dtype, array, &error));
  }
  chl_close_handle(L, -1);
  lua_pop(L, 1);
  lua_replace(L, index);
}

const cuhash_array *chl_check_typed_array(lua_State *L, int index, const char *name,
                                          cuhash_dtype dtype) {
  index = lua_absindex(L, index);
  int type = lua_type(L, index);
  if (type == LUA_TTABLE || type == LUA_TNUMBER || type == LUA_TBOOLEAN) {
    replace_with_buffer(L, index, name, dtype);
  }
  const chl_buffer *buffer = chl_test_handle(L, index, &chl_buffer_class);
  if (!buffer)
    chl_raise_error(L, "%s: a buffer or a list expected, got %s", name,
                    chl_describe_value(L, index));
  return &buffer->array;
}

const cuhash_array *chl_check_array(lua_State *L, int index, const char *name) {
  return chl_check_typed_array(L, index, name, CUHASH_NO_DTYPE);
}

static void push_half_float(lua_State *L, const cuhash_array *array, int64_t index) {
  double value = 0;
  cuhash_array half = {.data = (uint16_t *)array->data + index, .dtype = array->dtype};
  cuhash_array converted = {.data = &value, .dtype = CUHASH_F64};
  cuhash_error error;
  if (cuhash_convert(chl_get_state(L)->contexts[CUHASH_CPU], &half, CUHASH_F64, &converted,
                     &error)) {
    chl_raise_error(L, "%s", error.message);
  }
  lua_pushnumber(L, value);
}

static void push_element(lua_State *L, const cuhash_array *array, int64_t i) {
  const void *data = array->data;
  switch (array->dtype) {
    case CUHASH_I8: lua_pushinteger(L, ((const int8_t *)data)[i]); break;
    case CUHASH_I16: lua_pushinteger(L, ((const int16_t *)data)[i]); break;
    case CUHASH_I32: lua_pushinteger(L, ((const int32_t *)data)[i]); break;
    case CUHASH_U8: lua_pushinteger(L, ((const uint8_t *)data)[i]); break;
    case CUHASH_U16: lua_pushinteger(L, ((const uint16_t *)data)[i]); break;
    case CUHASH_U32: lua_pushinteger(L, ((const uint32_t *)data)[i]); break;
    case CUHASH_I64:
    case CUHASH_U64: lua_pushinteger(L, ((const int64_t *)data)[i]); break;
    case CUHASH_F32: lua_pushnumber(L, ((const float *)data)[i]); break;
    case CUHASH_F64: lua_pushnumber(L, ((const double *)data)[i]); break;
    case CUHASH_BOOL: lua_pushboolean(L, ((const uint8_t *)data)[i]); break;
    default: push_half_float(L, array, i);
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void push_nested(lua_State *L, const cuhash_array *array, int axis, int64_t *next_index) {
  if (axis == array->rank) {
    push_element(L, array, (*next_index)++);
    return;
  }
  if (array->shape[axis] > INT32_MAX) chl_raise_error(L, "the buffer is too long for a Lua list");
  lua_createtable(L, (int)array->shape[axis], 0);
  for (int64_t i = 1; i <= array->shape[axis]; i++) {
    push_nested(L, array, axis + 1, next_index);
    lua_rawseti(L, -2, i);
  }
}

void chl_push_elements(lua_State *L, const cuhash_array *array) {
  if (array->dtype == CUHASH_F16 || array->dtype == CUHASH_BF16) cuhash_lua_context(L, CUHASH_CPU);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int64_t next_index = 0;
  push_nested(L, array, 0, &next_index);
}

void chl_push_shape(lua_State *L, cuhash_array array) {
  chl_push_elements(L, &(cuhash_array){array.shape, CUHASH_I64, .rank = 1, .shape = {array.rank}});
}

void chl_set_numbers(lua_State *L, const char *key, const double *values, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_pushnumber(L, values[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, key);
}
