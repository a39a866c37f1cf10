// What the sorted-search baselines share. They follow Spira (arXiv 2511.20834): sort packed keys,
// search once for each (x, y) offset, and step along z. Three things favour them: the bounding box
// is an input, keys take 32 bits where it allows, and the map is of positions in sorted order.
#pragma once

#include <bit>

#include "peer.h"

constexpr int kMaxKernelSize = 7, kSentinelCount = 8;

// Packs distinct keys of 3 or 4 axes as their linear index in the bounding box. The box is padded,
// so that no kernel offset carries into the next axis.
struct Packing {
  int dims, bit_count;
  int64_t origin, strides[4];

  template <class Key>
  PEER_INLINE Key pack(const int32_t *key) const {
    int64_t index = dims == 3 ? key[2] : key[2] * strides[2] + key[3];
    return (Key)(key[0] * strides[0] + key[1] * strides[1] + index - origin);
  }

  // The packed offset of the lowest z in `column`, which is x * kernel_size + y.
  int64_t get_column_offset(int kernel_size, int column) const {
    int32_t zero[3] = {}, offset[3];
    add_offset<3>(offset, zero, kernel_size, column * kernel_size);
    return offset[0] * strides[dims - 3] + offset[1] * strides[dims - 2] + offset[2];
  }
};

// The first four Lua arguments of every function: the keys' min and max per axis, their count, and
// scratch memory, which starts with the sorted keys.
struct SortedKeys {
  Packing packing = {};
  int64_t count, padded_count;
  void *scratch;

  explicit SortedKeys(lua_State *L)
      : count(luaL_checkinteger(L, 3)),
        padded_count((count + kSentinelCount + 255) / 256 * 256),
        scratch(lua_touserdata(L, 4)) {
    packing.dims = (int)luaL_len(L, 1);
    luaL_argcheck(L, packing.dims == 3 || packing.dims == 4, 1, "3 or 4 axes expected");
    int64_t volume = 1;
    for (int axis = packing.dims - 1; axis >= 0; axis--) {
      lua_geti(L, 1, axis + 1);
      lua_geti(L, 2, axis + 1);
      int64_t low = lua_tointeger(L, -2),
              extent = lua_tointeger(L, -1) - low + (axis < packing.dims - 3 ? 1 : kMaxKernelSize);
      lua_pop(L, 2);
      luaL_argcheck(L, extent < INT64_MAX / volume, 2, "the box's volume exceeds int64");
      packing.strides[axis] = volume;
      packing.origin += low * volume;
      volume *= extent;
    }
    packing.bit_count = (int)std::bit_width((uint64_t)volume);
  }
};

// Defines the Lua module of a `Search<Key>`, whose functions take these after the first four:
//   get_scratch_bytes()
//   sort(keys, order)              `order` receives the row of each sorted position
//   neighbors(kernel_size, map)    of the keys that were last sorted
template <template <class> class Search>
int open_sorted_search(lua_State *L) {
  static constexpr auto dispatch = [](lua_State *L, auto function) {
    SortedKeys keys(L);
    return keys.packing.bit_count < 32 ? function(Search<int32_t>{keys})
                                       : function(Search<int64_t>{keys});
  };
  static const luaL_Reg functions[] = {
      {"get_scratch_bytes",
       [](lua_State *L) {
         lua_pushinteger(L, dispatch(L, [](auto search) { return search.get_scratch_bytes(); }));
         return 1;
       }},
      {"sort",
       [](lua_State *L) {
         dispatch(L, [L](auto search) {
           search.sort_keys(check_pointer<int32_t>(L, 5), check_pointer<int32_t>(L, 6));
         });
         return 0;
       }},
      {"neighbors",
       [](lua_State *L) {
         auto kernel_size = (int)luaL_checkinteger(L, 5);
         luaL_argcheck(L, kernel_size >= 1 && kernel_size <= kMaxKernelSize, 5, "1 to 7 expected");
         dispatch(L, [=](auto search) {
           search.find_neighbors(kernel_size, check_pointer<int32_t>(L, 6));
         });
         return 0;
       }},
      {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
