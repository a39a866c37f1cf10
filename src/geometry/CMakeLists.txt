cuhash_add_module(
  SOURCES arguments.c cast.c levels.c traverse.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/geometry src/table
    src/voxels)
