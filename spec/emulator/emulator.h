// The emulator's internal interface.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "cuda_runtime.h"

// Returns the error of a runtime call, or of a check, if there is one.
#define RETURN_IF_ERROR(call)                                           \
  do {                                                                  \
    if (cudaError_t error = (call); error != cudaSuccess) return error; \
  } while (0)

struct EmulatedGraph {
  std::vector<std::function<void()>> nodes;
  int unfreed_allocation_count = 0;  // allocation nodes minus free nodes
  bool was_launched = false;
};

struct EmulatedCapture {
  EmulatedGraph graph;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  unsigned long long id;
  bool is_invalidated = false;
};

struct EmulatedStream {
  int device;
  bool is_blocking;  // whether it synchronises with the legacy stream
  bool is_destroyed = false;
  std::deque<std::function<void()>> queue;
  std::shared_ptr<EmulatedCapture> capture;
};

namespace emulator {

constexpr int kMaxDeviceCount = 2;

constexpr size_t kMaxSharedBytes = 64 << 10;  // as on sm_75, the minimum of the supported GPUs

// Every entry point locks this, so queued work runs serially.
std::recursive_mutex &get_global_mutex();
using LockGuard = std::lock_guard<std::recursive_mutex>;

[[noreturn]] void abort_with_message(const char *reason);

void run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread);

// Changes the page protection of device memory. Calls nest.
void set_memory_accessible(bool is_accessible);
bool is_device_memory(const void *address);

// ---- Devices

int get_current_device();
bool is_device_supported(int device);

// Starts a runtime call: creates the current device's primary context and returns its sticky error.
cudaError_t initialize_runtime();

// The sticky error of `device`. Only the first that is set is kept.
cudaError_t get_sticky_error(int device);
void set_sticky_error(int device, cudaError_t error);

// ---- Streams

// Every stream that was ever created, including the default streams and the destroyed ones.
std::deque<EmulatedStream> &get_all_streams();

// Maps the default streams' handles to streams. Aborts if `stream` was destroyed.
EmulatedStream &resolve_stream(cudaStream_t stream);

// The device whose queued work is running.
int get_running_device();

// Runs all the queued work of the current device.
void run_device_work();

// ---- Capture

// Invalidates `capture` and returns `error`.
cudaError_t invalidate_capture(EmulatedCapture &capture, cudaError_t error);

// For a call that CUDA lists as potentially unsafe. Invalidates the captures that prohibit it.
cudaError_t check_unsafe_call();

// For a use of `stream`. The legacy stream invalidates the captures of blocking streams.
cudaError_t check_legacy_stream_use(cudaStream_t stream);

}  // namespace emulator
