// The host interface of cuhash_lua.h.
#include <lauxlib.h>
#include <locale.h>
#include <lualib.h>
#include <signal.h>

#include "cuhash_lua.h"
#include "test_allocator.h"

static test_allocator allocator;

static lua_State *create_state(cuhash_lua_options options) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  options.size = sizeof options;
  options.context.allocator = get_callbacks(&allocator);
  options.context.threads = 1;
  cuhash_lua_configure(L, &options);
  luaL_requiref(L, "cuhash", luaopen_cuhash, 1);
  return L;
}

static void run_script(lua_State *L, const char *script) {
  if (luaL_dostring(L, script) == LUA_OK) return;
  (void)fprintf(stderr, "%s: %s\n", script, lua_tostring(L, -1));
  exit(1);
}

static void check_script_fails(lua_State *L, const char *script, const char *expected_message) {
  CHECK(luaL_dostring(L, script) != LUA_OK && strstr(lua_tostring(L, -1), expected_message));
}

static void count_release(void *count) { ++*(int *)count; }

static void test_handles_are_shared_with_lua(void) {
  lua_State *L = create_state((cuhash_lua_options){0});
  int32_t values[] = {7, 9};
  int release_count = 0;
  cuhash_array borrowed = make_host_vector(values, 2);
  cuhash_lua_push_buffer(L, &borrowed, count_release, &release_count);
  lua_setglobal(L, "borrowed");
  values[1] = 8;
  run_script(L, "local index = cuhash.build(borrowed) return index, index:query{8, 9}");
  cuhash_table *table = cuhash_table_retain(cuhash_lua_check_table(L, -2));
  cuhash_array rows = cuhash_lua_check_buffer(L, -1);
  rows = cuhash_retain(&rows);
  CHECK(release_count == 0);
  lua_close(L);
  int32_t row = -1;
  CHECK_OK(cuhash_find(table, values + 1, 1, &row, &error));
  CHECK(release_count == 1 && row == 1 &&
        array_equals(cuhash_table_context(table), &rows, (int32_t[]){2, 0}, 2));
  cuhash_table_free(table);
  cuhash_release(&rows);
}

static void test_sandbox_options(void) {
  lua_State *L = create_state((cuhash_lua_options){
      .context = {.memory_limit = 1 << 20}, .no_files = true, .no_pointers = true});
  static const char *const file_scripts[] = {
      "cuhash.load 'x.npy'",          "cuhash.chunks 'x.npy'",
      "cuhash.zeros(1):save 'x.npy'", "cuhash.open 'x'",
      "cuhash.build{1}:save 'x'",     "cuhash.pack.open 'x'",
      "cuhash.pack.new():save 'x'",   "cuhash.render({{1, 2, 3}}, 'x')",
      "cuhash.bins.open 'x'",         "cuhash.bins.save('x', {})",
      "cuhash.tiled.create 'x'",      "cuhash.tiled.open 'x'",
      "cuhash.load_mesh 'x.obj'"};
  for (size_t i = 0; i < sizeof file_scripts / sizeof *file_scripts; i++) {
    check_script_fails(L, file_scripts[i], "file access is disabled");
  }
  check_script_fails(L, "cuhash.zeros(1):pointer()", "raw pointers are disabled");
  check_script_fails(L, "cuhash.wrap()", "raw pointers are disabled");
  check_script_fails(L, "cuhash.stream()", "raw pointers are disabled");
  check_script_fails(L, "cuhash.zeros(1 << 20)", "out of memory");
  run_script(L, "for i = 1, 50 do cuhash.zeros(100000) end");  // fits only if garbage is collected
  lua_close(L);
}

// Lua turns an error in a finaliser into a warning.
static void count_warning(void *count, const char *message, int is_continued) {
  (void)message, (void)is_continued;
  ++*(int *)count;
}

static void test_finalizers_run_in_any_order(void) {
  int warning_count = 0;
  lua_State *L = luaL_newstate();
  lua_setwarnf(L, count_warning, &warning_count);
  luaL_openlibs(L);
  run_script(L,
             "last = setmetatable({}, {__gc = function() assert(not pcall(cuhash.zeros, 1)) end})");
  cuhash_lua_options options = {sizeof options,
                                .context = {.allocator = get_callbacks(&allocator)}};
  cuhash_lua_configure(L, &options);
  luaL_requiref(L, "cuhash", luaopen_cuhash, 1);
  run_script(L,
             "late = setmetatable({}, {__gc = function()\n"
             "  pcall(index.find, index, 1)\n"
             "  created_during_close = cuhash.unique{1, 2, 1}\n"
             "end})\n"
             "index = cuhash.build{1, 2}");
  lua_close(L);
  CHECK(warning_count == 0);
}

static void test_query_with_out_does_not_allocate(void) {
  lua_State *L = create_state((cuhash_lua_options){0});
  run_script(L,
             "keys = cuhash.buffer{{1, 2, 3}} return cuhash.build(keys), keys, cuhash.zeros(1), "
             "cuhash.zeros{27, 1}");
  cuhash_table *table = cuhash_lua_check_table(L, -4);
  cuhash_array keys = cuhash_lua_check_buffer(L, -3), rows = cuhash_lua_check_buffer(L, -2);
  cuhash_array map = cuhash_lua_check_buffer(L, -1);
  long initial_call_count = allocator.call_count;
  CHECK_OK(cuhash_query(table, &keys, 0, &rows, &error));
  CHECK_OK(cuhash_neighbors(table, &keys, NULL, 0, &map, &error));
  CHECK(allocator.call_count == initial_call_count);
  lua_close(L);
}

static void ignore_signal(int number) { (void)number; }

int main(void) {
  CHECK(signal(SIGINT, ignore_signal) != SIG_ERR && setlocale(LC_ALL, "C.UTF-8"));
  test_handles_are_shared_with_lua();
  test_sandbox_options();
  test_finalizers_run_in_any_order();
  test_query_with_out_does_not_allocate();
  CHECK(allocator.live_count == 0 && allocator.call_count > 0);
  CHECK(signal(SIGINT, SIG_DFL) == ignore_signal &&
        strcmp(setlocale(LC_ALL, NULL), "C.UTF-8") == 0);
  cuhash_context_free(allocator.gpu);
  return 0;
}
