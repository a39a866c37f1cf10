cuhash_add_module(
  PORTABLE kernels.c
  CPU cpu/search_f32.c cpu/search_f64.c
  CUDA cuda/search_f32.cu cuda/search_f64.cu
  DEPENDS kernels/runtime kernels/cpu kernels/cuda kernels/array kernels/table kernels/voxels)
