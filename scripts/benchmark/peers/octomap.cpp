// OctoMap's castRay and computeUpdate, for rays from one origin.
#include <octomap/OcTree.h>

#include "peer.h"

namespace {

octomap::OcTree *&check_tree(lua_State *L) {
  return *static_cast<octomap::OcTree **>(luaL_checkudata(L, 1, "octomap"));
}

// tree:cast_rays(f32 origin, f32 directions, count, max_distance, i32 cells). A miss leaves its
// cell unchanged.
int cast_rays(lua_State *L) {
  const octomap::OcTree *tree = check_tree(L);
  const float *origin = check_pointer<float>(L, 2), *direction = check_pointer<float>(L, 3);
  int64_t count = luaL_checkinteger(L, 4);
  double max_distance = luaL_checknumber(L, 5);
  int32_t *cell = check_pointer<int32_t>(L, 6);
  for (int64_t ray = 0; ray < count; ray++, direction += 3, cell += 3) {
    octomap::point3d center;
    if (!tree->castRay({origin[0], origin[1], origin[2]},
                       {direction[0], direction[1], direction[2]}, center, true, max_distance)) {
      continue;
    }
    for (unsigned axis = 0; axis < 3; axis++)
      cell[axis] = static_cast<int32_t>(std::floor(center(axis) / tree->getResolution()));
  }
  return 0;
}

// tree:compute_update(f32 origin, f32 ends, count) returns the number of free cells.
int compute_update(lua_State *L) {
  const float *origin = check_pointer<float>(L, 2), *end = check_pointer<float>(L, 3);
  int64_t count = luaL_checkinteger(L, 4);
  octomap::Pointcloud scan;
  scan.reserve(count);
  for (int64_t ray = 0; ray < count; ray++, end += 3) scan.push_back(end[0], end[1], end[2]);
  octomap::KeySet free_cells, occupied_cells;
  check_tree(L)->computeUpdate(scan, {origin[0], origin[1], origin[2]}, free_cells, occupied_cells,
                               -1);
  lua_pushinteger(L, static_cast<lua_Integer>(free_cells.size()));
  return 1;
}

int close_tree(lua_State *L) {
  delete check_tree(L);
  check_tree(L) = nullptr;
  return 0;
}

// create_tree(i32 cells, count, size) returns a tree in which those cells are occupied.
int create_tree(lua_State *L) {
  const int32_t *cell = check_pointer<int32_t>(L, 1);
  int64_t count = luaL_checkinteger(L, 2);
  double size = luaL_checknumber(L, 3);
  auto *tree = new octomap::OcTree(size);
  *static_cast<octomap::OcTree **>(lua_newuserdatauv(L, sizeof(void *), 0)) = tree;
  luaL_setmetatable(L, "octomap");
  for (int64_t row = 0; row < count; row++, cell += 3)
    tree->updateNode((cell[0] + 0.5) * size, (cell[1] + 0.5) * size, (cell[2] + 0.5) * size, true);
  return 1;
}

}  // namespace

extern "C" int luaopen_peers_octomap(lua_State *L) {
  static const luaL_Reg methods[] = {{"cast_rays", cast_rays},
                                     {"compute_update", compute_update},
                                     {"__close", close_tree},
                                     {nullptr, nullptr}};
  static const luaL_Reg functions[] = {{"create_tree", create_tree}, {nullptr, nullptr}};
  luaL_newmetatable(L, "octomap");
  luaL_setfuncs(L, methods, 0);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  luaL_newlib(L, functions);
  return 1;
}
