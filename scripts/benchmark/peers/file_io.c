// The baseline of a file format: the same bytes through write(2) and read(2) alone.
#include <fcntl.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <unistd.h>

// Takes a path, a size and an address. Without an address it reads into memory from malloc.
static int transfer_file(lua_State *L, int is_write) {
  const char *path = luaL_checkstring(L, 1);
  size_t size = (size_t)luaL_checkinteger(L, 2), offset = 0;
  char *allocated = lua_isnone(L, 3) ? malloc(size) : NULL,
       *bytes = allocated ? allocated : lua_touserdata(L, 3);
  int file = is_write ? open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666) : open(path, O_RDONLY);
  while (offset < size) {
    ssize_t count = is_write ? write(file, bytes + offset, size - offset)
                             : read(file, bytes + offset, size - offset);
    if (count <= 0) break;
    offset += (size_t)count;
  }
  int succeeded = offset == size && (!is_write || fsync(file) == 0);
  close(file);
  free(allocated);
  return luaL_fileresult(L, succeeded, path);
}

static int write_file(lua_State *L) { return transfer_file(L, 1); }

static int read_file(lua_State *L) { return transfer_file(L, 0); }

int luaopen_peers_file_io(lua_State *L) {
  static const luaL_Reg functions[] = {{"write", write_file}, {"read", read_file}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
