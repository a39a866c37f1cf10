// Helpers shared by the mesh formats.
#ifndef CUHASH_SRC_IO_MESH_H
#define CUHASH_SRC_IO_MESH_H

#include "src/io/formats.h"

enum { CH_STL_HEADER_BYTES = 84, CH_STL_RECORD_BYTES = 50 };

// ---- faces.c

typedef struct ch_index_list {
  cuhash_storage *storage;
  int32_t *indices;
  int64_t count, capacity;
} ch_index_list;

// Turns the polygons of a file into triangles.
struct ch_face_builder {
  cuhash_reader *reader;
  cuhash_array vertices;  // in host memory
  int first_index;        // the number of the first vertex in the file, for messages
  int64_t polygon_count;
  ch_index_list corners, triangles;  // of the current polygon, and of the finished ones
};

// `index` counts from 0. It is a double because PLY lists may have any type.
void ch_add_corner(ch_call *call, ch_face_builder *builder, double index);

// A polygon of n corners gives n - 2 triangles with its orientation.
void ch_finish_polygon(ch_call *call, ch_face_builder *builder);

// The file's triangles as an F x 3 i32 host temporary, from `base`.
cuhash_array ch_read_triangles(ch_call *call, cuhash_reader *reader, const cuhash_array *vertices,
                               int base);

// ---- mesh.c

// Sets the reader's rows to `records`, of x, y, z and, if that is 6 columns, red, green and blue.
// Their memory must belong to the reader.
void ch_set_vertex_records(ch_call *call, cuhash_reader *reader, cuhash_array records);

// The whole file, in memory that belongs to the reader. Returns NULL on failure.
char *ch_load_file_bytes(ch_call *call, cuhash_reader *reader);

// The first row of a host array that holds a NaN or an infinity, or -1.
int64_t ch_find_non_finite_row(const cuhash_array *vertices);

static inline double ch_get_f32_error(double value) {
  return ch_overflows_float(value, CUHASH_F32) ? INFINITY : fabs((float)value - value);
}

// Whether rounding to f32, which moves a coordinate by up to `max_error`, distorts the N x 3 host
// `vertices` because they are far from the origin, as map coordinates are.
bool ch_is_rounding_significant(const cuhash_array *vertices, double max_error);

// Checks the vertices and `faces`, and sets the state's `faces`.
void ch_prepare_saved_faces(ch_call *call, ch_save_state *state, const cuhash_array *vertices,
                            const cuhash_array *faces, int base);

#endif
