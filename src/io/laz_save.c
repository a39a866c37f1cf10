// Compresses LAS records with LASzip. Chunks are independent, so each thread compresses its own.
#include "src/io/las_save.h"
#include "src/io/laz_library.h"

#ifndef CH_LASZIP

ch_laz_compressor *ch_create_laz_compressor(ch_call *call, ch_save_state *state,
                                            const ch_las_header *, ch_las_record *) {
  ch_fail(call, CUHASH_BAD_FILE, "%.500s: this build cannot write LAZ: " CH_LASZIP_ADVICE,
          state->path);
  return nullptr;
}

void ch_compress_las_records(ch_call *, ch_laz_compressor *, const unsigned char *, int64_t) {}
void ch_finish_laz(ch_call *, ch_laz_compressor *) {}

#else

#include "src/io/laz_stream.h"
#include "src/support/ordered_loop.h"

enum {
  DEFAULT_CHUNK_ROWS = 50000,
  MAX_CHUNK_BYTES = 4 << 20,
  MAX_PENDING_CHUNKS = 16,
  RECORD_HEADER_BYTES = 54
};

struct ch_laz_compressor {
  ch_laszip laszip;
  ch_las_header las;
  ch_save_state *state;
  int64_t chunk_rows;
  unsigned char *pending_records;
  int64_t pending_count, pending_capacity;
  uint32_t *chunk_sizes;
  int64_t chunk_count;
  uint64_t data_offset;  // of the chunk table's offset, which precedes the chunks; 0 until written
};

typedef struct compressed_chunk {
  uint32_t size;
  char bytes[];
} compressed_chunk;

static int choose_thread_count(const ch_call *call) {
  return ch_choose_ordered_thread_count(call, INT32_MAX, MAX_PENDING_CHUNKS);
}

// Returns a handle that the caller destroys, or NULL.
static laszip_POINTER create_handle(const ch_laz_compressor *compressor) {
  const ch_laszip *laszip = &compressor->laszip;
  laszip_POINTER handle = nullptr;
  laszip_header_struct *header = nullptr;
  if (laszip->create(&handle)) return nullptr;
  if (laszip->get_header_pointer(handle, &header) || laszip->request_native_extension(handle, 1) ||
      laszip->set_chunk_size(handle, (laszip_U32)compressor->chunk_rows)) {
    laszip->destroy(handle);
    return nullptr;
  }
  header->point_data_format = (laszip_U8)compressor->las.format_id;
  header->point_data_record_length = (laszip_U16)compressor->las.stride;
  return handle;
}

static void report_failure(ch_call *call, const ch_laz_compressor *compressor,
                           laszip_POINTER handle) {
  laszip_CHAR *message = "";
  if (handle) compressor->laszip.get_error(handle, &message);
  ch_fail(call, *message ? CUHASH_IO : CUHASH_OUT_OF_MEMORY, "%.500s: LASzip failed: %.300s",
          compressor->state->path, *message ? message : "out of memory");
}

static void create_record(ch_call *call, const ch_laz_compressor *compressor,
                          ch_las_record *record) {
  laszip_POINTER handle = create_handle(compressor);
  laszip_U8 *bytes = nullptr;  // owned by the handle
  laszip_U32 size = 0;
  if (!handle || compressor->laszip.create_record(handle, &bytes, &size)) {
    report_failure(call, compressor, handle);
  } else {
    size -= RECORD_HEADER_BYTES;
    char *data = ch_allocate_host_scratch(call, size, 1);
    if (data) memcpy(data, bytes + RECORD_HEADER_BYTES, size);
    *record = (ch_las_record){{0, "laszip encoded", CH_LAS_LASZIP_ID, size, "LASzip"}, data};
  }
  if (handle) compressor->laszip.destroy(handle);
}

ch_laz_compressor *ch_create_laz_compressor(ch_call *call, ch_save_state *state,
                                            const ch_las_header *las, ch_las_record *record) {
  ch_laz_compressor *compressor = ch_allocate_with_state(call, state, 1, sizeof *compressor);
  if (!compressor || !ch_load_laszip(call, state->path, &compressor->laszip)) return nullptr;
  compressor->las = *las;
  compressor->state = state;
  compressor->chunk_rows = ch_min(DEFAULT_CHUNK_ROWS, MAX_CHUNK_BYTES / las->stride);
  // Two chunks per thread let one thread write while another compresses.
  int64_t chunk_count = ch_min(2 * choose_thread_count(call), MAX_PENDING_CHUNKS);
  compressor->pending_capacity = chunk_count * compressor->chunk_rows;
  // With a known row count, a smaller buffer still fills only at the end.
  if (state->row_count >= 0) {
    compressor->pending_capacity = ch_min(compressor->pending_capacity, state->row_count);
  }
  compressor->pending_records =
      ch_allocate_with_state(call, state, compressor->pending_capacity, (size_t)las->stride);
  create_record(call, compressor, record);
  return compressor;
}

// The first 20 bytes of laszip_point_struct have the layout of a legacy record. For the extended
// formats, LASzip requires the legacy flags and class to agree with the extended ones.
static void decode_record(const ch_las_header *las, const unsigned char *record,
                          laszip_point_struct *point) {
  const ch_las_format *format = &las->format;
  memcpy(point, record, 20);
  if (las->format_id >= CH_LAS_FIRST_EXTENDED) {
    unsigned char *legacy = (unsigned char *)point, flags = record[15], class_id = record[16];
    legacy[14] = flags & 0xc0;
    legacy[15] = (unsigned char)(flags << 5 | (class_id < 32 ? class_id : 0));
    point->scan_angle_rank = 0;
    point->extended_point_type = 1;
    point->extended_return_number = record[14] & 15;
    point->extended_number_of_returns = record[14] >> 4 & 15;
    point->extended_classification_flags = flags & 15;
    point->extended_scanner_channel = flags >> 4 & 3;
    point->extended_classification = class_id;
    memcpy(&point->extended_scan_angle, record + 18, 2);
    memcpy(&point->point_source_ID, record + 20, 2);
  }
  if (format->time) memcpy(&point->gps_time, record + format->time, 8);
  if (format->color) memcpy(point->rgb, record + format->color, 6);
  if (format->infrared) memcpy(point->rgb + 3, record + format->infrared, 2);
  if (format->wave) memcpy(point->wave_packet, record + format->wave, CH_LAS_WAVE_BYTES);
  if (las->stride > format->size) {
    memcpy(point->extra_bytes, record + format->size, (size_t)(las->stride - format->size));
  }
}

// LASzip's output is the offset of its chunk table, one chunk, and that table.
static compressed_chunk *extract_chunk(ch_call *call, const char *bytes, size_t size) {
  uint64_t table_offset = 0;
  if (!bytes || size < sizeof table_offset) return nullptr;
  memcpy(&table_offset, bytes, sizeof table_offset);
  if (table_offset < sizeof table_offset || table_offset > size) return nullptr;
  size_t chunk_size = table_offset - sizeof table_offset;
  compressed_chunk *chunk = ch_allocate_host_scratch(call, 1, sizeof *chunk + chunk_size);
  if (!chunk) return nullptr;
  chunk->size = (uint32_t)chunk_size;
  memcpy(chunk->bytes, bytes + sizeof table_offset, chunk_size);
  return chunk;
}

static void *compress_chunk(ch_call *call, const void *job, int64_t index) {
  const ch_laz_compressor *compressor = job;
  const ch_laszip *laszip = &compressor->laszip;
  const ch_las_header las = compressor->las;
  laszip_POINTER handle = create_handle(compressor);
  ch_laz_output *output = handle ? ch_open_laz_output(laszip->open_writer_stream, handle) : nullptr;
  laszip_point_struct *point = nullptr;
  bool is_valid = output && !laszip->get_point_pointer(handle, &point);
  int64_t end = ch_min((index + 1) * compressor->chunk_rows, compressor->pending_count);
  for (int64_t row = index * compressor->chunk_rows; is_valid && row < end; row++) {
    decode_record(&las, compressor->pending_records + row * las.stride, point);
    is_valid = !laszip->write_point(handle);
  }
  if (output && laszip->close_writer(handle)) is_valid = false;
  size_t size = 0;
  const char *bytes = is_valid ? ch_get_laz_output_bytes(output, &size) : nullptr;
  compressed_chunk *chunk = extract_chunk(call, bytes, size);
  if (!chunk) report_failure(call, compressor, handle);
  if (handle) laszip->destroy(handle);
  ch_destroy_laz_output(output);
  return chunk;
}

static void append_chunk(ch_call *call, void *job, int64_t, const void *prepared) {
  ch_laz_compressor *compressor = job;
  const compressed_chunk *chunk = prepared;
  int64_t count = compressor->chunk_count;
  if ((count & (count - 1)) == 0) {
    uint32_t *grown = ch_allocate_with_state(call, compressor->state, 2 * count + 1, sizeof *grown);
    if (!grown) return;
    if (count) memcpy(grown, compressor->chunk_sizes, (size_t)count * sizeof *grown);
    compressor->chunk_sizes = grown;
  }
  compressor->chunk_sizes[compressor->chunk_count++] = chunk->size;
  ch_writer_append(call, &compressor->state->file, chunk->bytes, chunk->size);
}

static void flush_pending_records(ch_call *call, ch_laz_compressor *compressor) {
  ch_writer *file = &compressor->state->file;
  if (!compressor->data_offset) {
    compressor->data_offset = file->size;
    ch_writer_append(call, file, &(uint64_t){0}, sizeof(uint64_t));
  }
  int64_t chunk_count = ch_ceil_div(compressor->pending_count, compressor->chunk_rows);
  if (!chunk_count || !ch_is_ok(call)) return;
  ch_run_ordered_tasks(call, choose_thread_count(call), 0, chunk_count,
                       (ch_ordered_tasks){compress_chunk, append_chunk, compressor});
  compressor->pending_count = 0;
}

void ch_compress_las_records(ch_call *call, ch_laz_compressor *compressor,
                             const unsigned char *records, int64_t row_count) {
  int64_t stride = compressor->las.stride;
  for (int64_t row = 0; row < row_count && ch_is_ok(call);) {
    int64_t count =
        ch_min(row_count - row, compressor->pending_capacity - compressor->pending_count);
    memcpy(compressor->pending_records + compressor->pending_count * stride, records + row * stride,
           (size_t)(count * stride));
    row += count;
    compressor->pending_count += count;
    if (compressor->pending_count == compressor->pending_capacity) {
      flush_pending_records(call, compressor);
    }
  }
}

void ch_finish_laz(ch_call *call, ch_laz_compressor *compressor) {
  ch_writer *file = &compressor->state->file;
  flush_pending_records(call, compressor);
  uint64_t table_offset = file->size;
  ch_write_laz_chunk_table(call, file, compressor->chunk_sizes, compressor->chunk_count);
  ch_writer_patch(call, file, compressor->data_offset, &table_offset, sizeof table_offset);
}

#endif
