// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/geometry/cast.h"
#include "kernels/geometry/traverse.h"

CH_DEFINE_ELEMENTWISE(cast_rays, 512)
CH_DEFINE_ELEMENTWISE(count_spans, 8192)
CH_DEFINE_ELEMENTWISE(count_steps, 4096)
