// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/table/keys.h"

CH_DEFINE_ELEMENTWISE(mark_rows, 65536)
CH_DEFINE_ELEMENTWISE(rank_rows, 65536)
CH_DEFINE_ELEMENTWISE(unpack_keys, 8192)
CH_DEFINE_ELEMENTWISE(mark_prefixes, 32768)
CH_DEFINE_ELEMENTWISE(unpack_sparse, 8192)
CH_DEFINE_ELEMENTWISE(offset_indices, 262144)
CH_DEFINE_ELEMENTWISE(check_ascending, 131072)
