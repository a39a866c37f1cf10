// Resolves fragments to pixels. Points have no normals, so lighting uses the neighbouring depths:
// their gradient for diffuse light, and nearer ones on opposite sides for ambient occlusion.
#include "kernels/runtime/parallel.h"
#include "src/picture/picture.h"

enum {
  LINES_PER_TASK = 8,
  PIXELS_PER_THREAD = 16384,
  SPAN_SIZE = 16,
  SLOPE_TAP_COUNT = 8,
  OCCLUSION_TAP_COUNT = 48
};

// The depth of an empty pixel: greater than any other, and its square is finite.
static constexpr float background_depth = 1e18F;

// A tap reads the depths at an offset and at its opposite.
typedef struct tap {
  int x, y;
  float length;
} tap;

typedef struct shade_job {
  const ch_depth_buffer *depth_buffer;
  const ch_camera *camera;
  const ch_color_mapper *mapper;
  ch_picture picture;
  float *depths;  // per-pixel min, in pixels, padded by the longest tap
  int64_t stride;
  tap slope_taps[SLOPE_TAP_COUNT], occlusion_taps[OCCLUSION_TAP_COUNT];
} shade_job;

// Generates a spiral in steps of half the golden angle, so the taps and their opposites are
// uniform.
static void generate_taps(tap *taps, int count, double min_length, double max_length) {
  for (int i = 0; i < count; i++) {
    double length = min_length * pow(max_length / min_length, (double)i / (count - 1));
    double angle = i * 1.199981614864;
    taps[i] = (tap){(int)lround(length * cos(angle)), (int)lround(length * sin(angle))};
    taps[i].length = hypotf((float)taps[i].x, (float)taps[i].y);
  }
}

static const uint64_t *get_pixel_fragments(const shade_job *job, int64_t x, int64_t y, int line) {
  int supersampling = job->camera->supersampling;
  return job->depth_buffer->fragments + (y * supersampling + line) * job->depth_buffer->width +
         x * supersampling;
}

static void resolve_depths(const void *argument, int64_t begin, int64_t end, int) {
  const shade_job *job = argument;
  int supersampling = job->camera->supersampling;
  for (int64_t y = begin; y < end; y++) {
    for (int64_t x = 0; x < job->picture.width; x++) {
      uint64_t nearest = CH_EMPTY_FRAGMENT;
      for (int line = 0; line < supersampling; line++) {
        const uint64_t *fragments = get_pixel_fragments(job, x, y, line);
        for (int i = 0; i < supersampling; i++)
          nearest = fragments[i] < nearest ? fragments[i] : nearest;
      }
      if (nearest == CH_EMPTY_FRAGMENT) continue;
      job->depths[y * job->stride + x] = ch_get_fragment_depth(nearest) / (float)supersampling;
    }
  }
}

// Returns the sine of the surface's angle towards the camera, over `length` pixels.
CH_INLINE float compute_slope_sine(float depth, float neighbor_depth, float length) {
  float difference = depth - neighbor_depth;
  return difference / sqrtf(difference * difference + length * length);
}

// Opposite taps cancel on a plane of any slope. Longer taps have less weight.
static void add_occlusion(const shade_job *job, const float *depths, float *restrict occlusion) {
  for (int i = 0; i < OCCLUSION_TAP_COUNT; i++) {
    tap offset = job->occlusion_taps[i];
    int64_t step = offset.y * job->stride + offset.x;
    float weight = (1.7F - 1.4F * (float)(i * i) / (OCCLUSION_TAP_COUNT * OCCLUSION_TAP_COUNT)) /
                   OCCLUSION_TAP_COUNT;
    for (int x = 0; x < SPAN_SIZE; x++) {
      float concavity = compute_slope_sine(depths[x], depths[x + step], offset.length) +
                        compute_slope_sine(depths[x], depths[x - step], offset.length) - 0.1F;
      occlusion[x] += weight * (concavity > 0 ? concavity : 0);
    }
  }
}

// The light comes from the upper left.
static void add_diffuse(const shade_job *job, const float *depths, float *restrict diffuse) {
  for (int i = 0; i < SLOPE_TAP_COUNT; i++) {
    tap offset = job->slope_taps[i];
    int64_t step = offset.y * job->stride + offset.x;
    float weight =
        (0.17F * (float)offset.x + 0.25F * (float)offset.y) / offset.length / SLOPE_TAP_COUNT;
    for (int x = 0; x < SPAN_SIZE; x++) {
      diffuse[x] += weight * (compute_slope_sine(depths[x], depths[x + step], offset.length) -
                              compute_slope_sine(depths[x], depths[x - step], offset.length));
    }
  }
}

// A horizontal surface gets a factor near 1 in every view.
static float compute_surface_light(const shade_job *job, uint64_t fragment, float diffuse) {
  static const float face_factors[] = {0.66F, 0.84F, 1.06F};
  uint32_t surface = (uint32_t)(fragment >> 32), face = surface & CH_FACE_MASK;
  float light = !job->camera->is_oblique ? 0.98F + diffuse
                : face == CH_NO_FACE     ? 0.85F + diffuse
                                         : face_factors[face];
  return surface & CH_CUBE_EDGE ? 0.9F * light : light;
}

static ch_pixel shade_pixel(const shade_job *job, int64_t x, int64_t y, float diffuse,
                            float brightness) {
  int supersampling = job->camera->supersampling, covered_count = 0;
  float sums[3] = {};
  uint32_t row = UINT32_MAX;
  ch_color color = {};
  for (int line = 0; line < supersampling; line++) {
    const uint64_t *fragments = get_pixel_fragments(job, x, y, line);
    for (int i = 0; i < supersampling; i++) {
      if (fragments[i] == CH_EMPTY_FRAGMENT) continue;
      if (row != (uint32_t)fragments[i])
        color = ch_get_row_color(job->mapper, row = (uint32_t)fragments[i]);
      float light = compute_surface_light(job, fragments[i], diffuse);
      for (int k = 0; k < 3; k++) sums[k] += light * color.channels[k];
      covered_count++;
    }
  }
  ch_pixel pixel = {.alpha = (uint8_t)(255 * covered_count / (supersampling * supersampling))};
  for (int k = 0; covered_count && k < 3; k++) {
    pixel.channels[k] =
        (uint8_t)ch_min(255, (int)(255 * brightness * sums[k] / (float)covered_count));
  }
  return pixel;
}

// SPAN_SIZE is large enough to vectorise, and small enough to skip most of the background.
static void shade_span(const shade_job *job, int64_t first, int64_t y) {
  const ch_camera *camera = job->camera;
  const float *depths = job->depths + y * job->stride + first;
  float diffuse[SPAN_SIZE] = {}, occlusion[SPAN_SIZE] = {};
  bool has_fragments = false;
  for (int x = 0; x < SPAN_SIZE; x++) has_fragments |= depths[x] != background_depth;
  if (has_fragments) {
    add_diffuse(job, depths, diffuse);
    add_occlusion(job, depths, occlusion);
  }
  // The far side is a fifth darker, unless the cloud is nearly flat.
  float depth_falloff =
      0.2F / (float)(camera->depth / camera->supersampling + camera->width / 8.0 + 1);
  for (int x = 0; x < ch_min(SPAN_SIZE, camera->width - first); x++) {
    float brightness = (1.04F - depth_falloff * depths[x]) / (1 + occlusion[x]);
    job->picture.pixels[y * camera->width + first + x] =
        depths[x] == background_depth ? (ch_pixel){}
                                      : shade_pixel(job, first + x, y, diffuse[x], brightness);
  }
}

static void shade_lines(const void *argument, int64_t begin, int64_t end, int) {
  const shade_job *job = argument;
  for (int64_t y = begin; y < end; y++) {
    for (int64_t first = 0; first < job->picture.width; first += SPAN_SIZE)
      shade_span(job, first, y);
  }
}

ch_picture ch_shade_picture(ch_call *call, const ch_depth_buffer *depth_buffer,
                            const ch_camera *camera, const ch_color_mapper *mapper) {
  shade_job job = {depth_buffer, camera, mapper, {nullptr, camera->width, camera->height}};
  // Taps must extend beyond a point's own disc, which has constant depth.
  double min_tap_length =
      fmax(0.75, fmin(depth_buffer->radius / camera->supersampling, camera->width / 400.0));
  double max_tap_length = fmax(3 * min_tap_length, camera->width / 36.0);
  generate_taps(job.slope_taps, SLOPE_TAP_COUNT, 1.5 * min_tap_length, 3 * min_tap_length);
  generate_taps(job.occlusion_taps, OCCLUSION_TAP_COUNT, min_tap_length, max_tap_length);
  int64_t border = (int64_t)ceil(max_tap_length),
          pixel_count = (int64_t)camera->width * camera->height;
  job.stride = ch_ceil_div(camera->width, SPAN_SIZE) * SPAN_SIZE + 2 * border;
  int64_t padded_count = job.stride * (camera->height + 2 * border);
  float *depths = ch_allocate_host_scratch(call, padded_count, sizeof *depths);
  job.picture.pixels = ch_allocate_host_scratch(call, pixel_count, sizeof(ch_pixel));
  if (!ch_is_ok(call)) return (ch_picture){};
  for (int64_t i = 0; i < padded_count; i++) depths[i] = background_depth;
  job.depths = depths + border * job.stride + border;
  int thread_count = ch_choose_thread_count(call, pixel_count, PIXELS_PER_THREAD);
  ch_parallel_for(call, thread_count, camera->height, LINES_PER_TASK, resolve_depths, &job);
  ch_parallel_for(call, thread_count, camera->height, LINES_PER_TASK, shade_lines, &job);
  return job.picture;
}
