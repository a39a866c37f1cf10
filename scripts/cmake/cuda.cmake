# Enables CUDA if nvcc is present, and sets CUHASH_HAS_CUDA. An nvcc that cannot be used is an error.

# Sets CMAKE_CUDA_HOST_COMPILER unless nvcc accepts its default one. nvcc rejects any GCC that is
# newer than its Toolkit.
function(cuhash_select_cuda_host_compiler nvcc)
  set(source "${PROJECT_BINARY_DIR}/CMakeFiles/host_compiler_test.cu")
  file(WRITE "${source}" "#include <concepts>\n")
  set(candidates default g++-15 g++-14 g++-13 g++-12 g++-11 /usr/bin/g++)
  if(CMAKE_CUDA_HOST_COMPILER OR DEFINED ENV{CUDAHOSTCXX})
    set(candidates $ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  foreach(candidate IN LISTS candidates)
    unset(path)
    if(NOT candidate STREQUAL "default")
      find_program(path "${candidate}" NO_CACHE)
      if(NOT path)
        continue()
      endif()
    endif()
    list(TRANSFORM path PREPEND "-ccbin=" OUTPUT_VARIABLE option)
    execute_process(COMMAND "${nvcc}" ${option} -std=c++20 -E "${source}"
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
    if(status EQUAL 0)
      if(path)
        set(CMAKE_CUDA_HOST_COMPILER "${path}" CACHE FILEPATH "nvcc's host compiler" FORCE)
      endif()
      return()
    endif()
  endforeach()
  list(JOIN candidates ", " candidate_names)
  message(FATAL_ERROR "cuhash: ${nvcc} works with none of these host compilers: ${candidate_names}. "
                      "Install a g++ that this CUDA Toolkit supports, such as g++-12, or name one in "
                      "CUDAHOSTCXX. -DCUHASH_CUDA=OFF builds for the CPU alone.\n${errors}")
endfunction()

# Machine code for each family from sm_75 on, which its later members also run. The PTX of the oldest
# serves GPUs that run no other member's code, such as sm_87, and the newest one's serves future GPUs.
function(cuhash_list_cuda_architectures nvcc result)
  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE supported)
  string(REGEX MATCHALL "sm_(75|[89]0|1[0-9]0)" families "${supported}")
  list(TRANSFORM families REPLACE "sm_" "")
  list(SORT families COMPARE NATURAL)
  list(POP_FRONT families oldest)
  list(POP_BACK families newest)
  list(TRANSFORM families APPEND "-real")
  set(${result} ${oldest} ${families} ${newest} PARENT_SCOPE)
endfunction()

set(CUHASH_HAS_CUDA OFF)
if(CUHASH_CUDA)
  set(nvcc_names ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX})
  if(NOT nvcc_names)
    set(nvcc_names nvcc)
  endif()
  find_program(nvcc NAMES ${nvcc_names} HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin NO_CACHE)
endif()
if(NOT CUHASH_CUDA OR NOT nvcc)
  message(STATUS "cuhash: building without CUDA")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  cuhash_select_cuda_host_compiler("${nvcc}")
  set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "The CUDA compiler" FORCE)
endif()
# A normal variable keeps enable_language from caching a default, so this follows CUHASH_ALL_GPUS.
set(requested_architectures "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
if(NOT requested_architectures)
  set(CMAKE_CUDA_ARCHITECTURES 75)
endif()
enable_language(CUDA)
if(NOT requested_architectures AND CUHASH_ALL_GPUS)
  cuhash_list_cuda_architectures("${nvcc}" CMAKE_CUDA_ARCHITECTURES)
elseif(NOT requested_architectures AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(CMAKE_CUDA_ARCHITECTURES native)
endif()
find_package(CUDAToolkit 12 REQUIRED)
set(CUHASH_HAS_CUDA ON)

# The directories of nvcc's host compiler hold an older libstdc++, which must not reach the link.
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
