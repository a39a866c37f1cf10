// Parses one line of text into the bindings.
#ifndef CUHASH_SRC_IO_ROW_PARSER_H
#define CUHASH_SRC_IO_ROW_PARSER_H

#include "src/io/lines.h"

typedef struct ch_row_parser {
  const cuhash_reader *reader;
  ch_dialect dialect;
  int64_t cell_count;
  const uint8_t *contents;  // a ch_column_content for each cell
  bool is_plain;            // each binding is one cell, and no column is empty or a list
  bool is_i32_matrix;       // and the cells are the columns of i32 values, in order
  int64_t line_number;      // for the message of ch_parse_row
} ch_row_parser;

ch_row_parser ch_make_row_parser(const cuhash_reader *reader, const ch_text_layout *layout,
                                 const uint8_t *contents);

// Consumes up to `count` lines of only unquoted numbers from `text`, and returns how many.
int64_t ch_parse_plain_rows(const ch_row_parser *parser, ch_span *text, int64_t first_row,
                            int64_t count);

// Returns whether `line` is valid. If it is not, fails `call`, which may be NULL, with the cause.
bool ch_parse_row(ch_call *call, const ch_row_parser *parser, ch_span line, int64_t row);

#endif
