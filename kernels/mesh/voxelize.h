// Triangles to cells. Each triangle is subdivided level by level into nodes of 4 x 4 x 4 children,
// so no item has more than 64 tests, however large its triangle. The cells of level 0 are collected
// in blocks: masks of 4 x 4 x 4 cells, aligned to the grid.
#ifndef CUHASH_KERNELS_MESH_VOXELIZE_H
#define CUHASH_KERNELS_MESH_VOXELIZE_H

#include "kernels/mesh/overlap.h"
#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

typedef struct ch_mesh {
  const double *vertices;  // in cell units
  const int32_t *faces;
  int64_t vertex_count;
  int base;
} ch_mesh;

CH_INLINE ch_triangle ch_load_triangle(const ch_mesh *mesh, int64_t row) {
  ch_triangle triangle;
  CH_UNROLL for (int i = 0; i < 3; i++) {
    const double *vertex = mesh->vertices + 3 * ((int64_t)mesh->faces[3 * row + i] - mesh->base);
    CH_UNROLL for (int axis = 0; axis < 3; axis++) triangle.vertices[i][axis] = vertex[axis];
  }
  return triangle;
}

// The level at which a box of that extent spans at most four children per axis. At level 15, all of
// int32 does.
CH_HOST_DEVICE int ch_choose_root_level(int64_t extent) {
  int level = 0;
  while (level < 15 && extent > 3LL << 2 * level) level++;
  return level;
}

// Converts to cell units. An item is a vertex. A coordinate that has no cell sets `error_index`.
typedef struct ch_scale_vertices_job {
  double *output;
  const double *input;
  double size[3], origin[3];
  uint64_t *error_index;
} ch_scale_vertices_job;

CH_INLINE void ch_scale_vertices_run(const ch_scale_vertices_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    CH_UNROLL for (int axis = 0; axis < 3; axis++) {
      int64_t index = 3 * ch_get_item_index(run, lane) + axis;
      double value = (job->input[index] - job->origin[axis]) / job->size[axis];
      if (!(value >= -0x1p31 && value < 0x1p31)) ch_atomic_min(job->error_index, (uint64_t)index);
      bool is_tiny = fabs(value) < CH_MIN_EXACT_MAGNITUDE && value != 0;
      job->output[index] = is_tiny ? copysign(CH_MIN_EXACT_MAGNITUDE, value) : value;
    }
  }
}
CH_DECLARE_ELEMENTWISE(scale_vertices);

typedef struct ch_mesh_totals {
  uint64_t error_index;            // of an element of `faces`; initially CH_NO_ERROR_INDEX
  uint64_t max_extent_complement;  // initially ~0
  uint64_t area;                   // the sum of the largest axis-aligned projections, in cells
} ch_mesh_totals;

// Validates `faces`, and estimates each triangle's block count. An item is a triangle.
typedef struct ch_measure_triangles_job {
  int64_t *block_counts;
  ch_mesh_totals *totals;
  ch_mesh mesh;
} ch_measure_triangles_job;

CH_INLINE bool ch_validate_face(const ch_measure_triangles_job *job, int64_t row) {
  for (int64_t index = 3 * row; index < 3 * row + 3; index++) {
    int64_t vertex = (int64_t)job->mesh.faces[index] - job->mesh.base;
    if (vertex >= 0 && vertex < job->mesh.vertex_count) continue;
    ch_atomic_min(&job->totals->error_index, (uint64_t)index);
    return false;
  }
  return true;
}

CH_INLINE void ch_measure_triangles_run(const ch_measure_triangles_job *job, ch_run run) {
  int64_t total_area = 0, max_extent = 0;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    if (!ch_validate_face(job, row)) continue;
    ch_triangle triangle = ch_load_triangle(&job->mesh, row);
    double max_component = 0;
    CH_UNROLL for (int axis = 0; axis < 3; axis++) {
      max_component =
          ch_max_double(max_component, fabs(ch_compute_normal_component(&triangle, axis)));
    }
    int64_t area = (int64_t)ch_min_double(0.5 * max_component, 0x1p31),
            extent = ch_get_max_extent(ch_compute_cell_box(&triangle));
    job->block_counts[row] = 1 + extent / 2 + area / 12;
    total_area += area;
    max_extent = ch_max(max_extent, extent);
  }
  if (total_area) ch_atomic_add(&job->totals->area, (uint64_t)total_area);
  ch_atomic_min(&job->totals->max_extent_complement, ~(uint64_t)max_extent);
}
CH_DECLARE_ELEMENTWISE(measure_triangles);

// An item is a triangle, from `first_triangle` on.
typedef struct ch_create_root_nodes_job {
  ch_triangle_node *nodes;
  ch_mesh mesh;
  int64_t first_triangle;
} ch_create_root_nodes_job;

CH_INLINE void ch_create_root_nodes_run(const ch_create_root_nodes_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    ch_triangle_node *node = job->nodes + ch_get_item_index(run, lane);
    int64_t row = job->first_triangle + ch_get_item_index(run, lane);
    ch_triangle triangle = ch_load_triangle(&job->mesh, row);
    ch_cell_box box = ch_compute_cell_box(&triangle);
    int level = ch_choose_root_level(ch_get_max_extent(box));
    node->triangle = (int32_t)row;
    node->level = level;
    CH_UNROLL for (int axis = 0; axis < 3; axis++) node->corner[axis] = box.min[axis] >> 2 * level;
  }
}
CH_DECLARE_ELEMENTWISE(create_root_nodes);

// Divides a level-0 node's mask among the blocks that it overlaps: several only for a root, which
// is not aligned. Bit a of a part's index selects the upper block on axis a.
CH_INLINE void ch_split_into_blocks(uint64_t parts[8], uint64_t mask, const int32_t *corner) {
  parts[0] = mask;
  CH_UNROLL for (int axis = 0; axis < 3; axis++) {
    int offset = corner[axis] & 3, shift = ch_get_child_shift(axis);
    uint64_t lower_cells = ch_make_range_mask(axis, 0, 3 - offset);
    CH_UNROLL for (int part = 0; part < 1 << axis; part++) {
      parts[part + (1 << axis)] = (parts[part] & ~lower_cells) >> ((-offset & 3) << shift);
      parts[part] = (parts[part] & lower_cells) << (offset << shift);
    }
  }
}

// The non-empty parts of a level-0 node's mask, as a bit set.
CH_INLINE uint32_t ch_find_occupied_parts(const uint64_t parts[8]) {
  uint32_t occupied = 0;
  for (int part = 0; part < 8; part++) occupied |= (uint32_t)(parts[part] != 0) << part;
  return occupied;
}

// One step of the subdivision. Nodes below `level` pass through it unchanged.
typedef struct ch_node_list {
  ch_triangle_node *nodes;
  uint64_t *masks;
  int64_t *offsets;  // output counts, until they are scanned
  int level;
} ch_node_list;

// An item is a node. Its output is its children or, at level 0, its non-empty blocks.
typedef struct ch_test_nodes_job {
  ch_node_list list;
  ch_mesh mesh;
} ch_test_nodes_job;

CH_INLINE void ch_test_nodes_run(const ch_test_nodes_job *job, ch_run run) {
  // CH_FOR_EACH_LANE would replicate this large body on a GPU.
  for (int lane = 0; lane < run.count; lane++) {
    int64_t index = ch_get_item_index(run, lane);
    ch_triangle_node node = job->list.nodes[index];
    uint64_t mask = 1;
    if (node.level == job->list.level) {
      ch_triangle triangle = ch_load_triangle(&job->mesh, node.triangle);
      mask = ch_find_overlapped_children(&triangle, node);
    }
    job->list.masks[index] = mask;
    if (job->list.level == 0) {
      uint64_t parts[8];
      ch_split_into_blocks(parts, mask, node.corner);
      mask = ch_find_occupied_parts(parts);
    }
    job->list.offsets[index] = ch_count_children(mask);
  }
}
CH_DECLARE_ELEMENTWISE(test_nodes);

// An item is a parent.
typedef struct ch_split_nodes_job {
  ch_triangle_node *children;
  ch_node_list list;
} ch_split_nodes_job;

CH_INLINE void ch_split_nodes_run(const ch_split_nodes_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    ch_triangle_node parent = job->list.nodes[index];
    ch_triangle_node *output = job->children + job->list.offsets[index];
    if (parent.level < job->list.level) {
      *output = parent;
      continue;
    }
    for (uint64_t mask = job->list.masks[index]; mask; mask &= mask - 1, output++) {
      int child = ch_find_first_child(mask);
      CH_UNROLL for (int axis = 0; axis < 3; axis++) output->corner[axis] =
          4 * (parent.corner[axis] + ch_get_child_offset(child, axis));
      output->level = parent.level - 1;
      output->triangle = parent.triangle;
    }
  }
}
CH_DECLARE_ELEMENTWISE(split_nodes);

// Writes the coordinates and masks of the level-0 nodes' blocks. An item is a node.
typedef struct ch_list_leaf_nodes_job {
  int32_t *keys;
  uint64_t *masks;
  ch_node_list list;
} ch_list_leaf_nodes_job;

CH_INLINE void ch_list_leaf_nodes_run(const ch_list_leaf_nodes_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane), row = job->list.offsets[index];
    const int32_t *corner = job->list.nodes[index].corner;
    uint64_t parts[8];
    ch_split_into_blocks(parts, job->list.masks[index], corner);
    for (uint32_t bits = ch_find_occupied_parts(parts); bits; bits &= bits - 1, row++) {
      int part = ch_count_trailing_zeros(bits);
      job->masks[row] = parts[part];
      CH_UNROLL for (int axis = 0; axis < 3; axis++) job->keys[3 * row + axis] =
          (corner[axis] >> 2) + (part >> axis & 1);
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_leaf_nodes);

// ORs each mask into that of its group, which starts as zero. An item is half of a mask.
typedef struct ch_merge_block_masks_job {
  int32_t *merged_words;
  const int32_t *words, *groups;
} ch_merge_block_masks_job;

CH_INLINE void ch_merge_block_masks_run(const ch_merge_block_masks_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    int32_t *target = job->merged_words + 2 * (int64_t)job->groups[index >> 1] + (index & 1);
    int32_t bits = job->words[index], current = ch_atomic_load(target);
    while (bits & ~current) {
      int32_t previous = ch_atomic_compare_exchange(target, current, current | bits);
      current = previous == current ? current | bits : previous;
    }
  }
}
CH_DECLARE_ELEMENTWISE(merge_block_masks);

// An item is a block.
typedef struct ch_count_block_cells_job {
  int64_t *counts;
  const uint64_t *masks;
} ch_count_block_cells_job;

CH_INLINE void ch_count_block_cells_run(const ch_count_block_cells_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    job->counts[index] = ch_count_children(job->masks[index]);
  }
}
CH_DECLARE_ELEMENTWISE(count_block_cells);

// An item is a block.
typedef struct ch_list_block_cells_job {
  int32_t *cells;
  const int32_t *keys;
  const uint64_t *masks;
  const int64_t *offsets;
} ch_list_block_cells_job;

CH_INLINE void ch_list_block_cells_run(const ch_list_block_cells_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    int32_t *cell = job->cells + 3 * job->offsets[index];
    const int32_t *key = job->keys + 3 * index, corner[3] = {4 * key[0], 4 * key[1], 4 * key[2]};
    for (uint64_t mask = job->masks[index]; mask; mask &= mask - 1, cell += 3) {
      CH_UNROLL for (int axis = 0; axis < 3; axis++) cell[axis] =
          corner[axis] + ch_get_child_offset(ch_find_first_child(mask), axis);
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_block_cells);

#endif
