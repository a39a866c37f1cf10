// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/arange.h"
#include "kernels/array/sort_keys.h"
#include "kernels/array/unary.h"

CH_DEFINE_ELEMENTWISE(arange, 131072)
CH_DEFINE_ELEMENTWISE(encode_sort_keys, 65536)
CH_DEFINE_ELEMENTWISE(unary, 131072)
