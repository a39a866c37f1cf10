// Splits text into lines and cells, and parses numbers, independently of the locale.
#ifndef CUHASH_SRC_IO_CELLS_H
#define CUHASH_SRC_IO_CELLS_H

#include "kernels/runtime/call.h"
#include "kernels/runtime/portable.h"

typedef struct ch_span {
  const char *begin, *end;
} ch_span;

static inline size_t ch_get_span_length(ch_span span) { return (size_t)(span.end - span.begin); }
static inline ch_span ch_make_span(const char *text) {
  return (ch_span){text, text + strlen(text)};
}
static inline bool ch_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline int ch_to_lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

// Control-Z ends the files of some DOS programs.
static inline bool ch_is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == 0x1a; }

// '\n', or '\r' for text whose lines end with that alone.
char ch_detect_newline(ch_span text);

// Removes the first line from `text`, which may be empty, and returns it without `newline`.
static inline ch_span ch_consume_line(ch_span *text, char newline) {
  const char *end = memchr(text->begin, newline, ch_get_span_length(*text));
  ch_span line = {text->begin, end ? end : text->end};
  text->begin = end ? end + 1 : text->end;
  return line;
}

// Removes and returns the first run of non-blank characters; it is empty at the end of `line`.
ch_span ch_consume_word(ch_span *line);

ch_span ch_trim_span(ch_span span);
bool ch_equals_ignoring_case(ch_span span, const char *word);
bool ch_is_bracketed(ch_span span);  // like a unit: (m) or [m]

// The first 40 bytes of `span`, with non-printable ones replaced, for an error message.
cuhash_label ch_format_excerpt(ch_span span);

// The value of a span of only decimal digits, or -1 for other text or a value above INT64_MAX.
int64_t ch_parse_count(ch_span span);

// Whether all of `word` is a number, with an optional sign.
bool ch_parse_number(ch_span word, char decimal_mark, double *value);

// Removes a UTF-8 byte-order mark, if `text` starts with one.
ch_span ch_skip_byte_order_mark(ch_span text);

// The length of the comment prefix of `line`, including leading blanks, or 0 if it has none.
size_t ch_get_comment_prefix_length(ch_span line);

typedef struct ch_dialect {
  char newline;
  char delimiter;  // ' ' stands for any run of blanks
  char decimal;    // '.', ',' or 0 if undetermined
} ch_dialect;

// Removes the next cell from `line`, without padding and quotes. Zeroes `line` after its last cell.
bool ch_consume_cell(const ch_dialect *dialect, ch_span *line, ch_span *cell);

typedef enum ch_cell_kind {
  CH_CELL_TEXT,
  CH_CELL_MISSING,    // empty, or a marker such as NA
  CH_CELL_AMBIGUOUS,  // its comma may be a decimal mark or a thousands separator
  CH_CELL_INTEGER,
  CH_CELL_UINT64,  // from 2^63 to 2^64 - 1
  CH_CELL_FLOAT
} ch_cell_kind;

typedef struct ch_cell_value {
  ch_cell_kind kind;
  char decimal_mark;    // '.', ',' or 0 if it has none
  bool may_be_grouped;  // the mark could separate thousands, as in 1,234 or 123.456
  int64_t integer;
  double number;  // set for integers too
} ch_cell_value;

ch_cell_value ch_parse_cell(const ch_dialect *dialect, ch_span cell);

// An inferred dtype is that of the max class of its cells.
typedef enum ch_number_class {
  CH_NUMBER_I32,
  CH_NUMBER_I53,  // an integer that f64 represents exactly, as it does all of lower magnitude
  CH_NUMBER_I64,
  CH_NUMBER_U64,
  CH_NUMBER_FLOAT  // or a missing value
} ch_number_class;

static inline ch_number_class ch_classify_integer(int64_t value) {
  if (value == (int32_t)value) return CH_NUMBER_I32;
  return value >= -(1LL << 53) && value <= 1LL << 53 ? CH_NUMBER_I53 : CH_NUMBER_I64;
}

static inline ch_number_class ch_classify_cell(ch_cell_value value) {
  if (value.kind == CH_CELL_INTEGER) return ch_classify_integer(value.integer);
  return value.kind == CH_CELL_UINT64 ? CH_NUMBER_U64 : CH_NUMBER_FLOAT;
}

static inline cuhash_dtype ch_get_class_dtype(ch_number_class number_class) {
  static const cuhash_dtype dtypes[] = {CUHASH_I32, CUHASH_F64, CUHASH_I64, CUHASH_U64, CUHASH_F64};
  return dtypes[number_class];
}

#endif
