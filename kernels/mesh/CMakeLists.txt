cuhash_add_module(
  PORTABLE kernels.c
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array kernels/table kernels/voxels)
