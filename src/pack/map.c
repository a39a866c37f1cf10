// Stores a map as tensors and one metadata entry. docs/maps.md specifies the layout.
#include <stdio.h>
#include <xxhash.h>

#include "src/pack/pack.h"

enum { MAP_VERSION = 1, NAME_BYTES = CUHASH_MAX_MAP_FIELD_NAME + 1 };
enum { FIELD_NAMES, GRID, KEYS, SLOTS, FREE_SLOTS, FIRST_FIELD };
enum { MAX_PART_COUNT = FIRST_FIELD + CUHASH_MAX_MAP_FIELDS };
static const char *const suffixes[FIRST_FIELD + 1] = {".fields", ".grid", ".keys",
                                                      ".slots",  ".free", ".values."};

// `parts` are in host memory, and each holds a reference.
typedef struct stored_map {
  cuhash_array parts[MAX_PART_COUNT];
  int part_count, batched;
} stored_map;

static void release_parts(stored_map *map) {
  for (int i = 0; i < MAX_PART_COUNT; i++) cuhash_release(map->parts + i);
}

static const char *get_field_name(const stored_map *map, int field) {
  return (const char *)map->parts[FIELD_NAMES].data + (ptrdiff_t)field * NAME_BYTES;
}

static cuhash_text get_part_name(ch_call *call, const stored_map *map, cuhash_text name, int part) {
  name = ch_concat_text(call, name, cuhash_text_of(suffixes[ch_min(part, FIRST_FIELD)]));
  if (part < FIRST_FIELD) return name;
  return ch_concat_text(call, name, cuhash_text_of(get_field_name(map, part - FIRST_FIELD)));
}

static cuhash_label format_summary(const stored_map *map) {
  const int64_t attributes[] = {MAP_VERSION, map->batched};
  uint64_t hash = XXH3_64bits(attributes, sizeof attributes);
  for (int i = 0; i < map->part_count; i++) {
    cuhash_label type = cuhash_describe(map->parts + i);
    const cuhash_array *part = map->parts + i;
    hash = XXH3_64bits_withSeed(type.text, strcspn(type.text, " "), hash);
    hash = XXH3_64bits_withSeed(part->shape, (size_t)part->rank * sizeof *part->shape, hash);
    hash = XXH3_64bits_withSeed(part->data, cuhash_bytes(part), hash);
  }
  cuhash_label summary;
  (void)snprintf(summary.text, sizeof summary.text, "version=%d batched=%d xxh3=%016" PRIx64,
                 MAP_VERSION, map->batched, hash);
  return summary;
}

// ---- Storing

static void store_part(ch_call *call, stored_map *stored, int part, const cuhash_array *array) {
  cuhash_array copy = ch_prepare_host_operand(call, array, "map");
  stored->parts[part] = cuhash_retain(&copy);
}

static void store_options(ch_call *call, stored_map *stored, cuhash_map_options options) {
  int axis_count = options.grid.size.count;
  cuhash_array names = ch_allocate_host_temporary(
      call, ch_make_matrix_shape(CUHASH_U8, options.field_count, NAME_BYTES));
  cuhash_array grid =
      ch_allocate_host_temporary(call, ch_make_matrix_shape(CUHASH_F64, 2, axis_count));
  if (!ch_is_ok(call)) return;
  for (int field = 0; field < options.field_count; field++) {
    ch_check_text(call, cuhash_text_of(options.fields[field].name), "a field's name");
    memcpy((char *)names.data + (ptrdiff_t)field * NAME_BYTES, options.fields[field].name,
           NAME_BYTES);
  }
  for (int axis = 0; axis < axis_count; axis++) {
    ((double *)grid.data)[axis] = options.grid.size.values[axis];
    ((double *)grid.data)[axis_count + axis] = options.grid.origin.values[axis];
  }
  store_part(call, stored, FIELD_NAMES, &names);
  store_part(call, stored, GRID, &grid);
  stored->part_count = FIRST_FIELD + options.field_count;
  stored->batched = options.batched;
}

static void store_map(ch_call *call, stored_map *stored, cuhash_map *map) {
  cuhash_map_snapshot snapshot = {};
  ch_run_step(call, cuhash_map_take_snapshot(map, &snapshot, call->error));
  store_options(call, stored, cuhash_map_get_options(map));
  store_part(call, stored, KEYS, &snapshot.coords);
  store_part(call, stored, SLOTS, &snapshot.slots);
  store_part(call, stored, FREE_SLOTS, &snapshot.free_slots);
  for (int part = FIRST_FIELD; part < stored->part_count; part++)
    store_part(call, stored, part, snapshot.values + part - FIRST_FIELD);
  cuhash_map_release_snapshot(&snapshot);
}

// All steps that can fail precede the first modification of `pack`.
static void insert_map(ch_call *call, cuhash_pack *pack, cuhash_text name, const stored_map *map) {
  if (!ch_reserve_entries(call, &pack->tensors, map->part_count) ||
      !ch_reserve_entries(call, &pack->metadata, 1)) {
    return;
  }
  ch_entry *tensors[MAX_PART_COUNT];
  for (int i = 0; i < map->part_count; i++) {
    tensors[i] =
        ch_create_tensor(call, pack, get_part_name(call, map, name, i), map->parts + i, nullptr);
  }
  cuhash_text key = ch_concat_text(call, cuhash_text_of(CH_MAP_PREFIX), name);
  ch_entry *metadata = ch_create_entry(call, key, cuhash_text_of(format_summary(map).text));
  for (int i = 0; !metadata && i < map->part_count; i++) ch_free_entry(pack->context, tensors[i]);
  if (!metadata) return;
  ch_insert_entry(pack->context, &pack->metadata, metadata);
  for (int i = 0; i < map->part_count; i++) ch_insert_tensor(pack, tensors[i]);
}

cuhash_status cuhash_pack_add_map(cuhash_pack *pack, cuhash_text name, cuhash_map *map,
                                  cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(pack->context, error);
  stored_map stored = {};
  if (ch_check_text(&call, name, "name") && ch_check_unique_name(&call, pack, name)) {
    ch_call map_call = ch_begin_call(cuhash_table_context(cuhash_map_get_table(map)), error);
    store_map(&map_call, &stored, map);
    if (ch_run_step(&call, ch_end_call(&map_call))) insert_map(&call, pack, name, &stored);
  }
  release_parts(&stored);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_save(cuhash_map *map, const char *path, cuhash_error *error) {
  cuhash_pack *pack = nullptr;
  cuhash_context *context = cuhash_table_context(cuhash_map_get_table(map));
  cuhash_status status = cuhash_pack_new(context, &pack, error);
  if (!status) status = cuhash_pack_add_map(pack, cuhash_text_of("map"), map, error);
  if (!status) status = cuhash_pack_save(pack, path, error);
  cuhash_pack_free(pack);
  return status;
}

// ---- Restoring

#define reject_map(call, pack, name, format, ...) \
  ch_reject_pack(call, pack, "map '%.*s' " format, CH_TEXT_ARGS(name) __VA_OPT__(, ) __VA_ARGS__)

static bool read_part(ch_call *call, const cuhash_pack *pack, cuhash_text name, stored_map *map,
                      int part) {
  cuhash_text tensor_name = get_part_name(call, map, name, part);
  if (!ch_is_ok(call) || !cuhash_pack_has(pack, CUHASH_PACK_TENSORS, tensor_name)) {
    return reject_map(call, pack, name, "is damaged: its tensor '%.*s' is missing",
                      CH_TEXT_ARGS(tensor_name));
  }
  return ch_run_step(call, cuhash_pack_get(call->context->host, pack, tensor_name,
                                           map->parts + part, call->error));
}

static bool has_valid_header_parts(const stored_map *map) {
  const cuhash_array *names = map->parts + FIELD_NAMES, *grid = map->parts + GRID,
                     *keys = map->parts + KEYS;
  bool is_valid = names->dtype == CUHASH_U8 && names->rank == 2 &&
                  names->shape[0] <= CUHASH_MAX_MAP_FIELDS && names->shape[1] == NAME_BYTES &&
                  grid->dtype == CUHASH_F64 && grid->rank == 2 && grid->shape[0] == 2 &&
                  grid->shape[1] <= CUHASH_MAX_DIMS && keys->dtype == CUHASH_I32 &&
                  keys->rank == 2 && keys->shape[1] <= CUHASH_MAX_DIMS;
  for (int field = 0; is_valid && field < names->shape[0]; field++)
    is_valid = get_field_name(map, field)[NAME_BYTES - 1] == 0;
  return is_valid;
}

// The metadata is parsed leniently, because it must then equal format_summary() of the parts.
static bool load_map(ch_call *call, const cuhash_pack *pack, cuhash_text name, stored_map *map) {
  const ch_entry *metadata = ch_find_entry(&pack->metadata, CH_MAP_PREFIX, name);
  if (!metadata) return reject_map(call, pack, name, "is not in the pack");
  int version = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths prevent overflow
  int count = sscanf(metadata->value.bytes, "version=%9d batched=%1d", &version, &map->batched);
  if (version > MAP_VERSION) {
    return reject_map(call, pack, name, "has version %d, newer than this cuhash reads (%d)",
                      version, MAP_VERSION);
  }
  if (count != 2) return reject_map(call, pack, name, "is damaged: its metadata is malformed");
  for (int part = 0; part < FIRST_FIELD; part++) read_part(call, pack, name, map, part);
  if (!ch_is_ok(call) || !has_valid_header_parts(map))
    return reject_map(call, pack, name, "is damaged: its tensors have the wrong types or shapes");
  map->part_count = FIRST_FIELD + (int)map->parts[FIELD_NAMES].shape[0];
  for (int part = FIRST_FIELD; part < map->part_count; part++)
    read_part(call, pack, name, map, part);
  return ch_is_ok(call) &&
         (ch_is_text_equal(metadata->value, format_summary(map).text) ||
          reject_map(call, pack, name, "is damaged: its checksum does not match"));
}

// If the parts match the checksum but are not a valid map, the status is CUHASH_BAD_FILE.
static void restore_map(ch_call *call, const cuhash_pack *pack, cuhash_text name,
                        const stored_map *stored, cuhash_map **map) {
  const cuhash_array *parts = stored->parts;
  const double *grid = parts[GRID].data;
  int axis_count = (int)parts[GRID].shape[1];
  cuhash_map_field fields[CUHASH_MAX_MAP_FIELDS];
  cuhash_map_options options = {.dims = (int)parts[KEYS].shape[1],
                                .batched = stored->batched != 0,
                                .fields = fields,
                                .field_count = stored->part_count - FIRST_FIELD,
                                .grid = {{grid, axis_count}, {grid + axis_count, axis_count}}};
  cuhash_map_snapshot snapshot = {parts[KEYS], parts[SLOTS], parts[FREE_SLOTS]};
  for (int field = 0; field < options.field_count; field++) {
    cuhash_array values = snapshot.values[field] = parts[FIRST_FIELD + field];
    int width = values.rank > 1 ? (int)ch_min(values.shape[1], INT32_MAX) : 0;
    fields[field] = (cuhash_map_field){"", values.dtype, width};
    memcpy(fields[field].name, get_field_name(stored, field), NAME_BYTES);
  }
  cuhash_error cause = {};
  cuhash_status status = cuhash_map_restore(call->context, &options, &snapshot, map, &cause);
  if (status == CUHASH_INVALID) reject_map(call, pack, name, "is damaged: %.300s", cause.message);
  if (status != CUHASH_OK) ch_fail(call, status, "%s", cause.message);
}

cuhash_status cuhash_pack_get_map(cuhash_context *context, const cuhash_pack *pack,
                                  cuhash_text name, cuhash_map **map, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, map, "map must not be NULL") && !name.bytes) {
    int64_t count = cuhash_pack_count(pack, CUHASH_PACK_MAPS);
    if (count == 0) ch_reject_pack(&call, pack, "it is a pack that holds no map");
    if (count > 1)
      ch_reject_pack(&call, pack, "it holds %" PRId64 " maps; select one by name", count);
    name = cuhash_pack_name(pack, CUHASH_PACK_MAPS, 0);
  }
  stored_map stored = {};
  if (ch_is_ok(&call) && load_map(&call, pack, name, &stored))
    restore_map(&call, pack, name, &stored, map);
  release_parts(&stored);
  return ch_end_call(&call);
}

cuhash_status cuhash_map_open(cuhash_context *context, const char *path, cuhash_map **map,
                              cuhash_error *error) {
  cuhash_pack *pack = nullptr;
  cuhash_status status = cuhash_pack_open(context, path, &pack, error);
  if (!status) status = cuhash_pack_get_map(context, pack, (cuhash_text){}, map, error);
  cuhash_pack_free(pack);
  return status;
}
