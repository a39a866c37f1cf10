// Checks the JSON of a glTF file for the defects on which Assimp 5.2 crashes or silently loses
// data.
#ifndef CUHASH_SRC_IO_GLTF_CHECK_H
#define CUHASH_SRC_IO_GLTF_CHECK_H

#include "src/io/reader.h"

typedef struct ch_gltf_summary {
  double triangle_count;  // that the scene declares
  double max_error;       // of rounding its nodes' translations and matrices to f32
} ch_gltf_summary;

// Also renames, in `json`, the members that hold no static geometry, so that Assimp skips them.
ch_gltf_summary ch_check_gltf(ch_call *call, const cuhash_reader *reader, char *json, size_t size);

#endif
