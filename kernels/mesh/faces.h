// The exposed faces of cells. Face 2 a is a cell's lower one on axis a, and 2 a + 1 its upper one.
#ifndef CUHASH_KERNELS_MESH_FACES_H
#define CUHASH_KERNELS_MESH_FACES_H

#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

enum { CH_CELL_FACE_COUNT = 6 };

typedef struct ch_exposed_faces {
  const int32_t *cells;
  const int32_t *map;  // base 0: the neighbour across each face, then the cell's own first row
  int64_t cell_count;
  int64_t *offsets;  // face counts, until they are scanned
} ch_exposed_faces;

CH_INLINE uint32_t ch_get_exposed_mask(const ch_exposed_faces *faces, int64_t row) {
  uint32_t mask = 0;
  for (int face = 0; face < CH_CELL_FACE_COUNT; face++)
    mask |= (uint32_t)(faces->map[face * faces->cell_count + row] < 0) << face;
  return faces->map[CH_CELL_FACE_COUNT * faces->cell_count + row] == row ? mask : 0;
}

// An item is a cell.
typedef ch_exposed_faces ch_count_exposed_faces_job;

CH_INLINE void ch_count_exposed_faces_run(const ch_count_exposed_faces_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    job->offsets[row] = ch_popcount(ch_get_exposed_mask(job, row));
  }
}
CH_DECLARE_ELEMENTWISE(count_exposed_faces);

// Writes each face's four corners, anticlockwise from outside, and the row of its two triangles. An
// item is a cell.
typedef struct ch_list_face_corners_job {
  int32_t *corners, *rows;
  ch_exposed_faces faces;
  int base;
} ch_list_face_corners_job;

CH_INLINE void ch_write_face_corners(int32_t *corners, const int32_t *cell, int face) {
  int axis = face >> 1, is_upper = face & 1;
  int u = (axis + 2 - is_upper) % 3, v = (axis + 1 + is_upper) % 3;
  CH_UNROLL for (int i = 0; i < 4; i++, corners += 3) {
    corners[axis] = cell[axis] + is_upper;
    corners[u] = cell[u] + (i == 1 || i == 2);
    corners[v] = cell[v] + (i >= 2);
  }
}

CH_INLINE void ch_list_face_corners_run(const ch_list_face_corners_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane), quad = job->faces.offsets[row];
    for (uint32_t mask = ch_get_exposed_mask(&job->faces, row); mask; mask &= mask - 1, quad++) {
      ch_write_face_corners(job->corners + 12 * quad, job->faces.cells + 3 * row,
                            ch_count_trailing_zeros(mask));
      job->rows[2 * quad] = job->rows[2 * quad + 1] = (int32_t)row + job->base;
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_face_corners);

// An item is a quad.
typedef struct ch_split_quads_job {
  int32_t *triangles;
  const int32_t *quads;
} ch_split_quads_job;

CH_INLINE void ch_split_quads_run(const ch_split_quads_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    const int32_t *quad = job->quads + 4 * ch_get_item_index(run, lane);
    int32_t *triangles = job->triangles + 6 * ch_get_item_index(run, lane);
    triangles[0] = triangles[3] = quad[0];
    triangles[1] = quad[1];
    triangles[2] = triangles[4] = quad[2];
    triangles[5] = quad[3];
  }
}
CH_DECLARE_ELEMENTWISE(split_quads);

#endif
