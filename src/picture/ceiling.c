// Detects an interior and clips its ceiling. Heights are compared by occupied area rather than by
// point count, because a scan is denser near the scanner.
#include "src/picture/picture.h"

enum { GRID_SIZE = 24, LAYER_COUNT = 32 };

typedef struct occupancy_grid {
  uint32_t layers[GRID_SIZE * GRID_SIZE];  // for each xy cell, a bitmask of the occupied layers
  double min_z, layer_height;
} occupancy_grid;

static occupancy_grid build_occupancy_grid(const ch_cloud *cloud) {
  static const int grid_shape[3] = {GRID_SIZE, GRID_SIZE, LAYER_COUNT};
  double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  double point[3];
  for (int64_t i = 0; i < cloud->sample_count; i++) {
    ch_load_visible_point(cloud, cloud->sample[i], point);
    for (int axis = 0; axis < 3; axis++) {
      low[axis] = fmin(low[axis], point[axis]);
      high[axis] = fmax(high[axis], point[axis]);
    }
  }
  occupancy_grid grid = {.min_z = low[2], .layer_height = (high[2] - low[2]) / LAYER_COUNT};
  for (int64_t i = 0; i < cloud->sample_count; i++) {
    ch_load_visible_point(cloud, cloud->sample[i], point);
    int cell[3];
    for (int axis = 0; axis < 3; axis++) {
      double fraction =
          high[axis] > low[axis] ? (point[axis] - low[axis]) / (high[axis] - low[axis]) : 0;
      cell[axis] = (int)fmin(fraction * grid_shape[axis], grid_shape[axis] - 1);
    }
    grid.layers[cell[0] * GRID_SIZE + cell[1]] |= 1U << cell[2];
  }
  return grid;
}

// Counts the xy cells that are occupied in both `first_mask` and `second_mask`.
static int count_occupied_cells(const occupancy_grid *grid, uint32_t first_mask,
                                uint32_t second_mask) {
  int area = 0;
  for (int i = 0; i < GRID_SIZE * GRID_SIZE; i++)
    area += grid->layers[i] & first_mask && grid->layers[i] & second_mask;
  return area;
}

static uint32_t get_slab_mask(int layer) { return (uint32_t)(7ULL << layer >> 1); }

static int find_largest_slab(const occupancy_grid *grid, int first, int end) {
  int largest = first;
  for (int layer = first; layer < end; layer++) {
    if (count_occupied_cells(grid, get_slab_mask(layer), ~0U) >
        count_occupied_cells(grid, get_slab_mask(largest), ~0U))
      largest = layer;
  }
  return largest;
}

// The cloud is an interior if a horizontal ceiling covers much of a horizontal floor, and the
// layers between them contain walls but are mostly empty.
void ch_clip_ceiling(ch_cloud *cloud) {
  occupancy_grid grid = build_occupancy_grid(cloud);
  int floor = find_largest_slab(&grid, 0, LAYER_COUNT / 2),
      ceiling = find_largest_slab(&grid, LAYER_COUNT / 2, LAYER_COUNT);
  int footprint_area = count_occupied_cells(&grid, ~0U, ~0U),
      ceiling_area = count_occupied_cells(&grid, get_slab_mask(ceiling), ~0U);
  int overlap_area = count_occupied_cells(&grid, get_slab_mask(ceiling), get_slab_mask(floor));
  int wall_area = count_occupied_cells(&grid, get_slab_mask((floor + 2 * ceiling) / 3), ~0U);
  if (ceiling - floor < LAYER_COUNT / 4 || 4 * overlap_area < footprint_area ||
      20 * wall_area < ceiling_area || 4 * wall_area > 3 * ceiling_area) {
    return;
  }
  cloud->clip_max[2] = grid.min_z + grid.layer_height * (floor + 0.7 * (ceiling - floor));
  ch_sample_cloud(cloud);
}
