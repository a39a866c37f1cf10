// The kernels of pair lists, dilation and connected components.
#ifndef CUHASH_KERNELS_VOXELS_ADJACENCY_H
#define CUHASH_KERNELS_VOXELS_ADJACENCY_H

#include "kernels/array/move.h"
#include "kernels/array/select.h"
#include "kernels/runtime/target.h"
#include "kernels/voxels/window.h"

// An item is CH_BITS_PER_LIST_ITEM positions of the selection of a map's hits.
typedef struct ch_list_pairs_job {
  void *rows;
  int32_t *queries;
  const void *map;
  ch_selection hits;
  int64_t width;
  int element_size, base;
} ch_list_pairs_job;

CH_INLINE void ch_list_pairs_run(const ch_list_pairs_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t first = ch_get_item_index(run, lane) * CH_BITS_PER_LIST_ITEM;
    uint32_t bits = ch_get_list_item_bits(&job->hits, first);
    if (!bits) continue;
    int64_t next = ch_count_members_before(&job->hits, first), first_query = first % job->width;
    for (; bits; bits &= bits - 1, next++) {
      int64_t bit = ch_count_trailing_zeros(bits), query = first_query + bit;
      job->queries[next] = (int32_t)(query < job->width ? query : query % job->width) + job->base;
      ch_move_unit(job->rows, next, job->map, first + bit, job->element_size == 4 ? 4 : 8);
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_pairs);

// An item is an offset.
typedef struct ch_count_pairs_job {
  int32_t *counts;
  ch_selection hits;
  int64_t width;
} ch_count_pairs_job;

CH_INLINE void ch_count_pairs_run(const ch_count_pairs_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t first = ch_get_item_index(run, lane) * job->width;
    job->counts[ch_get_item_index(run, lane)] =
        (int32_t)(ch_count_members_before(&job->hits, first + job->width) -
                  ch_count_members_before(&job->hits, first));
  }
}
CH_DECLARE_ELEMENTWISE(count_pairs);

// Applies every offset to every key. An item is a key and an offset.
typedef struct ch_expand_offsets_job {
  int32_t *output;
  const int32_t *keys, *offsets, *stride;
  int64_t dims, offset_count;
  // NULL unless transposed, when a key beyond int32 sets `error_index`. Otherwise the caller
  // ensures that there is none.
  uint8_t *is_exact;
  uint64_t *error_index;
} ch_expand_offsets_job;

CH_INLINE void ch_expand_forward(const ch_expand_offsets_job *job, const ch_matrix_indices *grid,
                                 ch_run run, int64_t dims) {
  const int32_t *keys = job->keys + grid->first_row * dims;
  CH_FOR_EACH_LANE (lane, run) {
    for (int64_t axis = 0; axis < dims; axis++) {
      int64_t scaled = (int64_t)keys[grid->row[lane] * dims + axis] * job->stride[axis];
      job->output[ch_get_item_index(run, lane) * dims + axis] =
          (int32_t)(scaled + job->offsets[grid->column[lane] * dims + axis]);
    }
  }
}

CH_INLINE void ch_expand_transposed(const ch_expand_offsets_job *job, const ch_matrix_indices *grid,
                                    ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane), row = grid->first_row + grid->row[lane],
            dims = job->dims;
    const int32_t *key = job->keys + row * dims, *offset = job->offsets + grid->column[lane] * dims;
    bool is_exact = true, fits = true;
    for (int64_t axis = 0; axis < dims && is_exact; axis++) {
      int64_t coordinate =
          ch_apply_offset(key[axis], offset[axis], job->stride[axis], true, &is_exact);
      fits &= coordinate == (int32_t)coordinate;
      job->output[item * dims + axis] = (int32_t)coordinate;
    }
    job->is_exact[item] = is_exact;
    if (is_exact && !fits) ch_atomic_min(job->error_index, (uint64_t)item);
  }
}

CH_INLINE void ch_expand_offsets_run(const ch_expand_offsets_job *job, ch_run run) {
  ch_matrix_indices grid;
  ch_compute_matrix_indices(&grid, run, job->offset_count);
  if (job->is_exact) {
    ch_expand_transposed(job, &grid, run);
  } else if (job->dims == 3) {
    ch_expand_forward(job, &grid, run, 3);
  } else if (job->dims == 4) {
    ch_expand_forward(job, &grid, run, 4);
  } else {
    ch_expand_forward(job, &grid, run, job->dims);
  }
}
CH_DECLARE_ELEMENTWISE(expand_offsets);

// Writes each coordinate modulo its axis's stride, from 0 to stride - 1. An item is a coordinate.
typedef struct ch_compute_residues_job {
  int32_t *residues;
  const int32_t *coords, *stride;
  int64_t dims;
} ch_compute_residues_job;

CH_INLINE void ch_compute_residues_run(const ch_compute_residues_job *job, ch_run run) {
  ch_matrix_indices grid;
  ch_compute_matrix_indices(&grid, run, job->dims);
  CH_FOR_EACH_LANE (lane, run) {
    double coordinate = job->coords[ch_get_item_index(run, lane)],
           stride = job->stride[grid.column[lane]];
    job->residues[ch_get_item_index(run, lane)] =
        (int32_t)(coordinate - floor(coordinate / stride) * stride);
  }
}
CH_DECLARE_ELEMENTWISE(compute_residues);

// A union-find in which a parent is always an earlier row, so that each root is its component's
// first row in any order of linking. Path halving keeps long chains near linear. Returns the root
// of `row`, or `known_ancestor` if the path reaches it first.
CH_INLINE int32_t ch_find_ancestor(int32_t *parents, int32_t row, int32_t known_ancestor) {
  while (row != known_ancestor) {
    int32_t parent = ch_atomic_load(parents + row);
    if (parent == row || parent == known_ancestor) return parent;
    int32_t grandparent = ch_atomic_load(parents + parent);
    if (grandparent == parent) return parent;
    ch_atomic_store(parents + row, grandparent);
    row = grandparent;
  }
  return row;
}

CH_INLINE int32_t ch_find_root(int32_t *parents, int32_t row) {
  return ch_find_ancestor(parents, row, -1);
}

// Returns a common ancestor of both rows.
CH_INLINE int32_t ch_unite_rows(int32_t *parents, int32_t row, int32_t neighbor) {
  while ((neighbor = ch_find_ancestor(parents, neighbor, row)) != row &&
         (row = ch_find_ancestor(parents, row, neighbor)) != neighbor) {
    int32_t larger = row > neighbor ? row : neighbor, smaller = row > neighbor ? neighbor : row;
    // The compare-and-swap returns the current value, where a GPU's plain load might be stale.
    neighbor = ch_atomic_compare_exchange(parents + larger, larger, smaller);
    row = smaller;
    if (neighbor == larger) break;
  }
  return row;
}

// Joins rows to their hits in a neighbour map with base 0. An item is a row, from `first_row` on.
typedef struct ch_link_rows_job {
  int32_t *parents;
  const int32_t *map;
  int64_t first_row, width, offset_count;
} ch_link_rows_job;

// The loads of a path depend on one another, so the CPU first prefetches the parents of distant
// rows.
CH_INLINE void ch_prefetch_far_parents(const ch_link_rows_job *job, ch_run run) {
  enum { NEAR_ROWS = 65536, MIN_FAR_COUNT = 9 };
  uint32_t first_near_row = (uint32_t)(job->first_row + run.first - NEAR_ROWS);
  for (int64_t k = 0; k < job->offset_count; k++) {
    const int32_t *hits = job->map + k * job->width + run.first;
    int far_count = 0;
    CH_FOR_EACH_LANE (lane, run)
      far_count += (hits[lane] >= 0) & ((uint32_t)hits[lane] - first_near_row > 2 * NEAR_ROWS);
    if (far_count < MIN_FAR_COUNT) continue;
    CH_FOR_EACH_LANE (lane, run) ch_prefetch(job->parents + hits[lane]);
  }
}

CH_INLINE void ch_link_rows_run(const ch_link_rows_job *job, ch_run run) {
  if (CH_LANE_STRIDE == 1) ch_prefetch_far_parents(job, run);
  CH_FOR_EACH_LANE (lane, run) {
    int32_t row = (int32_t)(job->first_row + ch_get_item_index(run, lane));
    for (int64_t first = 0; first < job->offset_count; first += CH_WORD_BITS) {
      const int32_t *column = job->map + first * job->width + ch_get_item_index(run, lane);
      uint32_t hits = 0;
      for (int64_t k = 0; k < ch_min(CH_WORD_BITS, job->offset_count - first); k++) {
        hits |= (uint32_t)(column[k * job->width] >= 0) << k;
      }
      for (; hits; hits &= hits - 1) {
        row = ch_unite_rows(job->parents, row, column[ch_count_trailing_zeros(hits) * job->width]);
      }
    }
  }
}
CH_DECLARE_ELEMENTWISE(link_rows);

// An item is a row.
typedef struct ch_find_roots_job {
  int32_t *roots, *parents;
  uint8_t *is_root;
} ch_find_roots_job;

CH_INLINE void ch_find_roots_run(const ch_find_roots_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int32_t row = (int32_t)ch_get_item_index(run, lane);
    job->roots[row] = ch_find_root(job->parents, row);
    job->is_root[row] = job->roots[row] == row;
  }
}
CH_DECLARE_ELEMENTWISE(find_roots);

// Replaces each root by its rank among the roots. An item is a row.
typedef struct ch_label_roots_job {
  int32_t *labels;
  ch_selection roots;
  int base;
} ch_label_roots_job;

CH_INLINE void ch_label_roots_run(const ch_label_roots_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int32_t *label = job->labels + ch_get_item_index(run, lane);
    *label = (int32_t)ch_count_members_before(&job->roots, *label) + job->base;
  }
}
CH_DECLARE_ELEMENTWISE(label_roots);

#endif
