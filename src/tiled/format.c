#include "src/tiled/format.h"

#include <xxhash.h>

#include "src/support/narrow.h"

size_t ch_get_routing_bytes(const ch_tiled_header *header) {
  return (size_t)ch_count_nodes(header->tiles) * sizeof(ch_node) +
         header->tiles * ch_get_box_bytes((int)header->dims);
}

size_t ch_get_directory_bytes(const ch_tiled_header *header) {
  return ch_get_grid_bytes(header->grid_axis_count) + header->tiles * sizeof(ch_tile_record) +
         ch_get_routing_bytes(header);
}

ch_directory ch_view_directory(void *bytes, const ch_tiled_header *header) {
  ch_tile_record *records =
      (ch_tile_record *)((char *)bytes + ch_get_grid_bytes(header->grid_axis_count));
  ch_node *nodes = (ch_node *)(records + header->tiles);
  return (ch_directory){bytes, records, nodes, (int32_t *)(nodes + ch_count_nodes(header->tiles))};
}

uint64_t ch_hash_directory(const void *bytes, const ch_tiled_header *header) {
  return XXH3_64bits_withSeed(bytes, ch_get_directory_bytes(header),
                              XXH3_64bits(header, offsetof(ch_tiled_header, checksum)));
}

ch_keyed_rows ch_allocate_keyed_rows(ch_call *call, int64_t capacity, int dims) {
  ch_keyed_rows list = {.keys = ch_allocate_host_scratch(call, capacity * dims, sizeof(int32_t)),
                        .dims = dims};
  list.rows = ch_allocate_host_scratch(call, capacity, sizeof(int64_t));
  return list;
}

cuhash_array ch_view_keys(const ch_keyed_rows *list) {
  return (cuhash_array){list->keys, CUHASH_I32, CUHASH_CPU, 2, {list->count, list->dims}, nullptr};
}

static size_t get_gap_bytes(const ch_block *block) {
  return (block->count - (size_t)1) * block->gap_width;
}

size_t ch_get_block_bytes(const ch_block *block, int dims) {
  return get_gap_bytes(block) + (size_t)block->count * (size_t)dims * block->key_width;
}

static uint16_t get_gap_width(const int64_t *rows, int64_t count) {
  uint64_t bits = 0;
  for (int64_t i = 1; i < count; i++) bits |= (uint64_t)(rows[i] - rows[i - 1] - 1);
  return (uint16_t)(bits ? 8 - __builtin_clzll(bits) / 8 : 0);
}

// Whole words are stored, and each overwrites the excess of the one before.
static void encode_gaps(unsigned char *output, size_t width, const int64_t *rows, int64_t count) {
  for (int64_t i = 1; width && i < count; i++, output += width) {
    int64_t gap = rows[i] - rows[i - 1] - 1;
    memcpy(output, &gap, sizeof gap);
  }
}

// Each gap is the high bytes of the word that ends with it.
static void decode_rows(int64_t *rows, const ch_block *block, const unsigned char *gaps) {
  uint64_t row = (uint64_t)block->first_row, word = 0;
  int64_t count = block->count, width = block->gap_width;
  rows[0] = block->first_row;
  for (int64_t i = 1; !width && i < count; i++) rows[i] = (int64_t)row + i;
  for (int64_t i = 1; width && i < count; i++) {
    memcpy(&word, gaps + i * width - sizeof word, sizeof word);
    row += (word >> (64 - 8 * width)) + 1;
    rows[i] = (int64_t)row;
  }
}

unsigned char *ch_encode_block(ch_call *call, ch_block *block, int32_t *box,
                               const ch_keyed_rows *list, size_t prefix_bytes) {
  cuhash_array keys = ch_view_keys(list);
  ch_narrowing narrowing = ch_choose_narrowing(call, &keys, box, box + list->dims);
  *block = (ch_block){list->first_row, list->first_row + list->count - 1, (uint32_t)list->count, 0,
                      (uint16_t)narrowing.width};
  if (list->rows) {
    block->first_row = list->rows[0];
    block->last_row = list->rows[list->count - 1];
    block->gap_width = get_gap_width(list->rows, list->count);
  }
  unsigned char *bytes = ch_allocate_host_scratch(
      call, 1, prefix_bytes + ch_get_block_bytes(block, list->dims) + sizeof(int64_t));
  if (!bytes) return nullptr;
  if (list->rows) encode_gaps(bytes + prefix_bytes, block->gap_width, list->rows, list->count);
  ch_narrow_values(call, bytes + prefix_bytes + get_gap_bytes(block), list->keys, list->count,
                   narrowing);
  return bytes;
}

void ch_decode_block(ch_call *call, ch_keyed_rows *list, const ch_block *block, const int32_t *box,
                     const unsigned char *bytes) {
  if (!ch_is_ok(call)) return;
  decode_rows(list->rows + list->count, block, bytes);
  ch_widen_values(call, list->keys + list->count * list->dims, bytes + get_gap_bytes(block),
                  block->count, (ch_narrowing){block->key_width, list->dims, box});
  list->count += block->count;
}
