cuhash_add_module(
  PORTABLE arithmetic_kernels.c broadcast_kernels.c kernels.c matrix_kernels.c reduce_kernels.c
    unary_kernels.c
  CPU cpu/bounds.c cpu/load_store.c
  DEPENDS kernels/runtime kernels/cpu kernels/cuda)
