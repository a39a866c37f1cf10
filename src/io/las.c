// Reads ASPRS LAS 1.0 to 1.5, in point formats 0 to 10.
#include "src/io/las.h"

#include <stdio.h>

#include "src/io/formats.h"

enum { FORMAT_ID_MASK = 0x3f };  // the other bits of `point_format` mark compression

uint64_t ch_read_las_integer(cuhash_reader *reader, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset <= reader->file.size && size <= reader->file.size - offset) {
    ch_read_bytes(reader, offset, &value, size);
  }
  return value;
}

// ---- Variable-length records: some follow the header and, from 1.3, some the points

typedef struct record_scan {
  char *metadata;  // the destination of cuhash_header.las, or NULL to compute only its size
  size_t metadata_size, capacity;
  uint64_t laszip_offset;  // of the data of LASzip's record, or 0
  bool has_all_records, has_all_extended_records;
} record_scan;

// The records of compressors and spatial indices describe only the file that holds them.
static bool is_record_needed(const cuhash_reader *reader, const ch_las_record_header *header) {
  if (!reader->returns_header) return ch_is_las_record(header, "LASF_Spec", CH_LAS_EXTRA_BYTES_ID);
  return !ch_is_las_record(header, "laszip encoded", -1) && !ch_is_las_record(header, "copc", -1) &&
         !ch_is_las_record(header, "LAStools", 30);
}

// `offset` is that of the record's data in the file.
static void append_record(cuhash_reader *reader, record_scan *scan,
                          const ch_las_record_header *header, uint64_t offset) {
  size_t start = scan->metadata_size;
  scan->metadata_size += sizeof *header + header->size;
  if (scan->metadata && scan->metadata_size <= scan->capacity) {
    ch_read_bytes(reader, offset, mempcpy(scan->metadata + start, header, sizeof *header),
                  header->size);
  }
}

static void scan_time_offset(cuhash_reader *reader, const ch_las_file_header *header,
                             record_scan *scan) {
  enum { POSITION = sizeof *header + 2 * sizeof(double) };  // after the max and min GPS time
  ch_las_record_header record = {.user_id = CH_LAS_TIME_OFFSET_USER_ID, .size = sizeof(uint16_t)};
  if (header->minor_version == 5 && header->global_encoding & CH_LAS_HAS_TIME_OFFSET &&
      header->header_size >= POSITION + record.size) {
    append_record(reader, scan, &record, POSITION);
  }
}

// Returns whether all `count` records lie before `end`.
static bool scan_record_list(cuhash_reader *reader, uint64_t offset, uint64_t count, uint64_t end,
                             bool is_extended, record_scan *scan) {
  enum { SIZE_OFFSET = offsetof(ch_las_record_header, size) };
  size_t length_size = is_extended ? 8 : 2, header_size = 52 + length_size;
  for (; count > 0; count--) {
    if (offset > end || end - offset < header_size) return false;
    char bytes[sizeof(ch_las_record_header)];
    ch_read_bytes(reader, offset, bytes, header_size);
    ch_las_record_header header = {};
    memcpy(&header, bytes, SIZE_OFFSET + length_size);
    memcpy(header.description, bytes + SIZE_OFFSET + length_size, sizeof header.description);
    header.is_extended = is_extended;
    offset += header_size;
    if (header.size > end - offset) return false;
    if (header.size && ch_is_las_record(&header, "laszip encoded", CH_LAS_LASZIP_ID)) {
      scan->laszip_offset = offset;
    }
    if (is_record_needed(reader, &header)) append_record(reader, scan, &header, offset);
    offset += header.size;
  }
  return true;
}

static void scan_records(cuhash_reader *reader, const ch_las_file_header *header,
                         record_scan *scan) {
  scan->metadata_size = CH_LAS_IDENTITY_BYTES;
  if (scan->metadata) memcpy(scan->metadata, header, CH_LAS_IDENTITY_BYTES);
  scan_time_offset(reader, header, scan);
  scan->has_all_records = scan_record_list(reader, header->header_size, header->record_count,
                                           header->data_offset, false, scan);
  scan->has_all_extended_records =
      scan_record_list(reader, header->extended_records_offset, header->extended_record_count,
                       reader->file.size, true, scan);
  if (header->minor_version == 3 && header->global_encoding & CH_LAS_INTERNAL_WAVEFORMS &&
      header->waveform_offset) {
    scan_record_list(reader, header->waveform_offset, 1, reader->file.size, true, scan);
  }
}

// Sets the reader's `header.las` and `header.crs`, in one storage that its results can retain.
static record_scan read_metadata(ch_call *call, cuhash_reader *reader,
                                 const ch_las_file_header *header) {
  record_scan scan = {};
  scan_records(reader, header, &scan);
  size_t size = scan.capacity = scan.metadata_size;
  scan.metadata = ch_allocate_host_scratch(call, (int64_t)size, 1);
  if (!scan.metadata) return scan;
  memset(scan.metadata, 0, size);
  scan_records(reader, header, &scan);
  const char *crs =
      ch_format_las_crs(call, &(cuhash_header){.las = scan.metadata, .las_size = size});
  size_t crs_size = crs ? strlen(crs) + 1 : 0;
  reader->header_owner =
      ch_create_storage(call, call->context->host, (int64_t)(size + crs_size), 1);
  if (!reader->header_owner) return scan;
  char *bytes = reader->header_owner->data;
  reader->header.las = memcpy(bytes, scan.metadata, size);
  reader->header.las_size = size;
  if (crs) reader->header.crs = memcpy(bytes + size, crs, crs_size);
  return scan;
}

// ---- Columns

static void add_scaled_column(ch_call *call, cuhash_reader *reader, const char *name,
                              int64_t offset, ch_column encoding) {
  ch_require_in_file(
      call, reader, encoding.scale != 0 && isfinite(encoding.scale) && isfinite(encoding.origin),
      "'%s' has an invalid scale (%g) or offset (%g)", name, encoding.scale, encoding.origin);
  ch_column *column = ch_add_column(call, reader, name, strlen(name), encoding.dtype, offset);
  if (!column) return;
  memcpy(encoding.name, column->name, sizeof encoding.name);
  encoding.offset = offset;
  encoding.count = 1;
  *column = encoding;
}

static void add_unscaled_column(ch_call *call, cuhash_reader *reader, const char *name,
                                cuhash_dtype dtype, int64_t offset, int64_t count) {
  ch_column *column =
      count ? ch_add_column(call, reader, name, strlen(name), dtype, offset) : nullptr;
  if (column) column->count = count;
}

// Adds the columns that `descriptor` defines at `offset` within a point. Returns their byte count.
static int64_t add_extra_dimension(ch_call *call, cuhash_reader *reader,
                                   const ch_las_descriptor *descriptor, int64_t offset) {
  int type = descriptor->type;
  if (!ch_require_in_file(call, reader, type <= 3 * CH_LAS_TYPE_COUNT,
                          "an extra bytes descriptor has the unknown type %d", type)) {
    return 0;
  }
  ch_column first =
      type ? ch_get_las_encoding(descriptor, 0) : (ch_column){.stored_dtype = CUHASH_U8};
  int64_t count = type ? (type - 1) / CH_LAS_TYPE_COUNT + 1 : descriptor->options,
          size = (int64_t)cuhash_dtype_size(first.stored_dtype);
  char name[48];
  int length = snprintf(name, sizeof name, "%.32s", descriptor->name);
  if (!first.scale) add_unscaled_column(call, reader, name, first.stored_dtype, offset, count);
  for (int i = 0; first.scale && i < count; i++) {
    if (count > 1) (void)snprintf(name + length, sizeof name - (size_t)length, "_%d", i + 1);
    add_scaled_column(call, reader, name, offset + i * size, ch_get_las_encoding(descriptor, i));
  }
  return count * size;
}

static void add_extra_bytes(ch_call *call, cuhash_reader *reader, const ch_las_header *las) {
  int64_t offset = las->format.size;
  ch_las_descriptor_iterator iterator = {ch_get_las_records(&reader->header)};
  // Some writers remove the extra bytes but keep their descriptors.
  for (ch_las_descriptor descriptor;
       offset < las->stride && ch_consume_las_descriptor(&iterator, &descriptor);) {
    offset += add_extra_dimension(call, reader, &descriptor, offset);
  }
  if (ch_require_in_file(call, reader, offset <= las->stride,
                         "the extra bytes descriptors need points of %" PRId64
                         " bytes, got %" PRId64,
                         offset, las->stride)) {
    add_unscaled_column(call, reader, "ExtraBytes", CUHASH_U8, offset, las->stride - offset);
  }
}

static void add_columns(ch_call *call, cuhash_reader *reader, const ch_las_header *las) {
  static const char *const axes[] = {"x", "y", "z"};
  for (int i = 0; i < 3; i++) {
    add_scaled_column(call, reader, axes[i], 4 * i,
                      (ch_column){.stored_dtype = CUHASH_I32,
                                  .dtype = CUHASH_F64,
                                  .scale = reader->header.scale[i],
                                  .origin = reader->header.offset[i]});
  }
  ch_las_dimension dimensions[CH_LAS_MAX_DIMENSIONS];
  for (int i = 0, count = ch_list_las_dimensions(las->format_id, dimensions); i < count; i++) {
    const ch_las_dimension *next = dimensions + i;
    ch_column *column =
        ch_add_column(call, reader, next->name, strlen(next->name), next->dtype, next->offset);
    if (!column) return;
    column->shift = next->shift;
    column->bits = next->bits;
  }
  add_extra_bytes(call, reader, las);
  for (int i = 0; i < reader->column_count; i++) reader->columns[i].stride = las->stride;
}

// ---- The header

// Leaves the members that the file's version lacks zeroed.
static bool read_file_header(ch_call *call, cuhash_reader *reader, ch_las_file_header *header) {
  size_t file_size = reader->file.size, min_size = ch_get_las_header_size(0);
  ch_read_bytes(reader, 0, header, (size_t)ch_min(sizeof *header, (int64_t)file_size));
  size_t size = ch_get_las_header_size(header->minor_version);
  if (header->header_size < size) size = min_size;
  memset((char *)header + size, 0, sizeof *header - size);
  return ch_require_in_file(call, reader, memcmp(header->signature, "LASF", 4) == 0,
                            "not a LAS file: the signature LASF is missing") &&
         ch_require_in_file(call, reader, file_size >= min_size && file_size >= header->data_offset,
                            "the file is truncated before its points") &&
         ch_require_in_file(call, reader, header->major_version == 1 && header->minor_version <= 5,
                            "LAS %d.%d is unsupported: 1.0 to 1.5 expected", header->major_version,
                            header->minor_version) &&
         ch_require_in_file(
             call, reader,
             header->header_size >= min_size && header->data_offset >= header->header_size,
             "invalid header size %d with point data at offset %" PRIu32, header->header_size,
             header->data_offset);
}

static bool describe_points(ch_call *call, cuhash_reader *reader, const ch_las_file_header *header,
                            ch_las_header *las) {
  las->data_offset = header->data_offset;
  las->format_id = header->point_format & FORMAT_ID_MASK;
  las->stride = header->point_size;
  uint64_t point_count = header->point_count ? header->point_count : header->legacy_point_count;
  las->point_count = point_count > INT64_MAX ? INT64_MAX : (int64_t)point_count;
  if (!ch_require_in_file(call, reader, las->format_id <= CH_LAS_MAX_FORMAT,
                          "point format %d is not one of 0 to 10", las->format_id)) {
    return false;
  }
  las->format = ch_las_formats[las->format_id];
  reader->header = (cuhash_header){.point_format = las->format_id,
                                   .has_offset = true,
                                   .has_point_format = true,
                                   .minor_version = header->minor_version};
  for (int i = 0; i < 3; i++) {
    reader->header.scale[i] = header->scale[i];
    reader->header.offset[i] = header->offset[i];
  }
  return ch_require_in_file(call, reader, las->stride >= las->format.size,
                            "the point size is %" PRId64 " bytes, but point format %d needs %d",
                            las->stride, las->format_id, las->format.size);
}

void ch_open_las(ch_call *call, cuhash_reader *reader, const cuhash_read_options *) {
  ch_las_file_header header = {};
  ch_las_header las = {};
  if (!read_file_header(call, reader, &header) || !describe_points(call, reader, &header, &las)) {
    return;
  }
  record_scan scan = read_metadata(call, reader, &header);
  ch_require_in_file(call, reader, scan.has_all_extended_records,
                     "the file is truncated: its extended records are incomplete");
  add_columns(call, reader, &las);
  reader->position_rule = CH_POSITIONS_NAMED;
  if (header.point_format == las.format_id) {
    ch_set_record_layout(call, reader, las.data_offset, las.point_count, las.stride);
    ch_require_in_file(call, reader,
                       !header.extended_record_count || !las.point_count ||
                           las.data_offset + (uint64_t)(las.point_count * las.stride) <=
                               header.extended_records_offset,
                       "the header declares %" PRId64 " points, which overlap the extended records",
                       las.point_count);
    return;
  }
  // Some programs miscount the records, which matters only to LASzip.
  if (ch_require_in_file(call, reader, scan.has_all_records && scan.laszip_offset,
                         "the points are compressed, but LASzip's record is missing or corrupt")) {
    ch_open_laz(call, reader, &las, scan.laszip_offset);
  }
}
