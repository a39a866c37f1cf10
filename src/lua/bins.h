// Declarations shared by the files of cuhash.bins.
#ifndef CUHASH_SRC_LUA_BINS_H
#define CUHASH_SRC_LUA_BINS_H

#include "src/lua/binding.h"

extern const chl_class chl_page_class;

// Returns the handle of the option `cuts`, left on the stack, or a pointer to NULL if it is absent.
cuhash_cuts *const *chl_get_cuts_option(lua_State *L, int options);

// The format registry of a Lua state, created on first use. Its user value holds the formats that
// are written in Lua.
typedef struct chl_formats {
  cuhash_page_formats *formats;
  lua_State *caller;  // the coroutine on which format callbacks run
} chl_formats;

chl_formats *chl_push_formats(lua_State *L);

// Each adds its functions to the table on top of the stack.
void chl_open_page_formats(lua_State *L);
void chl_open_page_files(lua_State *L);

#endif
