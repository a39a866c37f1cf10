// A uniform sample of distinct keys, and the cuts that partition them into tiles. A key is sampled
// when its hash is small, so duplicates and order have no effect. The hash is independent of a
// table's.
#ifndef CUHASH_SRC_TILED_SAMPLE_H
#define CUHASH_SRC_TILED_SAMPLE_H

#include "src/tiled/format.h"

typedef struct ch_sample {
  cuhash_storage *memory;
  uint64_t *seen;  // a set of the keys' hashes, with twice the capacity
  int32_t *keys;
  int64_t count, capacity;
  uint64_t seed;
  int dims, level;  // one key in 2^level is sampled
} ch_sample;

// A failure leaves it zeroed.
void ch_sample_init(ch_call *call, ch_sample *sample, int dims, int64_t bytes, uint64_t seed);
void ch_sample_add(ch_sample *sample, const int32_t *keys, int64_t count);
void ch_sample_release(ch_sample *sample);

// A tree in scratch, whose leaves are numbered from low to high.
typedef struct ch_split_plan {
  ch_node *nodes;
  int32_t leaf_count;
} ch_split_plan;

// Aims at `target_key_count` distinct keys per leaf, or more if that needs over `max_leaf_count`
// leaves. A sample of at least two keys gives at least two leaves, and every leaf has a sampled
// key.
ch_split_plan ch_plan_splits(ch_call *call, const ch_sample *sample, bool batched,
                             int64_t target_key_count, int32_t max_leaf_count);

static inline ch_node ch_make_leaf(uint32_t node_index, int32_t tile) {
  return (ch_node){INT32_MIN, 0, node_index, tile};
}

#endif
