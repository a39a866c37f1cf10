cuhash_add_module(
  SOURCES arguments.c combine.c convert.c generate.c join.c matmul.c reduce.c select.c sort.c
    unary.c view.c
  DEPENDS kernels/runtime kernels/array)
