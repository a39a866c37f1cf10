// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/voxels/adjacency.h"
#include "kernels/voxels/groups.h"

CH_DEFINE_ELEMENTWISE(list_pairs, 2048)
CH_DEFINE_ELEMENTWISE(count_pairs, 65536)
CH_DEFINE_ELEMENTWISE(expand_offsets, 16384)
CH_DEFINE_ELEMENTWISE(compute_residues, 65536)
CH_DEFINE_ELEMENTWISE(link_rows, 4096)
CH_DEFINE_ELEMENTWISE(find_roots, 32768)
CH_DEFINE_ELEMENTWISE(label_roots, 65536)
CH_DEFINE_ELEMENTWISE(quantize, 98304)
CH_DEFINE_ELEMENTWISE(mark_finite, 32768)
CH_DEFINE_ELEMENTWISE(expand, 65536)
CH_DEFINE_ELEMENTWISE(finish_totals, 65536)
