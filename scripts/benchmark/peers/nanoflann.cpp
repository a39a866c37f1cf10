// Point search with nanoflann's k-d tree, on N x 3 f32 points. Each function builds its own tree,
// and rows count from 1.
#include <cmath>
#include <nanoflann.hpp>
#include <vector>

#include "peer.h"

namespace {

struct Cloud {
  const float *points;
  size_t count;

  size_t kdtree_get_point_count() const { return count; }
  float kdtree_get_pt(size_t row, size_t axis) const { return points[3 * row + axis]; }
  bool kdtree_get_bbox(auto &) const { return false; }
};

using Tree =
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, Cloud>, Cloud, 3>;

Cloud check_cloud(lua_State *L, int index) {
  return {check_pointer<float>(L, index), (size_t)luaL_checkinteger(L, index + 1)};
}

// Arguments: points and their count, queries and their count, k, and the M x k rows and distances.
int find_nearest(lua_State *L) {
  Cloud cloud = check_cloud(L, 1), queries = check_cloud(L, 3);
  auto k = (size_t)luaL_checkinteger(L, 5);
  auto *rows = check_pointer<uint32_t>(L, 6);
  auto *distances = check_pointer<float>(L, 7);
  Tree tree(3, cloud);
  for (size_t query = 0; query < queries.count; query++, rows += k, distances += k) {
    size_t count = tree.knnSearch(queries.points + 3 * query, k, rows, distances);
    for (size_t i = 0; i < count; i++) {
      rows[i]++;
      distances[i] = std::sqrt(distances[i]);
    }
  }
  return 0;
}

// Arguments: points and their count, queries and their count, the radius, the M counts, and the
// unsorted rows of all pairs with their capacity.
int find_within(lua_State *L) {
  Cloud cloud = check_cloud(L, 1), queries = check_cloud(L, 3);
  auto radius = (float)luaL_checknumber(L, 5);
  auto *counts = check_pointer<int32_t>(L, 6);
  auto *rows = check_pointer<uint32_t>(L, 7), *rows_end = rows + luaL_checkinteger(L, 8);
  // nanoflann keeps squared distances below its bound: here the first whose root exceeds `radius`.
  float bound = radius * radius;
  while (std::sqrt(bound) <= radius) bound = std::nextafter(bound, INFINITY);
  Tree tree(3, cloud);
  std::vector<std::pair<uint32_t, float>> hits;
  for (size_t query = 0; query < queries.count; query++) {
    counts[query] = (int32_t)tree.radiusSearch(queries.points + 3 * query, bound, hits,
                                               nanoflann::SearchParams(0, 0, false));
    for (size_t i = 0; i < hits.size() && rows < rows_end; i++) *rows++ = hits[i].first + 1;
  }
  return 0;
}

}  // namespace

extern "C" int luaopen_peers_nanoflann(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"find_nearest", find_nearest}, {"find_within", find_within}, {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
