// The peer of edits on the CPU: boost::unordered_flat_map of packed keys of 3 axes, which grows as
// the table does.
#include <boost/unordered/unordered_flat_map.hpp>
#include <new>

#include "peer.h"

namespace {

struct Voxel {
  int32_t count;
  double sum[3];
};

struct EditedMaps {
  boost::unordered_flat_map<uint64_t, int32_t> rows;
  boost::unordered_flat_map<uint64_t, Voxel> voxels;
  int32_t row_count = 0;
};

EditedMaps &check_maps(lua_State *L) { return *(EditedMaps *)luaL_checkudata(L, 1, "edited maps"); }

// Calls `action(packed key, index)` for the keys of a method's arguments: a pointer and a count.
template <class Action>
void for_each_key(lua_State *L, Action action) {
  const int32_t *keys = check_pointer<int32_t>(L, 2);
  for (int64_t i = 0, count = luaL_checkinteger(L, 3); i < count; i++)
    action(pack_key(keys + 3 * i, 3), i);
}

int insert_keys(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  for_each_key(L, [&](uint64_t key, int64_t) { maps.rows.try_emplace(key, ++maps.row_count); });
  return 0;
}

int erase_keys(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  for_each_key(L, [&](uint64_t key, int64_t) { maps.rows.erase(key); });
  return 0;
}

// query(keys, count, rows)
int query_keys(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  int32_t *rows = check_pointer<int32_t>(L, 4);
  for_each_key(L, [&](uint64_t key, int64_t i) {
    auto found = maps.rows.find(key);
    rows[i] = found == maps.rows.end() ? 0 : found->second;
  });
  return 0;
}

// add_points(keys, count, f64 points)
int add_points(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  const double *points = check_pointer<double>(L, 4);
  for_each_key(L, [&](uint64_t key, int64_t i) {
    Voxel &voxel = maps.voxels[key];
    voxel.count++;
    for (int axis = 0; axis < 3; axis++) voxel.sum[axis] += points[3 * i + axis];
  });
  return 0;
}

int erase_voxels(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  for_each_key(L, [&](uint64_t key, int64_t) { maps.voxels.erase(key); });
  return 0;
}

// Returns the number of voxels, and the sum of their counts.
int count_voxels(lua_State *L) {
  EditedMaps &maps = check_maps(L);
  lua_Integer total = 0;
  for (const auto &entry : maps.voxels) total += entry.second.count;
  lua_pushinteger(L, (lua_Integer)maps.voxels.size());
  lua_pushinteger(L, total);
  return 2;
}

int close_maps(lua_State *L) {
  check_maps(L).~EditedMaps();
  return 0;
}

// The result must be a `<close>` variable.
int create_maps(lua_State *L) {
  static const luaL_Reg methods[] = {{"insert", insert_keys},        {"erase_keys", erase_keys},
                                     {"query", query_keys},          {"add_points", add_points},
                                     {"erase_voxels", erase_voxels}, {"count_voxels", count_voxels},
                                     {"__close", close_maps},        {nullptr, nullptr}};
  new (lua_newuserdatauv(L, sizeof(EditedMaps), 0)) EditedMaps;
  if (luaL_newmetatable(L, "edited maps")) {
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
  }
  lua_setmetatable(L, -2);
  return 1;
}

}  // namespace

extern "C" int luaopen_peers_updates(lua_State *L) {
  lua_pushcfunction(L, create_maps);
  return 1;
}
