// The Lua interface of every baseline, and key packing and hashing.
#pragma once

#include <cstdint>
#include <lua.hpp>
#include <type_traits>

#ifdef __CUDACC__
#define PEER_INLINE __host__ __device__ inline
#else
#define PEER_INLINE inline
#endif

// Keys are contiguous int32. Rows count from 1, and a miss is 0.
struct Peer {
  virtual ~Peer() = default;
  virtual void clear() = 0;
  virtual void build(const int32_t *keys, int64_t count) = 0;
  virtual void query(const int32_t *keys, int64_t count, int32_t *rows) = 0;
  // One lookup for each offset of a cube, over the last three axes.
  virtual void find_neighbors(const int32_t *keys, int64_t count, int kernel_size,
                              int32_t *map) = 0;
};

// Each of 1 to 6 axes gets an equal part of the 64 bits.
PEER_INLINE uint64_t pack_key(const int32_t *key, int dims) {
  int bits = dims == 1 ? 32 : 64 / dims;
  uint64_t packed = 0;
  for (int axis = 0; axis < dims; axis++) {
    packed = packed << bits | ((uint32_t)key[axis] & ((1ULL << bits) - 1));
  }
  return packed;
}

// One bit is flipped, so that a key of all -1 differs from the empty marker.
PEER_INLINE uint64_t pack_nonempty_key(const int32_t *key, int dims) {
  return pack_key(key, dims) ^ 1ULL << 62;
}

PEER_INLINE uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93ULL;
  return bits ^ bits >> 32;
}

PEER_INLINE uint64_t hash_key(const int32_t *key, int dims) {
  uint64_t hash = 0;
  for (int axis = 0; axis < dims; axis++)
    hash = (hash + (uint32_t)key[axis]) * 0x9E3779B97F4A7C15ULL;
  return mix_bits(hash);
}

template <class T>
T *check_pointer(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TLIGHTUSERDATA);
  return (T *)lua_touserdata(L, index);
}

inline Peer *&check_peer(lua_State *L) { return *(Peer **)luaL_checkudata(L, 1, "peer"); }

// Pushes nil for a null peer: a baseline that does not support the keys.
inline int push_peer(lua_State *L, Peer *peer) {
  static const luaL_Reg methods[] = {
      {"clear", [](lua_State *L) { return check_peer(L)->clear(), 0; }},
      {"build",
       [](lua_State *L) {
         check_peer(L)->build(check_pointer<int32_t>(L, 2), luaL_checkinteger(L, 3));
         return 0;
       }},
      {"query",
       [](lua_State *L) {
         check_peer(L)->query(check_pointer<int32_t>(L, 2), luaL_checkinteger(L, 3),
                              check_pointer<int32_t>(L, 4));
         return 0;
       }},
      {"neighbors",
       [](lua_State *L) {
         check_peer(L)->find_neighbors(check_pointer<int32_t>(L, 2), luaL_checkinteger(L, 3),
                                       (int)luaL_checkinteger(L, 4), check_pointer<int32_t>(L, 5));
         return 0;
       }},
      {"__close",
       [](lua_State *L) {
         delete check_peer(L);
         check_peer(L) = nullptr;
         return 0;
       }},
      {nullptr, nullptr}};
  if (!peer) return 0;
  *(Peer **)lua_newuserdatauv(L, sizeof(Peer *), 0) = peer;
  if (luaL_newmetatable(L, "peer")) {
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
  }
  lua_setmetatable(L, -2);
  return 1;
}

// Calls `create_peer` with `dims` as a constant, for the values that the benchmark uses.
template <class Factory>
Peer *dispatch_dims(int64_t dims, Factory create_peer) {
  switch (dims) {
    case 1: return create_peer(std::integral_constant<int, 1>());
    case 2: return create_peer(std::integral_constant<int, 2>());
    case 3: return create_peer(std::integral_constant<int, 3>());
    case 4: return create_peer(std::integral_constant<int, 4>());
    case 6: return create_peer(std::integral_constant<int, 6>());
    case 32: return create_peer(std::integral_constant<int, 32>());
    default: return nullptr;
  }
}

// Sets `neighbor` to `key` plus offset number `offset` of a cube, whose last axis varies fastest.
template <int Dims>
PEER_INLINE void add_offset(int32_t *neighbor, const int32_t *key, int kernel_size, int offset) {
  for (int axis = Dims - 1; axis >= 0; axis--, offset /= kernel_size) {
    neighbor[axis] =
        key[axis] +
        (axis < Dims - 3 ? 0 : offset % kernel_size - kernel_size % 2 * (kernel_size / 2));
  }
}
