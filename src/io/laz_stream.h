// The C++ streams through which LASzip reads an open input, and writes to memory.
#ifndef CUHASH_SRC_IO_LAZ_STREAM_H
#define CUHASH_SRC_IO_LAZ_STREAM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Reads exactly `size` bytes at `offset`, or returns false.
typedef bool ch_stream_read_function(void *user_data, uint64_t offset, void *destination,
                                     size_t size);

typedef struct ch_laz_stream ch_laz_stream;

size_t ch_get_laz_stream_size(void);

// Constructs a stream of `size` bytes in `memory`, which holds ch_get_laz_stream_size() bytes.
ch_laz_stream *ch_construct_laz_stream(void *memory, ch_stream_read_function *read, void *user_data,
                                       uint64_t size);
void ch_destroy_laz_stream(ch_laz_stream *stream);

// Calls `open_function`, which is laszip_open_reader_stream, and returns whether it succeeded.
bool ch_open_laz_stream(ch_laz_stream *stream, void *open_function, void *laszip_handle);

typedef struct ch_laz_output ch_laz_output;

// Calls `open_function`, which is laszip_open_writer_stream, to compress points into memory with no
// file header. Returns NULL on failure. Close the handle's writer before destroying the result.
ch_laz_output *ch_open_laz_output(void *open_function, void *laszip_handle);

// The bytes written so far, or NULL if memory ran out.
const char *ch_get_laz_output_bytes(const ch_laz_output *output, size_t *size);
void ch_destroy_laz_output(ch_laz_output *output);

#ifdef __cplusplus
}
#endif

#endif
