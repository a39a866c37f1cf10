// The file of a tiled table, which docs/tiled.md describes, and the blocks of keys that both it and
// the writer's spill file hold.
#ifndef CUHASH_SRC_TILED_FORMAT_H
#define CUHASH_SRC_TILED_FORMAT_H

#include "kernels/tiled/jobs.h"
#include "src/support/writer.h"
#include "src/table/table.h"

// A file has the lowest version that can hold its table, so that earlier releases can read it.
enum { CH_TILED_FIRST_VERSION = 1, CH_TILED_GRID_VERSION = 2 };
enum { CH_TILED_BATCHED = 1 };

#define CH_TILED_MAX_ROWS (INT64_C(1) << 62)

typedef struct ch_tiled_header {
  char magic[8];
  uint32_t version;
  uint16_t flags, grid_axis_count;
  uint32_t dims, tiles;
  int64_t rows;
  uint64_t file_bytes, checksum;
} ch_tiled_header;

// Keys with ascending rows. The bytes are the gaps between the rows, then the narrowed keys.
typedef struct ch_block {
  int64_t first_row, last_row;
  uint32_t count;
  uint16_t gap_width, key_width;
} ch_block;

typedef struct ch_tile_record {
  ch_block block;
  uint64_t checksum;
} ch_tile_record;

static_assert(sizeof(ch_tiled_header) == 48 && sizeof(ch_tile_record) == 32 &&
                  sizeof(ch_node) == 16,
              "the file stores these structures byte for byte");

// In file order. A box is a min key followed by a max key.
typedef struct ch_directory {
  double *grid;
  ch_tile_record *records;
  ch_node *nodes;
  int32_t *boxes;
} ch_directory;

static inline int64_t ch_count_nodes(int64_t tiles) { return ch_max(2 * tiles - 1, 0); }
static inline size_t ch_get_box_bytes(int dims) { return 2 * (size_t)dims * sizeof(int32_t); }

static inline uint32_t ch_get_tiled_version(const ch_tiled_header *header) {
  return header->grid_axis_count ? CH_TILED_GRID_VERSION : CH_TILED_FIRST_VERSION;
}

// The bytes of the nodes and the boxes, which end the directory.
size_t ch_get_routing_bytes(const ch_tiled_header *header);
size_t ch_get_directory_bytes(const ch_tiled_header *header);
ch_directory ch_view_directory(void *bytes, const ch_tiled_header *header);
uint64_t ch_hash_directory(const void *bytes, const ch_tiled_header *header);

// The peak memory of building a tile's table: per key, and for a whole tile.
static inline int64_t ch_get_load_bytes_per_key(int dims) { return 80 + 8 * (int64_t)dims; }
enum { CH_MAX_LOAD_BYTES = 64 << 20 };

// In host memory. Without `rows` they count up from `first_row`.
typedef struct ch_keyed_rows {
  int32_t *keys;
  int64_t *rows;
  int64_t count, first_row;
  int dims;
} ch_keyed_rows;

// Empty, with scratch for `capacity`.
ch_keyed_rows ch_allocate_keyed_rows(ch_call *call, int64_t capacity, int dims);

// A view, on the CPU.
cuhash_array ch_view_keys(const ch_keyed_rows *list);

size_t ch_get_block_bytes(const ch_block *block, int dims);

// Fills `block` and `box` from at least one key. Returns scratch that holds `prefix_bytes` unused
// bytes and then the encoded block.
unsigned char *ch_encode_block(ch_call *call, ch_block *block, int32_t *box,
                               const ch_keyed_rows *list, size_t prefix_bytes);

// Adds the block's keys to `list`. The 8 bytes before `bytes` must be readable.
void ch_decode_block(ch_call *call, ch_keyed_rows *list, const ch_block *block, const int32_t *box,
                     const unsigned char *bytes);

#endif
