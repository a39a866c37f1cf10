#include "src/support/ordered_loop.h"

#include "kernels/runtime/parallel.h"
#include "kernels/runtime/portable.h"

enum { MIN_KEYS_PER_THREAD = 1 << 16 };

typedef struct ordered_loop {
  ch_call *call;
  ch_ordered_tasks tasks;
  int64_t next_index, end, commit_index;
  bool has_failed;
  pthread_mutex_t mutex;  // protects `call` and `commit_index`
  pthread_cond_t committed;
} ordered_loop;

// A custom allocator must be called only from the host application's threads.
int ch_choose_ordered_thread_count(const ch_call *call, int64_t key_count, int max_thread_count) {
  if (call->context->allocator.allocate) return 1;
  return (int)ch_min(ch_choose_thread_count(call, key_count, MIN_KEYS_PER_THREAD),
                     max_thread_count);
}

static void run_task(ordered_loop *loop, int64_t index) {
  cuhash_error error;
  ch_call task_call = ch_begin_call(loop->call->context, &error);
  const void *prepared = loop->tasks.prepare(&task_call, loop->tasks.job, index);
  pthread_mutex_lock(&loop->mutex);
  while (loop->commit_index != index) pthread_cond_wait(&loop->committed, &loop->mutex);
  if (!ch_is_ok(&task_call)) ch_fail(loop->call, task_call.status, "%s", error.message);
  if (ch_is_ok(loop->call)) loop->tasks.commit(loop->call, loop->tasks.job, index, prepared);
  __atomic_store_n(&loop->has_failed, !ch_is_ok(loop->call), __ATOMIC_RELAXED);
  loop->commit_index++;
  pthread_cond_broadcast(&loop->committed);
  pthread_mutex_unlock(&loop->mutex);
  ch_end_call(&task_call);
}

// Tasks start in index order, so waiting for earlier ones cannot deadlock at any thread count.
static void run_worker(const void *argument, int64_t, int64_t, int) {
  ordered_loop *loop = (ordered_loop *)argument;

  while (!__atomic_load_n(&loop->has_failed, __ATOMIC_RELAXED)) {
    int64_t index = __atomic_fetch_add(&loop->next_index, 1, __ATOMIC_RELAXED);
    if (index >= loop->end) return;
    run_task(loop, index);
  }
}

void ch_run_ordered_tasks(ch_call *call, int thread_count, int64_t begin, int64_t end,
                          ch_ordered_tasks tasks) {
  ordered_loop loop = {call,
                       tasks,
                       .next_index = begin,
                       .end = end,
                       .commit_index = begin,
                       .has_failed = !ch_is_ok(call),
                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                       .committed = PTHREAD_COND_INITIALIZER};
  thread_count = (int)ch_min(thread_count, end - begin);
  ch_parallel_for(call, thread_count, thread_count, 1, run_worker, &loop);
  pthread_cond_destroy(&loop.committed);
  pthread_mutex_destroy(&loop.mutex);
}
