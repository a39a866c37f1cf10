// A writer's output file: the tiles written so far, and the directory that will follow them.
#ifndef CUHASH_SRC_TILED_OUTPUT_H
#define CUHASH_SRC_TILED_OUTPUT_H

#include "src/tiled/format.h"

typedef struct ch_tile_file {
  ch_writer *file;
  ch_tiled_header header;
  const ch_grid *grid;
  cuhash_storage *records, *nodes, *boxes;
} ch_tile_file;

typedef struct ch_encoded_tile {
  ch_tile_record record;
  const unsigned char *bytes;
  int32_t box[2 * CUHASH_MAX_DIMS];
} ch_encoded_tile;

// `header` has the fields that do not depend on the tiles. ch_tile_file_end frees the lists, even
// after a failure.
ch_tile_file ch_tile_file_begin(ch_call *call, ch_writer *file, ch_tiled_header header,
                                const ch_grid *grid);
void ch_tile_file_end(ch_call *call, ch_tile_file *output);

// Returns the tile's index.
int32_t ch_tile_file_add(ch_call *call, ch_tile_file *output, const ch_encoded_tile *tile);
void ch_tile_file_set_node(ch_call *call, ch_tile_file *output, uint32_t node_index, ch_node node);

#endif
