# The C examples, as a separate project that depends on cuhash.
cmake_minimum_required(VERSION 4.4)
project(cuhash_examples LANGUAGES C)

if(NOT TARGET cuhash::cuhash)
  find_package(cuhash 0.1 REQUIRED)
endif()
find_package(Lua 5.4 EXACT REQUIRED)

add_executable(lookup lookup.c)
target_link_libraries(lookup PRIVATE cuhash::cuhash)

add_executable(frames frames.c)
target_include_directories(frames PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(frames PRIVATE cuhash::lua ${LUA_LIBRARIES})
