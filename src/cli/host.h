// System functions for the command that Lua lacks. lua/cuhash/cli/init.lua documents each.
#ifndef CUHASH_SRC_CLI_HOST_H
#define CUHASH_SRC_CLI_HOST_H

#include <lauxlib.h>
#include <sys/ioctl.h>

int host_read_line(lua_State *L);
int host_init_editor(lua_State *L);
int host_call_interruptibly(lua_State *L);
int host_set_progress(lua_State *L);

// Returns 80 x 24 if `descriptor` is not a terminal or reports no size.
static inline struct winsize get_terminal_size(int descriptor) {
  struct winsize size;
  bool is_known = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row;
  return is_known ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

#endif
