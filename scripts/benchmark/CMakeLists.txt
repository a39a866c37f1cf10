# Each file of peers/ is a Lua module, `require "peers_<name>"`, compiled for this machine's
# processor. The baselines read buffers through their pointers and share no code with the library.
find_package(Boost 1.81 REQUIRED CONFIG)
file(GLOB peers CONFIGURE_DEPENDS peers/*.c peers/*.cpp)
if(NOT (CUHASH_LASZIP_INCLUDE AND CUHASH_LASZIP_LIBRARY))
  list(FILTER peers EXCLUDE REGEX "laszip\\.c$")
endif()
if(CUHASH_HAS_CUDA)
  list(APPEND peers peers/gpu.cu peers/sorted_gpu.cu)
  find_path(CUHASH_CUCO_INCLUDE cuco/static_map.cuh)
  if(CUHASH_CUCO_INCLUDE)
    list(APPEND peers peers/cuco.cu)
    set_source_files_properties(peers/cuco.cu PROPERTIES
                                COMPILE_OPTIONS "-isystem=${CUHASH_CUCO_INCLUDE};--expt-relaxed-constexpr")
  endif()
endif()
foreach(source IN LISTS peers)
  get_filename_component(name "${source}" NAME_WE)
  add_library(peers_${name} MODULE "${source}")
  target_include_directories(peers_${name} SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(peers_${name} PRIVATE Boost::headers)
  target_compile_options(peers_${name} PRIVATE $<$<COMPILE_LANGUAGE:C,CXX>:-march=native>
                         $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
  set_target_properties(peers_${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                        CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/benchmark")
endforeach()
find_package(octomap REQUIRED CONFIG)
target_link_libraries(peers_octomap PRIVATE octomap octomath)
target_compile_options(peers_octomap PRIVATE -Wno-cpp)  # OctoMap includes <ciso646>
target_link_libraries(peers_c_api PRIVATE cuhash::lua)
if(TARGET peers_laszip)
  target_include_directories(peers_laszip SYSTEM PRIVATE "${CUHASH_LASZIP_INCLUDE}")
  target_link_libraries(peers_laszip PRIVATE "${CUHASH_LASZIP_LIBRARY}")
endif()
