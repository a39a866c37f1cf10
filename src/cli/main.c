// The command's entry point: creates a Lua state, opens the module and runs lua/cuhash/cli.
#include <glob.h>
#include <lualib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuhash_lua.h"
#include "src/cli/host.h"

static int is_same_file(lua_State *L) {
  const char *first_path = luaL_checkstring(L, 1), *second_path = luaL_checkstring(L, 2);
  struct stat first, second;
  lua_pushboolean(L, stat(first_path, &first) == 0 && stat(second_path, &second) == 0 &&
                         first.st_dev == second.st_dev && first.st_ino == second.st_ino);
  return 1;
}

static int push_matches(lua_State *L) {
  const glob_t *matches = lua_touserdata(L, 1);
  lua_newtable(L);
  for (size_t i = 0; i < matches->gl_pathc; i++) {
    lua_pushstring(L, matches->gl_pathv[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static int expand_glob(lua_State *L) {
  glob_t matches = {};
  bool is_out_of_memory =
      glob(luaL_checkstring(L, 1), GLOB_NOSORT, nullptr, &matches) == GLOB_NOSPACE;
  lua_pushcfunction(L, push_matches);
  lua_pushlightuserdata(L, &matches);
  is_out_of_memory = is_out_of_memory || lua_pcall(L, 1, 1, 0) != LUA_OK;
  globfree(&matches);
  return is_out_of_memory ? luaL_error(L, "out of memory") : 1;
}

static void push_host(lua_State *L) {
  static const luaL_Reg functions[] = {{"read_line", host_read_line},
                                       {"init_editor", host_init_editor},
                                       {"call_interruptibly", host_call_interruptibly},
                                       {"set_progress", host_set_progress},
                                       {"expand_glob", expand_glob},
                                       {"is_same_file", is_same_file},
                                       {}};
  luaL_newlib(L, functions);
  struct winsize size = get_terminal_size(STDOUT_FILENO);
  lua_pushinteger(L, size.ws_col);
  lua_setfield(L, -2, "column_count");
  lua_pushinteger(L, size.ws_row);
  lua_setfield(L, -2, "row_count");
  lua_pushboolean(L, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
  lua_setfield(L, -2, "is_interactive");
}

static int run_command(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luaL_requiref(L, "cuhash", luaopen_cuhash, true);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "cuhash.cli");
  lua_call(L, 1, 1);
  lua_newtable(L);
  for (int i = 1; argv[0] && argv[i]; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
  push_host(L);
  lua_call(L, 2, 1);
  return 1;
}

int main(int, char **argv) {
  lua_State *L = luaL_newstate();
  if (!L) {
    (void)fputs("cuhash: out of memory\n", stderr);
    return 1;
  }
  lua_pushcfunction(L, run_command);
  lua_pushlightuserdata(L, argv);
  int status = 1;
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) {
    status = (int)lua_tointeger(L, -1);
  } else {
    const char *message = lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed";
    (void)fprintf(stderr, "cuhash: %.*s\n", (int)strcspn(message, "\n"), message);
  }
  lua_close(L);
  return status;
}
