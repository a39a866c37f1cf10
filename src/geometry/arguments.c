// Checks the arguments of the ray operations.
#include "src/geometry/geometry.h"

// Rays have at least two axes, so an array of rank 1 is one vector.
static cuhash_array prepare_vectors(ch_call *call, const cuhash_array *input, const char *name) {
  cuhash_array vectors = ch_prepare_points(call, input, name);
  if (!ch_is_ok(call)) return vectors;
  if (input->rank == 1 && input->shape[0]) {
    vectors.shape[0] = 1;
    vectors.shape[1] = input->shape[0];
  }
  ch_require(call, vectors.shape[1] != 1 && vectors.shape[1] <= CH_MAX_RAY_DIMS,
             "%s: N x 2 or N x 3 numbers expected, got %s", name, cuhash_describe(input).text);
  return vectors.dtype == CUHASH_F32 ? vectors : ch_ensure_dtype(call, &vectors, CUHASH_F64, name);
}

ch_ray_arguments ch_prepare_rays(ch_call *call, const cuhash_array *origins,
                                 const cuhash_array *targets, const char *targets_name) {
  cuhash_array from = prepare_vectors(call, origins, "origins");
  cuhash_array to = prepare_vectors(call, targets, targets_name);
  int64_t dims = ch_max(from.shape[1], to.shape[1]);
  ch_require(call, !from.shape[1] || !to.shape[1] || from.shape[1] == to.shape[1],
             "%s: the origins have %" PRId64 " dimensions, but these have %" PRId64, targets_name,
             from.shape[1], to.shape[1]);
  if (!ch_require(call, from.shape[0] == 1 || from.shape[0] == to.shape[0],
                  "origins: one, or one for each of %" PRId64 " %s, expected, got %" PRId64,
                  to.shape[0], targets_name, from.shape[0])) {
    return (ch_ray_arguments){};
  }
  return (ch_ray_arguments){{ch_get_elements(&from), from.shape[0] == 1 ? 0 : dims},
                            {ch_get_elements(&to), dims},
                            to.shape[0],
                            (int)dims};
}

ch_ray_grid ch_make_ray_grid(cuhash_grid grid, int dims) {
  ch_ray_grid result = {.dims = dims};
  for (int axis = 0; axis < dims; axis++) {
    result.size[axis] = grid.size.count ? ch_get_axis_value(grid.size, axis) : 1;
    result.origin[axis] = ch_get_axis_value(grid.origin, axis);
  }
  return result;
}
