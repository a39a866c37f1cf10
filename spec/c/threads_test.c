// Many threads on one table, Lua states on separate threads, the threads within a call, and a
// forked child.
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "cuhash_lua.h"

enum { THREAD_COUNT = 4, KEY_COUNT = 100000 };

static void run_on_threads(void *(*work)(void *), void *argument) {
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++)
    CHECK(pthread_create(threads + i, NULL, work, argument) == 0);
  for (int i = 0; i < THREAD_COUNT; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static int32_t keys[KEY_COUNT];

static void *query_all_keys(void *table) {
  cuhash_array coords = make_host_vector(keys, KEY_COUNT);
  for (int32_t round = 0; round < 3; round++) {
    cuhash_array rows = {0}, map = {0}, first_keys = make_host_vector(keys, 2);
    cuhash_number sum;
    int32_t row = -1;
    CHECK_OK(cuhash_query(table, &coords, 1, &rows, &error));
    CHECK_OK(cuhash_sum(cuhash_table_context(table), &rows, &sum, &error));
    CHECK(sum.integer == (int64_t)KEY_COUNT * (KEY_COUNT + 1) / 2);
    CHECK_OK(cuhash_find(table, keys + round, 1, &row, &error));
    CHECK_OK(cuhash_neighbors(table, &first_keys, NULL, 0, &map, &error));
    CHECK(row == round &&
          array_equals(cuhash_table_context(table), &map, (int32_t[]){-1, -1, 0, 1, -1, -1}, 6));
    cuhash_release(&rows);
    cuhash_release(&map);
  }
  return NULL;
}

// The second half of the keys is inserted in place.
static cuhash_table *create_edited_table(int device) {
  cuhash_context *context = create_context(device);
  cuhash_array first = make_host_vector(keys, KEY_COUNT / 2),
               second = make_host_vector(keys + KEY_COUNT / 2, KEY_COUNT / 2);
  cuhash_table *table = NULL;
  CHECK_OK(cuhash_set_threads(context, 2, &error));
  CHECK_OK(cuhash_build(context, &first, false, &table, &error));
  CHECK_OK(cuhash_insert(table, &second, &error));
  cuhash_context_free(context);
  return table;
}

static void *run_script(const char *script, cuhash_table *shared) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "cuhash", luaopen_cuhash, 1);
  CHECK(luaL_loadstring(L, script) == LUA_OK);
  if (shared) cuhash_lua_push_table(L, shared);
  lua_call(L, shared ? 1 : 0, 0);
  lua_close(L);
  return NULL;
}

static void *query_from_lua_state(void *shared) {
  return run_script(
      "local shared = ...\n"
      "for seed = 1, 3 do\n"
      "  local coords = cuhash.random{shape = {5000, 3}, low = 0, high = 20, seed = seed}\n"
      "  assert(cuhash.check(coords, coords + 1, cuhash.build(coords):query(coords + 1)))\n"
      "  assert(cuhash.voxelize(coords, 2).counts:sum() == 5000)\n"
      "  assert(shared:find(3 * seed) == seed + 1)\n"
      "end",
      shared);
}

static void test_queries_in_forked_child(void) {
  cuhash_table *table = create_edited_table(CUHASH_CPU);
  query_all_keys(table);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    query_all_keys(table);
    query_all_keys(create_edited_table(CUHASH_CPU));
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  query_all_keys(table);
  cuhash_table_free(table);
}

int main(void) {
  // ThreadSanitizer does not follow a forked child's threads.
#ifdef __SANITIZE_THREAD__
  const bool can_fork = false;
#else
  const bool can_fork = true;
#endif
  for (int i = 0; i < KEY_COUNT; i++) keys[i] = 3 * i;
  if (can_fork) test_queries_in_forked_child();
  run_script("dofile 'spec/support/threaded.lua'", NULL);
  for (int device = CUHASH_CPU; device <= (cuhash_gpu_count() > 0); device++) {
    cuhash_table *table = create_edited_table(device);
    run_on_threads(query_all_keys, table);
    run_on_threads(query_from_lua_state, table);
    cuhash_table_free(table);
  }
  return 0;
}
