// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/matmul.h"
#include "kernels/array/row_sums.h"

CH_DEFINE_ELEMENTWISE(matmul, 16384)
CH_DEFINE_ELEMENTWISE(matmul_transposed, 512)
CH_DEFINE_ELEMENTWISE(sum_segments, 16384)
