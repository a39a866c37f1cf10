cuhash_add_module(
  SOURCES destination.c input.c narrow.c ordered_loop.c read_buffer.c writer.c
  DEPENDS kernels/runtime kernels/array src/array)
