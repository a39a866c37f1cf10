// Queries that probe the table in input order.
#include "kernels/table/cuda/keys.cuh"
#include "kernels/table/cuda/slices.cuh"

namespace ch {
namespace {

constexpr uint32_t kThreads = 256, kLookupsPerThread = 2;

template <int Dims, uint32_t Items>
__global__ void __launch_bounds__(kThreads) query_kernel(const __grid_constant__ ch_query_job job) {
  Keys<Dims, Items, kThreads> keys(job.view.codec, job.coords, job.count);
  uint64_t code[Items];
  bool is_active[Items];
  int32_t row[Items];
  keys.encode(code);
  CH_UNROLLED_FOR (j, Items) is_active[j] = keys.may_hit(j);
  find_all(job.view.layout, code, is_active, row);
  if (keys.is_wide()) {
    CH_UNROLLED_FOR (j, Items)
      row[j] = ch_verify_key(&job.view, keys.get_format(true), keys[j], row[j]);
  }
  CH_UNROLLED_FOR (j, Items) {
    if (keys.has(j)) __stcs(job.out + keys.first + keys.item(j), row[j] + job.base);
  }
}

}  // namespace

CH_DEFINE_KERNEL(ch_query_layout, const ch_query_job *job) {
  if (try_sliced_query(call, *job)) return;
  launch(call, CH_KERNEL_FOR_DIMS(job->view.codec.dims, query_kernel, kLookupsPerThread),
         {count_blocks(job->count, (int64_t)kLookupsPerThread * kThreads), kThreads}, *job);
}

}  // namespace ch
