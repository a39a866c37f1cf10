#include "src/io/head.h"

enum { INITIAL_BYTES = 32 << 10, MAX_HEADER_BYTES = 4 << 20 };

bool ch_load_head(ch_call *call, cuhash_reader *reader, ch_head_predicate *is_sufficient,
                  const void *argument) {
  const cuhash_storage *scratch_mark = call->scratch;
  for (size_t size = INITIAL_BYTES;; size *= 2) {
    if (size > reader->file.size) size = reader->file.size;
    ch_rewind_scratch(call, scratch_mark);
    const char *bytes = ch_input_load(call, &reader->file, 0, size);
    if (!bytes) return false;
    reader->head = ch_skip_byte_order_mark((ch_span){bytes, bytes + size});
    reader->head_size = size;
    if (size == reader->file.size) return true;
    char newline = ch_detect_newline(reader->head);
    const char *last_newline =
        memrchr(reader->head.begin, newline, ch_get_span_length(reader->head));
    ch_span complete_lines = {reader->head.begin,
                              last_newline ? last_newline + 1 : reader->head.begin};
    if (is_sufficient(complete_lines, newline, argument)) return true;
  }
}

// Returns the number of lines up to and including the one that starts with `last_keyword`, or 0.
static int consume_lines_through(ch_span *text, char newline, const char *last_keyword) {
  ch_span remaining = {text->begin,
                       text->begin + ch_min((int64_t)ch_get_span_length(*text), MAX_HEADER_BYTES)};
  for (int line_count = 1; remaining.begin < remaining.end; line_count++) {
    ch_span line = ch_consume_line(&remaining, newline);
    if (!ch_equals_ignoring_case(ch_consume_word(&line), last_keyword)) continue;
    text->begin = remaining.begin;
    return line_count;
  }
  return 0;
}

typedef struct header_search {
  const cuhash_reader *reader;
  const char *last_keyword;
} header_search;

static bool is_header_search_done(ch_span text, char newline, const void *argument) {
  const header_search *search = argument;
  return search->reader->head_size > MAX_HEADER_BYTES ||
         consume_lines_through(&text, newline, search->last_keyword);
}

bool ch_load_header(ch_call *call, cuhash_reader *reader, const char *last_keyword) {
  return ch_load_head(call, reader, is_header_search_done, &(header_search){reader, last_keyword});
}

int ch_consume_header(ch_call *call, const cuhash_reader *reader, ch_span *text,
                      const char *last_keyword) {
  int line_count = consume_lines_through(text, ch_detect_newline(reader->head), last_keyword);
  ch_require_in_file(call, reader, line_count,
                     "the file is truncated or of another format: its header has no line '%s'",
                     last_keyword);
  return line_count;
}

void ch_reject_header_line(ch_call *call, const cuhash_reader *reader, ch_span line) {
  ch_reject_line(call, reader, line.begin, "invalid header line '%s'",
                 ch_format_excerpt(ch_trim_span(line)).text);
}

int64_t ch_get_line_number(const cuhash_reader *reader, const char *cursor) {
  ch_span text = reader->head;
  char newline = ch_detect_newline(text);
  int64_t number = 1;
  while (text.begin < text.end && ch_consume_line(&text, newline).end < cursor) number++;
  return number;
}
