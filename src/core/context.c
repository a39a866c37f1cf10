// Devices and contexts.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/runtime/call.h"
#include "kernels/runtime/system.h"

int cuhash_gpu_count() {
  int usable_count = 0;
  for (int ordinal = ch_count_cuda_devices(); ordinal--;)
    usable_count += ch_is_cuda_device_usable(ordinal);
  return usable_count;
}

int cuhash_gpu_device(int index) {
  for (int ordinal = 0, count = ch_count_cuda_devices(); index >= 0 && ordinal < count; ordinal++) {
    if (ch_is_cuda_device_usable(ordinal) && index-- == 0) return CUHASH_CUDA(ordinal);
  }
  return CUHASH_CPU;
}

bool cuhash_device_parse(const char *name, int *device) {
  if (strcmp(name, "cpu") == 0) {
    *device = CUHASH_CPU;
    return true;
  }
  if (strcmp(name, "cuda") == 0) {
    int first_gpu = cuhash_gpu_device(0);
    *device = first_gpu == CUHASH_CPU ? CUHASH_CUDA(0) : first_gpu;
    return true;
  }
  if (strncmp(name, "cuda:", 5) != 0) return false;
  size_t digit_count = strspn(name + 5, "0123456789");
  if (digit_count < 1 || digit_count > 4 || name[5 + digit_count]) return false;
  *device = CUHASH_CUDA((int)strtol(name + 5, nullptr, 10));
  return true;
}

cuhash_label cuhash_device_name(int device) {
  cuhash_label name = {"cpu"};
  if (device != CUHASH_CPU) (void)snprintf(name.text, sizeof name.text, "cuda:%ld", device - 1L);
  return name;
}

static bool check_thread_count(ch_call *call, int threads) {
  return ch_require(call, threads >= 1 && threads <= CUHASH_MAX_THREADS,
                    "threads: 1 to %d expected, got %d", CUHASH_MAX_THREADS, threads);
}

// Takes over the reference to `host`, which is NULL for the CPU itself.
static cuhash_context *open_context(ch_call *call, const cuhash_context *prototype, int device,
                                    cuhash_context *host) {
  cuhash_context *context = ch_allocate_object(call, sizeof *context);
  if (!context) {
    ch_release_context(host);
    return nullptr;
  }
  *context = *prototype;
  context->backend = host ? ch_get_cuda_backend() : ch_get_cpu_backend();
  context->device = device;
  context->host = host ? host : context;
  pthread_mutex_init(&context->lock, nullptr);
  ch_call open_call = ch_begin_call(context, call->error);
  context->backend->open(&open_call);
  if (ch_run_step(call, ch_end_call(&open_call))) return context;
  ch_release_context(context);
  return nullptr;
}

cuhash_status cuhash_context_new(int device, const cuhash_context_options *options,
                                 cuhash_context **context, cuhash_error *error) {
  cuhash_context_options settings = {};
  if (options) {
    memcpy(&settings, options, options->size < sizeof settings ? options->size : sizeof settings);
  }
  cuhash_context prototype = {
      .threads = settings.threads ? settings.threads : ch_get_default_thread_count(),
      .stream = settings.stream,
      .allocator = settings.allocator,
      .limit = settings.memory_limit,
      .reference_count = 1};
  ch_call call = {.context = &prototype, .error = error};
  if (!ch_require(&call, context, "context must not be NULL")) {
    return call.status;
  }
  ch_require(&call, !options || options->size,
             "options: size must be sizeof(cuhash_context_options), got 0");
  ch_require(&call, !settings.allocator.allocate == !settings.allocator.release,
             "allocator: both allocate and release expected");
  check_thread_count(&call, prototype.threads);
  if (device != CUHASH_CPU && (device < 0 || device > ch_count_cuda_devices())) {
    ch_fail(&call, CUHASH_NO_DEVICE, "device %s is not available: %d usable GPUs were found",
            cuhash_device_name(device).text, cuhash_gpu_count());
  } else if (device != CUHASH_CPU && !ch_is_cuda_device_usable(device - CUHASH_CUDA(0))) {
    ch_fail(&call, CUHASH_NO_DEVICE,
            "device %s is not available: it needs compute capability 7.5 and memory pools",
            cuhash_device_name(device).text);
  }
  *context = open_context(&call, &prototype, CUHASH_CPU, nullptr);
  if (*context && device != CUHASH_CPU)
    *context = open_context(&call, &prototype, device, *context);
  return call.status;
}

void cuhash_context_free(cuhash_context *context) { ch_release_context(context); }

int cuhash_context_device(const cuhash_context *context) { return context->device; }

cuhash_label cuhash_context_hardware(const cuhash_context *context) {
  return context->backend->get_hardware(context);
}

int cuhash_threads(const cuhash_context *context) { return context->threads; }

cuhash_status cuhash_set_threads(cuhash_context *context, int threads, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (context && check_thread_count(&call, threads))
    context->threads = context->host->threads = threads;
  return ch_end_call(&call);
}

cuhash_status cuhash_set_stream(cuhash_context *context, void *stream, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (context && stream != context->stream) {
    if (context->backend->order) context->backend->order(&call, context->stream, stream);
    if (ch_is_ok(&call)) context->stream = stream;
    if (context->backend->join_thread_streams) context->backend->join_thread_streams(context);
  }
  return ch_end_call(&call);
}

void *cuhash_stream(const cuhash_context *context) { return context->stream; }

bool cuhash_is_capturing(cuhash_context *context) {
  return context->backend->is_capturing && context->backend->is_capturing(context);
}

cuhash_status cuhash_sync(cuhash_context *context, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_wait_for_device(&call);
  return ch_end_call(&call);
}

size_t cuhash_memory_used(const cuhash_context *context) {
  return __atomic_load_n(&context->used, __ATOMIC_RELAXED);
}

cuhash_memory cuhash_memory_usage(cuhash_context *context) {
  return (cuhash_memory){cuhash_memory_used(context), context->backend->get_cached_bytes(context),
                         __atomic_load_n(&context->peak, __ATOMIC_RELAXED)};
}

static void trim(cuhash_context *context) {
  ch_free_deferred(context);
  context->backend->trim(context);
  __atomic_store_n(&context->peak, cuhash_memory_used(context), __ATOMIC_RELAXED);
}

void cuhash_trim(cuhash_context *context) {
  trim(context);
  if (context->host != context) trim(context->host);
}
