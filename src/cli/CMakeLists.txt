pkg_check_modules(CUHASH_EDIT REQUIRED IMPORTED_TARGET libedit)
add_executable(cuhash_command main.c editor.c progress.c)
target_include_directories(cuhash_command PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(cuhash_command SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(cuhash_command PRIVATE cuhash::lua ${LUA_LIBRARIES} PkgConfig::CUHASH_EDIT
                      Threads::Threads)
set_target_properties(cuhash_command PROPERTIES OUTPUT_NAME cuhash
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
                      INSTALL_RPATH "$ORIGIN/../lib/lua/5.4")
