// The bounds of i32 keys in 32-bit lanes, about three times as fast as the general reduction. A
// build of keys with many axes starts with this, so its fixed cost matters too.
#include "kernels/array/reduce.h"
#include "kernels/cpu/shared_bounds.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/portable.h"
#include "kernels/runtime/target.h"

// KEYS_PER_LINE keys fill a whole number of vectors, so each lane always holds the same axis.
enum { KEYS_PER_LINE = 16, VALUES_PER_THREAD = 262144 };

typedef struct bounds_task {
  const int32_t *keys;
  int dims;
  int32_t *low, *high;
} bounds_task;

CH_INLINE void widen_bounds(int32_t *restrict low, int32_t *restrict high, const int32_t *min,
                            const int32_t *max, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    low[i] = min[i] < low[i] ? min[i] : low[i];
    high[i] = max[i] > high[i] ? max[i] : high[i];
  }
}

static void find_range_bounds(const void *argument, int64_t begin, int64_t end, int) {
  const bounds_task *task = argument;
  alignas(64) int32_t low[KEYS_PER_LINE * CUHASH_MAX_DIMS], high[KEYS_PER_LINE * CUHASH_MAX_DIMS];
  int64_t dims = task->dims, accumulator_count = ch_min(KEYS_PER_LINE, end - begin);
  memcpy(low, task->keys + begin * dims, (size_t)(accumulator_count * dims) * sizeof *low);
  memcpy(high, low, (size_t)(accumulator_count * dims) * sizeof *low);
  for (int64_t first = begin + accumulator_count; first < end; first += KEYS_PER_LINE) {
    const int32_t *line = task->keys + first * dims;
    widen_bounds(low, high, line, line, ch_min(KEYS_PER_LINE, end - first) * dims);
  }
  for (int64_t half; (half = accumulator_count / 2); accumulator_count -= half) {
    widen_bounds(low, high, low + (accumulator_count - half) * dims,
                 high + (accumulator_count - half) * dims, half * dims);
  }
  ch_merge_shared_bounds(task->low, task->high, low, high, task->dims);
}

CH_DEFINE_KERNEL(ch_find_key_bounds, const cuhash_array *keys, cuhash_number *min,
                 cuhash_number *max) {
  int32_t low[CUHASH_MAX_DIMS], high[CUHASH_MAX_DIMS];
  int64_t row_count = keys->shape[0];
  bounds_task task = {keys->data, (int)keys->shape[1], low, high};
  for (int axis = 0; axis < task.dims; axis++) low[axis] = high[axis] = task.keys[axis];
  int thread_count = ch_choose_thread_count(call, row_count * task.dims, VALUES_PER_THREAD);
  ch_parallel_for(call, thread_count, row_count, ch_ceil_div(row_count, thread_count),
                  find_range_bounds, &task);
  for (int axis = 0; axis < task.dims; axis++) {
    min[axis].integer = low[axis];
    max[axis].integer = high[axis];
  }
}
