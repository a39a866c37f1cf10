cuhash_add_module(
  PORTABLE kernels.c
  CPU cpu/update.c
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array kernels/table kernels/voxels)
