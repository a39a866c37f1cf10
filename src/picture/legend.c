// Labels the colour ramp with its range of values, and draws both below a picture.
#include <stdio.h>

#include "src/picture/picture.h"

// In font pixels, each of which is a square of `scale` pixels.
enum { GLYPH_WIDTH = 5, GLYPH_HEIGHT = 7, GLYPH_ADVANCE = 6, LEGEND_HEIGHT = 15, TOP_MARGIN = 2 };
enum { MIN_PICTURE_WIDTH = 200, MIN_PICTURE_HEIGHT = 100, MAX_RAMP_WIDTH = 160 };

// ---- Labels

// `span` keeps three significant digits, so 5000100.2 to 5000103.7 stay distinct.
static void format_label(char *label, size_t size, const char *sign, double value, double span) {
  enum { MAX_DIGIT_COUNT = 15, CONSTANT_DIGIT_COUNT = 6 };
  double exponent = value == 0 ? 0 : floor(log10(fabs(value)));
  double digit_count = span > 0 ? 3 + exponent - floor(log10(span)) : CONSTANT_DIGIT_COUNT;
  if (exponent < MAX_DIGIT_COUNT) digit_count = fmax(digit_count, exponent + 1);
  char text[64];
  (void)snprintf(text, sizeof text, "%s%.*g", sign,
                 (int)fmin(fmax(digit_count, 2), MAX_DIGIT_COUNT), value + 0.0);
  // Any other bytes are the locale's decimal mark.
  size_t length = 0;
  for (const char *cursor = text; *cursor && length < size - 1; cursor++) {
    if (strchr("0123456789e+-<>", *cursor)) {
      label[length++] = *cursor;
    } else if (length && label[length - 1] != '.') {
      label[length++] = '.';
    }
  }
  label[length] = '\0';
}

ch_legend_labels ch_format_legend_labels(const ch_color_mapper *mapper) {
  ch_legend_labels labels;
  double span = mapper->max - mapper->min;
  format_label(labels.min, sizeof labels.min, mapper->clamps_min ? "<" : "", mapper->min, span);
  format_label(labels.max, sizeof labels.max, mapper->clamps_max ? ">" : "", mapper->max, span);
  return labels;
}

// ---- Pixels

typedef struct legend_canvas {
  ch_pixel *pixels;  // from the line at the top of the glyphs
  int width, scale;
} legend_canvas;

// A bitmask for each line of the glyph, with the leftmost pixel in the highest bit.
static const uint8_t *get_glyph(char character) {
  static const char characters[] = "0123456789.-+e<>";
  static const uint8_t glyphs[][GLYPH_HEIGHT] = {
      {14, 17, 17, 17, 17, 17, 14}, {4, 12, 4, 4, 4, 4, 14},    {14, 17, 1, 2, 4, 8, 31},
      {14, 17, 1, 6, 1, 17, 14},    {2, 6, 10, 18, 31, 2, 2},   {31, 16, 30, 1, 1, 17, 14},
      {6, 8, 16, 30, 17, 17, 14},   {31, 1, 2, 4, 8, 8, 8},     {14, 17, 17, 14, 17, 17, 14},
      {14, 17, 17, 15, 1, 2, 12},   {0, 0, 0, 0, 0, 12, 12},    {0, 0, 0, 14, 0, 0, 0},
      {0, 4, 4, 31, 4, 4, 0},       {0, 0, 14, 17, 31, 16, 14}, {3, 12, 16, 12, 3, 0, 31},
      {24, 6, 1, 6, 24, 0, 31}};
  return glyphs[strchr(characters, character) - characters];
}

static int get_label_width(const char *label, int scale) {
  return (int)strlen(label) * GLYPH_ADVANCE * scale;
}

static void draw_label(const legend_canvas *canvas, int left, const char *label) {
  static const ch_pixel text_pixel = {{214, 220, 230}, 255};
  for (int scale = canvas->scale; *label; label++, left += GLYPH_ADVANCE * scale) {
    const uint8_t *glyph = get_glyph(*label);
    for (int y = 0; y < GLYPH_HEIGHT * scale; y++) {
      for (int x = 0; x < GLYPH_WIDTH * scale; x++) {
        if (glyph[y / scale] >> (GLYPH_WIDTH - 1 - x / scale) & 1) {
          canvas->pixels[y * canvas->width + left + x] = text_pixel;
        }
      }
    }
  }
}

static void draw_ramp(const legend_canvas *canvas, int left, int width,
                      const ch_color_mapper *mapper) {
  for (int x = 0; x < width; x++) {
    ch_color color = ch_get_ramp_color(mapper, (double)x / (width - 1));
    ch_pixel pixel = {.alpha = 255};
    for (int k = 0; k < 3; k++) pixel.channels[k] = (uint8_t)lroundf(255 * color.channels[k]);
    for (int y = 0; y < GLYPH_HEIGHT * canvas->scale; y++) {
      canvas->pixels[y * canvas->width + left + x] = pixel;
    }
  }
}

int ch_get_legend_height(int width, int max_height) {
  if (width < MIN_PICTURE_WIDTH || max_height < MIN_PICTURE_HEIGHT) return 0;
  return LEGEND_HEIGHT * (int)ch_min(1 + width / 700, max_height / MIN_PICTURE_HEIGHT);
}

void ch_append_legend(ch_call *call, ch_picture *picture, int legend_height) {
  int width = picture->width, scale = legend_height / LEGEND_HEIGHT, gap = GLYPH_ADVANCE * scale;
  ch_legend_labels labels = ch_format_legend_labels(&picture->mapper);
  int min_label_width = get_label_width(labels.min, scale);
  int free_width = width - min_label_width - get_label_width(labels.max, scale) - 2 * gap;
  int ramp_width = (int)ch_min(free_width, (int64_t)MAX_RAMP_WIDTH * scale);
  if (ramp_width < 2) return;

  size_t old_count = (size_t)width * (size_t)picture->height;
  size_t added_count = (size_t)width * (size_t)legend_height;
  ch_pixel *pixels =
      ch_allocate_host_scratch(call, (int64_t)(old_count + added_count), sizeof *pixels);
  if (!pixels) return;
  memcpy(pixels, picture->pixels, old_count * sizeof *pixels);
  memset(pixels + old_count, 0, added_count * sizeof *pixels);
  picture->pixels = pixels;
  picture->height += legend_height;

  legend_canvas canvas = {pixels + old_count + (int64_t)width * TOP_MARGIN * scale, width, scale};
  int left = (free_width - ramp_width) / 2, ramp_left = left + min_label_width + gap;
  draw_label(&canvas, left, labels.min);
  draw_ramp(&canvas, ramp_left, ramp_width, &picture->mapper);
  draw_label(&canvas, ramp_left + ramp_width + gap, labels.max);
}
