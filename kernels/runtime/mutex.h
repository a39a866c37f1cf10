// A mutex that a forked child can acquire even if another thread of its parent held it.
#ifndef CUHASH_KERNELS_RUNTIME_MUTEX_H
#define CUHASH_KERNELS_RUNTIME_MUTEX_H

#include <stdint.h>

// Zero is unlocked. It needs no destruction.
typedef struct ch_mutex {
  uint32_t state;  // the holder's process ID, and a flag for waiters
} ch_mutex;

// Always acquires the mutex. Returns false if it was held at a fork, in which case the data that it
// protects may be partly updated.
[[nodiscard]] bool ch_lock_mutex(ch_mutex *mutex);

// Acquires the mutex unless a thread of this process holds it.
[[nodiscard]] bool ch_try_lock_mutex(ch_mutex *mutex);

void ch_unlock_mutex(ch_mutex *mutex);

// Sleeps if `*word` equals `expected`, until a wake-up, which may be spurious.
void ch_wait_on_futex(uint32_t *word, uint32_t expected);
void ch_wake_futex(uint32_t *word, int thread_count);

#endif
