cuhash_add_module(
  SOURCES clusters.c normals.c order.c query.c tree.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/voxels kernels/search)
