// Bounds that threads share.
#ifndef CUHASH_KERNELS_CPU_SHARED_BOUNDS_H
#define CUHASH_KERNELS_CPU_SHARED_BOUNDS_H

#include "kernels/runtime/portable.h"

static inline int32_t ch_merge_shared_bound(int32_t *shared, int32_t value, bool is_min) {
  int32_t current = ch_atomic_load(shared);
  while (is_min ? value < current : value > current) {
    int32_t previous = ch_atomic_compare_exchange(shared, current, value);
    current = previous == current ? value : previous;
  }
  return current;
}

// Sets both the shared bounds and the thread's own to their union, for each of `count` axes.
static inline void ch_merge_shared_bounds(int32_t *shared_low, int32_t *shared_high, int32_t *low,
                                          int32_t *high, int count) {
  for (int i = 0; i < count; i++) {
    low[i] = ch_merge_shared_bound(shared_low + i, low[i], true);
    high[i] = ch_merge_shared_bound(shared_high + i, high[i], false);
  }
}

#endif
