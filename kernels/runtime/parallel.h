// Parallel loops on the host, run by a thread pool that each CPU context owns.
#ifndef CUHASH_KERNELS_RUNTIME_PARALLEL_H
#define CUHASH_KERNELS_RUNTIME_PARALLEL_H

#include "kernels/runtime/call.h"

// Handles the items from `begin` to `end`. No two concurrent calls have the same `worker`.
typedef void ch_task(const void *job, int64_t begin, int64_t end, int worker);

// Divides `item_count` items among up to `thread_count` workers, `chunk_size` at a time and in
// ascending order. With a `thread_count` of 1 a single call takes all items. Fewer workers take
// part if the system cannot start more, and only the calling thread if the pool is running another
// loop.
void ch_parallel_for(const ch_call *call, int thread_count, int64_t item_count, int64_t chunk_size,
                     ch_task *task, const void *job);

// Threads start when a loop first needs them, and end with the pool.
void ch_create_thread_pool(ch_call *call);
void ch_destroy_thread_pool(cuhash_context *context);

#endif
