// Detects the delimiter, the header and the first row of delimited text from its first lines.
#ifndef CUHASH_SRC_IO_DIALECT_H
#define CUHASH_SRC_IO_DIALECT_H

#include "src/io/lines.h"

enum { CH_SAMPLE_LINES = 256 };

typedef struct ch_line_profile {
  ch_span text;
  int64_t cell_count, used_cell_count;  // the second excludes trailing empty cells
  int64_t number_count, word_count;
  int64_t malformed_count;  // words of only numeric characters, such as "1 2" or "1.234,5"
  bool starts_with_number;
} ch_line_profile;

// Zeroed if the text has no header.
typedef struct ch_text_header {
  ch_line_profile line;
  ch_dialect dialect;
  bool has_axis_names;
} ch_text_header;

typedef struct ch_text_sample {
  ch_dialect dialect;
  ch_line_profile lines[CH_SAMPLE_LINES];  // those with content
  int line_count;
  int valid_line_count;  // lines with several numbers and no malformed one
  int first_row_index;   // in `lines`; `line_count` if there is no row
  int64_t column_count;
  ch_text_header header;
} ch_text_sample;

// Loads the head that ch_detect_dialect needs.
bool ch_load_sample(ch_call *call, cuhash_reader *reader);

// Returns a sample in scratch, or NULL on failure. `decimal` is the decimal mark, or 0 if unknown.
ch_text_sample *ch_detect_dialect(ch_call *call, const cuhash_reader *reader, char decimal);

// As ch_consume_cell, for a header.
bool ch_consume_name(const ch_dialect *dialect, ch_span *line, ch_span *name);

#endif
