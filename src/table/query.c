// The plain table's implementation of the lookup interface.
#include "src/table/table.h"

static ch_call begin_read(void *table, cuhash_error *error) {
  return ch_begin_table_read(table, error);
}

static ch_key_shape get_key_shape(const void *handle) {
  const cuhash_table *table = handle;
  return (ch_key_shape){table->dims, table->batched};
}

static void query_keys(ch_call *call, void *handle, const cuhash_array *keys,
                       const cuhash_array *rows, int base, bool may_wait) {
  const cuhash_table *table = handle;
  ch_index_query(call, &table->index, keys, rows->data, base, may_wait);
}

static bool try_find(ch_call *call, void *handle, const int32_t *key, int64_t *row) {
  const ch_index *index = &((const cuhash_table *)handle)->index;
  if (index->key_count && call->context->device != CUHASH_CPU) return false;
  *row =
      index->key_count ? ch_find_row(&index->view, ch_get_key_format(&index->view.codec), key) : -1;
  return true;
}

static void map_neighbors(ch_call *call, void *handle, const cuhash_array *keys,
                          const ch_stencil *stencil, const cuhash_array *map, int base) {
  const cuhash_table *table = handle;
  ch_map_index_neighbors(call, &table->index, keys, stencil, map->data, base);
}

static const ch_table_kind plain_kind = {.row_dtype = CUHASH_I32,
                                         .begin_read = begin_read,
                                         .get_key_shape = get_key_shape,
                                         .query = query_keys,
                                         .try_find = try_find,
                                         .map_neighbors = map_neighbors};

cuhash_status cuhash_query(cuhash_table *table, const cuhash_array *coords, int base,
                           cuhash_array *out, cuhash_error *error) {
  return ch_query_table(&plain_kind, table, coords, base, out, error);
}

cuhash_status cuhash_contains(cuhash_table *table, const cuhash_array *coords, cuhash_array *out,
                              cuhash_error *error) {
  return ch_test_membership(&plain_kind, table, coords, out, error);
}

cuhash_status cuhash_find(cuhash_table *table, const int32_t *key, int dims, int32_t *row,
                          cuhash_error *error) {
  return ch_find_table_row(&plain_kind, table, key, dims, row, error);
}

cuhash_status cuhash_neighbors(cuhash_table *table, const cuhash_array *coords,
                               const cuhash_kernel *kernel, int base, cuhash_array *out,
                               cuhash_error *error) {
  return ch_map_table_neighbors(&plain_kind, table, coords, kernel, base, out, error);
}
