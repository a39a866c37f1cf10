// Writes a picture with libpng, which allocates from the call's scratch memory.
#include <png.h>

#include "src/picture/picture.h"
#include "src/support/writer.h"

enum { DEFAULT_WIDTH = 1200 };

typedef struct png_encoder {
  ch_call *call;
  ch_writer *writer;
} png_encoder;

static png_voidp allocate_scratch(png_structp png, png_alloc_size_t bytes) {
  return ch_allocate_host_scratch(((png_encoder *)png_get_mem_ptr(png))->call, 1, bytes);
}

static void skip_free(png_structp, png_voidp) {}
static void ignore_warning(png_structp, png_const_charp) {}
static void skip_flush(png_structp) {}

static void handle_error(png_structp png, png_const_charp text) {
  const png_encoder *encoder = png_get_error_ptr(png);
  ch_fail(encoder->call, CUHASH_IO, "%.700s: libpng: %.200s", encoder->writer->path, text);
  png_longjmp(png, 1);
}

static void append_bytes(png_structp png, png_bytep bytes, size_t size) {
  const png_encoder *encoder = png_get_io_ptr(png);
  if (!ch_writer_append(encoder->call, encoder->writer, bytes, size)) png_longjmp(png, 1);
}

static void write_scanlines(png_structp png, png_infop info, const ch_picture *picture,
                            uint8_t *scanline) {
  static const int background[3] = {22, 26, 34};
  png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height, 8,
               PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_set_compression_level(png, 3);
  png_write_info(png, info);
  const ch_pixel *pixel = picture->pixels;
  for (int y = 0; y < picture->height; y++) {
    for (int x = 0; x < picture->width; x++, pixel++) {
      for (int k = 0; k < 3; k++) {
        scanline[3 * x + k] =
            (uint8_t)((pixel->channels[k] * pixel->alpha + background[k] * (255 - pixel->alpha)) /
                      255);
      }
    }
    png_write_row(png, scanline);
  }
  png_write_end(png, info);
}

static void encode_picture(png_encoder *encoder, const ch_picture *picture) {
  uint8_t *scanline = ch_allocate_host_scratch(encoder->call, picture->width, 3);
  png_structp png = png_create_write_struct_2(PNG_LIBPNG_VER_STRING, encoder, handle_error,
                                              ignore_warning, encoder, allocate_scratch, skip_free);
  png_infop info = png_create_info_struct(png);
  if (!info) {
    ch_fail(encoder->call, CUHASH_IO, "%.700s: libpng failed to initialize", encoder->writer->path);
    return;
  }
  png_set_write_fn(png, encoder, append_bytes, skip_flush);
  if (setjmp(png_jmpbuf(png)) == 0) write_scanlines(png, info, picture, scanline);
}

cuhash_status cuhash_render(cuhash_context *context, const cuhash_array *points, const char *path,
                            const cuhash_picture_options *options, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_picture_options resolved = options ? *options : (cuhash_picture_options){};
  if (!resolved.width) resolved.width = DEFAULT_WIDTH;
  if (!resolved.height) resolved.height = resolved.width;
  ch_require(&call,
             ch_min(resolved.width, resolved.height) > 0 &&
                 ch_max(resolved.width, resolved.height) <= CUHASH_MAX_PICTURE,
             "width and height: 1 to %d expected, got %d and %d", CUHASH_MAX_PICTURE,
             resolved.width, resolved.height);
  int legend_height = ch_get_legend_height(resolved.width, resolved.height);
  ch_picture picture = ch_render_picture(&call, points, &resolved, legend_height);
  if (picture.has_legend) ch_append_legend(&call, &picture, legend_height);
  png_encoder encoder = {&call, ch_allocate_host_scratch(&call, 1, sizeof(ch_writer))};
  if (encoder.writer && ch_writer_open(&call, path, encoder.writer)) {
    encode_picture(&encoder, &picture);
    ch_writer_commit(&call, encoder.writer);
  }
  return ch_end_call(&call);
}
