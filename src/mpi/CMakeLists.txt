# The only code that links MPI. It calls nothing in the library, so it serves libcuhash.so and the
# Lua module alike.
cuhash_add_module(STANDALONE SOURCES transport.c LIBRARIES MPI::MPI_C)

add_library(cuhash_mpi SHARED)
add_library(cuhash::mpi ALIAS cuhash_mpi)
target_link_libraries(cuhash_mpi PRIVATE cuhash_src_mpi MPI::MPI_C)
target_include_directories(cuhash_mpi INTERFACE ${cuhash_public_includes})
target_link_options(cuhash_mpi PRIVATE LINKER:--as-needed)
set_target_properties(cuhash_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS cuhash_mpi EXPORT cuhash LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(FILES ../include/cuhash_mpi.h DESTINATION include)

if(CUHASH_LUA)
  add_library(cuhash_mpi_lua MODULE lua_module.c)
  target_include_directories(cuhash_mpi_lua PRIVATE "${PROJECT_SOURCE_DIR}" ${cuhash_public_includes})
  target_include_directories(cuhash_mpi_lua SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(cuhash_mpi_lua PRIVATE cuhash_src_mpi MPI::MPI_C)
  # Its exit handler runs after lua_close.
  target_link_options(cuhash_mpi_lua PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
  set_target_properties(cuhash_mpi_lua PROPERTIES PREFIX "" OUTPUT_NAME mpi
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lua/cuhash")
  install(TARGETS cuhash_mpi_lua LIBRARY DESTINATION lib/lua/5.4/cuhash)
endif()
