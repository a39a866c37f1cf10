#include "src/tiled/spill.h"

// A block's header. Only 2 * dims elements of `box` are stored.
typedef struct chain_link {
  uint64_t next;
  ch_block block;
  int32_t box[2 * CUHASH_MAX_DIMS];
} chain_link;

static size_t get_link_bytes(int dims) {
  return offsetof(chain_link, box) + ch_get_box_bytes(dims);
}

ch_chain *ch_allocate_chains(ch_call *call, int32_t count) {
  ch_chain *chains = ch_allocate_scratch(call, count, sizeof *chains);
  ch_fill_bytes(call, chains, 0, (size_t)count * sizeof *chains);
  return chains;
}

void ch_spill_write(ch_call *call, ch_writer *spill, ch_chain *chain, const ch_keyed_rows *list) {
  const cuhash_storage *mark = call->scratch;
  chain_link link = {};
  size_t link_bytes = get_link_bytes(list->dims);
  unsigned char *bytes = ch_encode_block(call, &link.block, link.box, list, link_bytes);
  if (bytes) {
    size_t size = link_bytes + ch_get_block_bytes(&link.block, list->dims);
    uint64_t offset = __atomic_fetch_add(&spill->size, size, __ATOMIC_RELAXED);
    ch_writer_write_at(call, spill, offset, memcpy(bytes, &link, link_bytes), size);
    ch_join_chains(call, spill, chain, (ch_chain){offset, offset, list->count});
  }
  ch_rewind_scratch(call, mark);
}

void ch_join_chains(ch_call *call, const ch_writer *spill, ch_chain *chain, ch_chain suffix) {
  if (chain->count && suffix.count) {
    ch_writer_write_at(call, spill, chain->last, &suffix.first, sizeof suffix.first);
  }
  if (!ch_is_ok(call) || !suffix.count) return;
  *chain = (ch_chain){chain->count ? chain->first : suffix.first, suffix.last,
                      chain->count + suffix.count};
}

static void skip_block(ch_chain *chain, const chain_link *link) {
  chain->first = link->next;
  chain->count -= link->block.count;
}

ch_chain ch_split_chain(ch_call *call, const ch_writer *spill, ch_chain *chain, int64_t count) {
  ch_chain prefix = {chain->first};
  chain_link link = {};
  while (chain->count && prefix.count < count &&
         ch_writer_read_at(call, spill, chain->first, &link, get_link_bytes(0))) {
    prefix.last = chain->first;
    prefix.count += link.block.count;
    skip_block(chain, &link);
  }
  return prefix;
}

void ch_spill_read(ch_call *call, const ch_writer *spill, ch_chain *chain, ch_keyed_rows *list,
                   int64_t capacity) {
  const cuhash_storage *mark = call->scratch;
  size_t link_bytes = get_link_bytes(list->dims);
  chain_link link = {};
  while (chain->count && ch_writer_read_at(call, spill, chain->first, &link, link_bytes) &&
         list->count + link.block.count <= capacity) {
    size_t size = link_bytes + ch_get_block_bytes(&link.block, list->dims);
    unsigned char *bytes = ch_allocate_host_scratch(call, 1, size);
    if (ch_writer_read_at(call, spill, chain->first, bytes, size)) {
      ch_decode_block(call, list, &link.block, link.box, bytes + link_bytes);
    }
    ch_rewind_scratch(call, mark);
    skip_block(chain, &link);
  }
}
