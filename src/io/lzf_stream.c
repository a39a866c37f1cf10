// Each chunk becomes a complete stream by prefixing, as literals, the history that it may refer to.
#include "src/io/lzf_stream.h"

#include <lzf.h>

// A control byte below MAX_LITERAL_RUN starts literals; otherwise its top 3 bits are a length.
enum { MAX_LITERAL_RUN = 32, LONG_REFERENCE = 7 };

// Reads tokens that decode to at least `min_size` bytes, and returns their decoded size, or -1. A
// token is at most twice its output, so `tokens` needs 2 * (min_size + MAX_TOKEN_BYTES) bytes.
static int64_t read_tokens(ch_lzf_stream *stream, unsigned char *tokens, int64_t min_size) {
  enum { MAX_TOKEN_BYTES = MAX_LITERAL_RUN + 1, READ_BYTES = 64 << 10 };
  int64_t remaining_size = (int64_t)(stream->end_offset - stream->next_offset), loaded_size = 0,
          consumed_size = 0, decoded_size = 0;
  while ((decoded_size < min_size || consumed_size > loaded_size) && loaded_size < remaining_size) {
    int64_t size = ch_min(ch_min(ch_max(min_size - decoded_size, 0) + MAX_TOKEN_BYTES, READ_BYTES),
                          remaining_size - loaded_size);
    int error = ch_input_try_read(stream->input, stream->next_offset + (uint64_t)loaded_size,
                                  tokens + loaded_size, (size_t)size);
    if (error) {
      *stream->read_error = error;
      return -1;
    }
    loaded_size += size;
    while (decoded_size < min_size && consumed_size + 1 < loaded_size) {
      int first = tokens[consumed_size], length = first / MAX_LITERAL_RUN;
      bool is_long = length == LONG_REFERENCE;
      decoded_size += length ? length + 2 + (is_long ? tokens[consumed_size + 1] : 0) : first + 1;
      consumed_size += length ? 2 + is_long : first + 2;
    }
  }
  if (decoded_size < min_size || consumed_size > remaining_size) return -1;
  stream->next_offset += (uint64_t)consumed_size;
  return decoded_size;
}

static unsigned char *encode_literals(unsigned char *destination, const unsigned char *bytes,
                                      int size) {
  for (int offset = 0; offset < size; offset += MAX_LITERAL_RUN) {
    int run = (int)ch_min(MAX_LITERAL_RUN, size - offset);
    *destination++ = (unsigned char)(run - 1);
    destination = mempcpy(destination, bytes + offset, (size_t)run);
  }
  return destination;
}

// Writes the history and at least `min_size` new bytes to `workspace`.
static bool decompress_chunk(ch_lzf_stream *stream, ch_lzf_workspace *workspace, int64_t min_size) {
  unsigned char *tokens =
      encode_literals(workspace->compressed, stream->history, stream->history_size);
  uint64_t start = stream->next_offset;
  int64_t decoded_size = read_tokens(stream, tokens, min_size);
  if (decoded_size < 0) return false;
  tokens += stream->next_offset - start;
  unsigned size = (unsigned)(stream->history_size + decoded_size);
  if (lzf_decompress(workspace->compressed, (unsigned)(tokens - workspace->compressed),
                     workspace->decompressed, size) != size) {
    return false;
  }
  stream->output_size += decoded_size;
  stream->history_size = (int)ch_min(size, CH_LZF_HISTORY_BYTES);
  memcpy(stream->history, workspace->decompressed + size - stream->history_size,
         (size_t)stream->history_size);
  return true;
}

const unsigned char *ch_lzf_read(ch_lzf_stream *stream, ch_lzf_workspace *workspace, int64_t offset,
                                 int64_t size) {
  while (offset + size - stream->output_size > CH_LZF_CHUNK_BYTES) {
    if (!decompress_chunk(stream, workspace,
                          ch_min(offset - stream->output_size, CH_LZF_CHUNK_BYTES)))
      return nullptr;
  }
  int64_t first = stream->output_size - stream->history_size;
  return decompress_chunk(stream, workspace, offset + size - stream->output_size)
             ? workspace->decompressed + (offset - first)
             : nullptr;
}
