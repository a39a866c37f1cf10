find_package(FastFloat REQUIRED CONFIG)
pkg_check_modules(CUHASH_LZF REQUIRED IMPORTED_TARGET liblzf)
cuhash_add_module(
  SOURCES bin.c bindings.c bpk.c cells.c columns.c decode.c dialect.c formats.c head.c las.c laz.c
    laz_stream.cpp lines.c lzf_stream.c names.c npy.c numbers.cpp pcd.c ply.c reader.c records.c
    row_parser.c save.c text.c text_save.c
    las_crs.c las_layout.c las_encoder.c las_save.c laz_chunk_table.c laz_library.c laz_save.c
    point_fields.c streaming_writer.c
    assimp_formats.c assimp_import.c faces.c gltf_check.c mesh.c obj.c ply_faces.c stl_save.c
  DEPENDS kernels/runtime kernels/array src/array src/support src/pack
  LIBRARIES FastFloat::fast_float PkgConfig::CUHASH_LZF ${CMAKE_DL_LIBS} PkgConfig::CUHASH_XXHASH)

# LASzip is loaded when a LAZ file is first used. Linking it would slow every start, and would put
# its directory, which may hold another libstdc++, on the library's search path.
find_path(CUHASH_LASZIP_INCLUDE laszip_api.h PATH_SUFFIXES laszip)
find_library(CUHASH_LASZIP_LIBRARY NAMES liblaszip.so.8 laszip)
if(CUHASH_LASZIP_INCLUDE AND CUHASH_LASZIP_LIBRARY)
  set_source_files_properties(laz.c laz_library.c laz_save.c PROPERTIES
    COMPILE_DEFINITIONS "CH_LASZIP=\"${CUHASH_LASZIP_LIBRARY}\""
    COMPILE_OPTIONS "-isystem${CUHASH_LASZIP_INCLUDE}")
else()
  message(STATUS "cuhash: building without LASzip, so without .laz")
endif()

# Assimp is loaded when an STL or glTF file is first read, by the soname that matches its headers.
find_package(assimp CONFIG QUIET)
if(assimp_FOUND)
  set_source_files_properties(assimp_import.c PROPERTIES
    COMPILE_DEFINITIONS "CH_ASSIMP_SONAME=\"$<TARGET_SONAME_FILE_NAME:assimp::assimp>\""
    INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:assimp::assimp,INTERFACE_INCLUDE_DIRECTORIES>")
else()
  message(STATUS "cuhash: building without Assimp, so without reading STL and glTF")
endif()
