// Line editing, history and SIGINT handling for the REPL. Neither libedit's callbacks nor a signal
// handler take a user pointer, so their state is global.
#include <editline/readline.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "src/cli/host.h"

enum { MAX_HISTORY_LINES = 1000, COMPLETER_INDEX = 2 };

static const char history_key[] = "cuhash.history";
static lua_State *active_state;
static volatile sig_atomic_t was_interrupted;

static void set_sigint_handler(void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler};
  sigaction(SIGINT, &action, NULL);
}

// ---- Line input

static void cancel_line(int signal) { was_interrupted = signal; }

// Returns completion number `index`. The list of completions stays on top of the stack.
static char *get_completion(const char *word, int index) {
  lua_State *L = active_state;
  if (index == 0) {
    lua_settop(L, COMPLETER_INDEX);
    lua_pushvalue(L, COMPLETER_INDEX);
    lua_pushstring(L, word);
    (void)lua_pcall(L, 1, 1, 0);
  }
  if (!lua_istable(L, -1)) return NULL;
  char *copy = lua_rawgeti(L, -1, index + 1) == LUA_TSTRING ? strdup(lua_tostring(L, -1)) : NULL;
  lua_pop(L, 1);
  return copy;
}

// Completes Lua names. After a quote, falls back to libedit's file name completion.
static char **complete_word(const char *word, int start, int) {
  rl_completion_append_character = '\0';
  rl_attempted_completion_over = !start || !strchr("\"'", rl_line_buffer[start - 1]);
  return rl_attempted_completion_over ? rl_completion_matches(word, get_completion) : NULL;
}

static void append_history_line(lua_State *L, const char *line) {
  add_history(line);
  if (lua_getfield(L, LUA_REGISTRYINDEX, history_key) == LUA_TSTRING) {
    write_history(lua_tostring(L, -1));
  }
}

int host_read_line(lua_State *L) {
  const char *prompt = luaL_checkstring(L, 1);
  luaL_checktype(L, COMPLETER_INDEX, LUA_TFUNCTION);
  active_state = L;
  was_interrupted = false;
  set_sigint_handler(cancel_line);
  char *line = readline(prompt);
  set_sigint_handler(SIG_DFL);
  if (line && line[0]) append_history_line(L, line);
  lua_pushstring(L, line);
  free(line);
  lua_pushboolean(L, was_interrupted);
  return 2;
}

int host_init_editor(lua_State *L) {
  const char *path = luaL_optstring(L, 1, NULL);
  (void)setlocale(LC_CTYPE, "");
  rl_readline_name = "cuhash";
  rl_basic_word_break_characters = " \t\"'()[]{},;=<>+*%^#&|~";
  rl_attempted_completion_function = complete_word;
  using_history();
  stifle_history(MAX_HISTORY_LINES);
  if (path) read_history(path);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, history_key);
  return 0;
}

// ---- Interruptible calls

static void raise_interrupted(lua_State *L, lua_Debug *) {
  lua_sethook(L, NULL, 0, 0);
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

// lua_sethook is safe in a signal handler. A second SIGINT terminates the process, because the hook
// cannot interrupt native code.
static void interrupt_lua(int) {
  set_sigint_handler(SIG_DFL);
  lua_sethook(active_state, raise_interrupted, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

int host_call_interruptibly(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  active_state = L;
  set_sigint_handler(interrupt_lua);
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  set_sigint_handler(SIG_DFL);
  if (lua_gethook(L) == raise_interrupted) lua_sethook(L, NULL, 0, 0);
  luaL_checkstack(L, 1, NULL);
  lua_pushboolean(L, status == LUA_OK);
  lua_insert(L, 1);
  return lua_gettop(L);
}
