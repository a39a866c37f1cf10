// A Burnpack file as an array: one of its tensors, or the keys of one of its tables.
#include <stdio.h>

#include "src/io/cells.h"
#include "src/io/formats.h"
#include "src/pack/pack.h"

// In a pack saved with fields, this metadata entry names the tensor of the values.
static const char values_key[] = "cuhash.values";

enum { TENSORS_PER_TABLE = 3 };  // and one more for a grid

static void reject_name(ch_call *call, const cuhash_reader *reader, const cuhash_pack *pack,
                        const char *name) {
  char list[400] = "";
  size_t length = 0;
  static const cuhash_pack_list kinds[] = {CUHASH_PACK_TABLES, CUHASH_PACK_TENSORS};
  for (int kind = 0; kind < 2; kind++) {
    for (int64_t i = 0; i < cuhash_pack_count(pack, kinds[kind]) && length < sizeof list; i++) {
      length += (size_t)snprintf(list + length, sizeof list - length, "%s%.*s", length ? ", " : "",
                                 CH_TEXT_ARGS(cuhash_pack_name(pack, kinds[kind], i)));
    }
  }
  const char *ellipsis = length < sizeof list ? "" : "...";
  ch_require_in_file(call, reader, length, "the file holds no tensor");
  ch_require_in_file(call, reader, !name, "name: the file has no tensor '%.80s', only: %s%s", name,
                     list, ellipsis);
  ch_reject_file(call, reader,
                 "the file holds several tensors; the option name can select one of: %s%s", list,
                 ellipsis);
}

static cuhash_text get_default_name(ch_call *call, const cuhash_pack *pack) {
  int64_t tensor_count = cuhash_pack_count(pack, CUHASH_PACK_TENSORS);
  if (cuhash_pack_count(pack, CUHASH_PACK_TABLES) == 1) {
    cuhash_text name = cuhash_pack_name(pack, CUHASH_PACK_TABLES, 0);
    bool has_grid = cuhash_pack_has(pack, CUHASH_PACK_TENSORS,
                                    ch_concat_text(call, name, cuhash_text_of(".grid")));
    if (tensor_count <= TENSORS_PER_TABLE + has_grid) return name;
  }
  return tensor_count == 1 ? cuhash_pack_name(pack, CUHASH_PACK_TENSORS, 0)
                           : cuhash_pack_value(pack, cuhash_text_of(values_key));
}

// Building the table validates it.
static void open_table_keys(ch_call *call, cuhash_reader *reader,
                            const cuhash_read_options *options, const cuhash_pack *pack,
                            cuhash_text name) {
  cuhash_table *table = nullptr;
  cuhash_array keys = {}, key_rows = {};
  if (ch_run_step(call,
                  cuhash_pack_get_table(call->context->host, pack, name, &table, call->error)) &&
      ch_run_step(call, cuhash_keys(table, 0, &keys, &key_rows, call->error))) {
    ch_reader_adopt_storage(reader, keys.owner);
    reader->file.memory = keys.data;
    reader->file.size = cuhash_bytes(&keys);
    ch_set_array_layout(call, reader, options, &keys);
  }
  cuhash_release(&key_rows);
  cuhash_table_free(table);
}

// Booleans may be stored in four bytes.
static cuhash_dtype get_stored_dtype(const ch_tensor *tensor) {
  return tensor->array.dtype == CUHASH_BOOL && tensor->element_size == 4 ? CUHASH_U32
                                                                         : tensor->array.dtype;
}

// Other tensors with as many rows are fields.
static void add_fields(ch_call *call, cuhash_reader *reader, const cuhash_pack *pack,
                       const ch_tensor *values) {
  for (int64_t i = 0; i < pack->tensors.count; i++) {
    const ch_entry *entry = pack->tensors.items[i];
    const ch_tensor *tensor = &entry->tensor;
    const cuhash_array *shape = &tensor->array;
    if (tensor == values || tensor->unsupported_reason || (shape->rank != 1 && shape->rank != 2) ||
        ch_get_row_count(shape) != reader->row_count) {
      continue;
    }
    ch_column *column =
        ch_add_column(call, reader, entry->name.bytes, entry->name.size, get_stored_dtype(tensor),
                      (int64_t)(tensor->start - values->start));
    if (!column) return;
    column->plane = reader->column_count;
    column->dtype = shape->dtype;
    column->count = ch_get_row_width(shape);
    column->stride = column->count * tensor->element_size;
  }
}

static void open_tensor(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options,
                        cuhash_pack *pack, const ch_entry *entry) {
  const ch_tensor *tensor = &entry->tensor;
  if (!ch_require_in_file(call, reader, !tensor->unsupported_reason,
                          "tensor '%.*s' cannot be read: %s", CH_TEXT_ARGS(entry->name),
                          tensor->unsupported_reason)) {
    return;
  }
  cuhash_array view = ch_replace_dtype(tensor->array, get_stored_dtype(tensor));
  // The reader takes over the descriptor whose contents the pack has checked.
  reader->file = pack->source;
  pack->source.is_open = false;
  reader->records_offset = pack->data_start + tensor->start;
  ch_set_array_layout(call, reader, options, &view);
  for (int i = 0; i < reader->column_count; i++) reader->columns[i].dtype = tensor->array.dtype;
  if (options->all_fields || options->field_count) add_fields(call, reader, pack, tensor);
}

void ch_open_bpk(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  cuhash_pack *pack = nullptr;
  ch_input_close(&reader->file);
  if (!ch_run_step(call, cuhash_pack_open(call->context, reader->file.path, &pack, call->error))) {
    return;
  }
  cuhash_text name = options->name ? cuhash_text_of(options->name) : get_default_name(call, pack);
  const ch_entry *entry = name.bytes ? ch_find_entry(&pack->tensors, "", name) : nullptr;
  if (entry) {
    open_tensor(call, reader, options, pack, entry);
  } else if (name.bytes && cuhash_pack_has(pack, CUHASH_PACK_TABLES, name)) {
    open_table_keys(call, reader, options, pack, name);
  } else {
    reject_name(call, reader, pack, options->name);
  }
  cuhash_pack_free(pack);
}

static void save_pack(ch_call *call, ch_save_state *state) {
  cuhash_pack *pack = nullptr;
  if (state->array_count > 1) ch_check_tabular_shapes(call, state, false);
  ch_run_step(call, cuhash_pack_new(call->context, &pack, call->error));
  for (const ch_saved_array *array = state->arrays; array < state->arrays + state->array_count;
       array++) {
    ch_run_step(call, cuhash_pack_add(pack, cuhash_text_of(array->name), &array->values, nullptr,
                                      call->error));
  }
  if (state->array_count > 1) {
    ch_run_step(call, cuhash_pack_set(pack, cuhash_text_of(values_key),
                                      cuhash_text_of(state->arrays->name), call->error));
  }
  ch_run_step(call, cuhash_pack_save(pack, state->path, call->error));
  cuhash_pack_free(pack);
}

const ch_format_writer ch_bpk_writer = {.save = save_pack};
