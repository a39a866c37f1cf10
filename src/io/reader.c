// Opens a file in any format, and turns its rows into arrays.
#include "src/io/mesh.h"

enum { CHUNK_BYTES = 16 << 20 };

void ch_reader_adopt_storage(cuhash_reader *reader, cuhash_storage *storage) {
  storage->older = reader->allocations;
  reader->allocations = storage;
}

void ch_release_storage_list(cuhash_storage *newest) {
  while (newest) {
    cuhash_storage *older = newest->older;
    ch_release_storage(newest);
    newest = older;
  }
}

void *ch_reader_allocate_uninitialized(ch_call *call, cuhash_reader *reader, int64_t count,
                                       size_t size) {
  cuhash_storage *storage = ch_create_storage(call, reader->context->host, count, size);
  if (!storage) return nullptr;
  ch_reader_adopt_storage(reader, storage);
  return storage->data;
}

void *ch_reader_allocate(ch_call *call, cuhash_reader *reader, int64_t count, size_t size) {
  void *memory = ch_reader_allocate_uninitialized(call, reader, count, size);
  return memory ? memset(memory, 0, (size_t)count * size) : nullptr;
}

void ch_read_bytes(cuhash_reader *reader, uint64_t offset, void *destination, size_t size) {
  int error = ch_input_try_read(&reader->file, offset, destination, size);
  if (!error) return;
  memset(destination, 0, size);
  __atomic_store_n(&reader->read_error, error, __ATOMIC_RELAXED);
}

ch_read_buffer ch_reader_create_buffer(ch_call *call, cuhash_reader *reader, size_t capacity) {
  if (capacity > reader->file.size) capacity = reader->file.size;
  return (ch_read_buffer){&reader->file, &reader->read_error,
                          ch_reader_allocate_uninitialized(call, reader, 1, capacity), capacity};
}

// Called after every step that reads, so that no result comes from a modified file.
static bool check_reads(ch_call *call, cuhash_reader *reader) {
  int read_error = reader->read_error;
  reader->read_error = 0;
  return ch_input_check(call, &reader->file, read_error);
}

void cuhash_reader_free(cuhash_reader *reader) {
  if (!reader) return;
  if (reader->close) reader->close(reader->state);
  ch_input_close(&reader->file);
  ch_release_storage(reader->header_owner);
  ch_release_storage_list(reader->allocations);
  cuhash_context *context = reader->context;
  ch_free_object(context, reader, sizeof *reader);
  ch_release_context(context);
}

static bool check_list(ch_call *call, const cuhash_column *list, int count, int max_count,
                       const char *name) {
  return ch_require(call, count >= 0 && count <= max_count && (list || !count),
                    "%s: a list of at most %d expected, got %d", name, max_count, count);
}

static bool check_options(ch_call *call, const cuhash_read_options *options) {
  return check_list(call, options->columns, options->column_count, CUHASH_MAX_COLUMNS, "columns") &&
         check_list(call, options->fields, options->field_count, CUHASH_MAX_FIELDS, "fields") &&
         ch_require(call, !options->dtype || cuhash_dtype_size(options->dtype),
                    "dtype: %d is not a type", (int)options->dtype) &&
         ch_require(call, !options->decimal || options->decimal == '.' || options->decimal == ',',
                    "decimal: '.' or ',' expected, got '%c'", options->decimal);
}

// The caller frees the reader, even if the call has failed.
static cuhash_reader *open_reader(ch_call *call, const char *path,
                                  const cuhash_read_options *user_options) {
  cuhash_read_options options = {};
  if (!ch_copy_options(call, &options, sizeof options, user_options) ||
      !check_options(call, &options)) {
    return nullptr;
  }
  cuhash_reader *reader = ch_allocate_object(call, sizeof *reader);
  if (!reader) return nullptr;
  reader->context = ch_retain_context(call->context);
  reader->fill = ch_fill_from_records;
  reader->returns_header = options.all_fields || options.fields;
  ch_input_open(call, path, &reader->file);
  const ch_file_format *format = ch_find_file_format(call, path, options.format, false);
  if (!format) return reader;
  const cuhash_storage *scratch_mark = call->scratch;
  format->open(call, reader, &options);
  if (check_reads(call, reader)) ch_bind_columns(call, reader, &options);
  ch_rewind_scratch(call, scratch_mark);
  reader->head = (ch_span){};
  return reader;
}

static bool may_widen(const ch_reader_output *output) {
  return output->is_dtype_inferred && output->number_class < CH_NUMBER_FLOAT;
}

// `arrays` has one for each output, or is NULL.
static void set_binding_destinations(cuhash_reader *reader, const cuhash_array *arrays) {
  for (ch_binding *binding = reader->bindings; binding < reader->bindings + reader->binding_count;
       binding++) {
    const cuhash_array *shape = &reader->outputs[binding->output].shape;
    int64_t size = (int64_t)cuhash_dtype_size(shape->dtype);
    binding->destination =
        arrays ? (char *)arrays[binding->output].data + binding->output_offset * size : nullptr;
    binding->stride = ch_get_row_width(shape) * size;
    binding->dtype = shape->dtype;
    binding->may_widen = may_widen(reader->outputs + binding->output);
  }
}

static bool widen_inferred_dtypes(cuhash_reader *reader) {
  bool has_widened = false;
  for (ch_reader_output *output = reader->outputs; output < reader->outputs + reader->output_count;
       output++) {
    if (!output->wider_class_mask) continue;
    output->number_class = (ch_number_class)(31 - __builtin_clz(output->wider_class_mask));
    output->shape.dtype = ch_get_class_dtype(output->number_class);
    output->wider_class_mask = 0;
    has_widened = true;
  }
  return has_widened;
}

static bool has_inferred_outputs(const cuhash_reader *reader) {
  for (int i = 0; i < reader->output_count; i++) {
    if (may_widen(reader->outputs + i)) return true;
  }
  return false;
}

// Scans the file so that all chunks have the same dtypes. An invalid line is reported later, by the
// chunk that holds it.
static void finalize_dtypes(ch_call *call, cuhash_reader *reader) {
  enum { BATCH_ROWS = 1 << 20 };
  cuhash_error scan_error;
  ch_call scan_call = ch_begin_call(call->context, &scan_error);
  for (int64_t row = 0;
       row < reader->row_count && ch_is_ok(&scan_call) && has_inferred_outputs(reader);) {
    set_binding_destinations(reader, nullptr);
    reader->fill(&scan_call, reader, row, ch_min(BATCH_ROWS, reader->row_count - row));
    if (!reader->outputs->wider_class_mask) row += BATCH_ROWS;
    widen_inferred_dtypes(reader);
  }
  cuhash_status status = ch_end_call(&scan_call);
  if (status != CUHASH_OK && status != CUHASH_BAD_FILE) {
    ch_fail(call, status, "%s", scan_error.message);
  }
  check_reads(call, reader);
}

// An array in host memory for each output.
static cuhash_array *read_on_host(ch_call *call, cuhash_reader *reader, int64_t row_count) {
  cuhash_array *arrays = ch_allocate_host_scratch(call, reader->output_count, sizeof *arrays);
  const cuhash_storage *scratch_mark = call->scratch;
  do {
    ch_rewind_scratch(call, scratch_mark);
    for (int i = 0; arrays && i < reader->output_count; i++) {
      arrays[i] =
          ch_allocate_host_temporary(call, cuhash_slice(&reader->outputs[i].shape, 0, row_count));
    }
    if (!ch_is_ok(call)) return nullptr;
    set_binding_destinations(reader, arrays);
    if (row_count && reader->binding_count) reader->fill(call, reader, reader->position, row_count);
  } while (check_reads(call, reader) && widen_inferred_dtypes(reader));
  return ch_is_ok(call) ? arrays : nullptr;
}

// Lists the outputs that are f64 only because decimal text is.
static void list_f32_columns(const cuhash_reader *reader, cuhash_data *data, cuhash_column *list) {
  static const char *const axes[] = {"x", "y", "z"};
  int count = 0, f32_axis_count = 0;
  for (int i = 0; i < reader->binding_count; i++) {
    const ch_binding *binding = reader->bindings + i;
    if (binding->column->stored_dtype != CUHASH_F32 || binding->column->dtype != CUHASH_F64 ||
        binding->column->scale) {
      continue;
    }
    f32_axis_count += !binding->output;
    if (binding->output) list[count++] = (cuhash_column){data->fields[binding->output - 1].name};
  }
  if (f32_axis_count == 3 && ch_get_row_width(&data->values) == 3) {
    for (int i = 0; i < 3; i++) list[count++] = (cuhash_column){axes[i]};
  }
  data->header.f32_columns = list;
  data->header.f32_column_count = count;
}

// Moves the result of read_on_host to the call's device and into `data`.
static void publish_rows(ch_call *call, cuhash_reader *reader, cuhash_array *arrays,
                         cuhash_data *data) {
  typedef char field_name[CUHASH_MAX_FIELD_NAME + 1];
  for (int i = 0; i < reader->output_count; i++)
    arrays[i] = ch_prepare_operand(call, arrays + i, "values");
  int count = reader->output_count - 1;
  cuhash_storage *list =
      ch_create_storage(call, call->context->host, count + 1,
                        sizeof(cuhash_field) + 3 * sizeof(cuhash_column) + sizeof(field_name));
  if (!list) return;
  *data = (cuhash_data){cuhash_retain(arrays), list->data, count, list};
  cuhash_column *f32_columns = (cuhash_column *)(data->fields + count);
  field_name *names = (field_name *)(f32_columns + count + 3);
  for (int i = 0; i < count; i++) {
    memcpy(names[i], reader->outputs[i + 1].name, sizeof(field_name));
    data->fields[i] = (cuhash_field){names[i], cuhash_retain(arrays + i + 1)};
  }
  if (reader->returns_header) {
    data->header = reader->header;
    if (reader->header_owner) data->header_owner = ch_retain_storage(reader->header_owner);
    list_f32_columns(reader, data, f32_columns);
  }
}

static void read_rows(ch_call *call, cuhash_reader *reader, int64_t row_count, cuhash_data *data) {
  cuhash_array *arrays = read_on_host(call, reader, row_count);
  if (arrays) publish_rows(call, reader, arrays, data);
  if (ch_is_ok(call)) reader->position += row_count;
}

static void read_mesh(ch_call *call, cuhash_reader *reader, int base, cuhash_data *data,
                      cuhash_array *faces) {
  ch_require_in_file(call, reader, reader->read_faces,
                     "the file has no faces, so it is not a mesh");
  ch_require_in_file(call, reader, reader->row_count <= INT32_MAX,
                     "the mesh has %" PRId64 " vertices, more than 2^31 - 1", reader->row_count);
  cuhash_array *arrays = ch_is_ok(call) ? read_on_host(call, reader, reader->row_count) : nullptr;
  if (!arrays) return;
  cuhash_array triangles = ch_read_triangles(call, reader, arrays, base);
  if (check_reads(call, reader)) ch_publish_result(call, faces, &triangles);
  if (ch_is_ok(call)) publish_rows(call, reader, arrays, data);
}

void cuhash_data_release(cuhash_data *data) {
  if (!data) return;
  cuhash_release(&data->values);
  for (int i = 0; i < data->field_count; i++) cuhash_release(&data->fields[i].values);
  ch_release_storage(data->owner);
  ch_release_storage(data->header_owner);
  *data = (cuhash_data){};
}

cuhash_status cuhash_load(cuhash_context *context, const char *path,
                          const cuhash_read_options *options, cuhash_data *data,
                          cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, data, "data must not be NULL");
  cuhash_reader *reader = open_reader(&call, path, options);
  if (reader && ch_is_ok(&call)) read_rows(&call, reader, reader->row_count, data);
  cuhash_reader_free(reader);
  return ch_end_call(&call);
}

cuhash_status cuhash_load_mesh(cuhash_context *context, const char *path,
                               const cuhash_read_options *user_options, int base, cuhash_data *data,
                               cuhash_array *faces, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_read_options options = {};
  ch_copy_options(&call, &options, sizeof options, user_options);
  ch_require(&call, data && faces, "data and faces must not be NULL");
  ch_require(&call, !options.column_count, "columns: none expected for a mesh, got %d",
             options.column_count);
  ch_check_base(&call, base);
  cuhash_reader *reader = open_reader(&call, path, user_options);
  if (reader && ch_is_ok(&call)) read_mesh(&call, reader, base, data, faces);
  cuhash_reader_free(reader);
  return ch_end_call(&call);
}

cuhash_status cuhash_reader_open(cuhash_context *context, const char *path,
                                 const cuhash_read_options *options, cuhash_reader **reader,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (!ch_require(&call, reader, "reader must not be NULL")) return ch_end_call(&call);
  cuhash_reader *opened = open_reader(&call, path, options);
  if (opened && ch_is_ok(&call)) finalize_dtypes(&call, opened);
  if (ch_is_ok(&call)) {
    *reader = opened;
  } else {
    cuhash_reader_free(opened);
  }
  return ch_end_call(&call);
}

static int64_t get_default_row_count(const cuhash_reader *reader) {
  int64_t row_bytes = 0;
  for (int i = 0; i < reader->output_count; i++) {
    const cuhash_array *shape = &reader->outputs[i].shape;
    row_bytes += ch_get_row_width(shape) * (int64_t)cuhash_dtype_size(shape->dtype);
  }
  return row_bytes ? ch_ceil_div(CHUNK_BYTES, row_bytes) : reader->row_count;
}

cuhash_status cuhash_reader_next(cuhash_reader *reader, int64_t row_count, cuhash_data *data,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(reader ? reader->context : nullptr, error);
  if (reader && ch_require(&call, data, "data must not be NULL") &&
      ch_require(&call, row_count >= 0, "rows: 0 or more expected, got %" PRId64, row_count)) {
    *data = (cuhash_data){};
    row_count = ch_min(row_count ? row_count : get_default_row_count(reader),
                       reader->row_count - reader->position);
    if (row_count) read_rows(&call, reader, row_count, data);
  }
  return ch_end_call(&call);
}

int64_t cuhash_reader_rows(const cuhash_reader *reader) { return reader ? reader->row_count : 0; }

bool cuhash_reader_has_column_names(const cuhash_reader *reader) {
  for (int i = 0; reader && i < reader->binding_count; i++) {
    if (!reader->bindings[i].output && !reader->bindings[i].column->is_named) return false;
  }
  return reader;
}

int64_t cuhash_reader_position(const cuhash_reader *reader) {
  return reader ? reader->position : 0;
}
