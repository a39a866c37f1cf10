// The parsed header of a PLY file.
#ifndef CUHASH_SRC_IO_PLY_H
#define CUHASH_SRC_IO_PLY_H

#include "src/io/formats.h"

typedef struct ch_ply_property {
  int size;
  int length_size;  // of the integer before a list; 0 for a single value
  cuhash_dtype dtype, length_dtype;
} ch_ply_property;

typedef struct ch_ply_element {
  ch_span name;
  int64_t row_count, stride;  // `stride` excludes lists
  ch_ply_property *properties;
  int property_count;
  bool has_lists;
  uint64_t start;  // the file offset of its first row or, in ASCII, the rows before it
} ch_ply_element;

typedef struct ch_ply_file {
  ch_ply_element *elements, *vertices, *faces;
  const ch_ply_property *vertex_indices;  // of `faces`
  ch_ply_property *properties;
  int element_count, property_count;
  bool has_format;
  ch_read_buffer buffer;  // for binary elements with lists
  // For binary vertices with lists:
  uint64_t next;  // the offset of `next_row`, or 0
  int64_t next_row;
  unsigned char *staging;
} ch_ply_file;

ch_read_faces_function ch_read_ply_faces;
ch_save_function ch_write_ply_faces;

#endif
