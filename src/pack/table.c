// Stores a table as three or four tensors and one metadata entry. docs/packs.md specifies the
// layout.
#include <stdio.h>
#include <xxhash.h>

#include "src/pack/pack.h"
#include "src/support/narrow.h"
#include "src/table/table.h"

// A table has the lowest version that can hold it, so that earlier releases can read it.
enum { FIRST_VERSION = 1, GRID_VERSION = 2 };
enum { MIN_COORDS, KEYS, ROWS, GRID, MAX_PART_COUNT };
static const char *const suffixes[MAX_PART_COUNT] = {".least", ".keys", ".rows", ".grid"};

// `parts` are in host memory. parts[ROWS] is empty when the rows are 0, 1, 2 and so on.
typedef struct stored_table {
  cuhash_array parts[MAX_PART_COUNT];
  int64_t row_count;
  int version, batched;
  cuhash_storage *key_memory;  // owns parts[KEYS] if read; released early for the build to reuse
} stored_table;

static int count_parts(const stored_table *table) {
  return table->version == GRID_VERSION ? GRID + 1 : ROWS + 1;
}

static uint64_t compute_checksum(const stored_table *table) {
  const cuhash_array *keys = table->parts + KEYS;
  const int64_t attributes[] = {table->version,
                                table->row_count,
                                table->batched,
                                keys->shape[0],
                                keys->shape[1],
                                (int64_t)cuhash_dtype_size(keys->dtype),
                                table->parts[ROWS].shape[0]};
  uint64_t hash = XXH3_64bits(attributes, sizeof attributes);
  for (int i = 0; i < count_parts(table); i++) {
    hash = XXH3_64bits_withSeed(table->parts[i].data, cuhash_bytes(table->parts + i), hash);
  }
  return hash;
}

static cuhash_label format_summary(const stored_table *table) {
  cuhash_label summary;
  (void)snprintf(summary.text, sizeof summary.text,
                 "version=%d numbered=%" PRId64 " batched=%d xxh3=%016" PRIx64, table->version,
                 table->row_count, table->batched, compute_checksum(table));
  return summary;
}

// ---- Storing

static void store_keys(ch_call *call, const cuhash_array *coords, stored_table *table) {
  table->parts[MIN_COORDS] =
      ch_allocate_host_temporary(call, ch_make_vector_shape(CUHASH_I32, coords->shape[1]));
  ch_narrowing narrowing =
      ch_choose_narrowing(call, coords, table->parts[MIN_COORDS].data, nullptr);
  table->parts[KEYS] = ch_allocate_host_temporary(
      call, ch_replace_dtype(*coords, ch_get_narrow_dtype(narrowing.width)));
  ch_narrow_values(call, table->parts[KEYS].data,
                   ch_prepare_host_operand(call, coords, "keys").data, coords->shape[0], narrowing);
}

static cuhash_array store_rows(ch_call *call, const cuhash_array *rows) {
  cuhash_array host_rows = ch_prepare_host_operand(call, rows, "rows");
  int64_t count = host_rows.shape[0];
  bool is_consecutive = count == 0 || ((const int32_t *)host_rows.data)[count - 1] == count - 1;
  return is_consecutive ? ch_allocate_host_temporary(call, ch_make_vector_shape(CUHASH_I32, 0))
                        : host_rows;
}

static stored_table store_table(ch_call *call, cuhash_table *table) {
  cuhash_array coords = {}, rows = {};
  cuhash_stats stats = {};
  ch_run_step(call, cuhash_table_stats(table, &stats, call->error));
  ch_run_step(call, cuhash_keys(table, 0, &coords, &rows, call->error));
  stored_table stored = {.row_count = stats.rows, .batched = stats.batched};
  if (ch_is_ok(call)) stored.parts[GRID] = ch_serialize_grid(&table->grid);
  stored.version = stored.parts[GRID].data ? GRID_VERSION : FIRST_VERSION;
  store_keys(call, &coords, &stored);
  stored.parts[ROWS] = store_rows(call, &rows);
  cuhash_release(&coords);
  // parts[ROWS] may alias `rows`, so the call owns it like the other parts.
  ch_adopt_storage(call, rows.owner);
  return stored;
}

// All steps that can fail precede the first modification of `pack`.
static void insert_table(ch_call *call, cuhash_pack *pack, cuhash_text name,
                         const stored_table *table) {
  ch_entry *parts[MAX_PART_COUNT] = {};
  for (int i = 0; i < count_parts(table); i++) {
    cuhash_text part = ch_concat_text(call, name, cuhash_text_of(suffixes[i]));
    parts[i] = ch_create_tensor(call, pack, part, table->parts + i, nullptr);
  }
  cuhash_label summary = format_summary(table);
  ch_entry *metadata =
      ch_create_entry(call, ch_concat_text(call, cuhash_text_of(CH_TABLE_PREFIX), name),
                      cuhash_text_of(summary.text));
  if (metadata) ch_insert_entry(pack->context, &pack->metadata, metadata);
  for (int i = 0; i < count_parts(table); i++) {
    if (metadata) {
      ch_insert_tensor(pack, parts[i]);
    } else {
      ch_free_entry(pack->context, parts[i]);
    }
  }
}

cuhash_status cuhash_pack_add_table(cuhash_pack *pack, cuhash_text name, cuhash_table *table,
                                    cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call pack_call = ch_begin_call(pack->context, error);
  if (ch_check_text(&pack_call, name, "name") && ch_check_unique_name(&pack_call, pack, name) &&
      ch_reserve_entries(&pack_call, &pack->metadata, 1)) {
    ch_call table_call = ch_begin_call(cuhash_table_context(table), error);
    stored_table stored = store_table(&table_call, table);
    if (ch_run_step(&pack_call, table_call.status) &&
        ch_reserve_entries(&pack_call, &pack->tensors, count_parts(&stored))) {
      insert_table(&pack_call, pack, name, &stored);
    }
    ch_end_call(&table_call);
  }
  return ch_end_call(&pack_call);
}

cuhash_status cuhash_table_save(cuhash_table *table, const char *path, cuhash_error *error) {
  cuhash_pack *pack = nullptr;
  cuhash_status status = cuhash_pack_new(cuhash_table_context(table), &pack, error);
  if (!status) status = cuhash_pack_add_table(pack, cuhash_text_of("table"), table, error);
  if (!status) status = cuhash_pack_save(pack, path, error);
  cuhash_pack_free(pack);
  return status;
}

// ---- Restoring

#define reject_table(call, pack, name, format, ...) \
  ch_reject_pack(call, pack, "table '%.*s' " format, CH_TEXT_ARGS(name) __VA_OPT__(, ) __VA_ARGS__)

static cuhash_array read_part(ch_call *call, const cuhash_pack *pack, cuhash_text name, int part,
                              stored_table *table) {
  cuhash_text tensor_name = ch_concat_text(call, name, cuhash_text_of(suffixes[part]));
  const ch_entry *entry = ch_find_entry(&pack->tensors, "", tensor_name);
  if (!entry) {
    reject_table(call, pack, name, "is damaged: its tensor '%.*s' is missing",
                 CH_TEXT_ARGS(tensor_name));
    return (cuhash_array){};
  }
  const ch_tensor *tensor = &entry->tensor;
  if (tensor->array.owner) return ch_prepare_host_operand(call, &tensor->array, "table");
  cuhash_array view = tensor->array;
  cuhash_storage *memory = ch_create_storage(call, call->context->host, 1, tensor->size);
  if (!memory) return view;
  if (part == KEYS) table->key_memory = memory;
  view.data = part == KEYS ? memory->data : ch_adopt_storage(call, memory);
  ch_input_read(call, &pack->source, pack->data_start + tensor->start, view.data, tensor->size);
  return view;
}

static bool is_i32_vector(const cuhash_array *array, int64_t size) {
  return array->dtype == CUHASH_I32 && array->rank == 1 && array->shape[0] == size;
}

static bool is_grid_shaped(const cuhash_array *array) {
  return array->dtype == CUHASH_F64 && array->rank == 2 && array->shape[0] == 2 &&
         array->shape[1] >= 1 && array->shape[1] <= CUHASH_MAX_DIMS;
}

static bool has_consistent_parts(const stored_table *table) {
  const cuhash_array *keys = table->parts + KEYS, *rows = table->parts + ROWS;
  return keys->rank == 2 &&
         keys->dtype == ch_get_narrow_dtype((int)cuhash_dtype_size(keys->dtype)) &&
         keys->shape[1] <= CUHASH_MAX_DIMS &&
         is_i32_vector(table->parts + MIN_COORDS, keys->shape[1]) &&
         (is_i32_vector(rows, 0) || is_i32_vector(rows, keys->shape[0])) &&
         (table->version != GRID_VERSION || is_grid_shaped(table->parts + GRID));
}

// The metadata is parsed leniently, because it must then equal format_summary() of the parts.
static bool load_table(ch_call *call, const cuhash_pack *pack, cuhash_text name,
                       stored_table *table) {
  const ch_entry *metadata = ch_find_entry(&pack->metadata, CH_TABLE_PREFIX, name);
  if (!metadata) return reject_table(call, pack, name, "is not in the pack");
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths prevent overflow
  int field_count = sscanf(metadata->value.bytes, "version=%9d numbered=%10" SCNd64 " batched=%1d",
                           &table->version, &table->row_count, &table->batched);
  if (table->version > GRID_VERSION) {
    return reject_table(call, pack, name, "has version %d, newer than this cuhash reads (%d)",
                        table->version, GRID_VERSION);
  }
  if (field_count != 3 || table->version < FIRST_VERSION)
    return reject_table(call, pack, name, "is damaged: its metadata is malformed");
  for (int i = 0; i < count_parts(table); i++)
    table->parts[i] = read_part(call, pack, name, i, table);
  if (!ch_is_ok(call) || !has_consistent_parts(table)) {
    return reject_table(call, pack, name, "is damaged: its tensors have the wrong types or shapes");
  }
  return ch_is_text_equal(metadata->value, format_summary(table).text) ||
         reject_table(call, pack, name, "is damaged: its checksum does not match");
}

// For a GPU, narrow keys are widened after the upload, since the bus is slower than either memory.
static cuhash_array widen_keys(ch_call *call, const stored_table *table) {
  const cuhash_array *narrow = table->parts + KEYS, *min_coords = table->parts + MIN_COORDS;
  ch_narrowing narrowing = {(int)cuhash_dtype_size(narrow->dtype), narrow->shape[1],
                            min_coords->data};
  bool on_gpu =
      call->context->device != CUHASH_CPU && narrowing.width < 4 && cuhash_elements(narrow);
  cuhash_array keys = (on_gpu ? ch_allocate_temporary : ch_allocate_host_temporary)(
      call, ch_replace_dtype(*narrow, CUHASH_I32));
  if (on_gpu) {
    ch_run_step(call,
                cuhash_combine(call->context, narrow, CUHASH_ADD, min_coords, &keys, call->error));
  } else {
    ch_widen_values(call, keys.data, narrow->data, narrow->shape[0], narrowing);
  }
  return keys;
}

// If the parts match the checksum but are not a valid table, the status is CUHASH_BAD_FILE.
static void restore_table(ch_call *call, const cuhash_pack *pack, cuhash_text name,
                          stored_table *stored, cuhash_table **table) {
  cuhash_error cause = {};
  ch_call inner_call = ch_begin_call(call->context, &cause);
  cuhash_array keys = widen_keys(&inner_call, stored);
  ch_release_storage(stored->key_memory);
  stored->key_memory = nullptr;
  const cuhash_array *rows = stored->parts[ROWS].shape[0] ? stored->parts + ROWS : nullptr;
  bool is_restored =
      ch_run_step(&inner_call, cuhash_restore(call->context, &keys, rows, stored->row_count,
                                              stored->batched != 0, table, &cause));
  if (is_restored && stored->version == GRID_VERSION) {
    cuhash_grid grid =
        ch_deserialize_grid(stored->parts[GRID].data, (int)stored->parts[GRID].shape[1]);
    if (!ch_run_step(&inner_call, cuhash_table_set_grid(*table, &grid, &cause))) {
      cuhash_table_free(*table);
      *table = nullptr;
    }
  }
  cuhash_status status = ch_end_call(&inner_call);
  if (status == CUHASH_INVALID) reject_table(call, pack, name, "is damaged: %.300s", cause.message);
  if (status != CUHASH_OK) ch_fail(call, status, "%s", cause.message);
}

static cuhash_text get_only_table_name(ch_call *call, const cuhash_pack *pack) {
  int64_t count = cuhash_pack_count(pack, CUHASH_PACK_TABLES);
  if (count == 0) ch_reject_pack(call, pack, "it is a pack that holds no table");
  if (count > 1)
    ch_reject_pack(call, pack, "it holds %" PRId64 " tables; select one by name", count);
  return cuhash_pack_name(pack, CUHASH_PACK_TABLES, 0);
}

cuhash_status cuhash_pack_get_table(cuhash_context *context, const cuhash_pack *pack,
                                    cuhash_text name, cuhash_table **table, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, table, "table must not be NULL") && !name.bytes) {
    name = get_only_table_name(&call, pack);
  }
  stored_table stored = {};
  if (ch_is_ok(&call) && load_table(&call, pack, name, &stored))
    restore_table(&call, pack, name, &stored, table);
  ch_release_storage(stored.key_memory);
  return ch_end_call(&call);
}

cuhash_status cuhash_table_open(cuhash_context *context, const char *path, cuhash_table **table,
                                cuhash_error *error) {
  cuhash_pack *pack = nullptr;
  cuhash_status status = cuhash_pack_open(context, path, &pack, error);
  if (!status) status = cuhash_pack_get_table(context, pack, (cuhash_text){}, table, error);
  cuhash_pack_free(pack);
  return status;
}
