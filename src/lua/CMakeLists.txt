# Generates a C file that embeds every file under lua/, by module name.
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/lua" "${PROJECT_SOURCE_DIR}/lua/*.lua")
set(texts "")
set(entries "")
foreach(file IN LISTS lua_files)
  string(REGEX REPLACE "(/init)?\\.lua$" "" name "${file}")
  string(REPLACE "/" "." name "${name}")
  string(MAKE_C_IDENTIFIER "${name}" symbol)
  string(APPEND texts "static const unsigned char ${symbol}[] = {\n#embed \"${PROJECT_SOURCE_DIR}/lua/${file}\"\n, 0};\n")
  string(APPEND entries "  {\"${name}\", (const char *)${symbol}, sizeof ${symbol} - 1},\n")
endforeach()
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded_lua.c")
file(CONFIGURE OUTPUT "${embedded}" CONTENT [[
// ccache:disable, since it does not track embedded files.
#include "src/lua/binding.h"
@texts@
const chl_source chl_sources[] = {
@entries@  {}};
]])

cuhash_add_module(STANDALONE
  SOURCES arguments.c bins.c bins_files.c bins_formats.c buffer.c buffer_operations.c devices.c
    escape.c file_header.c garbage.c grid.c handle.c internal.c lists.c load.c lookup.c map.c meshes.c
    module.c packs.c pictures.c pool.c rays.c registration.c save.c search.c sharded.c state.c table.c
    tiled.c voxels.c "${embedded}")
target_include_directories(cuhash_src_lua SYSTEM PUBLIC ${LUA_INCLUDE_DIR})
