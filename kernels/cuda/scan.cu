#include <cub/device/device_scan.cuh>

#include "kernels/cuda/cuda.cuh"

namespace ch {

void exclusive_sum(ch_call *call, int64_t *values, int64_t count) {
  size_t bytes = 0;
  auto scan = [&](void *workspace) {
    check_result(call, cub::DeviceScan::ExclusiveSum(workspace, bytes, values, values, count,
                                                     OrderedStream(call->context)));
  };
  scan(nullptr);
  if (void *workspace = ch_allocate_scratch(call, 1, bytes)) scan(workspace);
}

}  // namespace ch
