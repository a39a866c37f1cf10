// What the ray operations share.
#ifndef CUHASH_SRC_GEOMETRY_GEOMETRY_H
#define CUHASH_SRC_GEOMETRY_GEOMETRY_H

#include "kernels/geometry/ray.h"
#include "src/voxels/voxels.h"

// Checked arguments, on the call's device.
typedef struct ch_ray_arguments {
  ch_ray_vectors origins, targets;  // `targets` are directions or ends
  int64_t count;
  int dims;  // 0 for no rays of any dimension
} ch_ray_arguments;

ch_ray_arguments ch_prepare_rays(ch_call *call, const cuhash_array *origins,
                                 const cuhash_array *targets, const char *targets_name);

// `grid` must be valid for `dims` axes. Without a size, cells have size 1.
ch_ray_grid ch_make_ray_grid(cuhash_grid grid, int dims);

// Makes the pyramid of a table with keys cover all of them. It then stays constant until the table
// is edited, so threads may share it.
void ch_update_pyramid(ch_call *call, cuhash_table *table);

#endif
