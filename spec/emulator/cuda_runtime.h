// Emulates the CUDA runtime, so that the back end's .cu files compile and run on the host.
//
// It is strict where a GPU would be. Device memory is accessible only to queued work, starts
// as garbage and is poisoned when freed. Nothing queued runs until something waits for it. Blocks
// and threads run in a changing order. Graph capture, pinned memory, per-thread streams, sticky
// errors and primary contexts follow CUDA's documentation.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#define CUDA_EMULATOR
#define CUDART_VERSION 13000
#define __CUDACC__
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ thread_local

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) noexcept : x(x), y(y), z(z) {}
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

// ---- Inside kernels

int __syncthreads_count(int predicate);
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) > 0; }
inline void __syncthreads() { __syncthreads_count(0); }
// These two treat each thread as a warp. warp.h has the operations on 32 lanes.
inline void __syncwarp() {}
inline int __any_sync(unsigned, int predicate) { return predicate; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
// Advances by 2^24 cycles on each call, so that a kernel's delay loop ends quickly.
long long clock64();
// Sets the device's sticky error. Unlike CUDA's, it returns.
void __trap();

namespace emulator {
// Lets the block's other threads run.
void yield();
void require_device_memory(const void *address);

}  // namespace emulator

template <class T>
T __ldg(const T *address) {
  emulator::require_device_memory(address);
  return *address;
}
template <class T>
T __ldcs(const T *address) {
  return __ldg(address);
}
template <class T>
void __stcs(T *address, std::type_identity_t<T> value) {
  emulator::require_device_memory(address);
  *address = value;
}

#define EMULATED_ATOMIC(name, result)                \
  template <class T>                                 \
  T name(T *target, std::type_identity_t<T> value) { \
    return std::exchange(*target, T(result));        \
  }
EMULATED_ATOMIC(atomicAdd, *target + value)
EMULATED_ATOMIC(atomicAnd, *target &value)
EMULATED_ATOMIC(atomicOr, *target | value)
EMULATED_ATOMIC(atomicMin, std::min(*target, value))
EMULATED_ATOMIC(atomicMax, std::max(*target, value))
EMULATED_ATOMIC(atomicExch, value)

// Yields first, so that the path of a failed compare-and-swap runs too.
template <class T>
T atomicCAS(T *target, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  emulator::yield();
  return std::exchange(*target, T(*target == expected ? value : *target));
}

#include "warp.h"

// ---- The runtime

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorInvalidResourceHandle,
  cudaErrorNotReady,
  cudaErrorIllegalAddress,
  cudaErrorLaunchFailure,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorStreamCaptureInvalidated,
  cudaErrorStreamCaptureMerge,
  cudaErrorStreamCaptureIsolation,
  cudaErrorStreamCaptureImplicit
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated
};
enum cudaStreamCaptureMode {
  cudaStreamCaptureModeGlobal,
  cudaStreamCaptureModeThreadLocal,
  cudaStreamCaptureModeRelaxed
};
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMemoryPoolsSupported
};
enum cudaMemPoolAttr {
  cudaMemPoolAttrReleaseThreshold,
  cudaMemPoolAttrReservedMemCurrent,
  cudaMemPoolAttrUsedMemCurrent
};
enum {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaEventDisableTiming,
  cudaHostAllocDefault,
  cudaHostAllocMapped,
  cudaStreamDefault,
  cudaStreamNonBlocking,
  cudaEnableDefault
};

using cudaStream_t = struct EmulatedStream *;
using cudaEvent_t = struct EmulatedEvent *;
using cudaMemPool_t = struct EmulatedPool *;
using cudaGraph_t = struct EmulatedGraph *;
using cudaGraphExec_t = cudaGraph_t;

#define cudaStreamLegacy ((cudaStream_t)0x1)
#define cudaStreamPerThread ((cudaStream_t)0x2)

struct cudaPointerAttributes {
  cudaMemoryType type;
};
struct cudaDeviceProp {
  char name[256];
  int l2CacheSize;
  size_t sharedMemPerBlockOptin;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *ordinal);
cudaError_t cudaSetDevice(int ordinal);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int ordinal);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned version,
                                             unsigned long long flags);

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *properties);
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void *value);
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void *value);
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t min_bytes_to_keep);
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream);
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream);
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaMallocManaged(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *address);
cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *destination, int byte, size_t bytes, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
inline cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status,
                                     unsigned long long *id);
inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status) {
  return cudaStreamGetCaptureInfo(stream, status, nullptr);
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return cudaGraphDestroy(graph); }

namespace emulator {
// Totals over the process. A wait is a synchronisation, or a spin on a kernel's readback: that ends
// in one cudaStreamQuery, because nothing runs before it.
struct CallCounts {
  size_t launch_count, memset_count, copy_count, wait_count, argument_bytes;
};
CallCounts get_call_counts();
void add_call_count(size_t CallCounts::*counter, size_t increment = 1);

// Whether CUHASH_EMULATE_PRODUCTION_THRESHOLDS is set. The back end reads it when it is loaded.
bool uses_production_thresholds() noexcept;

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
cudaError_t set_max_shared_bytes(const void *kernel, size_t bytes);
cudaError_t launch_kernel(const cudaLaunchConfig_t &config, const void *kernel,
                          const std::function<void()> &thread);
}  // namespace emulator

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *kernel, int, int bytes) {
  return emulator::set_max_shared_bytes((const void *)kernel, bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments) {
  constexpr size_t kArgumentBytes = (sizeof(Parameters) + ... + 0);
  static_assert(kArgumentBytes <= 4096, "a kernel takes at most 4 KB of arguments");
  emulator::add_call_count(&emulator::CallCounts::launch_count);
  emulator::add_call_count(&emulator::CallCounts::argument_bytes, kArgumentBytes);
  std::tuple<Parameters...> copies(arguments...);
  return emulator::launch_kernel(*config, (const void *)kernel,
                                 [=] { std::apply(kernel, copies); });
}
