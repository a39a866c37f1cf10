// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/modulo.h"
#include "kernels/array/where.h"

CH_DEFINE_ELEMENTWISE(modulo, 65536)
CH_DEFINE_ELEMENTWISE(where, 131072)
