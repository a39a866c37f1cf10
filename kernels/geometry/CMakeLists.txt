cuhash_add_module(
  PORTABLE kernels.c
  CPU cpu/walk.c
  CUDA cuda/walk.cu
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array kernels/table)
