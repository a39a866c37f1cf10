// The baseline of the binary readers: `copy_bytes(destination, source, size)`, on pointers.
#include <lauxlib.h>
#include <string.h>

static int copy_bytes(lua_State *L) {
  memcpy(lua_touserdata(L, 1), lua_touserdata(L, 2), (size_t)luaL_checkinteger(L, 3));
  return 0;
}

int luaopen_peers_memcpy(lua_State *L) {
  lua_pushcfunction(L, copy_bytes);
  return 1;
}
