// Marching cubes. A cube is the row of its min corner, and its corner 4 x + 2 y + z is at offset
// (x, y, z). Grid edge 3 r + a starts at row r and runs along axis a. The crossed edges are marked,
// and the rank of each is its vertex.
#ifndef CUHASH_KERNELS_MESH_ISOSURFACE_H
#define CUHASH_KERNELS_MESH_ISOSURFACE_H

#include "kernels/array/select.h"
#include "kernels/mesh/cube_cases.h"

typedef struct ch_cubes {
  const int32_t *map;  // 8 x count, base 0: each corner's row
  const double *values;
  int64_t count;
  double level;
  uint8_t *cases;
  int64_t *offsets;  // triangle counts, until they are scanned
} ch_cubes;

// A row's side is 1 if its value is below the level, and otherwise 0.
enum { CH_INVALID_SIDE = 256 };

// Writes row r's side to sides[r + 1], and that of a miss to sides[0]. An item is a side.
typedef struct ch_compare_values_job {
  uint16_t *sides;
  ch_cubes cubes;
} ch_compare_values_job;

CH_INLINE void ch_compare_values_run(const ch_compare_values_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    double value = index ? job->cubes.values[index - 1] : HUGE_VAL;
    job->sides[index] =
        (uint16_t)((value < job->cubes.level) + (fabs(value) < HUGE_VAL ? 0 : +CH_INVALID_SIDE));
  }
}
CH_DECLARE_ELEMENTWISE(compare_values);

// 0, which has no triangles, for a repeated key or a corner without a finite value.
CH_INLINE uint32_t ch_compute_cube_case(const ch_cubes *cubes, const uint16_t *sides, int64_t row) {
  uint32_t cube_case = 0;
  for (int corner = 0; corner < 8; corner++)
    cube_case |= (uint32_t)sides[(int64_t)cubes->map[corner * cubes->count + row] + 1] << corner;
  return cube_case < CH_INVALID_SIDE && cubes->map[row] == row ? cube_case : 0;
}

// The grid edge of vertex `index` of a cube's triangles.
CH_INLINE int64_t ch_get_grid_edge(const ch_cubes *cubes, int64_t row, uint64_t triangles,
                                   int index) {
  int edge = (int)(triangles >> 4 * index & 15), corner = (int)(CH_EDGE_STARTS >> 4 * edge & 7);
  return 3 * (int64_t)cubes->map[corner * cubes->count + row] + (edge >> 2);
}

// Up to four cubes set the same mark concurrently.
CH_INLINE void ch_set_edge_mark(uint8_t *mark) {
#ifdef __CUDACC__
  *(volatile uint8_t *)mark = 1;
#else
  __atomic_store_n(mark, 1, __ATOMIC_RELAXED);
#endif
}

// An item is a cube.
typedef struct ch_classify_cubes_job {
  ch_cubes cubes;
  const uint16_t *sides;
  uint8_t *edge_marks;
} ch_classify_cubes_job;

CH_INLINE void ch_classify_cubes_run(const ch_classify_cubes_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    uint32_t cube_case = ch_compute_cube_case(&job->cubes, job->sides, row);
    uint64_t triangles = ch_get_case_triangles(cube_case);
    int triangle_count = (int)(triangles >> 60);
    job->cubes.cases[row] = (uint8_t)cube_case;
    job->cubes.offsets[row] = triangle_count;
    for (int i = 0; i < 3 * triangle_count; i++)
      ch_set_edge_mark(job->edge_marks + ch_get_grid_edge(&job->cubes, row, triangles, i));
  }
}
CH_DECLARE_ELEMENTWISE(classify_cubes);

// An item is a vertex.
typedef struct ch_interpolate_vertices_job {
  double *vertices;
  const int64_t *edges;
  const int32_t *coords;
  ch_cubes cubes;
} ch_interpolate_vertices_job;

CH_INLINE void ch_interpolate_vertices_run(const ch_interpolate_vertices_job *job, ch_run run) {
  const ch_cubes *cubes = &job->cubes;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane), row = job->edges[index] / 3;
    int edge_axis = (int)(job->edges[index] % 3);
    double start = cubes->values[row],
           end = cubes->values[cubes->map[(4 >> edge_axis) * cubes->count + row]];
    double scale = fabs(end - start) < HUGE_VAL ? 1 : 0.5;
    double fraction = (scale * cubes->level - scale * start) / (scale * end - scale * start);
    CH_UNROLL for (int axis = 0; axis < 3; axis++) {
      job->vertices[3 * index + axis] =
          job->coords[3 * row + axis] + (axis == edge_axis ? fraction : 0);
    }
  }
}
CH_DECLARE_ELEMENTWISE(interpolate_vertices);

// An item is a cube.
typedef struct ch_list_cube_triangles_job {
  int32_t *faces;
  ch_cubes cubes;
  ch_selection edges;
  int base;
} ch_list_cube_triangles_job;

CH_INLINE void ch_list_cube_triangles_run(const ch_list_cube_triangles_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    uint64_t triangles = ch_get_case_triangles(job->cubes.cases[row]);
    int32_t *faces = job->faces + 3 * job->cubes.offsets[row];
    for (int i = 0; i < 3 * (int)(triangles >> 60); i++) {
      int64_t edge = ch_get_grid_edge(&job->cubes, row, triangles, i);
      faces[i] = (int32_t)ch_count_members_before(&job->edges, edge) + job->base;
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_cube_triangles);

#endif
