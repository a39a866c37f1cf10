// The peer of sharded tables: a boost::unordered_flat_map per rank, sharded by a hash of the packed
// key, with MPI_Alltoallv. Keys have three axes, and all ranks have the same number of them.
#include <mpi.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>
#include <vector>

#include "../peers/peer.h"

namespace {

// Rounds of this many keys keep the buffers in cache.
constexpr int64_t kRoundSize = 1 << 16;

struct ShardedMap : Peer {
  boost::unordered_flat_map<uint64_t, int32_t> map;
  int rank = 0, rank_count = 0;
  std::vector<int> send_counts, send_offsets, receive_counts, receive_offsets, positions;
  std::vector<uint64_t> packed_keys, sent_keys, received_keys;
  std::vector<int32_t> sent_rows, received_rows;

  explicit ShardedMap(size_t capacity) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    send_counts = send_offsets = receive_counts = receive_offsets = std::vector<int>(rank_count);
    positions = sent_rows = std::vector<int>(kRoundSize);
    packed_keys = sent_keys = std::vector<uint64_t>(kRoundSize);
    map.reserve(capacity);
  }
  void clear() override { map.clear(); }

  // Sends `count` keys plus `offset` to their owners. Key i is item positions[i] of those sent.
  void send_keys(const int32_t *keys, int64_t count, const int32_t *offset) {
    std::ranges::fill(send_counts, 0);
    for (int64_t i = 0; i < count; i++, keys += 3) {
      const int32_t key[] = {keys[0] + offset[0], keys[1] + offset[1], keys[2] + offset[2]};
      packed_keys[i] = pack_key(key, 3);
      positions[i] = (int)((mix_bits(packed_keys[i]) >> 32) * rank_count >> 32);
      send_counts[positions[i]]++;
    }
    std::exclusive_scan(send_counts.begin(), send_counts.end(), send_offsets.begin(), 0);
    std::vector<int> next = send_offsets;
    for (int64_t i = 0; i < count; i++) {
      positions[i] = next[positions[i]]++;
      sent_keys[positions[i]] = packed_keys[i];
    }
    MPI_Alltoall(send_counts.data(), 1, MPI_INT, receive_counts.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::exclusive_scan(receive_counts.begin(), receive_counts.end(), receive_offsets.begin(), 0);
    received_keys.resize(receive_offsets.back() + receive_counts.back());
    received_rows.resize(received_keys.size());
    MPI_Alltoallv(sent_keys.data(), send_counts.data(), send_offsets.data(), MPI_UINT64_T,
                  received_keys.data(), receive_counts.data(), receive_offsets.data(), MPI_UINT64_T,
                  MPI_COMM_WORLD);
  }

  void look_up_round(const int32_t *keys, int64_t count, const int32_t *offset, int32_t *rows) {
    send_keys(keys, count, offset);
    for (size_t i = 0; i < received_keys.size(); i++) {
      auto found = map.find(received_keys[i]);
      received_rows[i] = found == map.end() ? 0 : found->second;
    }
    MPI_Alltoallv(received_rows.data(), receive_counts.data(), receive_offsets.data(), MPI_INT,
                  sent_rows.data(), send_counts.data(), send_offsets.data(), MPI_INT,
                  MPI_COMM_WORLD);
    for (int64_t i = 0; i < count; i++) rows[i] = sent_rows[positions[i]];
  }

  void build(const int32_t *keys, int64_t count) override {
    const int32_t zero[3] = {};
    for (int64_t first = 0; first < count; first += kRoundSize) {
      int64_t size = std::min(kRoundSize, count - first);
      send_keys(keys + 3 * first, size, zero);
      for (int64_t i = 0; i < size; i++)
        sent_rows[positions[i]] = (int32_t)(rank * count + first + i + 1);
      MPI_Alltoallv(sent_rows.data(), send_counts.data(), send_offsets.data(), MPI_INT,
                    received_rows.data(), receive_counts.data(), receive_offsets.data(), MPI_INT,
                    MPI_COMM_WORLD);
      for (size_t i = 0; i < received_keys.size(); i++) {
        int32_t &row = map.try_emplace(received_keys[i], received_rows[i]).first->second;
        row = std::min(row, received_rows[i]);
      }
    }
  }

  void query(const int32_t *keys, int64_t count, int32_t *rows) override {
    find_neighbors(keys, count, 1, rows);
  }

  void find_neighbors(const int32_t *keys, int64_t count, int kernel_size, int32_t *rows) override {
    const int32_t zero[3] = {};
    for (int64_t first = 0; first < count; first += kRoundSize) {
      for (int k = 0; k < kernel_size * kernel_size * kernel_size; k++) {
        int32_t offset[3];
        add_offset<3>(offset, zero, kernel_size, k);
        look_up_round(keys + 3 * first, std::min(kRoundSize, count - first), offset,
                      rows + k * count + first);
      }
    }
  }
};

// create(capacity of one shard), after MPI is initialised
int create_peer(lua_State *L) {
  return push_peer(L, new ShardedMap((size_t)luaL_checkinteger(L, 1)));
}

// reduce_max(number)
int reduce_max(lua_State *L) {
  double input = luaL_checknumber(L, 1), max = 0;
  MPI_Allreduce(&input, &max, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  lua_pushnumber(L, max);
  return 1;
}

}  // namespace

extern "C" int luaopen_peers_boost_mpi(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"create", create_peer}, {"reduce_max", reduce_max}, {nullptr, nullptr}};
  luaL_newlib(L, functions);
  return 1;
}
