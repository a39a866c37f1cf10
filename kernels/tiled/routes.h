// Maps a key to its tile through a k-d tree.
#ifndef CUHASH_KERNELS_TILED_ROUTES_H
#define CUHASH_KERNELS_TILED_ROUTES_H

#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"
#include "kernels/table/codec.h"

// A key descends to the node `upper`, or to `upper - 1` if key[axis] < cut. A leaf is its own
// `upper` and has cut = INT32_MIN, so that a descent needs no branch.
typedef struct ch_node {
  int32_t cut;
  uint32_t axis, upper;
  int32_t tile;  // -1 unless it is a leaf
} ch_node;

// Calls `function(..., dims)` with a constant for the usual numbers of axes.
#define CH_WITH_DIMS(dims, function, ...)    \
  switch (dims) {                            \
    case 2: function(__VA_ARGS__, 2); break; \
    case 3: function(__VA_ARGS__, 3); break; \
    case 4: function(__VA_ARGS__, 4); break; \
    default: function(__VA_ARGS__, dims);    \
  }

// The sign of a difference has a lower latency than a comparison, and each level depends on the
// last.
CH_INLINE int64_t ch_get_child_index(const ch_node *node, const int32_t *key) {
  return node->upper + (((int64_t)key[node->axis] - node->cut) >> 63);
}

CH_INLINE int32_t ch_find_tile(const ch_node *nodes, const int32_t *key) {
  const ch_node *node = nodes;
  while (node->tile < 0) node = nodes + ch_get_child_index(node, key);
  return node->tile;
}

CH_INLINE bool ch_is_within(const int32_t *key, const int32_t *low, const int32_t *high, int dims) {
  bool is_within = true;
  for (int axis = 0; axis < dims; axis++) {
    is_within &= (key[axis] >= low[axis]) & (key[axis] <= high[axis]);
  }
  return is_within;
}

// ch_route_lanes writes each lane's tile. `keys` points to the first lane's key.
#ifdef __CUDACC__
CH_INLINE void ch_route_lanes(int32_t *tiles, const ch_node *nodes, const int32_t *keys, ch_run run,
                              int dims) {
  CH_FOR_EACH_LANE (lane, run)
    tiles[lane] = ch_find_tile(nodes, keys + lane * CH_LANE_STRIDE * dims);
}
#else
// The min number of consecutive keys in one tile for which handling them together is faster.
enum { CH_MIN_SEGMENT_LENGTH = 16 };

// Routes the first key and all that directly follow it into the same leaf, and counts them.
CH_INLINE int ch_route_segment(int32_t *tiles, const ch_node *nodes, const int32_t *keys, int count,
                               int dims) {
  int32_t low[CH_MAX_INLINE_AXES] = {INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN};
  int32_t high[CH_MAX_INLINE_AXES] = {INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX};
  const ch_node *node = nodes;
  for (; node->tile < 0; node = nodes + ch_get_child_index(node, keys)) {
    if (keys[node->axis] < node->cut) {
      high[node->axis] = (int32_t)ch_min(high[node->axis], node->cut - 1);
    } else {
      low[node->axis] = (int32_t)ch_max(low[node->axis], node->cut);
    }
  }
  int32_t tile = node->tile, length = count;
  for (int lane = 0; lane < count; lane++) {
    int32_t end = lane | -(int32_t)ch_is_within(keys + (int64_t)lane * dims, low, high, dims);
    length = (uint32_t)end < (uint32_t)length ? end : length;
    tiles[lane] = tile;
  }
  return length;
}

// GROUP_SIZE lanes descend together, in registers, so that their loads overlap. They test for a
// leaf only from the depth that earlier lanes reached.
CH_INLINE void ch_route_scattered(int32_t *tiles, const ch_node *nodes, const int32_t *keys,
                                  int count, int dims) {
  enum { GROUP_SIZE = 8 };
  int first = 0, depth = 0;
  for (; first + GROUP_SIZE <= count; first += GROUP_SIZE, keys += (int64_t)GROUP_SIZE * dims) {
    const ch_node *cursors[GROUP_SIZE];
    for (int i = 0; i < GROUP_SIZE; i++) cursors[i] = nodes;
    for (int32_t tile_bits = -1, level = 0; tile_bits < 0; depth = level) {
      do {
        for (int i = 0; i < GROUP_SIZE; i++)
          cursors[i] = nodes + ch_get_child_index(cursors[i], keys + (int64_t)i * dims);
      } while (++level < depth);
      tile_bits = 0;
      for (int i = 0; i < GROUP_SIZE; i++) tile_bits |= tiles[first + i] = cursors[i]->tile;
    }
  }
  for (; first < count; first++, keys += dims) tiles[first] = ch_find_tile(nodes, keys);
}

CH_INLINE void ch_route_lanes(int32_t *tiles, const ch_node *nodes, const int32_t *keys, ch_run run,
                              int dims) {
  // The first segment is short by chance when the run starts just before a tile boundary.
  for (int short_segment_count = 0;
       dims <= CH_MAX_INLINE_AXES && short_segment_count < 2 && run.count;) {
    int length = ch_route_segment(tiles, nodes, keys, run.count, dims);
    short_segment_count += length < CH_MIN_SEGMENT_LENGTH;
    tiles += length;
    keys += (int64_t)length * dims;
    run.count -= length;
  }
  ch_route_scattered(tiles, nodes, keys, run.count, dims);
}
#endif

// An item is a key.
typedef struct ch_route_keys_job {
  int32_t *tiles;
  const int32_t *keys;
  const ch_node *nodes;
  int dims;
} ch_route_keys_job;

CH_INLINE void ch_route_keys_run(const ch_route_keys_job *job, ch_run run) {
  int32_t tiles[CH_LANE_COUNT];
  CH_WITH_DIMS(job->dims, ch_route_lanes, tiles, job->nodes, job->keys + run.first * job->dims, run)
  CH_FOR_EACH_LANE (lane, run) job->tiles[ch_get_item_index(run, lane)] = tiles[lane];
}
CH_DECLARE_ELEMENTWISE(route_keys);

#endif
