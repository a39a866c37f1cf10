// Rows written as lines of text: the body of a delimited file, or of an ASCII PLY or PCD.
#ifndef CUHASH_SRC_IO_LINES_H
#define CUHASH_SRC_IO_LINES_H

#include "src/io/head.h"

typedef struct ch_text_layout {
  uint64_t offset;  // of the body, which runs to the end of the file
  ch_dialect dialect;
  int64_t cell_count;    // cells in a row, a list counting as one
  bool has_count_lines;  // a line with a single integer declares a row count, and is not a row
} ch_text_layout;

// Counts the body's rows into the reader's `row_count`, after its columns have been added. Returns
// the sum of the count lines.
int64_t ch_index_lines(ch_call *call, cuhash_reader *reader, ch_text_layout layout);

// Restricts the reader to `row_count` rows from `first_row`. Call it after ch_index_lines.
void ch_select_lines(ch_call *call, cuhash_reader *reader, int64_t first_row, int64_t row_count);

// Passes each of `row_count` rows, from `first_row` of the whole body, to `visit` in order.
typedef void ch_line_visitor(ch_call *call, void *argument, ch_span line);
void ch_visit_lines(ch_call *call, cuhash_reader *reader, int64_t first_row, int64_t row_count,
                    ch_line_visitor *visit, void *argument);

// Whether `line` holds anything other than a comment or empty cells.
bool ch_has_content(const ch_dialect *dialect, ch_span line);

// Whether `line`, a comment, is also a valid row whose first cell is a label such as #12.
bool ch_resembles_labeled_row(const cuhash_reader *reader, const ch_dialect *dialect, ch_span line);

// Whether `line` has `cell_count` or more cells, all of them empty.
bool ch_is_empty_row(const ch_dialect *dialect, ch_span line, int64_t cell_count);

// Fails for a line of either kind, or a row of totals, since it may or may not be a row.
void ch_reject_ambiguous_line(ch_call *call, const cuhash_reader *reader, const ch_dialect *dialect,
                              ch_span line, int64_t line_number);

// The integer of a line that holds nothing else, or -1.
int64_t ch_parse_count_line(const ch_dialect *dialect, ch_span line);

#endif
