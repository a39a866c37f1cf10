// Argument and option checks. Tables are accessed raw, so a caller's metamethods never run.
#include <stdckdint.h>
#include <string.h>

#include "src/lua/binding.h"

const char *chl_describe_value(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (lua_isinteger(L, index)) return lua_pushfstring(L, "%I", lua_tointeger(L, index));
  if (lua_type(L, index) == LUA_TNUMBER) return lua_pushfstring(L, "%f", lua_tonumber(L, index));
  if (lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) <= 40) {
    return lua_pushfstring(L, "string '%s'", lua_tostring(L, index));
  }
  if (luaL_getmetafield(L, index, "__name") == LUA_TSTRING) return lua_tostring(L, -1);
  return lua_pushstring(L, luaL_typename(L, index));
}

int64_t chl_check_integer(lua_State *L, int index, const char *name, int64_t min, int64_t max) {
  int is_integer = false;
  int64_t value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
  if (!is_integer)
    chl_raise_error(L, "%s: an integer expected, got %s", name, chl_describe_value(L, index));
  if (value < min || value > max) {
    chl_raise_error(L, "%s: %I to %I expected, got %I", name, (lua_Integer)min, (lua_Integer)max,
                    (lua_Integer)value);
  }
  return value;
}

double chl_check_number(lua_State *L, int index, const char *name) {
  if (lua_type(L, index) != LUA_TNUMBER) {
    chl_raise_error(L, "%s: a number expected, got %s", name, chl_describe_value(L, index));
  }
  return lua_tonumber(L, index);
}

cuhash_text chl_check_text(lua_State *L, int index, const char *name) {
  if (lua_type(L, index) != LUA_TSTRING) {
    chl_raise_error(L, "%s: a string expected, got %s", name, chl_describe_value(L, index));
  }
  return (cuhash_text){lua_tostring(L, index), lua_rawlen(L, index)};
}

const char *chl_check_string(lua_State *L, int index, const char *name) {
  cuhash_text text = chl_check_text(L, index, name);
  if (strlen(text.bytes) != text.size)
    chl_raise_error(L, "%s: a string with no zero byte expected, got one at offset %I", name,
                    (lua_Integer)strlen(text.bytes));
  return text.bytes;
}

// The traversal starts at the last item, so its cost is independent of the length. lua_next visits
// a constructor's named fields after its positional ones.
void chl_check_list_keys(lua_State *L, int index, const char *name) {
  index = lua_absindex(L, index);
  lua_Integer length = (lua_Integer)lua_rawlen(L, index);
  if (length > 0) {
    lua_pushinteger(L, length);
  } else {
    lua_pushnil(L);
  }
  for (; lua_next(L, index); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TSTRING && strcmp(lua_tostring(L, -2), "n") != 0) {
      chl_raise_error(L, "%s: a list expected, got a table with the key %s", name,
                      chl_describe_value(L, -2));
    }
  }
}

int64_t chl_check_list_length(lua_State *L, int index, const char *name) {
  if (!lua_istable(L, index)) {
    chl_raise_error(L, "%s: a list expected, got %s", name, chl_describe_value(L, index));
  }
  if (lua_rawlen(L, index) > INT32_MAX) {
    chl_raise_error(L, "%s: a list of at most %d items expected, got %I", name, INT32_MAX,
                    (lua_Integer)lua_rawlen(L, index));
  }
  chl_check_list_keys(L, index, name);
  return (int64_t)lua_rawlen(L, index);
}

void chl_check_function(lua_State *L, int index, const char *name) {
  if (!lua_isfunction(L, index)) {
    chl_raise_error(L, "%s: a function expected, got %s", name, chl_describe_value(L, index));
  }
}

int chl_check_choice(lua_State *L, int index, const char *name, const char *const choices[]) {
  const char *value = chl_check_string(L, index, name);
  for (int i = 0; choices[i]; i++) {
    if (strcmp(value, choices[i]) == 0) return i;
  }
  luaL_Buffer list;
  luaL_buffinit(L, &list);
  for (int i = 0; choices[i]; i++) {
    if (i > 0) luaL_addstring(&list, choices[i + 1] ? ", " : " or ");
    luaL_addstring(&list, choices[i]);
  }
  luaL_pushresult(&list);
  chl_raise_error(L, "%s: %s expected, got '%s'", name, lua_tostring(L, -1), value);
}

int chl_check_device(lua_State *L, int index) {
  const char *name = chl_check_string(L, index, "device");
  int device = CUHASH_CPU;
  if (!cuhash_device_parse(name, &device)) {
    chl_raise_error(L, "device: 'cpu', 'cuda' or 'cuda:N' expected, got '%s'", name);
  }
  return device;
}

cuhash_dtype chl_check_dtype(lua_State *L, int index) {
  const char *names[CUHASH_BOOL + 1];
  for (int i = 0; i <= CUHASH_BOOL; i++) names[i] = cuhash_dtype_name((cuhash_dtype)(i + 1));
  return (cuhash_dtype)(chl_check_choice(L, index, "dtype", names) + 1);
}

const char *chl_check_path(lua_State *L, int index) {
  if (chl_get_state(L)->options.no_files)
    chl_raise_error(L, "file access is disabled by the host's no_files option");
  return chl_check_string(L, index, "path");
}

void chl_require_pointers(lua_State *L) {
  if (chl_get_state(L)->options.no_pointers)
    chl_raise_error(L, "raw pointers are disabled by the host's no_pointers option");
}

static bool contains_word(const char *word, size_t length, const char *words) {
  while (*words) {
    size_t word_length = strcspn(words, " ");
    if (word_length == length && memcmp(word, words, length) == 0) return true;
    words += word_length + (words[word_length] == ' ');
  }
  return false;
}

void chl_check_options(lua_State *L, int index, const char *keys) {
  lua_settop(L, index);
  if (lua_isnil(L, index)) return;
  // As in cuhash.build(cuhash.load(path)) after a failed load, which returns nil and a message.
  if (index > 1 && lua_isnil(L, index - 1) && lua_type(L, index) == LUA_TSTRING) {
    chl_raise_error(L, "%s", lua_tostring(L, index));
  }
  if (!lua_istable(L, index)) {
    chl_raise_error(L, "options: a table expected, got %s%s", chl_describe_value(L, index),
                    index > 1 && lua_type(L, index) != LUA_TSTRING ? CHL_EXTRA_RESULT_HINT : "");
  }
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    bool is_string_key = lua_type(L, -2) == LUA_TSTRING;
    if (!is_string_key || !contains_word(lua_tostring(L, -2), lua_rawlen(L, -2), keys)) {
      // The second result of cuhash.load is a table of buffers, and that of b:bounds a list.
      bool may_be_extra_result = !is_string_key || luaL_testudata(L, -1, chl_buffer_class.name);
      chl_raise_error(L, "unknown option '%s' (the options are: %s)%s",
                      is_string_key ? lua_tostring(L, -2) : chl_describe_value(L, -2), keys,
                      may_be_extra_result ? CHL_EXTRA_RESULT_HINT : "");
    }
  }
}

int chl_push_option(lua_State *L, int options, const char *key) {
  if (!lua_istable(L, options)) return 0;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_pushstring(L, key);
  if (lua_rawget(L, options) != LUA_TNIL) return lua_gettop(L);
  lua_pop(L, 1);
  return 0;
}

int64_t chl_get_integer_option(lua_State *L, int options, const char *key, int64_t min,
                               int64_t max) {
  return chl_push_option(L, options, key) ? chl_check_integer(L, -1, key, min, max) : 0;
}

const char *chl_get_string_option(lua_State *L, int options, const char *key) {
  return chl_push_option(L, options, key) ? chl_check_string(L, -1, key) : NULL;
}

bool chl_get_boolean_option(lua_State *L, int options, const char *key) {
  if (!chl_push_option(L, options, key)) return false;
  if (!lua_isboolean(L, -1)) {
    chl_raise_error(L, "%s: true or false expected, got %s", key, chl_describe_value(L, -1));
  }
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

int chl_get_base_option(lua_State *L, int options) {
  return chl_push_option(L, options, "base") ? (int)chl_check_integer(L, -1, "base", 0, 1) : 1;
}

cuhash_dtype chl_get_dtype_option(lua_State *L, int options, cuhash_dtype default_dtype) {
  return chl_push_option(L, options, "dtype") ? chl_check_dtype(L, -1) : default_dtype;
}

cuhash_context *chl_get_context_option(lua_State *L, int options, int operand) {
  if (chl_push_option(L, options, "device")) return cuhash_lua_context(L, chl_check_device(L, -1));
  return operand ? chl_get_operand_context(L, operand)
                 : cuhash_lua_context(L, chl_get_default_device(L));
}

void chl_check_shape(lua_State *L, int index, cuhash_array *array) {
  index = lua_absindex(L, index);
  if (lua_type(L, index) == LUA_TNUMBER) {
    array->rank = 1;
    array->shape[0] = chl_check_integer(L, index, "shape", 0, INT64_MAX / (int64_t)sizeof(int64_t));
    return;
  }
  if (!lua_istable(L, index) || lua_rawlen(L, index) > CUHASH_MAX_RANK) {
    chl_raise_error(L, "shape: a size or a list of up to %d expected, got %s", CUHASH_MAX_RANK,
                    chl_describe_value(L, index));
  }
  chl_check_list_keys(L, index, "shape");
  array->rank = (int)lua_rawlen(L, index);
  int64_t bytes = sizeof(int64_t);
  for (int axis = 0; axis < array->rank; axis++) {
    lua_rawgeti(L, index, axis + 1);
    int64_t size = array->shape[axis] = chl_check_integer(L, -1, "shape", 0, INT64_MAX);
    lua_pop(L, 1);
    if (ckd_mul(&bytes, bytes, size ? size : 1)) {
      chl_raise_error(L, "out of memory: shape: the size %I of axis %d overflows the byte count",
                      (lua_Integer)size, axis + 1);
    }
  }
}

int chl_check_key(lua_State *L, int first_index, int32_t key[CUHASH_MAX_DIMS]) {
  bool is_list = lua_istable(L, first_index) && lua_gettop(L) == first_index;
  lua_Integer dims =
      is_list ? (lua_Integer)lua_rawlen(L, first_index) : lua_gettop(L) - first_index + 1;
  if (dims < 1 || dims > CUHASH_MAX_DIMS) {
    chl_raise_error(L, "key: 1 to %d coordinates expected, got %I", CUHASH_MAX_DIMS, dims);
  }
  if (is_list) chl_check_list_keys(L, first_index, "key");
  for (int axis = 0; axis < dims; axis++) {
    if (is_list) lua_rawgeti(L, first_index, axis + 1);
    key[axis] = (int32_t)chl_check_integer(L, is_list ? -1 : first_index + axis, "key", INT32_MIN,
                                           INT32_MAX);
    if (is_list) lua_pop(L, 1);
  }
  return (int)dims;
}
