// Writes LAS 1.2 to 1.4 and LAZ: chooses the layout, and writes the header and the records.
#include "src/io/las_save.h"

#include <stdio.h>

#include "src/io/formats.h"

enum {
  BATCH_BYTES = 2 << 20,
  MAX_DESCRIPTOR_COUNT = UINT16_MAX / sizeof(ch_las_descriptor),
  MIN_DEFAULT_DECIMALS = 3,
  COMPRESSED_FORMAT_FLAG = 0x80
};

typedef struct las_writer {
  ch_las_file_header header;
  ch_las_encoder encoder;
  ch_las_descriptor *descriptors;
  int descriptor_count;
  bool replaces_crs;
  ch_laz_compressor *compressor;  // NULL for LAS
} las_writer;

static bool has_scale(const cuhash_header *header) {
  return header->scale[0] != 0 || header->scale[1] != 0 || header->scale[2] != 0;
}

static void check_header(ch_call *call, const cuhash_header *header) {
  ch_span records = ch_get_las_records(header);
  for (ch_las_record record; ch_consume_las_record(&records, &record);) continue;
  ch_require(call,
             !header->las || (records.begin && records.begin == records.end &&
                              memcmp(header->las, "LASF", 4) == 0),
             "header: las is not the metadata of a loaded LAS file");
  ch_require(call,
             !header->has_point_format ||
                 (header->point_format >= 0 && header->point_format <= CH_LAS_MAX_FORMAT),
             "point_format: 0 to 10 expected, got %d", header->point_format);
  for (int i = 0; i < 3; i++) {
    ch_require(call, !has_scale(header) || isnormal(header->scale[i]),
               "scale: a finite number other than 0 expected, got %g", header->scale[i]);
    ch_require(call, isfinite(header->offset[i]), "offset: a finite number expected, got %g",
               header->offset[i]);
  }
}

static void plan_las(ch_call *call, ch_save_state *state) {
  check_header(call, &state->header);
  if (!ch_check_tabular_shapes(call, state, true)) return;
  for (int i = 1; i < state->array_count; i++) {
    state->arrays[i].stored_dtype = ch_get_portable_dtype(state->arrays[i].stored_dtype);
  }
  state->arrays->stored_dtype = CUHASH_F64;
  state->arrays->needs_statistics = !has_scale(&state->header) || !state->header.has_offset;
  // Colors that come from a LAS file keep their range.
  if (!state->header.las) ch_find_colors(state, CUHASH_U16);
}

// ---- The layout

// By default the offset is a round number near the center, and the scale is the power of ten, from
// 0.001 down, that keeps every decimal of the positions, or else the smallest that covers them.
static void choose_quantization(const ch_save_state *state, ch_las_encoder *encoder) {
  const cuhash_header *header = &state->header;
  for (int axis = 0; axis < 3; axis++) {
    ch_column_statistics statistics = state->arrays->statistics[axis];
    double min = statistics.min, max = statistics.max;
    if (!isfinite(min) || !isfinite(max)) min = max = 0;
    double unit = pow(10, floor(log10(fmax((max - min) / 4, 1))));
    double offset = header->has_offset ? header->offset[axis]
                                       : nearbyint((min / 2 + max / 2) / unit) * unit + 0;
    int decimal_count = (int)ch_max(statistics.decimal_count, MIN_DEFAULT_DECIMALS);
    double radius = fmax(max - offset, offset - min);
    while (decimal_count > MIN_DEFAULT_DECIMALS && radius * pow(10, decimal_count) > INT32_MAX) {
      decimal_count--;
    }
    encoder->scale[axis] = has_scale(header) ? header->scale[axis] : 1 / pow(10, decimal_count);
    encoder->offset[axis] = offset;
  }
}

// Returns whether the source file has a descriptor called `name`, and copies it.
static bool find_source_descriptor(const ch_save_state *state, const char *name,
                                   ch_las_descriptor *descriptor) {
  ch_las_descriptor_iterator iterator = {ch_get_las_records(&state->header)};
  while (ch_consume_las_descriptor(&iterator, descriptor)) {
    if (strncmp(descriptor->name, name, sizeof descriptor->name) == 0) return true;
  }
  return false;
}

// The index of the field for a standard dimension, or 0. A field that the source file has in its
// extra bytes must match exactly.
static int find_standard_field(const ch_save_state *state, const char *name) {
  int index = ch_find_saved_field(state, name);
  ch_las_descriptor descriptor;
  bool is_extra = index && strcmp(state->arrays[index].name, name) != 0 &&
                  find_source_descriptor(state, state->arrays[index].name, &descriptor);
  return is_extra ? 0 : index;
}

static int choose_point_format(const ch_save_state *state) {
  if (state->header.has_point_format) return state->header.point_format;
  bool has_colors = state->color_indices[0] || find_standard_field(state, "red");
  if (state->header.minor_version == 2 || state->header.minor_version == 3) {
    return 2 * has_colors + (find_standard_field(state, "gps_time") > 0);
  }
  return find_standard_field(state, "nir") ? 8 : has_colors ? 7 : 6;
}

// The source's version, unless the point format or the records need a later one.
static uint8_t choose_minor_version(const ch_save_state *state, const ch_las_header *las) {
  int version = state->header.minor_version;
  if (version < 2 || version > 4 || las->format_id >= CH_LAS_FIRST_EXTENDED) return 4;
  ch_span records = ch_get_las_records(&state->header);
  for (ch_las_record record; ch_consume_las_record(&records, &record);) {
    if (record.header.is_extended &&
        (version != 3 || record.header.record_id != CH_LAS_WAVEFORMS_ID)) {
      return 4;
    }
  }
  return (uint8_t)(las->format.wave ? ch_max(version, 3) : version);
}

// Makes `column` store the times of a LAS 1.5 file as adjusted standard GPS time.
static void adjust_time_offset(ch_column *column, const cuhash_header *header) {
  column->origin = 1e6 * (CH_LAS_DEFAULT_TIME_OFFSET - ch_get_las_time_offset(header));
  column->scale = column->origin != 0;
}

// Marks the fields that it assigns in `is_assigned`.
static void assign_standard_fields(ch_call *call, const ch_save_state *state,
                                   ch_las_encoder *encoder, bool *is_assigned) {
  ch_las_dimension dimensions[CH_LAS_MAX_DIMENSIONS];
  int count = ch_list_las_dimensions(encoder->las.format_id, dimensions);
  for (const ch_las_dimension *next = dimensions; next < dimensions + count; next++) {
    int index = find_standard_field(state, next->name);
    const ch_name_entry *entry = ch_find_name(&state->field_names, next->name, CH_MATCH_EXACT);
    ch_require(call, !entry || entry->index == index,
               "fields: in a .%s file '%s' has one value per point", state->format, next->name);
    if (index) {
      is_assigned[index] = true;
      encoder->targets[encoder->target_count++] =
          (ch_las_target){index, .column = {.stored_dtype = next->dtype,
                                            .offset = next->offset,
                                            .count = 1,
                                            .shift = next->shift,
                                            .bits = next->bits}};
      if (next->offset == encoder->las.format.time) {
        adjust_time_offset(&encoder->targets[encoder->target_count - 1].column, &state->header);
      }
    } else if (strcmp(next->name, "return_number") == 0 ||
               strcmp(next->name, "number_of_returns") == 0) {
      encoder->default_returns |= (uint8_t)(1 << next->shift);  // both count from 1
    }
  }
}

// Describes `target->column.count` elements of a field, as the source file did if that still fits.
static ch_las_descriptor describe_extra_field(const ch_save_state *state, const char *name,
                                              ch_las_target *target) {
  ch_las_descriptor descriptor;
  cuhash_dtype dtype = target->column.stored_dtype;
  int64_t count = target->column.count;
  if (count == 1 && find_source_descriptor(state, name, &descriptor) && descriptor.type >= 1 &&
      descriptor.type <= CH_LAS_TYPE_COUNT && ch_get_las_encoding(&descriptor, 0).dtype == dtype) {
    target->column = ch_get_las_encoding(&descriptor, 0);
    descriptor.options &= (uint8_t)~(CH_LAS_HAS_MIN | CH_LAS_HAS_MAX);
    return descriptor;
  }
  descriptor = (ch_las_descriptor){.options = count > 3 ? (uint8_t)count : 0};
  for (int i = 0; count <= 3 && i < CH_LAS_TYPE_COUNT; i++) {
    if (ch_las_types[i] == dtype)
      descriptor.type = (uint8_t)(i + 1 + (count - 1) * CH_LAS_TYPE_COUNT);
  }
  memcpy(descriptor.name, name, strnlen(name, sizeof descriptor.name));
  return descriptor;
}

// A descriptor holds up to 3 values, or 255 bytes. A wider field gets one for each column.
static void assign_extra_field(ch_call *call, const ch_save_state *state, las_writer *writer,
                               int array_index) {
  const ch_saved_array *array = state->arrays + array_index;
  ch_las_encoder *encoder = &writer->encoder;
  int64_t width = ch_get_row_width(&array->values),
          count = width <= (array->stored_dtype == CUHASH_U8 ? UINT8_MAX : 3) ? width : 1;
  for (int64_t first = 0; first < width; first += count) {
    ch_column_name column_name =
        count < width ? ch_format_column_name(call, state, array_index, first) : (ch_column_name){};
    const char *name = count < width ? column_name.text : array->name;
    if (!ch_require(call, strlen(name) <= sizeof writer->descriptors->name,
                    "fields: a .%s file needs names of at most 32 bytes, got '%s'", state->format,
                    ch_format_excerpt(ch_make_span(name)).text) ||
        !ch_require(call, writer->descriptor_count < MAX_DESCRIPTOR_COUNT,
                    "fields: a .%s file holds at most %d extra columns", state->format,
                    (int)MAX_DESCRIPTOR_COUNT)) {
      return;
    }
    ch_las_target *target = encoder->targets + encoder->target_count++;
    *target =
        (ch_las_target){array_index, first, {.stored_dtype = array->stored_dtype, .count = count}};
    writer->descriptors[writer->descriptor_count++] = describe_extra_field(state, name, target);
    target->column.offset = encoder->las.stride;
    encoder->las.stride += count * (int64_t)cuhash_dtype_size(target->column.stored_dtype);
  }
}

static bool choose_layout(ch_call *call, ch_save_state *state, las_writer *writer) {
  ch_las_encoder *encoder = &writer->encoder;
  int format_id = choose_point_format(state);
  encoder->las = (ch_las_header){format_id, ch_las_formats[format_id],
                                 .stride = ch_las_formats[format_id].size};
  if (encoder->las.format.color) ch_choose_color_conversion(call, state, CUHASH_U16);
  choose_quantization(state, encoder);
  encoder->summary = ch_make_empty_las_summary();
  int64_t max_descriptor_count = 0;
  for (int i = 1; i < state->array_count; i++) {
    max_descriptor_count += ch_get_row_width(&state->arrays[i].values);
  }
  max_descriptor_count = ch_min(max_descriptor_count, MAX_DESCRIPTOR_COUNT);
  writer->descriptors =
      ch_allocate_with_state(call, state, max_descriptor_count, sizeof *writer->descriptors);
  encoder->targets = ch_allocate_with_state(
      call, state, max_descriptor_count + CH_LAS_MAX_DIMENSIONS, sizeof *encoder->targets);
  bool *is_assigned = ch_allocate_with_state(call, state, state->array_count, sizeof *is_assigned);
  if (!ch_is_ok(call)) return false;
  assign_standard_fields(call, state, encoder, is_assigned);
  for (int i = 1; i < state->array_count; i++) {
    if (!is_assigned[i]) assign_extra_field(call, state, writer, i);
  }
  return ch_require(call, encoder->las.stride <= UINT16_MAX,
                    "fields: a .%s file holds at most %d bytes per point, got %" PRId64,
                    state->format, UINT16_MAX, encoder->las.stride);
}

// ---- Variable-length records

static void write_record(ch_call *call, ch_save_state *state, ch_las_record record) {
  ch_las_file_header *header = &((las_writer *)state->format_state)->header;
  bool is_extended = record.header.is_extended;
  ch_require(call, is_extended || record.header.size <= UINT16_MAX,
             "header: a LAS record holds at most %d bytes, got %" PRIu64, UINT16_MAX,
             record.header.size);
  if (is_extended && !header->extended_record_count++) {
    header->extended_records_offset = state->file.size;
  }
  if (is_extended && ch_is_las_record(&record.header, "LASF_Spec", CH_LAS_WAVEFORMS_ID)) {
    header->waveform_offset = state->file.size;
  }
  header->record_count += !is_extended;
  record.header.is_extended = 0;
  ch_writer_append(call, &state->file, &record.header,
                   offsetof(ch_las_record_header, size) + (is_extended ? 8 : 2));
  ch_writer_append(call, &state->file, record.header.description, sizeof record.header.description);
  ch_writer_append(call, &state->file, record.data, record.header.size);
}

static void copy_source_records(ch_call *call, ch_save_state *state, bool is_extended) {
  const las_writer *writer = state->format_state;
  ch_span records = ch_get_las_records(&state->header);
  for (ch_las_record record; ch_consume_las_record(&records, &record);) {
    bool is_crs = ch_is_las_record(&record.header, "LASF_Projection", -1) ||
                  ch_is_las_record(&record.header, "liblas", CH_LAS_WKT_ID);
    if ((bool)record.header.is_extended == is_extended && !(is_crs && writer->replaces_crs) &&
        !ch_is_las_record(&record.header, "LASF_Spec", CH_LAS_EXTRA_BYTES_ID) &&
        !ch_is_las_record(&record.header, CH_LAS_TIME_OFFSET_USER_ID, -1)) {
      write_record(call, state, record);
    }
  }
}

// The source's projection records are kept unless `crs` differs from them.
static void write_crs(ch_call *call, ch_save_state *state, las_writer *writer) {
  const char *crs = state->header.crs, *source_crs = ch_format_las_crs(call, &state->header);
  writer->replaces_crs = crs && (!source_crs || strcmp(crs, source_crs) != 0);
  if (!writer->replaces_crs || !*crs) return;
  ch_las_record record = ch_create_las_crs_record(call, crs);
  writer->header.global_encoding &= (uint16_t)~CH_LAS_USES_WKT;
  if (record.header.record_id == CH_LAS_WKT_ID && writer->header.minor_version == 4) {
    writer->header.global_encoding |= CH_LAS_USES_WKT;
  }
  write_record(call, state, record);
}

// ---- The file

static void initialize_header(const ch_save_state *state, las_writer *writer) {
  const ch_las_encoder *encoder = &writer->encoder;
  ch_las_file_header *header = &writer->header;
  *header = (ch_las_file_header){.signature = {'L', 'A', 'S', 'F'}, .system_identifier = "OTHER"};
  if (encoder->las.format_id >= CH_LAS_FIRST_EXTENDED) header->global_encoding = CH_LAS_USES_WKT;
  if (state->header.las) memcpy(header, state->header.las, CH_LAS_IDENTITY_BYTES);
  header->global_encoding &= (uint16_t)~CH_LAS_HAS_TIME_OFFSET;
  (void)strncpy(header->generating_software, "cuhash", sizeof header->generating_software);
  header->major_version = 1;
  header->minor_version = choose_minor_version(state, &encoder->las);
  header->header_size = (uint16_t)ch_get_las_header_size(header->minor_version);
  header->point_format = (uint8_t)encoder->las.format_id;
  header->point_size = (uint16_t)encoder->las.stride;
  for (int axis = 0; axis < 3; axis++) {
    header->scale[axis] = encoder->scale[axis];
    header->offset[axis] = encoder->offset[axis];
  }
}

static void begin_file(ch_call *call, ch_save_state *state, bool is_compressed) {
  las_writer *writer = state->format_state = ch_allocate_with_state(call, state, 1, sizeof *writer);
  if (!writer || !choose_layout(call, state, writer)) return;
  initialize_header(state, writer);
  ch_writer_append(call, &state->file, &writer->header, writer->header.header_size);
  write_crs(call, state, writer);
  copy_source_records(call, state, false);
  if (writer->descriptor_count) {
    size_t size = (size_t)writer->descriptor_count * sizeof *writer->descriptors;
    write_record(call, state,
                 (ch_las_record){{0, "LASF_Spec", CH_LAS_EXTRA_BYTES_ID, size, "Extra Bytes"},
                                 (const char *)writer->descriptors});
  }
  if (is_compressed) {
    ch_las_record record = {};
    writer->compressor = ch_create_laz_compressor(call, state, &writer->encoder.las, &record);
    writer->header.point_format |= COMPRESSED_FORMAT_FLAG;
    write_record(call, state, record);
  }
  ch_require(call, state->file.size <= UINT32_MAX, "header: the LAS records exceed 4 GiB");
  writer->header.data_offset = (uint32_t)state->file.size;
}

static void begin_las(ch_call *call, ch_save_state *state) { begin_file(call, state, false); }
static void begin_laz(ch_call *call, ch_save_state *state) { begin_file(call, state, true); }

static void write_points(ch_call *call, ch_save_state *state, const cuhash_array *arrays, int) {
  las_writer *writer = state->format_state;
  int64_t row_count = arrays->shape[0], stride = writer->encoder.las.stride,
          batch_rows = ch_min(row_count, ch_ceil_div(BATCH_BYTES, stride));
  ch_require(call,
             (writer->header.minor_version == 4 && !writer->compressor) ||
                 state->written_row_count + row_count <= UINT32_MAX,
             "only a .las file of version 1.4 holds more than 2^32 - 1 points");
  unsigned char *records = ch_allocate_host_scratch(call, batch_rows, (size_t)stride);
  for (int64_t first_row = 0; first_row < row_count && ch_is_ok(call); first_row += batch_rows) {
    int64_t count = ch_min(batch_rows, row_count - first_row);
    ch_encode_las_records(call, state, &writer->encoder, arrays, first_row, count, records);
    if (writer->compressor) {
      ch_compress_las_records(call, writer->compressor, records, count);
    } else {
      ch_writer_append(call, &state->file, records, (size_t)(count * stride));
    }
  }
}

static void finish_las(ch_call *call, ch_save_state *state) {
  las_writer *writer = state->format_state;
  ch_las_file_header *header = &writer->header;
  const ch_las_summary *summary = &writer->encoder.summary;
  if (writer->compressor) ch_finish_laz(call, writer->compressor);
  copy_source_records(call, state, true);
  header->point_count = (uint64_t)state->row_count;
  for (int i = 0; i < 15; i++) header->return_counts[i] = summary->return_counts[i + 1];
  if (writer->encoder.las.format_id < CH_LAS_FIRST_EXTENDED && state->row_count <= UINT32_MAX) {
    header->legacy_point_count = (uint32_t)state->row_count;
    for (int i = 0; i < 5; i++)
      header->legacy_return_counts[i] = (uint32_t)header->return_counts[i];
  }
  for (int axis = 0; state->row_count && axis < 3; axis++) {
    double low = summary->min[axis] * header->scale[axis] + header->offset[axis],
           high = summary->max[axis] * header->scale[axis] + header->offset[axis];
    header->bounds[axis][0] = fmax(low, high);
    header->bounds[axis][1] = fmin(low, high);
  }
  ch_writer_patch(call, &state->file, 0, header, header->header_size);
}

const ch_format_writer ch_las_writer = {plan_las, begin_las, write_points, finish_las};
const ch_format_writer ch_laz_writer = {plan_las, begin_laz, write_points, finish_las};
