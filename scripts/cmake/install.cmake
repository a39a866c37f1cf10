# Install rules and the Debian package. Every path is relative, so the prefix can move.
include(CMakePackageConfigHelpers)

install(TARGETS cuhash EXPORT cuhash LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(FILES src/include/cuhash.h src/include/cuhash_device.h src/include/cuhash_sharded.h
        DESTINATION include)
install(FILES kernels/runtime/portable.h DESTINATION include/cuhash/runtime)
install(FILES kernels/table/codec.h kernels/table/layout.h kernels/table/lookup.h
        DESTINATION include/cuhash/table)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/cuhash)
install(DIRECTORY docs DESTINATION share/doc/cuhash)

if(CUHASH_LUA)
  set_target_properties(cuhash_lua PROPERTIES EXPORT_NAME lua)
  install(TARGETS cuhash_lua EXPORT cuhash LIBRARY DESTINATION lib/lua/5.4 INCLUDES DESTINATION include)
  install(FILES src/include/cuhash_lua.h DESTINATION include)
  install(DIRECTORY lua/cuhash/meta/ DESTINATION share/cuhash/luals)
  if(CUHASH_COMMAND)
    install(TARGETS cuhash_command RUNTIME DESTINATION bin)
  endif()
endif()

set(generated "${PROJECT_BINARY_DIR}/package")
write_basic_package_version_file("${generated}/cuhash-config-version.cmake"
                                 COMPATIBILITY SameMinorVersion)
install(EXPORT cuhash NAMESPACE cuhash:: FILE cuhash-config.cmake DESTINATION lib/cmake/cuhash)
install(FILES "${generated}/cuhash-config-version.cmake" DESTINATION lib/cmake/cuhash)

file(CONFIGURE OUTPUT "${generated}/cuhash.pc" @ONLY CONTENT [[
prefix=${pcfiledir}/../..
libdir=${prefix}/lib

Name: cuhash
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/include
Libs: -L${libdir} -lcuhash
]])
install(FILES "${generated}/cuhash.pc" DESTINATION lib/pkgconfig)

# A package must run on any supported GPU.
if(PROJECT_IS_TOP_LEVEL AND CUHASH_ALL_GPUS)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The cuhash authors")
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS lua-argparse)
  include(CPack)
endif()
