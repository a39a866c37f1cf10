/* cuhash inside a host program that embeds Lua 5.4.
 *
 *   luaL_requiref(L, "cuhash", luaopen_cuhash, 0);
 *
 * is all that a host needs: no file has to be on Lua's path. Each Lua state has its own contexts,
 * so states on different threads are independent, and lua_close frees every handle that scripts
 * still hold. Like Lua's own auxiliary functions, the ones here raise a Lua error when they fail.
 */
#ifndef CUHASH_LUA_H
#define CUHASH_LUA_H

#include "cuhash.h"

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

/* Pushes the module. */
CUHASH_API int luaopen_cuhash(lua_State *L);

typedef struct cuhash_lua_options {
  size_t size;                    /* sizeof(cuhash_lua_options) */
  cuhash_context_options context; /* the stream, threads, allocator and limit for every device */
  bool no_files;                  /* functions that take a path raise */
  bool no_pointers;               /* cuhash.wrap, cuhash.stream and buffer:pointer raise */
} cuhash_lua_options;

/* Sets a state's options. Call it before the module is opened. */
CUHASH_API void cuhash_lua_configure(lua_State *L, const cuhash_lua_options *options);

/* The remaining functions need the module to be open. */

/* The state's context for a device, for cuhash_set_stream or any other call. The state owns it. */
CUHASH_API cuhash_context *cuhash_lua_context(lua_State *L, int device);

/* Pushes a buffer over the array's memory, with no copy. An array with an `owner` is retained. Any
 * other is borrowed, and `release(user)`, if not NULL, is called when its last reference is
 * dropped. If this raises, nothing was borrowed and `release` is not called. */
CUHASH_API void cuhash_lua_push_buffer(lua_State *L, const cuhash_array *array,
                                       void (*release)(void *user), void *user);

/* A view of the buffer at `index`, valid until it is closed or collected, or for longer through
 * cuhash_retain. */
CUHASH_API cuhash_array cuhash_lua_check_buffer(lua_State *L, int index);

/* Pushes a handle that holds its own reference to the table. */
CUHASH_API void cuhash_lua_push_table(lua_State *L, cuhash_table *table);

/* The table at `index`, valid until it is closed or collected, or for longer through
 * cuhash_table_retain. */
CUHASH_API cuhash_table *cuhash_lua_check_table(lua_State *L, int index);

/* Adds a format of binned pages to the state's, as cuhash.bins.register does from Lua. */
CUHASH_API void cuhash_lua_add_page_format(lua_State *L, const cuhash_page_format *format);

#ifdef __cplusplus
}
#endif

#endif
