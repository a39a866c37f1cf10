// The table of file formats. Each is implemented in its own file.
#ifndef CUHASH_SRC_IO_FORMATS_H
#define CUHASH_SRC_IO_FORMATS_H

#include "src/io/reader.h"
#include "src/io/save.h"

typedef void ch_open_function(ch_call *call, cuhash_reader *reader,
                              const cuhash_read_options *options);

typedef struct ch_file_format {
  const char *name;  // also its extension
  ch_open_function *open;
  const ch_format_writer *writer;  // NULL for a read-only format
} ch_file_format;

// The format called `name` or, if that is NULL, the one of the path's extension.
const ch_file_format *ch_find_file_format(ch_call *call, const char *path, const char *name,
                                          bool is_saving);

// Copies `options`, which begin with their size and may be NULL, over the zeroed `destination`.
bool ch_copy_options(ch_call *call, void *destination, size_t size, const void *options);

// Releases the allocations of a reader or a writer, which are linked through `older`.
void ch_release_storage_list(cuhash_storage *newest);

// Fails if file descriptors have run out, which a failed dlopen does not report in errno.
void ch_check_descriptor_is_available(ch_call *call, const char *path);

ch_open_function ch_open_npy, ch_open_text, ch_open_xyz, ch_open_ply, ch_open_pcd, ch_open_las;
ch_open_function ch_open_bin, ch_open_bpk, ch_open_obj, ch_open_stl, ch_open_gltf;
extern const ch_format_writer ch_npy_writer, ch_csv_writer, ch_tsv_writer, ch_txt_writer,
    ch_xyz_writer, ch_pts_writer, ch_ply_writer, ch_pcd_writer, ch_las_writer, ch_laz_writer,
    ch_bpk_writer, ch_obj_writer, ch_stl_writer;

#endif
