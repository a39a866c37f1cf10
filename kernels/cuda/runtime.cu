// Opens and closes a GPU's context, and turns CUDA's errors into statuses.
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/readback.cuh"
#include "kernels/runtime/run.h"

namespace ch {

bool check_result(ch_call *call, cudaError_t result) {
  if (result == cudaSuccess) return ch_is_ok(call);
  cudaGetLastError();  // or CUB would report it again
  if (result == cudaErrorMemoryAllocation) {
    return ch_fail(call, CUHASH_OUT_OF_MEMORY, "out of memory on the GPU");
  }
  return ch_fail(call, CUHASH_DEVICE_FAULT, "CUDA: %s", cudaGetErrorString(result));
}

bool test_result(cudaError_t result) {
  if (result != cudaSuccess) cudaGetLastError();
  return result == cudaSuccess;
}

namespace {

void open(ch_call *call) {
  call->context->state = ch_allocate_object(call, sizeof(Device));
  if (!ch_is_ok(call)) return;
  Device &device = get_device_state(call->context);
  pthread_mutex_init(&device.readback_lock, nullptr);
  pthread_mutex_init(&device.order_lock, nullptr);
  if (!retain_primary_context(call)) return;
  DeviceGuard guard(call->context);
  cudaDeviceProp properties;
  cudaMemPoolProps pool = {};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location.type = cudaMemLocationTypeDevice;
  pool.location.id = get_ordinal(call->context);
  uint64_t release_threshold = UINT64_MAX;
  if (check_result(call, cudaGetDeviceProperties(&properties, pool.location.id)) &&
      check_result(call, cudaMemPoolCreate(&device.pool, &pool)) &&
      check_result(call, cudaMemPoolSetAttribute(device.pool, cudaMemPoolAttrReleaseThreshold,
                                                 &release_threshold)) &&
      check_result(call, cudaEventCreateWithFlags(&device.order_event, cudaEventDisableTiming)) &&
      check_result(call, cudaEventCreateWithFlags(&device.last_work, cudaEventDisableTiming)) &&
      check_result(call, cudaMalloc((void **)&device.d_counters, sizeof(DeviceCounters))) &&
      check_result(call, cudaHostAlloc((void **)&device.readback_words,
                                       kReadbackWordCount * sizeof *device.readback_words,
                                       cudaHostAllocMapped))) {
    device.l2_bytes = (size_t)ch_min(properties.l2CacheSize, kMaxL2Bytes);
    device.shared_bytes = properties.sharedMemPerBlockOptin - kStaticSharedBytes;
    (void)snprintf(device.name.text, sizeof device.name.text, "%.190s", properties.name);
  }
}

// Nothing can be freed into a captured stream, and no later call will come, so a context that
// closes during a capture waits for the device and moves to a temporary stream.
void free_device_resources(cuhash_context *context) {
  DeviceGuard guard(context);
  Device &device = get_device_state(context);
  cudaStream_t temporary_stream = nullptr;
  if (is_blocked_by_capture(context)) {
    synchronize_device(context);
    if (test_result(cudaStreamCreateWithFlags(&temporary_stream, cudaStreamNonBlocking))) {
      context->stream = temporary_stream;
    }
  }
  ch_free_deferred(context);
  if (device.last_work) trim(context);
  if (temporary_stream) test_result(cudaStreamDestroy(temporary_stream));
  if (device.readback_words) test_result(cudaFreeHost(device.readback_words));
  if (device.d_counters) test_result(cudaFree(device.d_counters));
  if (device.last_work) test_result(cudaEventDestroy(device.last_work));
  if (device.order_event) test_result(cudaEventDestroy(device.order_event));
  if (device.pool) test_result(cudaMemPoolDestroy(device.pool));
}

void close(cuhash_context *context) {
  if (!context->state) return;
  Device &device = get_device_state(context);
  if (device.primary_context.handle) {
    free_device_resources(context);
    device.primary_context.release(device.primary_context.device);
  }
  free(device.cached_blocks);
  pthread_mutex_destroy(&device.order_lock);
  pthread_mutex_destroy(&device.readback_lock);
  ch_free_object(context, context->state, sizeof(Device));
}

cuhash_label get_hardware(const cuhash_context *context) { return get_device_state(context).name; }

constexpr ch_backend kBackend = {
    .target = CH_TARGET_CUDA,
    .open = open,
    .close = close,
    .get_hardware = get_hardware,
    .allocate = allocate,
    .release = release,
    .get_cached_bytes = get_cached_bytes,
    .trim = trim,
    .copy = copy,
    .fill = fill,
    .enter = enter,
    .leave = leave,
    .wait = wait,
    .order = order,
    .is_capturing = is_capturing,
    .check_fault = check_fault,
    .join_thread_streams = join_thread_streams,
    .wait_for_consumer = wait_for_consumer,
    .try_release = try_release,
    .items_per_block = CH_LANE_COUNT * CH_LANE_STRIDE,
    .exclusive_sum = exclusive_sum,
    .sort_pairs = sort_pairs,
};

}  // namespace
}  // namespace ch

const ch_backend *ch_get_cuda_backend() { return &ch::kBackend; }
