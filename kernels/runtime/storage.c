// Reference counting for storages and contexts, and memory accounting.
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/runtime/call.h"

// More than any machine has, and far enough below 2^63 for sizes to be rounded and added.
static constexpr size_t MAX_ALLOCATION_BYTES = (size_t)1 << 47;

cuhash_context *ch_retain_context(cuhash_context *context) {
  __atomic_fetch_add(&context->reference_count, 1, __ATOMIC_RELAXED);
  return context;
}

void ch_release_context(cuhash_context *context) {
  while (context && __atomic_sub_fetch(&context->reference_count, 1, __ATOMIC_ACQ_REL) == 0) {
    cuhash_context *host = context->host == context ? nullptr : context->host;
    context->backend->close(context);
    pthread_mutex_destroy(&context->lock);
    ch_free_object(context, context, sizeof *context);
    context = host;
  }
}

void *ch_allocate_object(ch_call *call, size_t bytes) {
  if (!ch_is_ok(call)) return nullptr;
  const cuhash_allocator *allocator = &call->context->allocator;
  void *memory = allocator->allocate
                     ? allocator->allocate(allocator->user, CUHASH_CPU, bytes, nullptr)
                     : malloc(bytes);
  if (memory) return memset(memory, 0, bytes);
  ch_fail(call, CUHASH_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes on cpu", bytes);
  return nullptr;
}

void ch_free_object(const cuhash_context *context, void *memory, size_t bytes) {
  if (!memory) return;
  if (context->allocator.release) {
    context->allocator.release(context->allocator.user, CUHASH_CPU, memory, bytes, nullptr);
  } else {
    free(memory);
  }
}

static void update_peak(cuhash_context *context, size_t used) {
  size_t peak = __atomic_load_n(&context->peak, __ATOMIC_RELAXED);
  while (used > peak && !__atomic_compare_exchange_n(&context->peak, &peak, used, true,
                                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

static void join_thread_streams(const cuhash_context *context) {
  if (context->backend->join_thread_streams) context->backend->join_thread_streams(context);
}

// `used` is increased before the allocation, so that concurrent threads cannot exceed `limit`.
static void *allocate_memory(cuhash_context *context, size_t *bytes) {
  const cuhash_allocator *allocator = &context->allocator;
  size_t requested_bytes = *bytes,
         used = __atomic_add_fetch(&context->used, requested_bytes, __ATOMIC_RELAXED);
  void *memory = nullptr;
  if (!context->limit || used <= context->limit) {
    memory = allocator->allocate ? allocator->allocate(allocator->user, context->device,
                                                       requested_bytes, context->stream)
                                 : context->backend->allocate(context, bytes);
  }
  if (memory) {
    update_peak(context, used);
    if (allocator->allocate) join_thread_streams(context);
  } else {
    __atomic_fetch_sub(&context->used, requested_bytes, __ATOMIC_RELAXED);
  }
  return memory;
}

static void release_memory(const cuhash_storage *storage) {
  cuhash_context *context = storage->context;
  const cuhash_allocator *allocator = &context->allocator;
  __atomic_fetch_sub(&context->used, storage->bytes, __ATOMIC_RELAXED);
  if (allocator->release) {
    allocator->release(allocator->user, context->device, storage->data, storage->bytes,
                       context->stream);
  } else {
    context->backend->release(context, storage->data, storage->capacity);
  }
}

static cuhash_storage *create_empty_storage(ch_call *call, cuhash_context *context) {
  cuhash_storage *storage = ch_allocate_object(call, sizeof *storage);
  if (storage)
    *storage = (cuhash_storage){.context = ch_retain_context(context), .reference_count = 1};
  return storage;
}

cuhash_storage *ch_create_storage(ch_call *call, cuhash_context *context, int64_t count,
                                  size_t size) {
  if (!ch_is_ok(call)) return nullptr;
  // Memory that is allocated during a capture would belong to the graph.
  bool is_on_gpu = context->device != CUHASH_CPU;
  if (is_on_gpu &&
      !ch_check_not_capturing(call, "allocate GPU memory for a result or a temporary")) {
    return nullptr;
  }
  cuhash_storage *storage = create_empty_storage(call, context);
  if (!storage) return nullptr;
  size_t bytes = 0;
  if (!ckd_mul(&bytes, count, size) && bytes <= MAX_ALLOCATION_BYTES) {
    storage->bytes = storage->capacity = bytes ? bytes : 1;
    storage->data = allocate_memory(context, &storage->capacity);
  }
  if (storage->data) return storage;
  ch_release_storage(storage);
  if (is_on_gpu) context->backend->check_fault(call);
  ch_fail(call, CUHASH_OUT_OF_MEMORY, "out of memory: cannot allocate %.0f bytes on %s",
          (double)count * (double)size, is_on_gpu ? "the GPU" : "cpu");
  return nullptr;
}

cuhash_storage *ch_create_borrowed_storage(ch_call *call, void (*release)(void *user), void *user) {
  cuhash_storage *storage = create_empty_storage(call, call->context);
  if (storage) {
    storage->release = release;
    storage->user = user;
  }
  return storage;
}

cuhash_storage *ch_retain_storage(cuhash_storage *storage) {
  if (storage) __atomic_fetch_add(&storage->reference_count, 1, __ATOMIC_RELAXED);
  return storage;
}

static void free_storage(cuhash_storage *storage) {
  if (storage->data) release_memory(storage);
  if (storage->release) {
    // The owner may reuse the memory immediately, so queued work must have completed.
    ch_wait_for_device(&(ch_call){.context = storage->context});
    storage->release(storage->user);
  }
  ch_free_object(storage->context, storage, sizeof *storage);
}

// A host's callback may use the stream, and borrowed memory needs a wait, so neither can be
// released during its capture. A deferred storage holds no reference to its context, which frees it
// on closing.
static void free_or_defer(cuhash_storage *storage) {
  cuhash_context *context = storage->context;
  bool calls_host = storage->release || (storage->data && context->allocator.release);
  if (!calls_host || !context->backend->try_release) {
    free_storage(storage);
  } else if (!context->backend->try_release(storage, free_storage)) {
    storage->older = __atomic_load_n(&context->deferred, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&context->deferred, &storage->older, storage, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
  }
}

void ch_free_deferred(cuhash_context *context) {
  if (context->backend->is_capturing && context->backend->is_capturing(context)) return;
  cuhash_storage *next = __atomic_exchange_n(&context->deferred, nullptr, __ATOMIC_ACQUIRE);
  while (next) {
    cuhash_storage *storage = next;
    next = storage->older;
    free_or_defer(storage);
  }
}

void ch_release_storage(cuhash_storage *storage) {
  if (!storage || __atomic_sub_fetch(&storage->reference_count, 1, __ATOMIC_ACQ_REL) > 0) return;
  cuhash_context *context = storage->context;
  join_thread_streams(context);
  free_or_defer(storage);
  ch_release_context(context);
}

void *ch_adopt_storage(ch_call *call, cuhash_storage *storage) {
  if (!storage) return nullptr;
  storage->older = call->scratch;
  call->scratch = storage;
  return storage->data;
}

void *ch_allocate_scratch(ch_call *call, int64_t count, size_t size) {
  return ch_adopt_storage(call, ch_create_storage(call, call->context, count, size));
}

void *ch_allocate_host_scratch(ch_call *call, int64_t count, size_t size) {
  if (!ch_is_ok(call)) return nullptr;
  return ch_adopt_storage(call, ch_create_storage(call, call->context->host, count, size));
}

void ch_rewind_scratch(ch_call *call, const cuhash_storage *mark) {
  while (call->scratch != mark) {
    cuhash_storage *newest = call->scratch;
    call->scratch = newest->older;
    ch_release_storage(newest);
  }
}
