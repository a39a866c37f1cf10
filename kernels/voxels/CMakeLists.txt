cuhash_add_module(
  PORTABLE kernels.c
  CPU cpu/cached_groups.c cpu/groups.c cpu/neighbors.c
  CUDA cuda/cube.cu cuda/groups.cu cuda/labels.cu cuda/neighbors.cu
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array kernels/table)
