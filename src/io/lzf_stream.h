// Decompresses an LZF stream in chunks; liblzf accepts only complete streams.
#ifndef CUHASH_SRC_IO_LZF_STREAM_H
#define CUHASH_SRC_IO_LZF_STREAM_H

#include "kernels/runtime/portable.h"
#include "src/support/input.h"

enum {
  CH_LZF_MAX_DISTANCE = 8192,      // of a back-reference
  CH_LZF_MAX_MATCH_BYTES = 264,    // the output of one token
  CH_LZF_MAX_RATIO = 88,           // for a token of three bytes
  CH_LZF_CHUNK_BYTES = 512 << 10,  // the maximum size of one read
  CH_LZF_HISTORY_BYTES = CH_LZF_MAX_DISTANCE + CH_LZF_MAX_MATCH_BYTES
};

// A copyable position in a stream. Initialize `input`, `read_error` and the offsets; zero the rest.
typedef struct ch_lzf_stream {
  const ch_input *input;
  int *read_error;                   // receives the errno value of a failed read
  uint64_t next_offset, end_offset;  // in the file; `next_offset` is 0 in an invalid stream
  int64_t output_size;               // bytes decompressed from the tokens before `next_offset`
  int history_size;
  unsigned char history[CH_LZF_HISTORY_BYTES];  // the end of that output
} ch_lzf_stream;

typedef struct ch_lzf_workspace {
  unsigned char compressed[2 * (CH_LZF_CHUNK_BYTES + 2 * CH_LZF_HISTORY_BYTES)],
      decompressed[CH_LZF_CHUNK_BYTES + 2 * CH_LZF_HISTORY_BYTES];
} ch_lzf_workspace;

static inline bool ch_lzf_can_read(const ch_lzf_stream *stream, int64_t offset) {
  return stream->next_offset && offset >= stream->output_size - stream->history_size;
}

// Returns `size` bytes of output at `offset`, in `workspace`. Requires ch_lzf_can_read. Returns
// NULL if the stream is corrupt or a read fails.
const unsigned char *ch_lzf_read(ch_lzf_stream *stream, ch_lzf_workspace *workspace, int64_t offset,
                                 int64_t size);

#endif
