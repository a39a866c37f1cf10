// Splits a sample at quantiles, on the axis with the largest trimmed range.
#include "src/tiled/sample.h"

enum { AXIS_SAMPLE_SIZE = 128, MIN_SAMPLES_PER_LEAF = 16 };

typedef struct planner {
  const ch_sample *sample;
  ch_split_plan plan;
  int32_t *values;          // scratch
  double samples_per_leaf;  // the target
  uint32_t node_count, max_node_count;
  bool batched;
} planner;

// Indices into the sample's keys.
typedef struct key_subset {
  int32_t *indices;
  int32_t count;
} key_subset;

static int32_t get_coordinate(const planner *self, int32_t key_index, int axis) {
  return self->sample->keys[(int64_t)key_index * self->sample->dims + axis];
}

// Reads one axis of `count` evenly spaced keys into `values`.
static void read_axis(const planner *self, key_subset keys, int axis, int32_t count) {
  for (int64_t i = 0; i < count; i++) {
    self->values[i] = get_coordinate(self, keys.indices[i * keys.count / count], axis);
  }
}

static int32_t count_below(const int32_t *values, int32_t count, int32_t limit) {
  int32_t below_count = 0;
  for (int32_t i = 0; i < count; i++) below_count += values[i] < limit;
  return below_count;
}

// The value that sorting would put at `rank`. Bisection has no quadratic worst case.
static int32_t select_by_rank(const int32_t *values, int32_t count, int32_t rank) {
  int64_t low = INT32_MAX, high = INT32_MIN;
  for (int32_t i = 0; i < count; i++) {
    low = ch_min(low, values[i]);
    high = ch_max(high, values[i]);
  }
  while (low < high) {
    int64_t middle = low + (high - low + 1) / 2;
    if (count_below(values, count, (int32_t)middle) <= rank) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return (int32_t)low;
}

// The axis with the largest range among `count` keys, without `outlier_count` at each end, or -1 if
// every range is 0. No neighbourhood crosses batches, so the batch axis is split first.
static int find_widest_axis(const planner *self, key_subset keys, int32_t count,
                            int32_t outlier_count) {
  int widest = -1;
  int64_t max_range = 0;
  for (int axis = 0; axis < self->sample->dims && !(self->batched && widest == 0); axis++) {
    read_axis(self, keys, axis, count);
    int64_t range = (int64_t)select_by_rank(self->values, count, count - 1 - outlier_count) -
                    select_by_rank(self->values, count, outlier_count);
    if (range > max_range) widest = axis;
    max_range = ch_max(max_range, range);
  }
  return widest;
}

// Equal values stay together, on the side that is nearer to `target_rank` and leaves neither empty.
static int32_t choose_cut(const planner *self, key_subset keys, int axis, int32_t target_rank) {
  read_axis(self, keys, axis, keys.count);
  int32_t value = select_by_rank(self->values, keys.count, target_rank);
  if (value == INT32_MAX) return value;
  int32_t exclusive_count = count_below(self->values, keys.count, value);
  int32_t inclusive_count = count_below(self->values, keys.count, value + 1);
  return value +
         (exclusive_count == 0 || (inclusive_count < keys.count &&
                                   inclusive_count - target_rank < target_rank - exclusive_count));
}

// Moves the keys below `cut` to the front, and returns their count.
static int32_t partition_keys(const planner *self, key_subset keys, int axis, int32_t cut) {
  int32_t below_count = 0;
  for (int32_t i = 0; i < keys.count; i++) {
    int32_t key_index = keys.indices[i];
    keys.indices[i] = keys.indices[below_count];
    keys.indices[below_count] = key_index;
    below_count += get_coordinate(self, key_index, axis) < cut;
  }
  return below_count;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the number of leaves
static void plan_node(planner *self, uint32_t node_index, key_subset keys) {
  // A leaf may exceed samples_per_leaf by 10%, since ties make cuts inexact.
  int64_t leaf_count = (int64_t)ceil(keys.count / self->samples_per_leaf - 0.1);
  if (leaf_count < 2 || keys.count < 2 || self->node_count == self->max_node_count) {
    self->plan.nodes[node_index] = ch_make_leaf(node_index, self->plan.leaf_count++);
    return;
  }
  int32_t sample_size = (int32_t)ch_min(keys.count, AXIS_SAMPLE_SIZE);
  int axis = find_widest_axis(self, keys, sample_size, sample_size / 8);
  if (axis < 0) axis = find_widest_axis(self, keys, keys.count, 0);
  int32_t cut = choose_cut(self, keys, axis, (int32_t)(keys.count * (leaf_count / 2) / leaf_count));
  int32_t below_count = partition_keys(self, keys, axis, cut);
  uint32_t upper = self->node_count + 1;
  self->node_count += 2;
  self->plan.nodes[node_index] = (ch_node){cut, (uint32_t)axis, upper, -1};
  plan_node(self, upper - 1, (key_subset){keys.indices, below_count});
  plan_node(self, upper, (key_subset){keys.indices + below_count, keys.count - below_count});
}

ch_split_plan ch_plan_splits(ch_call *call, const ch_sample *sample, bool batched,
                             int64_t target_key_count, int32_t max_leaf_count) {
  double count = (double)sample->count,
         samples_per_leaf = ldexp((double)target_key_count, -sample->level);
  // Half the leaves are reserved for uneven cuts.
  samples_per_leaf = fmax(fmax(samples_per_leaf, sample->level ? MIN_SAMPLES_PER_LEAF : 1),
                          2 * count / max_leaf_count);
  planner self = {.sample = sample,
                  .samples_per_leaf = fmax(fmin(samples_per_leaf, count / 2), 1),
                  .node_count = 1,
                  .max_node_count = (uint32_t)ch_count_nodes(max_leaf_count),
                  .batched = batched};
  self.plan.nodes = ch_allocate_scratch(call, self.max_node_count, sizeof(ch_node));
  const cuhash_storage *mark = call->scratch;
  self.values = ch_allocate_scratch(call, 2 * sample->count, sizeof(int32_t));
  if (!self.values) return (ch_split_plan){};
  key_subset all = {self.values + sample->count, (int32_t)sample->count};
  for (int32_t i = 0; i < all.count; i++) all.indices[i] = i;
  plan_node(&self, 0, all);
  ch_rewind_scratch(call, mark);
  return self.plan;
}
