// Generates the benchmark's keys in host memory, faster than Lua could.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "peer.h"

namespace {

int32_t get_height(int64_t x, int64_t y) {
  double u = (double)x, v = (double)y;
  return (int32_t)std::floor(40 * std::sin(u / 53) * std::cos(v / 71) +
                             9 * std::sin((u + 2 * v) / 37));
}

// surface(keys, count): a watertight terrain, one voxel thick, sorted by x, y and z.
int fill_surface(lua_State *L) {
  int32_t *key = check_pointer<int32_t>(L, 1);
  int64_t remaining_count = luaL_checkinteger(L, 2),
          side = (int64_t)std::sqrt((double)remaining_count) + 1;
  for (int64_t column = 0; remaining_count; column++) {
    int64_t x = column / side - side / 2, y = column % side - side / 2;
    int32_t top = get_height(x, y),
            neighbor_top = std::min(get_height(x + 1, y), get_height(x, y + 1));
    for (int32_t z = std::min(top, neighbor_top + 1); z <= top && remaining_count;
         z++, remaining_count--, key += 3) {
      key[0] = (int32_t)x;
      key[1] = (int32_t)y;
      key[2] = z;
    }
  }
  return 0;
}

// sequence(values, count [, seed]): 1 to count, shuffled if there is a seed.
int fill_sequence(lua_State *L) {
  int32_t *values = check_pointer<int32_t>(L, 1), *end = values + luaL_checkinteger(L, 2);
  std::iota(values, end, 1);
  if (!lua_isnoneornil(L, 3)) std::shuffle(values, end, std::mt19937_64(luaL_checkinteger(L, 3)));
  return 0;
}

}  // namespace

extern "C" int luaopen_peers_inputs(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"surface", fill_surface}, {"sequence", fill_sequence}, {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
