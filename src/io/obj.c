// Wavefront OBJ: the statements v and f. Coordinates are parsed as f64 and keep their file order.
#include "src/io/mesh.h"
#include "src/io/numbers.h"

typedef struct obj_parser {
  cuhash_reader *reader;
  ch_span remaining;
  char newline, decimal_mark;
  int64_t line_number, vertex_count;  // of the statements consumed so far
  ch_span keyword, arguments;
} obj_parser;

// ---- Statements

// Replaces a final backslash of a v or f line, and the line end after it, with blanks. Other lines
// may end with a Windows path.
static void join_continued_lines(char *text, ch_span remaining, char newline) {
  for (bool is_continued = false; remaining.begin < remaining.end;) {
    ch_span line = ch_trim_span(ch_consume_line(&remaining, newline)), words = line;
    bool ends_with_backslash = line.begin < line.end && line.end[-1] == '\\';
    is_continued = ends_with_backslash &&
                   (is_continued || (ch_get_span_length(ch_consume_word(&words)) == 1 &&
                                     !memchr(line.begin, '#', ch_get_span_length(line))));
    if (is_continued) {
      memset(text + (line.end - 1 - text), ' ', (size_t)(remaining.begin - line.end) + 1);
    }
  }
}

static bool consume_statement(obj_parser *parser) {
  if (parser->remaining.begin == parser->remaining.end) return false;
  parser->arguments = ch_consume_line(&parser->remaining, parser->newline);
  const char *comment = memchr(parser->arguments.begin, '#', ch_get_span_length(parser->arguments));
  if (comment) parser->arguments.end = comment;
  parser->keyword = ch_consume_word(&parser->arguments);
  parser->line_number++;
  parser->vertex_count += ch_equals_ignoring_case(parser->keyword, "v");
  return true;
}

static void reject_statement(ch_call *call, const obj_parser *parser, const char *expected) {
  ch_span line = ch_trim_span((ch_span){parser->keyword.begin, parser->arguments.end});
  ch_reject_file(call, parser->reader, "line %" PRId64 ": %s expected, got '%s'",
                 parser->line_number, expected, ch_format_excerpt(line).text);
}

static bool is_ignored_keyword(ch_span keyword) {
  static const char *const keywords[] = {
      "",           "vn",        "vt",    "vp",     "vc",     "g",        "o",
      "s",          "l",         "p",     "usemtl", "mtllib", "usemap",   "maplib",
      "mg",         "lod",       "bevel", "cstype", "deg",    "c_interp", "d_interp",
      "shadow_obj", "trace_obj", "curv",  "parm",   "end",    "ctech",    "stech"};
  for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++) {
    if (ch_equals_ignoring_case(keyword, keywords[i])) return true;
  }
  return false;
}

// ---- Reading

// x y z, then optionally a weight, or red green blue and optionally alpha.
enum { MAX_VERTEX_VALUES = 7 };

static int count_words(ch_span text) {
  int count = 0;
  while (count <= MAX_VERTEX_VALUES && ch_get_span_length(ch_consume_word(&text))) count++;
  return count;
}

// Checks the keywords, and returns the shape of the vertex records.
static cuhash_array scan_statements(ch_call *call, obj_parser parser) {
  bool has_colors = false;
  while (ch_is_ok(call) && consume_statement(&parser)) {
    if (ch_equals_ignoring_case(parser.keyword, "v")) {
      int count = count_words(parser.arguments);
      has_colors |= count >= 6;
      if (count < 3 || count == 5 || count > MAX_VERTEX_VALUES) {
        reject_statement(call, &parser, "x y z, and optionally red green blue,");
      }
    } else if (ch_equals_ignoring_case(parser.keyword, "f")) {
      parser.reader->header.face_count++;
    } else if (!is_ignored_keyword(parser.keyword)) {
      reject_statement(call, &parser, "a statement of a polygonal OBJ file");
    }
  }
  return ch_make_matrix_shape(CUHASH_F64, parser.vertex_count, has_colors ? 6 : 3);
}

static void parse_vertices(ch_call *call, obj_parser parser, cuhash_array records) {
  for (double *record = records.data; ch_is_ok(call) && consume_statement(&parser);) {
    if (!ch_equals_ignoring_case(parser.keyword, "v")) continue;
    ch_span words = parser.arguments;
    int value_count = records.shape[1] == 6 && count_words(words) >= 6 ? 6 : 3;
    for (int i = 0; i < records.shape[1]; i++, record++) {
      *record = NAN;
      if (i < value_count &&
          !ch_parse_number(ch_consume_word(&words), parser.decimal_mark, record)) {
        reject_statement(call, &parser, "numbers (the option decimal sets their decimal mark)");
      }
    }
  }
}

// A corner is v, v/vt, v//vn or v/vt/vn. A negative v counts back from the latest vertex.
static void parse_face(ch_call *call, const obj_parser *parser, ch_face_builder *builder) {
  ch_span words = parser->arguments;
  for (ch_span word; ch_is_ok(call) && ch_get_span_length(word = ch_consume_word(&words));) {
    bool is_relative = *word.begin == '-';
    word.begin += is_relative || *word.begin == '+';
    int64_t number = ch_parse_count(ch_consume_line(&word, '/'));
    if (number <= 0 || (is_relative && number > parser->vertex_count)) {
      reject_statement(call, parser, "vertex indices from 1, or back from -1,");
      return;
    }
    ch_add_corner(call, builder,
                  (double)(is_relative ? parser->vertex_count - number : number - 1));
  }
  if (ch_is_ok(call) && builder->corners.count < 3) {
    reject_statement(call, parser, "at least 3 vertex indices");
  }
  ch_finish_polygon(call, builder);
}

static void read_obj_faces(ch_call *call, cuhash_reader *reader, ch_face_builder *builder) {
  obj_parser parser = *(const obj_parser *)reader->face_state;
  builder->first_index = 1;
  while (ch_is_ok(call) && consume_statement(&parser)) {
    if (ch_equals_ignoring_case(parser.keyword, "f")) parse_face(call, &parser, builder);
  }
}

void ch_open_obj(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  obj_parser *parser = ch_reader_allocate(call, reader, 1, sizeof *parser);
  char *bytes = ch_load_file_bytes(call, reader);
  if (!parser || !bytes) return;
  ch_span text = ch_skip_byte_order_mark((ch_span){bytes, bytes + reader->file.size});
  ch_require_in_file(call, reader, !memchr(bytes, 0, reader->file.size),
                     "the file is binary or UTF-16; an OBJ file is UTF-8 text");
  *parser =
      (obj_parser){reader, text, ch_detect_newline(text), options->decimal == ',' ? ',' : '.'};
  join_continued_lines(bytes, text, parser->newline);
  cuhash_array records = scan_statements(call, *parser);
  records.data = ch_reader_allocate_uninitialized(call, reader, 1, cuhash_bytes(&records) + 1);
  if (!records.data) return;
  parse_vertices(call, *parser, records);
  ch_set_vertex_records(call, reader, records);
  reader->read_faces = read_obj_faces;
  reader->face_state = parser;
}

// ---- Writing

static void plan_obj(ch_call *call, ch_save_state *state) {
  if (ch_check_tabular_shapes(call, state, true)) ch_find_colors(state, CUHASH_U8);
}

static void begin_obj(ch_call *call, ch_save_state *state) {
  ch_choose_color_conversion(call, state, CUHASH_U8);
  const int *colors = state->color_indices;
  for (int i = 1; i < state->array_count; i++) {
    ch_require(call, i == colors[0] || i == colors[1] || i == colors[2],
               "fields: a .obj file holds only the colours red, green and blue, not '%s'",
               ch_format_excerpt(ch_make_span(state->arrays[i].input_name)).text);
  }
}

static void write_obj_vertices(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                               int array_count) {
  ch_elements positions = ch_get_elements(arrays);
  for (int64_t row = 0; row < arrays->shape[0] && ch_is_ok(call); row++) {
    char line[7 * CH_NUMBER_BYTES], *end = line;
    *end++ = 'v';
    for (int64_t i = 3 * row; i < 3 * row + 3; i++) {
      *end++ = ' ';
      end = ch_is_float(positions.dtype) ? ch_format_double(end, ch_get_element_f64(positions, i))
                                         : ch_format_int64(end, ch_get_element_i64(positions, i),
                                                           positions.dtype == CUHASH_U64);
    }
    // Four decimals identify each of a channel's 256 values.
    for (int i = 0; array_count > 1 && i < 3; i++) {
      uint8_t channel = ((const uint8_t *)arrays[state->color_indices[i]].data)[row];
      *end++ = ' ';
      end = ch_format_double(end, round(channel * 1e4 / UINT8_MAX) / 1e4);
    }
    *end++ = '\n';
    ch_writer_append(call, &state->file, line, (size_t)(end - line));
  }
}

static void write_obj_faces(ch_call *call, ch_save_state *state) {
  const int32_t *indices = state->faces.data;
  for (int64_t row = 0; row < state->faces.shape[0] && ch_is_ok(call); row++) {
    char line[4 * CH_NUMBER_BYTES], *end = line;
    *end++ = 'f';
    for (int i = 0; i < 3; i++) {
      *end++ = ' ';
      end = ch_format_int64(end, *indices++ + 1, false);
    }
    *end++ = '\n';
    ch_writer_append(call, &state->file, line, (size_t)(end - line));
  }
}

const ch_format_writer ch_obj_writer = {plan_obj, begin_obj, write_obj_vertices, write_obj_faces,
                                        .supports_faces = true};
