cuhash_add_module(
  SOURCES build.c collective.c distribute.c lookup.c received.c router.c save.c table.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/voxels kernels/tiled
    kernels/sharded src/table src/voxels
  LIBRARIES PkgConfig::CUHASH_XXHASH)
