// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/mesh/faces.h"
#include "kernels/mesh/isosurface.h"
#include "kernels/mesh/solid.h"
#include "kernels/mesh/voxelize.h"

CH_DEFINE_ELEMENTWISE(scale_vertices, 65536)
CH_DEFINE_ELEMENTWISE(measure_triangles, 8192)
CH_DEFINE_ELEMENTWISE(create_root_nodes, 16384)
CH_DEFINE_ELEMENTWISE(test_nodes, 2048)
CH_DEFINE_ELEMENTWISE(split_nodes, 16384)
CH_DEFINE_ELEMENTWISE(list_leaf_nodes, 65536)
CH_DEFINE_ELEMENTWISE(merge_block_masks, 32768)
CH_DEFINE_ELEMENTWISE(count_block_cells, 131072)
CH_DEFINE_ELEMENTWISE(list_block_cells, 8192)
CH_DEFINE_ELEMENTWISE(encode_axis_keys, 65536)
CH_DEFINE_ELEMENTWISE(link_gaps, 4096)
CH_DEFINE_ELEMENTWISE(count_gap_cells, 65536)
CH_DEFINE_ELEMENTWISE(list_gap_cells, 65536)
CH_DEFINE_ELEMENTWISE(count_exposed_faces, 65536)
CH_DEFINE_ELEMENTWISE(list_face_corners, 16384)
CH_DEFINE_ELEMENTWISE(split_quads, 65536)
CH_DEFINE_ELEMENTWISE(compare_values, 131072)
CH_DEFINE_ELEMENTWISE(classify_cubes, 16384)
CH_DEFINE_ELEMENTWISE(interpolate_vertices, 16384)
CH_DEFINE_ELEMENTWISE(list_cube_triangles, 16384)
