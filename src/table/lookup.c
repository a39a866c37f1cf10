#include "src/table/lookup.h"

cuhash_array ch_check_table_keys(ch_call *call, const cuhash_array *coords, int dims) {
  cuhash_array keys = ch_prepare_coords(call, coords, "coords");
  if (!ch_is_ok(call)) return keys;
  if (keys.shape[1] == 0) keys.shape[1] = dims;
  ch_require(call, dims == 0 || keys.shape[1] == dims,
             "coords: the table has %d dimensions, but these have %" PRId64, dims, keys.shape[1]);
  return keys;
}

static ch_key_shape get_key_shape(const ch_call *call, const ch_table_kind *kind,
                                  const void *table) {
  return ch_is_ok(call) ? kind->get_key_shape(table) : (ch_key_shape){};
}

static cuhash_status end_read(ch_call *call, const ch_table_kind *kind, void *table) {
  return kind->end_read ? kind->end_read(call, table) : ch_end_call(call);
}

cuhash_status ch_query_table(const ch_table_kind *kind, void *table, const cuhash_array *coords,
                             int base, cuhash_array *out, cuhash_error *error) {
  ch_call call = kind->begin_read(table, error);
  cuhash_array keys = ch_check_table_keys(&call, coords, get_key_shape(&call, kind, table).dims);
  if (ch_check_base(&call, base) && ch_check_no_overlap(&call, out, coords)) {
    bool may_wait = out && !out->dtype;
    cuhash_array rows = ch_prepare_result(
        &call, out, ch_make_vector_shape(kind->row_dtype, ch_get_row_count(&keys)));
    if (ch_is_ok(&call)) kind->query(&call, table, &keys, &rows, base, may_wait);
  }
  return end_read(&call, kind, table);
}

cuhash_status ch_test_membership(const ch_table_kind *kind, void *table, const cuhash_array *coords,
                                 cuhash_array *out, cuhash_error *error) {
  ch_call call = kind->begin_read(table, error);
  cuhash_array keys = ch_check_table_keys(&call, coords, get_key_shape(&call, kind, table).dims);
  if (ch_check_no_overlap(&call, out, coords)) {
    cuhash_array is_member =
        ch_prepare_result(&call, out, ch_make_vector_shape(CUHASH_BOOL, ch_get_row_count(&keys)));
    cuhash_array rows = ch_allocate_temporary(&call, ch_replace_dtype(is_member, kind->row_dtype));
    if (ch_is_ok(&call)) kind->query(&call, table, &keys, &rows, 1, true);
    ch_convert_into(&call, &is_member, &rows, "rows");
  }
  return end_read(&call, kind, table);
}

static void find_row(ch_call *call, const ch_table_kind *kind, void *table, const int32_t *key,
                     int dims, void *row) {
  int64_t result = -1;
  if (dims == 0 || (kind->try_find && kind->try_find(call, table, key, &result))) {
    if (kind->row_dtype == CUHASH_I32) {
      *(int32_t *)row = (int32_t)result;
    } else {
      *(int64_t *)row = result;
    }
    return;
  }
  cuhash_array keys = ch_make_matrix_shape(CUHASH_I32, 1, dims);
  keys.data = (void *)ch_upload_bytes(call, key, (size_t)dims * sizeof *key);
  keys.device = call->context->device;
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(kind->row_dtype, 1));
  if (ch_is_ok(call)) kind->query(call, table, &keys, &rows, 0, false);
  ch_copy_bytes(call, row, rows.data, cuhash_dtype_size(kind->row_dtype), CH_DOWNLOAD);
}

cuhash_status ch_find_table_row(const ch_table_kind *kind, void *table, const int32_t *key,
                                int dims, void *row, cuhash_error *error) {
  ch_call call = kind->begin_read(table, error);
  int table_dims = get_key_shape(&call, kind, table).dims;
  if (ch_require(&call, key && row, "key and row must not be NULL") &&
      ch_require(&call, dims == table_dims || table_dims == 0,
                 "key: the table has %d dimensions, but this has %d", table_dims, dims)) {
    find_row(&call, kind, table, key, table_dims, row);
  }
  return end_read(&call, kind, table);
}

cuhash_status ch_map_table_neighbors(const ch_table_kind *kind, void *table,
                                     const cuhash_array *coords, const cuhash_kernel *kernel,
                                     int base, cuhash_array *out, cuhash_error *error) {
  ch_call call = kind->begin_read(table, error);
  ch_key_shape shape = get_key_shape(&call, kind, table);
  cuhash_array keys = ch_check_table_keys(&call, coords, shape.dims);
  ch_stencil stencil;
  if (ch_check_base(&call, base) && ch_check_no_overlap(&call, out, coords) &&
      ch_init_stencil(&call, &stencil, kernel, (int)keys.shape[1], shape.batched) &&
      (!stencil.custom_offsets || ch_check_no_overlap(&call, out, kernel->offsets))) {
    cuhash_array map = ch_prepare_result(
        &call, out, ch_make_matrix_shape(kind->row_dtype, stencil.count, ch_get_row_count(&keys)));
    if (ch_is_ok(&call)) kind->map_neighbors(&call, table, &keys, &stencil, &map, base);
  }
  return end_read(&call, kind, table);
}
