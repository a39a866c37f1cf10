// The CPU's radix sort, for a caller that is already inside a parallel loop.
#ifndef CUHASH_KERNELS_CPU_SORT_H
#define CUHASH_KERNELS_CPU_SORT_H

#include "kernels/runtime/backend.h"

// As ch_sort_pairs, on the calling thread. It overwrites both `input` and `temporary`, and returns
// the one that holds the result.
ch_sort_arrays ch_sort_pairs_serially(ch_sort_arrays input, ch_sort_arrays temporary, int64_t count,
                                      int key_bit_count);

#endif
