// The CPU's peer: boost::unordered_flat_map, with its memory reserved before any timing.
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <cstring>

#include "peer.h"

namespace {

template <int Dims>
struct PackedKeys {
  using Key = uint64_t;
  using Hash = boost::hash<uint64_t>;
  static Key make_key(const int32_t *key) { return pack_key(key, Dims); }
};

template <int Dims>
struct ArrayKeys {
  using Key = std::array<int32_t, Dims>;
  struct Hash {
    using is_avalanching = void;
    size_t operator()(const Key &key) const { return hash_key(key.data(), Dims); }
  };
  static Key make_key(const int32_t *key) {
    Key copy;
    memcpy(copy.data(), key, sizeof copy);
    return copy;
  }
};

template <int Dims, class Keys>
struct FlatMap : Peer {
  boost::unordered_flat_map<typename Keys::Key, int32_t, typename Keys::Hash> map;

  explicit FlatMap(size_t capacity) { map.reserve(capacity); }
  void clear() override { map.clear(); }

  int32_t find(const int32_t *key) const {
    auto found = map.find(Keys::make_key(key));
    return found == map.end() ? 0 : found->second;
  }
  void build(const int32_t *keys, int64_t count) override {
    for (int64_t i = 0; i < count; i++)
      map.try_emplace(Keys::make_key(keys + i * Dims), (int32_t)i + 1);
  }
  void query(const int32_t *keys, int64_t count, int32_t *rows) override {
    for (int64_t i = 0; i < count; i++) rows[i] = find(keys + i * Dims);
  }
  // Blocks of queries keep both the output's lines and nearby keys' entries in cache.
  void find_neighbors(const int32_t *keys, int64_t count, int kernel_size, int32_t *rows) override {
    constexpr int64_t kBlockSize = 256;
    const int32_t zero[Dims] = {};
    for (int64_t first = 0; first < count; first += kBlockSize) {
      for (int k = 0; k < kernel_size * kernel_size * kernel_size; k++) {
        int32_t offset[Dims], neighbor[Dims];
        add_offset<Dims>(offset, zero, kernel_size, k);
        for (int64_t i = first; i < std::min(first + kBlockSize, count); i++) {
          for (int axis = 0; axis < Dims; axis++)
            neighbor[axis] = keys[i * Dims + axis] + offset[axis];
          rows[k * count + i] = find(neighbor);
        }
      }
    }
  }
};

// boost(dims, can_pack, capacity)
int create_peer(lua_State *L) {
  bool can_pack = lua_toboolean(L, 2);
  auto capacity = (size_t)luaL_checkinteger(L, 3);
  return push_peer(L, dispatch_dims(luaL_checkinteger(L, 1), [=](auto dims) -> Peer * {
                     if (can_pack) return new FlatMap<dims, PackedKeys<dims>>(capacity);
                     return new FlatMap<dims, ArrayKeys<dims>>(capacity);
                   }));
}

// voxelize(peer for packed keys of 3 axes, f32 points, count, size, coords, inverse, counts, first)
int voxelize(lua_State *L) {
  auto &map = dynamic_cast<FlatMap<3, PackedKeys<3>> &>(*check_peer(L)).map;
  const float *points = check_pointer<float>(L, 2);
  int64_t count = luaL_checkinteger(L, 3);
  double size = luaL_checknumber(L, 4);
  int32_t *coords = check_pointer<int32_t>(L, 5), *inverse = check_pointer<int32_t>(L, 6);
  int32_t *counts = check_pointer<int32_t>(L, 7), *first = check_pointer<int32_t>(L, 8);
  for (int64_t i = 0; i < count; i++) {
    int32_t cell[3];
    for (int axis = 0; axis < 3; axis++)
      cell[axis] = (int32_t)std::floor(points[3 * i + axis] / size);
    auto [entry, is_new] = map.try_emplace(pack_key(cell, 3), (int32_t)map.size());
    int64_t group = entry->second;
    if (is_new) {
      memcpy(coords + 3 * group, cell, sizeof cell);
      counts[group] = 0;
      first[group] = (int32_t)i + 1;
    }
    counts[group]++;
    inverse[i] = (int32_t)group + 1;
  }
  lua_pushinteger(L, (lua_Integer)map.size());
  return 1;
}

}  // namespace

extern "C" int luaopen_peers_boost(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"boost", create_peer}, {"voxelize", voxelize}, {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
