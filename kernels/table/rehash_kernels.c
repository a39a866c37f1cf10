// Instantiates the elementwise kernels of a rehash for the target being compiled.
#include CH_LAUNCHER

#include "kernels/table/rehash.h"

CH_DEFINE_ELEMENTWISE(count_entries, 16384)
CH_DEFINE_ELEMENTWISE(list_values, 4096)
CH_DEFINE_ELEMENTWISE(move_bricks, 4096)
