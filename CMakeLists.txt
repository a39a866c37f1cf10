cmake_minimum_required(VERSION 4.4)
project(cuhash VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Exact lookup from integer N-D coordinates to rows")

option(CUHASH_CUDA "Build the CUDA back end, if the Toolkit is found" ON)
option(CUHASH_ALL_GPUS "Compile for every GPU architecture, not only this machine's" ON)
option(CUHASH_LUA "Build the Lua module" ON)
option(CUHASH_COMMAND "Build the command, which needs the module" ON)
option(CUHASH_MPI "Build the MPI library and Lua module, if MPI is found" ON)
option(CUHASH_TESTS "Build the C tests and the CUDA emulator" OFF)
option(CUHASH_BENCHMARKS "Build the benchmark's baselines and peers" OFF)
option(CUHASH_WERROR "Treat warnings as errors" OFF)
set(CUHASH_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(scripts/cmake/toolchain.cmake)
include(scripts/cmake/cuda.cmake)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CUHASH_XXHASH REQUIRED IMPORTED_TARGET libxxhash)

include(scripts/cmake/modules.cmake)

# Each module depends only on earlier ones.
foreach(module runtime cpu cuda array table voxels map search mesh geometry tiled sharded bins)
  add_subdirectory(kernels/${module})
endforeach()
foreach(module array core support table voxels map search mesh geometry tiled sharded pack io bins picture)
  add_subdirectory(src/${module})
endforeach()

add_library(cuhash SHARED)
add_library(cuhash::cuhash ALIAS cuhash)
cuhash_link(cuhash cuda)
target_include_directories(cuhash INTERFACE ${cuhash_public_includes})
set_target_properties(cuhash PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# ---- The Lua module

if(CUHASH_LUA)
  find_package(Lua 5.4 EXACT REQUIRED)
  add_subdirectory(src/lua)

  # It contains the library too, so that one file is all `require` needs, and links no Lua.
  add_library(cuhash_lua SHARED)
  add_library(cuhash::lua ALIAS cuhash_lua)
  cuhash_link(cuhash_lua cuda)
  target_link_libraries(cuhash_lua PRIVATE cuhash_src_lua)
  target_include_directories(cuhash_lua INTERFACE ${cuhash_public_includes})
  set_target_properties(cuhash_lua PROPERTIES PREFIX "" OUTPUT_NAME cuhash
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lua")
  if(CUHASH_COMMAND)
    add_subdirectory(src/cli)
  endif()
endif()

if(CUHASH_MPI)
  find_package(MPI 3.0 COMPONENTS C)
  if(MPI_C_FOUND)
    add_subdirectory(src/mpi)
  endif()
endif()

include(scripts/cmake/install.cmake)

if(CUHASH_TESTS)
  enable_testing()
  add_subdirectory(spec)
endif()
if(CUHASH_BENCHMARKS)
  add_subdirectory(scripts/benchmark)
endif()
