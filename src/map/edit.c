// Sets and erases a map's keys. Every allocation precedes the first change to a value, and a call
// that fails undoes its integer sums and its insertion.
#include <stdio.h>

#include "kernels/map/slots.h"
#include "kernels/table/keys.h"
#include "src/map/map.h"

// The slots of a batch of keys.
typedef struct slot_batch {
  const cuhash_array *keys;
  int32_t *slots;  // in row order: -1 for a miss, until it has a slot, marked at its first row
  int64_t new_key_count;
  const int32_t *update_slots;  // as ch_update_map_array takes them
  const uint32_t *update_order;
  void *erase_workspace;
} slot_batch;

static ch_call begin_edit(const cuhash_map *map, cuhash_error *error) {
  return ch_begin_table_edit(cuhash_map_get_table(map), error);
}

static cuhash_array check_keys(ch_call *call, const cuhash_map *map, const cuhash_array *coords) {
  return ch_check_table_keys(call, coords, ch_is_ok(call) ? map->table->dims : 0);
}

// One key in host memory, as a batch on the call's device.
static cuhash_array upload_key(ch_call *call, const int32_t *key, int dims) {
  cuhash_array keys = ch_make_matrix_shape(CUHASH_I32, 1, dims);
  keys.data = (void *)ch_upload_bytes(call, key, (size_t)dims * sizeof *key);
  keys.device = call->context->device;
  return keys;
}

// ---- Slots on a GPU, which needs a build of the batch to find each key's first row

static const int32_t *find_first_rows(ch_call *call, const cuhash_array *keys) {
  ch_index index;
  ch_index_build(call, &index, keys, nullptr, ch_get_row_count(keys));
  int32_t *first_rows = ch_allocate_scratch(call, ch_get_row_count(keys), sizeof *first_rows);
  ch_index_query(call, &index, keys, first_rows, 0, true);
  ch_index_release(&index);
  return first_rows;
}

static ch_selection select_first_keys(ch_call *call, const int32_t *slots,
                                      const int32_t *first_rows, int64_t count, bool is_present) {
  ch_mark_first_keys_job job = {ch_allocate_scratch(call, count, 1), slots, first_rows, is_present};
  CH_LAUNCH(call, mark_first_keys, job, count);
  return ch_select_marked(call, job.marks, count);
}

// The sort is stable and ignores the mark, so each slot's first row comes first.
static void sort_slots(ch_call *call, slot_batch *batch, int64_t slot_count) {
  int64_t count = ch_get_row_count(batch->keys);
  uint32_t *words = ch_allocate_scratch(call, 4 * count, sizeof *words);
  if (!words) return;
  ch_sort_arrays input = {words, words + count}, output = {words + 2 * count, words + 3 * count};
  ch_copy_bytes(call, input.keys, batch->slots, (size_t)count * sizeof *words, CH_ON_DEVICE);
  ch_offset_indices_job sequence = {(int32_t *)input.values, nullptr, 0};
  CH_LAUNCH(call, offset_indices, sequence, count);
  int bit_count = 1;
  while (bit_count < 31 && slot_count >> bit_count) bit_count++;
  ch_sort_pairs(call, output, input, count, bit_count);
  batch->update_slots = (const int32_t *)output.keys;
  batch->update_order = output.values;
}

static void assign_sorted_slots(ch_call *call, slot_batch *batch, ch_row_pool pool) {
  int64_t count = ch_get_row_count(batch->keys);
  const int32_t *first_rows = find_first_rows(call, batch->keys);
  ch_assign_slots_job job = {batch->slots, first_rows,
                             select_first_keys(call, batch->slots, first_rows, count, false), pool};
  CH_LAUNCH(call, assign_slots, job, count);
  batch->new_key_count = job.new_keys.count;
  sort_slots(call, batch, pool.row_count + batch->new_key_count);
  batch->erase_workspace = ch_allocate_erase_workspace(call, count);
}

// ---- Setting values

static void insert_missing_keys(ch_call *call, cuhash_map *map, slot_batch *batch) {
  cuhash_table *table = map->table;
  int64_t count = ch_get_row_count(batch->keys);
  ch_require(call, count <= CUHASH_MAX_ROWS - table->index.key_count,
             "coords: the map's %" PRId64 " keys and these %" PRId64 " must total at most %d",
             table->index.key_count, count, CUHASH_MAX_ROWS);
  ch_row_pool pool = {ch_get_map_array(map, CH_FREE_SLOTS, 0).data, ch_count_free_slots(map),
                      table->row_count};
  int64_t span = ch_max(table->row_count, table->index.key_count + count);
  if (call->context->device == CUHASH_CPU) {
    ch_insert_job job = {.pool = &pool, .rows = batch->slots};
    ch_insert_table_keys(call, table, batch->keys, &job, span);
    batch->new_key_count = job.new_key_count;
    batch->update_slots = batch->slots;
    return;
  }
  assign_sorted_slots(call, batch, pool);
  ch_insert_job job = {.given_rows = batch->slots};
  if (batch->new_key_count) ch_insert_table_keys(call, table, batch->keys, &job, span);
}

static void update_array(ch_call *call, const cuhash_map *map, const slot_batch *batch, int array,
                         ch_update_job job) {
  job.count = ch_get_row_count(batch->keys);
  job.slots = batch->update_slots;
  job.order = batch->update_order;
  if (job.op != CH_FILL_NEW || batch->new_key_count) ch_update_map_array(call, map, array, job);
}

// Runs the jobs that can overflow, and undoes them all if one does.
static void add_integers(ch_call *call, const cuhash_map *map, const slot_batch *batch,
                         const ch_update_job *jobs) {
  int field = 0;
  int64_t error_row = -1;
  for (; field < map->field_count && error_row < 0; field++) {
    if (!jobs[field].error_index) continue;
    update_array(call, map, batch, CH_FIRST_FIELD + field, jobs[field]);
    error_row = ch_read_error_index(call, jobs[field].error_index);
  }
  if (error_row < 0) return;
  for (int i = 0; i < field; i++) {
    ch_update_job undo = jobs[i];
    undo.op = CH_UNDO_ADD;
    if (undo.error_index) update_array(call, map, batch, CH_FIRST_FIELD + i, undo);
  }
  const cuhash_map_field *failed = map->fields + field - 1;
  ch_fail(call, CUHASH_INVALID, "values.%s: %s overflow in the sum at row %" PRId64, failed->name,
          cuhash_dtype_name(failed->dtype), error_row + 1);
}

static ch_update_job make_job(ch_call *call, const cuhash_map_field *field,
                              cuhash_map_update update, int64_t count) {
  static const ch_update_op ops[] = {[CUHASH_MAP_REPLACE] = CH_REPLACE,
                                     [CUHASH_MAP_ADD] = CH_ADD,
                                     [CUHASH_MAP_MIN] = CH_KEEP_MIN,
                                     [CUHASH_MAP_MAX] = CH_KEEP_MAX};
  if (!update.values || !ch_is_ok(call)) return (ch_update_job){.op = CH_FILL_NEW};
  char name[sizeof "values." + CUHASH_MAX_MAP_FIELD_NAME];
  (void)snprintf(name, sizeof name, "values.%s", field->name);
  if ((unsigned)update.op > CUHASH_MAP_MAX) {
    ch_fail(call, CUHASH_INVALID, "op must be a cuhash_map_op, got %d", (int)update.op);
    return (ch_update_job){};
  }
  ch_require(call, update.op != CUHASH_MAP_ADD || field->dtype != CUHASH_BOOL,
             "op: cannot add to the bool field '%s'; use max", field->name);
  cuhash_array values = ch_prepare_operand(call, update.values, name);
  int64_t width = ch_max(field->width, 1), length = values.shape[0];
  bool has_width = values.rank == 2 ? values.shape[1] == width : values.rank == 1 && width == 1;
  bool has_row_per_key = length == count && (has_width || (values.rank == 1 && count == 0));
  bool is_one_row = field->width && (values.rank == 1 ? length == width : has_width && length == 1);
  ch_require(call, values.rank == 0 || has_row_per_key || is_one_row,
             "%s: %" PRId64 " rows of width %" PRId64 ", or one value for all, expected, got %s",
             name, count, width, cuhash_describe(&values).text);
  bool can_overflow = update.op == CUHASH_MAP_ADD && !ch_is_float(field->dtype);
  return (ch_update_job){.op = ops[update.op],
                         .values = ch_ensure_dtype(call, &values, field->dtype, name).data,
                         .row_stride = values.rank && has_row_per_key ? width : 0,
                         .column_stride = values.rank > 0,
                         .error_index = can_overflow ? ch_create_error_index(call) : nullptr};
}

// `jobs` has an entry per field, and `batch` at least one key.
static void apply_jobs(ch_call *call, cuhash_map *map, slot_batch batch,
                       const ch_update_job *jobs) {
  cuhash_table *table = map->table;
  insert_missing_keys(call, map, &batch);
  if (!ch_is_ok(call)) return;
  ch_reserve_slots(call, map, table->index.key_count);
  add_integers(call, map, &batch, jobs);
  if (!ch_is_ok(call)) {
    ch_undo_insertion(table, batch.keys, batch.slots, batch.erase_workspace);
    return;
  }
  for (int field = 0; field < map->field_count; field++) {
    if (!jobs[field].error_index)
      update_array(call, map, &batch, CH_FIRST_FIELD + field, jobs[field]);
  }
  update_array(call, map, &batch, CH_IS_USED, (ch_update_job){.op = CH_FILL_NEW, .fill = 1});
  table->row_count = ch_max(table->row_count, table->index.key_count);
}

cuhash_status cuhash_map_set_values(cuhash_map *map, const cuhash_array *coords,
                                    const cuhash_map_update *updates, cuhash_error *error) {
  ch_call call = begin_edit(map, error);
  cuhash_array keys = check_keys(&call, map, coords);
  if (!ch_require(&call, updates || !map->field_count, "updates must not be NULL"))
    return ch_end_call(&call);
  ch_update_job jobs[CUHASH_MAX_MAP_FIELDS];
  for (int field = 0; field < map->field_count; field++)
    jobs[field] = make_job(&call, map->fields + field, updates[field], ch_get_row_count(&keys));
  if (ch_get_row_count(&keys))
    apply_jobs(&call, map, (slot_batch){&keys, ch_query_rows(&call, map->table, &keys)}, jobs);
  return ch_end_call(&call);
}

// Converts `numbers` to the field's type.
static void store_numbers(ch_call *call, void *row, const cuhash_map_field *field,
                          const cuhash_number *numbers) {
  ch_elements elements = {row, field->dtype};
  for (int i = 0; i < ch_max(field->width, 1); i++) {
    if (ch_is_float(field->dtype)) {
      ch_set_element_f64(elements, i, numbers[i].real);
      continue;
    }
    ch_set_element_bits(elements, i, numbers[i].integer);
    ch_require(call, ch_get_element_i64(elements, i) == numbers[i].integer,
               "value: %" PRId64 " is not within %s, the type of '%s'", numbers[i].integer,
               cuhash_dtype_name(field->dtype), field->name);
  }
}

static void insert_key(ch_call *call, cuhash_map *map, const int32_t *key, int field,
                       const void *row, size_t row_bytes) {
  cuhash_array keys = upload_key(call, key, map->table->dims);
  int32_t miss = -1;
  ch_update_job jobs[CUHASH_MAX_MAP_FIELDS];
  for (int i = 0; i < map->field_count; i++) jobs[i] = (ch_update_job){.op = CH_FILL_NEW};
  jobs[field] = (ch_update_job){
      .op = CH_REPLACE, .values = ch_upload_bytes(call, row, row_bytes), .column_stride = 1};
  apply_jobs(call, map, (slot_batch){&keys, (int32_t *)ch_upload_bytes(call, &miss, sizeof miss)},
             jobs);
}

cuhash_status cuhash_map_set_value(cuhash_map *map, int field, const int32_t *key, int dims,
                                   const cuhash_number *value, cuhash_error *error) {
  ch_call call = begin_edit(map, error);
  int32_t slot = -1;
  if (!ch_require(&call, value, "value must not be NULL") ||
      !ch_check_field_index(&call, map, field) ||
      !ch_run_step(&call, cuhash_find(map->table, key, dims, &slot, error))) {
    return ch_end_call(&call);
  }
  const cuhash_map_field *format = map->fields + field;
  size_t row_bytes = (size_t)ch_max(format->width, 1) * ch_get_dtype_size(format->dtype);
  cuhash_number row[CUHASH_MAX_MAP_FIELD_WIDTH];
  memset(row, 0, row_bytes);
  store_numbers(&call, row, format, value);
  if (slot < 0) {
    insert_key(&call, map, key, field, row, row_bytes);
  } else {
    char *values = map->arrays[CH_FIRST_FIELD + field]->data;
    ch_copy_bytes(&call, values + (size_t)slot * row_bytes, row, row_bytes, CH_UPLOAD);
  }
  return ch_end_call(&call);
}

// ---- Erasing

// Writes the distinct `slots` that are not misses to `output`, in first-seen order.
static void list_erased_slots(ch_call *call, int32_t *output, const cuhash_array *keys,
                              const int32_t *slots) {
  int64_t count = ch_get_row_count(keys);
  ch_selection erased = select_first_keys(call, slots, find_first_rows(call, keys), count, true);
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, erased.count));
  ch_list_members(call, &rows, &erased, 0);
  cuhash_array input = ch_make_vector_shape(CUHASH_I32, count), result = rows;
  input.data = (void *)slots;
  result.data = output;
  ch_gather_rows(call, &result, &input, &rows, 0);
}

// Pushes the keys' slots on the stack of free slots, and returns their count.
static int64_t erase_keys(ch_call *call, cuhash_map *map, const cuhash_array *keys) {
  if (!ch_is_ok(call) || !map->table->index.key_count || !ch_get_row_count(keys)) return 0;
  int32_t *freed = (int32_t *)map->arrays[CH_FREE_SLOTS]->data + ch_count_free_slots(map);
  ch_erase_job job = {.erased_rows = freed};
  if (call->context->device != CUHASH_CPU) {
    job = (ch_erase_job){.rows = ch_query_rows(call, map->table, keys)};
    list_erased_slots(call, freed, keys, job.rows);
  }
  int64_t count = ch_erase_table_keys(call, map->table, keys, job);
  ch_update_map_array(call, map, CH_IS_USED,
                      (ch_update_job){.op = CH_FILL_ALL, .count = count, .slots = freed});
  return count;
}

cuhash_status cuhash_map_erase_keys(cuhash_map *map, const cuhash_array *coords,
                                    cuhash_error *error) {
  ch_call call = begin_edit(map, error);
  cuhash_array keys = check_keys(&call, map, coords);
  erase_keys(&call, map, &keys);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_erase_key(cuhash_map *map, const int32_t *key, int dims, bool *found,
                                   cuhash_error *error) {
  ch_call call = begin_edit(map, error);
  if (ch_require(&call, key && found, "key and found must not be NULL") &&
      ch_require(&call, dims == map->table->dims,
                 "key: the table has %d dimensions, but this has %d", map->table->dims, dims)) {
    cuhash_array keys = upload_key(&call, key, dims);
    *found = erase_keys(&call, map, &keys) > 0;
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_map_clear(cuhash_map *map, cuhash_error *error) {
  ch_call call = begin_edit(map, error);
  if (ch_is_ok(&call)) ch_clear_table(&call, map->table);
  return ch_end_call(&call);
}
