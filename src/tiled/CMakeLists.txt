cuhash_add_module(
  SOURCES finish.c format.c neighbors.c open.c output.c partition.c plan.c query.c read.c resident.c
    sample.c spill.c writer.c
  DEPENDS kernels/runtime kernels/array src/array kernels/table kernels/tiled src/support src/table
  LIBRARIES PkgConfig::CUHASH_XXHASH)
