// The methods query, contains, find and neighbors, for every kind of table.
#ifndef CUHASH_SRC_LUA_LOOKUP_H
#define CUHASH_SRC_LUA_LOOKUP_H

#include "src/lua/binding.h"

// The payload of `class` starts with the pointer that these functions take as `table`.
typedef struct chl_table_kind {
  const chl_class *class;
  cuhash_status (*get_key_shape)(void *table, int *dims, bool *batched, cuhash_error *error);
  cuhash_status (*query)(void *table, const cuhash_array *coords, int base, cuhash_array *out,
                         cuhash_error *error);
  cuhash_status (*contains)(void *table, const cuhash_array *coords, cuhash_array *out,
                            cuhash_error *error);
  cuhash_status (*find)(void *table, const int32_t *key, int dims, int64_t *row,
                        cuhash_error *error);
  cuhash_status (*neighbors)(void *table, const cuhash_array *coords, const cuhash_kernel *kernel,
                             int base, cuhash_array *out, cuhash_error *error);
} chl_table_kind;

// Defines kind->class, with the four methods added. `kind` must be static.
void chl_define_table_kind(lua_State *L, const chl_table_kind *kind);

#endif
