// A first pass counts the rows of each chunk of the body, so that threads can then parse chunks
// directly into their rows of the result.
#include "src/io/lines.h"

#include "kernels/runtime/parallel.h"
#include "src/io/row_parser.h"

enum {
  CHUNK_BYTES = 128 << 10,
  OVERLAP_BYTES = 4096,         // read past a chunk, to find the end of its last line
  MAX_BUFFER_BYTES = 64 << 20,  // over all threads, unless one line is longer
};

typedef struct line_position {
  uint64_t offset;  // of the start of a line
  int64_t row;      // the rows before it
} line_position;

typedef struct text_body {
  ch_text_layout layout;
  uint8_t *contents;      // a ch_column_content for each cell
  line_position *chunks;  // chunk_count + 1 entries
  int64_t chunk_count, skipped_row_count;
  uint64_t declared_row_count;
  // The file offsets of the first empty row, and of the first line with an ambiguous label.
  uint64_t empty_row_offset, labeled_row_offset;
  line_position resume_position;  // where the last fill ended
  ch_read_buffer buffer;          // worker 0's; holds any chunk, and stays cached between fills
} text_body;

// ---- Classifying lines

static const char *skip_separators(const ch_dialect *dialect, const char *cursor, const char *end) {
  while (cursor < end &&
         (ch_is_blank(*cursor) || *cursor == dialect->delimiter || *cursor == '"')) {
    cursor++;
  }
  return cursor;
}

bool ch_has_content(const ch_dialect *dialect, ch_span line) {
  return skip_separators(dialect, line.begin, line.end) < line.end &&
         !ch_get_comment_prefix_length(line);
}

int64_t ch_parse_count_line(const ch_dialect *dialect, ch_span line) {
  ch_span digits = {skip_separators(dialect, line.begin, line.end)};
  for (digits.end = digits.begin; digits.end < line.end && ch_is_digit(*digits.end);) digits.end++;
  return skip_separators(dialect, digits.end, line.end) == line.end ? ch_parse_count(digits) : -1;
}

bool ch_resembles_labeled_row(const cuhash_reader *reader, const ch_dialect *dialect,
                              ch_span line) {
  size_t prefix_length = ch_get_comment_prefix_length(line);
  ch_span remaining = {line.begin + prefix_length, line.end}, cell;
  if (!prefix_length || !reader->column_count || !ch_get_span_length(remaining)) return false;
  bool has_labels = reader->columns->content == CH_CONTENT_TEXT;
  if (ch_is_blank(*remaining.begin) && (!has_labels || dialect->delimiter == ' ')) return false;
  if (!ch_consume_cell(dialect, &remaining, &cell)) return false;
  if (!has_labels && ch_parse_cell(dialect, cell).kind != CH_CELL_TEXT) return false;
  int index = 1, number_count = 0;
  for (; ch_consume_cell(dialect, &remaining, &cell); index++) {
    if (index >= reader->column_count) {
      if (ch_get_span_length(cell)) return false;
    } else if (reader->columns[index].content == CH_CONTENT_NUMERIC) {
      ch_cell_kind kind = ch_parse_cell(dialect, cell).kind;
      if (kind == CH_CELL_TEXT) return false;
      number_count += kind != CH_CELL_MISSING;
    }
  }
  return index >= reader->column_count && number_count >= (has_labels ? 1 : 2);
}

bool ch_is_empty_row(const ch_dialect *dialect, ch_span line, int64_t cell_count) {
  if (skip_separators(dialect, line.begin, line.end) < line.end) return false;
  if (cell_count == 1) return memchr(line.begin, '"', ch_get_span_length(line));
  for (ch_span cell; cell_count > 0 && ch_consume_cell(dialect, &line, &cell);) cell_count--;
  return cell_count == 0;
}

// Whether `line` starts with the label of a spreadsheet's row of totals.
static bool is_total_row(const ch_dialect *dialect, ch_span line) {
  const char *label = skip_separators(dialect, line.begin, line.end);
  if (label == line.end || (ch_to_lower(*label) != 't' && ch_to_lower(*label) != 'g')) return false;
  ch_span cell = {};
  ch_consume_cell(dialect, &line, &cell);
  return ch_equals_ignoring_case(cell, "total") || ch_equals_ignoring_case(cell, "totals") ||
         ch_equals_ignoring_case(cell, "grand total");
}

void ch_reject_ambiguous_line(ch_call *call, const cuhash_reader *reader, const ch_dialect *dialect,
                              ch_span line, int64_t line_number) {
  const char *cause = ch_get_comment_prefix_length(line)
                          ? "a row or a comment: quote its first cell"
                      : ch_has_content(dialect, line)
                          ? "a row of totals: change its label"
                          : "a row of missing values or a blank line: write nan in its cells";
  ch_reject_file(call, reader, "line %" PRId64 ": '%s' may be %s, or delete the line", line_number,
                 ch_format_excerpt(ch_trim_span(line)).text, cause);
}

static inline bool is_number_start(char c) { return ((uint8_t)(c - '0') < 10) | (c == '-'); }

static inline bool is_row(const ch_text_layout *layout, ch_span line) {
  return ((ch_get_span_length(line) && is_number_start(*line.begin)) ||
          ch_has_content(&layout->dialect, line)) &&
         (!layout->has_count_lines || ch_parse_count_line(&layout->dialect, line) < 0);
}

// ---- Filling

typedef struct parse_job {
  ch_row_parser parser;
  text_body *body;
  ch_read_buffer *buffers;  // of the workers after the first
  line_position start;
  int64_t first_chunk, first_row, end_row;  // rows count from the start of the body
  uint64_t *error_offset;                   // the file offset of the first invalid line
} parse_job;

// The text between two file offsets. It is empty if the read fails.
static ch_span fetch_text(ch_read_buffer *buffer, uint64_t begin, uint64_t end) {
  const char *bytes = (const char *)ch_read_buffer_fetch(buffer, begin, end - begin, 0);
  return bytes ? (ch_span){bytes, bytes + (end - begin)} : ch_make_span("");
}

static void parse_chunk(const parse_job *job, ch_read_buffer *buffer, int64_t chunk) {
  text_body *body = job->body;
  line_position start = chunk == job->first_chunk ? job->start : body->chunks[chunk];
  uint64_t end_offset = body->chunks[chunk + 1].offset;
  ch_span remaining = fetch_text(buffer, start.offset, end_offset);
  int64_t row = start.row, end = ch_min(job->end_row, body->chunks[chunk + 1].row);
  while (row < end && remaining.begin < remaining.end) {
    if (row >= job->first_row) {
      row += ch_parse_plain_rows(&job->parser, &remaining, row - job->first_row, end - row);
    }
    if (row == end) break;
    ch_span line = ch_consume_line(&remaining, body->layout.dialect.newline);
    if (!is_row(&body->layout, line)) continue;
    if (row >= job->first_row && !ch_parse_row(nullptr, &job->parser, line, row - job->first_row)) {
      ch_atomic_min(job->error_offset, end_offset - (uint64_t)(remaining.end - line.begin));
      return;
    }
    row++;
  }
  if (row == job->end_row) {
    body->resume_position = (line_position){end_offset - ch_get_span_length(remaining), row};
  }
}

// If the values' inferred dtype must widen, the fill restarts, so parsing can stop.
static bool is_restart_pending(const cuhash_reader *reader) {
  return reader->outputs && __atomic_load_n(&reader->outputs->wider_class_mask, __ATOMIC_RELAXED);
}

static void parse_chunks(const void *argument, int64_t begin, int64_t end, int worker) {
  const parse_job *job = argument;
  ch_read_buffer *buffer = worker ? job->buffers + worker - 1 : &job->body->buffer;
  for (int64_t chunk = job->first_chunk + begin; chunk < job->first_chunk + end; chunk++) {
    if (is_restart_pending(job->parser.reader)) return;
    const line_position *positions = job->body->chunks + chunk;
    if (positions[0].row < positions[1].row &&
        positions->offset < __atomic_load_n(job->error_offset, __ATOMIC_RELAXED)) {
      parse_chunk(job, buffer, chunk);
    }
  }
}

// The number, from 1, of the line that starts at `offset`.
static int64_t compute_line_number(text_body *body, uint64_t offset) {
  int64_t number = 1;
  for (uint64_t begin = 0; begin < offset; begin += body->buffer.capacity) {
    uint64_t end = (uint64_t)ch_min((int64_t)(begin + body->buffer.capacity), (int64_t)offset);
    ch_span block = fetch_text(&body->buffer, begin, end);
    for (const char *cursor = block.begin; cursor < block.end; cursor++) {
      number += *cursor == body->layout.dialect.newline;
    }
  }
  return number;
}

// The position of the first chunk that starts after `offset`.
static const line_position *find_next_chunk(const text_body *body, uint64_t offset) {
  const line_position *next = body->chunks;
  while (next->offset <= offset) next++;
  return next;
}

static void report_invalid_line(ch_call *call, parse_job *job, uint64_t offset) {
  text_body *body = job->body;
  job->parser.line_number = compute_line_number(body, offset);
  ch_span remaining = fetch_text(&body->buffer, offset, find_next_chunk(body, offset)->offset);
  ch_parse_row(call, &job->parser, ch_consume_line(&remaining, body->layout.dialect.newline), 0);
}

static int64_t find_chunk(const text_body *body, int64_t row) {
  int64_t low = 0, high = body->chunk_count - 1;
  while (low < high) {
    int64_t middle = (low + high + 1) / 2;
    if (body->chunks[middle].row <= row) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

static void fill_from_lines(ch_call *call, cuhash_reader *reader, int64_t first_row,
                            int64_t row_count) {
  text_body *body = reader->state;
  uint64_t error_offset = CH_NO_ERROR_INDEX;
  first_row += body->skipped_row_count;
  parse_job job = {ch_make_row_parser(reader, &body->layout, body->contents),
                   body,
                   .first_chunk = find_chunk(body, first_row),
                   .first_row = first_row,
                   .end_row = first_row + row_count,
                   .error_offset = &error_offset};
  job.start = body->chunks[job.first_chunk];
  if (body->resume_position.row == first_row && first_row > job.start.row) {
    job.start = body->resume_position;
  }
  int64_t chunk_count = find_chunk(body, job.end_row - 1) + 1 - job.first_chunk;
  size_t capacity = body->buffer.capacity;
  int thread_count = (int)ch_min(ch_choose_thread_count(call, chunk_count, 1),
                                 ch_max(MAX_BUFFER_BYTES / (int64_t)capacity, 1));
  const cuhash_storage *scratch_mark = call->scratch;
  job.buffers = ch_allocate_read_buffers(call, &reader->file, &reader->read_error, thread_count - 1,
                                         capacity);
  if (!job.buffers) return;
  ch_parallel_for(call, thread_count, chunk_count, 1, parse_chunks, &job);
  ch_rewind_scratch(call, scratch_mark);
  if (error_offset != CH_NO_ERROR_INDEX && !is_restart_pending(reader)) {
    report_invalid_line(call, &job, error_offset);
  }
}

void ch_visit_lines(ch_call *call, cuhash_reader *reader, int64_t first_row, int64_t row_count,
                    ch_line_visitor *visit, void *argument) {
  text_body *body = reader->state;
  int64_t end_row = first_row + row_count;
  for (const line_position *chunk = body->chunks + find_chunk(body, first_row);
       chunk < body->chunks + body->chunk_count && chunk->row < end_row && ch_is_ok(call);
       chunk++) {
    ch_span remaining = fetch_text(&body->buffer, chunk[0].offset, chunk[1].offset);
    for (int64_t row = chunk->row;
         row < end_row && remaining.begin < remaining.end && ch_is_ok(call);) {
      ch_span line = ch_consume_line(&remaining, body->layout.dialect.newline);
      if (is_row(&body->layout, line) && row++ >= first_row) visit(call, argument, line);
    }
  }
}

// ---- Counting

// Consumes lines that start before `limit` while each starts with a digit or '-', except the last
// of them, and returns their count. The inner loop has no branch, so that it vectorizes.
static int64_t consume_numeric_lines(const ch_text_layout *layout, ch_span *remaining,
                                     const char *limit) {
  enum { BLOCK_BYTES = 240 };
  const char newline = layout->dialect.newline, *cursor = remaining->begin;
  int64_t row_count = 0;
  if (layout->has_count_lines || !is_number_start(*cursor)) return 0;
  for (; limit - cursor > BLOCK_BYTES; cursor += BLOCK_BYTES) {
    uint8_t newline_count = 0, numeric_count = 0;
    for (int i = 0; i < BLOCK_BYTES; i++) {
      newline_count += cursor[i] == newline;
      numeric_count += (cursor[i] == newline) & is_number_start(cursor[i + 1]);
    }
    if (numeric_count != newline_count) break;
    row_count += newline_count;
  }
  if (row_count) {
    remaining->begin =
        (const char *)memrchr(remaining->begin, newline, (size_t)(cursor - remaining->begin)) + 1;
  }
  return row_count;
}

// Returns 1 for a row, else 0. Records a count line or an ambiguous line in
// `body`.
static int64_t count_line(const cuhash_reader *reader, ch_span line, uint64_t offset) {
  text_body *body = reader->state;
  const ch_text_layout *layout = &body->layout;
  if (is_row(layout, line)) {
    if (reader->has_inferred_dtypes && is_total_row(&layout->dialect, line)) {
      ch_atomic_min(&body->labeled_row_offset, offset);
    }
    return 1;
  }
  if (layout->has_count_lines) {
    ch_atomic_add(&body->declared_row_count,
                  (uint64_t)ch_max(ch_parse_count_line(&layout->dialect, line), 0));
  }
  // In PLY and PCD, the header's row count reveals a skipped row.
  if (!reader->has_inferred_dtypes) return 0;
  if (ch_is_empty_row(&layout->dialect, line, layout->cell_count)) {
    ch_atomic_min(&body->empty_row_offset, offset);
  } else if (ch_resembles_labeled_row(reader, &layout->dialect, line)) {
    ch_atomic_min(&body->labeled_row_offset, offset);
  }
  return 0;
}

typedef struct count_job {
  const cuhash_reader *reader;
  text_body *body;
  ch_read_buffer *buffers;
  uint64_t file_size;
  // For each chunk, 1 + the offset of its last line if that is not yet counted, or 0.
  uint64_t *long_lines;
} count_job;

// A chunk owns the lines that start in its bytes. One that owns none keeps offset 0.
static void count_chunk_rows(const count_job *job, ch_read_buffer *buffer, int64_t chunk) {
  text_body *body = job->body;
  const ch_text_layout layout = body->layout;
  uint64_t begin = layout.offset + (uint64_t)chunk * CHUNK_BYTES;
  uint64_t end =
      (uint64_t)ch_min((int64_t)begin + CHUNK_BYTES + OVERLAP_BYTES, (int64_t)job->file_size);
  ch_span remaining = fetch_text(buffer, begin - (chunk > 0), end);
  if (!ch_get_span_length(remaining)) return;
  const char *limit = remaining.end - ch_max((int64_t)(end - begin) - CHUNK_BYTES, 0);
  if (chunk > 0) ch_consume_line(&remaining, layout.dialect.newline);
  if (remaining.begin >= limit) return;
  line_position start = {end - ch_get_span_length(remaining)};
  start.row = consume_numeric_lines(&layout, &remaining, limit);
  while (remaining.begin < limit) {
    ch_span line = ch_consume_line(&remaining, layout.dialect.newline);
    bool is_complete = line.end < remaining.end || end == job->file_size;
    if (is_complete || (!layout.has_count_lines && is_number_start(*line.begin))) {
      start.row += count_line(job->reader, line, end - (uint64_t)(remaining.end - line.begin));
    } else {
      job->long_lines[chunk] = end - ch_get_span_length(line) + 1;
    }
  }
  body->chunks[chunk] = start;
}

static void count_rows_in_range(const void *argument, int64_t begin, int64_t end, int worker) {
  const count_job *job = argument;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    count_chunk_rows(job, job->buffers + worker, chunk);
  }
}

// Gives empty chunks the offset of the next one, and returns the size of the longest.
static size_t complete_chunk_offsets(text_body *body, uint64_t file_size) {
  int64_t max_size = 0;
  body->chunks[0].offset = body->layout.offset;
  body->chunks[body->chunk_count].offset = file_size;
  for (int64_t chunk = body->chunk_count - 1; chunk >= 0; chunk--) {
    line_position *positions = body->chunks + chunk;
    if (chunk > 0 && !positions[0].offset) positions[0].offset = positions[1].offset;
    max_size = ch_max(max_size, (int64_t)(positions[1].offset - positions[0].offset));
  }
  return (size_t)max_size;
}

// Sets each chunk's offset and own row count, and the body's buffer.
static void count_rows(ch_call *call, cuhash_reader *reader, text_body *body) {
  enum { CHUNKS_PER_TASK = 8 };
  const cuhash_storage *scratch_mark = call->scratch;
  int thread_count = ch_choose_thread_count(call, body->chunk_count, CHUNKS_PER_TASK);
  count_job job = {
      reader, body, .file_size = reader->file.size,
      .long_lines = ch_allocate_host_scratch(call, body->chunk_count, sizeof(uint64_t))};
  const cuhash_storage *buffers_mark = call->scratch;
  job.buffers = ch_allocate_read_buffers(
      call, &reader->file, &reader->read_error, thread_count,
      (size_t)ch_min(1 + CHUNK_BYTES + OVERLAP_BYTES, (int64_t)reader->file.size));
  if (!job.buffers) return;
  memset(job.long_lines, 0, (size_t)body->chunk_count * sizeof(uint64_t));
  ch_parallel_for(call, thread_count, body->chunk_count, CHUNKS_PER_TASK, count_rows_in_range,
                  &job);
  ch_rewind_scratch(call, buffers_mark);
  if (!ch_input_check(call, &reader->file, reader->read_error)) return;
  size_t max_size = complete_chunk_offsets(body, reader->file.size);
  body->buffer =
      ch_reader_create_buffer(call, reader, (size_t)ch_max((int64_t)max_size, OVERLAP_BYTES));
  for (int64_t chunk = 0; chunk < body->chunk_count && ch_is_ok(call); chunk++) {
    if (!job.long_lines[chunk]) continue;
    ch_span remaining =
        fetch_text(&body->buffer, job.long_lines[chunk] - 1, body->chunks[chunk + 1].offset);
    if (remaining.begin == remaining.end) continue;
    body->chunks[chunk].row +=
        count_line(reader, ch_consume_line(&remaining, body->layout.dialect.newline),
                   job.long_lines[chunk] - 1);
  }
  ch_rewind_scratch(call, scratch_mark);
}

// Replaces the chunks' row counts by their exclusive prefix sum, and returns the total.
static int64_t scan_row_counts(text_body *body) {
  int64_t row_count = 0;
  for (int64_t chunk = 0; chunk <= body->chunk_count; chunk++) {
    int64_t chunk_row_count = body->chunks[chunk].row;
    body->chunks[chunk].row = row_count;
    row_count += chunk_row_count;
  }
  return row_count;
}

static bool has_row_after(text_body *body, uint64_t offset) {
  const line_position *next = find_next_chunk(body, offset);
  if (next->row < body->chunks[body->chunk_count].row) return true;
  for (ch_span text = fetch_text(&body->buffer, offset, next->offset); text.begin < text.end;) {
    if (is_row(&body->layout, ch_consume_line(&text, body->layout.dialect.newline))) return true;
  }
  return false;
}

// Empty rows after the last row, which spreadsheets write, renumber nothing.
static void check_skipped_lines(ch_call *call, const cuhash_reader *reader, text_body *body) {
  if (!ch_is_ok(call)) return;
  uint64_t offset = body->labeled_row_offset;
  if (body->empty_row_offset < offset && has_row_after(body, body->empty_row_offset)) {
    offset = body->empty_row_offset;
  }
  if (offset == CH_NO_ERROR_INDEX) return;
  int64_t line_number = compute_line_number(body, offset);
  ch_span text = fetch_text(&body->buffer, offset, find_next_chunk(body, offset)->offset);
  if (text.begin == text.end) return;  // the caller reports the failed read
  ch_reject_ambiguous_line(call, reader, &body->layout.dialect,
                           ch_consume_line(&text, body->layout.dialect.newline), line_number);
}

int64_t ch_index_lines(ch_call *call, cuhash_reader *reader, ch_text_layout layout) {
  int64_t chunk_count = ch_ceil_div((int64_t)(reader->file.size - layout.offset), CHUNK_BYTES);
  ch_require_in_file(call, reader, layout.cell_count <= CUHASH_MAX_COLUMNS,
                     "the file has %" PRId64 " columns, more than %d", layout.cell_count,
                     CUHASH_MAX_COLUMNS);
  text_body *body = ch_reader_allocate(call, reader, 1, sizeof *body);
  uint8_t *contents = ch_reader_allocate(call, reader, layout.cell_count, sizeof *contents);
  line_position *positions = ch_reader_allocate(call, reader, chunk_count + 1, sizeof *positions);
  if (!body || !contents || !positions) return 0;
  *body = (text_body){layout,
                      contents,
                      .chunks = positions,
                      .chunk_count = chunk_count,
                      .empty_row_offset = CH_NO_ERROR_INDEX,
                      .labeled_row_offset = CH_NO_ERROR_INDEX};
  for (int i = 0; i < reader->column_count; i++) {
    const ch_column *column = reader->columns + i;
    if (column->offset < layout.cell_count) contents[column->offset] = (uint8_t)column->content;
  }
  reader->state = body;
  reader->fill = fill_from_lines;
  count_rows(call, reader, body);
  reader->row_count = scan_row_counts(body);
  check_skipped_lines(call, reader, body);
  return (int64_t)(body->declared_row_count & INT64_MAX);
}

void ch_select_lines(ch_call *call, cuhash_reader *reader, int64_t first_row, int64_t row_count) {
  enum { MAX_UNCHECKED_CELLS = 1 << 20 };
  if (!ch_is_ok(call)) return;
  text_body *body = reader->state;
  body->skipped_row_count = first_row;
  reader->row_count = row_count;
  // If the file has too few bytes for its cells, reports the short line before allocating a result.
  if (row_count * body->layout.cell_count >
      (int64_t)(reader->file.size - body->layout.offset) + MAX_UNCHECKED_CELLS) {
    fill_from_lines(call, reader, 0, row_count);
  }
}
