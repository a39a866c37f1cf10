// What a device provides: memory, stream order and parallel primitives.
#ifndef CUHASH_KERNELS_RUNTIME_BACKEND_H
#define CUHASH_KERNELS_RUNTIME_BACKEND_H

#include "cuhash.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ch_call ch_call;

// The compilations of a kernel; see target.h.
typedef enum ch_target {
  CH_TARGET_BASELINE,
  CH_TARGET_AVX2,
  CH_TARGET_AVX512,
  CH_TARGET_CUDA
} ch_target;

typedef enum ch_direction { CH_UPLOAD, CH_DOWNLOAD, CH_ON_DEVICE } ch_direction;

typedef struct ch_sort_arrays {
  uint32_t *keys, *values;
} ch_sort_arrays;

// Functions that take a call report failure through it, and are never called with a size of zero.
typedef struct ch_backend {
  ch_target target;
  void (*open)(ch_call *call);
  void (*close)(cuhash_context *context);  // also after an `open` that failed
  cuhash_label (*get_hardware)(const cuhash_context *context);

  // `allocate` may round `bytes` up, and returns NULL when memory is exhausted.
  void *(*allocate)(cuhash_context *context, size_t *bytes);
  void (*release)(cuhash_context *context, void *memory, size_t bytes);
  size_t (*get_cached_bytes)(cuhash_context *context);
  void (*trim)(cuhash_context *context);
  void (*copy)(ch_call *call, void *destination, const void *source, size_t bytes,
               ch_direction direction);
  void (*fill)(ch_call *call, void *destination, int byte, size_t bytes);

  // NULL on a device that does not queue its work. `enter` returns what `leave` restores.
  int (*enter)(const cuhash_context *context);
  void (*leave)(const cuhash_context *context, int saved_thread_state);
  void (*wait)(ch_call *call);
  void (*order)(ch_call *call, void *earlier_stream, void *later_stream);
  bool (*is_capturing)(const cuhash_context *context);
  // Fails the call if earlier work has faulted.
  void (*check_fault)(ch_call *call);
  // For cudaStreamPerThread, orders the calling thread's stream after the context's earlier work,
  // and the context's later work after that stream.
  void (*join_thread_streams)(const cuhash_context *context);
  // Makes the context's later work follow `stream`, without using that handle, which may be stale.
  void (*wait_for_consumer)(const cuhash_context *context, void *stream);
  // Calls `release(storage)` so that it cannot invalidate the capture of another stream. Returns
  // false instead while a capture makes the context's own stream unusable.
  bool (*try_release)(cuhash_storage *storage, void (*release)(cuhash_storage *storage));

  int items_per_block;  // the items that one CPU run or one GPU block handles
  void (*exclusive_sum)(ch_call *call, int64_t *values, int64_t count);
  void (*sort_pairs)(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                     int key_bit_count);
} ch_backend;

// The back end for the widest vectors that this processor has.
const ch_backend *ch_get_cpu_backend();

const ch_backend *ch_get_cuda_backend();
int ch_count_cuda_devices();  // usable or not
bool ch_is_cuda_device_usable(int ordinal);

#ifdef __cplusplus
}
#endif

#endif
