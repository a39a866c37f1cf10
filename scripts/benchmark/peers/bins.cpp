// Binning with one binary search for each value, into u8 or u16.
#include <algorithm>
#include <cstdint>
#include <lua.hpp>

namespace {

struct StandardSearch {
  static int64_t count_at_most(const float *cuts, int64_t count, float value) {
    return std::upper_bound(cuts, cuts + count, value) - cuts;
  }
};

struct BranchlessSearch {
  static int64_t count_at_most(const float *cuts, int64_t count, float value) {
    int64_t first = 0;
    for (; count > 1; count -= count / 2) first += (cuts[first + count / 2] <= value) * (count / 2);
    return first + (cuts[first] <= value);
  }
};

// Arguments: f32 values, rows, columns, f32 cuts, i32 starts of the columns' cuts, and the result.
template <typename Search, typename Bin>
int bin_values(lua_State *L) {
  const auto *values = static_cast<const float *>(lua_touserdata(L, 1));
  int64_t row_count = luaL_checkinteger(L, 2), column_count = luaL_checkinteger(L, 3);
  const auto *cuts = static_cast<const float *>(lua_touserdata(L, 4));
  const auto *starts = static_cast<const int32_t *>(lua_touserdata(L, 5));
  auto *bins = static_cast<Bin *>(lua_touserdata(L, 6));
  for (int64_t row = 0; row < row_count; row++) {
    for (int64_t column = 0; column < column_count; column++) {
      int64_t count = starts[column + 1] - starts[column];
      int64_t bin = Search::count_at_most(cuts + starts[column], count, *values++);
      *bins++ = static_cast<Bin>(std::min(bin, count - 1));
    }
  }
  return 0;
}

}  // namespace

extern "C" int luaopen_peers_bins(lua_State *L) {
  static const luaL_Reg functions[] = {{"standard_u8", bin_values<StandardSearch, uint8_t>},
                                       {"standard_u16", bin_values<StandardSearch, uint16_t>},
                                       {"branchless_u8", bin_values<BranchlessSearch, uint8_t>},
                                       {"branchless_u16", bin_values<BranchlessSearch, uint16_t>},
                                       {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
