// Stream capture, the calls that invalidate it, and graphs.
#include "emulator.h"

namespace emulator {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
unsigned long long capture_count = 0;
int active_capture_count = 0;

bool prohibits_unsafe_calls(const EmulatedCapture &capture) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != cudaStreamCaptureModeRelaxed;
  }
  return thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal;
}

// The capture on which `handle` would depend implicitly, or null.
EmulatedCapture *find_implicit_capture(cudaStream_t handle) {
  if (!active_capture_count || (handle && handle != cudaStreamLegacy)) return nullptr;
  for (EmulatedStream &stream : get_all_streams()) {
    if (stream.capture && stream.is_blocking && stream.device == get_current_device()) {
      return stream.capture.get();
    }
  }
  return nullptr;
}

}  // namespace

cudaError_t invalidate_capture(EmulatedCapture &capture, cudaError_t error) {
  capture.is_invalidated = true;
  return error;
}

cudaError_t check_unsafe_call() {
  cudaError_t result = cudaSuccess;
  if (!active_capture_count) return result;
  for (EmulatedStream &stream : get_all_streams()) {
    if (stream.capture && prohibits_unsafe_calls(*stream.capture)) {
      result = invalidate_capture(*stream.capture, cudaErrorStreamCaptureUnsupported);
    }
  }
  return result;
}

cudaError_t check_legacy_stream_use(cudaStream_t stream) {
  EmulatedCapture *capture = find_implicit_capture(stream);
  return capture ? invalidate_capture(*capture, cudaErrorStreamCaptureImplicit) : cudaSuccess;
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status,
                                     unsigned long long *id) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  if (find_implicit_capture(stream)) return cudaErrorStreamCaptureImplicit;
  const EmulatedCapture *capture = resolve_stream(stream).capture.get();
  *status = !capture                  ? cudaStreamCaptureStatusNone
            : capture->is_invalidated ? cudaStreamCaptureStatusInvalidated
                                      : cudaStreamCaptureStatusActive;
  if (capture && id) *id = capture->id;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  if (!stream || stream == cudaStreamLegacy) return cudaErrorStreamCaptureUnsupported;
  resolve_stream(stream).capture = std::make_shared<EmulatedCapture>(
      EmulatedCapture{{}, mode, std::this_thread::get_id(), ++capture_count});
  active_capture_count++;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t *graph) {
  LockGuard guard(get_global_mutex());
  std::shared_ptr<EmulatedCapture> capture = resolve_stream(handle).capture;
  if (!capture) return cudaErrorInvalidValue;
  for (EmulatedStream &stream : get_all_streams()) {
    if (stream.capture == capture) stream.capture = nullptr;
  }
  active_capture_count--;
  *graph = capture->is_invalidated ? nullptr : new EmulatedGraph(std::move(capture->graph));
  return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long) {
  *executable = new EmulatedGraph(*graph);
  return cudaSuccess;
}

// A graph cannot be launched again while the allocations of its last launch are live.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  if (std::exchange(graph->was_launched, true) && graph->unfreed_allocation_count > 0) {
    return cudaErrorInvalidValue;
  }
  for (const auto &node : graph->nodes) RETURN_IF_ERROR(enqueue(stream, node));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
