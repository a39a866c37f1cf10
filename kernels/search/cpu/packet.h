// A packet is up to 16 consecutive queries of one batch, which traverse the tree together. Each
// node and leaf is loaded once for all of them, and their tests are independent, so few branches
// are mispredicted. A set of queries is a mask with one bit each.
#ifndef CUHASH_KERNELS_SEARCH_CPU_PACKET_H
#define CUHASH_KERNELS_SEARCH_CPU_PACKET_H

#include "kernels/runtime/parallel.h"
#include "kernels/search/cpu/vectors.h"

enum {
  PACKET_SIZE = 16,
  LEAF_SIZE = 1 << CH_CPU_LEAF_BITS,
  NODE_SIZE = 1 << CH_CPU_NODE_BITS,
  QUERIES_PER_TASK = 512
};

typedef struct query_packet {
  const ch_tree_view *tree;
  ch_position_range range;
  int64_t first;  // the position of query 0
  uint32_t size, finite_mask;
  ch_point queries[PACKET_SIZE];
  ch_real bounds[PACKET_SIZE];      // on each query's squared distances
  ch_neighbor limits[PACKET_SIZE];  // in a nearest-first traversal, what a candidate must precede
} query_packet;

// Loads queries from position `first`, and before `end`.
static void load_packet(query_packet *packet, const ch_tree_view *tree, const ch_query_set *queries,
                        int64_t first, int64_t end) {
  packet->tree = tree;
  packet->range = ch_get_batch_range(tree, queries, first);
  packet->first = first;
  uint32_t size = 0, finite_mask = 0;
  for (; size < ch_min(PACKET_SIZE, end - first); size++) {
    if (tree->batch_ids && ch_get_batch_range(tree, queries, first + size).end != packet->range.end)
      break;
    packet->queries[size] = ch_load_leaf_point(&queries->points, first + size, CH_CPU_LEAF_BITS);
    finite_mask |= (uint32_t)!isnan(packet->queries[size].x) << size;
  }
  packet->size = size;
  packet->finite_mask = finite_mask;
}

// Runs `task` over ranges of the queries, counted from `queries->first`.
static void run_tasks(const ch_call *call, const ch_query_set *queries, ch_task *task,
                      const void *job) {
  int64_t count = queries->end - queries->first;
  ch_parallel_for(call, ch_choose_thread_count(call, count, QUERIES_PER_TASK), count,
                  QUERIES_PER_TASK, task, job);
}

// ---- Nodes

typedef struct node_vectors {
  real_vector fields[CH_BOX_FIELDS][NODE_SIZE / LANE_COUNT];
} node_vectors;

CH_INLINE int get_level_shift(int level) { return CH_CPU_LEAF_BITS + level * CH_CPU_NODE_BITS; }

// Returns the mask of the node's boxes that intersect the packet's range.
CH_INLINE uint32_t load_node(node_vectors *vectors, const query_packet *packet, int level,
                             uint32_t node) {
  const ch_tree_view *tree = packet->tree;
  _Pragma("GCC unroll 6") for (int field = 0; field < CH_BOX_FIELDS; field++) {
    FOR_EACH_VECTOR (first, NODE_SIZE) {
      vectors->fields[field][first / LANE_COUNT] =
          load_reals(tree->levels[level].bounds, tree->points.is_f64,
                     ((int64_t)node * CH_BOX_FIELDS + field) * NODE_SIZE + first);
    }
  }
  return ch_get_range_mask(packet->range, node * NODE_SIZE, CH_CPU_NODE_BITS,
                           get_level_shift(level));
}

CH_INLINE real_vector get_axis_gaps(const node_vectors *node, int first, int axis, ch_real value) {
  return CH_INTERVAL_GAP(select_max, (real_vector){}, node->fields[axis][first / LANE_COUNT],
                         node->fields[axis + 3][first / LANE_COUNT], value, value);
}

// The squared gaps to the boxes from `first`.
CH_INLINE real_vector get_squared_gaps(const node_vectors *node, int first, ch_point query) {
  real_vector x = get_axis_gaps(node, first, 0, query.x),
              y = get_axis_gaps(node, first, 1, query.y),
              z = get_axis_gaps(node, first, 2, query.z);
  return CH_SUM_SQUARES(x, y, z);
}

// ---- Leaves

typedef struct leaf_vectors {
  real_vector fields[CH_POINT_FIELDS][LEAF_SIZE / LANE_COUNT];
  const uint32_t *rows;
} leaf_vectors;

// Points outside the packet's range become NaN.
CH_INLINE void load_leaf(leaf_vectors *vectors, const query_packet *packet, uint32_t leaf) {
  const ch_leaves *points = &packet->tree->points;
  vectors->rows = points->rows + (int64_t)leaf * LEAF_SIZE;
  _Pragma("GCC unroll 3") for (int field = 0; field < CH_POINT_FIELDS; field++) {
    FOR_EACH_VECTOR (first, LEAF_SIZE) {
      vectors->fields[field][first / LANE_COUNT] =
          load_reals(points->coordinates, points->is_f64,
                     ((int64_t)leaf * CH_POINT_FIELDS + field) * LEAF_SIZE + first);
    }
  }
  if (!packet->tree->batch_ids) return;
  uint32_t mask = ch_get_range_mask(packet->range, leaf * LEAF_SIZE, CH_CPU_LEAF_BITS, 0);
  FOR_EACH_VECTOR (first, LEAF_SIZE) {
    real_vector *x = &vectors->fields[0][first / LANE_COUNT];
    *x = invalidate_lanes(*x, ~mask >> first);
  }
}

// The squared distances to the points from `first`.
CH_INLINE real_vector get_squared_distances(const leaf_vectors *leaf, int first, ch_point query) {
  return CH_SUM_SQUARES(leaf->fields[0][first / LANE_COUNT] - query.x,
                        leaf->fields[1][first / LANE_COUNT] - query.y,
                        leaf->fields[2][first / LANE_COUNT] - query.z);
}

// The mask of the points within a query's bound.
CH_INLINE uint32_t test_leaf(const leaf_vectors *leaf, const query_packet *packet, uint32_t query) {
  uint32_t hits = 0;
  FOR_EACH_VECTOR (first, LEAF_SIZE) {
    hits |= get_lane_bits(get_squared_distances(leaf, first, packet->queries[query]) <=
                          packet->bounds[query])
            << first;
  }
  return hits;
}

// ---- Traversal by ascending position

// Receives a box and the queries within their bound of it. Above level 0 it returns those that must
// visit the box's children.
typedef uint32_t box_visitor(query_packet *packet, int level, uint32_t box, uint32_t query_mask);

// NOLINTNEXTLINE(misc-no-recursion)
static void traverse_node(query_packet *packet, box_visitor *visit_box, int level, uint32_t node,
                          uint32_t query_mask) {
  node_vectors vectors;
  uint32_t range_mask = load_node(&vectors, packet, level, node), box_mask = 0;
  uint8_t box_masks[PACKET_SIZE] = {};
  FOR_EACH_BIT (query, query_mask) {
    uint32_t hits = 0;
    FOR_EACH_VECTOR (first, NODE_SIZE) {
      hits |= get_lane_bits(get_squared_gaps(&vectors, first, packet->queries[query]) <=
                            packet->bounds[query])
              << first;
    }
    box_masks[query] = (uint8_t)hits;
    box_mask |= hits;
  }
  FOR_EACH_BIT (child, box_mask & range_mask) {
    uint32_t box = node * NODE_SIZE + child;
    uint32_t remaining = visit_box(packet, level, box, extract_bit_column(box_masks, child));
    if (level && remaining) traverse_node(packet, visit_box, level - 1, box, remaining);
  }
}

static void traverse_tree(query_packet *packet, box_visitor *visit_box, uint32_t query_mask) {
  traverse_node(packet, visit_box, packet->tree->level_count - 1, 0, query_mask);
}

#endif
