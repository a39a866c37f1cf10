// The order of a context's work among streams, threads and graph captures.
#include "kernels/cuda/cuda.cuh"

namespace ch {
namespace {

// Capture IDs for a stream that is not captured, and for one that a capture makes unusable.
constexpr uint64_t kNoCapture = 0, kUnusableCapture = UINT64_MAX;

uint64_t get_capture_id(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaError_t result = cudaStreamGetCaptureInfo(stream, &status, &id);
  if (!test_result(result)) {
    return result == cudaErrorStreamCaptureImplicit ? kUnusableCapture : kNoCapture;
  }
  if (status == cudaStreamCaptureStatusNone) return kNoCapture;
  return status == cudaStreamCaptureStatusActive ? id + 1 : kUnusableCapture;
}

// The legacy default stream has two handles.
cudaStream_t normalize_stream(void *stream) {
  return stream ? (cudaStream_t)stream : cudaStreamLegacy;
}

}  // namespace

bool is_blocked_by_capture(const cuhash_context *context) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaError_t result = cudaStreamIsCapturing(get_stream(context), &status);
  return test_result(result) ? status != cudaStreamCaptureStatusNone
                             : result == cudaErrorStreamCaptureImplicit;
}

bool is_capturing(const cuhash_context *context) {
  if (normalize_stream(context->stream) == cudaStreamLegacy) return false;
  DeviceGuard guard(context);
  return is_blocked_by_capture(context);
}

// A graph cannot depend on work outside it, so during a capture the host waits for that work.
void OrderedStream::wait_for_last_work() {
  Device &device = get_device_state(context_);
  pthread_mutex_lock(&device.order_lock);
  is_locked_ = !is_blocked_by_capture(context_);
  if (is_locked_) {
    test_result(cudaStreamWaitEvent(cudaStreamPerThread, device.last_work, 0));
  } else {
    test_result(cudaEventSynchronize(device.last_work));
    pthread_mutex_unlock(&device.order_lock);
  }
}

void OrderedStream::record_last_work() {
  Device &device = get_device_state(context_);
  test_result(cudaEventRecord(device.last_work, cudaStreamPerThread));
  pthread_mutex_unlock(&device.order_lock);
}

// No event can mark the work that a captured stream had queued before its capture began.
void join_thread_streams(const cuhash_context *context) {
  if (get_stream(context) != cudaStreamPerThread) return;
  DeviceGuard guard(context);
  if (is_blocked_by_capture(context)) {
    synchronize_device(context);
  } else {
    OrderedStream empty_operation(context);
  }
}

cudaError_t synchronize_stream(const cuhash_context *context) {
  join_thread_streams(context);
  return cudaStreamSynchronize(get_stream(context));
}

void wait(ch_call *call) {
  if (ch_check_not_capturing(call, "wait for the GPU")) {
    check_result(call, synchronize_stream(call->context));
  }
}

// An event orders two streams only if neither is captured, or both belong to one capture. Work
// outside a capture is then ordered by waiting for it.
void order(ch_call *call, void *earlier_stream, void *later_stream) {
  cudaStream_t earlier = normalize_stream(earlier_stream), later = normalize_stream(later_stream);
  join_thread_streams(call->context);
  if (earlier == later) return;
  uint64_t earlier_capture = get_capture_id(earlier), later_capture = get_capture_id(later);
  if (earlier_capture != kNoCapture || later_capture != kNoCapture) {
    synchronize_device(call->context);
  }
  if (earlier_capture != later_capture || earlier_capture == kUnusableCapture) return;
  Lock lock(call->context->lock);
  cudaEvent_t event = get_device_state(call->context).order_event;
  if (check_result(call, cudaEventRecord(event, earlier))) {
    check_result(call, cudaStreamWaitEvent(later, event, 0));
  }
}

void check_fault(ch_call *call) {
  DeviceGuard guard(call->context);
  if (is_blocked_by_capture(call->context)) return;
  cudaError_t result = cudaStreamQuery(get_stream(call->context));
  if (!test_result(result) && result != cudaErrorNotReady) check_result(call, result);
}

void wait_for_consumer(const cuhash_context *context, void *stream) {
  cudaStream_t consumer = normalize_stream(stream);
  if (consumer == cudaStreamPerThread || consumer != normalize_stream(context->stream)) {
    synchronize_device(context);
  }
}

bool try_release(cuhash_storage *storage, void (*release)(cuhash_storage *storage)) {
  DeviceGuard guard(storage->context);
  if (is_blocked_by_capture(storage->context)) return false;
  release(storage);
  return true;
}

}  // namespace ch
