// Declarations shared by the readers and writers of LAS and its compressed variant, LAZ.
#ifndef CUHASH_SRC_IO_LAS_H
#define CUHASH_SRC_IO_LAS_H

#include "src/io/reader.h"

enum {
  CH_LAS_FIRST_EXTENDED = 6,
  CH_LAS_MAX_FORMAT = 10,
  CH_LAS_WAVE_BYTES = 29,
  CH_LAS_MAX_DIMENSIONS = 32
};

// The file header of LAS 1.4. Those of earlier versions are prefixes of it.
typedef struct [[gnu::packed]] ch_las_file_header {
  char signature[4];
  uint16_t file_source_id, global_encoding;
  char project_id[16];
  uint8_t major_version, minor_version;
  char system_identifier[32], generating_software[32];
  uint16_t creation_day, creation_year, header_size;
  uint32_t data_offset, record_count;
  uint8_t point_format;
  uint16_t point_size;
  uint32_t legacy_point_count, legacy_return_counts[5];
  double scale[3], offset[3], bounds[3][2];  // the max of each axis comes first
  uint64_t waveform_offset;                  // from 1.3
  uint64_t extended_records_offset;          // from 1.4
  uint32_t extended_record_count;
  uint64_t point_count, return_counts[15];
} ch_las_file_header;

// Bits of `global_encoding`.
enum { CH_LAS_INTERNAL_WAVEFORMS = 2, CH_LAS_USES_WKT = 16, CH_LAS_HAS_TIME_OFFSET = 64 };

static inline size_t ch_get_las_header_size(int minor_version) {
  return minor_version >= 4   ? sizeof(ch_las_file_header)
         : minor_version == 3 ? offsetof(ch_las_file_header, extended_records_offset)
                              : offsetof(ch_las_file_header, waveform_offset);
}

// ---- Point records (las_layout.c)

// The byte offsets of a point format's optional fields, 0 for absent ones, and its record size.
typedef struct ch_las_format {
  int time, color, infrared, wave, size;
} ch_las_format;

extern const ch_las_format ch_las_formats[CH_LAS_MAX_FORMAT + 1];

typedef struct ch_las_header {
  int format_id;  // the point format, from 0 to 10
  ch_las_format format;
  size_t data_offset;  // of the points
  int64_t point_count, stride;
} ch_las_header;

// A standard field. It is a bit field unless `bits` is 0.
typedef struct ch_las_dimension {
  const char *name;
  cuhash_dtype dtype;
  int offset, shift, bits;
} ch_las_dimension;

// Lists the fields of a point format, without the position, and returns their count.
int ch_list_las_dimensions(int format_id, ch_las_dimension dimensions[CH_LAS_MAX_DIMENSIONS]);

// ---- Metadata (las_layout.c). cuhash_header.las holds the file header up to `header_size`, and
// then each variable-length record in the extended layout.

enum { CH_LAS_IDENTITY_BYTES = offsetof(ch_las_file_header, header_size) };

typedef struct [[gnu::packed]] ch_las_record_header {
  uint16_t is_extended;  // reserved in a file
  char user_id[16];
  uint16_t record_id;
  uint64_t size;  // two bytes in a file, unless the record is extended
  char description[32];
} ch_las_record_header;

typedef struct ch_las_record {
  ch_las_record_header header;
  const char *data;
} ch_las_record;

enum {
  CH_LAS_EXTRA_BYTES_ID = 4,
  CH_LAS_WKT_ID = 2112,
  CH_LAS_LASZIP_ID = 22204,
  CH_LAS_GEO_KEYS_ID = 34735,
  CH_LAS_WAVEFORMS_ID = 65535
};

// A `record_id` of -1 matches any.
bool ch_is_las_record(const ch_las_record_header *header, const char *user_id, int record_id);

ch_span ch_get_las_records(const cuhash_header *header);

// Removes the first record from `records`. Returns false if no complete one remains.
bool ch_consume_las_record(ch_span *records, ch_las_record *record);

// The multiple of 10^6 s that a LAS 1.5 file subtracts from standard GPS time is kept as a uint16_t
// in a record with this user ID, which no file has. Without one it is 1000, as in earlier versions.
#define CH_LAS_TIME_OFFSET_USER_ID "cuhash time"
enum { CH_LAS_DEFAULT_TIME_OFFSET = 1000 };

int ch_get_las_time_offset(const cuhash_header *header);

// Describes a field in the extra bytes of a point record.
typedef struct [[gnu::packed]] ch_las_descriptor {
  uint16_t reserved;
  uint8_t type;  // 0 for an array of `options` bytes; from 11, a pair or a triple
  uint8_t options;
  char name[32], unused[4];
  uint64_t no_data[3], min[3], max[3];
  double scale[3], offset[3];
  char description[32];
} ch_las_descriptor;

// Bits of `options`.
enum {
  CH_LAS_HAS_NO_DATA = 1,
  CH_LAS_HAS_MIN = 2,
  CH_LAS_HAS_MAX = 4,
  CH_LAS_HAS_SCALE = 8,
  CH_LAS_HAS_OFFSET = 16
};

enum { CH_LAS_TYPE_COUNT = 10 };
extern const cuhash_dtype ch_las_types[CH_LAS_TYPE_COUNT];  // by `type` - 1

// Iterates over the descriptors of all Extra Bytes records. Initially only `records` is set.
typedef struct ch_las_descriptor_iterator {
  ch_span records, descriptors;
} ch_las_descriptor_iterator;

bool ch_consume_las_descriptor(ch_las_descriptor_iterator *iterator, ch_las_descriptor *descriptor);

// The types, scale, origin and no_data of an element of a descriptor whose `type` is 1 to 30. Its
// `scale` is 0 if the element is stored unchanged.
ch_column ch_get_las_encoding(const ch_las_descriptor *descriptor, int element);

// ---- The coordinate reference system (las_crs.c)

// The CRS of the records in `header->las` as text in the call's scratch, or NULL if they have none.
const char *ch_format_las_crs(ch_call *call, const cuhash_header *header);

// The record that stores `crs`, with its data in `crs` or in the call's scratch.
ch_las_record ch_create_las_crs_record(ch_call *call, const char *crs);

// ---- Reading

// A little-endian unsigned integer of the file, or 0 if it lies beyond the end.
uint64_t ch_read_las_integer(cuhash_reader *reader, uint64_t offset, size_t size);

// `laszip_offset` is the file offset of the data of LASzip's variable-length record.
void ch_open_laz(ch_call *call, cuhash_reader *reader, const ch_las_header *las,
                 uint64_t laszip_offset);

#endif
