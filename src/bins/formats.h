// Page formats, and the framing of files in every format except raw. Each header is a zstd
// skippable frame, so the zstd command decompresses a file of the zstd format to a raw one.
#ifndef CUHASH_SRC_BINS_FORMATS_H
#define CUHASH_SRC_BINS_FORMATS_H

#include <xxhash.h>

#include "src/bins/bins.h"

enum { CH_FRAME_MAGIC = 0x184D2A5C, CH_PAGE_FILE_VERSION = 1 };

typedef struct ch_file_header {
  uint32_t magic, length;  // `length` excludes these two fields
  char tag[8];
  uint64_t version;
  char format[32];
  uint64_t page_count, checksum;
} ch_file_header;

// Comes before each page's bytes.
typedef struct ch_page_header {
  uint32_t magic, length;
  uint64_t row_count, size, checksum;
} ch_page_header;

// `format` is all 32 bytes of the name.
static inline ch_file_header ch_make_file_header(const char *format, uint64_t page_count) {
  ch_file_header header = {CH_FRAME_MAGIC, sizeof header - 8, "cuhbins", CH_PAGE_FILE_VERSION,
                           .page_count = page_count};
  memcpy(header.format, format, sizeof header.format);
  header.checksum = XXH3_64bits(&header, offsetof(ch_file_header, checksum));
  return header;
}

// The checksum's seed covers `index` and `row_count`.
static inline ch_page_header ch_make_page_header(uint64_t index, uint64_t row_count,
                                                 const void *bytes, uint64_t size) {
  return (ch_page_header){CH_FRAME_MAGIC, sizeof(ch_page_header) - 8, row_count, size,
                          XXH3_64bits_withSeed(bytes, size, (index << 32) + row_count)};
}

extern const cuhash_page_format ch_zstd_format;

static inline bool ch_is_framed(const cuhash_page_format *format) {
  return strcmp(format->name, "raw") != 0;
}

// Fails with `error_status` if `name` is not registered.
const cuhash_page_format *ch_find_page_format(ch_call *call, const cuhash_page_formats *formats,
                                              const char *name, cuhash_status error_status);

#endif
