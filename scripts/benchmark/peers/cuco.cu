// cuCollections' static_map of packed keys, half full, through its own bulk operations.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cuco/static_map.cuh>

#include "peer.h"

namespace peers {

template <int Dims>
struct GetKey {
  const int32_t *keys;
  __device__ uint64_t operator()(int64_t i) const {
    return pack_nonempty_key(keys + i * Dims, Dims);
  }
};

template <int Dims>
struct GetPair {
  GetKey<Dims> get_key;
  __device__ cuco::pair<uint64_t, int32_t> operator()(int64_t i) const {
    return {get_key(i), (int32_t)i + 1};
  }
};

template <int Dims>
struct GetNeighbor {
  const int32_t *keys;
  int kernel_size, offset;
  __device__ uint64_t operator()(int64_t i) const {
    int32_t neighbor[Dims];
    add_offset<Dims>(neighbor, keys + i * Dims, kernel_size, offset);
    return pack_nonempty_key(neighbor, Dims);
  }
};

template <class Function>
auto make_iterator(Function function) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), function);
}

// `GroupSize` threads probe together, each `BucketSize` slots at a time.
template <int Dims, int GroupSize, int BucketSize>
struct StaticMap : Peer {
  cuco::static_map<uint64_t, int32_t, cuco::extent<uint32_t>, cuda::thread_scope_device,
                   cuda::std::equal_to<uint64_t>,
                   cuco::linear_probing<GroupSize, cuco::default_hash_function<uint64_t>>,
                   cuco::cuda_allocator<cuco::pair<uint64_t, int32_t>>, cuco::storage<BucketSize>>
      map;

  explicit StaticMap(int64_t row_count)
      : map((uint32_t)(2 * row_count), cuco::empty_key<uint64_t>(~0ULL),
            cuco::empty_value<int32_t>(0)) {}
  void clear() override {}
  void build(const int32_t *keys, int64_t count) override {
    auto pairs = make_iterator(GetPair<Dims>{{keys}});
    map.clear_async();
    map.insert_async(pairs, pairs + count);
  }
  void query(const int32_t *keys, int64_t count, int32_t *rows) override {
    auto queries = make_iterator(GetKey<Dims>{keys});
    map.find_async(queries, queries + count, rows);
  }
  void find_neighbors(const int32_t *keys, int64_t count, int kernel_size, int32_t *rows) override {
    for (int offset = 0; offset < kernel_size * kernel_size * kernel_size; offset++) {
      auto queries = make_iterator(GetNeighbor<Dims>{keys, kernel_size, offset});
      map.find_async(queries, queries + count, rows + offset * count);
    }
  }
};

// Lua arguments: dims, can_pack, row_count.
template <int GroupSize, int BucketSize>
int create_map(lua_State *L) {
  int64_t row_count = luaL_checkinteger(L, 3);
  return push_peer(
      L, dispatch_dims(lua_toboolean(L, 2) ? luaL_checkinteger(L, 1) : 0, [=](auto dims) -> Peer * {
        return new StaticMap<dims, GroupSize, BucketSize>(row_count);
      }));
}

}  // namespace peers

extern "C" __attribute__((visibility("default"))) int luaopen_peers_cuco(lua_State *L) {
  static const luaL_Reg functions[] = {{"cuco 1x1", peers::create_map<1, 1>},
                                       {"cuco 1x2", peers::create_map<1, 2>},
                                       {"cuco 4x1", peers::create_map<4, 1>},
                                       {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
