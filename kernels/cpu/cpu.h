// The parts of the CPU back end that do not depend on the instruction set.
#ifndef CUHASH_KERNELS_CPU_CPU_H
#define CUHASH_KERNELS_CPU_CPU_H

#include "kernels/runtime/call.h"
#include "kernels/runtime/parallel.h"

void ch_cpu_open(ch_call *call);
void ch_cpu_close(cuhash_context *context);
void *ch_cpu_allocate(cuhash_context *context, size_t *bytes);
void ch_cpu_release(cuhash_context *context, void *memory, size_t bytes);
size_t ch_cpu_get_cached_bytes(cuhash_context *context);
void ch_cpu_trim(cuhash_context *context);
void ch_cpu_copy(ch_call *call, void *destination, const void *source, size_t bytes,
                 ch_direction direction);
void ch_cpu_fill(ch_call *call, void *destination, int byte, size_t bytes);
void ch_cpu_exclusive_sum(ch_call *call, int64_t *values, int64_t count);
void ch_cpu_sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                       int key_bit_count);

#endif
