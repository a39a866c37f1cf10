// Formats a picture as ANSI text. Each character is two vertically adjacent pixels, and empty
// pixels keep the terminal's background.
#include <stdio.h>

#include "src/picture/picture.h"

enum {
  DEFAULT_COLUMN_COUNT = 80,
  DEFAULT_LINE_COUNT = 24,
  MAX_CELL_BYTES = 48,
  MIN_LEGEND_COLUMN_COUNT = 32,
  MIN_LEGEND_LINE_COUNT = 8,
  MAX_RAMP_LENGTH = 24,
  DEFAULT_COLOR = -1
};
enum { FOREGROUND = 38, BACKGROUND = 48 };

typedef struct ansi_writer {
  char *cursor;
  int32_t foreground, background;
} ansi_writer;

static int32_t get_pixel_color(const ch_picture *picture, int x, int y) {
  if (y >= picture->height) return DEFAULT_COLOR;
  ch_pixel pixel = picture->pixels[y * picture->width + x];
  return pixel.alpha ? pixel.channels[0] << 16 | pixel.channels[1] << 8 | pixel.channels[2]
                     : DEFAULT_COLOR;
}

static void set_color(ansi_writer *writer, int sgr_code, int32_t color) {
  int32_t *current = sgr_code == FOREGROUND ? &writer->foreground : &writer->background;
  if (*current == color) return;
  *current = color;
  writer->cursor += color == DEFAULT_COLOR
                        ? sprintf(writer->cursor, "\033[%dm", sgr_code + 1)
                        : sprintf(writer->cursor, "\033[%d;2;%d;%d;%dm", sgr_code, color >> 16,
                                  color >> 8 & 255, color & 255);
}

static void write_line(ansi_writer *writer, const ch_picture *picture, int y) {
  int end = picture->width;
  while (end > 0 && (get_pixel_color(picture, end - 1, y) &
                     get_pixel_color(picture, end - 1, y + 1)) == DEFAULT_COLOR)
    end--;
  for (int x = 0; x < end; x++) {
    int32_t upper = get_pixel_color(picture, x, y), lower = get_pixel_color(picture, x, y + 1);
    bool has_upper = upper != DEFAULT_COLOR, has_lower = lower != DEFAULT_COLOR;
    if (has_upper || has_lower) set_color(writer, FOREGROUND, has_upper ? upper : lower);
    set_color(writer, BACKGROUND, has_upper ? lower : DEFAULT_COLOR);
    writer->cursor = stpcpy(writer->cursor, has_upper ? "\u2580" : has_lower ? "\u2584" : " ");
  }
  *writer =
      (ansi_writer){stpcpy(writer->cursor, end ? "\033[0m\n" : "\n"), DEFAULT_COLOR, DEFAULT_COLOR};
}

static void write_label(ansi_writer *writer, const char *label) {
  const char *sign = *label == '<' ? "\u2264" : *label == '>' ? "\u2265" : "";
  writer->cursor = stpcpy(stpcpy(writer->cursor, sign), *sign ? label + 1 : label);
}

// Writes nothing if the ramp does not fit beside the labels.
static void write_legend(ansi_writer *writer, const ch_picture *picture) {
  ch_legend_labels labels = ch_format_legend_labels(&picture->mapper);
  int free_length = picture->width - (int)(strlen(labels.min) + strlen(labels.max)) - 2;
  int ramp_length = (int)ch_min(free_length, MAX_RAMP_LENGTH);
  if (ramp_length < 2) return;
  writer->cursor += sprintf(writer->cursor, "%*s", (free_length - ramp_length) / 2, "");
  write_label(writer, labels.min);
  *writer->cursor++ = ' ';
  for (int x = 0; x < ramp_length; x++) {
    ch_color color = ch_get_ramp_color(&picture->mapper, (double)x / (ramp_length - 1));
    int32_t packed = 0;
    for (int k = 0; k < 3; k++) packed = packed << 8 | (int32_t)lroundf(255 * color.channels[k]);
    set_color(writer, FOREGROUND, packed);
    writer->cursor = stpcpy(writer->cursor, "\u2584");
  }
  writer->cursor = stpcpy(writer->cursor, "\033[0m ");
  write_label(writer, labels.max);
  *writer->cursor++ = '\n';
}

cuhash_status cuhash_sketch(cuhash_context *context, const cuhash_array *points,
                            const cuhash_picture_options *options, cuhash_array *text,
                            cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_picture_options resolved = options ? *options : (cuhash_picture_options){};
  int column_count = resolved.width ? resolved.width : DEFAULT_COLUMN_COUNT;
  int line_count = resolved.height ? resolved.height : DEFAULT_LINE_COUNT;
  if (!ch_require(&call, text && !text->dtype, "text: a zero-initialized array expected") ||
      !ch_require(&call,
                  ch_min(column_count, line_count) > 0 &&
                      ch_max(column_count, line_count) <= CUHASH_MAX_SKETCH,
                  "width and height: 1 to %d expected, got %d and %d", CUHASH_MAX_SKETCH,
                  column_count, line_count)) {
    return ch_end_call(&call);
  }
  resolved.width = column_count;
  resolved.height = 2 * line_count;
  bool fits_legend = column_count >= MIN_LEGEND_COLUMN_COUNT && line_count >= MIN_LEGEND_LINE_COUNT;
  ch_picture picture = ch_render_picture(&call, points, &resolved, fits_legend ? 2 : 0);
  cuhash_array buffer = ch_allocate_host_temporary(
      &call,
      ch_make_vector_shape(CUHASH_U8, (int64_t)line_count * (column_count + 1) * MAX_CELL_BYTES));
  if (ch_is_ok(&call)) {
    ansi_writer writer = {buffer.data, DEFAULT_COLOR, DEFAULT_COLOR};
    for (int y = 0; y < picture.height; y += 2) write_line(&writer, &picture, y);
    if (picture.has_legend) write_legend(&writer, &picture);
    buffer.shape[0] = writer.cursor - (char *)buffer.data;
    *text = cuhash_retain(&buffer);
  }
  return ch_end_call(&call);
}
