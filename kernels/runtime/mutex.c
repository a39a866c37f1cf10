#include "kernels/runtime/mutex.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static constexpr uint32_t HAS_WAITERS = 1U << 31;

static void call_futex(uint32_t *word, int operation, uint32_t value) {
  int saved_errno = errno;
  syscall(SYS_futex, word, operation, value, nullptr);
  errno = saved_errno;
}

void ch_wait_on_futex(uint32_t *word, uint32_t expected) {
  call_futex(word, FUTEX_WAIT_PRIVATE, expected);
}

void ch_wake_futex(uint32_t *word, int thread_count) {
  call_futex(word, FUTEX_WAKE_PRIVATE, (uint32_t)thread_count);
}

static bool replace_state(ch_mutex *mutex, uint32_t expected, uint32_t state) {
  return __atomic_compare_exchange_n(&mutex->state, &expected, state, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

bool ch_lock_mutex(ch_mutex *mutex) {
  uint32_t process = (uint32_t)getpid(), contended = process | HAS_WAITERS;
  if (replace_state(mutex, 0, process)) return true;
  for (;;) {
    uint32_t state = __atomic_load_n(&mutex->state, __ATOMIC_RELAXED);
    if (state != contended && !replace_state(mutex, state, contended)) continue;
    if ((state | HAS_WAITERS) != contended) return state == 0;
    ch_wait_on_futex(&mutex->state, contended);
  }
}

bool ch_try_lock_mutex(ch_mutex *mutex) {
  uint32_t process = (uint32_t)getpid(), state = __atomic_load_n(&mutex->state, __ATOMIC_RELAXED);
  return (state & ~HAS_WAITERS) != process && replace_state(mutex, state, process);
}

void ch_unlock_mutex(ch_mutex *mutex) {
  if (__atomic_exchange_n(&mutex->state, 0, __ATOMIC_RELEASE) & HAS_WAITERS) {
    ch_wake_futex(&mutex->state, 1);
  }
}
