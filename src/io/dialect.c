#include "src/io/dialect.h"

#include "src/io/names.h"

enum { SAMPLE_BYTES = 1 << 20, MIN_SAMPLE_LINES = 8, MAX_HEADER_DISTANCE = 8 };

static const char delimiters[] = "\t;,| ";  // in order of priority

static bool is_malformed_number(ch_span cell) {
  static const char numeric_characters[] =
      " \t.,'+-eE\xc2\xa0\xe2\x80\xaf";  // the last are no-break spaces
  bool has_digit = false;
  for (const char *cursor = cell.begin; cursor < cell.end; cursor++) {
    if (!ch_is_digit(*cursor) && !strchr(numeric_characters, *cursor)) return false;
    has_digit |= ch_is_digit(*cursor);
  }
  return has_digit;
}

static ch_line_profile profile_line(const ch_dialect *dialect, ch_span text) {
  ch_line_profile line = {text};
  for (ch_span cell; ch_consume_cell(dialect, &text, &cell); line.cell_count++) {
    if (!ch_get_span_length(cell)) continue;
    ch_cell_value value = ch_parse_cell(dialect, cell);
    if (!line.used_cell_count) line.starts_with_number = value.kind != CH_CELL_TEXT;
    line.used_cell_count = line.cell_count + 1;
    line.word_count += value.kind == CH_CELL_TEXT;
    line.number_count += value.kind != CH_CELL_TEXT;
    line.malformed_count += value.kind == CH_CELL_TEXT && is_malformed_number(cell);
  }
  return line;
}

static bool is_sample_full(int line_count, size_t byte_count) {
  return line_count >= CH_SAMPLE_LINES ||
         (byte_count >= SAMPLE_BYTES && line_count >= MIN_SAMPLE_LINES);
}

// Which lines have content depends on the delimiter.
static bool is_every_sample_full(ch_span text, char newline, const void *) {
  for (const char *delimiter = delimiters; *delimiter; delimiter++) {
    int line_count = 0;
    size_t byte_count = 0;
    for (ch_span remaining = text; !is_sample_full(line_count, byte_count);) {
      if (remaining.begin == remaining.end) return false;
      ch_span line = ch_consume_line(&remaining, newline);
      if (!ch_has_content(&(ch_dialect){newline, *delimiter}, line)) continue;
      line_count++;
      byte_count += ch_get_span_length(line);
    }
  }
  return true;
}

bool ch_load_sample(ch_call *call, cuhash_reader *reader) {
  return ch_load_head(call, reader, is_every_sample_full, nullptr);
}

// Fills `sample` from `text` and returns its dialect's score, which increases with the number of
// numeric cells and decreases with that of text cells.
static double sample_lines(ch_text_sample *sample, ch_span text) {
  double score = 0;
  size_t byte_count = 0;
  sample->line_count = sample->valid_line_count = 0;
  while (text.begin < text.end && !is_sample_full(sample->line_count, byte_count)) {
    ch_span next = ch_consume_line(&text, sample->dialect.newline);
    if (!ch_has_content(&sample->dialect, next)) continue;
    ch_line_profile line = sample->lines[sample->line_count++] =
        profile_line(&sample->dialect, next);
    double weight = (double)line.number_count;
    if (line.number_count) score += weight * weight / (weight + (double)line.word_count);
    sample->valid_line_count += line.number_count > 1 && !line.malformed_count;
    byte_count += ch_get_span_length(next);
  }
  return sample->line_count ? score / sample->line_count : 0;
}

static void choose_delimiter(ch_text_sample *sample, ch_span text) {
  char best_candidate = 0;
  double best_score = -1;
  bool is_mostly_valid = false;
  // Blanks would also split a label such as "Room 12", so they apply only if the others fail.
  for (const char *delimiter = delimiters; *delimiter && !(*delimiter == ' ' && is_mostly_valid);
       delimiter++) {
    sample->dialect.delimiter = *delimiter;
    double score = sample_lines(sample, text);
    if (score <= best_score) continue;
    best_candidate = *delimiter;
    best_score = score;
    is_mostly_valid = 2 * sample->valid_line_count > sample->line_count;
  }
  sample->dialect.delimiter = best_candidate;
  sample_lines(sample, text);
}

// ---- The header

// With blanks as the delimiter, a bracketed unit belongs to the preceding name.
bool ch_consume_name(const ch_dialect *dialect, ch_span *line, ch_span *name) {
  if (!ch_consume_cell(dialect, line, name)) return false;
  if (dialect->delimiter != ' ' || !line->begin) return true;
  ch_span remaining = *line;
  if (ch_is_bracketed(ch_consume_word(&remaining))) *line = remaining;
  return true;
}

static ch_text_header parse_header(ch_dialect dialect, ch_span text) {
  ch_text_header header = {{text}, dialect};
  int axis_mask = 0;
  for (ch_span name; ch_consume_name(&dialect, &text, &name); header.line.cell_count++) {
    int axis = ch_parse_axis_name(name.begin, ch_get_span_length(name));
    if (axis >= 0) axis_mask |= 1 << axis;
    if (ch_get_span_length(name)) header.line.used_cell_count = header.line.cell_count + 1;
  }
  header.has_axis_names = axis_mask == 7;
  return header;
}

// A header may be a comment, and need not have the rows' delimiter.
static ch_text_header parse_axis_header(ch_dialect dialect, ch_span text) {
  text.begin += ch_get_comment_prefix_length(text);
  ch_text_header header = parse_header(dialect, text);
  for (const char *delimiter = delimiters; *delimiter && !header.has_axis_names; delimiter++) {
    dialect.delimiter = *delimiter;
    header = parse_header(dialect, text);
  }
  return header;
}

static bool has_matching_width(const ch_line_profile *names, const ch_line_profile *row) {
  return names->used_cell_count <= row->cell_count && names->cell_count >= row->used_cell_count;
}

static ch_span get_previous_line(ch_span text, const char *cursor, char newline) {
  ch_span line = {cursor - 1, cursor - 1};
  while (line.begin > text.begin && line.begin[-1] != newline) line.begin--;
  return line;
}

// Returns the nearest line before `row_begin` that names the axes, or else the preceding line if
// its width matches `row`.
static ch_text_header find_header(ch_call *call, const cuhash_reader *reader,
                                  const ch_text_sample *sample, const char *row_begin,
                                  const ch_line_profile *row) {
  ch_span text = reader->head, line = {row_begin};
  ch_text_header nearest = {};
  int content_line_count = 0;
  for (int i = 0; i < MAX_HEADER_DISTANCE && line.begin > text.begin; i++) {
    line = get_previous_line(text, line.begin, sample->dialect.newline);
    ch_text_header header = parse_axis_header(sample->dialect, line);
    if (header.has_axis_names && (!row || has_matching_width(&header.line, row))) return header;
    if (!ch_has_content(&sample->dialect, line) ||
        ch_parse_count_line(&sample->dialect, line) >= 0) {
      continue;
    }
    if (content_line_count++ || !row) continue;
    if (header.has_axis_names && header.line.used_cell_count < 2 * row->used_cell_count) {
      ch_reject_line(call, reader, line.begin,
                     "the header names %" PRId64 " columns, but line %" PRId64 " has %" PRId64,
                     header.line.used_cell_count, ch_get_line_number(reader, row->text.begin),
                     row->used_cell_count);
    }
    header = parse_header(sample->dialect, line);
    if (has_matching_width(&header.line, row)) nearest = header;
  }
  return nearest;
}

// ---- The first row

// The index of the first numeric line with the most frequent number and word counts, or -1.
static int find_typical_row(const ch_text_sample *sample) {
  int best_candidate = -1, best_match_count = 0;
  for (int i = 0; i < sample->line_count; i++) {
    const ch_line_profile *line = sample->lines + i;
    int match_count = 0;
    if (line->word_count >= 3 && parse_header(sample->dialect, line->text).has_axis_names) continue;
    for (int j = i; line->number_count && j < sample->line_count; j++) {
      match_count += sample->lines[j].number_count == line->number_count &&
                     sample->lines[j].word_count == line->word_count;
    }
    bool has_more_numbers = best_candidate >= 0 && line->number_count - line->word_count >
                                                       sample->lines[best_candidate].number_count -
                                                           sample->lines[best_candidate].word_count;
    if (match_count > best_match_count || (match_count == best_match_count && has_more_numbers)) {
      best_candidate = i;
      best_match_count = match_count;
    }
  }
  return best_candidate;
}

// Whether `line` holds units or a separator of dashes.
static bool is_subheading(const ch_dialect *dialect, const ch_line_profile *line) {
  static const char *const units[] = {"-", "m", "mm", "cm", "km", "ft", "meters", "metres", "feet"};
  ch_span remaining = line->text;
  for (ch_span cell; !line->number_count && ch_consume_cell(dialect, &remaining, &cell);) {
    if (ch_is_bracketed(cell) || memmem(cell.begin, ch_get_span_length(cell), "--", 2)) return true;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
      if (ch_equals_ignoring_case(cell, units[i])) return true;
    }
  }
  return false;
}

// Whether the cells of `line` are all the same, or all contain '#', as in "? ? ?" or "1.#J -1.#J".
// These are markers of invalid values rather than names.
static bool has_only_markers(const ch_dialect *dialect, ch_span line) {
  bool are_equal = true, have_hash = true;
  ch_span first = {};
  for (ch_span cell; ch_consume_cell(dialect, &line, &cell);) {
    size_t length = ch_get_span_length(cell);
    if (!length) continue;
    if (!first.begin) first = cell;
    are_equal &=
        length == ch_get_span_length(first) && memcmp(cell.begin, first.begin, length) == 0;
    have_hash &= memchr(cell.begin, '#', length) != nullptr;
  }
  return are_equal || have_hash;
}

// A malformed row must be reported, not skipped as a title.
static bool resembles_row(const ch_text_sample *sample, const ch_line_profile *line,
                          const ch_line_profile *typical) {
  if (parse_axis_header(sample->dialect, line->text).has_axis_names) return false;
  if (typical->used_cell_count > 1 && ch_parse_count_line(&sample->dialect, line->text) >= 0) {
    return false;
  }
  if (line->cell_count == typical->cell_count && line->number_count > line->word_count) return true;
  if (line->word_count > 1 && line->used_cell_count == typical->used_cell_count &&
      has_only_markers(&sample->dialect, line->text) && !is_subheading(&sample->dialect, line)) {
    return true;
  }
  int64_t min_number_count = sample->dialect.delimiter == ' ' ? (typical->number_count + 1) / 2 : 1;
  if (line->used_cell_count == typical->used_cell_count &&
      line->number_count + line->malformed_count >= min_number_count)
    return true;
  return line->starts_with_number &&
         (line->cell_count == typical->cell_count || line->number_count >= line->word_count);
}

// Every line after a header with axis names is a row, except a subheading or a count line.
static int find_first_row(const ch_text_sample *sample, const ch_text_header *names,
                          int first_row_index) {
  int first = first_row_index;
  while (first > 0 && sample->lines[first - 1].text.begin > names->line.text.begin) first--;
  while (first < first_row_index &&
         (is_subheading(&sample->dialect, sample->lines + first) ||
          ch_parse_count_line(&sample->dialect, sample->lines[first].text) >= 0)) {
    first++;
  }
  return first;
}

static void detect_rows(ch_call *call, const cuhash_reader *reader, ch_text_sample *sample,
                        int typical) {
  const ch_line_profile *reference = sample->lines + typical;
  int first_row_index = typical;
  while (first_row_index > 0 &&
         resembles_row(sample, sample->lines + first_row_index - 1, reference))
    first_row_index--;
  sample->header =
      find_header(call, reader, sample, sample->lines[first_row_index].text.begin, reference);
  sample->first_row_index = sample->header.has_axis_names
                                ? find_first_row(sample, &sample->header, first_row_index)
                                : first_row_index;
  if (!sample->header.line.cell_count) reference = sample->lines + first_row_index;
  sample->column_count = sample->header.line.used_cell_count;
  for (int i = sample->first_row_index; i < sample->line_count; i++) {
    const ch_line_profile *line = sample->lines + i;
    if (line->cell_count == reference->cell_count) {
      sample->column_count = ch_max(sample->column_count, line->used_cell_count);
    }
  }
}

// Without rows, neither the delimiter nor the columns' contents are known, so a comment resembles a
// row if, with any delimiter, a label such as #12 is followed mostly by numbers.
static void check_comments(ch_call *call, const cuhash_reader *reader, ch_dialect dialect) {
  for (ch_span text = reader->head; text.begin < text.end && ch_is_ok(call);) {
    ch_span line = ch_consume_line(&text, dialect.newline);
    ch_span content = {line.begin + ch_get_comment_prefix_length(line), line.end};
    if (content.begin == line.begin || content.begin == line.end || ch_is_blank(*content.begin)) {
      continue;
    }
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
      dialect.delimiter = *delimiter;
      ch_line_profile profile = profile_line(&dialect, content);
      if (profile.number_count > 1 && profile.number_count >= profile.word_count) {
        ch_reject_ambiguous_line(call, reader, &dialect, line,
                                 ch_get_line_number(reader, line.begin));
        return;
      }
    }
  }
}

// Text with no numbers must be empty, or end with a header that names the axes.
static void detect_header_only(ch_call *call, const cuhash_reader *reader, ch_text_sample *sample) {
  check_comments(call, reader, sample->dialect);
  ch_span text = reader->head;
  bool ends_with_newline = text.begin == text.end || text.end[-1] == sample->dialect.newline;
  sample->header = find_header(call, reader, sample, text.end + !ends_with_newline, nullptr);
  sample->column_count = sample->header.line.used_cell_count;
  sample->first_row_index = sample->line_count;
  const ch_line_profile *last =
      sample->line_count > 0 ? sample->lines + sample->line_count - 1 : nullptr;
  bool is_whole_file = reader->head_size == reader->file.size;
  if (last && (!is_whole_file || last->text.end != sample->header.line.text.end)) {
    ch_reject_line(call, reader, last->text.begin, "numbers expected, got '%s'",
                   ch_format_excerpt(ch_trim_span(last->text)).text);
  }
}

ch_text_sample *ch_detect_dialect(ch_call *call, const cuhash_reader *reader, char decimal) {
  ch_span text = reader->head;
  ch_text_sample *sample = ch_allocate_host_scratch(call, 1, sizeof *sample);
  if (!sample) return nullptr;
  sample->dialect = (ch_dialect){ch_detect_newline(text), .decimal = decimal};
  choose_delimiter(sample, text);
  bool is_zero_count = reader->position_rule != CH_POSITIONS_NAMED_OR_ALL &&
                       sample->line_count == 1 &&
                       ch_parse_count_line(&sample->dialect, sample->lines->text) == 0;
  if (is_zero_count) sample->line_count = 0;
  int typical = find_typical_row(sample);
  if (typical < 0) {
    detect_header_only(call, reader, sample);
  } else {
    detect_rows(call, reader, sample, typical);
  }
  return ch_is_ok(call) ? sample : nullptr;
}
