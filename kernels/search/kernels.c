// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/search/build.h"
#include "kernels/search/clusters.h"
#include "kernels/search/curve.h"
#include "kernels/search/normals.h"

CH_DEFINE_ELEMENTWISE(bound_segments, 1024)
CH_DEFINE_ELEMENTWISE(encode_curve, 8192)
CH_DEFINE_ELEMENTWISE(scatter_order, 65536)
CH_DEFINE_ELEMENTWISE(mark_equal_keys, 131072)
CH_DEFINE_ELEMENTWISE(measure_segments, 4096)
CH_DEFINE_ELEMENTWISE(gather_leaves, 16384)
CH_DEFINE_ELEMENTWISE(merge_boxes, 4096)
CH_DEFINE_ELEMENTWISE(fit_normals, 1024)
CH_DEFINE_ELEMENTWISE(assign_clusters, 16384)
CH_DEFINE_ELEMENTWISE(mark_first_members, 65536)
CH_DEFINE_ELEMENTWISE(label_clusters, 65536)
