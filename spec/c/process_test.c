// The library in a process that forks, or that cannot start the requested threads.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum {
  KEY_COUNT = 1 << 21,
  TILED_KEY_COUNT = 100000,
  FORK_COUNT = 40,
  TIMEOUT_SECONDS = 30,
  NOBODY_UID = 65534
};

static int32_t keys[KEY_COUNT];

static void check_in_child(void (*check)(void *), void *argument) {
  pid_t child = fork();
  if (child == 0) {
    alarm(TIMEOUT_SECONDS);
    check(argument);
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void check_rows_with_64_threads(void) {
  cuhash_context *context = create_context(CUHASH_CPU);
  cuhash_array coords = make_host_vector(keys, KEY_COUNT), rows = {0};
  cuhash_table *table = NULL;
  cuhash_number sum;
  CHECK_OK(cuhash_set_threads(context, 64, &error));
  CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  CHECK_OK(cuhash_query(table, &coords, 1, &rows, &error));
  CHECK_OK(cuhash_sum(context, &rows, &sum, &error));
  CHECK(sum.integer == (int64_t)KEY_COUNT * (KEY_COUNT + 1) / 2);
  cuhash_release(&rows);
  cuhash_table_free(table);
  cuhash_context_free(context);
}

static void *return_argument(void *argument) { return argument; }

// RLIMIT_NPROC does not apply to root.
static void check_without_new_threads(void *unused) {
  (void)unused;
  pthread_t thread;
  CHECK(getuid() != 0 || setuid(NOBODY_UID) == 0);
  CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
  CHECK(pthread_create(&thread, NULL, return_argument, NULL) != 0);
  check_rows_with_64_threads();
}

static void check_in_small_address_space(void *unused) {
  (void)unused;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){400000 << 10, 400000 << 10}) == 0);
  check_rows_with_64_threads();
}

typedef struct shared_state {
  cuhash_context *context;
  cuhash_tiled *tiled;
  bool should_stop;
} shared_state;

// Takes the allocator's mutex and the thread pool's.
static void check_copy(void *argument) {
  shared_state *state = argument;
  cuhash_array source = make_host_vector(keys, KEY_COUNT / 2), copy = {0};
  CHECK_OK(cuhash_copy(state->context, &source, &copy, &error));
  CHECK(memcmp(copy.data, keys, cuhash_bytes(&copy)) == 0);
  cuhash_release(&copy);
}

static void *allocate_until_stopped(void *argument) {
  shared_state *state = argument;
  while (!__atomic_load_n(&state->should_stop, __ATOMIC_RELAXED)) {
    for (int i = 0; i < 20; i++) {
      cuhash_array array = make_host_vector(NULL, 1 << 18);
      CHECK_OK(cuhash_allocate(state->context, &array, &error));
      cuhash_release(&array);
      cuhash_trim(state->context);
    }
    check_copy(state);
  }
  return NULL;
}

static void check_tiled_query(void *argument) {
  shared_state *state = argument;
  cuhash_array coords = make_host_vector(keys, TILED_KEY_COUNT), rows = {0};
  CHECK_OK(cuhash_tiled_query(state->tiled, &coords, 0, &rows, &error));
  for (int64_t i = 0; i < TILED_KEY_COUNT; i++) CHECK(((int64_t *)rows.data)[i] == i);
  cuhash_release(&rows);
}

static void *query_until_stopped(void *argument) {
  shared_state *state = argument;
  while (!__atomic_load_n(&state->should_stop, __ATOMIC_RELAXED)) check_tiled_query(state);
  return NULL;
}

// Forks repeatedly while `background_work` runs on another thread, and runs `check` in each child.
static void check_forks(shared_state *state, void *(*background_work)(void *),
                        void (*check)(void *)) {
  pthread_t thread;
  state->should_stop = false;
  CHECK(pthread_create(&thread, NULL, background_work, state) == 0);
  for (int i = 0; i < FORK_COUNT; i++) check_in_child(check, state);
  __atomic_store_n(&state->should_stop, true, __ATOMIC_RELAXED);
  CHECK(pthread_join(thread, NULL) == 0);
}

// With a budget of one byte, every query loads and evicts tiles.
static cuhash_tiled *create_tiled_table(cuhash_context *context) {
  char path[] = "/tmp/cuhash-XXXXXX";
  cuhash_array coords = make_host_vector(keys, TILED_KEY_COUNT);
  cuhash_tiled_writer *writer = NULL;
  cuhash_tiled *tiled = NULL;
  CHECK(close(mkstemp(path)) == 0);
  CHECK_OK(cuhash_tiled_create(context, path, false, 4 << 20, &writer, &error));
  CHECK_OK(cuhash_tiled_append(writer, &coords, &error));
  CHECK_OK(cuhash_tiled_finish(writer, NULL, NULL, &error));
  cuhash_tiled_writer_free(writer);
  CHECK_OK(cuhash_tiled_open(context, path, 1, &tiled, &error));
  CHECK(unlink(path) == 0);
  return tiled;
}

int main(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  const bool is_sanitized = true;
#else
  const bool is_sanitized = false;
#endif
  // A sanitizer reserves terabytes, and its allocator's locks do not survive a fork.
  if (is_sanitized) return EXIT_SKIPPED;
  for (int i = 0; i < KEY_COUNT; i++) keys[i] = 3 * i;
  check_in_child(check_without_new_threads, NULL);
  check_in_child(check_in_small_address_space, NULL);
  shared_state state = {create_context(CUHASH_CPU), NULL, false};
  CHECK_OK(cuhash_set_threads(state.context, 2, &error));
  check_forks(&state, allocate_until_stopped, check_copy);
  state.tiled = create_tiled_table(state.context);
  check_forks(&state, query_until_stopped, check_tiled_query);
  cuhash_tiled_free(state.tiled);
  cuhash_context_free(state.context);
  return 0;
}
