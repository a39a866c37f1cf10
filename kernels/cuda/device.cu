// Which GPUs are usable, and making one current without disturbing the host's thread.
#include "kernels/cuda/cuda.cuh"

namespace ch {
namespace {

// A saved thread state has these flags, and above them the thread's previous capture mode.
constexpr int kContextPushed = 1, kModeRelaxed = 2, kModeShift = 2;

template <class Function>
bool load_driver_function(ch_call *call, const char *name, Function *function) {
  void *address = nullptr;
#if CUDART_VERSION >= 12050
  check_result(call, cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
  check_result(call, cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
  *function = (Function)address;
  if (!address) ch_fail(call, CUHASH_DEVICE_FAULT, "CUDA: the driver has no function %s", name);
  return ch_is_ok(call);
}

// Restoring the host's device with cudaSetDevice would create a primary context on that device, so
// this uses the driver's context stack.
int enter_device(const cuhash_context *context, bool relaxes_capture_mode) {
  if (!context->state) return 0;
  const PrimaryContext &primary = get_device_state(context).primary_context;
  int state = 0, current_ordinal = get_ordinal(context);
  test_result(cudaGetDevice(&current_ordinal));
  if (current_ordinal != get_ordinal(context) && primary.push(primary.handle) == CUDA_SUCCESS) {
    state |= kContextPushed;
  }
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  if (relaxes_capture_mode && test_result(cudaThreadExchangeStreamCaptureMode(&mode))) {
    state |= kModeRelaxed | (int)mode << kModeShift;
  }
  return state;
}

int get_attribute(cudaDeviceAttr attribute, int ordinal) {
  int value = 0;
  test_result(cudaDeviceGetAttribute(&value, attribute, ordinal));
  return value;
}

}  // namespace

// The driver's errors have the numbers of the runtime's.
bool retain_primary_context(ch_call *call) {
  PrimaryContext &primary = get_device_state(call->context).primary_context;
  decltype(&cuDeviceGet) get_device = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) retain = nullptr;
  CUcontext handle = nullptr;
  if (load_driver_function(call, "cuDeviceGet", &get_device) &&
      load_driver_function(call, "cuDevicePrimaryCtxRetain", &retain) &&
      load_driver_function(call, "cuDevicePrimaryCtxRelease", &primary.release) &&
      load_driver_function(call, "cuCtxPushCurrent", &primary.push) &&
      load_driver_function(call, "cuCtxPopCurrent", &primary.pop) &&
      check_result(call, (cudaError_t)get_device(&primary.device, get_ordinal(call->context))) &&
      check_result(call, (cudaError_t)retain(&handle, primary.device))) {
    primary.handle = handle;
  }
  return ch_is_ok(call);
}

int enter(const cuhash_context *context) { return enter_device(context, context->stream); }

void leave(const cuhash_context *context, int saved_thread_state) {
  if (saved_thread_state & kModeRelaxed) {
    auto mode = (cudaStreamCaptureMode)(saved_thread_state >> kModeShift);
    test_result(cudaThreadExchangeStreamCaptureMode(&mode));
  }
  CUcontext popped = nullptr;
  if (saved_thread_state & kContextPushed) get_device_state(context).primary_context.pop(&popped);
}

DeviceGuard::DeviceGuard(const cuhash_context *context)
    : context_(context), saved_thread_state_(enter_device(context, true)) {}

// cudaDeviceSynchronize invalidates every capture on the device, whatever the capture mode.
// cudaFree also waits for all streams, and the relaxed mode permits it.
void synchronize_device(const cuhash_context *context) {
  DeviceGuard guard(context);
  void *memory = nullptr;
  test_result(test_result(cudaMalloc(&memory, 1)) ? cudaFree(memory) : cudaDeviceSynchronize());
}

}  // namespace ch

int ch_count_cuda_devices() {
  int count = 0;
  return ch::test_result(cudaGetDeviceCount(&count)) ? count : 0;
}

bool ch_is_cuda_device_usable(int ordinal) {
  int capability = 10 * ch::get_attribute(cudaDevAttrComputeCapabilityMajor, ordinal) +
                   ch::get_attribute(cudaDevAttrComputeCapabilityMinor, ordinal);
  return capability >= 75 && ch::get_attribute(cudaDevAttrMemoryPoolsSupported, ordinal);
}
