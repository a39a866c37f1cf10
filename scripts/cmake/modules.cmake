# A module is a directory of src/ or kernels/. It sees only its own headers, the public ones, and those
# of the modules that it lists, so the compiler enforces the layers.

set(cuhash_cpu_targets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND cuhash_cpu_targets avx2 avx512)
  set(cuhash_avx2_flags -march=x86-64-v3)
  set(cuhash_avx512_flags -march=x86-64-v4 -mavx512vpopcntdq -mprefer-vector-width=512)
endif()

# cuhash_device.h finds the inline code of kernels/ under the name that it is installed with.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/kernels" "${PROJECT_BINARY_DIR}/include/cuhash" SYMBOLIC)
set(cuhash_public_includes "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src/include>"
                           "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")

# A library is the objects of `host`, and those of either `cuda` or `emulated`.
foreach(group host cuda emulated)
  add_library(cuhash_${group}_objects INTERFACE)
endforeach()

# Adds `sources` to `target` as `extension` files. A source can have only one language in a project,
# so each is included by a generated file.
function(cuhash_add_wrapped_sources target extension)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    cmake_path(GET source STEM name)
    set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${name}.${extension}")
    file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include <cuda_runtime.h>\n#include \"${source}\"\n")
    target_sources(${target} PRIVATE "${wrapper}")
  endforeach()
endfunction()

# Compiles CUDA sources for the emulator, with thresholds so low that small inputs take every path.
function(cuhash_add_emulated_sources target)
  cuhash_add_wrapped_sources(${target} cpp ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/spec/emulator")
  target_compile_definitions(${target} PRIVATE CH_LOW_THRESHOLDS)
  target_compile_options(${target} PRIVATE -Wno-unknown-pragmas -O1)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 20)
endfunction()

# Adds an object library to a group, with the calling module's `includes` and `arg_LIBRARIES`.
function(cuhash_add_objects target group)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} PRIVATE ${includes})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  if(group)
    target_sources(cuhash_${group}_objects INTERFACE $<TARGET_OBJECTS:${target}>)
    target_link_libraries(cuhash_${group}_objects INTERFACE ${target})
  endif()
endfunction()

# Defines the current directory's module, as the target cuhash_<path>, such as cuhash_src_io.
#   SOURCES     compiled once
#   CPU         compiled for each instruction set
#   CUDA        compiled by nvcc, and for the emulator
#   PORTABLE    compiled as both CPU and CUDA, with CH_LAUNCHER naming the elementwise launcher
#   DEPENDS     the directories whose headers it may include; each must be added earlier
#   LIBRARIES   external libraries
#   STANDALONE  excludes it from the C library
function(cuhash_add_module)
  cmake_parse_arguments(PARSE_ARGV 0 arg STANDALONE "" "SOURCES;CPU;CUDA;PORTABLE;DEPENDS;LIBRARIES")
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE path)
  string(MAKE_C_IDENTIFIER "cuhash/${path}" name)
  set(includes "${CMAKE_CURRENT_BINARY_DIR}/visible" ${cuhash_public_includes})
  file(REMOVE_RECURSE "${CMAKE_CURRENT_BINARY_DIR}/visible")
  foreach(directory IN LISTS arg_DEPENDS path)
    if(NOT directory STREQUAL path)
      # Fails for a directory that comes later, which rules out cycles.
      get_directory_property(unused DIRECTORY "${PROJECT_SOURCE_DIR}/${directory}" SOURCE_DIR)
    endif()
    set(link "${CMAKE_CURRENT_BINARY_DIR}/visible/${directory}")
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY "${parent}")
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${directory}" "${link}" SYMBOLIC)
  endforeach()

  if(arg_STANDALONE)
    cuhash_add_objects(${name} "" ${arg_SOURCES})
  elseif(arg_SOURCES)
    cuhash_add_objects(${name} host ${arg_SOURCES})
  endif()
  if(arg_CPU OR arg_PORTABLE)
    foreach(cpu IN LISTS cuhash_cpu_targets)
      cuhash_add_objects(${name}_${cpu} host ${arg_CPU} ${arg_PORTABLE})
      target_compile_definitions(${name}_${cpu} PRIVATE CH_TARGET=${cpu}
                                 CH_LAUNCHER="kernels/cpu/elementwise.h")
      target_compile_options(${name}_${cpu} PRIVATE ${cuhash_${cpu}_flags})
    endforeach()
  endif()
  if(NOT arg_CUDA AND NOT arg_PORTABLE)
    return()
  endif()
  set(cuda_launcher CH_LAUNCHER="kernels/cuda/elementwise.cuh")
  if(CUHASH_HAS_CUDA)
    cuhash_add_objects(${name}_cuda cuda ${arg_CUDA})
    cuhash_add_wrapped_sources(${name}_cuda cu ${arg_PORTABLE})
    target_link_libraries(${name}_cuda PRIVATE CUDA::cudart_static)
    # CUB's NVTX ranges would load a tool's library even into a process that the tool does not track.
    target_compile_definitions(${name}_cuda PRIVATE NVTX_DISABLE ${cuda_launcher})
  endif()
  if(CUHASH_TESTS)
    cuhash_add_objects(${name}_emulated emulated)
    cuhash_add_emulated_sources(${name}_emulated ${arg_CUDA} ${arg_PORTABLE})
    target_compile_definitions(${name}_emulated PRIVATE ${cuda_launcher})
  endif()
endfunction()

# Links the whole library into `target`, with `gpu_group` as its CUDA back end. It is never unloaded,
# because handles that a host retains, and their threads, may outlive the Lua state.
function(cuhash_link target gpu_group)
  target_link_libraries(${target} PRIVATE cuhash_host_objects cuhash_${gpu_group}_objects)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--as-needed LINKER:-Bsymbolic
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map")
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()
