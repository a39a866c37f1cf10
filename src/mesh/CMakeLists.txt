cuhash_add_module(
  SOURCES arguments.c extract.c solid.c voxelize.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table src/table src/voxels kernels/voxels
    kernels/mesh)
