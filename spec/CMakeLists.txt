# ---- The CUDA back end on the emulator

add_library(cuhash_emulator OBJECT emulator/call_counts.cpp emulator/devices.cpp emulator/fibers.cpp
                                   emulator/graphs.cpp emulator/memory.cpp emulator/streams.cpp)
cuhash_add_emulated_sources(cuhash_emulator)
target_sources(cuhash_emulated_objects INTERFACE $<TARGET_OBJECTS:cuhash_emulator>)
set_source_files_properties(emulator/fibers.cpp PROPERTIES
                            COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")

add_library(cuhash_emulated_lua MODULE)
cuhash_link(cuhash_emulated_lua emulated)
target_link_libraries(cuhash_emulated_lua PRIVATE cuhash_src_lua)
set_target_properties(cuhash_emulated_lua PROPERTIES PREFIX "" OUTPUT_NAME cuhash
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/emulated")

# ---- Tests in C and CUDA. Each runs against the library, and against the emulator.

file(GLOB native_tests CONFIGURE_DEPENDS c/*_test.c c/*_test.cu)
foreach(source IN LISTS native_tests)
  get_filename_component(name "${source}" NAME_WE)
  set(programs ${name}_emulated)
  add_executable(${name}_emulated)
  cuhash_link(${name}_emulated emulated)
  target_link_libraries(${name}_emulated PRIVATE cuhash_src_lua)
  if(source MATCHES "\\.cu$")
    cuhash_add_emulated_sources(${name}_emulated "${source}")
  else()
    target_sources(${name}_emulated PRIVATE "${source}")
  endif()
  if(CUHASH_HAS_CUDA OR source MATCHES "\\.c$")
    list(APPEND programs ${name})
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE cuhash::lua Threads::Threads m)
  endif()
  foreach(program IN LISTS programs)
    target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}" ${cuhash_public_includes} ${LUA_INCLUDE_DIR})
    target_link_libraries(${program} PRIVATE ${LUA_LIBRARIES})
    set_target_properties(${program} PROPERTIES C_STANDARD 99)
    add_test(NAME ${program} COMMAND ${program} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_tests_properties(${program} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800 ENVIRONMENT
      "LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt")
  endforeach()
  set_property(TEST ${name}_emulated APPEND PROPERTY ENVIRONMENT CUHASH_EMULATE_TWO_GPUS=1)
endforeach()

if(TARGET cuhash_mpi_lua)
  add_subdirectory(mpi)
endif()

# ---- Fuzz targets. With clang and CUHASH_SANITIZE=address,undefined,fuzzer-no-link they are
# libFuzzer programs; otherwise they only replay their corpus.

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*_fuzz.c)
foreach(source IN LISTS fuzz_targets)
  get_filename_component(name "${source}" NAME_WE)
  string(REPLACE _fuzz "" format ${name})
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE cuhash::cuhash)
  if(CUHASH_SANITIZE MATCHES fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name} PRIVATE fuzz/replay.c)
  endif()
  file(GLOB corpus CONFIGURE_DEPENDS fuzz/corpus/${format}/*)
  add_test(NAME ${name} COMMAND ${name} ${corpus})
endforeach()

# ---- The installed package, with the examples built against it

if(NOT CUHASH_SANITIZE)
  add_test(NAME installed COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/packaging/install-and-move"
                                  "${PROJECT_BINARY_DIR}")
endif()

# ---- The specs

find_program(CUHASH_BUSTED busted REQUIRED)

# The interpreter is not built with the sanitizer, whose runtime has to be loaded first.
set(preload "")
if(CUHASH_SANITIZE MATCHES address)
  foreach(library libasan.so libstdc++.so)
    execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=${library}
                    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
    string(APPEND preload "${path}:")
  endforeach()
endif()

# Writes the script `name`, which runs busted on the module in `directory` with `variables` in its environment.
function(cuhash_add_spec_runner name directory variables)
  set(script "${PROJECT_BINARY_DIR}/${name}")
  file(CONFIGURE OUTPUT "${script}" @ONLY CONTENT [[#!/bin/sh
cd "@PROJECT_SOURCE_DIR@" || exit
export CUHASH_BUILD="@PROJECT_BINARY_DIR@" CUHASH_SPEC_PRELOAD="@preload@" @variables@
export LUA_CPATH_5_4="@PROJECT_BINARY_DIR@/@directory@/?.so;${LUA_CPATH:-;}"
exec spec/support/lua "@CUHASH_BUSTED@" "$@"
]])
  file(CHMOD "${script}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()

cuhash_add_spec_runner(specs lua "")
cuhash_add_spec_runner(specs-emulated emulated "CUHASH_DEVICE=cuda:0 CUHASH_SPEC_DEVICE=cuda:0")

# A test for each directory of specs, so that ctest runs them in parallel.
file(GLOB spec_directories CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_spec.lua)
list(TRANSFORM spec_directories REPLACE "/.*" "")
list(REMOVE_DUPLICATES spec_directories)
foreach(directory IN LISTS spec_directories)
  add_test(NAME specs_${directory} COMMAND "${PROJECT_BINARY_DIR}/specs" spec/${directory})
  add_test(NAME specs_${directory}_emulated COMMAND "${PROJECT_BINARY_DIR}/specs-emulated" spec/${directory})
endforeach()
foreach(vectors baseline avx2)
  add_test(NAME specs_${vectors} COMMAND "${PROJECT_BINARY_DIR}/specs" --tags=vectors)
  set_tests_properties(specs_${vectors} PROPERTIES
                       ENVIRONMENT "CUHASH_VECTORS=${vectors};CUHASH_SPEC_DEVICE=cpu")
endforeach()
