// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/tiled/query.h"
#include "kernels/tiled/routes.h"

CH_DEFINE_ELEMENTWISE(query_tiles, 8192)
CH_DEFINE_ELEMENTWISE(offset_keys, 16384)
CH_DEFINE_ELEMENTWISE(route_keys, 8192)
