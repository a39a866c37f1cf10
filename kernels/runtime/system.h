// The CPUs and memory that this process may use, on its machine and in its cgroup.
#ifndef CUHASH_KERNELS_RUNTIME_SYSTEM_H
#define CUHASH_KERNELS_RUNTIME_SYSTEM_H

#include <stddef.h>

// OMP_NUM_THREADS if it is set. Otherwise the CPUs of the affinity mask, within the cgroup's quota.
int ch_get_default_thread_count();

typedef struct ch_memory_limit {
  size_t bytes;    // of memory and swap
  bool is_cgroup;  // the cgroup allows less than the machine has
} ch_memory_limit;

ch_memory_limit ch_get_memory_limit();

// The process's resident anonymous memory, or 0 without /proc.
size_t ch_get_resident_bytes();

#endif
