// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/sharded/owners.h"
#include "kernels/sharded/rows.h"

CH_DEFINE_ELEMENTWISE(find_owners, 32768)
CH_DEFINE_ELEMENTWISE(mark_window_owners, 4096)
CH_DEFINE_ELEMENTWISE(list_window_owners, 32768)
CH_DEFINE_ELEMENTWISE(find_owner_starts, 32768)
CH_DEFINE_ELEMENTWISE(number_sent_keys, 32768)
CH_DEFINE_ELEMENTWISE(encode_replies, 4096)
CH_DEFINE_ELEMENTWISE(decode_replies, 4096)
CH_DEFINE_ELEMENTWISE(expand_repeats, 32768)
