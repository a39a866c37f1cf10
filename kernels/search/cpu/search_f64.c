// Instantiates the CPU's search kernels for f64 distances.
#define CH_REAL_BITS 64

#include "kernels/search/cpu/nearest.h"
#include "kernels/search/cpu/within.h"

CH_DEFINE_KERNEL(ch_search_nearest_f64, const ch_nearest_job *job) {
  run_tasks(call, &job->queries, run_nearest_task, job);
}

CH_DEFINE_KERNEL(ch_search_within_f64, const ch_within_job *job) {
  run_tasks(call, &job->queries, run_within_task, job);
}
