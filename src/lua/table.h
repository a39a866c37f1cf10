// What tables and maps share. The payload of both classes starts with a cuhash_table pointer.
#ifndef CUHASH_SRC_LUA_TABLE_H
#define CUHASH_SRC_LUA_TABLE_H

#include "src/lua/lookup.h"

// A map's payload. `table` is borrowed from `map`.
typedef struct chl_map {
  cuhash_table *table;
  cuhash_map *map;
} chl_map;

extern const chl_class chl_map_class;
extern const chl_table_kind chl_map_kind;

// The methods __len, dims, device and keys.
extern const chl_entry chl_table_read_methods[];

// These read the table or map at index 1, in a method of its class.
void chl_push_table_stats(lua_State *L);
int chl_describe_table(lua_State *L);

// Pushes the map `name` of a pack, or nil and a message, and returns the number of results.
int chl_push_stored_map(lua_State *L, cuhash_context *context, cuhash_pack *const *pack,
                        cuhash_text name);

#endif
