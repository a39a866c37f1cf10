// Reads a map's values by key and by slot.
#include "kernels/map/slots.h"
#include "src/map/map.h"

static ch_call begin_read(const cuhash_map *map, cuhash_error *error) {
  return ch_begin_table_read(cuhash_map_get_table(map), error);
}

static bool check_values(ch_call *call, const cuhash_map *map, cuhash_array *const *values) {
  if (!ch_require(call, values || !map->field_count, "values must not be NULL")) return false;
  for (int field = 0; ch_is_ok(call) && field < map->field_count; field++)
    ch_require(call, !values[field] || !values[field]->dtype, "values: zeroed arrays expected");
  return ch_is_ok(call);
}

static void gather_field(ch_call *call, const cuhash_map *map, int field, const cuhash_array *slots,
                         int base, const cuhash_array *fill, cuhash_array *out) {
  cuhash_array values = ch_get_map_array(map, CH_FIRST_FIELD + field, map->table->row_count);
  ch_run_step(call, cuhash_gather(call->context, &values, slots, base, fill, out, call->error));
}

// A map may have more fields than a call has results, so this must be the last step that can fail.
static void gather_fields(ch_call *call, const cuhash_map *map, const cuhash_array *slots, int base,
                          const cuhash_array *fill, cuhash_array *const *values) {
  for (int field = 0; field < map->field_count; field++) {
    if (values[field]) gather_field(call, map, field, slots, base, fill, values[field]);
  }
  for (int field = 0; !ch_is_ok(call) && field < map->field_count; field++) {
    if (values[field]) cuhash_release(values[field]);
  }
}

cuhash_status cuhash_map_get_values(cuhash_map *map, const cuhash_array *coords,
                                    const cuhash_array *fill, cuhash_array *const *values,
                                    cuhash_array *found, cuhash_error *error) {
  ch_call call = begin_read(map, error);
  if (!check_values(&call, map, values)) return ch_end_call(&call);
  cuhash_array keys = ch_check_table_keys(&call, coords, map->table->dims);
  cuhash_array slots =
      ch_allocate_temporary(&call, ch_make_vector_shape(CUHASH_I32, ch_get_row_count(&keys)));
  ch_index_query(&call, &map->table->index, &keys, slots.data, 1, true);
  cuhash_array is_found = ch_prepare_result(&call, found, ch_replace_dtype(slots, CUHASH_BOOL));
  ch_convert_into(&call, &is_found, &slots, "slots");
  gather_fields(&call, map, &slots, 1, fill, values);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_get_items(cuhash_map *map, int base, cuhash_array *coords,
                                   cuhash_array *const *values, cuhash_array *slots,
                                   cuhash_error *error) {
  ch_call call = begin_read(map, error);
  if (!check_values(&call, map, values) || !ch_check_base(&call, base)) return ch_end_call(&call);
  const ch_index *index = &map->table->index;
  cuhash_array keys = ch_prepare_result(
      &call, coords, ch_make_matrix_shape(CUHASH_I32, index->key_count, map->table->dims));
  cuhash_array used_slots =
      ch_prepare_result(&call, slots, ch_make_vector_shape(CUHASH_I32, index->key_count));
  ch_index_keys(&call, index, &keys, &used_slots, base);
  gather_fields(&call, map, &used_slots, base, nullptr, values);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_gather_field(cuhash_map *map, int field, const cuhash_array *slots,
                                      int base, const cuhash_array *fill, cuhash_array *out,
                                      cuhash_error *error) {
  ch_call call = begin_read(map, error);
  if (!ch_check_field_index(&call, map, field) || !ch_check_base(&call, base))
    return ch_end_call(&call);
  cuhash_array input = ch_prepare_operand(&call, slots, "slots");
  ch_require(&call, input.dtype != CUHASH_BOOL, "slots: numbers expected, got bool");
  input = ch_ensure_dtype(&call, &input, CUHASH_I32, "slots");
  if (ch_count_free_slots(map)) {
    cuhash_array masked = ch_allocate_temporary(&call, input);
    ch_mask_free_slots_job job = {masked.data, input.data, map->arrays[CH_IS_USED]->data,
                                  map->table->row_count, base};
    CH_LAUNCH(&call, mask_free_slots, job, cuhash_elements(&input));
    input = masked;
  }
  gather_field(&call, map, field, &input, base, fill, out);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_get_value(cuhash_map *map, int field, const int32_t *key, int dims,
                                   cuhash_number *value, bool *found, cuhash_error *error) {
  ch_call call = begin_read(map, error);
  int32_t slot = -1;
  if (!ch_require(&call, value && found, "value and found must not be NULL") ||
      !ch_check_field_index(&call, map, field) ||
      !ch_run_step(&call, cuhash_find(map->table, key, dims, &slot, error))) {
    return ch_end_call(&call);
  }
  *found = slot >= 0;
  if (!*found) return ch_end_call(&call);
  int64_t width = ch_max(map->fields[field].width, 1);
  cuhash_number row[CUHASH_MAX_MAP_FIELD_WIDTH];
  ch_elements elements = {row, map->fields[field].dtype};
  size_t row_bytes = (size_t)width * ch_get_dtype_size(elements.dtype);
  const char *values = map->arrays[CH_FIRST_FIELD + field]->data;
  memset(row, 0, row_bytes);
  ch_copy_bytes(&call, row, values + (size_t)slot * row_bytes, row_bytes, CH_DOWNLOAD);
  for (int64_t i = 0; ch_is_ok(&call) && i < width; i++) {
    if (ch_is_float(elements.dtype)) {
      value[i].real = ch_get_element_f64(elements, i);
    } else {
      value[i].integer = ch_get_element_i64(elements, i);
    }
  }
  return ch_end_call(&call);
}
