#include "src/io/cells.h"

#include <stdckdint.h>

#include "src/io/numbers.h"

static bool starts_with(ch_span span, const char *prefix) {
  return ch_get_span_length(span) >= strlen(prefix) &&
         memcmp(span.begin, prefix, strlen(prefix)) == 0;
}

char ch_detect_newline(ch_span text) {
  const char *cursor = text.begin;
  while (cursor < text.end && *cursor != '\n' && *cursor != '\r') cursor++;
  while (cursor < text.end && *cursor == '\r') cursor++;
  return cursor < text.end && *cursor == '\n' ? '\n' : '\r';
}

ch_span ch_trim_span(ch_span span) {
  while (span.begin < span.end && ch_is_blank(*span.begin)) span.begin++;
  while (span.begin < span.end && ch_is_blank(span.end[-1])) span.end--;
  return span;
}

ch_span ch_consume_word(ch_span *line) {
  while (line->begin < line->end && ch_is_blank(*line->begin)) line->begin++;
  const char *begin = line->begin;
  while (line->begin < line->end && !ch_is_blank(*line->begin)) line->begin++;
  return (ch_span){begin, line->begin};
}

bool ch_equals_ignoring_case(ch_span span, const char *word) {
  for (; span.begin < span.end && *word; span.begin++, word++) {
    if (ch_to_lower(*span.begin) != ch_to_lower(*word)) return false;
  }
  return span.begin == span.end && !*word;
}

bool ch_is_bracketed(ch_span span) {
  return ch_get_span_length(span) >= 2 && ((*span.begin == '(' && span.end[-1] == ')') ||
                                           (*span.begin == '[' && span.end[-1] == ']'));
}

cuhash_label ch_format_excerpt(ch_span span) {
  enum { MAX_LENGTH = 40 };
  cuhash_label label = {""};
  for (size_t i = 0; i < ch_get_span_length(span) && i < MAX_LENGTH; i++) {
    label.text[i] = (char)(span.begin[i] >= ' ' && span.begin[i] <= '~' ? span.begin[i] : '?');
  }
  if (ch_get_span_length(span) > MAX_LENGTH) memcpy(label.text + MAX_LENGTH, "...", 4);
  return label;
}

static bool parse_digits(ch_span span, uint64_t *value) {
  *value = 0;
  for (const char *cursor = span.begin; cursor < span.end; cursor++) {
    if (!ch_is_digit(*cursor) || ckd_mul(value, *value, 10) ||
        ckd_add(value, *value, *cursor - '0')) {
      return false;
    }
  }
  return ch_get_span_length(span) > 0;
}

int64_t ch_parse_count(ch_span span) {
  uint64_t value = 0;
  return parse_digits(span, &value) && value <= INT64_MAX ? (int64_t)value : -1;
}

bool ch_parse_number(ch_span word, char decimal_mark, double *value) {
  word.begin += starts_with(word, "+");
  return ch_parse_double(word.begin, word.end, decimal_mark, value) == word.end;
}

ch_span ch_skip_byte_order_mark(ch_span text) {
  if (starts_with(text, "\xef\xbb\xbf")) text.begin += 3;
  return text;
}

// A spreadsheet's error value starts with '#', but is not a comment.
static bool is_spreadsheet_error(ch_span span) {
  static const char *const error_values[] = {"#N/A",  "#VALUE!", "#DIV/0!",
                                             "#REF!", "#NUM!",   "#NAME?"};
  for (size_t i = 0; i < sizeof error_values / sizeof *error_values; i++) {
    if (starts_with(span, error_values[i])) return true;
  }
  return false;
}

size_t ch_get_comment_prefix_length(ch_span line) {
  ch_span remaining = ch_trim_span(line);
  size_t indent = (size_t)(remaining.begin - line.begin);
  if (starts_with(remaining, "//")) return indent + 2;
  bool is_comment = starts_with(remaining, "%") ||
                    (starts_with(remaining, "#") && !is_spreadsheet_error(remaining));
  return is_comment ? indent + 1 : 0;
}

// ---- Cells

static bool is_delimiter(const ch_dialect *dialect, char c) {
  return dialect->delimiter == ' ' ? ch_is_blank(c) : c == dialect->delimiter;
}

static const char *skip_padding(const ch_dialect *dialect, const char *cursor, const char *end) {
  while (cursor < end && ch_is_blank(*cursor) && (*cursor != '\t' || dialect->delimiter != '\t')) {
    cursor++;
  }
  return cursor;
}

// Returns the end of the quoted cell that starts `line`, or NULL if there is none. A doubled quote
// is an escaped quote.
static const char *parse_quoted_cell(const ch_dialect *dialect, ch_span line, ch_span *cell) {
  if (!starts_with(line, "\"") && !starts_with(line, "'")) return nullptr;
  for (const char *cursor = line.begin + 1; cursor < line.end; cursor++) {
    if (*cursor != *line.begin) continue;
    if (cursor + 1 < line.end && cursor[1] == *cursor) {
      cursor++;
      continue;
    }
    *cell = (ch_span){line.begin + 1, cursor};
    cursor = dialect->delimiter == ' ' ? cursor + 1 : skip_padding(dialect, cursor + 1, line.end);
    return cursor == line.end || is_delimiter(dialect, *cursor) ? cursor : nullptr;
  }
  return nullptr;
}

// A comment may follow a number, but "Point #3" is a label.
static const char *parse_unquoted_cell(const ch_dialect *dialect, ch_span line, ch_span *cell) {
  const char *cursor = line.begin;
  while (cursor < line.end && !is_delimiter(dialect, *cursor)) cursor++;
  *cell = (ch_span){line.begin, cursor};
  const char *comment = memchr(cell->begin, '#', ch_get_span_length(*cell));
  if (!comment || comment == cell->begin || !ch_is_blank(comment[-1]) ||
      ch_parse_cell(dialect, ch_trim_span((ch_span){cell->begin, comment})).kind <
          CH_CELL_AMBIGUOUS) {
    return cursor;
  }
  cell->end = comment;
  return line.end;
}

bool ch_consume_cell(const ch_dialect *dialect, ch_span *line, ch_span *cell) {
  if (!line->begin) return false;
  ch_span remaining = {skip_padding(dialect, line->begin, line->end), line->end};
  *line = (ch_span){};
  if (dialect->delimiter == ' ' &&
      (!ch_get_span_length(remaining) ||
       (*remaining.begin == '#' && !is_spreadsheet_error(remaining)))) {
    return false;
  }
  const char *end = parse_quoted_cell(dialect, remaining, cell);
  if (!end) end = parse_unquoted_cell(dialect, remaining, cell);
  *cell = ch_trim_span(*cell);
  if (end < remaining.end) *line = (ch_span){end + 1, remaining.end};
  return true;
}

// ---- Values

static bool is_missing(ch_span cell) {
  static const char *const markers[] = {"", "NA", "N/A", "#N/A", "<NA>", "null", "None", "\\N"};
  for (size_t i = 0; i < sizeof markers / sizeof *markers; i++) {
    if (ch_equals_ignoring_case(cell, markers[i])) return true;
  }
  return false;
}

// Visual C++ before 2015 prints 1.#INF, 1.#IND, 1.#QNAN and 1.#SNAN, padded with zeros or rounded
// to the precision. With two decimals, 1.#J is an infinity or a NaN, so it is not accepted.
static bool parse_msvc_non_finite(ch_span digits, double *number) {
  static const char *const nan_names[] = {"IND", "QNAN", "SNAN", "QNB", "SNB", "QO", "SO", "R"};
  if (!starts_with(digits, "1.#") && !starts_with(digits, "1,#")) return false;
  ch_span name = {digits.begin + 3, digits.begin + 3};
  while (name.end < digits.end && *name.end >= 'A' && *name.end <= 'Z') name.end++;
  for (const char *cursor = name.end; cursor < digits.end; cursor++) {
    if (*cursor != '0' && *cursor != 'e' && *cursor != '+') return false;
  }
  *number = NAN;
  for (size_t i = 0; i < sizeof nan_names / sizeof *nan_names; i++) {
    if (ch_equals_ignoring_case(name, nan_names[i])) return true;
  }
  *number = INFINITY;
  return ch_equals_ignoring_case(name, "INF");
}

static bool may_be_grouped(ch_span digits, char decimal_mark) {
  size_t length = ch_get_span_length(digits);
  return length >= 5 && length <= 7 && *digits.begin != '0' && digits.end[-4] == decimal_mark &&
         ch_parse_count((ch_span){digits.end - 3, digits.end}) >= 0;
}

ch_cell_value ch_parse_cell(const ch_dialect *dialect, ch_span cell) {
  static const char unicode_minus[] = "\xe2\x88\x92";
  ch_span digits = cell;
  size_t minus_length = starts_with(cell, unicode_minus) ? 3 : starts_with(cell, "-");
  digits.begin += minus_length ? minus_length : starts_with(cell, "+");
  ch_cell_value value = {CH_CELL_FLOAT};
  if (memchr(digits.begin, '.', ch_get_span_length(digits))) value.decimal_mark = '.';
  if (memchr(digits.begin, ',', ch_get_span_length(digits))) value.decimal_mark = ',';
  char decimal_mark = (char)(dialect->decimal     ? dialect->decimal
                             : value.decimal_mark ? value.decimal_mark
                                                  : '.');
  if (starts_with(digits, "-") ||
      (ch_parse_double(digits.begin, digits.end, decimal_mark, &value.number) != digits.end &&
       !parse_msvc_non_finite(digits, &value.number))) {
    return (ch_cell_value){is_missing(cell) ? CH_CELL_MISSING : CH_CELL_TEXT, .number = NAN};
  }
  if (minus_length) value.number = -value.number;
  value.may_be_grouped = may_be_grouped(digits, value.decimal_mark);
  uint64_t magnitude = 0;
  if (parse_digits(digits, &magnitude) && (!minus_length || magnitude <= 1ULL << 63)) {
    value.integer = (int64_t)(minus_length ? 0 - magnitude : magnitude);
    value.kind = !minus_length && value.integer < 0 ? CH_CELL_UINT64 : CH_CELL_INTEGER;
  } else if (!dialect->decimal && dialect->delimiter != ';' && value.decimal_mark == ',' &&
             value.may_be_grouped) {
    value.kind = CH_CELL_AMBIGUOUS;
  }
  return value;
}
