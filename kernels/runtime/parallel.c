// The calling thread offers tickets and starts on the loop at once. It waits only for workers that
// took a ticket in time, so sleeping workers cost a short loop one system call and no latency.
#include "kernels/runtime/parallel.h"

#include <signal.h>
#include <unistd.h>

#include "kernels/runtime/mutex.h"
#include "kernels/runtime/portable.h"

static constexpr uint32_t STOP_REQUESTED = UINT32_MAX;
static constexpr size_t STACK_BYTES = 1 << 20;

// About 0.2 ms, which spans the gaps between the loops of one operation.
static constexpr int SPIN_COUNT = 8192;

typedef struct parallel_loop {
  ch_task *task;
  const void *job;
  int64_t item_count, chunk_size, next_item;
} parallel_loop;

// A futex that is woken only if a thread sleeps on it. The padding keeps two in separate cache
// lines.
typedef struct counter {
  uint32_t value, sleeper_count;
  char padding[56];
} counter;

typedef struct ch_thread_pool {
  counter tickets;   // workers that may still join the loop; a ticket is the worker's index
  counter finished;  // workers that joined the loop and have left it
  parallel_loop *loop;
  ch_mutex mutex;  // held while a loop runs
  pid_t process;   // that started the workers
  int worker_count;
  pthread_t workers[CUHASH_MAX_THREADS - 1];
} thread_pool;

static void pause_processor() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elifdef __aarch64__
  __asm__ volatile("isb");
#endif
}

// Returns the counter's value once it differs from `old_value`.
static uint32_t wait_for_change(counter *self, uint32_t old_value) {
  for (int spin_count = 0;;) {
    uint32_t value = __atomic_load_n(&self->value, __ATOMIC_ACQUIRE);
    if (value != old_value) return value;
    if (spin_count++ < SPIN_COUNT) {
      pause_processor();
      continue;
    }
    __atomic_fetch_add(&self->sleeper_count, 1, __ATOMIC_SEQ_CST);
    ch_wait_on_futex(&self->value, old_value);
    __atomic_fetch_sub(&self->sleeper_count, 1, __ATOMIC_RELAXED);
    spin_count = 0;
  }
}

static void add_and_wake(counter *self, uint32_t increment, int thread_count) {
  __atomic_fetch_add(&self->value, increment, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&self->sleeper_count, __ATOMIC_SEQ_CST)) {
    ch_wake_futex(&self->value, thread_count);
  }
}

static void run_chunks(parallel_loop *loop, int worker) {
  for (;;) {
    int64_t begin = __atomic_fetch_add(&loop->next_item, loop->chunk_size, __ATOMIC_RELAXED);
    if (begin >= loop->item_count) return;
    loop->task(loop->job, begin, ch_min(begin + loop->chunk_size, loop->item_count), worker);
  }
}

static void *run_worker(void *argument) {
  thread_pool *pool = argument;
  for (uint32_t ticket; (ticket = wait_for_change(&pool->tickets, 0)) != STOP_REQUESTED;) {
    if (__atomic_compare_exchange_n(&pool->tickets.value, &ticket, ticket - 1, false,
                                    __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
      run_chunks(pool->loop, (int)ticket);
      add_and_wake(&pool->finished, 1, 1);
    }
  }
  return nullptr;
}

// A forked child inherits the pool without its threads.
static void reset_after_fork(thread_pool *pool) {
  pid_t process = getpid();
  if (pool->process == process) return;
  pool->process = process;
  pool->worker_count = 0;
  pool->tickets = pool->finished = (counter){};
}

// Workers block signals, so that the host's handlers run on the host's own threads.
static void start_workers(thread_pool *pool, int worker_count) {
  pthread_attr_t attributes;
  if (pool->worker_count >= worker_count || pthread_attr_init(&attributes) != 0) return;
  sigset_t blocked, previous;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  while (pool->worker_count < worker_count &&
         pthread_create(pool->workers + pool->worker_count, &attributes, run_worker, pool) == 0) {
    pool->worker_count++;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
}

void ch_parallel_for(const ch_call *call, int thread_count, int64_t item_count, int64_t chunk_size,
                     ch_task *task, const void *job) {
  if (thread_count <= 1 || item_count <= chunk_size) {
    task(job, 0, item_count, 0);
    return;
  }
  parallel_loop loop = {task, job, item_count, chunk_size};
  thread_pool *pool = call->context->host->thread_pool;
  if (!ch_try_lock_mutex(&pool->mutex)) {
    run_chunks(&loop, 0);
    return;
  }
  int requested = (int)ch_min(thread_count, ch_ceil_div(item_count, chunk_size)) - 1;
  reset_after_fork(pool);
  start_workers(pool, requested);
  uint32_t offered = (uint32_t)ch_min(requested, pool->worker_count);
  pool->loop = &loop;
  __atomic_store_n(&pool->finished.value, 0, __ATOMIC_RELAXED);
  add_and_wake(&pool->tickets, offered, (int)offered);
  run_chunks(&loop, 0);
  uint32_t joined = offered - __atomic_exchange_n(&pool->tickets.value, 0, __ATOMIC_RELAXED);
  for (uint32_t finished = 0; finished < joined;) {
    finished = wait_for_change(&pool->finished, finished);
  }
  ch_unlock_mutex(&pool->mutex);
}

void ch_create_thread_pool(ch_call *call) {
  call->context->thread_pool = ch_allocate_object(call, sizeof(thread_pool));
}

void ch_destroy_thread_pool(cuhash_context *context) {
  thread_pool *pool = context->thread_pool;
  if (!pool) return;
  reset_after_fork(pool);
  add_and_wake(&pool->tickets, STOP_REQUESTED, pool->worker_count);
  for (int i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i], nullptr);
  ch_free_object(context, pool, sizeof *pool);
}
