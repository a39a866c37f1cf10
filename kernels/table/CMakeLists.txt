cuhash_add_module(
  SOURCES sizing.c
  PORTABLE kernels.c
  CPU cpu/build.c cpu/encode.c cpu/fill.c cpu/insert.c cpu/partition.c cpu/probe.c cpu/query.c
  CUDA cuda/build.cu cuda/query.cu cuda/slices.cu
  PORTABLE rehash_kernels.c
  CPU cpu/edit.c
  CUDA cuda/edit.cu
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array)
