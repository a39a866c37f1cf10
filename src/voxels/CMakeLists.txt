cuhash_add_module(
  SOURCES components.c dilate.c dilation_size.c pairlist.c reduce.c unique.c voxelize.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/voxels src/table)
