// Imports a file through Assimp, which is loaded when it is first needed.
#ifndef CUHASH_SRC_IO_ASSIMP_IMPORT_H
#define CUHASH_SRC_IO_ASSIMP_IMPORT_H

#include "src/io/mesh.h"

// All instances of a scene's meshes, with their nodes' transforms applied, in the reader's memory.
typedef struct ch_imported_mesh {
  cuhash_array vertices;  // N x 3 f64
  int32_t *triangles;
  int64_t triangle_count;
} ch_imported_mesh;

// `bytes` is the file's contents, and `name` a file name whose extension selects Assimp's importer.
// Files that it refers to must lie in the directory of the reader's file, or below.
ch_imported_mesh ch_import_mesh(ch_call *call, cuhash_reader *reader, ch_span bytes,
                                const char *name);

#endif
