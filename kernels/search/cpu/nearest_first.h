// The traversal in which each query visits its nearest box first, so that its bound shrinks early.
#ifndef CUHASH_KERNELS_SEARCH_CPU_NEAREST_FIRST_H
#define CUHASH_KERNELS_SEARCH_CPU_NEAREST_FIRST_H

#include "kernels/search/cpu/packet.h"

// The mask of `count` values that are at most `bound`.
CH_INLINE uint32_t test_values(const ch_real *values, int count, real_vector bound) {
  uint32_t mask = 0;
  FOR_EACH_VECTOR (first, count)
    mask |= get_lane_bits(*(const real_vector *)(values + first) <= bound) << first;
  return mask;
}

// The min of the values that are not NaN, in every lane.
CH_INLINE real_vector find_min_value(const ch_real *values, int count) {
  real_vector min = broadcast_real(INFINITY);
  FOR_EACH_VECTOR (first, count) min = select_min(*(const real_vector *)(values + first), min);
  return reduce_min(min);
}

// In each round every query selects its nearest remaining box, and the queries that selected the
// same one visit it together. `visit_leaf` lowers the packet's `bounds` and `limits`.
// NOLINTNEXTLINE(misc-no-recursion)
static void traverse_nearest_first(query_packet *packet, box_visitor *visit_leaf, int level,
                                   uint32_t node, uint32_t query_mask) {
  const uint32_t *min_rows = packet->tree->levels[level].min_rows + (int64_t)node * NODE_SIZE;
  node_vectors vectors;
  uint32_t range_mask = load_node(&vectors, packet, level, node);
  ch_real gaps[PACKET_SIZE][NODE_SIZE];  // NaN once visited
  FOR_EACH_BIT (query, query_mask) {
    FOR_EACH_VECTOR (first, NODE_SIZE) {
      *(real_vector *)(gaps[query] + first) = invalidate_lanes(
          get_squared_gaps(&vectors, first, packet->queries[query]), ~range_mask >> first);
    }
  }
  while (query_mask) {
    uint8_t selections[PACKET_SIZE] = {};
    uint32_t box_mask = 0;
    FOR_EACH_BIT (query, query_mask) {
      real_vector min = find_min_value(gaps[query], NODE_SIZE);
      uint32_t nearest = test_values(gaps[query], NODE_SIZE, min);
      int child = ch_count_trailing_zeros(nearest | 1 << (NODE_SIZE - 1));
      nearest &= -nearest;
      FOR_EACH_VECTOR (first, NODE_SIZE) {
        real_vector *remaining = (real_vector *)(gaps[query] + first);
        *remaining = invalidate_lanes(*remaining, nearest >> first);
      }
      if (!ch_may_precede(min[0], min_rows + child, packet->limits[query])) nearest = 0;
      selections[query] = (uint8_t)nearest;
      box_mask |= nearest;
    }
    FOR_EACH_BIT (child, box_mask) {
      uint32_t box = node * NODE_SIZE + child, visitors = extract_bit_column(selections, child);
      if (level) {
        traverse_nearest_first(packet, visit_leaf, level - 1, box, visitors);
      } else {
        visit_leaf(packet, 0, box, visitors);
      }
    }
    FOR_EACH_BIT (query, query_mask) {
      query_mask ^=
          (uint32_t)!test_values(gaps[query], NODE_SIZE, broadcast_real(packet->bounds[query]))
          << query;
    }
  }
}

#endif
