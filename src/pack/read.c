// Parses a Burnpack header, and validates it against the file size.
#include <stdlib.h>

#include "src/pack/pack.h"

typedef struct header_reader {
  ch_call *call;
  cuhash_pack *pack;
  ch_decoder decoder;
} header_reader;

static bool reject_header(header_reader *reader, const char *cause) {
  return ch_reject_pack(reader->call, reader->pack, "the header is damaged: %s",
                        reader->decoder.error ? reader->decoder.error : cause);
}

static bool read_text(header_reader *reader, cuhash_text *text, const char *error_message) {
  ch_cbor_item item = ch_decode_item(&reader->decoder);
  *text = item.text;
  return (item.kind == CH_CBOR_TEXT && ch_is_utf8(reader->call, item.text)) ||
         reject_header(reader, error_message);
}

static ch_entry *append_entry(header_reader *reader, ch_entries *entries, cuhash_text name,
                              cuhash_text value) {
  if (reader->decoder.error) reject_header(reader, "");
  if (entries->count == CUHASH_MAX_PACK_ENTRIES) {
    ch_reject_pack(reader->call, reader->pack, "it has over %d tensors or metadata entries",
                   CUHASH_MAX_PACK_ENTRIES);
  }
  ch_entry *entry = ch_reserve_entries(reader->call, entries, 1)
                        ? ch_create_entry(reader->call, name, value)
                        : nullptr;
  if (entry) entries->items[entries->count++] = entry;
  return entry;
}

static void sort_names(header_reader *reader, ch_entries *entries) {
  if (reader->decoder.error) reject_header(reader, "");
  const ch_entry *duplicate = ch_is_ok(reader->call) ? ch_sort_entries(entries) : nullptr;
  if (duplicate) {
    ch_reject_pack(reader->call, reader->pack, "the name '%.*s' is a duplicate",
                   CH_TEXT_ARGS(duplicate->name));
  }
}

static void read_tensor(header_reader *reader, cuhash_text name) {
  ch_entry *entry =
      append_entry(reader, &reader->pack->tensors, name, ch_skip_item(&reader->decoder));
  if (entry) ch_read_descriptor(reader->call, reader->pack, entry);
}

static void read_metadata(header_reader *reader, cuhash_text key) {
  cuhash_text value;
  if (read_text(reader, &value, "a metadata value is not UTF-8 text")) {
    append_entry(reader, &reader->pack->metadata, key, value);
  }
}

// `read_value` is called for each key.
static void read_map(header_reader *reader, ch_entries *entries,
                     void (*read_value)(header_reader *, cuhash_text)) {
  ch_cbor_item map = ch_decode_item(&reader->decoder);
  if (map.kind == CH_CBOR_TAG) map = ch_decode_item(&reader->decoder);
  if (map.kind != CH_CBOR_MAP) reject_header(reader, "a map expected, got another CBOR type");
  cuhash_text name;
  while (ch_is_ok(reader->call) && ch_has_next_item(&reader->decoder, &map) &&
         read_text(reader, &name, "a name is not UTF-8 text")) {
    read_value(reader, name);
  }
  sort_names(reader, entries);
}

// "tensors" and "metadata" are added to `extras` with an empty value, to detect duplicate keys.
static void read_section(header_reader *reader, cuhash_text key) {
  cuhash_text value = cuhash_text_of("");
  if (ch_is_text_equal(key, "tensors")) {
    read_map(reader, &reader->pack->tensors, read_tensor);
  } else if (ch_is_text_equal(key, "metadata")) {
    read_map(reader, &reader->pack->metadata, read_metadata);
  } else {
    value = ch_skip_item(&reader->decoder);
  }
  append_entry(reader, &reader->pack->extras, key, value);
}

// Returns the offset of the end of the header.
static uint64_t read_header(ch_call *call, cuhash_pack *pack) {
  char bytes[CH_PACK_PREAMBLE_SIZE];
  size_t size = pack->source.size;
  uint16_t version = 0;
  uint32_t length = 0;
  if (!ch_input_read(call, &pack->source, 0, bytes, size < sizeof bytes ? size : sizeof bytes))
    return 0;
  if (memcmp(bytes, CH_PACK_MAGIC, size < 4 ? size : 4) != 0) {
    return ch_reject_pack(call, pack, "not a Burnpack file: it lacks the magic number");
  }
  if (size >= CH_PACK_PREAMBLE_SIZE) {
    memcpy(&version, bytes + 4, sizeof version);
    memcpy(&length, bytes + 6, sizeof length);
  }
  if (version > CH_PACK_VERSION) {
    return ch_reject_pack(call, pack, "Burnpack version %d is newer than this cuhash reads (%d)",
                          version, CH_PACK_VERSION);
  }
  if (length > CH_PACK_MAX_HEADER_SIZE) {
    return ch_reject_pack(call, pack,
                          "the header is damaged: its length %" PRIu32 " is over 100 MiB", length);
  }
  uint64_t end = (uint64_t)CH_PACK_PREAMBLE_SIZE + length;
  if (size < end) {
    return ch_reject_pack(call, pack, "truncated: it has %zu bytes, and its header needs %" PRIu64,
                          size, end);
  }
  const char *header = ch_input_load(call, &pack->source, CH_PACK_PREAMBLE_SIZE, length);
  if (!header) return 0;
  header_reader reader = {call, pack, {header, header + length}};
  read_map(&reader, &pack->extras, read_section);
  if (ch_is_ok(call) && !ch_find_entry(&pack->extras, "", cuhash_text_of("tensors"))) {
    reject_header(&reader, "it has no list of tensors");
  }
  return end;
}

// ---- Locating the tensor data

typedef struct data_extent {
  uint64_t end;
  bool is_aligned, has_gaps;
} data_extent;

static int compare_data_offsets(const void *left, const void *right) {
  const ch_tensor *a = &(*(ch_entry *const *)left)->tensor;
  const ch_tensor *b = &(*(ch_entry *const *)right)->tensor;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

static data_extent order_tensor_data(ch_call *call, cuhash_pack *pack) {
  data_extent data = {.is_aligned = true};
  size_t count = (size_t)pack->tensors.count;
  ch_entry **sorted =
      count ? ch_allocate_host_scratch(call, (int64_t)count, sizeof(ch_entry *)) : nullptr;
  if (!sorted) return data;
  memcpy(sorted, pack->tensors.items, count * sizeof(ch_entry *));
  qsort(sorted, count, sizeof(ch_entry *), compare_data_offsets);
  for (size_t i = 0; i < count; i++) {
    ch_tensor *tensor = &sorted[i]->tensor;
    if (tensor->size && tensor->start < data.end) {
      ch_reject_pack(call, pack, "tensor '%.*s': its data overlaps another's",
                     CH_TEXT_ARGS(sorted[i]->name));
    }
    tensor->data_index = (int64_t)i;
    data.is_aligned &= tensor->start % CH_PACK_ALIGNMENT == 0;
    data.has_gaps |= tensor->start > data.end;
    data.end = (uint64_t)ch_max((int64_t)data.end, (int64_t)(tensor->start + tensor->size));
  }
  return data;
}

static bool is_padding_zero(ch_call *call, const cuhash_pack *pack, uint64_t header_end) {
  static const char zeros[CH_PACK_ALIGNMENT];
  char padding[CH_PACK_ALIGNMENT];
  size_t size =
      (size_t)ch_min((int64_t)ch_align_pack_offset(header_end), (int64_t)pack->source.size) -
      header_end;
  return ch_input_read(call, &pack->source, header_end, padding, size) &&
         memcmp(padding, zeros, size) == 0;
}

static bool has_unaligned_version(const cuhash_pack *pack) {
  const char *version = cuhash_pack_value(pack, cuhash_text_of("version")).bytes;
  return version && strverscmp(version, "0.19") >= 0 &&
         (strverscmp(version, "0.20") < 0 ||
          (strverscmp(version, "0.20.0-pre.1") >= 0 && strverscmp(version, "0.20.0-pre.4") <= 0));
}

// Old Burn releases wrote no padding under the same format version, so the file size determines the
// layout. A padded file that is truncated by exactly its padding has the unpadded size too, and
// must be rejected.
static void locate_data(ch_call *call, cuhash_pack *pack, uint64_t header_end, data_extent data) {
  uint64_t size = pack->source.size, padded_size = ch_align_pack_offset(header_end) + data.end;
  bool has_zero_padding = is_padding_zero(call, pack, header_end);
  if (size == padded_size || (size > padded_size && has_zero_padding)) {
    pack->data_start = ch_align_pack_offset(header_end);
    pack->saves_verbatim = data.is_aligned;
  } else if (size > padded_size) {
    ch_reject_pack(call, pack, "it is longer than its header says, and its padding is not zero");
  } else if (size != header_end + data.end || data.has_gaps) {
    ch_reject_pack(call, pack, "truncated: it has %" PRIu64 " bytes, and its tensors need %" PRIu64,
                   size, padded_size);
  } else if (data.end && data.is_aligned && has_zero_padding && !has_unaligned_version(pack)) {
    ch_reject_pack(call, pack,
                   "truncated by %" PRIu64
                   " bytes, or else in the old unaligned layout with data that starts with zeros",
                   padded_size - size);
  } else {
    pack->data_start = header_end;
  }
}

static void read_pack(ch_call *call, cuhash_pack *pack) {
  uint64_t header_end = read_header(call, pack);
  data_extent data = order_tensor_data(call, pack);
  if (ch_is_ok(call)) locate_data(call, pack, header_end, data);
}

cuhash_status cuhash_pack_open(cuhash_context *context, const char *path, cuhash_pack **pack,
                               cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_pack *result = ch_create_pack(&call, path ? path : "");
  if (result && ch_input_open(&call, path, &result->source)) read_pack(&call, result);
  ch_publish_pack(&call, result, pack);
  return ch_end_call(&call);
}

cuhash_status cuhash_pack_parse(cuhash_context *context, const void *bytes, size_t size,
                                cuhash_pack **pack, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, bytes, "bytes must not be NULL");
  cuhash_pack *result = ch_create_pack(&call, "pack");
  if (result && (result->copy = ch_create_storage(&call, context->host, 1, size))) {
    result->source = (ch_input){memcpy(result->copy->data, bytes, size), size};
    read_pack(&call, result);
  }
  ch_publish_pack(&call, result, pack);
  return ch_end_call(&call);
}
