// Writes delimited text that reads back as the same values.
#include "kernels/runtime/parallel.h"
#include "src/io/cells.h"
#include "src/io/formats.h"
#include "src/io/numbers.h"

enum { VALUES_PER_TASK = 16384, MAX_TASK_COUNT = 32 };

static void write_name(ch_call *call, ch_save_state *state, const char *name) {
  bool is_unquoted = true, is_printable = true;
  for (const char *cursor = name; *cursor; cursor++) {
    is_printable &= (unsigned char)*cursor >= ' ' && *cursor != 0x7f;
    is_unquoted &= !strchr(" ,;|\"'#%/([", *cursor);
  }
  cuhash_label excerpt = ch_format_excerpt(ch_make_span(name));
  ch_require(call,
             is_printable && ch_get_span_length(ch_trim_span(ch_make_span(name))) == strlen(name),
             "fields: the name '%s' has a control character, or a blank at an end", excerpt.text);
  // A spreadsheet that splits at another delimiter may start a cell within the name.
  bool starts_cell = true;
  for (const char *cursor = name; *cursor; cursor++) {
    ch_require(call, !starts_cell || !strchr("=+-@", *cursor),
               "fields: a spreadsheet would run the name '%s' as a formula", excerpt.text);
    starts_cell = strchr(",;", *cursor) || (starts_cell && strchr(" \"", *cursor));
  }
  if (!is_unquoted) ch_write_text(call, state, "\"");
  for (const char *cursor = name; *cursor; cursor++) {
    ch_write_text(call, state, *cursor == '"' ? "\"%c" : "%c", *cursor);
  }
  if (!is_unquoted) ch_write_text(call, state, "\"");
}

// With blanks as the delimiter, the header is a comment, which other programs skip.
static void write_header(ch_call *call, ch_save_state *state, char delimiter) {
  bool is_comment = delimiter == ' ' && ch_get_row_width(&state->arrays->values) == 3;
  if (is_comment) ch_write_text(call, state, "# ");
  for (int array_index = 0; array_index < state->array_count; array_index++) {
    for (int64_t i = 0; i < ch_get_row_width(&state->arrays[array_index].values) && ch_is_ok(call);
         i++) {
      if (array_index || i) ch_write_text(call, state, "%c", delimiter);
      write_name(call, state, ch_format_column_name(call, state, array_index, i).text);
    }
  }
  ch_write_text(call, state, "\n");
}

typedef struct format_job {
  const cuhash_array *arrays;
  int array_count;
  char delimiter, *text;
  int64_t first_row, row_count, task_rows, task_bytes;
  size_t *lengths;
  bool has_zero_column;  // after the first array
} format_job;

static char *format_row(const format_job *job, int64_t row, char *destination) {
  for (const cuhash_array *array = job->arrays; array < job->arrays + job->array_count; array++) {
    ch_elements values = ch_get_elements(array);
    int64_t width = array->rank == 2 ? array->shape[1] : 1;
    for (int64_t i = row * width; i < (row + 1) * width; i++) {
      destination = ch_is_float(values.dtype)
                        ? ch_format_double(destination, ch_get_element_f64(values, i))
                        : ch_format_int64(destination, ch_get_element_i64(values, i),
                                          values.dtype == CUHASH_U64);
      *destination++ = job->delimiter;
    }
    if (job->has_zero_column && array == job->arrays) {
      *destination++ = '0';
      *destination++ = job->delimiter;
    }
  }
  destination[-1] = '\n';
  return destination;
}

static void format_tasks(const void *argument, int64_t begin, int64_t end, int) {
  const format_job *job = argument;

  for (int64_t task = begin; task < end; task++) {
    char *start = job->text + task * job->task_bytes, *destination = start;
    int64_t end_row = ch_min((task + 1) * job->task_rows, job->row_count);
    for (int64_t row = task * job->task_rows; row < end_row; row++) {
      destination = format_row(job, job->first_row + row, destination);
    }
    job->lengths[task] = (size_t)(destination - start);
  }
}

static void write_rows(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                       int array_count, bool has_zero_column) {
  int64_t width = has_zero_column, row_count = arrays->shape[0];
  for (int i = 0; i < array_count; i++) width += ch_get_row_width(arrays + i);
  if (!width) return;
  size_t lengths[MAX_TASK_COUNT];
  format_job job = {arrays, array_count, state->delimiter, .lengths = lengths,
                    .has_zero_column = has_zero_column};
  job.task_rows = ch_min(ch_ceil_div(VALUES_PER_TASK, width), row_count);
  job.task_bytes = job.task_rows * width * CH_NUMBER_BYTES;
  int64_t max_task_count =
      ch_max(MAX_TASK_COUNT * VALUES_PER_TASK / ch_max(width, VALUES_PER_TASK), 1);
  int64_t block_rows = ch_min(max_task_count * job.task_rows, row_count);
  job.text = ch_allocate_host_scratch(call, ch_ceil_div(block_rows, job.task_rows),
                                      (size_t)job.task_bytes);
  for (; job.first_row < row_count && ch_is_ok(call); job.first_row += block_rows) {
    job.row_count = ch_min(block_rows, row_count - job.first_row);
    int64_t task_count = ch_ceil_div(job.row_count, job.task_rows);
    ch_parallel_for(call, ch_choose_thread_count(call, task_count, 1), task_count, 1, format_tasks,
                    &job);
    for (int64_t task = 0; task < task_count; task++) {
      ch_writer_append(call, &state->file, job.text + task * job.task_bytes, lengths[task]);
    }
  }
}

void ch_write_text_rows(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                        int array_count) {
  write_rows(call, state, arrays, array_count, false);
}

static void plan_table(ch_call *call, ch_save_state *state, char delimiter) {
  ch_check_tabular_shapes(call, state, false);
  state->delimiter = delimiter;
}

static void plan_csv(ch_call *call, ch_save_state *state) { plan_table(call, state, ','); }
static void plan_tsv(ch_call *call, ch_save_state *state) { plan_table(call, state, '\t'); }
static void plan_txt(ch_call *call, ch_save_state *state) { plan_table(call, state, ' '); }

static void plan_xyz(ch_call *call, ch_save_state *state) {
  if (ch_check_tabular_shapes(call, state, true)) plan_txt(call, state);
}

static void plan_pts(ch_call *call, ch_save_state *state) {
  plan_xyz(call, state);
  ch_find_colors(state, CUHASH_U8);
  state->needs_row_count = true;
}

// Without fields, a header is written only if no row determines the column count.
static void begin_table(ch_call *call, ch_save_state *state) {
  if (state->array_count > 1 ||
      (!state->row_count && ch_get_row_width(&state->arrays->values) == 3)) {
    write_header(call, state, state->delimiter);
  }
}

// Whether the fields are [intensity] [red green blue], which a .pts file identifies by position.
static bool has_standard_pts_fields(const ch_save_state *state) {
  int index = ch_find_saved_field(state, "intensity") == 1 ? 2 : 1;
  for (int i = 0; i < 3 && state->color_indices[0]; i++) {
    if (state->color_indices[i] != index++) return false;
  }
  return index == state->array_count;
}

// Whether every field is named by its column's index, as those of a file without a header are.
static bool has_numbered_fields(const ch_save_state *state) {
  for (int i = 1; i < state->array_count; i++) {
    const ch_saved_array *array = state->arrays + i;
    if (ch_parse_count(ch_make_span(array->input_name)) != i + 3 ||
        ch_get_row_width(&array->values) != 1) {
      return false;
    }
  }
  return true;
}

// Open3D and PDAL reject a line of names, so it is written only if the names would otherwise be
// lost.
static void begin_pts(ch_call *call, ch_save_state *state) {
  ch_choose_color_conversion(call, state, CUHASH_U8);
  ch_write_text(call, state, "%" PRId64 "\n", state->row_count);
  if (!has_standard_pts_fields(state) && !(state->row_count && has_numbered_fields(state))) {
    write_header(call, state, state->delimiter);
  }
}

// PDAL requires an intensity column before a color.
static void write_pts_rows(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                           int array_count) {
  write_rows(call, state, arrays, array_count,
             state->color_indices[0] == 1 && has_standard_pts_fields(state));
}

const ch_format_writer ch_csv_writer = {plan_csv, begin_table, ch_write_text_rows};
const ch_format_writer ch_tsv_writer = {plan_tsv, begin_table, ch_write_text_rows};
const ch_format_writer ch_txt_writer = {plan_txt, begin_table, ch_write_text_rows};
const ch_format_writer ch_xyz_writer = {plan_xyz, begin_table, ch_write_text_rows};
const ch_format_writer ch_pts_writer = {plan_pts, begin_pts, write_pts_rows};
