// CBOR, one item at a time, through libcbor's streaming decoder and its encoders.
#ifndef CUHASH_SRC_PACK_CBOR_H
#define CUHASH_SRC_PACK_CBOR_H

#include "cuhash.h"

typedef enum ch_cbor_kind {
  CH_CBOR_ERROR,  // the decoder's `error` is set
  CH_CBOR_UNSIGNED,
  CH_CBOR_TEXT,
  CH_CBOR_ARRAY,
  CH_CBOR_MAP,
  CH_CBOR_CHUNKS,  // an indefinite-length string
  CH_CBOR_TAG,
  CH_CBOR_NULL,
  CH_CBOR_BREAK,
  CH_CBOR_OTHER
} ch_cbor_kind;

typedef struct ch_cbor_item {
  ch_cbor_kind kind;
  bool is_indefinite;
  uint64_t number;  // the value, or the remaining entry count of an array or a map
  cuhash_text text;
} ch_cbor_item;

typedef struct ch_decoder {
  const char *cursor, *end;
  const char *error;  // the first error; once set, every item is CH_CBOR_ERROR
} ch_decoder;

// Decodes the next item, or only the head of a compound item.
ch_cbor_item ch_decode_item(ch_decoder *decoder);

// Returns whether `collection` has another entry, which the caller must then decode.
bool ch_has_next_item(ch_decoder *decoder, ch_cbor_item *collection);

// Skips one complete item, and returns its encoded bytes.
cuhash_text ch_skip_item(ch_decoder *decoder);

// If `bytes` is NULL, the encoder only computes `size`.
typedef struct ch_encoder {
  char *bytes;
  size_t size;
} ch_encoder;

void ch_encode_raw(ch_encoder *encoder, cuhash_text bytes);
void ch_encode_text(ch_encoder *encoder, cuhash_text text);
void ch_encode_unsigned(ch_encoder *encoder, uint64_t value);
void ch_encode_array(ch_encoder *encoder, size_t count);
void ch_encode_map(ch_encoder *encoder, size_t count);

#endif
