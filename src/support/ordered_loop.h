// A parallel loop that commits its tasks' results in index order. Each task has its own call, so it
// may allocate and fail.
#ifndef CUHASH_SRC_SUPPORT_ORDERED_LOOP_H
#define CUHASH_SRC_SUPPORT_ORDERED_LOOP_H

#include "kernels/runtime/call.h"

typedef struct ch_ordered_tasks {
  // Runs concurrently. The result may be in the scratch of `task_call`.
  void *(*prepare)(ch_call *task_call, const void *job, int64_t index);
  // Consumes the result of `prepare`, serially and in index order. Skipped after any failure.
  void (*commit)(ch_call *call, void *job, int64_t index, const void *prepared);
  void *job;
} ch_ordered_tasks;

// The thread count for `key_count` keys, at most `max_thread_count`.
int ch_choose_ordered_thread_count(const ch_call *call, int64_t key_count, int max_thread_count);

// Runs the tasks with indices in [begin, end).
void ch_run_ordered_tasks(ch_call *call, int thread_count, int64_t begin, int64_t end,
                          ch_ordered_tasks tasks);

#endif
