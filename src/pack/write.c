// Writes a pack as Burn 0.21 would, to a file or to memory.
#include "src/pack/pack.h"

typedef struct layout {
  const ch_entry **tensors;  // the tensors, in the order of their data
  uint64_t *offsets;         // their offsets, in the same order
  cuhash_text header;
  uint64_t size;
} layout;

// ---- The header

static void encode_tensors(ch_encoder *encoder, const cuhash_pack *pack, const layout *plan) {
  ch_encode_text(encoder, cuhash_text_of("tensors"));
  ch_encode_map(encoder, (size_t)pack->tensors.count);
  for (int64_t i = 0; i < pack->tensors.count; i++) {
    const ch_entry *entry = pack->tensors.items[i];
    const ch_tensor *tensor = &entry->tensor;
    size_t suffix_start = tensor->offsets_start + tensor->offsets_size;
    ch_encode_text(encoder, entry->name);
    ch_encode_raw(encoder, (cuhash_text){entry->value.bytes, tensor->offsets_start});
    ch_encode_array(encoder, 2);
    ch_encode_unsigned(encoder, plan->offsets[tensor->data_index]);
    ch_encode_unsigned(encoder, plan->offsets[tensor->data_index] + tensor->size);
    ch_encode_raw(encoder, (cuhash_text){entry->value.bytes + suffix_start,
                                         entry->value.size - suffix_start});
  }
}

static void encode_metadata(ch_encoder *encoder, const ch_entries *metadata) {
  ch_encode_text(encoder, cuhash_text_of("metadata"));
  ch_encode_map(encoder, (size_t)metadata->count);
  for (int64_t i = 0; i < metadata->count; i++) {
    ch_encode_text(encoder, metadata->items[i]->name);
    ch_encode_text(encoder, metadata->items[i]->value);
  }
}

static void encode_header(ch_encoder *encoder, const cuhash_pack *pack, const layout *plan,
                          uint32_t length) {
  uint16_t version = CH_PACK_VERSION;
  ch_encode_raw(encoder, cuhash_text_of(CH_PACK_MAGIC));
  ch_encode_raw(encoder, (cuhash_text){(const char *)&version, sizeof version});
  ch_encode_raw(encoder, (cuhash_text){(const char *)&length, sizeof length});
  size_t section_count = 1 + (pack->metadata.count > 0);
  for (int64_t i = 0; i < pack->extras.count; i++)
    section_count += pack->extras.items[i]->value.size > 0;
  ch_encode_map(encoder, section_count);
  encode_tensors(encoder, pack, plan);
  if (pack->metadata.count) encode_metadata(encoder, &pack->metadata);
  for (int64_t i = 0; i < pack->extras.count; i++) {
    const ch_entry *extra = pack->extras.items[i];
    if (extra->value.size) ch_encode_text(encoder, extra->name);
    ch_encode_raw(encoder, extra->value);
  }
}

static layout compute_layout(ch_call *call, const cuhash_pack *pack) {
  if (!ch_is_ok(call)) return (layout){};
  if (pack->saves_verbatim) return (layout){.size = pack->source.size};
  int64_t count = pack->tensors.count;
  layout plan = {ch_allocate_host_scratch(call, count, sizeof(ch_entry *)),
                 ch_allocate_host_scratch(call, count, sizeof(uint64_t))};
  if (!ch_is_ok(call)) return plan;
  for (int64_t i = 0; i < count; i++) {
    plan.tensors[pack->tensors.items[i]->tensor.data_index] = pack->tensors.items[i];
  }
  for (int64_t i = 0; i < count; i++) {
    plan.offsets[i] = ch_align_pack_offset(plan.size);
    plan.size = plan.offsets[i] + plan.tensors[i]->tensor.size;
  }
  ch_encoder size_encoder = {};
  encode_header(&size_encoder, pack, &plan, 0);
  size_t length = size_encoder.size - CH_PACK_PREAMBLE_SIZE;
  if (length > CH_PACK_MAX_HEADER_SIZE) {
    ch_reject_pack(call, pack, "names and metadata take %zu bytes, over the limit of 100 MiB",
                   length);
  }
  ch_encoder encoder = {ch_allocate_host_scratch(call, 1, size_encoder.size)};
  encode_header(&encoder, pack, &plan, (uint32_t)length);
  plan.header = (cuhash_text){encoder.bytes, encoder.size};
  plan.size += ch_align_pack_offset(encoder.size);
  return plan;
}

// ---- The data

typedef struct sink {
  ch_writer *file;  // NULL when writing to `memory`
  char *memory;
  uint64_t size;
} sink;

static void write_bytes(ch_call *call, sink *out, const void *bytes, size_t size) {
  if (!ch_is_ok(call)) return;
  if (out->file) {
    ch_writer_append(call, out->file, bytes, size);
  } else {
    ch_copy_bytes(call, out->memory + out->size, bytes, size, CH_ON_DEVICE);
  }
  out->size += size;
}

static void write_padding(ch_call *call, sink *out) {
  static const char zeros[CH_PACK_ALIGNMENT];
  write_bytes(call, out, zeros, ch_align_pack_offset(out->size) - out->size);
}

static void copy_source_range(ch_call *call, sink *out, const cuhash_pack *pack, uint64_t offset,
                              uint64_t size) {
  enum { BLOCK_BYTES = 1 << 20 };
  if (!out->file) {
    ch_input_read(call, &pack->source, offset, out->memory + out->size, size);
    out->size += size;
    return;
  }
  const cuhash_storage *mark = call->scratch;
  for (uint64_t end = offset + size; ch_is_ok(call) && offset < end; offset += BLOCK_BYTES) {
    size_t block_size = (size_t)ch_min(BLOCK_BYTES, (int64_t)(end - offset));
    write_bytes(call, out, ch_input_load(call, &pack->source, offset, block_size), block_size);
    ch_rewind_scratch(call, mark);
  }
}

// cuhash treats any nonzero byte as true, but Burn allows only 0 and 1.
static const void *normalize_bools(ch_call *call, const unsigned char *bytes, int64_t count) {
  bool *bools = ch_allocate_host_scratch(call, count, sizeof *bools);
  for (int64_t i = 0; bools && i < count; i++) bools[i] = bytes[i] != 0;
  return bools;
}

static void write_added_tensor(ch_call *call, sink *out, const ch_tensor *tensor) {
  cuhash_array byte_view = tensor->array;
  byte_view.dtype = CUHASH_U8;
  byte_view.rank = 1;
  byte_view.shape[0] = (int64_t)tensor->size;
  const cuhash_storage *mark = call->scratch;
  for (int64_t offset = 0; ch_is_ok(call) && offset < byte_view.shape[0];
       offset += CH_PACK_CHUNK_SIZE) {
    int64_t size = ch_min(CH_PACK_CHUNK_SIZE, byte_view.shape[0] - offset);
    cuhash_array chunk = cuhash_slice(&byte_view, offset, size);
    const void *bytes = ch_prepare_host_operand(call, &chunk, "array").data;
    if (tensor->array.dtype == CUHASH_BOOL) bytes = normalize_bools(call, bytes, size);
    write_bytes(call, out, bytes, (size_t)size);
    ch_rewind_scratch(call, mark);
  }
}

static void write_pack(ch_call *call, sink out, const cuhash_pack *pack, const layout *plan) {
  if (!ch_is_ok(call)) return;
  if (!plan->tensors) {
    copy_source_range(call, &out, pack, 0, plan->size);
    return;
  }
  write_bytes(call, &out, plan->header.bytes, plan->header.size);
  write_padding(call, &out);
  for (int64_t i = 0; i < pack->tensors.count; i++) {
    const ch_tensor *tensor = &plan->tensors[i]->tensor;
    write_padding(call, &out);
    if (tensor->array.owner) {
      write_added_tensor(call, &out, tensor);
    } else {
      copy_source_range(call, &out, pack, pack->data_start + tensor->start, tensor->size);
    }
  }
}

cuhash_status cuhash_pack_save(const cuhash_pack *pack, const char *path, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(pack->context->host, error);
  layout plan = compute_layout(&call, pack);
  ch_writer writer;
  if (ch_writer_open(&call, path, &writer)) {
    write_pack(&call, (sink){.file = &writer}, pack, &plan);
    ch_writer_commit(&call, &writer);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_pack_bytes(const cuhash_pack *pack, cuhash_array *out, cuhash_error *error) {
  if (!pack) return ch_reject_null_pack(error);
  ch_call call = ch_begin_call(pack->context->host, error);
  layout plan = compute_layout(&call, pack);
  cuhash_array bytes =
      ch_prepare_result(&call, out, ch_make_vector_shape(CUHASH_U8, (int64_t)plan.size));
  write_pack(&call, (sink){.memory = bytes.data}, pack, &plan);
  return ch_end_call(&call);
}
