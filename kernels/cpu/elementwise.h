// The CPU's loop around an elementwise kernel.
#ifndef CUHASH_KERNELS_CPU_ELEMENTWISE_H
#define CUHASH_KERNELS_CPU_ELEMENTWISE_H

#include "kernels/runtime/parallel.h"
#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

typedef struct ch_elementwise_loop {
  const void *job;
  int64_t item_count, runs_per_plane;
} ch_elementwise_loop;

CH_INLINE ch_run ch_get_run(const ch_elementwise_loop *loop, int64_t index) {
  int64_t plane = index < loop->runs_per_plane ? 0 : index / loop->runs_per_plane;
  int64_t first = (index - plane * loop->runs_per_plane) * CH_LANE_COUNT;
  return (ch_run){first, plane, (int)ch_min(CH_LANE_COUNT, loop->item_count - first)};
}

// `task` takes a ch_elementwise_loop, and a range of its runs.
void ch_run_elementwise(ch_call *call, ch_task *task, const void *job, int64_t item_count,
                        int64_t plane_count, int64_t grain_size);

// `grain_size` is the min number of items per thread. The job is copied so that the compiler knows
// that no store changes it.
#define CH_DEFINE_ELEMENTWISE(name, grain_size)                                        \
  static void run_##name(const void *argument, int64_t begin, int64_t end, int) {      \
    const ch_elementwise_loop loop = *(const ch_elementwise_loop *)argument;           \
    const ch_##name##_job job = *(const ch_##name##_job *)loop.job;                    \
    for (int64_t i = begin; i < end; i++) ch_##name##_run(&job, ch_get_run(&loop, i)); \
  }                                                                                    \
  CH_DEFINE_KERNEL(ch_launch_##name, const ch_##name##_job *job, int64_t item_count,   \
                   int64_t plane_count) {                                              \
    ch_run_elementwise(call, run_##name, job, item_count, plane_count, grain_size);    \
  }

#endif
