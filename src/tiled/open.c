// Opens a file: validates its header and directory, and copies the directory to the device.
#include "src/tiled/tiled.h"

static bool fail_file(ch_call *call, const cuhash_tiled *tiled, const char *reason) {
  return ch_fail(call, CUHASH_BAD_FILE, "%.700s: %s", tiled->file.path, reason);
}

static bool read_header(ch_call *call, const cuhash_tiled *tiled, ch_tiled_header *header) {
  size_t size = tiled->file.size;
  if (!ch_input_read(call, &tiled->file, 0, header, size < sizeof *header ? size : sizeof *header))
    return false;
  if (memcmp(header->magic, CUHASH_TILED_MAGIC, sizeof header->magic) != 0) {
    return fail_file(call, tiled, "not a tiled table");
  }
  if (size < sizeof *header) return fail_file(call, tiled, "the file is truncated in its header");
  if (header->version < CH_TILED_FIRST_VERSION || header->version > CH_TILED_GRID_VERSION) {
    return ch_fail(call, CUHASH_BAD_FILE,
                   "%.700s: a tiled table of version %d to %d expected, got %u", tiled->file.path,
                   CH_TILED_FIRST_VERSION, CH_TILED_GRID_VERSION, header->version);
  }
  if (header->file_bytes != size) {
    return ch_fail(call, CUHASH_BAD_FILE,
                   "%.700s: the file is %s: %" PRIu64 " bytes expected, got %zu", tiled->file.path,
                   size < header->file_bytes ? "truncated" : "damaged", header->file_bytes, size);
  }
  bool is_valid = header->version == ch_get_tiled_version(header) &&
                  header->flags <= CH_TILED_BATCHED && header->dims <= CUHASH_MAX_DIMS &&
                  (header->dims || !header->tiles) && !(header->flags && header->dims == 1) &&
                  header->tiles <= CUHASH_MAX_POOL && header->rows >= 0 &&
                  header->rows <= CH_TILED_MAX_ROWS &&
                  ch_get_directory_bytes(header) <= size - sizeof *header;
  return is_valid || fail_file(call, tiled, "the header is damaged");
}

// Children come later than their parents, so every descent ends.
static bool is_valid_node(ch_node node, int64_t node_index, const ch_tiled_header *header) {
  if (node.axis >= header->dims) return false;
  if (node.tile < 0)
    return node.upper > node_index + 1 && node.upper < ch_count_nodes(header->tiles);
  return node.upper == node_index && node.cut == INT32_MIN && (uint32_t)node.tile < header->tiles;
}

static bool is_valid_block(const ch_block *block, const ch_tiled_header *header) {
  return block->count >= 1 &&
         block->count <= CH_MAX_LOAD_BYTES / ch_get_load_bytes_per_key((int)header->dims) &&
         block->first_row >= 0 && block->first_row <= block->last_row &&
         block->last_row < header->rows && block->gap_width <= 8 &&
         (block->key_width == 1 || block->key_width == 2 || block->key_width == 4);
}

// Also computes each tile's file offset, and counts the keys.
static bool validate_directory(cuhash_tiled *tiled, const ch_tiled_header *header) {
  for (int64_t node_index = 0; node_index < ch_count_nodes(header->tiles); node_index++) {
    if (!is_valid_node(tiled->directory.nodes[node_index], node_index, header)) return false;
  }
  uint64_t offset = sizeof *header;
  for (uint32_t tile = 0; tile < header->tiles; tile++) {
    const ch_block *block = &tiled->directory.records[tile].block;
    if (!is_valid_block(block, header)) return false;
    tiled->tile_offsets[tile] = offset;
    offset += ch_get_block_bytes(block, (int)header->dims);
    tiled->stats.keys += block->count;
  }
  return offset + ch_get_directory_bytes(header) == header->file_bytes;
}

static bool read_directory(ch_call *call, cuhash_tiled *tiled, const ch_tiled_header *header) {
  size_t size = ch_get_directory_bytes(header), start = tiled->file.size - size;
  size_t list_bytes = header->tiles * (sizeof *tiled->residents + sizeof *tiled->tile_offsets);
  tiled->host_memory = ch_create_storage(call, call->context->host, 1, list_bytes + size);
  if (!tiled->host_memory) return false;
  tiled->residents = memset(tiled->host_memory->data, 0, list_bytes);
  tiled->tile_offsets = (uint64_t *)(tiled->residents + header->tiles);
  void *bytes = tiled->tile_offsets + header->tiles;
  if (!ch_input_read(call, &tiled->file, start, bytes, size)) return false;
  if (ch_hash_directory(bytes, header) != header->checksum) {
    return fail_file(call, tiled, "the directory is damaged: its checksum is wrong");
  }
  tiled->directory = ch_view_directory(bytes, header);
  return validate_directory(tiled, header) || fail_file(call, tiled, "the directory is damaged");
}

static void read_grid(ch_call *call, cuhash_tiled *tiled, const ch_tiled_header *header) {
  cuhash_grid grid = ch_deserialize_grid(tiled->directory.grid, header->grid_axis_count);
  cuhash_error cause = {};
  ch_call grid_call = ch_begin_call(call->context->host, &cause);
  ch_set_grid(&grid_call, &tiled->grid, &grid, tiled->stats.dims, tiled->stats.batched);
  cuhash_status status = ch_end_call(&grid_call);
  if (status == CUHASH_INVALID) fail_file(call, tiled, "the grid is damaged");
  if (status != CUHASH_OK) ch_fail(call, status, "%s", cause.message);
}

static void prepare_device(ch_call *call, cuhash_tiled *tiled, const ch_tiled_header *header) {
  size_t view_bytes = header->tiles * sizeof(ch_tile);
  size_t routing_bytes = ch_get_routing_bytes(header);
  tiled->device_memory = ch_create_storage(
      call, call->context, 1, view_bytes + routing_bytes + header->tiles * sizeof(int32_t));
  if (!tiled->device_memory) return;
  ch_tile *tiles = tiled->device_memory->data;
  ch_node *nodes = (ch_node *)(tiles + header->tiles);
  ch_fill_bytes(call, tiles, 0, view_bytes);
  ch_copy_bytes(call, nodes, tiled->directory.nodes, routing_bytes, CH_UPLOAD);
  tiled->job = (ch_query_tiles_job){.nodes = nodes,
                                    .tiles = tiles,
                                    .boxes = (int32_t *)(nodes + ch_count_nodes(header->tiles)),
                                    .needed = (int32_t *)((char *)nodes + routing_bytes),
                                    .dims = (int)header->dims};
  tiled->stats.bytes = tiled->host_memory->bytes + tiled->device_memory->bytes;
}

static void open_file(ch_call *call, cuhash_tiled *tiled, const char *path, size_t memory) {
  tiled->context = ch_retain_context(call->context);
  if (!ch_input_open(call, path, &tiled->file)) return;
  ch_tiled_header header = {};
  if (!read_header(call, tiled, &header)) return;
  tiled->stats = (cuhash_tiled_stats){.rows = header.rows,
                                      .tiles = header.tiles,
                                      .memory = memory ? memory : CUHASH_TILED_MEMORY,
                                      .file_bytes = header.file_bytes,
                                      .dims = (int)header.dims,
                                      .device = call->context->device,
                                      .batched = header.flags & CH_TILED_BATCHED};
  if (!read_directory(call, tiled, &header)) return;
  read_grid(call, tiled, &header);
  prepare_device(call, tiled, &header);
  ch_run_step(call, cuhash_pool_new(call->context->host, ch_max(header.tiles, 1), &tiled->pool,
                                    call->error));
}

cuhash_status cuhash_tiled_open(cuhash_context *context, const char *path, size_t memory,
                                cuhash_tiled **tiled, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, tiled, "tiled must not be NULL")) {
    cuhash_tiled *result = ch_allocate_object(&call, sizeof *result);
    if (result) open_file(&call, result, path, memory);
    if (!ch_is_ok(&call)) cuhash_tiled_free(result);
    *tiled = ch_is_ok(&call) ? result : nullptr;
  }
  return ch_end_call(&call);
}

// A forked child abandons the resident tiles if another thread was changing them. Only the CPU
// works in a child, so the device's views are host memory.
static void lock_residents(cuhash_tiled *tiled) {
  if (ch_lock_mutex(&tiled->lock) || tiled->stats.device != CUHASH_CPU) return;
  cuhash_tiled_stats *stats = &tiled->stats;
  memset(tiled->residents, 0, (size_t)stats->tiles * sizeof *tiled->residents);
  memset(tiled->device_memory->data, 0, (size_t)stats->tiles * sizeof(ch_tile));
  cuhash_pool_reset(tiled->pool);
  stats->resident = stats->bricks = stats->slots = 0;
  stats->bytes = tiled->host_memory->bytes + tiled->device_memory->bytes;
}

void cuhash_tiled_free(cuhash_tiled *tiled) {
  if (!tiled) return;
  lock_residents(tiled);
  cuhash_context *context = tiled->context;
  for (int64_t slot = 0; tiled->pool && slot < tiled->stats.tiles; slot++) {
    ch_release_storage(tiled->residents[slot].memory);
  }
  cuhash_pool_free(tiled->pool);
  ch_release_storage(tiled->host_memory);
  ch_release_storage(tiled->device_memory);
  ch_release_grid(&tiled->grid);
  ch_input_close(&tiled->file);
  ch_free_object(context, tiled, sizeof *tiled);
  ch_release_context(context);
}

ch_call ch_begin_tiled(cuhash_tiled *tiled, cuhash_error *error) {
  if (tiled) lock_residents(tiled);
  return ch_begin_call(tiled ? tiled->context : nullptr, error);
}

cuhash_status ch_end_tiled(ch_call *call, cuhash_tiled *tiled) {
  if (tiled) ch_unlock_mutex(&tiled->lock);
  return ch_end_call(call);
}

cuhash_grid cuhash_tiled_get_grid(const cuhash_tiled *tiled) {
  return tiled ? ch_view_grid(&tiled->grid) : (cuhash_grid){};
}

cuhash_status cuhash_tiled_get_stats(cuhash_tiled *tiled, cuhash_tiled_stats *stats,
                                     cuhash_error *error) {
  ch_call call = ch_begin_tiled(tiled, error);
  if (ch_require(&call, stats, "stats must not be NULL")) {
    *stats = tiled->stats;
  }
  return ch_end_tiled(&call, tiled);
}
