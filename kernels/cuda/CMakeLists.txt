if(NOT CUHASH_HAS_CUDA)
  add_library(cuhash_cuda_absent OBJECT absent.c)
  target_include_directories(cuhash_cuda_absent PRIVATE "${PROJECT_SOURCE_DIR}" ${cuhash_public_includes})
  target_sources(cuhash_cuda_objects INTERFACE $<TARGET_OBJECTS:cuhash_cuda_absent>)
endif()
cuhash_add_module(
  CUDA device.cu memory.cu runtime.cu scan.cu sort.cu streams.cu
  DEPENDS kernels/runtime)
