#include "src/io/row_parser.h"

#include "src/io/numbers.h"

// ---- General path

// Returns whether `value` is representable in the binding's dtype.
static bool store_value(const ch_binding *binding, char *destination, ch_cell_value value) {
  uint64_t error_index = CH_NO_ERROR_INDEX;
  ch_run single_run = {.count = 1};
  ch_elements element = {destination, binding->dtype};
  if (binding->column->bits) {
    // A packed color, which may be written as the float that has its bits.
    uint32_t packed = (uint32_t)value.integer;
    float number = (float)value.number;
    if (binding->column->stored_dtype == CUHASH_F32) memcpy(&packed, &number, sizeof packed);
    if (binding->column->stored_dtype != CUHASH_F32 && value.kind != CH_CELL_INTEGER) return false;
    value.integer = packed >> binding->column->shift & 0xff;
    value =
        (ch_cell_value){CH_CELL_INTEGER, .integer = value.integer, .number = (double)value.integer};
  }
  if (ch_overflows_float(value.number, binding->dtype)) return false;
  if (ch_is_float(binding->dtype) ||
      (value.kind != CH_CELL_INTEGER && value.kind != CH_CELL_UINT64)) {
    ch_store_f64(element, &value.number, single_run, &error_index);
  } else {
    ch_store_i64(element, &value.integer, value.kind == CH_CELL_UINT64, single_run, &error_index);
  }
  return error_index == CH_NO_ERROR_INDEX;
}

// A cell's error message, in two parts. `text` is NULL for a valid cell.
typedef struct cell_error {
  const char *text, *detail;
  const char *field_name;  // of the cell's output, or NULL
} cell_error;

static const char *get_error_hint(const ch_row_parser *parser, const ch_binding *binding,
                                  ch_span cell) {
  if (binding->column->content == CH_CONTENT_TEXT && !binding->output) {
    return "; the option columns can exclude that column";
  }
  ch_dialect any_decimal = {.delimiter = ';'};
  if (ch_parse_cell(&any_decimal, cell).kind < CH_CELL_INTEGER) return "";
  return parser->dialect.decimal == ',' ? " with a decimal comma, which the file uses"
                                        : " with a decimal point, which the file uses";
}

static bool is_rounded_integer(ch_cell_value value) {
  if (value.kind != CH_CELL_INTEGER && value.kind != CH_CELL_UINT64) return false;
  return (ch_int128)value.number !=
         (value.kind == CH_CELL_UINT64 ? (ch_int128)(uint64_t)value.integer : value.integer);
}

// Only a field may lack a value, which makes it NaN.
static cell_error convert_cell(const ch_row_parser *parser, const ch_binding *binding,
                               int64_t element, int64_t row, ch_span cell) {
  ch_cell_value value = ch_parse_cell(&parser->dialect, cell);
  ch_reader_output *output = parser->reader->outputs + binding->output;
  if (value.kind == CH_CELL_TEXT) {
    return (cell_error){"is not a number", get_error_hint(parser, binding, cell)};
  }
  if (value.kind == CH_CELL_MISSING && !binding->output) {
    return (cell_error){"is a missing value", ""};
  }
  if (value.kind == CH_CELL_AMBIGUOUS) {
    return (cell_error){"is ambiguous", ": remove the thousands separators, or give decimal = ','"};
  }
  ch_number_class number_class = ch_classify_cell(value);
  if (binding->may_widen && number_class > output->number_class) {
    if (!(__atomic_load_n(&output->wider_class_mask, __ATOMIC_RELAXED) >> number_class)) {
      __atomic_fetch_or(&output->wider_class_mask, 1U << number_class, __ATOMIC_RELAXED);
    }
    return (cell_error){};
  }
  if (output->is_dtype_inferred && binding->dtype == CUHASH_F64 && is_rounded_integer(value)) {
    return (cell_error){"is an integer that f64 would round, among fractions or missing values",
                        binding->output ? "" : "; the option columns can exclude that column"};
  }
  uint64_t discarded;
  int64_t offset = row * binding->stride + element * (int64_t)cuhash_dtype_size(binding->dtype);
  if (store_value(binding,
                  binding->destination ? binding->destination + offset : (char *)&discarded, value))
    return (cell_error){};
  return (cell_error){ch_is_float(binding->dtype) ? "is not in the range of "
                                                  : "is not an integer in the range of ",
                      cuhash_dtype_name(binding->dtype)};
}

// Checks `cell` against its column's content, and consumes the elements of a list.
static cell_error check_content(const ch_row_parser *parser, int64_t index, ch_span cell,
                                ch_span *remaining) {
  if (parser->contents[index] == CH_CONTENT_EMPTY && ch_get_span_length(cell)) {
    return (cell_error){"is in a column that is empty in the first rows", ""};
  }
  int64_t count = parser->contents[index] == CH_CONTENT_LIST ? ch_parse_count(cell) : 0;
  while (count > 0 && ch_consume_cell(&parser->dialect, remaining, &cell)) count--;
  return (cell_error){count ? "is not the length of the list that follows" : nullptr, ""};
}

static bool reject_cell(ch_call *call, const ch_row_parser *parser, ch_span cell,
                        int64_t cell_index, cell_error error) {
  const char *name = error.field_name;
  return call &&
         ch_reject_file(call, parser->reader,
                        "line %" PRId64 ": '%s' in column %" PRId64 " %s%s%s%s%s",
                        parser->line_number, ch_format_excerpt(cell).text, cell_index + 1,
                        error.text, error.detail, name ? "; the option fields can exclude '" : "",
                        ch_format_excerpt(ch_make_span(name ? name : "")).text, name ? "'" : "");
}

bool ch_parse_row(ch_call *call, const ch_row_parser *parser, ch_span line, int64_t row) {
  const cuhash_reader *reader = parser->reader;
  const ch_binding *next = reader->bindings, *last = reader->bindings + reader->binding_count;
  int64_t cell_index = 0, used_cell_count = 0;
  for (ch_span remaining = line, cell; ch_consume_cell(&parser->dialect, &remaining, &cell);
       cell_index++) {
    if (ch_get_span_length(cell)) used_cell_count = cell_index + 1;
    if (cell_index >= parser->cell_count) continue;
    cell_error error = check_content(parser, cell_index, cell, &remaining);
    if (ch_get_span_length(cell) && *cell.begin == '"' &&
        !memchr(cell.begin + 1, '"', (size_t)(line.end - cell.begin - 1))) {
      error.text = "opens a quote that its line does not close";
    }
    while (next < last && next->column->offset + next->count <= cell_index) next++;
    for (const ch_binding *binding = next;
         !error.text && binding < last && binding->column->offset <= cell_index; binding++) {
      error = convert_cell(parser, binding, cell_index - binding->column->offset, row, cell);
      error.field_name = reader->outputs[binding->output].name;
    }
    if (error.text) return reject_cell(call, parser, cell, cell_index, error);
  }
  if (cell_index >= parser->cell_count && used_cell_count <= parser->cell_count) return true;
  return call && ch_reject_file(call, reader,
                                "line %" PRId64 ": %" PRId64 " columns expected, got %" PRId64,
                                parser->line_number, parser->cell_count,
                                cell_index < parser->cell_count ? cell_index : used_cell_count);
}

// ---- Fast path for unquoted numbers. Each step returns its end, or NULL for the general path.

// Parses up to 8 digits in one 64-bit word, since a loop mispredicts whenever lengths vary.
CH_INLINE const char *parse_short_digits(const char *cursor, uint64_t *value) {
  const uint64_t byte_ones = UINT64_MAX / 0xff;
  uint64_t digits;
  memcpy(&digits, cursor, sizeof digits);
  digits ^= byte_ones * '0';
  uint64_t non_digits = (digits | (digits + byte_ones * (0x80 - 10))) & byte_ones * 0x80;
  int count = non_digits ? __builtin_ctzll(non_digits) / 8 : 8;
  if (!count) return nullptr;
  digits <<= 64 - 8 * count;
  digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
  *value = (uint32_t)(digits * 10000 + (digits >> 32));
  return cursor + count;
}

CH_INLINE const char *parse_plain_integer(const char *cursor, const char *end, int64_t *value) {
  enum { MAX_DIGIT_COUNT = 19 };
  if (end - cursor <= MAX_DIGIT_COUNT) return nullptr;
  uint64_t is_negative = *cursor == '-', magnitude = 0;
  const char *last = cursor + MAX_DIGIT_COUNT;
  cursor = parse_short_digits(cursor + is_negative, &magnitude);
  if (!cursor) return nullptr;
  for (; ch_is_digit(*cursor) && cursor < last; cursor++) {
    magnitude = magnitude * 10 + (uint64_t)(*cursor - '0');
  }
  *value = (int64_t)((magnitude ^ (0 - is_negative)) + is_negative);
  return magnitude <= INT64_MAX ? cursor : nullptr;
}

CH_INLINE const char *parse_plain_value(const ch_binding *binding, int64_t row, const char *cursor,
                                        const char *end, char decimal) {
  union {
    double number;
    uint64_t integer;
  } discarded;
  char *destination =
      binding->destination ? binding->destination + row * binding->stride : (char *)&discarded;
  if (binding->dtype == CUHASH_F64 && !binding->may_widen) {
    double *number = (double *)destination;
    cursor = ch_parse_double(cursor, end, decimal, number);
    // From 2^53, the general path checks whether the cell is an integer that was rounded.
    return !cursor || (fabs(*number) >= 0x1p53 && fabs(*number) <= 0x1p64) ? nullptr : cursor;
  }
  if (ch_is_float(binding->dtype) && !binding->may_widen) {
    double number = 0;
    cursor = ch_parse_double(cursor, end, decimal, &number);
    return store_value(binding, destination, (ch_cell_value){CH_CELL_FLOAT, .number = number})
               ? cursor
               : nullptr;
  }
  int64_t integer = 0;
  cursor = parse_plain_integer(cursor, end, &integer);
  if (binding->dtype == CUHASH_F64) {
    *(double *)destination = (double)integer;
    return ch_classify_integer(integer) <= CH_NUMBER_I53 ? cursor : nullptr;
  }
  if (binding->dtype != CUHASH_I32)
    return store_value(binding, destination, (ch_cell_value){CH_CELL_INTEGER, .integer = integer})
               ? cursor
               : nullptr;
  *(int32_t *)destination = (int32_t)integer;
  return integer == (int32_t)integer ? cursor : nullptr;
}

// Stops at quotes and comment prefixes.
CH_INLINE const char *skip_plain_cell(const char *cursor, const char *end, char delimiter) {
  const char *begin = cursor;
  while (cursor < end && *cursor > '\'' && *cursor != delimiter) cursor++;
  return cursor > begin && *begin != '/' ? cursor : nullptr;
}

CH_INLINE const char *parse_plain_row(const ch_row_parser *parser, const ch_binding *binding,
                                      const ch_binding *last, const char *cursor, const char *end,
                                      int64_t row) {
  const ch_dialect dialect = parser->dialect;
  for (int64_t cell = 0; cell < parser->cell_count; cell++) {
    if (cell && (cursor == end || *cursor != dialect.delimiter)) return nullptr;
    cursor += cell > 0;
    while (cursor < end && *cursor == ' ') cursor++;
    cursor =
        binding < last && binding->column->offset == cell
            ? parse_plain_value(binding++, row, cursor, end, dialect.decimal == ',' ? ',' : '.')
            : skip_plain_cell(cursor, end, dialect.delimiter);
    if (!cursor) return nullptr;
  }
  for (; cursor < end && *cursor != dialect.newline; cursor++) {
    if (!ch_is_blank(*cursor) && *cursor != dialect.delimiter) return nullptr;
  }
  return cursor < end && binding == last ? cursor + 1 : nullptr;
}

// A row of integers of up to 8 digits, with single delimiters between them.
CH_INLINE const char *parse_i32_row(const ch_row_parser *parser, const char *cursor,
                                    const char *end, int32_t *destination) {
  enum { MAX_CELL_BYTES = 10 };
  if (end - cursor <= parser->cell_count * MAX_CELL_BYTES) return nullptr;
  for (const int32_t *last = destination + parser->cell_count - 1;; destination++) {
    uint64_t magnitude = 0;
    bool is_negative = *cursor == '-';
    cursor = parse_short_digits(cursor + is_negative, &magnitude);
    if (!cursor) return nullptr;
    *destination = is_negative ? -(int32_t)magnitude : (int32_t)magnitude;
    if (destination == last) break;
    if (*cursor++ != parser->dialect.delimiter) return nullptr;
  }
  if (*cursor == parser->dialect.newline) return cursor + 1;
  return cursor[0] == '\r' && cursor[1] == parser->dialect.newline ? cursor + 2 : nullptr;
}

int64_t ch_parse_plain_rows(const ch_row_parser *parser, ch_span *text, int64_t first_row,
                            int64_t count) {
  // Local copies, which stores to the result cannot alias.
  const ch_row_parser local_parser = *parser;
  const ch_binding *bindings = local_parser.reader->bindings,
                   *last = bindings + local_parser.reader->binding_count;
  ch_span remaining = *text;
  int64_t parsed_count = 0;
  for (; local_parser.is_i32_matrix && parsed_count < count; parsed_count++) {
    const char *next = parse_i32_row(
        &local_parser, remaining.begin, remaining.end,
        (int32_t *)bindings->destination + (first_row + parsed_count) * local_parser.cell_count);
    if (!next) break;
    remaining.begin = next;
  }
  for (; local_parser.is_plain && parsed_count < count; parsed_count++) {
    const char *next = parse_plain_row(&local_parser, bindings, last, remaining.begin,
                                       remaining.end, first_row + parsed_count);
    if (!next) break;
    remaining.begin = next;
  }
  *text = remaining;
  return parsed_count;
}

ch_row_parser ch_make_row_parser(const cuhash_reader *reader, const ch_text_layout *layout,
                                 const uint8_t *contents) {
  bool is_plain = layout->dialect.decimal != layout->dialect.delimiter;
  for (int i = 0; i < reader->binding_count; i++) {
    is_plain &= reader->bindings[i].count == 1 && !reader->bindings[i].column->bits;
  }
  for (int64_t i = 0; i < layout->cell_count; i++) is_plain &= contents[i] <= CH_CONTENT_TEXT;
  bool is_i32_matrix =
      is_plain && reader->binding_count && reader->binding_count == layout->cell_count;
  for (int i = 0; is_i32_matrix && i < reader->binding_count; i++) {
    const ch_binding *binding = reader->bindings + i;
    is_i32_matrix = binding->destination && binding->dtype == CUHASH_I32 && !binding->output &&
                    binding->output_offset == i && binding->column->offset == i;
  }
  return (ch_row_parser){reader,   layout->dialect, layout->cell_count,
                         contents, is_plain,        is_i32_matrix};
}
