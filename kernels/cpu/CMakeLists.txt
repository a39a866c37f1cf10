cuhash_add_module(
  SOURCES backend.c elementwise.c memory.c scan.c sort.c
  DEPENDS kernels/runtime)
