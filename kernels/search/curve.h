// The kernels that order points along a Hilbert curve. Each round sorts some segments of the order,
// each on a grid over its own bounding box. A cell with many points is a segment of the next round,
// so the resolution adapts to outliers and to any density.
#ifndef CUHASH_KERNELS_SEARCH_CURVE_H
#define CUHASH_KERNELS_SEARCH_CURVE_H

#include "kernels/search/tree.h"

enum { CH_CURVE_AXIS_BITS = 10, CH_POINTS_PER_BOUNDS_ITEM = 16 };

// A round's items are the positions of its segments, concatenated. With NULL arrays there is one
// segment of all points, which are still in the order of their rows.
typedef struct ch_segments {
  int32_t *starts;   // each segment's first position
  int64_t *offsets;  // each segment's first item, and then `item_count`
  int64_t count, item_count;
} ch_segments;

// The segment of the item that was last located.
typedef struct ch_segment_cursor {
  int64_t segment, end_item, position_offset;
} ch_segment_cursor;

// Moves a zeroed or earlier cursor to `item`, and returns whether its segment changed.
CH_INLINE bool ch_seek_segment(const ch_segments *segments, ch_segment_cursor *cursor,
                               int64_t item) {
  if (item < cursor->end_item) return false;
  cursor->end_item = segments->item_count;
  if (!segments->starts) return true;
  for (int64_t end = segments->count; end - cursor->segment > 1;) {
    int64_t middle = (cursor->segment + end) / 2;
    if (segments->offsets[middle] <= item) {
      cursor->segment = middle;
    } else {
      end = middle;
    }
  }
  cursor->end_item = segments->offsets[cursor->segment + 1];
  cursor->position_offset = segments->starts[cursor->segment] - segments->offsets[cursor->segment];
  return true;
}

typedef struct ch_curve_round {
  ch_point_matrix points;
  ch_segments segments;
  uint32_t *order;  // the row at each position
  // For each segment, the mins of x, y, z and of their negatives, encoded by ch_encode_ordered.
  uint64_t *bounds;
  // A key is the segment, a bit for points that no further round can order, and the curve's code.
  uint32_t *keys, *rows;
  int code_bit_count;
} ch_curve_round;

CH_INLINE uint32_t ch_get_item_row(const ch_curve_round *round, const ch_segment_cursor *cursor,
                                   int64_t item) {
  return round->segments.starts ? round->order[item + cursor->position_offset] : (uint32_t)item;
}

// An integer with the same order as `value`. UINT64_MAX decodes to NaN.
CH_INLINE uint64_t ch_encode_ordered(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 63 ? ~bits : bits | 1ULL << 63;
}

CH_INLINE double ch_decode_ordered(uint64_t bits) {
  double value;
  bits = bits >> 63 ? bits ^ 1ULL << 63 : ~bits;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Merges `mins` into a segment's bounds, and resets them.
CH_INLINE void ch_flush_bounds(uint64_t *bounds, double mins[CH_BOX_FIELDS]) {
  for (int field = 0; field < CH_BOX_FIELDS; field++) {
    if (mins[field] < HUGE_VAL) ch_atomic_min(bounds + field, ch_encode_ordered(mins[field]));
    mins[field] = HUGE_VAL;
  }
}

// An item is CH_POINTS_PER_BOUNDS_ITEM items of the round.
typedef ch_curve_round ch_bound_segments_job;

CH_INLINE void ch_bound_segments_run(const ch_bound_segments_job *job, ch_run run) {
  ch_segment_cursor cursor = {0, 0, 0};
  double mins[CH_BOX_FIELDS] = {HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL};
  for (int lane = 0; lane < run.count; lane++) {
    int64_t first = ch_get_item_index(run, lane) * CH_POINTS_PER_BOUNDS_ITEM;
    int64_t end = ch_min(first + CH_POINTS_PER_BOUNDS_ITEM, job->segments.item_count);
    for (int64_t item = first; item < end; item++) {
      uint64_t *bounds = job->bounds + cursor.segment * CH_BOX_FIELDS;
      if (ch_seek_segment(&job->segments, &cursor, item)) ch_flush_bounds(bounds, mins);
      double point[3];
      if (!ch_load_point(&job->points, ch_get_item_row(job, &cursor, item), point)) continue;
      for (int axis = 0; axis < 3; axis++) {
        mins[axis] = mins[axis] < point[axis] ? mins[axis] : point[axis];
        mins[axis + 3] = mins[axis + 3] < -point[axis] ? mins[axis + 3] : -point[axis];
      }
    }
  }
  ch_flush_bounds(job->bounds + cursor.segment * CH_BOX_FIELDS, mins);
}
CH_DECLARE_ELEMENTWISE(bound_segments);

// Moves bit i of 10 to bit 3 i.
CH_INLINE uint32_t ch_spread_bits(uint32_t bits) {
  bits = (bits | bits << 16) & 0x030000ff;
  bits = (bits | bits << 8) & 0x0300f00f;
  bits = (bits | bits << 4) & 0x030c30c3;
  return (bits | bits << 2) & 0x09249249;
}

// Inverts the bits of `x` below `bit` if `axis` has that bit, and otherwise swaps them with those
// of `axis`.
CH_INLINE void ch_reflect_or_swap(uint32_t *x, uint32_t *axis, uint32_t bit) {
  uint32_t inverted = *axis & bit ? bit - 1 : 0, swapped = (*x ^ *axis) & ((bit - 1) ^ inverted);
  *x ^= inverted | swapped;
  *axis ^= swapped;
}

// Replaces `x` with the index along a Hilbert curve, by Skilling's transposition.
CH_INLINE void ch_encode_hilbert(uint32_t *x, uint32_t *y, uint32_t *z, ch_run run) {
  for (uint32_t bit = 1U << (CH_CURVE_AXIS_BITS - 1); bit > 1; bit >>= 1) {
    CH_FOR_EACH_LANE (lane, run) {
      x[lane] ^= x[lane] & bit ? bit - 1 : 0;
      ch_reflect_or_swap(x + lane, y + lane, bit);
      ch_reflect_or_swap(x + lane, z + lane, bit);
    }
  }
  CH_FOR_EACH_LANE (lane, run) {
    uint32_t code =
        ch_spread_bits(x[lane]) << 2 | ch_spread_bits(y[lane]) << 1 | ch_spread_bits(z[lane]);
    for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;
    x[lane] = code;
  }
}

// Cubic cells over a segment's bounds. Coordinates are halved, so that no difference overflows.
typedef struct ch_curve_grid {
  double origin[3], scale;  // `scale` is 0 if the points cannot be told apart
} ch_curve_grid;

CH_INLINE ch_curve_grid ch_make_curve_grid(const uint64_t *bounds) {
  ch_curve_grid grid;
  double extent = 0;
  for (int axis = 0; axis < 3; axis++) {
    grid.origin[axis] = ch_decode_ordered(bounds[axis]) / 2;
    double length = -ch_decode_ordered(bounds[axis + 3]) / 2 - grid.origin[axis];
    extent = length > extent ? length : extent;
  }
  grid.scale = extent > 1e-300 ? ((1 << CH_CURVE_AXIS_BITS) - 0.5) / extent : 0;
  return grid;
}

// Writes each item's key and row.
typedef ch_curve_round ch_encode_curve_job;

CH_INLINE void ch_encode_curve_run(const ch_encode_curve_job *job, ch_run run) {
  ch_segment_cursor cursor = {0, 0, 0};
  ch_curve_grid grid = {{0, 0, 0}, 0};
  uint32_t cells[3][CH_LANE_COUNT], prefixes[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    if (ch_seek_segment(&job->segments, &cursor, item))
      grid = ch_make_curve_grid(job->bounds + cursor.segment * CH_BOX_FIELDS);
    uint32_t row = job->rows[item] = ch_get_item_row(job, &cursor, item);
    double point[3];
    bool is_final = !ch_load_point(&job->points, row, point) || grid.scale == 0;
    prefixes[lane] = (uint32_t)cursor.segment << 1 | is_final;
    for (int axis = 0; axis < 3; axis++) {
      cells[axis][lane] =
          is_final ? 0 : (uint32_t)((point[axis] / 2 - grid.origin[axis]) * grid.scale);
    }
  }
  ch_encode_hilbert(cells[0], cells[1], cells[2], run);
  CH_FOR_EACH_LANE (lane, run) {
    job->keys[ch_get_item_index(run, lane)] =
        prefixes[lane] << job->code_bit_count |
        cells[0][lane] >> (3 * CH_CURVE_AXIS_BITS - job->code_bit_count);
  }
}
CH_DECLARE_ELEMENTWISE(encode_curve);

// Writes the sorted rows of a round's items to their positions.
typedef struct ch_scatter_order_job {
  uint32_t *order;
  const uint32_t *rows;
  ch_segments segments;
} ch_scatter_order_job;

CH_INLINE void ch_scatter_order_run(const ch_scatter_order_job *job, ch_run run) {
  ch_segment_cursor cursor = {0, 0, 0};
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    ch_seek_segment(&job->segments, &cursor, item);
    job->order[item + cursor.position_offset] = job->rows[item];
  }
}
CH_DECLARE_ELEMENTWISE(scatter_order);

// Marks the first of each sequence of at least `min_length` equal sorted keys, unless the key has a
// bit of `excluded_bits`.
typedef struct ch_mark_equal_keys_job {
  uint8_t *marks;
  const uint32_t *keys;
  int64_t count, min_length;
  uint32_t excluded_bits;
} ch_mark_equal_keys_job;

CH_INLINE void ch_mark_equal_keys_run(const ch_mark_equal_keys_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane), last = item + job->min_length - 1;
    uint32_t key = job->keys[item];
    job->marks[item] = last < job->count && job->keys[last] == key &&
                       (!item || job->keys[item - 1] != key) && !(key & job->excluded_bits);
  }
}
CH_DECLARE_ELEMENTWISE(mark_equal_keys);

// An item is a segment of `next`. Converts its start from an item of `previous` to a position, and
// writes its length to `offsets`.
typedef struct ch_measure_segments_job {
  ch_segments next, previous;
  const uint32_t *keys;
} ch_measure_segments_job;

CH_INLINE void ch_measure_segments_run(const ch_measure_segments_job *job, ch_run run) {
  ch_segment_cursor cursor = {0, 0, 0};
  CH_FOR_EACH_LANE (lane, run) {
    int64_t segment = ch_get_item_index(run, lane), first = job->next.starts[segment];
    ch_seek_segment(&job->previous, &cursor, first);
    job->next.starts[segment] = (int32_t)(first + cursor.position_offset);
    job->next.offsets[segment] =
        ch_count_at_most(job->keys + first, cursor.end_item - first, job->keys[first]);
  }
}
CH_DECLARE_ELEMENTWISE(measure_segments);

#endif
