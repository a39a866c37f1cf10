# Compiler versions, language standards, warnings, floating-point rules and link options.
set(min_version_GNU 16)
set(min_version_Clang 22)
foreach(language C CXX)
  set(id ${CMAKE_${language}_COMPILER_ID})
  set(version ${CMAKE_${language}_COMPILER_VERSION})
  if(NOT min_version_${id} OR version VERSION_LESS min_version_${id})
    message(FATAL_ERROR "cuhash needs GCC ${min_version_GNU} or clang ${min_version_Clang}, or newer, "
                        "but ${CMAKE_${language}_COMPILER} is ${id} ${version}. "
                        "Set CC and CXX, and configure in an empty build directory.")
  endif()
endforeach()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CUHASH_WERROR})

# Without fused multiply-adds both devices round alike. Ignoring errno and traps changes no value,
# and lets floor and comparisons vectorise.
set(host_flags -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
               -fno-trapping-math -fno-strict-aliasing)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>")
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

# DT_RUNPATH, unlike the DT_RPATH that some linkers default to, is overridden by LD_LIBRARY_PATH.
add_link_options(LINKER:--enable-new-dtags)

# Optimises the library even inside a project that has no build type.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O3)
endif()

if(CUHASH_SANITIZE)
  set(sanitizer_flags -fsanitize=${CUHASH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -O1)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizer_flags}>")
  add_link_options(-fsanitize=${CUHASH_SANITIZE})
  add_compile_definitions(CH_LOW_THRESHOLDS)
else()
  # The compiler's C++ runtime may be newer than that of the system where cuhash is installed.
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
