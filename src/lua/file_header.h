// Converts file headers and lists of columns between Lua and C. The strings and lists that are read
// stay on the stack, so they cannot be collected.
#ifndef CUHASH_SRC_LUA_FILE_HEADER_H
#define CUHASH_SRC_LUA_FILE_HEADER_H

#include "src/lua/binding.h"

// Reads the list of column names and numbers on top of the stack.
const cuhash_column *chl_read_column_list(lua_State *L, const char *key, int max_count, int *count);

void chl_push_header(lua_State *L, const cuhash_data *data);

// Reads the option `header`. Leaves a table from field names to their index in `field_order` on top
// of the stack.
void chl_read_header(lua_State *L, int options_index, cuhash_header *header);

#endif
