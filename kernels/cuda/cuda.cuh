// Declarations that the files of the CUDA back end share.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "kernels/cuda/tuning.cuh"
#include "kernels/runtime/portable.h"
#include "kernels/runtime/target.h"

namespace ch {

struct DeviceCounters;

struct Block {
  void *memory;
  size_t bytes;
};

// A GPU's primary context, with the driver's functions for it. The library does not link the
// driver.
struct PrimaryContext {
  CUdevice device;
  CUcontext handle;  // null until it is retained
  decltype(&cuCtxPushCurrent) push;
  decltype(&cuCtxPopCurrent) pop;
  decltype(&cuDevicePrimaryCtxRelease) release;
};

struct Device {
  PrimaryContext primary_context;
  cudaMemPool_t pool;
  cudaEvent_t order_event;
  size_t l2_bytes;
  size_t shared_bytes;  // the max dynamic shared memory of a block
  cuhash_label name;

  // Orders the work of threads that share cudaStreamPerThread. See OrderedStream.
  pthread_mutex_t order_lock;
  cudaEvent_t last_work;

  // One call at a time uses these. See readback.cuh.
  pthread_mutex_t readback_lock;
  uint64_t *readback_words;
  DeviceCounters *d_counters;
  bool are_counters_zero;

  // Freed blocks not yet returned to the pool, oldest first, under the context's lock.
  Block *cached_blocks;
  size_t cached_block_count;
};

inline Device &get_device_state(const cuhash_context *context) { return *(Device *)context->state; }
inline cudaStream_t get_stream(const cuhash_context *context) {
  return (cudaStream_t)context->stream;
}

class Lock {
 public:
  explicit Lock(pthread_mutex_t &mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  Lock(const Lock &) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t &mutex_;
};

// Both clear the runtime's last error. check_result fails the call unless `result` is cudaSuccess,
// and returns whether the call has not failed. test_result only returns whether `result` is.
bool check_result(ch_call *call, cudaError_t result);
bool test_result(cudaError_t result);

// ---- device.cu

inline int get_ordinal(const cuhash_context *context) { return context->device - CUHASH_CUDA(0); }
bool retain_primary_context(ch_call *call);

// Makes the context's GPU current. Unless the context uses the default stream, it also relaxes the
// thread's capture mode, so that its calls do not invalidate the capture of another stream.
int enter(const cuhash_context *context);
void leave(const cuhash_context *context, int saved_thread_state);

// As `enter` and `leave`, but relaxes the capture mode on any stream.
class DeviceGuard {
 public:
  explicit DeviceGuard(const cuhash_context *context);
  DeviceGuard(const DeviceGuard &) = delete;
  ~DeviceGuard() { leave(context_, saved_thread_state_); }

 private:
  const cuhash_context *context_;
  int saved_thread_state_;
};

// Waits for the work of every stream on the context's GPU, and leaves graph captures valid.
void synchronize_device(const cuhash_context *context);

// ---- streams.cu

// Makes no CUDA call for the default stream, which cannot be captured.
bool is_capturing(const cuhash_context *context);

// Whether the stream is captured, or is the default stream while a blocking stream is captured.
// The context's GPU must be current.
bool is_blocked_by_capture(const cuhash_context *context);

// The context's stream, for queueing one operation. cudaStreamPerThread differs between threads, so
// for it an event chains the operations of all threads into one order.
class OrderedStream {
 public:
  explicit OrderedStream(const cuhash_context *context) : context_(context) {
    if (get_stream(context) == cudaStreamPerThread) wait_for_last_work();
  }
  OrderedStream(const OrderedStream &) = delete;
  ~OrderedStream() {
    if (is_locked_) record_last_work();
  }
  operator cudaStream_t() const { return get_stream(context_); }

 private:
  void wait_for_last_work();
  void record_last_work();

  const cuhash_context *context_;
  bool is_locked_ = false;
};

// Waits for the context's work. Its stream must not be captured.
cudaError_t synchronize_stream(const cuhash_context *context);

void wait(ch_call *call);
void order(ch_call *call, void *earlier_stream, void *later_stream);
void check_fault(ch_call *call);
void join_thread_streams(const cuhash_context *context);
void wait_for_consumer(const cuhash_context *context, void *stream);
bool try_release(cuhash_storage *storage, void (*release)(cuhash_storage *storage));

// ---- Kernels

// A block has 48 KB of shared memory without opting in. Up to 1 KB is for its static arrays.
constexpr size_t kStaticSharedBytes = 1 << 10,
                 kDefaultSharedBytes = (48 << 10) - kStaticSharedBytes;

struct LaunchConfig {
  dim3 blocks, threads;
  size_t shared_bytes = 0;
};

inline uint32_t count_blocks(int64_t item_count, int64_t items_per_block) {
  return (uint32_t)ch_ceil_div(item_count, items_per_block);
}

template <class... Parameters, class... Arguments>
void launch(ch_call *call, void (*kernel)(Parameters...), LaunchConfig dimensions,
            Arguments... arguments) {
  if (!ch_is_ok(call)) return;
  if (dimensions.shared_bytes > kDefaultSharedBytes &&
      !check_result(call,
                    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         (int)get_device_state(call->context).shared_bytes))) {
    return;
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dimensions.blocks;
  config.blockDim = dimensions.threads;
  config.dynamicSmemBytes = dimensions.shared_bytes;
  OrderedStream stream(call->context);
  config.stream = stream;
  check_result(call, cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <class T>
T *allocate_scratch(ch_call *call, int64_t count) {
  return (T *)ch_allocate_scratch(call, count, sizeof(T));
}

extern __shared__ uint4 dynamic_shared[];

void *allocate(cuhash_context *context, size_t *bytes);
void release(cuhash_context *context, void *memory, size_t bytes);
size_t get_cached_bytes(cuhash_context *context);
void trim(cuhash_context *context);
void copy(ch_call *call, void *destination, const void *source, size_t bytes,
          ch_direction direction);
void fill(ch_call *call, void *destination, int byte, size_t bytes);
void exclusive_sum(ch_call *call, int64_t *values, int64_t count);
void sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                int key_bit_count);

}  // namespace ch
