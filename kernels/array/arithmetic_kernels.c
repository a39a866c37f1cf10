// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/combine.h"
#include "kernels/array/combine_int64.h"

CH_DEFINE_ELEMENTWISE(combine, 131072)
CH_DEFINE_ELEMENTWISE(combine_int64, 65536)
CH_DEFINE_ELEMENTWISE(compare_int64, 65536)
