// Runs each operation of spec/support/operations with every allocation failing in turn: the
// library's on each device, and then Lua's own. Each run must give an error or the expected result,
// nothing may leak, and the next call must work.
#include <dirent.h>
#include <glob.h>
#include <lauxlib.h>
#include <limits.h>
#include <lualib.h>

#include "cuhash_lua.h"
#include "test_allocator.h"

static test_allocator library_allocator, lua_allocator;

// Lua requires that shrinking a block never fails.
static void *reallocate_lua_block(void *user, void *memory, size_t old_size, size_t size) {
  if (size == 0) {
    free(memory);
    return NULL;
  }
  return (!memory || size > old_size) && inject_failure(user) ? NULL : realloc(memory, size);
}

static void check_operation(bool condition, lua_State *L, const char *message) {
  if (condition) return;
  (void)fprintf(stderr, "%s: %s (%s)\n", lua_tostring(L, -4), message, lua_tostring(L, -1));
  exit(1);
}

static long count_open_files(void) {
  DIR *directory = opendir("/proc/self/fd");
  CHECK(directory);
  long count = 0;
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

static void collect_garbage(lua_State *L) {
  for (int pass = 0; pass < 3; pass++) lua_gc(L, LUA_GCCOLLECT);
}

// The top of the stack holds the name, the operation and its expected result. Fails `failure_count`
// allocations from number `first`, and returns whether the operation reached that one. With a
// `failure_count` of 1 the retry usually succeeds.
static bool run_with_failures(lua_State *L, test_allocator *allocator, long first,
                              long failure_count) {
  long live_count = library_allocator.live_count, file_count = count_open_files();
  lua_pushvalue(L, -2);
  // A collection in progress would run finalisers, which Lua drops if it cannot call them.
  lua_gc(L, LUA_GCSTOP);
  allocator->call_count = 0;
  allocator->failure_begin = first;
  allocator->failure_end = first + failure_count;
  int status = lua_pcall(L, 0, 1, 0);
  allocator->failure_end = 0;
  lua_gc(L, LUA_GCRESTART);
  bool has_failed = allocator->call_count >= first;
  if (status == LUA_OK) {
    check_operation(lua_rawequal(L, -1, -2), L, "unexpected result");
  } else {
    check_operation(has_failed && strstr(lua_tostring(L, -1), "memory"), L, "unexpected error");
  }
  collect_garbage(L);
  check_operation(library_allocator.live_count == live_count && count_open_files() == file_count, L,
                  "leaked memory or a descriptor");
  lua_pop(L, 1);
  return has_failed;
}

// Lua attempts each allocation twice. After the first 200, allocations are sampled.
static void fail_each_allocation(lua_State *L, test_allocator *allocator, long failure_count) {
  for (long first = 1; run_with_failures(L, allocator, first, failure_count);)
    first += 1 + first / 200;
}

static void test_operations_in_file(lua_State *L, const char *path, const char *directory,
                                    bool fails_lua_allocations) {
  CHECK(luaL_dofile(L, path) == LUA_OK);
  lua_getglobal(L, "cuhash");
  lua_pushstring(L, directory);
  lua_call(L, 2, 1);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 2)) {
    lua_pushvalue(L, -1);
    lua_call(L, 0, 1);
    collect_garbage(L);
    fail_each_allocation(L, &library_allocator, 1);
    fail_each_allocation(L, &library_allocator, LONG_MAX / 2);
    if (fails_lua_allocations) fail_each_allocation(L, &lua_allocator, 2);
  }
  lua_pop(L, 1);
}

static int open_module(lua_State *L) {
  luaopen_cuhash(L);
  lua_setglobal(L, "cuhash");
  return 0;
}

static lua_State *open_module_with_failures(void) {
  lua_State *L = lua_newstate(reallocate_lua_block, &lua_allocator);
  luaL_openlibs(L);
  cuhash_lua_options options = {
      sizeof options, .context = {.threads = 1, .allocator = get_callbacks(&library_allocator)}};
  cuhash_lua_configure(L, &options);
  for (int status = LUA_ERRMEM, first = 1; status != LUA_OK; first += 1 + first / 50) {
    lua_settop(L, 0);
    lua_pushcfunction(L, open_module);
    lua_allocator = (test_allocator){.failure_begin = first, .failure_end = first + 2};
    status = lua_pcall(L, 0, 0, 0);
    CHECK(status == LUA_OK || status == LUA_ERRMEM);
  }
  lua_allocator.failure_end = 0;
  return L;
}

static void test_context_creation_failures(int device) {
  cuhash_context_options options = {sizeof options, .allocator = get_callbacks(&library_allocator)};
  cuhash_context *context = NULL;
  for (long first = 1; !context; first++) {
    CHECK(library_allocator.live_count == 0);
    library_allocator.failure_begin = library_allocator.call_count + first;
    library_allocator.failure_end = library_allocator.failure_begin + 1;
    cuhash_status status = cuhash_context_new(device, &options, &context, NULL);
    CHECK(status == (context ? CUHASH_OK : CUHASH_OUT_OF_MEMORY));
  }
  library_allocator.failure_end = 0;
  cuhash_context_free(context);
}

int main(void) {
  glob_t files;
  char directory[] = "/tmp/cuhash-XXXXXX";
  CHECK(glob("spec/support/operations/*.lua", 0, NULL, &files) == 0 && mkdtemp(directory));
  int device = cuhash_gpu_count() ? CUHASH_CUDA(0) : CUHASH_CPU;
  test_context_creation_failures(device);
  lua_State *L = open_module_with_failures();
  for (size_t i = 0; i < files.gl_pathc; i++)
    test_operations_in_file(L, files.gl_pathv[i], directory, !device);
  if (device) {
    CHECK(luaL_dostring(L, "cuhash.device 'cpu'") == LUA_OK);
    for (size_t i = 0; i < files.gl_pathc; i++)
      test_operations_in_file(L, files.gl_pathv[i], directory, true);
  }
  CHECK(luaL_dostring(L, lua_pushfstring(L, "os.execute 'rm -r %s'", directory)) == LUA_OK);
  lua_close(L);
  CHECK(library_allocator.live_count == 0);
  cuhash_context_free(library_allocator.gpu);
  globfree(&files);
  return 0;
}
