// Copies a map's state to arrays, and validates and restores it.
#include "src/map/map.h"

void cuhash_map_release_snapshot(cuhash_map_snapshot *snapshot) {
  if (!snapshot) return;
  cuhash_release(&snapshot->coords);
  cuhash_release(&snapshot->slots);
  cuhash_release(&snapshot->free_slots);
  for (int field = 0; field < CUHASH_MAX_MAP_FIELDS; field++)
    cuhash_release(snapshot->values + field);
}

cuhash_status cuhash_map_take_snapshot(cuhash_map *map, cuhash_map_snapshot *snapshot,
                                       cuhash_error *error) {
  ch_call call = ch_begin_table_read(cuhash_map_get_table(map), error);
  if (!ch_require(&call, snapshot, "snapshot must not be NULL")) return ch_end_call(&call);
  *snapshot = (cuhash_map_snapshot){};
  cuhash_array *values[CUHASH_MAX_MAP_FIELDS];
  for (int field = 0; field < map->field_count; field++) values[field] = snapshot->values + field;
  cuhash_array free_slots = ch_get_map_array(map, CH_FREE_SLOTS, ch_count_free_slots(map));
  ch_publish_result(&call, &snapshot->free_slots, &free_slots);
  ch_run_step(&call,
              cuhash_map_get_items(map, 0, &snapshot->coords, values, &snapshot->slots, error));
  return ch_end_call(&call);
}

// Requires the type and shape of `row_count` rows of one of the map's arrays.
static cuhash_array prepare_rows(ch_call *call, const cuhash_map *map, int array,
                                 const cuhash_array *input, int64_t row_count, const char *name) {
  cuhash_array rows = ch_prepare_operand(call, input, name);
  cuhash_array expected = ch_get_map_array(map, array, row_count);
  ch_require(call, rows.dtype == expected.dtype && ch_has_same_shape(&rows, &expected),
             "%s: %s expected, got %s", name, cuhash_describe(&expected).text,
             cuhash_describe(&rows).text);
  return rows;
}

// Each slot must be either used or free. `slots` are distinct and in range already.
static void restore_slots(ch_call *call, cuhash_map *map, const cuhash_array *slots,
                          const cuhash_array *free_slots) {
  enum { UNSEEN, USED, FREE };
  int64_t slot_count = map->table->row_count;
  const int32_t *used = ch_prepare_host_operand(call, slots, "slots").data;
  const int32_t *unused = ch_prepare_host_operand(call, free_slots, "free_slots").data;
  uint8_t *states = ch_allocate_host_scratch(call, slot_count, 1);
  if (!states || !slot_count) return;
  memset(states, UNSEEN, (size_t)slot_count);
  for (int64_t i = 0; i < slots->shape[0]; i++) states[used[i]] = USED;
  for (int64_t i = 0; i < free_slots->shape[0]; i++) {
    int32_t slot = unused[i];
    if (!ch_require(call, slot >= 0 && slot < slot_count && states[slot] == UNSEEN,
                    "free_slots: entry %" PRId64 " is %d, which is used, repeated or out of range",
                    i + 1, slot)) {
      return;
    }
    states[slot] = FREE;
  }
  for (int64_t slot = 0; slot < slot_count; slot++) states[slot] = states[slot] == USED;
  ch_copy_bytes(call, map->arrays[CH_IS_USED]->data, states, (size_t)slot_count, CH_UPLOAD);
  ch_copy_bytes(call, map->arrays[CH_FREE_SLOTS]->data, free_slots->data, cuhash_bytes(free_slots),
                CH_ON_DEVICE);
}

// All shapes are checked before the arrays are allocated.
static void restore_arrays(ch_call *call, cuhash_map *map, const cuhash_map_snapshot *snapshot) {
  int64_t count = map->table->index.key_count;
  ch_require(call, count == ch_get_row_count(&snapshot->coords), "coords: a key is repeated");
  cuhash_array slots = prepare_rows(call, map, CH_FREE_SLOTS, &snapshot->slots, count, "slots");
  cuhash_array free_slots = prepare_rows(call, map, CH_FREE_SLOTS, &snapshot->free_slots,
                                         ch_count_free_slots(map), "free_slots");
  const void *values[CUHASH_MAX_MAP_FIELDS] = {};
  for (int field = 0; field < map->field_count; field++) {
    values[field] = prepare_rows(call, map, CH_FIRST_FIELD + field, snapshot->values + field, count,
                                 map->fields[field].name)
                        .data;
  }
  ch_reserve_slots(call, map, map->table->row_count);
  restore_slots(call, map, &slots, &free_slots);
  for (int field = 0; field < map->field_count; field++) {
    ch_update_job job = {.op = CH_REPLACE,
                         .values = values[field],
                         .row_stride = ch_max(map->fields[field].width, 1),
                         .column_stride = 1,
                         .count = count,
                         .slots = slots.data};
    ch_update_map_array(call, map, CH_FIRST_FIELD + field, job);
  }
  ch_wait_for_device(call);
}

cuhash_status cuhash_map_restore(cuhash_context *context, const cuhash_map_options *options,
                                 const cuhash_map_snapshot *snapshot, cuhash_map **map,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (!ch_require(&call, options && snapshot, "options and snapshot must not be NULL") ||
      !ch_check_array(&call, &snapshot->slots, "slots") ||
      !ch_check_array(&call, &snapshot->free_slots, "free_slots")) {
    return ch_end_call(&call);
  }
  int64_t slot_count = cuhash_elements(&snapshot->slots) + cuhash_elements(&snapshot->free_slots);
  cuhash_table *table = nullptr;
  ch_run_step(&call, cuhash_restore(context, &snapshot->coords, &snapshot->slots, slot_count,
                                    options->batched, &table, error));
  ch_require(&call, table->dims == options->dims, "coords: %d dimensions expected, got %d",
             options->dims, table->dims);
  cuhash_map *result = ch_create_map(&call, options, table);
  if (ch_is_ok(&call)) restore_arrays(&call, result, snapshot);
  ch_publish_map(&call, result, map);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_copy(cuhash_context *context, cuhash_map *source, cuhash_map **map,
                              cuhash_error *error) {
  cuhash_map_snapshot snapshot = {};
  cuhash_map_options options = cuhash_map_get_options(source);
  cuhash_status status = cuhash_map_take_snapshot(source, &snapshot, error);
  if (!status) status = cuhash_map_restore(context, &options, &snapshot, map, error);
  cuhash_map_release_snapshot(&snapshot);
  return status;
}
