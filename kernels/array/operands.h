// Broadcasts that the CPU compiles once per source file, because each inlined copy takes about a
// second to compile. A GPU inlines them, to keep lanes in registers.
#ifndef CUHASH_KERNELS_ARRAY_OPERANDS_H
#define CUHASH_KERNELS_ARRAY_OPERANDS_H

#include "kernels/array/combine.h"

#ifdef __CUDACC__
#define CH_OPERAND_FUNCTION CH_INLINE
#else
#define CH_OPERAND_FUNCTION [[maybe_unused, gnu::noinline]] static
#endif

#define CH_DEFINE_OPERAND_LOAD(function, type, broadcast)                                         \
  CH_OPERAND_FUNCTION void function(type *__restrict values, const ch_broadcast_operand *operand, \
                                    int64_t width, const ch_run *run) {                           \
    broadcast(values, *operand, width, *run);                                                     \
  }
CH_DEFINE_OPERAND_LOAD(ch_load_operand_i32, int32_t, ch_broadcast_i32)
CH_DEFINE_OPERAND_LOAD(ch_load_operand_i64, int64_t, ch_broadcast_i64)
CH_DEFINE_OPERAND_LOAD(ch_load_operand_f64, double, ch_broadcast_f64)

#endif
