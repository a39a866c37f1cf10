// The GPU's baselines: two open-addressed tables of 2N slots, and a sort-and-unique.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu.cuh"

namespace peers {

using Word = unsigned long long;
constexpr Word kEmpty = ~0ULL;

PEER_INLINE uint32_t get_home_slot(uint64_t hash, uint32_t size) {
  return (hash >> 32) * size >> 32;
}

// Slots of (marker, row); each probe compares the caller's coordinates at that row.
template <int Dims>
struct Classic {
  struct Slot {
    int32_t marker, row;
  };
  Slot *slots;
  uint32_t size;
  const int32_t *keys;

  __device__ bool has_key(int32_t row, const int32_t *key) const {
    bool is_equal = true;
    for (int axis = 0; axis < Dims; axis++)
      is_equal &= keys[(int64_t)row * Dims + axis] == key[axis];
    return is_equal;
  }
  __device__ void insert(const int32_t *key, int32_t row) const {
    for (uint32_t index = get_home_slot(hash_key(key, Dims), size);;
         index = index + 1 == size ? 0 : index + 1) {
      int32_t previous = atomicCAS(&slots[index].marker, -1, row);
      if (previous == -1) slots[index].row = row;
      if (previous == -1 || has_key(previous, key)) return;
    }
  }
  __device__ int32_t find(const int32_t *key) const {
    for (uint32_t index = get_home_slot(hash_key(key, Dims), size);;
         index = index + 1 == size ? 0 : index + 1) {
      int32_t row = slots[index].row;
      if (row == -1 || has_key(row, key)) return row + 1;
    }
  }
};

// Slots of (packed key, row).
template <int Dims>
struct Packed {
  struct alignas(16) Slot {
    Word key;
    int32_t row;
  };
  Slot *slots;
  uint32_t size;
  const int32_t *keys;

  __device__ void insert(const int32_t *key, int32_t row) const {
    Word packed = pack_nonempty_key(key, Dims);
    for (uint32_t index = get_home_slot(mix_bits(mix_bits(packed)), size);;
         index = index + 1 == size ? 0 : index + 1) {
      Word previous = atomicCAS(&slots[index].key, kEmpty, packed);
      if (previous == kEmpty) slots[index].row = row;
      if (previous == kEmpty || previous == packed) return;
    }
  }
  __device__ int32_t find(const int32_t *key) const {
    Word packed = pack_nonempty_key(key, Dims);
    for (uint32_t index = get_home_slot(mix_bits(mix_bits(packed)), size);;
         index = index + 1 == size ? 0 : index + 1) {
      Slot slot = slots[index];
      if (slot.key == kEmpty || slot.key == packed) return slot.row + 1;
    }
  }
};

template <class View>
void insert_all(View view, int64_t count, int dims) {
  for_each(count, 1,
           [=] __device__(int64_t i, int) { view.insert(view.keys + i * dims, (int32_t)i); });
}

// Clearing is part of a build, since cuhash's builds need none.
template <int Dims, class View>
struct Table : Peer {
  DeviceArray<typename View::Slot> slots;
  View view;

  explicit Table(int64_t row_count)
      : slots(2 * row_count), view{slots.data, (uint32_t)(2 * row_count), nullptr} {}
  void clear() override {}
  void build(const int32_t *keys, int64_t count) override {
    view.keys = keys;
    cudaMemsetAsync(view.slots, 0xff, view.size * sizeof *view.slots, nullptr);
    insert_all(view, count, Dims);
  }
  void query(const int32_t *keys, int64_t count, int32_t *rows) override {
    find_all<Dims>(view, keys, count, 1, rows);
  }
  void find_neighbors(const int32_t *keys, int64_t count, int kernel_size, int32_t *map) override {
    find_all<Dims>(view, keys, count, kernel_size, map);
  }
};

// classic(dims, can_pack, row_count); packed takes the same arguments.
int create_classic(lua_State *L) {
  int64_t row_count = luaL_checkinteger(L, 3);
  return push_peer(L, dispatch_dims(luaL_checkinteger(L, 1), [=](auto dims) -> Peer * {
                     return new Table<dims, Classic<dims>>(row_count);
                   }));
}

int create_packed(lua_State *L) {
  int64_t row_count = luaL_checkinteger(L, 3);
  return push_peer(
      L, dispatch_dims(lua_toboolean(L, 2) ? luaL_checkinteger(L, 1) : 0, [=](auto dims) -> Peer * {
        return new Table<dims, Packed<dims>>(row_count);
      }));
}

// sort_unique(f32 points, count, size, inverse, counts, scratch) returns the number of voxels. With
// no arguments after `count` it returns the bytes of `scratch` instead.
int sort_unique(lua_State *L) {
  const float *points = check_pointer<float>(L, 1);
  auto count = (int)luaL_checkinteger(L, 2);
  size_t sort_bytes = 0, scan_bytes = 0, padded_count = (count + 256) / 256 * 256;
  Word *keys = nullptr;
  int32_t *rows = nullptr;
  cub::DeviceRadixSort::SortPairs(nullptr, sort_bytes, keys, keys, rows, rows, count, 0, 63,
                                  nullptr);
  cub::DeviceScan::ExclusiveSum(nullptr, scan_bytes, rows, rows, count + 1, nullptr);
  if (lua_gettop(L) == 2) {
    lua_pushinteger(L, (lua_Integer)(28 * padded_count + sort_bytes + scan_bytes));
    return 1;
  }
  double size = luaL_checknumber(L, 3);
  int32_t *inverse = check_pointer<int32_t>(L, 4), *counts = check_pointer<int32_t>(L, 5);
  keys = check_pointer<Word>(L, 6);
  Word *sorted = keys + padded_count;
  rows = (int32_t *)(sorted + padded_count);
  int32_t *order = rows + padded_count, *starts = order + padded_count, *groups = rows,
          voxel_count = 0;
  for_each(count, 1, [=] __device__(int64_t i, int) {
    int32_t cell[3];
    for (int axis = 0; axis < 3; axis++) cell[axis] = (int32_t)floor(points[3 * i + axis] / size);
    keys[i] = pack_key(cell, 3);
    rows[i] = (int32_t)i;
  });
  cub::DeviceRadixSort::SortPairs(starts + padded_count, sort_bytes, keys, sorted, rows, order,
                                  count, 0, 63, nullptr);
  for_each(count + 1, 1, [=] __device__(int64_t i, int) {
    groups[i] = i < count && (i == count - 1 || sorted[i] != sorted[i + 1]);
  });
  cub::DeviceScan::ExclusiveSum(starts + padded_count, scan_bytes, groups, groups, count + 1,
                                nullptr);
  for_each(count + 1, 1, [=] __device__(int64_t i, int) {
    if (i < count) inverse[order[i]] = groups[i] + 1;
    if (i == 0 || groups[i] != groups[i - 1]) starts[groups[i]] = (int32_t)i;
  });
  cudaMemcpyAsync(&voxel_count, groups + count, sizeof voxel_count, cudaMemcpyDeviceToHost,
                  nullptr);
  cudaStreamSynchronize(nullptr);
  for_each(voxel_count, 1,
           [=] __device__(int64_t g, int) { counts[g] = starts[g + 1] - starts[g]; });
  lua_pushinteger(L, voxel_count);
  return 1;
}

// cast_rays(packed table, f32 origin, f32 directions, count, size, max_distance, rows) steps in
// f32, and probes once for each cell.
int cast_rays(lua_State *L) {
  Packed<3> view = static_cast<Table<3, Packed<3>> *>(check_peer(L))->view;
  const float *origin = check_pointer<float>(L, 2), *directions = check_pointer<float>(L, 3);
  auto size = (float)luaL_checknumber(L, 5), max_distance = (float)luaL_checknumber(L, 6);
  int32_t *rows = check_pointer<int32_t>(L, 7);
  for_each(luaL_checkinteger(L, 4), 1, [=] __device__(int64_t ray, int) {
    const float *direction = directions + 3 * ray;
    float length = norm3df(direction[0], direction[1], direction[2]), next[3], period[3];
    int32_t cell[3], step[3], row = 0;
    for (int axis = 0; axis < 3; axis++) {
      float position = origin[axis] / size;
      cell[axis] = (int32_t)floorf(position);
      step[axis] = direction[axis] < 0 ? -1 : 1;
      period[axis] = size * length / fabsf(direction[axis]);
      next[axis] = fabsf(cell[axis] + (step[axis] > 0) - position) * period[axis];
    }
    for (float distance = 0; distance <= max_distance && !(row = view.find(cell));) {
      distance = fminf(next[0], fminf(next[1], next[2]));
      for (int axis = 0; axis < 3; axis++) {
        if (next[axis] != distance) continue;
        cell[axis] += step[axis];
        next[axis] += period[axis];
      }
    }
    rows[ray] = row;
  });
  return 0;
}

}  // namespace peers

extern "C" __attribute__((visibility("default"))) int luaopen_peers_gpu(lua_State *L) {
  static const luaL_Reg functions[] = {{"classic", peers::create_classic},
                                       {"packed", peers::create_packed},
                                       {"cast_rays", peers::cast_rays},
                                       {"sort_unique", peers::sort_unique},
                                       {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
