# The specs of this directory start the ranks, of Lua scripts and of this program.
foreach(program mpi_failures mpi_failures_emulated)
  add_executable(${program} failures.c)
  target_link_libraries(${program} PRIVATE cuhash::mpi MPI::MPI_C)
  set_target_properties(${program} PROPERTIES C_STANDARD 99)
endforeach()
target_link_libraries(mpi_failures PRIVATE cuhash::cuhash)
cuhash_link(mpi_failures_emulated emulated)

# cuhash.mpi has no device code, so the emulated module uses the same file.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/emulated")
file(CREATE_LINK ../lua/cuhash "${PROJECT_BINARY_DIR}/emulated/cuhash" SYMBOLIC)
