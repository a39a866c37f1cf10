// The renderer's stages: clip the cloud, fit the camera, fill a depth buffer, and shade. All run on
// the host in scratch memory, and give the same pixels for any thread count.
#ifndef CUHASH_SRC_PICTURE_PICTURE_H
#define CUHASH_SRC_PICTURE_PICTURE_H

#include "src/array/array.h"

// ---- The cloud

typedef struct ch_cloud {
  ch_elements elements;
  int64_t row_count;
  int dims;
  bool is_voxels;
  double clip_min[3], clip_max[3];  // the clip box
  int32_t *sample;                  // a stratified sample of the visible rows
  int64_t sample_count;
} ch_cloud;

// Loads point `row`, with 0 for missing axes. Returns whether it is inside the clip box.
CH_INLINE bool ch_load_visible_point(const ch_cloud *cloud, int64_t row, double point[3]) {
  bool is_visible = true;
  for (int axis = 0; axis < 3; axis++) {
    point[axis] =
        axis < cloud->dims ? ch_get_element_f64(cloud->elements, row * cloud->dims + axis) : 0;
    is_visible &= (point[axis] >= cloud->clip_min[axis]) & (point[axis] <= cloud->clip_max[axis]);
  }
  return is_visible;
}

// The clip box excludes non-finite points and outliers.
ch_cloud ch_create_cloud(ch_call *call, const cuhash_array *points);

// Refills `sample` with one visible row per stratum.
void ch_sample_cloud(ch_cloud *cloud);

// If the cloud is an interior, lowers the clip box to exclude the ceiling.
void ch_clip_ceiling(ch_cloud *cloud);

// Returns the `fraction` quantile by quickselect. Reorders `values`, which must contain no NaN.
double ch_select_quantile(double *values, int64_t count, double fraction);

// ---- The camera

enum { CH_SCREEN_X, CH_SCREEN_Y, CH_SCREEN_Z };

// Projects to subpixels, `supersampling` per pixel along each axis. Depth has the same unit.
typedef struct ch_camera {
  double axes[3][3];  // the screen axes: right, down and away from the camera
  double origin[3];   // a point of the cloud, so that large coordinates keep their precision
  double scale, offsets[3], depth;
  int width, height;  // in pixels
  int supersampling;
  bool is_oblique;
} ch_camera;

CH_INLINE void ch_project_point(const ch_camera *camera, const double point[3],
                                double projected[3]) {
  for (int i = 0; i < 3; i++) {
    double dot_product = 0;
    for (int axis = 0; axis < 3; axis++) {
      dot_product += camera->axes[i][axis] * (point[axis] - camera->origin[axis]);
    }
    projected[i] = dot_product * camera->scale + camera->offsets[i];
  }
}

// Fits the cloud into `width` and at most `height` pixels.
ch_camera ch_fit_camera(const ch_cloud *cloud, cuhash_view view, int width, int height,
                        int supersampling);

// ---- The depth buffer

// A fragment has the bits of a float depth in its upper half, the lowest three replaced by the
// surface flags, and the row in its lower half. The minimum is therefore the nearest fragment, and
// the lowest row among equal depths.
#define CH_EMPTY_FRAGMENT UINT64_MAX
enum { CH_FACE_MASK = 3, CH_NO_FACE = 3, CH_CUBE_EDGE = 4 };  // a face is identified by its axis

typedef struct ch_depth_buffer {
  uint64_t *fragments;
  int64_t width, height;
  double radius;  // of a splat, in subpixels
} ch_depth_buffer;

CH_INLINE uint64_t ch_pack_fragment(float depth, uint32_t surface, uint32_t row) {
  uint32_t bits = 0;
  memcpy(&bits, &depth, sizeof bits);
  return (uint64_t)((bits & ~7U) | surface) << 32 | row;
}

CH_INLINE float ch_get_fragment_depth(uint64_t fragment) {
  uint32_t bits = (uint32_t)(fragment >> 32);
  float depth = 0;
  memcpy(&depth, &bits, sizeof depth);
  return depth;
}

ch_depth_buffer ch_draw_cloud(ch_call *call, const ch_cloud *cloud, const ch_camera *camera);

// ---- Colour

// sRGB, from 0 to 1.
typedef struct ch_color {
  float channels[3];
} ch_color;

typedef enum ch_color_mode { CH_BY_VALUE, CH_BY_LABEL, CH_BY_CHANNELS } ch_color_mode;

// A row's first value is element `row * stride + offset`.
typedef struct ch_color_mapper {
  ch_color_mode mode;
  ch_elements elements;
  int64_t stride, offset;
  double min, max;              // of the ramp, or of a channel
  bool has_range;               // the ramp was fitted to at least one finite value
  bool clamps_min, clamps_max;  // the sample has values beyond that end of the ramp
} ch_color_mapper;

ch_color_mapper ch_create_color_mapper(ch_call *call, const ch_cloud *cloud,
                                       const cuhash_picture_options *options);
ch_color ch_get_row_color(const ch_color_mapper *mapper, int64_t row);

// The colour of the value that lies `fraction` of the way from the mapper's min to its max.
ch_color ch_get_ramp_color(const ch_color_mapper *mapper, double fraction);

// ---- The picture

// `alpha` is the pixel's coverage. `channels` are not premultiplied.
typedef struct ch_pixel {
  uint8_t channels[3], alpha;
} ch_pixel;

typedef struct ch_picture {
  ch_pixel *pixels;
  int width, height;
  bool has_legend;  // which is not among the pixels until ch_append_legend
  ch_color_mapper mapper;
} ch_picture;

ch_picture ch_shade_picture(ch_call *call, const ch_depth_buffer *depth_buffer,
                            const ch_camera *camera, const ch_color_mapper *mapper);

// Runs all stages. options->width and options->height must be set, in pixels. If the picture has a
// legend, `legend_height` of that height is left for it; 0 means that none fits.
ch_picture ch_render_picture(ch_call *call, const cuhash_array *points,
                             const cuhash_picture_options *options, int legend_height);

// ---- The legend

// The values at the two ends of the ramp, in ASCII. '<' and '>' stand for the signs "less than or
// equal" and "greater than or equal".
typedef struct ch_legend_labels {
  char min[32], max[32];
} ch_legend_labels;

ch_legend_labels ch_format_legend_labels(const ch_color_mapper *mapper);

// In pixels, or 0 if a picture of this size is too small for a legend.
int ch_get_legend_height(int width, int max_height);

// Adds `legend_height` lines below the picture, with the ramp between its labels.
void ch_append_legend(ch_call *call, ch_picture *picture, int legend_height);

#endif
