// A call is the scope of one public function: its first failure, and the memory that ends with it.
// After a failure every function that takes the call does nothing and returns NULL, false or zero,
// so a sequence of steps needs a check only before host code uses a result.
#ifndef CUHASH_KERNELS_RUNTIME_CALL_H
#define CUHASH_KERNELS_RUNTIME_CALL_H

#include <pthread.h>

#include "kernels/runtime/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

struct cuhash_context {
  const ch_backend *backend;
  void *state;           // the back end's
  cuhash_context *host;  // for host memory and host loops: itself on the CPU
  int device, threads;
  void *stream;
  cuhash_allocator allocator;
  pthread_mutex_t lock;  // over the back end's cache
  size_t limit, used, peak, reference_count;
  cuhash_storage *deferred;            // released during a graph capture, and still to be freed
  struct ch_thread_pool *thread_pool;  // of a CPU context
};

struct cuhash_storage {
  cuhash_context *context;
  void *data;              // NULL when borrowed
  size_t bytes, capacity;  // as requested, and as allocated
  size_t reference_count;
  void (*release)(void *user);
  void *user;
  cuhash_storage *older;  // in its call's `scratch` list, or its context's `deferred`
  bool is_read_only;      // as the owner of borrowed memory requires
};

enum { CH_MAX_RESULTS = 8 };

struct ch_call {
  cuhash_context *context;
  cuhash_error *error;
  cuhash_status status;
  cuhash_storage *scratch;
  cuhash_array *results[CH_MAX_RESULTS];
  int result_count, saved_thread_state;
};

// Fails at once if `context` is NULL, as it is for a NULL handle.
ch_call ch_begin_call(cuhash_context *context, cuhash_error *error);
cuhash_status ch_end_call(ch_call *call);

static inline bool ch_is_ok(const ch_call *call) { return call->status == CUHASH_OK; }

__attribute__((format(printf, 3, 4))) void ch_record_failure(ch_call *call, cuhash_status status,
                                                             const char *format, ...);

// Lets the value of each macro below be ignored without a warning.
static inline bool ch_make_discardable(bool value) { return value; }

// Fails the call. Its value is false.
#define ch_fail(call, status, ...) \
  ch_make_discardable((ch_record_failure(call, status, __VA_ARGS__), false))

// Fails the call with CUHASH_INVALID unless `condition` holds. Returns whether it has not failed.
#define ch_require(call, condition, ...) \
  ch_make_discardable(ch_is_ok(call) && ((condition) || ch_fail(call, CUHASH_INVALID, __VA_ARGS__)))

// Evaluates `function_call`, a public function with `call->error` as its error, unless the call has
// failed, and adopts its status.
#define ch_run_step(call, function_call) \
  ch_make_discardable(ch_is_ok(call) && ch_set_status(call, function_call))
static inline bool ch_set_status(ch_call *call, cuhash_status status) {
  call->status = status;
  return status == CUHASH_OK;
}

// Fails the call if its stream is being captured. `action` completes the message "cannot ...".
bool ch_check_not_capturing(ch_call *call, const char *action);

// Fails the call if the library must not write to `array`.
bool ch_check_writable(ch_call *call, const cuhash_array *array, const char *name);

// ---- Memory

cuhash_context *ch_retain_context(cuhash_context *context);
void ch_release_context(cuhash_context *context);

// A zeroed host structure, such as a handle.
void *ch_allocate_object(ch_call *call, size_t bytes);
void ch_free_object(const cuhash_context *context, void *memory, size_t bytes);

// Memory of `context`, which is the call's or its host, for `count` items. It outlives the call.
cuhash_storage *ch_create_storage(ch_call *call, cuhash_context *context, int64_t count,
                                  size_t size);
cuhash_storage *ch_create_borrowed_storage(ch_call *call, void (*release)(void *user), void *user);
cuhash_storage *ch_retain_storage(cuhash_storage *storage);
void ch_release_storage(cuhash_storage *storage);

// Frees the context's `deferred` storages, unless a capture still prevents it.
void ch_free_deferred(cuhash_context *context);

// Transfers a new storage's reference to the call, and returns its memory.
void *ch_adopt_storage(ch_call *call, cuhash_storage *storage);

// Memory until the call ends, on its device or on the host.
void *ch_allocate_scratch(ch_call *call, int64_t count, size_t size);
void *ch_allocate_host_scratch(ch_call *call, int64_t count, size_t size);

// Releases the scratch allocated since `call->scratch` was `mark`. It must include no result.
void ch_rewind_scratch(ch_call *call, const cuhash_storage *mark);

// ---- Work on the call's device

// Host memory is no longer accessed when this returns.
bool ch_copy_bytes(ch_call *call, void *destination, const void *source, size_t bytes,
                   ch_direction direction);

// Host memory as the device can read it: itself on the CPU, and otherwise a copy in scratch.
const void *ch_upload_bytes(ch_call *call, const void *source, size_t bytes);

void ch_fill_bytes(ch_call *call, void *destination, int byte, size_t bytes);
void ch_wait_for_device(ch_call *call);

// In place, without waiting for the device.
void ch_exclusive_sum(ch_call *call, int64_t *values, int64_t count);

// The middle step of count, scan and fill. Replaces `item_count` counts with their offsets, stores
// the total in one further entry, and waits for the device to return it.
int64_t ch_scan_counts(ch_call *call, int64_t *counts, int64_t item_count);

// A stable sort of up to INT32_MAX pairs by the low `key_bit_count` bits of their keys, 1 to 32.
// `values` is NULL in both to sort keys alone. It may overwrite `input`, which `output` must not
// overlap.
void ch_sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                   int key_bit_count);

// A device word in which kernels record the min index of an invalid item. Reading it waits for the
// device, and returns -1 if no item was invalid.
uint64_t *ch_create_error_index(ch_call *call);
int64_t ch_read_error_index(ch_call *call, const uint64_t *error_index);

// The number of threads that gives each at least `grain_size` items, from 1 to the context's limit.
int ch_choose_thread_count(const ch_call *call, int64_t item_count, int64_t grain_size);

#ifdef __cplusplus
}
#endif

#endif
