// Recognises colors and normals among the fields to save, and measures the values that determine
// how a format stores them.
#include <stdio.h>

#include "src/io/cells.h"
#include "src/io/save.h"

static const char *const color_spellings[][3] = {
    {"red", "green", "blue"},
    {"r", "g", "b"},
    {"diffuse_red", "diffuse_green", "diffuse_blue"},
    {"color_red", "color_green", "color_blue"},
    {"color_r", "color_g", "color_b"},
    {"colour_r", "colour_g", "colour_b"},
    {"rf", "gf", "bf"},
};

static const char *const normal_spellings[][3] = {{"nx", "ny", "nz"},
                                                  {"normal_x", "normal_y", "normal_z"}};

static bool matches_field_name(const char *name, const char *standard_name) {
  for (;; name++, standard_name++) {
    name += strspn(name, " _");
    standard_name += strspn(standard_name, " _");
    if (ch_to_lower(*name) != ch_to_lower(*standard_name)) return false;
    if (!*name) return true;
  }
}

int ch_find_saved_field(const ch_save_state *state, const char *name) {
  int found = 0;
  for (int i = 1; name && i < state->array_count; i++) {
    const ch_saved_array *array = state->arrays + i;
    if (ch_get_row_width(&array->values) != 1) continue;
    if (strcmp(array->name, name) == 0) return i;
    if (!found && matches_field_name(array->name, name)) found = i;
  }
  return found;
}

// Sets `indices` only if all three fields exist.
static bool find_triple(const ch_save_state *state, const char *const names[3], int indices[3]) {
  int found[3];
  for (int i = 0; i < 3; i++) found[i] = ch_find_saved_field(state, names[i]);
  if (!found[0] || !found[1] || !found[2]) return false;
  memcpy(indices, found, sizeof found);
  return true;
}

static void rename_triple(ch_call *call, ch_save_state *state, const int indices[3],
                          const char *const names[3]) {
  for (int i = 0; i < 3 && indices[i]; i++) {
    (void)snprintf(state->arrays[indices[i]].name, sizeof state->arrays->name, "%s", names[i]);
  }
  ch_index_field_names(call, state);
}

// ---- Statistics

static bool has_decimal_count(double value, int decimal_count, double relative_error) {
  static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
  double scaled = fabs(value * powers[decimal_count]);
  return scaled >= 0x1p52 ||
         fabs(scaled - (double)(int64_t)(scaled + 0.5)) <= scaled * relative_error;
}

void ch_update_statistics(ch_call *call, ch_saved_array *array, const cuhash_array *rows) {
  cuhash_array host_rows = ch_prepare_host_operand(call, rows, "array");
  if (!ch_is_ok(call)) return;
  ch_elements values = ch_get_elements(&host_rows);
  int64_t width = ch_get_row_width(rows), count = cuhash_elements(rows);
  double relative_error = rows->dtype == CUHASH_F32 ? 0x1p-24 : 0x1p-50;
  bool has_nan = false, exceeds_f32 = false;
  for (int64_t column = 0; column < width; column++) {
    ch_column_statistics statistics = array->statistics[column];
    for (int64_t i = column; i < count; i += width) {
      double value = ch_get_element_f64(values, i);
      has_nan |= isnan(value);
      if (isnan(value)) continue;
      // From 2^53 on, `value` may itself be a rounded integer.
      exceeds_f32 |= (float)value != value || (!ch_is_float(values.dtype) && fabs(value) >= 0x1p53);
      if (value < statistics.min) statistics.min = value;
      if (value > statistics.max) statistics.max = value;
      while (statistics.decimal_count < CH_MAX_DECIMALS &&
             !has_decimal_count(value, statistics.decimal_count, relative_error)) {
        statistics.decimal_count++;
      }
    }
    array->statistics[column] = statistics;
  }
  array->has_nan |= has_nan;
  array->exceeds_f32 |= exceeds_f32;
}

// ---- Colors

static bool has_color_dtype(const ch_save_state *state, cuhash_dtype dtype) {
  for (int i = 0; i < 3; i++) {
    if (state->arrays[state->color_indices[i]].values.dtype != dtype) return false;
  }
  return true;
}

void ch_find_colors(ch_save_state *state, cuhash_dtype stored_dtype) {
  int *indices = state->color_indices;
  bool is_found = false;
  for (size_t i = 0; !is_found && i < sizeof color_spellings / sizeof *color_spellings; i++) {
    is_found = find_triple(state, color_spellings[i], indices);
  }
  if (!is_found && !find_triple(state, state->header.color_fields, indices)) return;
  int alpha = ch_find_saved_field(state, "alpha");
  if (alpha && state->arrays[alpha].values.dtype == CUHASH_U8) indices[3] = alpha;
  if (has_color_dtype(state, stored_dtype) || has_color_dtype(state, CUHASH_U8)) return;
  for (int i = 0; i < 3; i++) state->arrays[indices[i]].needs_statistics = true;
}

// The value of a saturated channel: 1, 255 or 65535, or 0 if the values are not those of colors.
// The type does not determine it, since many LAS files hold 8-bit values in u16.
static double infer_color_range(const ch_save_state *state) {
  if (has_color_dtype(state, CUHASH_U8)) return UINT8_MAX;
  double max = 0;
  bool has_floats = false;
  for (int i = 0; i < 3; i++) {
    const ch_saved_array *array = state->arrays + state->color_indices[i];
    if (array->has_nan || array->statistics->min < 0) return 0;
    max = fmax(max, array->statistics->max);
    has_floats |= ch_is_float(array->values.dtype);
  }
  return has_floats && max <= 1 ? 1
         : max <= UINT8_MAX     ? UINT8_MAX
         : max <= UINT16_MAX    ? UINT16_MAX
                                : 0;
}

void ch_choose_color_conversion(ch_call *call, ch_save_state *state, cuhash_dtype stored_dtype) {
  int *indices = state->color_indices;
  if (!indices[0]) return;
  if (!has_color_dtype(state, stored_dtype)) {
    double range = infer_color_range(state);
    double stored_range = stored_dtype == CUHASH_U8 ? UINT8_MAX : UINT16_MAX;
    if (range == 0) {
      memset(indices, 0, sizeof state->color_indices);
      return;
    }
    for (int i = 0; i < 3; i++) {
      ch_saved_array *array = state->arrays + indices[i];
      // The high byte inverts both usual expansions to 16 bits, by 256 and by 257.
      array->color_factor = range > stored_range ? 1.0 / 256 : stored_range / range;
      array->color_bias = range > stored_range ? 0 : 0.5;
      array->stored_dtype = stored_dtype;
    }
  }
  rename_triple(call, state, indices, color_spellings[0]);
}

cuhash_array ch_convert_color(ch_call *call, const ch_saved_array *array,
                              const cuhash_array *rows) {
  cuhash_array input = ch_prepare_host_operand(call, rows, "array");
  cuhash_array output =
      ch_allocate_host_temporary(call, ch_replace_dtype(*rows, array->stored_dtype));
  ch_elements values = ch_get_elements(&input);
  for (int64_t i = 0; output.data && i < output.shape[0]; i++) {
    int value = (int)(ch_get_element_f64(values, i) * array->color_factor + array->color_bias);
    if (output.dtype == CUHASH_U8) {
      ((uint8_t *)output.data)[i] = (uint8_t)value;
    } else {
      ((uint16_t *)output.data)[i] = (uint16_t)value;
    }
  }
  return output;
}

// ---- PLY and PCD

static void apply_f32_columns(ch_save_state *state) {
  for (int i = 0; i < state->header.f32_column_count; i++) {
    const char *name = state->header.f32_columns[i].name;
    if (!name) continue;
    const ch_name_entry *entry = ch_find_name(&state->field_names, name, CH_MATCH_EXACT);
    if (!entry && strcmp(name, "x") != 0) continue;
    ch_saved_array *array = state->arrays + (entry ? entry->index : 0);
    if (array->stored_dtype == CUHASH_F64) array->stored_dtype = CUHASH_F32;
  }
}

bool ch_plan_point_cloud(ch_call *call, ch_save_state *state, const char *const normal_names[3]) {
  if (!ch_check_tabular_shapes(call, state, true)) return false;
  apply_f32_columns(state);
  for (ch_saved_array *array = state->arrays; array < state->arrays + state->array_count; array++) {
    array->stored_dtype = ch_get_portable_dtype(array->stored_dtype);
    char *cursor = array->name;
    for (; *cursor >= ' ' && *cursor <= '~'; cursor++) {
      if (*cursor == ' ') *cursor = '_';
    }
    ch_require(call, !*cursor, "fields: a .%s file needs names of printable ASCII, got '%s'",
               state->format, ch_format_excerpt(ch_make_span(array->input_name)).text);
  }
  int *indices = state->normal_indices;
  (void)(find_triple(state, normal_names, indices) ||
         find_triple(state, normal_spellings[0], indices) ||
         find_triple(state, normal_spellings[1], indices));
  rename_triple(call, state, indices, normal_names);
  ch_find_colors(state, CUHASH_U8);
  state->needs_row_count = true;
  return ch_is_ok(call);
}
