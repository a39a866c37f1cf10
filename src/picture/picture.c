// Runs the renderer's stages.
#include "src/picture/picture.h"

// Smaller pictures get more supersampling, since each pixel covers more of the cloud.
static int choose_supersampling(int64_t pixel_count) {
  return pixel_count <= 65536 ? 4 : pixel_count <= 4194304 ? 2 : 1;
}

ch_picture ch_render_picture(ch_call *call, const cuhash_array *points,
                             const cuhash_picture_options *options, int legend_height) {
  cuhash_view view = options->view;
  ch_require(call, (unsigned)view <= CUHASH_SIDE, "view: %d is not a view", (int)view);
  ch_cloud cloud = ch_create_cloud(call, points);
  if (!ch_is_ok(call)) return (ch_picture){};
  if (view == CUHASH_DEFAULT_VIEW) view = cloud.dims == 3 ? CUHASH_ISO : CUHASH_TOP;
  if (!options->keeps_ceiling && (view == CUHASH_ISO || view == CUHASH_TOP))
    ch_clip_ceiling(&cloud);
  ch_color_mapper mapper = ch_create_color_mapper(call, &cloud, options);
  if (!ch_is_ok(call)) return (ch_picture){};
  bool has_legend = legend_height && mapper.has_range && !options->omits_legend;
  int height = options->height - (has_legend ? legend_height : 0);
  ch_camera camera = ch_fit_camera(&cloud, view, options->width, height,
                                   choose_supersampling((int64_t)options->width * options->height));
  ch_depth_buffer depth_buffer = ch_draw_cloud(call, &cloud, &camera);
  ch_picture picture = ch_shade_picture(call, &depth_buffer, &camera, &mapper);
  picture.has_legend = has_legend && ch_is_ok(call);
  picture.mapper = mapper;
  return picture;
}
