// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/map/slots.h"
#include "kernels/map/update.h"

CH_DEFINE_ELEMENTWISE(mark_first_keys, 65536)
CH_DEFINE_ELEMENTWISE(assign_slots, 65536)
CH_DEFINE_ELEMENTWISE(mask_free_slots, 65536)
CH_DEFINE_ELEMENTWISE(update_sorted, 65536)
