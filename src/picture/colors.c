// Maps each row to a colour.
#include "src/picture/picture.h"

static const ch_color missing_color = {{0.55F, 0.57F, 0.6F}};

// ---- Mapper selection

// Returns whether each value is at most 1 above all earlier ones, like component and group labels.
static bool is_label_sequence(const cuhash_array *color) {
  if (ch_is_float(color->dtype)) return false;
  int64_t next_label = 1;
  for (int64_t row = 0; row < ch_get_row_count(color); row++) {
    int64_t label = ch_get_element_i64(ch_get_elements(color), row);
    if (label > next_label || label < -1) return false;
    next_label += label == next_label;
  }
  return true;
}

// Fits the ramp to the 1st to 99th percentiles of the sample, or to its min and max if those
// percentiles are equal.
static void fit_ramp(ch_call *call, const ch_cloud *cloud, ch_color_mapper *mapper) {
  double *values = ch_allocate_host_scratch(call, cloud->sample_count, sizeof *values);
  int64_t count = 0;
  for (int64_t i = 0; values && i < cloud->sample_count; i++) {
    values[count] =
        ch_get_element_f64(mapper->elements, cloud->sample[i] * mapper->stride + mapper->offset);
    count += isfinite(values[count]) != 0;
  }
  if (!count) return;
  double min = ch_select_quantile(values, count, 0), max = ch_select_quantile(values, count, 1);
  mapper->min = ch_select_quantile(values, count, 0.01);
  mapper->max = ch_select_quantile(values, count, 0.99);
  if (mapper->min == mapper->max) {
    mapper->min = min;
    mapper->max = max;
  }
  mapper->has_range = true;
  mapper->clamps_min = min < mapper->min;
  mapper->clamps_max = max > mapper->max;
}

// Infers the channel maximum (1, 255 or 65,535) from the values, since files use any with any
// dtype. Filtered floats may exceed 1 slightly.
static double infer_channel_max(const cuhash_array *color) {
  double max_value = 0;
  for (int64_t i = 0; i < cuhash_elements(color); i++) {
    double value = ch_get_element_f64(ch_get_elements(color), i);
    max_value = value > max_value && isfinite(value) ? value : max_value;
  }
  return max_value < 2 ? 1 : max_value < UINT8_MAX + 1 ? UINT8_MAX : UINT16_MAX;
}

ch_color_mapper ch_create_color_mapper(ch_call *call, const ch_cloud *cloud,
                                       const cuhash_picture_options *options) {
  ch_color_mapper mapper = {CH_BY_VALUE, cloud->elements, cloud->dims, cloud->dims - 1};
  ch_require(call, (unsigned)options->palette <= CUHASH_LABELS, "palette: %d is not a palette",
             (int)options->palette);
  bool has_labels = options->palette == CUHASH_LABELS;
  if (options->color) {
    cuhash_array color = ch_prepare_host_operand(call, options->color, "color");
    int64_t width = ch_get_row_width(&color);
    if (!ch_require(call,
                    color.rank >= 1 && ch_get_row_count(&color) == cloud->row_count &&
                        (width == 1 || width == 3),
                    "color: 1 or 3 numbers for each of %" PRId64 " rows expected, got %s",
                    cloud->row_count, cuhash_describe(&color).text)) {
      return mapper;
    }
    mapper = (ch_color_mapper){CH_BY_VALUE, ch_get_elements(&color), width};
    if (width == 3)
      return (ch_color_mapper){CH_BY_CHANNELS, mapper.elements, 3,
                               .max = infer_channel_max(&color)};
    has_labels |= options->palette == CUHASH_DEFAULT_PALETTE && is_label_sequence(&color);
  }
  if (has_labels) {
    mapper.mode = CH_BY_LABEL;
  } else {
    fit_ramp(call, cloud, &mapper);
  }
  return mapper;
}

// ---- Colour lookup

// Returns 0 for NaN.
static float clamp_to_unit(double fraction) {
  return fraction > 0 ? (float)(fraction < 1 ? fraction : 1) : 0;
}

static ch_color interpolate_ramp(float fraction) {
  static const uint8_t stops[][3] = {{72, 98, 214},   {58, 160, 220}, {66, 202, 176},
                                     {146, 220, 110}, {250, 220, 88}, {252, 156, 70},
                                     {240, 88, 88}};
  enum { LAST_STOP = sizeof stops / sizeof *stops - 1 };
  int lower_stop = (int)ch_min((int)(fraction * LAST_STOP), LAST_STOP - 1);
  float weight = fraction * LAST_STOP - (float)lower_stop;
  ch_color color;
  for (int i = 0; i < 3; i++) {
    color.channels[i] =
        ((float)stops[lower_stop][i] * (1 - weight) + (float)stops[lower_stop + 1][i] * weight) /
        255;
  }
  return color;
}

// Golden-angle steps keep the hues distinct for any number of labels.
static ch_color get_label_color(double label) {
  double hue = 0.58 + (label - 1) * 0.381966011250105, saturation_phase = label * 0.29;
  float hue_sector = (float)(6 * (hue - floor(hue)));
  float saturation = 0.52F + 0.22F * (float)(saturation_phase - floor(saturation_phase));
  ch_color color;
  for (int i = 0; i < 3; i++) {
    float channel_sector = hue_sector + (float)(5 - 2 * i);
    if (channel_sector >= 6) channel_sector -= 6;
    float attenuation = clamp_to_unit(channel_sector < 2 ? channel_sector : 4 - channel_sector);
    color.channels[i] = 0.95F * (1 - saturation * attenuation);
  }
  return color;
}

ch_color ch_get_ramp_color(const ch_color_mapper *mapper, double fraction) {
  return interpolate_ramp(mapper->max > mapper->min ? clamp_to_unit(fraction) : 0.25F);
}

ch_color ch_get_row_color(const ch_color_mapper *mapper, int64_t row) {
  int64_t first = row * mapper->stride + mapper->offset;
  if (mapper->mode == CH_BY_CHANNELS) {
    ch_color color;
    for (int i = 0; i < 3; i++) {
      double channel = ch_get_element_f64(mapper->elements, first + i);
      if (isnan(channel)) return missing_color;
      color.channels[i] = clamp_to_unit(channel / mapper->max);
    }
    return color;
  }
  double value = ch_get_element_f64(mapper->elements, first);
  if (mapper->mode == CH_BY_LABEL)
    return isfinite(value) && value != 0 ? get_label_color(value) : missing_color;
  if (isnan(value)) return missing_color;
  return ch_get_ramp_color(mapper, (value - mapper->min) / (mapper->max - mapper->min));
}
