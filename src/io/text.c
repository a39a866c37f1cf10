// Delimited text: infers each column's name and type from a sample of the first lines.
#include "src/io/dialect.h"
#include "src/io/formats.h"

// The last line before the rows other than the header, or an empty span.
static ch_span get_preceding_line(const ch_text_sample *sample) {
  int preceding = sample->first_row_index - 1;
  if (preceding >= 0 && sample->lines[preceding].text.end == sample->header.line.text.end) {
    preceding--;
  }
  return preceding >= 0 ? sample->lines[preceding].text : ch_make_span("");
}

// A row count that differs from the first count line may mean that the file concatenates scans.
static void check_count_lines(ch_call *call, cuhash_reader *reader, ch_text_layout layout,
                              ch_span preceding) {
  int64_t first_count = ch_parse_count_line(&layout.dialect, preceding);
  if (first_count < 0 || first_count == reader->row_count) return;
  layout.has_count_lines = true;
  uint64_t declared_count = (uint64_t)first_count + (uint64_t)ch_index_lines(call, reader, layout);
  if (ch_is_ok(call) && declared_count != (uint64_t)reader->row_count) {
    ch_reject_line(call, reader, preceding.begin,
                   "the count line declares %" PRIu64 " rows, but the file has %" PRId64 "%s",
                   declared_count, reader->row_count,
                   declared_count > (uint64_t)reader->row_count ? "; it may be truncated" : "");
  }
}

static void unescape_quotes(char *name) {
  for (char *quote = name; (quote = strstr(quote, "\"\"")); quote++) {
    memmove(quote, quote + 1, strlen(quote));
  }
}

static void add_columns(ch_call *call, cuhash_reader *reader, const ch_text_header *header,
                        int64_t column_count) {
  ch_span remaining = header->line.text;
  for (int64_t i = 0; i < column_count; i++) {
    ch_span name = {};
    ch_consume_name(&header->dialect, &remaining, &name);
    ch_column *column =
        ch_add_column(call, reader, name.begin, ch_get_span_length(name), CUHASH_I32, i);
    if (!column) return;
    unescape_quotes(column->name);
    if (!ch_get_span_length(name)) column->content = CH_CONTENT_EMPTY;
  }
}

// Counts of a column's non-empty cells in the sample.
typedef struct column_statistics {
  int cell_count, number_count, word_count;
  ch_number_class number_class;
  int period_count, comma_count, grouped_count;  // grouped: the period could separate thousands
  ch_span grouped_cell;                          // the first grouped one
} column_statistics;

static void count_cell(column_statistics *statistics, const ch_dialect *dialect, ch_span cell) {
  ch_cell_value value = ch_parse_cell(dialect, cell);
  statistics->cell_count++;
  statistics->number_count += value.kind > CH_CELL_MISSING;
  statistics->word_count += value.kind == CH_CELL_TEXT;
  ch_number_class number_class = ch_classify_cell(value);
  if (number_class > statistics->number_class) statistics->number_class = number_class;
  statistics->period_count += value.decimal_mark == '.';
  statistics->comma_count += value.decimal_mark == ',' && value.kind == CH_CELL_FLOAT;
  if (value.decimal_mark == '.' && value.may_be_grouped && !statistics->grouped_count++) {
    statistics->grouped_cell = cell;
  }
}

// Whether a number in `text` has a period that cannot separate thousands, as in 0.125 or 1.5.
static bool has_decimal_point(const ch_dialect *dialect, ch_span text) {
  while (text.begin < text.end) {
    ch_span line = ch_consume_line(&text, dialect->newline);
    if (!ch_has_content(dialect, line)) continue;
    for (ch_span cell; ch_consume_cell(dialect, &line, &cell);) {
      ch_cell_value value = ch_parse_cell(dialect, cell);
      if (value.decimal_mark == '.' && !value.may_be_grouped) return true;
    }
  }
  return false;
}

// Applies has_decimal_point to the file from `offset`, the start of a line.
static bool find_decimal_point(ch_call *call, cuhash_reader *reader, const ch_dialect *dialect,
                               uint64_t offset) {
  enum { BLOCK_BYTES = 1 << 20 };
  const cuhash_storage *scratch_mark = call->scratch;
  bool is_found = false;
  while (!is_found && offset < reader->file.size) {
    size_t size = (size_t)ch_min(BLOCK_BYTES, (int64_t)(reader->file.size - offset));
    const char *block = ch_input_load(call, &reader->file, offset, size);
    if (!block) break;
    const char *end =
        offset + size == reader->file.size ? block + size : memrchr(block, dialect->newline, size);
    is_found = end && has_decimal_point(dialect, (ch_span){block, end});
    offset = end ? offset + (uint64_t)(end - block) + 1 : reader->file.size;
    ch_rewind_scratch(call, scratch_mark);
  }
  return is_found;
}

// The delimiter ';' is usual in locales where 15.450 means 15450, so some number must disprove
// that.
static void detect_decimal_mark(ch_call *call, cuhash_reader *reader, ch_text_sample *sample,
                                const column_statistics *statistics) {
  ch_dialect *dialect = &sample->dialect;
  int64_t period_count = 0, comma_count = 0, grouped_count = 0;
  ch_span ambiguous_cell = {};
  for (int i = reader->column_count - 1; i >= 0; i--) {
    period_count += statistics[i].period_count;
    comma_count += statistics[i].comma_count;
    grouped_count += statistics[i].grouped_count;
    if (statistics[i].grouped_count) ambiguous_cell = statistics[i].grouped_cell;
  }
  if (dialect->decimal || !(period_count + comma_count)) return;
  dialect->decimal = comma_count > period_count ? ',' : '.';
  if (dialect->delimiter == ';' && grouped_count && grouped_count == period_count &&
      dialect->decimal == '.' &&
      !find_decimal_point(
          call, reader, dialect,
          ch_get_head_offset(reader, sample->lines[sample->first_row_index].text.begin))) {
    ch_reject_line(call, reader, ambiguous_cell.begin,
                   "'%s' is ambiguous: remove the thousands separators, or give decimal = '.'",
                   ch_format_excerpt(ambiguous_cell).text);
  }
}

static void infer_column_types(ch_call *call, cuhash_reader *reader, ch_text_sample *sample) {
  column_statistics *statistics =
      ch_allocate_host_scratch(call, reader->column_count, sizeof *statistics);
  if (!statistics) return;
  memset(statistics, 0, (size_t)reader->column_count * sizeof *statistics);
  for (int i = sample->first_row_index; i < sample->line_count; i++) {
    ch_span remaining = sample->lines[i].text, cell;
    for (int j = 0;
         j < reader->column_count && ch_consume_cell(&sample->dialect, &remaining, &cell); j++) {
      if (ch_get_span_length(cell)) count_cell(statistics + j, &sample->dialect, cell);
    }
  }
  for (int j = 0; j < reader->column_count; j++) {
    ch_column *column = reader->columns + j;
    if (statistics[j].cell_count) {
      column->content = statistics[j].word_count && !statistics[j].number_count
                            ? CH_CONTENT_TEXT
                            : CH_CONTENT_NUMERIC;
    }
    column->number_class = statistics[j].number_class;
  }
  detect_decimal_mark(call, reader, sample, statistics);
}

// A file with no row and no header has every column that `options` selects by index.
static void open_without_rows(ch_call *call, cuhash_reader *reader, const ch_text_sample *sample,
                              const cuhash_read_options *options) {
  int64_t column_count = sample->column_count;
  if (!column_count && reader->position_rule != CH_POSITIONS_NAMED_OR_ALL) column_count = 3;
  for (int i = 0; !sample->column_count && i < options->column_count; i++) {
    column_count = ch_max(column_count, (int64_t)options->columns[i].index + 1);
  }
  add_columns(call, reader, &sample->header, column_count);
  for (int i = 0; i < reader->column_count; i++) reader->columns[i].content = CH_CONTENT_NUMERIC;
}

// Checks the lines between the header, if any, and the first row, as ch_index_lines does later
// ones.
static void check_leading_lines(ch_call *call, const cuhash_reader *reader,
                                const ch_text_sample *sample) {
  const ch_dialect *dialect = &sample->dialect;
  bool has_header = sample->header.line.cell_count;
  ch_span text = {has_header ? sample->header.line.text.end : reader->head.begin,
                  sample->lines[sample->first_row_index].text.begin};
  while (text.begin < text.end && ch_is_ok(call)) {
    ch_span line = ch_consume_line(&text, dialect->newline);
    if ((has_header && ch_is_empty_row(dialect, line, sample->column_count)) ||
        ch_resembles_labeled_row(reader, dialect, line)) {
      ch_reject_ambiguous_line(call, reader, dialect, line, ch_get_line_number(reader, line.begin));
    }
  }
}

static void open_rows(ch_call *call, cuhash_reader *reader, ch_text_sample *sample) {
  add_columns(call, reader, &sample->header, sample->column_count);
  infer_column_types(call, reader, sample);
  check_leading_lines(call, reader, sample);
  ch_text_layout layout = {
      ch_get_head_offset(reader, sample->lines[sample->first_row_index].text.begin),
      sample->dialect, sample->column_count};
  ch_index_lines(call, reader, layout);
  if (layout.cell_count > 1) check_count_lines(call, reader, layout, get_preceding_line(sample));
  ch_select_lines(call, reader, 0, reader->row_count);
}

void ch_open_text(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  enum { PREFIX_BYTES = 4096 };
  size_t prefix_size = (size_t)ch_min((int64_t)reader->file.size, PREFIX_BYTES);
  char prefix[PREFIX_BYTES];
  ch_read_bytes(reader, 0, prefix, prefix_size);
  ch_require_in_file(
      call, reader, !memchr(prefix, 0, prefix_size),
      "the file contains NUL bytes, so it is binary or UTF-16; save it as UTF-8 text");
  reader->is_text = reader->has_inferred_dtypes = true;
  if (!ch_load_sample(call, reader)) return;
  ch_text_sample *sample = ch_detect_dialect(call, reader, options->decimal);
  if (!sample) return;
  if (sample->first_row_index < sample->line_count) {
    open_rows(call, reader, sample);
  } else {
    open_without_rows(call, reader, sample, options);
  }
}

void ch_open_xyz(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  reader->position_rule = CH_POSITIONS_NAMED_OR_FIRST;
  ch_open_text(call, reader, options);
}
