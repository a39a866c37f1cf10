#include "src/tiled/output.h"

#include <fcntl.h>

// Stores the item in a list that doubles as needed.
static void set_item(ch_call *call, cuhash_storage **list, int64_t index, const void *item,
                     size_t size) {
  if (!ch_is_ok(call)) return;
  if (!*list || (*list)->bytes <= (size_t)index * size) {
    cuhash_storage *larger = ch_create_storage(call, call->context, 2 * index + 2, size);
    if (!larger) return;
    if (*list) memcpy(larger->data, (*list)->data, (*list)->bytes);
    ch_release_storage(*list);
    *list = larger;
  }
  memcpy((char *)(*list)->data + (size_t)index * size, item, size);
}

// The header is zero until everything else is written, so a partial file cannot be opened.
ch_tile_file ch_tile_file_begin(ch_call *call, ch_writer *file, ch_tiled_header header,
                                const ch_grid *grid) {
  ch_writer_append(call, file, &(ch_tiled_header){}, sizeof header);
  memcpy(header.magic, CUHASH_TILED_MAGIC, sizeof header.magic);
  header.grid_axis_count = (uint16_t)grid->axis_count;
  header.version = ch_get_tiled_version(&header);
  return (ch_tile_file){file, header, grid};
}

int32_t ch_tile_file_add(ch_call *call, ch_tile_file *output, const ch_encoded_tile *tile) {
  ch_writer *file = output->file;
  uint32_t tile_index = output->header.tiles;
  int dims = (int)output->header.dims;
  ch_require(call, tile_index < CUHASH_MAX_POOL,
             "memory: the budget needs more than %d tiles for these keys; increase it",
             CUHASH_MAX_POOL);
  set_item(call, &output->records, tile_index, &tile->record, sizeof tile->record);
  set_item(call, &output->boxes, tile_index, tile->box, ch_get_box_bytes(dims));
  // Starts writeback while the next tile is encoded, which shortens the final sync.
  enum { WRITEBACK_BYTES = 8 << 20 };
  off_t begin = (off_t)(file->size / WRITEBACK_BYTES * WRITEBACK_BYTES);
  ch_writer_append(call, file, tile->bytes, ch_get_block_bytes(&tile->record.block, dims));
  off_t end = (off_t)(file->size / WRITEBACK_BYTES * WRITEBACK_BYTES);
  if (begin < end)
    (void)sync_file_range(file->descriptor, begin, end - begin, SYNC_FILE_RANGE_WRITE);
  return (int32_t)output->header.tiles++;
}

void ch_tile_file_set_node(ch_call *call, ch_tile_file *output, uint32_t node_index, ch_node node) {
  set_item(call, &output->nodes, node_index, &node, sizeof node);
}

static void write_directory(ch_call *call, ch_tile_file *output) {
  ch_tiled_header *header = &output->header;
  size_t size = ch_get_directory_bytes(header), tile_count = header->tiles;
  void *bytes = ch_allocate_scratch(call, 1, size);
  if (!bytes) return;
  ch_directory directory = ch_view_directory(bytes, header);
  cuhash_array grid = ch_serialize_grid(output->grid);
  if (grid.data) memcpy(directory.grid, grid.data, cuhash_bytes(&grid));
  if (tile_count) {
    memcpy(directory.records, output->records->data, tile_count * sizeof(ch_tile_record));
    memcpy(directory.nodes, output->nodes->data,
           (size_t)ch_count_nodes(header->tiles) * sizeof(ch_node));
    memcpy(directory.boxes, output->boxes->data, tile_count * ch_get_box_bytes((int)header->dims));
  }
  header->file_bytes = output->file->size + size;
  header->checksum = ch_hash_directory(bytes, header);
  ch_writer_append(call, output->file, bytes, size);
  ch_writer_patch(call, output->file, 0, header, sizeof *header);
}

void ch_tile_file_end(ch_call *call, ch_tile_file *output) {
  write_directory(call, output);
  ch_release_storage(output->records);
  ch_release_storage(output->nodes);
  ch_release_storage(output->boxes);
}
