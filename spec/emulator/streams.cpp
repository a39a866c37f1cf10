// Streams, whose work runs only when something waits for it, and events.
#include <map>

#include "emulator.h"

struct EmulatedEvent {
  EmulatedStream *stream = nullptr;  // of the last record
  std::shared_ptr<bool> is_complete;
  std::shared_ptr<EmulatedCapture> capture;  // if the last record was captured
};

namespace emulator {
namespace {

constexpr size_t kMaxQueueLength = 4096, kDefaultMaxSharedBytes = 48 << 10;

int running_device = 0;

EmulatedStream *create_stream(bool is_blocking) {
  EmulatedStream &stream = get_all_streams().emplace_back();
  stream.device = get_current_device();
  stream.is_blocking = is_blocking;
  return &stream;
}

std::map<const void *, size_t> &get_shared_limits() {
  static auto *limits = new std::map<const void *, size_t>;
  return *limits;
}

// Work that is queued behind a fault is dropped.
void run_until(EmulatedStream &stream, const bool &done) {
  if (stream.queue.empty()) return;
  set_memory_accessible(true);
  int outer_device = std::exchange(running_device, stream.device);
  while (!done && !stream.queue.empty()) {
    std::function<void()> work = std::move(stream.queue.front());
    stream.queue.pop_front();
    if (get_sticky_error(stream.device) == cudaSuccess) work();
  }
  running_device = outer_device;
  set_memory_accessible(false);
}

}  // namespace

// Never destroyed, since handles may be freed while the process exits.
std::deque<EmulatedStream> &get_all_streams() {
  static auto *streams = new std::deque<EmulatedStream>;
  return *streams;
}

EmulatedStream &resolve_stream(cudaStream_t stream) {
  static EmulatedStream *legacy_streams[kMaxDeviceCount];
  static thread_local EmulatedStream *per_thread_streams[kMaxDeviceCount];
  if (!stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    EmulatedStream **streams = stream == cudaStreamPerThread ? per_thread_streams : legacy_streams;
    if (!streams[get_current_device()]) streams[get_current_device()] = create_stream(true);
    return *streams[get_current_device()];
  }
  if (stream->is_destroyed) abort_with_message("a stream was used after cudaStreamDestroy");
  return *stream;
}

int get_running_device() { return running_device; }

void run_device_work() {
  for (EmulatedStream &stream : get_all_streams()) {
    if (stream.device == get_current_device()) run_until(stream, false);
  }
}

cudaError_t enqueue(cudaStream_t handle, std::function<void()> work) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  RETURN_IF_ERROR(check_legacy_stream_use(handle));
  EmulatedStream &stream = resolve_stream(handle);
  if (stream.capture) {
    if (stream.capture->is_invalidated) return cudaErrorStreamCaptureInvalidated;
    stream.capture->graph.nodes.push_back(std::move(work));
  } else {
    stream.queue.push_back(std::move(work));
    if (stream.queue.size() > kMaxQueueLength) run_until(stream, false);
  }
  return cudaSuccess;
}

cudaError_t set_max_shared_bytes(const void *kernel, size_t bytes) {
  LockGuard guard(get_global_mutex());
  get_shared_limits()[kernel] = bytes;
  return bytes <= kMaxSharedBytes ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t launch_kernel(const cudaLaunchConfig_t &config, const void *kernel,
                          const std::function<void()> &thread) {
  LockGuard guard(get_global_mutex());
  dim3 grid = config.gridDim, block = config.blockDim;
  if (!grid.x || grid.x > INT32_MAX || !grid.y || grid.y > 65535 || !block.x || block.x > 1024 ||
      config.dynamicSmemBytes > std::max(kDefaultMaxSharedBytes, get_shared_limits()[kernel])) {
    return cudaErrorInvalidValue;
  }
  int device = get_current_device();
  if (resolve_stream(config.stream).device != device) return cudaErrorInvalidResourceHandle;
  if (!is_device_supported(device)) return cudaErrorNoKernelImageForDevice;
  return enqueue(config.stream, [=] { run_grid(config, thread); });
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  *stream = create_stream(flags != cudaStreamNonBlocking);
  return cudaSuccess;
}

// Does not wait: the stream's work stays queued.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  LockGuard guard(get_global_mutex());
  resolve_stream(stream).is_destroyed = true;
  return initialize_runtime();
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  LockGuard guard(get_global_mutex());
  add_call_count(&CallCounts::wait_count);
  RETURN_IF_ERROR(initialize_runtime());
  EmulatedStream &stream = resolve_stream(handle);
  if (stream.capture) return invalidate_capture(*stream.capture, cudaErrorStreamCaptureUnsupported);
  RETURN_IF_ERROR(check_legacy_stream_use(handle));
  RETURN_IF_ERROR(check_unsafe_call());
  run_until(stream, false);
  return get_sticky_error(stream.device);
}

// Conflicts with any capture on the device, whatever the capture modes.
cudaError_t cudaDeviceSynchronize() {
  LockGuard guard(get_global_mutex());
  add_call_count(&CallCounts::wait_count);
  RETURN_IF_ERROR(initialize_runtime());
  for (EmulatedStream &stream : get_all_streams()) {
    if (stream.capture && stream.device == get_current_device()) {
      return invalidate_capture(*stream.capture, cudaErrorStreamCaptureUnsupported);
    }
  }
  run_device_work();
  return get_sticky_error(get_current_device());
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  RETURN_IF_ERROR(initialize_runtime());
  *event = new EmulatedEvent;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return initialize_runtime();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  LockGuard guard(get_global_mutex());
  EmulatedStream &stream = resolve_stream(handle);
  *event = {&stream, std::make_shared<bool>(false), stream.capture};
  return enqueue(handle, [is_complete = event->is_complete] { *is_complete = true; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  LockGuard guard(get_global_mutex());
  add_call_count(&CallCounts::wait_count);
  RETURN_IF_ERROR(initialize_runtime());
  if (event->capture) return invalidate_capture(*event->capture, cudaErrorStreamCaptureUnsupported);
  RETURN_IF_ERROR(check_unsafe_call());
  if (event->stream) run_until(*event->stream, *event->is_complete);
  return get_sticky_error(get_current_device());
}

// A stream that waits for a captured event joins that capture. A graph runs its nodes in the order
// of their capture, which satisfies every dependency.
cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  EmulatedStream &stream = resolve_stream(handle);
  if (!event->stream) return cudaSuccess;
  if (stream.capture && stream.capture != event->capture) {
    return invalidate_capture(*stream.capture, event->capture ? cudaErrorStreamCaptureMerge
                                                              : cudaErrorStreamCaptureIsolation);
  }
  if (event->capture) {
    stream.capture = event->capture;
    return cudaSuccess;
  }
  return enqueue(handle, [record = *event] { run_until(*record.stream, *record.is_complete); });
}
