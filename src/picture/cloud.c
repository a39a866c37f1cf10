// Samples the points, and excludes outliers by the sample's quantiles.
#include "src/picture/picture.h"

enum { MAX_SAMPLE_COUNT = 65536, MIN_MARGIN_CELLS = 32 };

// Far enough below DBL_MAX that no later stage overflows.
static constexpr double max_coordinate = 1e100;

double ch_select_quantile(double *values, int64_t count, double fraction) {
  int64_t rank = ch_min((int64_t)(fraction * (double)count), count - 1);
  for (int64_t low = 0, high = count - 1; low < high;) {
    double pivot = values[rank];
    int64_t left = low, right = high;
    while (left <= right) {
      while (values[left] < pivot) left++;
      while (values[right] > pivot) right--;
      if (left > right) break;
      double swapped = values[left];
      values[left++] = values[right];
      values[right--] = swapped;
    }
    if (right < rank) low = left;
    if (left > rank) high = right;
  }
  return values[rank];
}

// Each stratum's start is jittered to avoid aliasing with scan lines.
void ch_sample_cloud(ch_cloud *cloud) {
  int64_t stratum_size = ch_max(1, ch_ceil_div(cloud->row_count, MAX_SAMPLE_COUNT));
  double point[3];
  cloud->sample_count = 0;
  for (int64_t first = 0; first < cloud->row_count; first += stratum_size) {
    int64_t length = ch_min(stratum_size, cloud->row_count - first);
    int64_t start =
        ch_scale_to_range((uint32_t)(first / stratum_size) * 0x9E3779B9U, (uint32_t)length);
    for (int64_t i = 0; i < length; i++) {
      int64_t row = first + (start + i) % length;
      if (!ch_load_visible_point(cloud, row, point)) continue;
      cloud->sample[cloud->sample_count++] = (int32_t)row;
      break;
    }
  }
}

// Clips to the box of the 1st to 99th percentiles, expanded by a third of its longest side, and for
// voxels by at least MIN_MARGIN_CELLS.
static void clip_outliers(ch_cloud *cloud, double *values) {
  double low[3] = {}, high[3] = {}, size = 0;
  for (int axis = 0; axis < cloud->dims; axis++) {
    for (int64_t i = 0; i < cloud->sample_count; i++) {
      values[i] =
          ch_get_element_f64(cloud->elements, (int64_t)cloud->sample[i] * cloud->dims + axis);
    }
    low[axis] = ch_select_quantile(values, cloud->sample_count, 0.01);
    high[axis] = ch_select_quantile(values, cloud->sample_count, 0.99);
    size = fmax(size, high[axis] - low[axis]);
  }
  double margin = fmax(size / 3, cloud->is_voxels ? MIN_MARGIN_CELLS : 0);
  for (int axis = 0; size > 0 && axis < 3; axis++) {
    cloud->clip_min[axis] = low[axis] - margin;
    cloud->clip_max[axis] = high[axis] + margin;
  }
  ch_sample_cloud(cloud);
}

ch_cloud ch_create_cloud(ch_call *call, const cuhash_array *points) {
  cuhash_array input = ch_prepare_host_operand(call, points, "points");
  int64_t row_count = input.shape[0], dims = input.rank == 2 ? input.shape[1] : 1;
  ch_require(call, (input.rank == 1 || input.rank == 2) && input.dtype != CUHASH_BOOL,
             "points: N x D numbers expected, got %s", cuhash_describe(&input).text);
  ch_require(call, dims <= 3 && (dims || !row_count),
             "points: 1 to 3 columns expected, got %" PRId64 "; select the columns to draw", dims);
  ch_require(call, row_count <= CUHASH_MAX_ROWS, "points: at most %d rows expected, got %" PRId64,
             CUHASH_MAX_ROWS, row_count);
  int32_t *sample = ch_allocate_host_scratch(call, MAX_SAMPLE_COUNT, sizeof *sample);
  double *values = ch_allocate_host_scratch(call, MAX_SAMPLE_COUNT, sizeof *values);
  if (!ch_is_ok(call)) return (ch_cloud){};
  ch_cloud cloud = {ch_get_elements(&input),
                    row_count,
                    (int)ch_max(dims, 1),
                    !ch_is_float(input.dtype),
                    {-max_coordinate, -max_coordinate, -max_coordinate},
                    {max_coordinate, max_coordinate, max_coordinate},
                    sample};
  ch_sample_cloud(&cloud);
  if (cloud.sample_count) clip_outliers(&cloud, values);
  return cloud;
}
