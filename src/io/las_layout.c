// The layouts of LAS point records and variable-length records. Fields have the names that laspy
// gives them.
#include "src/io/las.h"

static_assert(sizeof(ch_las_file_header) == 375 && sizeof(ch_las_record_header) == 60 &&
              sizeof(ch_las_descriptor) == 192);

const ch_las_format ch_las_formats[] = {
    {0, 0, 0, 0, 20},    {20, 0, 0, 0, 28},   {0, 20, 0, 0, 26},    {20, 28, 0, 0, 34},
    {20, 0, 0, 28, 57},  {20, 28, 0, 34, 63}, {22, 0, 0, 0, 30},    {22, 30, 0, 0, 36},
    {22, 30, 36, 0, 38}, {22, 0, 0, 30, 59},  {22, 30, 36, 38, 67},
};

static const ch_las_dimension legacy_core[] = {
    {"intensity", CUHASH_U16, 12},
    {"return_number", CUHASH_U8, 14, 0, 3},
    {"number_of_returns", CUHASH_U8, 14, 3, 3},
    {"scan_direction_flag", CUHASH_U8, 14, 6, 1},
    {"edge_of_flight_line", CUHASH_U8, 14, 7, 1},
    {"classification", CUHASH_U8, 15, 0, 5},
    {"synthetic", CUHASH_U8, 15, 5, 1},
    {"key_point", CUHASH_U8, 15, 6, 1},
    {"withheld", CUHASH_U8, 15, 7, 1},
    {"scan_angle_rank", CUHASH_I8, 16},
    {"user_data", CUHASH_U8, 17},
    {"point_source_id", CUHASH_U16, 18},
};

static const ch_las_dimension extended_core[] = {
    {"intensity", CUHASH_U16, 12},
    {"return_number", CUHASH_U8, 14, 0, 4},
    {"number_of_returns", CUHASH_U8, 14, 4, 4},
    {"synthetic", CUHASH_U8, 15, 0, 1},
    {"key_point", CUHASH_U8, 15, 1, 1},
    {"withheld", CUHASH_U8, 15, 2, 1},
    {"overlap", CUHASH_U8, 15, 3, 1},
    {"scanner_channel", CUHASH_U8, 15, 4, 2},
    {"scan_direction_flag", CUHASH_U8, 15, 6, 1},
    {"edge_of_flight_line", CUHASH_U8, 15, 7, 1},
    {"classification", CUHASH_U8, 16},
    {"user_data", CUHASH_U8, 17},
    {"scan_angle", CUHASH_I16, 18},
    {"point_source_id", CUHASH_U16, 20},
};

static const ch_las_dimension gps_time[] = {{"gps_time", CUHASH_F64}};
static const ch_las_dimension infrared[] = {{"nir", CUHASH_U16}};
static const ch_las_dimension color[] = {
    {"red", CUHASH_U16, 0}, {"green", CUHASH_U16, 2}, {"blue", CUHASH_U16, 4}};

static const ch_las_dimension wave[] = {
    {"wavepacket_index", CUHASH_U8, 0},
    {"wavepacket_offset", CUHASH_U64, 1},
    {"wavepacket_size", CUHASH_U32, 9},
    {"return_point_wave_location", CUHASH_F32, 13},
    {"x_t", CUHASH_F32, 17},
    {"y_t", CUHASH_F32, 21},
    {"z_t", CUHASH_F32, 25},
};

static ch_las_dimension *copy_dimensions(ch_las_dimension *destination,
                                         const ch_las_dimension *source, size_t source_size,
                                         int base_offset) {
  for (size_t i = 0; i < source_size / sizeof *source; i++, destination++) {
    *destination = source[i];
    destination->offset += base_offset;
  }
  return destination;
}

int ch_list_las_dimensions(int format_id, ch_las_dimension dimensions[CH_LAS_MAX_DIMENSIONS]) {
  const ch_las_format *format = ch_las_formats + format_id;
  ch_las_dimension *end = format_id < CH_LAS_FIRST_EXTENDED
                              ? copy_dimensions(dimensions, legacy_core, sizeof legacy_core, 0)
                              : copy_dimensions(dimensions, extended_core, sizeof extended_core, 0);
  if (format->time) end = copy_dimensions(end, gps_time, sizeof gps_time, format->time);
  if (format->color) end = copy_dimensions(end, color, sizeof color, format->color);
  if (format->infrared) end = copy_dimensions(end, infrared, sizeof infrared, format->infrared);
  if (format->wave) end = copy_dimensions(end, wave, sizeof wave, format->wave);
  return (int)(end - dimensions);
}

// ---- Variable-length records

bool ch_is_las_record(const ch_las_record_header *header, const char *user_id, int record_id) {
  return strncmp(header->user_id, user_id, sizeof header->user_id) == 0 &&
         (record_id < 0 || header->record_id == record_id);
}

ch_span ch_get_las_records(const cuhash_header *header) {
  const char *bytes = header->las;
  if (!bytes || header->las_size < CH_LAS_IDENTITY_BYTES) return (ch_span){};
  return (ch_span){bytes + CH_LAS_IDENTITY_BYTES, bytes + header->las_size};
}

bool ch_consume_las_record(ch_span *records, ch_las_record *record) {
  size_t size = ch_get_span_length(*records);
  if (size < sizeof record->header) return false;
  memcpy(&record->header, records->begin, sizeof record->header);
  if (record->header.size > size - sizeof record->header) return false;
  record->data = records->begin + sizeof record->header;
  records->begin = record->data + record->header.size;
  return true;
}

// ---- Extra bytes

const cuhash_dtype ch_las_types[] = {CUHASH_U8,  CUHASH_I8,  CUHASH_U16, CUHASH_I16, CUHASH_U32,
                                     CUHASH_I32, CUHASH_U64, CUHASH_I64, CUHASH_F32, CUHASH_F64};

int ch_get_las_time_offset(const cuhash_header *header) {
  uint16_t offset = CH_LAS_DEFAULT_TIME_OFFSET;
  ch_span records = ch_get_las_records(header);
  for (ch_las_record record; ch_consume_las_record(&records, &record);) {
    if (ch_is_las_record(&record.header, CH_LAS_TIME_OFFSET_USER_ID, -1) &&
        record.header.size == sizeof offset) {
      memcpy(&offset, record.data, sizeof offset);
    }
  }
  return offset;
}

bool ch_consume_las_descriptor(ch_las_descriptor_iterator *iterator,
                               ch_las_descriptor *descriptor) {
  while (ch_get_span_length(iterator->descriptors) < sizeof *descriptor) {
    ch_las_record record;
    if (!ch_consume_las_record(&iterator->records, &record)) return false;
    if (ch_is_las_record(&record.header, "LASF_Spec", CH_LAS_EXTRA_BYTES_ID)) {
      iterator->descriptors = (ch_span){record.data, record.data + record.header.size};
    }
  }
  memcpy(descriptor, iterator->descriptors.begin, sizeof *descriptor);
  iterator->descriptors.begin += sizeof *descriptor;
  return true;
}

// no_data is stored as a u64, an i64 or an f64.
static double decode_no_data(uint64_t bits, cuhash_dtype dtype) {
  if (!ch_is_float(dtype)) return dtype >= CUHASH_U8 ? (double)bits : (double)(int64_t)bits;
  double value;
  memcpy(&value, &bits, sizeof value);
  return dtype == CUHASH_F32 ? (float)value : value;
}

ch_column ch_get_las_encoding(const ch_las_descriptor *descriptor, int element) {
  cuhash_dtype dtype = ch_las_types[(descriptor->type - 1) % CH_LAS_TYPE_COUNT];
  int options = descriptor->options;
  bool is_scaled = options & (CH_LAS_HAS_SCALE | CH_LAS_HAS_OFFSET);
  // A NaN would cost 64-bit integers their exactness.
  bool has_no_data = options & CH_LAS_HAS_NO_DATA && (is_scaled || !ch_is_64_bit_integer(dtype));
  ch_column column = {.stored_dtype = dtype, .dtype = dtype, .count = 1};
  if (!is_scaled && !has_no_data) return column;
  if (is_scaled || dtype != CUHASH_F32) column.dtype = CUHASH_F64;
  column.scale = options & CH_LAS_HAS_SCALE ? descriptor->scale[element] : 1;
  if (column.scale == 0) column.scale = NAN;  // invalid, whereas 0 means unscaled
  column.origin = options & CH_LAS_HAS_OFFSET ? descriptor->offset[element] : 0;
  column.has_no_data = has_no_data;
  column.no_data = decode_no_data(descriptor->no_data[element], dtype);
  return column;
}
