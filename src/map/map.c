// Creates, grows and frees a map.
#include "src/map/map.h"

static void check_field(ch_call *call, const cuhash_map_field *fields, int index) {
  const cuhash_map_field *field = fields + index;
  ch_require(call, field->name[0] && memchr(field->name, 0, sizeof field->name),
             "fields: a name of 1 to %d bytes expected for field %d", CUHASH_MAX_MAP_FIELD_NAME,
             index + 1);
  ch_require(call, cuhash_dtype_size(field->dtype), "fields: '%s' has the invalid dtype %d",
             field->name, (int)field->dtype);
  ch_require(call, field->width >= 0 && field->width <= CUHASH_MAX_MAP_FIELD_WIDTH,
             "fields: '%s' has the width %d, outside 0 to %d", field->name, field->width,
             CUHASH_MAX_MAP_FIELD_WIDTH);
  for (int earlier = 0; earlier < index; earlier++) {
    ch_require(call, strcmp(fields[earlier].name, field->name) != 0, "fields: two are named '%s'",
               field->name);
  }
}

static bool check_options(ch_call *call, const cuhash_map_options *options) {
  if (!ch_require(call, options, "options must not be NULL")) return false;
  ch_require(call, options->dims >= 1 && options->dims <= CUHASH_MAX_DIMS,
             "dims: 1 to %d expected, got %d", CUHASH_MAX_DIMS, options->dims);
  ch_require(call, options->capacity >= 0 && options->capacity <= CUHASH_MAX_ROWS,
             "capacity: 0 to %d expected, got %" PRId64, CUHASH_MAX_ROWS, options->capacity);
  ch_require(call, options->field_count >= 0 && options->field_count <= CUHASH_MAX_MAP_FIELDS,
             "fields: 0 to %d expected, got %d", CUHASH_MAX_MAP_FIELDS, options->field_count);
  if (!ch_require(call, options->fields || !options->field_count, "fields must not be NULL"))
    return false;
  for (int i = 0; ch_is_ok(call) && i < options->field_count; i++)
    check_field(call, options->fields, i);
  return ch_is_ok(call);
}

// ---- Arrays

cuhash_array ch_get_map_array(const cuhash_map *map, int array, int64_t row_count) {
  cuhash_array view =
      ch_make_vector_shape(array == CH_FREE_SLOTS ? CUHASH_I32 : CUHASH_U8, row_count);
  if (array >= CH_FIRST_FIELD) {
    const cuhash_map_field *field = map->fields + array - CH_FIRST_FIELD;
    view.dtype = field->dtype;
    view.rank += field->width > 0;
    view.shape[1] = field->width;
  }
  view.data = map->arrays[array] ? map->arrays[array]->data : nullptr;
  view.device = map->table->context->device;
  return view;
}

// Growing by half makes the copies take amortised constant time per key.
void ch_reserve_slots(ch_call *call, cuhash_map *map, int64_t slot_count) {
  if (!ch_is_ok(call) || slot_count <= map->capacity) return;
  int64_t capacity = ch_max(slot_count, ch_min(map->capacity * 3 / 2, CUHASH_MAX_ROWS));
  cuhash_storage *grown[CH_FIRST_FIELD + CUHASH_MAX_MAP_FIELDS] = {};
  int array_count = CH_FIRST_FIELD + map->field_count;
  for (int i = 0; i < array_count; i++) {
    cuhash_array row = ch_get_map_array(map, i, 1);
    size_t row_bytes = cuhash_bytes(&row), old_bytes = (size_t)map->capacity * row_bytes;
    grown[i] = ch_create_storage(call, call->context, capacity, row_bytes);
    if (!grown[i]) break;
    ch_copy_bytes(call, grown[i]->data, row.data, old_bytes, CH_ON_DEVICE);
    ch_fill_bytes(call, (char *)grown[i]->data + old_bytes, 0, grown[i]->bytes - old_bytes);
  }
  for (int i = 0; i < array_count; i++) {
    ch_release_storage(ch_is_ok(call) ? map->arrays[i] : grown[i]);
    if (ch_is_ok(call)) map->arrays[i] = grown[i];
  }
  if (ch_is_ok(call)) map->capacity = capacity;
}

void ch_update_map_array(ch_call *call, const cuhash_map *map, int array, ch_update_job job) {
  if (!ch_is_ok(call) || !job.count) return;
  cuhash_array view = ch_get_map_array(map, array, 0);
  job.field = ch_get_elements(&view);
  job.width = ch_max(view.shape[1], 1);
  if (call->context->device == CUHASH_CPU) {
    CH_DISPATCH(call, ch_update_in_order, &job);
  } else {
    CH_LAUNCH(call, update_sorted, job, job.count * job.width);
  }
}

// ---- Handles

cuhash_map *ch_create_map(ch_call *call, const cuhash_map_options *options, cuhash_table *table) {
  cuhash_map *map = check_options(call, options) ? ch_allocate_object(call, sizeof *map) : nullptr;
  if (!map) {
    cuhash_table_free(table);
    return nullptr;
  }
  map->table = table;
  table->belongs_to_map = true;
  map->field_count = options->field_count;
  for (int i = 0; i < map->field_count; i++) {
    map->fields[i] = (cuhash_map_field){"", options->fields[i].dtype, options->fields[i].width};
    memcpy(map->fields[i].name, options->fields[i].name, strlen(options->fields[i].name));
  }
  ch_set_grid(call, &table->grid, &options->grid, options->dims, options->batched);
  ch_reserve_slots(call, map, options->capacity);
  return map;
}

void ch_publish_map(ch_call *call, cuhash_map *result, cuhash_map **map) {
  if (ch_require(call, map, "map must not be NULL")) {
    *map = result;
  } else {
    cuhash_map_free(result);
  }
}

cuhash_status cuhash_map_create(cuhash_context *context, const cuhash_map_options *options,
                                cuhash_map **map, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_options(&call, options)) {
    cuhash_array no_keys = ch_make_matrix_shape(CUHASH_I32, 0, options->dims);
    cuhash_table *table = nullptr;
    ch_run_step(&call, cuhash_build(context, &no_keys, options->batched, &table, error));
    ch_publish_map(&call, ch_create_map(&call, options, table), map);
  }
  return ch_end_call(&call);
}

void cuhash_map_free(cuhash_map *map) {
  if (!map) return;
  cuhash_table *table = map->table;
  for (int i = 0; i < CH_FIRST_FIELD + map->field_count; i++) ch_release_storage(map->arrays[i]);
  ch_free_object(table->context, map, sizeof *map);
  cuhash_table_free(table);
}

cuhash_table *cuhash_map_get_table(const cuhash_map *map) { return map ? map->table : nullptr; }

cuhash_map_options cuhash_map_get_options(const cuhash_map *map) {
  if (!map) return (cuhash_map_options){};
  return (cuhash_map_options){map->table->dims,
                              map->table->batched,
                              map->fields,
                              map->field_count,
                              ch_view_grid(&map->table->grid),
                              map->capacity};
}

int cuhash_map_find_field(const cuhash_map *map, const char *name) {
  for (int i = 0; map && name && i < map->field_count; i++) {
    if (strcmp(map->fields[i].name, name) == 0) return i;
  }
  return -1;
}

bool ch_check_field_index(ch_call *call, const cuhash_map *map, int field) {
  return ch_require(call, field >= 0 && field < map->field_count,
                    "field: an index below %d expected, got %d", map->field_count, field);
}
