// Points that a GPU's build quantizes in its first pass over them.
#ifndef CUHASH_KERNELS_TABLE_POINTS_H
#define CUHASH_KERNELS_TABLE_POINTS_H

#include "kernels/runtime/portable.h"

enum { CH_POINT_AXES = 3 };

// Replaces a coordinate that is not finite or whose cell is beyond int32. The build's bounding box
// then shows it, so it needs no counter of its own.
#define CH_INVALID_CELL INT32_MIN

typedef struct ch_point_source {
  const void *points;  // f32 or f64
  int32_t *cells;      // receives the keys
  bool is_f64;
  double size[CH_POINT_AXES], origin[CH_POINT_AXES];
} ch_point_source;

CH_INLINE double ch_quantize_value(double value, double origin, double size) {
  return floor((value - origin) / size);
}

CH_INLINE int32_t ch_get_point_cell(const ch_point_source *source, int axis, double value) {
  double cell = ch_quantize_value(value, source->origin[axis], source->size[axis]);
  return fabs(cell) <= INT32_MAX ? (int32_t)cell : CH_INVALID_CELL;
}

#endif
