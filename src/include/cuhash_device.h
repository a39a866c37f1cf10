/* Key lookups from a program's own CUDA kernels, or its own C loops for a table on the CPU, with
 * the code that the library's kernels use.
 *
 *   __global__ void find_rows(cuhash_lookup view, const int32_t *xyz, int32_t *rows) {
 *     rows[threadIdx.x] = cuhash_lookup_find(&view, xyz + 3 * threadIdx.x, 3);
 *   }
 *
 * A table's layout may change, so a program that uses this header must be recompiled for each
 * version of the library. Names that begin with ch_ or CH_ are internal.
 */
#ifndef CUHASH_DEVICE_H
#define CUHASH_DEVICE_H

#include "cuhash.h"
#include "cuhash/table/lookup.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Small, and passed by value. It holds no reference. */
typedef struct ch_view cuhash_lookup;

/* Pass CUHASH_VERSION as `version`. The view is ready for any stream immediately, and valid until
 * the table is freed or edited; work that uses it must have finished by then. */
CUHASH_API cuhash_status cuhash_table_lookup(cuhash_table *table, const char *version,
                                             cuhash_lookup *view, cuhash_error *error);

#ifdef __cplusplus
}
#endif

/* The row of `key`, from 0; -1 for a miss, or if `dims` differs from the table's. A constant `dims`
 * is fastest. */
CH_INLINE int32_t cuhash_lookup_find(const cuhash_lookup *view, const int32_t *key, int dims) {
  ch_key_format form = {dims, view->codec.wide};
  return dims == view->codec.dims ? ch_find_row(view, form, key) : -1;
}

#endif
