cuhash_add_module(
  SOURCES edit.c map.c read.c snapshot.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/voxels kernels/map src/table)
