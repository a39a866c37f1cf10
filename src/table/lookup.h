// The lookup interface. A kind of table supplies a ch_table_kind, and its public functions forward
// to the four below, which check the arguments and allocate the result.
#ifndef CUHASH_SRC_TABLE_LOOKUP_H
#define CUHASH_SRC_TABLE_LOOKUP_H

#include "src/table/stencil.h"

typedef struct ch_key_shape {
  int dims;  // 0 if the table has never had a key, and so accepts any
  bool batched;
} ch_key_shape;

// Only `begin_read` and `end_read` are given a NULL `table` or a failed call. `keys` is N x dims of
// i32 on the call's device. Results have `row_dtype`, count from `base`, and hold base - 1 for a
// miss.
typedef struct ch_table_kind {
  cuhash_dtype row_dtype;  // CUHASH_I32 or CUHASH_I64
  ch_call (*begin_read)(void *table, cuhash_error *error);
  cuhash_status (*end_read)(ch_call *call, void *table);  // optional; the default is ch_end_call
  ch_key_shape (*get_key_shape)(const void *table);
  // `may_wait` permits synchronising with the device, and allocating.
  void (*query)(ch_call *call, void *table, const cuhash_array *keys, const cuhash_array *rows,
                int base, bool may_wait);
  // Optional. Looks up one key in host memory, with base 0. Returning false selects `query`.
  bool (*try_find)(ch_call *call, void *table, const int32_t *key, int64_t *row);
  // `map` is stencil->count x N.
  void (*map_neighbors)(ch_call *call, void *table, const cuhash_array *keys,
                        const ch_stencil *stencil, const cuhash_array *map, int base);
} ch_table_kind;

cuhash_status ch_query_table(const ch_table_kind *kind, void *table, const cuhash_array *coords,
                             int base, cuhash_array *out, cuhash_error *error);
cuhash_status ch_test_membership(const ch_table_kind *kind, void *table, const cuhash_array *coords,
                                 cuhash_array *out, cuhash_error *error);
// `row` points to one element of kind->row_dtype.
cuhash_status ch_find_table_row(const ch_table_kind *kind, void *table, const int32_t *key,
                                int dims, void *row, cuhash_error *error);
cuhash_status ch_map_table_neighbors(const ch_table_kind *kind, void *table,
                                     const cuhash_array *coords, const cuhash_kernel *kernel,
                                     int base, cuhash_array *out, cuhash_error *error);

// Converts `coords` to keys for a table of `dims` axes.
cuhash_array ch_check_table_keys(ch_call *call, const cuhash_array *coords, int dims);

#endif
