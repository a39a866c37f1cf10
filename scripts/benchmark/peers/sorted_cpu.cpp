// The CPU's sorted search: an LSD radix sort, and a cursor for each (x, y) offset. The targets
// ascend, so a cursor only advances, usually by one vector comparison and without a branch.
#include <algorithm>
#include <experimental/simd>
#include <limits>
#include <numeric>

#include "sorted.h"

namespace {

template <class Key>
struct Search : SortedKeys {
  static constexpr int kMaxDigitBits = 11, kMaxPassCount = 6, kBlockSize = 256;

  int64_t get_scratch_bytes() const { return padded_count * (2 * sizeof(Key) + sizeof(int32_t)); }

  void sort_keys(const int32_t *keys, int32_t *order) const {
    int pass_count = (packing.bit_count + kMaxDigitBits - 1) / kMaxDigitBits;
    int digit_bits = (packing.bit_count + pass_count - 1) / pass_count;
    Key digit_mask = (1 << digit_bits) - 1, *source = (Key *)scratch,
        *destination = source + padded_count;
    int32_t *source_rows = order, *destination_rows = (int32_t *)(destination + padded_count);
    std::fill_n(source + count, kSentinelCount, std::numeric_limits<Key>::max());
    if (pass_count % 2) {
      std::swap(source, destination);
      std::swap(source_rows, destination_rows);
    }
    const Packing local_packing = packing;
    const int64_t key_count = count;
    uint32_t offsets[kMaxPassCount][1 << kMaxDigitBits] = {};
    for (int64_t i = 0; i < key_count; i++) {
      Key key = source[i] = local_packing.pack<Key>(keys + i * local_packing.dims);
      source_rows[i] = (int32_t)i + 1;
      for (int pass = 0; pass < pass_count; pass++, key >>= digit_bits)
        offsets[pass][key & digit_mask]++;
    }
    for (int pass = 0; pass < pass_count; pass++) {
      std::exclusive_scan(offsets[pass], offsets[pass] + digit_mask + 1, offsets[pass], 0U);
      for (int64_t i = 0; i < key_count; i++) {
        uint32_t position = offsets[pass][source[i] >> pass * digit_bits & digit_mask]++;
        destination[position] = source[i];
        destination_rows[position] = source_rows[i];
      }
      std::swap(source, destination);
      std::swap(source_rows, destination_rows);
    }
  }

  // The first position from `cursor` on whose key is at least `target`.
  static int32_t advance_cursor(const Key *sorted, int32_t cursor, Key target) {
    using Vector = std::experimental::fixed_size_simd<Key, kSentinelCount>;
    for (;;) {
      int less_count =
          popcount(Vector(sorted + cursor, std::experimental::element_aligned) < target);
      cursor += less_count;
      if (less_count < kSentinelCount) [[likely]]
        return cursor;
    }
  }

  static void step_along_z(int32_t *__restrict out, int32_t *__restrict positions,
                           const Key *sorted, const Key *queries, int query_count, Key offset) {
    for (int i = 0; i < query_count; i++) {
      int32_t is_hit = sorted[positions[i]] == queries[i] + offset;
      positions[i] += is_hit;
      out[i] = positions[i] & -is_hit;
    }
  }

  void find_neighbors(int kernel_size, int32_t *map) const {
    constexpr int kMaxColumnCount = kMaxKernelSize * kMaxKernelSize;
    const Key *sorted = (Key *)scratch;
    int column_count = kernel_size * kernel_size;
    int32_t cursors[kMaxColumnCount] = {}, positions[kMaxColumnCount][kBlockSize + 16];
    Key offsets[kMaxColumnCount];
    for (int column = 0; column < column_count; column++)
      offsets[column] = (Key)packing.get_column_offset(kernel_size, column);
    for (int64_t first = 0; first < count; first += kBlockSize) {
      auto query_count = (int)std::min<int64_t>(kBlockSize, count - first);
      // The columns are the inner loop, so that their dependency chains overlap.
      for (int i = 0; i < query_count; i++) {
        for (int column = 0; column < column_count; column++) {
          positions[column][i] = cursors[column] =
              advance_cursor(sorted, cursors[column], sorted[first + i] + offsets[column]);
        }
      }
      for (int column = 0; column < column_count; column++) {
        for (int z = 0; z < kernel_size; z++) {
          step_along_z(map + (column * kernel_size + z) * count + first, positions[column], sorted,
                       sorted + first, query_count, offsets[column] + z);
        }
      }
    }
  }
};

}  // namespace

extern "C" int luaopen_peers_sorted_cpu(lua_State *L) { return open_sorted_search<Search>(L); }
