pkg_check_modules(CUHASH_ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.5)
cuhash_add_module(
  SOURCES cuts.c fit.c formats.c page.c raw_read.c raw_write.c reader.c writer.c zstd.c
  DEPENDS kernels/runtime kernels/cpu kernels/array src/array kernels/bins src/support
  LIBRARIES PkgConfig::CUHASH_ZSTD PkgConfig::CUHASH_XXHASH)
