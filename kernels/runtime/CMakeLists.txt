cuhash_add_module(
  SOURCES call.c escape.c mutex.c parallel.c storage.c system.c
  LIBRARIES Threads::Threads m)
