// Selects the columns of the values and of the fields, and binds them to the reader's outputs.
#include <stdio.h>
#include <stdlib.h>

#include "src/io/names.h"
#include "src/io/reader.h"

// ---- Lookup

static cuhash_label format_column_names(const cuhash_reader *reader) {
  cuhash_label list = {""};
  size_t length = 0;
  for (int i = 0; i < reader->column_count && length < sizeof list.text; i++) {
    length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%s", i ? ", " : "",
                               ch_format_excerpt(ch_make_span(reader->columns[i].name)).text);
  }
  if (length >= sizeof list.text) memcpy(list.text + sizeof list.text - 4, "...", 4);
  return list;
}

static ch_name_index build_name_index(ch_call *call, const cuhash_reader *reader) {
  ch_name_index names = {
      ch_allocate_host_scratch(call, reader->column_count, sizeof(ch_name_entry))};
  for (; names.entries && names.count < reader->column_count; names.count++) {
    names.entries[names.count] = (ch_name_entry){reader->columns[names.count].name, names.count};
  }
  ch_sort_names(&names);
  return names;
}

// Prefers an exact match, then one in another case, then an axis with a unit. Returns -1 if no
// column matches.
static int find_column_index(ch_call *call, const cuhash_reader *reader, const ch_name_index *names,
                             const char *name) {
  int weakest_match = strlen(name) == 1 ? CH_MATCH_AXIS : CH_MATCH_ANY_CASE;
  for (int match = CH_MATCH_EXACT; match >= weakest_match; match--) {
    const ch_name_entry *entry = ch_find_name(names, name, (ch_name_match)match);
    if (!entry) continue;
    ch_require_in_file(call, reader, !ch_is_name_repeated(names, entry, (ch_name_match)match),
                       "several columns are named '%.80s'; select one by number", name);
    return entry->index;
  }
  return -1;
}

static const ch_column *find_column(ch_call *call, const cuhash_reader *reader,
                                    const ch_name_index *names, cuhash_column requested) {
  int index =
      requested.name ? find_column_index(call, reader, names, requested.name) : requested.index;
  bool exists = index >= 0 && index < reader->column_count;
  if (requested.name) {
    ch_require_in_file(call, reader, exists, "the file has no column '%.80s' (its columns are: %s)",
                       requested.name, format_column_names(reader).text);
  }
  if (!ch_require_in_file(call, reader, exists, "the file has no column %" PRId64 ", only %d",
                          (int64_t)index + 1, reader->column_count)) {
    return nullptr;
  }
  const ch_column *column = reader->columns + index;
  return ch_require_in_file(call, reader, column->content != CH_CONTENT_LIST,
                            "the column '%s' holds lists, which are unsupported", column->name)
             ? column
             : nullptr;
}

// ---- Selection

// A type that holds the values of both.
static cuhash_dtype get_common_dtype(cuhash_dtype a, cuhash_dtype b) {
  return !a || a == b ? b : ch_promote_dtypes(a, b);
}

static void bind_column(cuhash_reader *reader, const ch_column *column) {
  if (!column) return;
  int last = reader->output_count - 1;
  cuhash_array *shape = &reader->outputs[last].shape;
  reader->bindings[reader->binding_count++] =
      (ch_binding){column, last, shape->shape[1], column->count};
  shape->shape[1] += column->count;
  shape->dtype = get_common_dtype(shape->dtype, column->dtype);
  reader->outputs[last].number_class =
      (ch_number_class)ch_max(reader->outputs[last].number_class, column->number_class);
}

static bool has_position_names(ch_call *call, const cuhash_reader *reader,
                               const ch_name_index *names) {
  return find_column_index(call, reader, names, "x") >= 0 &&
         find_column_index(call, reader, names, "y") >= 0 &&
         find_column_index(call, reader, names, "z") >= 0;
}

// Skips leading text columns.
static void bind_first_three_columns(ch_call *call, cuhash_reader *reader) {
  for (int i = 0; i < reader->column_count && reader->binding_count < 3; i++) {
    ch_column_content content = reader->columns[i].content;
    if (content == CH_CONTENT_NUMERIC || (content == CH_CONTENT_TEXT && reader->binding_count)) {
      bind_column(reader, reader->columns + i);
    }
  }
  ch_require_in_file(
      call, reader, reader->binding_count == 3,
      "positions need 3 columns of numbers, got %d; the option columns can select fewer",
      reader->binding_count);
}

static void bind_values(ch_call *call, cuhash_reader *reader, const ch_name_index *names,
                        const cuhash_read_options *options) {
  static const char *const axes[] = {"x", "y", "z"};
  if (options->column_count) {
    for (int i = 0; i < options->column_count && ch_is_ok(call); i++) {
      bind_column(reader, find_column(call, reader, names, options->columns[i]));
    }
  } else if (reader->array_column_count) {
    cuhash_array *values = &reader->outputs->shape;
    for (int i = 0; i < reader->array_column_count; i++) bind_column(reader, reader->columns + i);
    values->rank = reader->stored_array.rank;
    memcpy(values->shape, reader->stored_array.shape, sizeof values->shape);
  } else if (reader->position_rule == CH_POSITIONS_NAMED ||
             has_position_names(call, reader, names)) {
    for (int i = 0; i < 3; i++) {
      bind_column(reader, find_column(call, reader, names, (cuhash_column){axes[i]}));
    }
  } else if (reader->position_rule != CH_POSITIONS_NAMED_OR_ALL) {
    bind_first_three_columns(call, reader);
  } else {
    for (int i = 0; i < reader->column_count; i++) {
      if (reader->columns[i].content != CH_CONTENT_EMPTY) bind_column(reader, reader->columns + i);
    }
  }
}

// `field_columns` has, for each entry of `names`, the column of the field of that name or NULL.
static void add_field(ch_call *call, cuhash_reader *reader, const ch_name_index *names,
                      const ch_column **field_columns, const ch_column *column) {
  if (!column) return;
  const ch_column **slot =
      field_columns + (ch_find_name(names, column->name, CH_MATCH_EXACT) - names->entries);
  if (*slot == column) return;
  ch_require_in_file(call, reader, !*slot,
                     "several columns are named '%s'; list the required fields", column->name);
  *slot = column;
  if (!ch_require_in_file(call, reader, reader->output_count <= CUHASH_MAX_FIELDS,
                          "the file has more than %d fields; list the required fields",
                          CUHASH_MAX_FIELDS)) {
    return;
  }
  reader->outputs[reader->output_count++] =
      (ch_reader_output){column->name, {.rank = column->count == 1 ? 1 : 2}};
  bind_column(reader, column);
}

static void bind_fields(ch_call *call, cuhash_reader *reader, const ch_name_index *names,
                        const cuhash_read_options *options) {
  const ch_column **field_columns =
      ch_reader_allocate(call, reader, names->count, sizeof(ch_column *));
  if (!field_columns) return;
  if (!options->all_fields) {
    for (int i = 0; i < options->field_count && ch_is_ok(call); i++) {
      add_field(call, reader, names, field_columns,
                find_column(call, reader, names, options->fields[i]));
    }
    return;
  }
  bool *is_bound = ch_reader_allocate(call, reader, reader->column_count, sizeof *is_bound);
  if (!is_bound) return;
  for (int i = 0; i < reader->binding_count; i++) {
    is_bound[reader->bindings[i].column - reader->columns] = true;
  }
  for (int i = 0; i < reader->column_count && ch_is_ok(call); i++) {
    const ch_column *column = reader->columns + i;
    if (is_bound[i]) continue;
    ch_require_in_file(call, reader,
                       column->content != CH_CONTENT_TEXT || !options->rejects_text_fields,
                       "the column '%s' is not numeric; the option fields can exclude it",
                       ch_format_excerpt(ch_make_span(column->name)).text);
    if (column->content == CH_CONTENT_NUMERIC)
      add_field(call, reader, names, field_columns, column);
  }
}

// Whether `next` directly follows `binding` in both the file and the result, with the same
// encoding.
static bool can_merge(const ch_binding *binding, const ch_binding *next) {
  const ch_column *a = binding->column, *b = next->column;
  return next->output == binding->output &&
         next->output_offset == binding->output_offset + binding->count &&
         b->offset == a->offset + binding->count * (int64_t)cuhash_dtype_size(a->stored_dtype) &&
         a->plane == b->plane && a->stored_dtype == b->stored_dtype && a->dtype == b->dtype &&
         a->stride == b->stride && !a->bits && !b->bits && !a->scale == !b->scale &&
         (!a->scale || b == a + binding->count);
}

static void merge_bindings(cuhash_reader *reader) {
  int count = 0;
  for (int i = 0; i < reader->binding_count; i++) {
    if (count && can_merge(reader->bindings + count - 1, reader->bindings + i)) {
      reader->bindings[count - 1].count += reader->bindings[i].count;
    } else {
      reader->bindings[count++] = reader->bindings[i];
    }
  }
  reader->binding_count = count;
}

static int compare_offsets(const void *left, const void *right) {
  int64_t a = ((const ch_binding *)left)->column->offset,
          b = ((const ch_binding *)right)->column->offset;
  return (a > b) - (a < b);
}

static int compare_planes(const void *left, const void *right) {
  const ch_binding *a = left, *b = right;
  return a->column->plane != b->column->plane ? a->column->plane - b->column->plane
                                              : compare_offsets(a, b);
}

const ch_binding *ch_find_plane_bindings(const cuhash_reader *reader, int plane) {
  int low = 0;
  for (int high = reader->binding_count; low < high;) {
    int middle = (low + high) / 2;
    if (reader->bindings[middle].column->plane < plane) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return reader->bindings + low;
}

// In a text file, the row parser reports the first cell that is not a number instead.
static void check_binary_columns(ch_call *call, const cuhash_reader *reader) {
  for (int i = 0; !reader->is_text && i < reader->binding_count; i++) {
    const ch_binding *binding = reader->bindings + i;
    ch_require_in_file(call, reader, binding->column->content != CH_CONTENT_TEXT,
                       "the column '%s' is not numeric; the option %s can exclude it",
                       ch_format_excerpt(ch_make_span(binding->column->name)).text,
                       binding->output ? "fields" : "columns");
  }
}

void ch_bind_columns(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  int max_output_count = reader->column_count + options->field_count + 3;
  reader->outputs = ch_reader_allocate(call, reader, max_output_count, sizeof(ch_reader_output));
  reader->bindings = ch_reader_allocate(call, reader, max_output_count + options->column_count,
                                        sizeof(ch_binding));
  ch_name_index names = build_name_index(call, reader);
  if (!ch_is_ok(call)) return;
  cuhash_array *values = &reader->outputs[reader->output_count++].shape;
  values->rank = 2;
  bind_values(call, reader, &names, options);
  bind_fields(call, reader, &names, options);
  check_binary_columns(call, reader);
  if (!ch_is_ok(call)) return;

  if (!values->dtype) values->dtype = CUHASH_I32;
  if (options->dtype) values->dtype = options->dtype;
  for (int i = options->dtype ? 1 : 0; i < reader->output_count; i++) {
    ch_reader_output *output = reader->outputs + i;
    output->is_dtype_inferred = reader->has_inferred_dtypes;
    if (output->is_dtype_inferred) output->shape.dtype = ch_get_class_dtype(output->number_class);
  }
  if (!reader->is_text && !reader->is_fortran) merge_bindings(reader);
  qsort(reader->bindings, (size_t)reader->binding_count, sizeof(ch_binding), compare_planes);
}
