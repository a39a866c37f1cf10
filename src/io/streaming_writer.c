// Passes chunks of rows to a format's writer. If the file's header depends on all the rows, chunks
// are spooled to a scratch file until the last; cuhash_save has only one chunk, and never spools.
#include <stdio.h>

#include "src/io/mesh.h"

enum { BLOCK_BYTES = 4 << 20 };

struct cuhash_writer {
  cuhash_context *context;
  const ch_format_writer *format;
  ch_save_state state;
  int64_t appended_row_count;
  bool has_begun, is_finished;
  ch_writer *spool;  // each block's row count, then its rows of each array in turn
  cuhash_status status;
  cuhash_error error;  // of the first failure
};

void *ch_allocate_with_state(ch_call *call, ch_save_state *state, int64_t count, size_t size) {
  cuhash_storage *storage =
      ch_is_ok(call) ? ch_create_storage(call, call->context->host, ch_max(count, 1), size)
                     : nullptr;
  if (!storage) return nullptr;
  storage->older = state->allocations;
  state->allocations = storage;
  return memset(storage->data, 0, (size_t)count * size);
}

// ---- Opening and closing

static const void *copy_bytes(ch_call *call, ch_save_state *state, const void *bytes, size_t size) {
  void *copy = bytes ? ch_allocate_with_state(call, state, (int64_t)size, 1) : nullptr;
  return copy ? memcpy(copy, bytes, size) : nullptr;
}

static const char *copy_string(ch_call *call, ch_save_state *state, const char *text) {
  return text ? copy_bytes(call, state, text, strlen(text) + 1) : nullptr;
}

static void copy_header(ch_call *call, ch_save_state *state, const cuhash_header *input) {
  cuhash_header *header = &state->header;
  int count = input->f32_column_count;
  if (!ch_require(call, count >= 0 && count <= CUHASH_MAX_COLUMNS && (input->f32_columns || !count),
                  "header: at most %d f32_columns expected, got %d", CUHASH_MAX_COLUMNS, count)) {
    return;
  }
  *header = *input;
  header->crs = copy_string(call, state, input->crs);
  header->las = copy_bytes(call, state, input->las, input->las_size);
  for (int i = 0; i < 3; i++) {
    header->color_fields[i] = copy_string(call, state, input->color_fields[i]);
  }
  cuhash_column *columns = ch_allocate_with_state(call, state, count, sizeof *columns);
  for (int i = 0; columns && i < count; i++) {
    columns[i].name = copy_string(call, state, input->f32_columns[i].name);
  }
  header->f32_columns = columns;
}

// The caller frees the writer, even if the call has failed.
static cuhash_writer *create_writer(ch_call *call, const char *path, const char *format_name,
                                    const cuhash_header *header) {
  const ch_file_format *format = ch_find_file_format(call, path, format_name, true);
  cuhash_writer *writer = format ? ch_allocate_object(call, sizeof *writer) : nullptr;
  if (!writer) return nullptr;
  writer->context = ch_retain_context(call->context);
  writer->format = format->writer;
  writer->state.path = copy_string(call, &writer->state, path);
  writer->state.format = format->name;
  writer->state.row_count = -1;
  if (header) copy_header(call, &writer->state, header);
  return writer;
}

static void discard_files(cuhash_writer *writer) {
  if (writer->spool) ch_writer_discard(writer->spool);
  ch_writer_discard(&writer->state.file);
}

void cuhash_writer_free(cuhash_writer *writer) {
  if (!writer) return;
  ch_save_state *state = &writer->state;
  discard_files(writer);
  ch_release_storage_list(state->allocations);
  cuhash_context *context = writer->context;
  ch_free_object(context, writer, sizeof *writer);
  ch_release_context(context);
}

// ---- Checking a chunk

static void check_field(ch_call *call, int64_t row_count, const cuhash_field *field) {
  const char *name = field->name;
  if (!ch_require(call, name && name[0] && strlen(name) <= CUHASH_MAX_FIELD_NAME,
                  "fields: names of 1 to %d bytes expected, got %zu", CUHASH_MAX_FIELD_NAME,
                  name ? strlen(name) : 0) ||
      !ch_check_array(call, &field->values, "fields")) {
    return;
  }
  cuhash_label excerpt = ch_format_excerpt(ch_make_span(name));
  ch_require(call, field->values.rank > 0 && ch_get_row_count(&field->values) == row_count,
             "fields: %" PRId64 " rows expected of '%s', got %s", row_count, excerpt.text,
             cuhash_describe(&field->values).text);
  ch_require(call, ch_parse_axis_name(name, strlen(name)) < 0,
             "fields: '%s' is the name of an axis", excerpt.text);
}

static void initialize_array(ch_saved_array *array, cuhash_field field) {
  *array = (ch_saved_array){.values = field.values, .stored_dtype = field.values.dtype};
  (void)snprintf(array->input_name, sizeof array->input_name, "%s", field.name);
  memcpy(array->name, array->input_name, sizeof array->name);
  for (int i = 0; i < 3; i++) array->statistics[i] = (ch_column_statistics){INFINITY, -INFINITY};
}

static void replace_values(ch_call *call, ch_saved_array *array, cuhash_field field) {
  cuhash_array expected = array->values;
  expected.shape[0] = field.values.shape[0];
  ch_require(call, strcmp(array->input_name, field.name) == 0,
             "fields: '%.80s' expected, as in the first chunk, got '%.80s'", array->input_name,
             field.name);
  ch_require(call,
             expected.dtype == field.values.dtype && ch_has_same_shape(&expected, &field.values),
             "%.80s: %s expected, as in the first chunk, got %s", field.name,
             cuhash_describe(&expected).text, cuhash_describe(&field.values).text);
  array->values = field.values;
}

// Makes the chunk the `values` of the state's arrays. The first chunk defines those arrays.
static bool set_chunk(ch_call *call, cuhash_writer *writer, const cuhash_array *array,
                      const cuhash_field *fields, int field_count) {
  ch_save_state *state = &writer->state;
  ch_check_array(call, array, "array");
  ch_require(call, field_count >= 0 && field_count <= CUHASH_MAX_FIELDS && (fields || !field_count),
             "fields: at most %d expected, got %d", CUHASH_MAX_FIELDS, field_count);
  for (int i = 0; i < field_count && ch_is_ok(call); i++) {
    check_field(call, ch_get_row_count(array), fields + i);
  }
  bool is_first = !state->arrays;
  if (is_first && ch_is_ok(call)) {
    state->array_count = field_count + 1;
    state->arrays = ch_allocate_with_state(call, state, field_count + 1, sizeof *state->arrays);
    state->field_names.entries =
        ch_allocate_with_state(call, state, field_count, sizeof(ch_name_entry));
  }
  ch_require(call, field_count == state->array_count - 1,
             "fields: %d expected, as in the first chunk, got %d", state->array_count - 1,
             field_count);
  for (int i = 0; i <= field_count && ch_is_ok(call); i++) {
    cuhash_field field = i ? fields[i - 1] : (cuhash_field){"values", *array};
    is_first ? initialize_array(state->arrays + i, field)
             : replace_values(call, state->arrays + i, field);
  }
  if (is_first && ch_is_ok(call)) ch_index_field_names(call, state);
  if (is_first && ch_is_ok(call) && writer->format->plan) writer->format->plan(call, state);
  return ch_is_ok(call);
}

// ---- Blocks: slices of a chunk that bound the memory of each step

typedef void block_function(ch_call *call, cuhash_writer *writer, cuhash_array *arrays);

static void for_each_block(ch_call *call, cuhash_writer *writer, block_function *function) {
  const ch_save_state *state = &writer->state;
  int64_t row_count = ch_get_row_count(&state->arrays->values), row_bytes = 0;
  for (int i = 0; i < state->array_count; i++) {
    row_bytes += ch_get_saved_row_bytes(&state->arrays[i].values);
  }
  int64_t block_rows = row_bytes ? ch_ceil_div(BLOCK_BYTES, row_bytes) : row_count;
  const cuhash_storage *scratch_mark = call->scratch;
  for (int64_t first_row = 0; first_row < row_count && ch_is_ok(call); first_row += block_rows) {
    cuhash_array *arrays = ch_allocate_host_scratch(call, state->array_count, sizeof *arrays);
    for (int i = 0; arrays && i < state->array_count; i++) {
      arrays[i] = cuhash_slice(&state->arrays[i].values, first_row,
                               ch_min(block_rows, row_count - first_row));
    }
    if (arrays) function(call, writer, arrays);
    ch_rewind_scratch(call, scratch_mark);
  }
}

static void measure_block(ch_call *call, cuhash_writer *writer, cuhash_array *arrays) {
  for (int i = 0; i < writer->state.array_count; i++) {
    ch_saved_array *array = writer->state.arrays + i;
    if (array->needs_statistics) ch_update_statistics(call, array, arrays + i);
  }
}

static void spool_block(ch_call *call, cuhash_writer *writer, cuhash_array *arrays) {
  measure_block(call, writer, arrays);
  ch_writer_append(call, writer->spool, arrays->shape, sizeof *arrays->shape);
  for (int i = 0; i < writer->state.array_count; i++) {
    ch_writer_append_array(call, writer->spool, arrays + i);
  }
}

static void write_block(ch_call *call, cuhash_writer *writer, cuhash_array *arrays) {
  ch_save_state *state = &writer->state;
  int64_t row_count = arrays->shape[0];
  uint64_t offset = state->file.size;
  for (int i = 0; i < state->array_count; i++) {
    arrays[i] = ch_convert_stored_rows(call, state, i, arrays[i]);
  }
  if (ch_is_ok(call)) writer->format->write_rows(call, state, arrays, state->array_count);
  if (state->file.size - offset >= BLOCK_BYTES / 4) ch_writer_start_writeback(&state->file, offset);
  state->written_row_count += row_count;
}

static void begin_file(ch_call *call, cuhash_writer *writer) {
  if (!writer->has_begun && ch_is_ok(call)) writer->format->begin(call, &writer->state);
  writer->has_begun = true;
}

static void write_chunk(ch_call *call, cuhash_writer *writer) {
  ch_save_state *state = &writer->state;
  const ch_saved_array *array = state->arrays;
  begin_file(call, writer);
  // An array that is stored unchanged may have any rank, and rows larger than a block.
  if (writer->format->write_rows == ch_write_records && state->array_count == 1 &&
      array->stored_dtype == array->values.dtype) {
    ch_writer_append_array(call, &state->file, &array->values);
  } else {
    for_each_block(call, writer, write_block);
  }
}

static bool needs_all_rows(const ch_save_state *state) {
  for (int i = 0; i < state->array_count; i++) {
    if (state->arrays[i].needs_statistics) return true;
  }
  return state->needs_row_count && state->row_count < 0;
}

static void spool_chunk(ch_call *call, cuhash_writer *writer) {
  if (!writer->spool) {
    writer->spool = ch_allocate_with_state(call, &writer->state, 1, sizeof *writer->spool);
    if (writer->spool) ch_writer_open_scratch(call, &writer->state.file, writer->spool);
  }
  for_each_block(call, writer, spool_block);
}

static void write_spooled_blocks(ch_call *call, cuhash_writer *writer) {
  ch_save_state *state = &writer->state;
  ch_writer_flush(call, writer->spool);
  const cuhash_storage *scratch_mark = call->scratch;
  for (uint64_t offset = 0; offset < writer->spool->size && ch_is_ok(call);) {
    int64_t row_count = 0;
    ch_writer_read_at(call, writer->spool, offset, &row_count, sizeof row_count);
    offset += sizeof row_count;
    for (int i = 0; i < state->array_count && ch_is_ok(call); i++) {
      cuhash_array *values = &state->arrays[i].values;
      values->shape[0] = row_count;
      *values = ch_allocate_host_temporary(call, *values);
      ch_writer_read_at(call, writer->spool, offset, values->data, cuhash_bytes(values));
      offset += cuhash_bytes(values);
    }
    if (ch_is_ok(call)) write_chunk(call, writer);
    ch_rewind_scratch(call, scratch_mark);
  }
  ch_writer_discard(writer->spool);
}

static void finish_file(ch_call *call, cuhash_writer *writer) {
  begin_file(call, writer);
  if (writer->spool) write_spooled_blocks(call, writer);
  if (ch_is_ok(call) && writer->format->finish) writer->format->finish(call, &writer->state);
  ch_writer_commit(call, &writer->state.file);
}

// ---- The interface

cuhash_status cuhash_save(cuhash_context *context, const cuhash_array *array, const char *path,
                          const cuhash_write_options *user_options, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_write_options options = {};
  ch_copy_options(&call, &options, sizeof options, user_options);
  ch_check_array(&call, array, "array");
  cuhash_writer *writer = create_writer(&call, path, options.format, options.header);
  if (writer && options.faces &&
      ch_require(&call, writer->format->supports_faces,
                 "faces: a .%s file holds none; save a mesh as .ply, .obj or .stl",
                 writer->state.format)) {
    ch_prepare_saved_faces(&call, &writer->state, array, options.faces, options.base);
  }
  if (writer && set_chunk(&call, writer, array, options.fields, options.field_count)) {
    ch_save_state *state = &writer->state;
    state->row_count = ch_get_row_count(array);
    if (writer->format->save) {
      writer->format->save(&call, state);
    } else if (ch_writer_open(&call, path, &state->file)) {
      if (needs_all_rows(state)) for_each_block(&call, writer, measure_block);
      write_chunk(&call, writer);
      finish_file(&call, writer);
    }
  }
  cuhash_writer_free(writer);
  return ch_end_call(&call);
}

cuhash_status cuhash_writer_open(cuhash_context *context, const char *path,
                                 const cuhash_writer_options *user_options, cuhash_writer **result,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_writer_options options = {};
  if (!ch_require(&call, result, "writer must not be NULL")) return ch_end_call(&call);
  ch_copy_options(&call, &options, sizeof options, user_options);
  ch_require(&call, options.row_count >= 0, "row_count: 0 or more expected, got %" PRId64,
             options.row_count);
  cuhash_writer *writer = create_writer(&call, path, options.format, options.header);
  if (writer &&
      ch_require(&call, !writer->format->save, "a .%s file cannot be written in chunks; use save",
                 writer->state.format) &&
      ch_writer_open(&call, path, &writer->state.file)) {
    if (options.row_count) writer->state.row_count = options.row_count;
    *result = writer;
  } else {
    cuhash_writer_free(writer);
  }
  return ch_end_call(&call);
}

// Returns whether the writer can take a further call, whose failure it then records.
static bool begin_writer_call(ch_call *call, cuhash_writer *writer, cuhash_error *error) {
  *call = ch_begin_call(writer ? writer->context : nullptr, writer ? &writer->error : error);
  if (!writer) return false;
  if (writer->status != CUHASH_OK) return ch_set_status(call, writer->status);
  return ch_require(call, !writer->is_finished, "the writer is already finished");
}

static cuhash_status end_writer_call(ch_call *call, cuhash_writer *writer, cuhash_error *error) {
  cuhash_status status = ch_end_call(call);
  if (!writer || status == CUHASH_OK) return status;
  writer->status = status;
  discard_files(writer);
  if (error) *error = writer->error;
  return status;
}

cuhash_status cuhash_writer_append(cuhash_writer *writer, const cuhash_array *array,
                                   const cuhash_field *fields, int field_count,
                                   cuhash_error *error) {
  ch_call call;
  if (begin_writer_call(&call, writer, error) &&
      set_chunk(&call, writer, array, fields, field_count) &&
      ch_require(&call, array->rank > 0, "array: rows expected, got a scalar")) {
    int64_t expected_count = writer->state.row_count;
    writer->appended_row_count += array->shape[0];
    if (ch_require(&call, expected_count < 0 || writer->appended_row_count <= expected_count,
                   "row_count is %" PRId64 ", but %" PRId64 " rows were appended", expected_count,
                   writer->appended_row_count) &&
        array->shape[0]) {
      (needs_all_rows(&writer->state) ? spool_chunk : write_chunk)(&call, writer);
    }
  }
  return end_writer_call(&call, writer, error);
}

cuhash_status cuhash_writer_finish(cuhash_writer *writer, cuhash_error *error) {
  ch_call call;
  if (begin_writer_call(&call, writer, error)) {
    ch_save_state *state = &writer->state;
    cuhash_array no_points = ch_make_matrix_shape(CUHASH_F64, 0, 3);
    if (!state->arrays) set_chunk(&call, writer, &no_points, nullptr, 0);
    ch_require(&call, state->row_count < 0 || state->row_count == writer->appended_row_count,
               "row_count is %" PRId64 ", but %" PRId64 " rows were appended", state->row_count,
               writer->appended_row_count);
    state->row_count = writer->appended_row_count;
    finish_file(&call, writer);
    writer->is_finished = true;
  }
  return end_writer_call(&call, writer, error);
}
