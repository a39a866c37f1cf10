// LAZ, through LASzip. Each thread has a decoder, whose points are re-encoded as LAS records.
#include "src/io/las.h"
#include "src/io/laz_library.h"

#ifndef CH_LASZIP

void ch_open_laz(ch_call *call, cuhash_reader *reader, const ch_las_header *, uint64_t) {
  ch_reject_file(call, reader, "this build cannot read LAZ: " CH_LASZIP_ADVICE);
}

#else

#include <errno.h>

#include "kernels/runtime/parallel.h"
#include "src/io/laz_stream.h"

enum { MAX_DECODER_COUNT = 32, STAGING_BYTES = 64 << 10, DEFAULT_CHUNK_SIZE = 50000 };

// Byte offsets in LASzip's record, and the values of its first field, the compressor.
enum { CHUNK_SIZE = 12, ITEM_COUNT = 32, ITEMS = 34, ITEM_BYTES = 6 };
enum { UNCHUNKED = 1, CHUNKED = 2, LAYERED = 3 };

typedef struct laz_decoder {
  ch_laz_stream *stream;  // kept when the decoder is closed
  laszip_POINTER handle;
  laszip_point_struct *point;
  int64_t next_row;  // the index of the next point to decode
  bool has_failed;
} laz_decoder;

typedef struct laz_file {
  ch_laszip laszip;
  ch_las_header las;
  int64_t chunk_size;  // points between the indices at which seeking is cheap
  laz_decoder decoders[MAX_DECODER_COUNT];
} laz_file;

static void close_decoder(const laz_file *file, laz_decoder *decoder) {
  if (decoder->handle) {
    file->laszip.close_reader(decoder->handle);
    file->laszip.destroy(decoder->handle);
  }
  *decoder = (laz_decoder){decoder->stream};
}

static void close_decoders(void *state) {
  laz_file *file = state;
  for (laz_decoder *decoder = file->decoders; decoder < file->decoders + MAX_DECODER_COUNT;
       decoder++) {
    close_decoder(file, decoder);
    if (decoder->stream) ch_destroy_laz_stream(decoder->stream);
  }
}

// LASzip does not validate its input, so it must not receive bytes from a modified file.
static bool read_unmodified(void *user_data, uint64_t offset, void *destination, size_t size) {
  cuhash_reader *reader = user_data;
  int error = ch_input_try_read(&reader->file, offset, destination, size);
  if (!error && ch_input_is_modified(&reader->file)) error = ESTALE;
  if (error) __atomic_store_n(&reader->read_error, error, __ATOMIC_RELAXED);
  return !error;
}

// Gives each of the first `count` decoders a stream.
static bool create_streams(ch_call *call, cuhash_reader *reader, laz_file *file, int count) {
  for (laz_decoder *decoder = file->decoders; decoder < file->decoders + count; decoder++) {
    if (decoder->stream) continue;
    void *memory = ch_reader_allocate_uninitialized(call, reader, 1, ch_get_laz_stream_size());
    if (!memory) return false;
    decoder->stream = ch_construct_laz_stream(memory, read_unmodified, reader, reader->file.size);
  }
  return ch_is_ok(call);
}

// Point formats from 6 compress each attribute separately, so unused ones can be skipped.
static laszip_U32 get_required_layers(const cuhash_reader *reader) {
  for (int i = 0; i < reader->binding_count; i++) {
    if (reader->bindings[i].column >= reader->columns + 3) return laszip_DECOMPRESS_SELECTIVE_ALL;
  }
  return laszip_DECOMPRESS_SELECTIVE_Z;
}

static bool open_decoder(const cuhash_reader *reader, const laz_file *file, laz_decoder *decoder) {
  return !file->laszip.create(&decoder->handle) &&
         !file->laszip.decompress_selective(decoder->handle, get_required_layers(reader)) &&
         ch_open_laz_stream(decoder->stream, file->laszip.open_reader_stream, decoder->handle) &&
         !file->laszip.get_point_pointer(decoder->handle, &decoder->point);
}

static void report_failure(ch_call *call, const cuhash_reader *reader, const laz_file *file,
                           laz_decoder *decoder) {
  laszip_CHAR *message = "";
  if (decoder->handle) file->laszip.get_error(decoder->handle, &message);
  ch_reject_file(call, reader,
                 "the point data is corrupt, truncated or unsupported by this LASzip (%.300s)",
                 message);
  close_decoder(file, decoder);
}

// The first 20 bytes of laszip_point_struct have the layout of a legacy record.
static void encode_record(const ch_las_header *las, const laszip_point_struct *point,
                          unsigned char *destination) {
  const ch_las_format *format = &las->format;
  memcpy(destination, point, 20);
  if (las->format_id >= CH_LAS_FIRST_EXTENDED) {
    destination[14] =
        (unsigned char)(point->extended_return_number | point->extended_number_of_returns << 4);
    destination[15] =
        (unsigned char)(point->extended_classification_flags |
                        point->extended_scanner_channel << 4 | point->scan_direction_flag << 6 |
                        point->edge_of_flight_line << 7);
    destination[16] = point->extended_classification;
    memcpy(destination + 18, &point->extended_scan_angle, 2);
    memcpy(destination + 20, &point->point_source_ID, 2);
  }
  if (format->time) memcpy(destination + format->time, &point->gps_time, 8);
  if (format->color) memcpy(destination + format->color, point->rgb, 6);
  if (format->infrared) memcpy(destination + format->infrared, point->rgb + 3, 2);
  if (format->wave) memcpy(destination + format->wave, point->wave_packet, CH_LAS_WAVE_BYTES);
  int64_t extra_size = ch_min(las->stride - format->size, point->num_extra_bytes);
  if (extra_size > 0) memcpy(destination + format->size, point->extra_bytes, (size_t)extra_size);
}

typedef struct fill_job {
  const cuhash_reader *reader;
  int64_t bounds[MAX_DECODER_COUNT + 1];  // each decoder's rows
  unsigned char *staging;
  uint64_t *error_index;
} fill_job;

static bool decode_range(const fill_job *job, int64_t decoder_index) {
  laz_file *file = job->reader->state;
  laz_decoder *decoder = file->decoders + decoder_index;
  int64_t first_row = job->bounds[decoder_index], end = job->bounds[decoder_index + 1],
          stride = file->las.stride;
  unsigned char *staging = job->staging + decoder_index * STAGING_BYTES;
  if (!decoder->handle && !open_decoder(job->reader, file, decoder)) return false;
  if (decoder->next_row != first_row && file->laszip.seek_point(decoder->handle, first_row))
    return false;
  for (int64_t row = first_row; row < end; row += STAGING_BYTES / stride) {
    int64_t count = ch_min(STAGING_BYTES / stride, end - row);
    for (int64_t i = 0; i < count; i++) {
      if (file->laszip.read_point(decoder->handle)) return false;
      encode_record(&file->las, decoder->point, staging + i * stride);
    }
    ch_decode_records(job->reader, (ch_records){staging}, row - job->bounds[0], count,
                      job->error_index);
  }
  decoder->next_row = end;
  return true;
}

static void decode_ranges(const void *argument, int64_t begin, int64_t end, int) {
  const fill_job *job = argument;
  laz_file *file = job->reader->state;

  for (int64_t decoder_index = begin; decoder_index < end; decoder_index++) {
    file->decoders[decoder_index].has_failed = !decode_range(job, decoder_index);
  }
}

static void fill_from_decoders(ch_call *call, cuhash_reader *reader, int64_t first_row,
                               int64_t row_count) {
  laz_file *file = reader->state;
  uint64_t error_index = CH_NO_ERROR_INDEX;
  int decoder_count =
      (int)ch_min(ch_choose_thread_count(call, row_count, file->chunk_size), MAX_DECODER_COUNT);
  fill_job job = {reader,
                  {first_row},
                  ch_allocate_host_scratch(call, decoder_count, STAGING_BYTES),
                  &error_index};
  if (!create_streams(call, reader, file, decoder_count)) return;
  for (int i = 1; i < decoder_count; i++) {
    job.bounds[i] =
        (first_row + row_count * i / decoder_count) / file->chunk_size * file->chunk_size;
  }
  job.bounds[decoder_count] = first_row + row_count;
  ch_parallel_for(call, decoder_count, decoder_count, 1, decode_ranges, &job);
  for (int i = 0; i < decoder_count; i++) {
    if (file->decoders[i].has_failed) report_failure(call, reader, file, file->decoders + i);
  }
  ch_check_conversion(call, reader, first_row, error_index);
  // The last decoder is positioned at the next call's `first_row`.
  laz_decoder last = file->decoders[decoder_count - 1];
  file->decoders[decoder_count - 1] = file->decoders[0];
  file->decoders[0] = last;
}

// LASzip does not validate its record, and crashes if the items do not match the compressor.
static bool check_laszip_record(ch_call *call, cuhash_reader *reader, const ch_las_header *las,
                                uint64_t laszip_offset) {
  enum { LEGACY_POINT = 6, EXTENDED_POINT = 10 };  // types of item; the later ones are extended too
  uint64_t compressor = ch_read_las_integer(reader, laszip_offset, 2), size = 0;
  bool is_extended = las->format_id >= CH_LAS_FIRST_EXTENDED;
  bool is_valid =
      is_extended ? compressor == LAYERED : compressor == UNCHUNKED || compressor == CHUNKED;
  for (uint64_t i = 0; i < ch_read_las_integer(reader, laszip_offset + ITEM_COUNT, 2); i++) {
    uint64_t item = laszip_offset + ITEMS + i * ITEM_BYTES,
             type = ch_read_las_integer(reader, item, 2);
    uint64_t version = ch_read_las_integer(reader, item + 4, 2);
    is_valid &= (type >= EXTENDED_POINT) == is_extended && version >= (is_extended ? 3 : 1) &&
                (type == LEGACY_POINT || type == EXTENDED_POINT) == (i == 0);
    size += ch_read_las_integer(reader, item + 2, 2);
  }
  return ch_require_in_file(call, reader, is_valid && size == (uint64_t)las->stride,
                            "LASzip's record does not describe point format %d", las->format_id);
}

// Chunked point data starts with the file offset of the chunk table, which follows it.
static bool check_chunks(ch_call *call, cuhash_reader *reader, laz_file *file,
                         uint64_t laszip_offset) {
  const ch_las_header *las = &file->las;
  uint64_t size = reader->file.size,
           chunk_size = ch_read_las_integer(reader, laszip_offset + CHUNK_SIZE, 4);
  if (!chunk_size) chunk_size = UINT32_MAX;  // LASzip takes both to mean variable chunks
  uint64_t table_offset = ch_read_las_integer(reader, las->data_offset, 8);
  if (table_offset == UINT64_MAX)
    table_offset = ch_read_las_integer(reader, size - 8, 8);  // written as a stream
  if (!ch_require_in_file(call, reader, table_offset > las->data_offset && table_offset < size - 8,
                          "the file is truncated: the chunk table is missing")) {
    return false;
  }
  uint64_t chunk_count = ch_read_las_integer(reader, table_offset + 4, 4);
  file->chunk_size = chunk_size == UINT32_MAX ? DEFAULT_CHUNK_SIZE : (int64_t)chunk_size;
  return ch_require_in_file(call, reader,
                            ch_read_las_integer(reader, table_offset, 4) == 0 &&
                                chunk_count <= table_offset - las->data_offset &&
                                (uint64_t)las->point_count <= chunk_count * chunk_size,
                            "the header declares %" PRId64 " points, more than the chunks hold",
                            las->point_count);
}

// If the header declares more points than the file has bytes, decodes them all to verify the count
// before the result is allocated.
static void check_point_count(ch_call *call, cuhash_reader *reader, laz_file *file) {
  if (file->las.point_count <= (int64_t)reader->file.size ||
      !create_streams(call, reader, file, 1)) {
    return;
  }
  laz_decoder *decoder = file->decoders;
  bool is_valid = open_decoder(reader, file, decoder);
  for (int64_t i = 0; is_valid && i < file->las.point_count; i++) {
    is_valid = !file->laszip.read_point(decoder->handle);
  }
  if (!is_valid) report_failure(call, reader, file, decoder);
  close_decoder(file, decoder);
}

void ch_open_laz(ch_call *call, cuhash_reader *reader, const ch_las_header *las,
                 uint64_t laszip_offset) {
  laz_file *file = ch_reader_allocate(call, reader, 1, sizeof *file);
  if (!file || !las->point_count || !ch_load_laszip(call, reader->file.path, &file->laszip)) return;
  file->las = *las;
  file->chunk_size = INT64_MAX;
  reader->row_count = las->point_count;
  reader->state = file;
  reader->close = close_decoders;
  reader->fill = fill_from_decoders;
  if (ch_require_in_file(call, reader, las->point_count <= UINT32_MAX,
                         "the header declares %" PRId64 " points, more than 2^32 - 1",
                         las->point_count) &&
      check_laszip_record(call, reader, las, laszip_offset) &&
      (ch_read_las_integer(reader, laszip_offset, 2) == UNCHUNKED ||
       check_chunks(call, reader, file, laszip_offset))) {
    check_point_count(call, reader, file);
  }
}

#endif
