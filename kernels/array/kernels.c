// Instantiates elementwise kernels, with their grain sizes, for the target being compiled.
#include CH_LAUNCHER

#include "kernels/array/columns.h"
#include "kernels/array/convert.h"
#include "kernels/array/gather.h"
#include "kernels/array/random.h"
#include "kernels/array/select.h"

CH_DEFINE_ELEMENTWISE(copy_columns, 32768)
CH_DEFINE_ELEMENTWISE(convert, 131072)
CH_DEFINE_ELEMENTWISE(gather, 32768)
CH_DEFINE_ELEMENTWISE(random, 131072)
CH_DEFINE_ELEMENTWISE(pack_marks, 32768)
CH_DEFINE_ELEMENTWISE(list_members, 8192)
