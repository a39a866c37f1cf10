#include "kernels/cpu/elementwise.h"

static constexpr int64_t CHUNKS_PER_THREAD = 8;

void ch_run_elementwise(ch_call *call, ch_task *task, const void *job, int64_t item_count,
                        int64_t plane_count, int64_t grain_size) {
  ch_elementwise_loop loop = {job, item_count, ch_ceil_div(item_count, CH_LANE_COUNT)};
  int64_t run_count = loop.runs_per_plane * plane_count;
  int thread_count = ch_choose_thread_count(call, item_count * plane_count, grain_size);
  ch_parallel_for(call, thread_count, run_count,
                  ch_ceil_div(run_count, thread_count * CHUNKS_PER_THREAD), task, &loop);
}
