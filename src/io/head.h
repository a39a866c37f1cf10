// The start of a text file, which is held in memory while its header and first rows are examined.
#ifndef CUHASH_SRC_IO_HEAD_H
#define CUHASH_SRC_IO_HEAD_H

#include "src/io/reader.h"

// Whether `text`, a prefix of the file that ends with a complete line, is long enough.
typedef bool ch_head_predicate(ch_span text, char newline, const void *argument);

// Sets the reader's `head` to a prefix that passes `is_sufficient`, or to the whole file, in
// scratch.
bool ch_load_head(ch_call *call, cuhash_reader *reader, ch_head_predicate *is_sufficient,
                  const void *argument);

// Loads a head through the first line that starts with `last_keyword`, up to the header size limit.
bool ch_load_header(ch_call *call, cuhash_reader *reader, const char *last_keyword);

// Removes lines from `text` through the one that starts with `last_keyword`. Returns their count.
int ch_consume_header(ch_call *call, const cuhash_reader *reader, ch_span *text,
                      const char *last_keyword);
void ch_reject_header_line(ch_call *call, const cuhash_reader *reader, ch_span line);

// The file offset of `cursor`, which points into the head.
static inline uint64_t ch_get_head_offset(const cuhash_reader *reader, const char *cursor) {
  return reader->head_size - (uint64_t)(reader->head.end - cursor);
}

// The number, from 1, of the line of the head in which `cursor` lies.
int64_t ch_get_line_number(const cuhash_reader *reader, const char *cursor);

#define ch_reject_line(call, reader, cursor, format, ...)   \
  ch_reject_file(call, reader, "line %" PRId64 ": " format, \
                 ch_get_line_number(reader, cursor) __VA_OPT__(, ) __VA_ARGS__)

#endif
