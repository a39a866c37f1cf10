cuhash_add_module(
  SOURCES check.c device_lookup.c index.c keys.c query.c table.c
    grid.c pyramid.c
    lookup.c neighbors.c stencil.c
    edit.c rebuild.c rehash.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/voxels
  LIBRARIES PkgConfig::CUHASH_XXHASH)
