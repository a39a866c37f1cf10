pkg_check_modules(CUHASH_CBOR REQUIRED IMPORTED_TARGET libcbor)
cuhash_add_module(
  SOURCES cbor.c descriptor.c entries.c pack.c read.c table.c write.c
    map.c
  DEPENDS kernels/runtime kernels/array src/array src/support kernels/table src/table
  LIBRARIES PkgConfig::CUHASH_CBOR PkgConfig::CUHASH_XXHASH)
