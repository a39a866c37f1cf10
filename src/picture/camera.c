// Sets up an orthographic camera.
#include "src/picture/picture.h"

// The fraction of the picture's width and height that the cloud may occupy.
static constexpr double fill_fraction = 0.94;

static void set_orientation(ch_camera *camera, cuhash_view view) {
  // Sine and cosine of the azimuth, then of the elevation. The oblique view avoids 45 degrees, at
  // which the rows of a grid would occlude each other.
  static const double angles[][4] = {[CUHASH_ISO] = {0.6, 0.8, 0.6, 0.8},
                                     [CUHASH_TOP] = {0, 1, 1, 0},
                                     [CUHASH_FRONT] = {0, 1, 0, 1},
                                     [CUHASH_SIDE] = {1, 0, 0, 1}};
  double sin_azimuth = angles[view][0], cos_azimuth = angles[view][1];
  double sin_elevation = angles[view][2], cos_elevation = angles[view][3];
  const double axes[3][3] = {
      {cos_azimuth, sin_azimuth, 0},
      {sin_azimuth * sin_elevation, -cos_azimuth * sin_elevation, -cos_elevation},
      {-sin_azimuth * cos_elevation, cos_azimuth * cos_elevation, -sin_elevation}};
  memcpy(camera->axes, axes, sizeof axes);
  camera->is_oblique = view == CUHASH_ISO;
}

// Computes the projected bounding box. camera->scale must still be 1.
static void compute_projected_bounds(const ch_camera *camera, const ch_cloud *cloud, double low[3],
                                     double size[3]) {
  double high[3] = {}, point[3], projected[3];
  for (int64_t row = 0; row < cloud->row_count; row++) {
    if (!ch_load_visible_point(cloud, row, point)) continue;
    ch_project_point(camera, point, projected);
    for (int i = 0; i < 3; i++) {
      low[i] = projected[i] < low[i] ? projected[i] : low[i];
      high[i] = projected[i] > high[i] ? projected[i] : high[i];
    }
  }
  for (int i = 0; i < 3; i++) {
    const double *axis = camera->axes[i];
    double cube_extent = cloud->is_voxels ? fabs(axis[0]) + fabs(axis[1]) + fabs(axis[2]) : 0;
    size[i] = high[i] - low[i] + cube_extent;
    low[i] -= cube_extent / 2;
  }
}

ch_camera ch_fit_camera(const ch_cloud *cloud, cuhash_view view, int width, int height,
                        int supersampling) {
  ch_camera camera = {.scale = 1, .width = width, .supersampling = supersampling};
  set_orientation(&camera, view);
  if (cloud->sample_count) ch_load_visible_point(cloud, cloud->sample[0], camera.origin);
  double low[3] = {}, size[3];
  compute_projected_bounds(&camera, cloud, low, size);
  // World units per pixel, bounded below so that it is nonzero and depths do not overflow.
  double pixel_size = fmax(size[CH_SCREEN_X] / width, size[CH_SCREEN_Y] / height) / fill_fraction;
  pixel_size = fmax(pixel_size, fmax(size[CH_SCREEN_Z] * 1e-12, 1e-100));
  double required_height =
      ceil(size[CH_SCREEN_Y] / pixel_size + (1 - fill_fraction) * fmin(width, height));
  camera.height = (int)fmin(height, fmax(required_height, ceil(width / 4.0)));
  camera.scale = supersampling / pixel_size;
  camera.depth = size[CH_SCREEN_Z] * camera.scale;
  const double viewport[3] = {width * supersampling, camera.height * supersampling,
                              camera.depth + 2};
  for (int i = 0; i < 3; i++) {
    camera.offsets[i] = viewport[i] / 2 - (low[i] + size[i] / 2) * camera.scale;
  }
  return camera;
}
