// Fills the depth buffer in two passes. Each row first writes only the subpixel at its centre. The
// rows that pass the depth test are then rasterized as cubes or discs, so the picture size bounds
// the cost of rasterization.
#include "kernels/runtime/parallel.h"
#include "src/picture/picture.h"

enum { ROWS_PER_TASK = 65536, LINES_PER_TASK = 16, TILE_SIZE = 32 };

typedef struct draw_job {
  const ch_cloud *cloud;
  const ch_camera *camera;
  ch_depth_buffer centres, depth_buffer;
  double cube_size;  // cube edge in subpixels; 0 for discs
} draw_job;

static ch_depth_buffer create_depth_buffer(ch_call *call, const ch_camera *camera) {
  ch_depth_buffer depth_buffer = {nullptr, camera->width * camera->supersampling,
                                  camera->height * camera->supersampling};
  depth_buffer.fragments = ch_allocate_host_scratch(call, depth_buffer.width * depth_buffer.height,
                                                    sizeof *depth_buffer.fragments);
  if (depth_buffer.fragments) {
    memset(depth_buffer.fragments, 0xff,
           (size_t)(depth_buffer.width * depth_buffer.height) * sizeof *depth_buffer.fragments);
  }
  return depth_buffer;
}

static int64_t clamp_coordinate(double coordinate, int64_t size) {
  return ch_max(0, ch_min((int64_t)coordinate, size - 1));
}

static void draw_centres(const void *argument, int64_t begin, int64_t end, int) {
  const draw_job *job = argument;
  const ch_cloud cloud = *job->cloud;
  const ch_camera camera = *job->camera;
  const ch_depth_buffer target = job->centres;
  for (int64_t row = begin; row < end; row++) {
    double point[3], projected[3];
    if (!ch_load_visible_point(&cloud, row, point)) continue;
    ch_project_point(&camera, point, projected);
    int64_t index = clamp_coordinate(projected[CH_SCREEN_Y], target.height) * target.width +
                    clamp_coordinate(projected[CH_SCREEN_X], target.width);
    ch_atomic_min(target.fragments + index,
                  ch_pack_fragment((float)fabs(projected[CH_SCREEN_Z]), CH_NO_FACE, (uint32_t)row));
  }
}

// Estimates the typical distance between centres, over the tiles that contain any.
static double estimate_spacing(ch_call *call, const ch_depth_buffer *centres) {
  int64_t tiles_per_row = ch_ceil_div(centres->width, TILE_SIZE);
  int64_t tile_count = tiles_per_row * ch_ceil_div(centres->height, TILE_SIZE), occupied_count = 0;
  double *counts = ch_allocate_host_scratch(call, tile_count, sizeof *counts);
  if (!counts) return 0;
  memset(counts, 0, (size_t)tile_count * sizeof *counts);
  for (int64_t y = 0; y < centres->height; y++) {
    for (int64_t x = 0; x < centres->width; x++) {
      if (centres->fragments[y * centres->width + x] != CH_EMPTY_FRAGMENT)
        counts[y / TILE_SIZE * tiles_per_row + x / TILE_SIZE]++;
    }
  }
  for (int64_t tile = 0; tile < tile_count; tile++) {
    if (counts[tile] > 0) counts[occupied_count++] = counts[tile];
  }
  return occupied_count ? TILE_SIZE / sqrt(ch_select_quantile(counts, occupied_count, 0.6)) : 0;
}

// Enlarges discs to cover `spacing`, up to a limit that preserves detail. Small cubes are enlarged
// too, except in axis-aligned views, where they already tile the picture.
static void choose_splat_size(draw_job *job, double spacing) {
  const ch_camera *camera = job->camera;
  double width = (double)job->depth_buffer.width, default_radius = 1 + width / 600;
  if (job->cloud->is_voxels && camera->scale >= 2) {
    job->cube_size =
        fmax(camera->scale, camera->is_oblique ? fmin(spacing, 1.5 * default_radius) : 0);
    job->depth_buffer.radius = job->cube_size * sqrt(3) / 2;
  } else {
    double sparse_radius = width / (120 + 5 * sqrt((double)job->cloud->sample_count));
    job->depth_buffer.radius = fmax(1, fmin(1.45 * spacing, fmax(default_radius, sparse_radius)));
  }
}

// Intersects the view ray of a subpixel with a cube whose centre is offset by (x, y) subpixels.
CH_INLINE uint64_t intersect_cube(const draw_job *job, double x, double y, double depth,
                                  uint32_t row) {
  const ch_camera *camera = job->camera;
  double half_size = job->cube_size / 2, entry = -INFINITY, exit = INFINITY, start[3];
  uint32_t surface = 0;
  for (uint32_t axis = 0; axis < 3; axis++) {
    double direction = camera->axes[CH_SCREEN_Z][axis];
    start[axis] = x * camera->axes[CH_SCREEN_X][axis] + y * camera->axes[CH_SCREEN_Y][axis];
    if (direction == 0) {
      if (fabs(start[axis]) > half_size) return CH_EMPTY_FRAGMENT;
      continue;
    }
    double middle = -start[axis] / direction, extent = half_size / fabs(direction);
    if (middle - extent > entry) surface = axis;
    entry = middle - extent > entry ? middle - extent : entry;
    exit = middle + extent < exit ? middle + extent : exit;
  }
  if (entry > exit) return CH_EMPTY_FRAGMENT;
  int near_face_count = 0;
  double edge_threshold = half_size - fmin(0.06 * camera->scale, 0.75 * camera->supersampling);
  for (int axis = 0; axis < 3; axis++) {
    near_face_count += fabs(start[axis] + entry * camera->axes[CH_SCREEN_Z][axis]) > edge_threshold;
  }
  if (near_face_count > 1 && camera->scale >= 5 * camera->supersampling) surface |= CH_CUBE_EDGE;
  return ch_pack_fragment((float)fabs(depth + entry), surface, row);
}

static void draw_splat(const draw_job *job, uint64_t centre) {
  const ch_depth_buffer *target = &job->depth_buffer;
  double point[3], projected[3], extent = target->radius;
  ch_load_visible_point(job->cloud, (uint32_t)centre, point);
  ch_project_point(job->camera, point, projected);
  uint64_t nearest = ch_pack_fragment((float)fmax(projected[CH_SCREEN_Z] - extent, 0), 0, 0);
  int64_t left = clamp_coordinate(projected[CH_SCREEN_X] - extent, target->width);
  int64_t right = clamp_coordinate(projected[CH_SCREEN_X] + extent, target->width);
  int64_t bottom = clamp_coordinate(projected[CH_SCREEN_Y] + extent, target->height);
  for (int64_t line = clamp_coordinate(projected[CH_SCREEN_Y] - extent, target->height);
       line <= bottom; line++) {
    for (int64_t column = left; column <= right; column++) {
      uint64_t *fragment = target->fragments + line * target->width + column;
      double x = (double)column + 0.5 - projected[CH_SCREEN_X],
             y = (double)line + 0.5 - projected[CH_SCREEN_Y];
      if (x * x + y * y > extent * extent || __atomic_load_n(fragment, __ATOMIC_RELAXED) < nearest)
        continue;
      ch_atomic_min(fragment, job->cube_size ? intersect_cube(job, x, y, projected[CH_SCREEN_Z],
                                                              (uint32_t)centre)
                                             : centre);
    }
  }
}

static void draw_splats(const void *argument, int64_t begin, int64_t end, int) {
  const draw_job *job = argument;
  for (int64_t index = begin * job->centres.width; index < end * job->centres.width; index++) {
    if (job->centres.fragments[index] != CH_EMPTY_FRAGMENT)
      draw_splat(job, job->centres.fragments[index]);
  }
}

ch_depth_buffer ch_draw_cloud(ch_call *call, const ch_cloud *cloud, const ch_camera *camera) {
  draw_job job = {cloud, camera, create_depth_buffer(call, camera),
                  create_depth_buffer(call, camera)};
  if (!ch_is_ok(call)) return job.depth_buffer;
  ch_parallel_for(call, ch_choose_thread_count(call, cloud->row_count, ROWS_PER_TASK),
                  cloud->row_count, ROWS_PER_TASK, draw_centres, &job);
  choose_splat_size(&job, estimate_spacing(call, &job.centres));
  if (!ch_is_ok(call)) return job.depth_buffer;
  ch_parallel_for(call, ch_choose_thread_count(call, job.depth_buffer.height, 8 * LINES_PER_TASK),
                  job.depth_buffer.height, LINES_PER_TASK, draw_splats, &job);
  return job.depth_buffer;
}
