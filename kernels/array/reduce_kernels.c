// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/reduce.h"

CH_DEFINE_ELEMENTWISE(reduce_lines, 2048)
CH_DEFINE_ELEMENTWISE(reduce_partials, 4096)
