find_path(CUHASH_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
cuhash_add_module(
  SOURCES context.c dlpack.c pool.c
  DEPENDS kernels/runtime kernels/array src/array)
target_include_directories(cuhash_src_core SYSTEM PRIVATE "${CUHASH_DLPACK_INCLUDE}")
