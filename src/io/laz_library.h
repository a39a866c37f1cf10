// LASzip's functions, which are loaded when a LAZ file is first used.
#ifndef CUHASH_SRC_IO_LAZ_LIBRARY_H
#define CUHASH_SRC_IO_LAZ_LIBRARY_H

#include "kernels/runtime/call.h"

#define CH_LASZIP_ADVICE                                                                    \
  "install LASzip (laszip from conda-forge, or liblaszip-dev where the system has it) and " \
  "build cuhash with its prefix in CMAKE_PREFIX_PATH, or use .las"

#ifdef CH_LASZIP

#include <laszip_api.h>

// clang-format off
#define CH_LASZIP_FUNCTIONS(X)                                                                 \
  X(create) X(destroy) X(get_error) X(decompress_selective) X(get_header_pointer)              \
  X(get_point_pointer) X(seek_point) X(read_point) X(close_reader) X(set_chunk_size)           \
  X(request_native_extension) X(write_point) X(close_writer)
// clang-format on

typedef struct ch_laszip {
#define CH_DECLARE(name) typeof(laszip_##name) *name;
  CH_LASZIP_FUNCTIONS(CH_DECLARE)
#undef CH_DECLARE
  void *open_reader_stream, *open_writer_stream;  // for laz_stream.h
  laszip_I32 (*create_record)(laszip_POINTER handle, laszip_U8 **bytes, laszip_U32 *size);
} ch_laszip;

// `path` is the LAZ file's, for messages.
bool ch_load_laszip(ch_call *call, const char *path, ch_laszip *laszip);

#endif

#endif
