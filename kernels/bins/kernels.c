// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/bins/bins.h"

CH_DEFINE_ELEMENTWISE(find_bins, 16384)
CH_DEFINE_ELEMENTWISE(validate_bins, 131072)
CH_DEFINE_ELEMENTWISE(compact_bins, 8192)
CH_DEFINE_ELEMENTWISE(count_bins, 1)
CH_DEFINE_ELEMENTWISE(widen_bins, 131072)
CH_DEFINE_ELEMENTWISE(scatter_bins, 8192)
CH_DEFINE_ELEMENTWISE(extract_column, 32768)
