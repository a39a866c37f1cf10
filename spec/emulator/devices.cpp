// Devices, their primary contexts and their sticky errors.
//
// CUHASH_EMULATE_TWO_GPUS adds a second GPU. CUHASH_EMULATE_UNSUPPORTED_GPU makes GPU 0 an sm_61.
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "cuda.h"
#include "emulator.h"

struct EmulatedDevice {
  int retain_count = 0;
  bool is_retained_by_runtime = false;
  cudaError_t sticky_error = cudaSuccess;
};

namespace emulator {
namespace {

constexpr int kMaxContextDepth = 16;

EmulatedDevice devices[kMaxDeviceCount];

// The devices of the thread's contexts. Entry 0 is the runtime's, and the rest were pushed.
thread_local int context_stack[kMaxContextDepth];
thread_local int context_depth = 0;

int get_device_count() { return getenv("CUHASH_EMULATE_TWO_GPUS") ? kMaxDeviceCount : 1; }

bool is_valid_ordinal(int ordinal) { return ordinal >= 0 && ordinal < get_device_count(); }

}  // namespace

std::recursive_mutex &get_global_mutex() {
  static auto *lock = new std::recursive_mutex;
  return *lock;
}

void abort_with_message(const char *reason) {
  (void)fprintf(stderr, "CUDA emulator: %s\n", reason);
  abort();
}

int get_current_device() { return context_stack[context_depth]; }

bool is_device_supported(int device) {
  return device > 0 || !getenv("CUHASH_EMULATE_UNSUPPORTED_GPU");
}

cudaError_t initialize_runtime() {
  LockGuard guard(get_global_mutex());
  devices[get_current_device()].is_retained_by_runtime = true;
  return get_sticky_error(get_current_device());
}

cudaError_t get_sticky_error(int device) { return devices[device].sticky_error; }

void set_sticky_error(int device, cudaError_t error) {
  if (devices[device].sticky_error == cudaSuccess) devices[device].sticky_error = error;
}

}  // namespace emulator

using namespace emulator;

void __trap() { set_sticky_error(get_running_device(), cudaErrorLaunchFailure); }

long long clock64() {
  static long long cycle_count = 0;
  return cycle_count += 1 << 24;
}

const char *cudaGetErrorString(cudaError_t error) {
  static const char *const messages[] = {
      "no error",
      "invalid argument",
      "out of memory",
      "invalid device ordinal",
      "no kernel image is available for execution on the device",
      "invalid resource handle",
      "device not ready",
      "an illegal memory access was encountered",
      "unspecified launch failure",
      "operation not permitted when stream is capturing",
      "operation failed due to a previous error during capture",
      "operation would result in a merge of separate capture sequences",
      "dependency created on uncaptured work in another stream",
      "operation would make the legacy stream depend on a capturing blocking stream"};
  static_assert(std::size(messages) == cudaErrorStreamCaptureImplicit + 1);
  return messages[error];
}

cudaError_t cudaGetDeviceCount(int *count) {
  *count = get_device_count();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int *ordinal) {
  *ordinal = get_current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  if (!is_valid_ordinal(ordinal)) return cudaErrorInvalidDevice;
  context_stack[context_depth] = ordinal;
  return initialize_runtime();
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int ordinal) {
  static const int sm_75_with_pools[] = {7, 5, 1}, sm_61_with_pools[] = {6, 1, 1};
  if (!is_valid_ordinal(ordinal)) return cudaErrorInvalidDevice;
  *value = (is_device_supported(ordinal) ? sm_75_with_pools : sm_61_with_pools)[attribute];
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal) {
  if (!is_valid_ordinal(ordinal)) return cudaErrorInvalidDevice;
  *properties = {"emulator", 4 << 20, kMaxSharedBytes};
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned,
                                             unsigned long long) {
#define ENTRY_POINT(name) \
  {                       \
    #name, (void *)name   \
  }
  const std::pair<std::string_view, void *> entry_points[] = {
      ENTRY_POINT(cuDeviceGet),
      ENTRY_POINT(cuDevicePrimaryCtxRetain),
      ENTRY_POINT(cuDevicePrimaryCtxRelease),
      ENTRY_POINT(cuDevicePrimaryCtxGetState),
      ENTRY_POINT(cuCtxPushCurrent),
      ENTRY_POINT(cuCtxPopCurrent)};
  *function = nullptr;
  for (auto [name, address] : entry_points) {
    if (name == symbol) *function = address;
  }
  return cudaSuccess;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return is_valid_ordinal(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  LockGuard guard(get_global_mutex());
  *context = devices + device;
  devices[device].retain_count++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  LockGuard guard(get_global_mutex());
  if (devices[device].retain_count-- == 0)
    abort_with_message("a primary context was released but not retained");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
  LockGuard guard(get_global_mutex());
  *flags = 0;
  *is_active = devices[device].retain_count > 0 || devices[device].is_retained_by_runtime;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (!context) return CUDA_ERROR_INVALID_VALUE;
  if (context_depth + 1 == kMaxContextDepth)
    abort_with_message("contexts are pushed but not popped");
  context_stack[++context_depth] = (int)(context - devices);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (context_depth == 0) abort_with_message("a context was popped but not pushed");
  *context = devices + context_stack[context_depth--];
  return CUDA_SUCCESS;
}
