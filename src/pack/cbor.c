#include "src/pack/cbor.h"

#include <cbor.h>
#include <string.h>

enum { MAX_DEPTH = 128, MAX_HEAD_SIZE = 9 };

#define DEFINE_HEAD_CALLBACK(name, type, item_kind)                              \
  static void name(void *item, type number) {                                    \
    *(ch_cbor_item *)item = (ch_cbor_item){.kind = item_kind, .number = number}; \
  }
DEFINE_HEAD_CALLBACK(on_u8, uint8_t, CH_CBOR_UNSIGNED)
DEFINE_HEAD_CALLBACK(on_u16, uint16_t, CH_CBOR_UNSIGNED)
DEFINE_HEAD_CALLBACK(on_u32, uint32_t, CH_CBOR_UNSIGNED)
DEFINE_HEAD_CALLBACK(on_u64, uint64_t, CH_CBOR_UNSIGNED)
DEFINE_HEAD_CALLBACK(on_array, size_t, CH_CBOR_ARRAY)
DEFINE_HEAD_CALLBACK(on_map, size_t, CH_CBOR_MAP)
DEFINE_HEAD_CALLBACK(on_tag, uint64_t, CH_CBOR_TAG)

#define DEFINE_MARKER_CALLBACK(name, item_kind, indefinite) \
  static void name(void *item) { *(ch_cbor_item *)item = (ch_cbor_item){item_kind, indefinite}; }
DEFINE_MARKER_CALLBACK(on_indefinite_array, CH_CBOR_ARRAY, true)
DEFINE_MARKER_CALLBACK(on_indefinite_map, CH_CBOR_MAP, true)
DEFINE_MARKER_CALLBACK(on_indefinite_string, CH_CBOR_CHUNKS, true)
DEFINE_MARKER_CALLBACK(on_null, CH_CBOR_NULL, false)
DEFINE_MARKER_CALLBACK(on_break, CH_CBOR_BREAK, false)

static void on_text(void *item, cbor_data bytes, size_t size) {
  *(ch_cbor_item *)item = (ch_cbor_item){.kind = CH_CBOR_TEXT, .text = {(const char *)bytes, size}};
}

static const struct cbor_callbacks callbacks = {
    .uint8 = on_u8,
    .uint16 = on_u16,
    .uint32 = on_u32,
    .uint64 = on_u64,
    .string = on_text,
    .array_start = on_array,
    .map_start = on_map,
    .tag = on_tag,
    .indef_array_start = on_indefinite_array,
    .indef_map_start = on_indefinite_map,
    .string_start = on_indefinite_string,
    .byte_string_start = on_indefinite_string,
    .null = on_null,
    .indef_break = on_break,
    .negint8 = cbor_null_negint8_callback,
    .negint16 = cbor_null_negint16_callback,
    .negint32 = cbor_null_negint32_callback,
    .negint64 = cbor_null_negint64_callback,
    .byte_string = cbor_null_byte_string_callback,
    .float2 = cbor_null_float2_callback,
    .float4 = cbor_null_float4_callback,
    .float8 = cbor_null_float8_callback,
    .undefined = cbor_null_undefined_callback,
    .boolean = cbor_null_boolean_callback,
};

ch_cbor_item ch_decode_item(ch_decoder *decoder) {
  ch_cbor_item item = {CH_CBOR_OTHER};
  if (decoder->error) return (ch_cbor_item){CH_CBOR_ERROR};
  struct cbor_decoder_result result = cbor_stream_decode(
      (cbor_data)decoder->cursor, (size_t)(decoder->end - decoder->cursor), &callbacks, &item);
  if (result.status == CBOR_DECODER_FINISHED) {
    decoder->cursor += result.read;
    return item;
  }
  decoder->error =
      result.status == CBOR_DECODER_NEDATA ? "unexpected end of input" : "invalid CBOR";
  return (ch_cbor_item){CH_CBOR_ERROR};
}

bool ch_has_next_item(ch_decoder *decoder, ch_cbor_item *collection) {
  if (decoder->error) return false;
  if (!collection->is_indefinite) return collection->number && collection->number--;
  ch_decoder lookahead = *decoder;
  if (ch_decode_item(&lookahead).kind != CH_CBOR_BREAK) return true;
  *decoder = lookahead;
  return false;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void skip_item(ch_decoder *decoder, int depth) {
  if (depth == MAX_DEPTH && !decoder->error) decoder->error = "nesting depth exceeds 128";
  ch_cbor_item item = ch_decode_item(decoder);
  if (item.kind == CH_CBOR_BREAK) decoder->error = "invalid CBOR";
  if (item.kind == CH_CBOR_TAG) skip_item(decoder, depth + 1);
  if (item.kind != CH_CBOR_ARRAY && item.kind != CH_CBOR_MAP && item.kind != CH_CBOR_CHUNKS) return;
  while (ch_has_next_item(decoder, &item)) {
    skip_item(decoder, depth + 1);
    if (item.kind == CH_CBOR_MAP) skip_item(decoder, depth + 1);
  }
}

cuhash_text ch_skip_item(ch_decoder *decoder) {
  const char *start = decoder->cursor;
  skip_item(decoder, 0);
  return (cuhash_text){start, (size_t)(decoder->cursor - start)};
}

void ch_encode_raw(ch_encoder *encoder, cuhash_text bytes) {
  if (encoder->bytes && bytes.size) memcpy(encoder->bytes + encoder->size, bytes.bytes, bytes.size);
  encoder->size += bytes.size;
}

static void encode_head(ch_encoder *encoder, size_t (*encode)(uint64_t, unsigned char *, size_t),
                        uint64_t number) {
  unsigned char head[MAX_HEAD_SIZE];
  ch_encode_raw(encoder, (cuhash_text){(const char *)head, encode(number, head, sizeof head)});
}

void ch_encode_text(ch_encoder *encoder, cuhash_text text) {
  encode_head(encoder, cbor_encode_string_start, text.size);
  ch_encode_raw(encoder, text);
}

void ch_encode_unsigned(ch_encoder *encoder, uint64_t value) {
  encode_head(encoder, cbor_encode_uint, value);
}

void ch_encode_array(ch_encoder *encoder, size_t count) {
  encode_head(encoder, cbor_encode_array_start, count);
}

void ch_encode_map(ch_encoder *encoder, size_t count) {
  encode_head(encoder, cbor_encode_map_start, count);
}
