// A tensor's descriptor: the CBOR map of its dtype, shape, data offsets and id.
#include <stdckdint.h>

#include "src/pack/pack.h"

// A dtype is stored as a name, or as a map from a name to a variant. Writing uses the first row
// that matches the dtype.
static const struct stored_type {
  const char *name, *variant;
  cuhash_dtype dtype;
  int size;
} stored_types[] = {
    {"F64", nullptr, CUHASH_F64, 8},    {"F32", nullptr, CUHASH_F32, 4},
    {"F16", nullptr, CUHASH_F16, 2},    {"BF16", nullptr, CUHASH_BF16, 2},
    {"I64", nullptr, CUHASH_I64, 8},    {"I32", nullptr, CUHASH_I32, 4},
    {"I16", nullptr, CUHASH_I16, 2},    {"I8", nullptr, CUHASH_I8, 1},
    {"U64", nullptr, CUHASH_U64, 8},    {"U32", nullptr, CUHASH_U32, 4},
    {"U16", nullptr, CUHASH_U16, 2},    {"U8", nullptr, CUHASH_U8, 1},
    {"Flex32", nullptr, CUHASH_F32, 4}, {"Bool", "Native", CUHASH_BOOL, 1},
    {"Bool", "U8", CUHASH_BOOL, 1},     {"Bool", "U32", CUHASH_BOOL, 4},
    {"Bool", nullptr, CUHASH_BOOL, 1},  {nullptr, nullptr, CUHASH_NO_DTYPE, 0},
};

enum { DTYPE, SHAPE, OFFSETS, ID, FIELD_COUNT };
static const char *const field_names[FIELD_COUNT] = {"dtype", "shape", "data_offsets", "param_id"};

// Offsets up to max_offset can be aligned and added without overflow.
static constexpr uint64_t max_offset = (uint64_t)1 << 60;

// ---- Reading. Each function returns an error message, or NULL on success.

static const char *read_dtype(ch_decoder decoder, ch_tensor *tensor) {
  ch_cbor_item name = ch_decode_item(&decoder), variant = {CH_CBOR_NULL};
  if (name.kind == CH_CBOR_MAP) {
    name = ch_decode_item(&decoder);
    variant = ch_decode_item(&decoder);
    if (variant.kind == CH_CBOR_NULL) variant.kind = CH_CBOR_OTHER;
  }
  if (name.kind != CH_CBOR_TEXT) return "its dtype is not a name";
  const struct stored_type *type = stored_types;
  while (type->name && !(ch_is_text_equal(name.text, type->name) &&
                         (type->variant ? ch_is_text_equal(variant.text, type->variant)
                                        : variant.kind == CH_CBOR_NULL))) {
    type++;
  }
  tensor->array.dtype = type->dtype;
  tensor->element_size = type->size;
  if (!type->name) {
    tensor->unsupported_reason = ch_is_text_equal(name.text, "QFloat")
                                     ? "it is quantised, and cuhash does not dequantise"
                                     : "its element type is unknown to cuhash";
  }
  return nullptr;
}

static const char *read_offsets(ch_decoder decoder, ch_tensor *tensor) {
  static const char malformed_message[] = "its data_offsets are not two unsigned integers";
  ch_cbor_item list = ch_decode_item(&decoder);
  uint64_t offsets[2];
  for (int i = 0; i < 2; i++) {
    if (list.kind != CH_CBOR_ARRAY || !ch_has_next_item(&decoder, &list)) return malformed_message;
    ch_cbor_item offset = ch_decode_item(&decoder);
    if (offset.kind != CH_CBOR_UNSIGNED) return malformed_message;
    offsets[i] = offset.number;
  }
  if (ch_has_next_item(&decoder, &list)) return malformed_message;
  if (offsets[1] < offsets[0]) return "its data_offsets end before they start";
  tensor->start = offsets[0];
  tensor->size = offsets[1] - offsets[0];
  return offsets[1] > max_offset ? "its data_offsets exceed 2^60" : nullptr;
}

// Requires that read_dtype and read_offsets have filled `tensor`.
static const char *read_shape(ch_decoder decoder, ch_tensor *tensor) {
  static const char malformed_message[] = "its shape is not a list of unsigned integers";
  ch_cbor_item list = ch_decode_item(&decoder);
  if (list.kind != CH_CBOR_ARRAY) return malformed_message;
  uint64_t element_count = 1;
  bool is_empty = false;
  while (ch_has_next_item(&decoder, &list)) {
    ch_cbor_item size = ch_decode_item(&decoder);
    if (size.kind != CH_CBOR_UNSIGNED) return malformed_message;
    is_empty |= size.number == 0;
    if (ckd_mul(&element_count, element_count, size.number ? size.number : 1) ||
        element_count >= max_offset) {
      return "its shape is too large";
    }
    if (tensor->array.rank < CUHASH_MAX_RANK) {
      tensor->array.shape[tensor->array.rank++] = (int64_t)size.number;
    } else if (!tensor->unsupported_reason) {
      tensor->unsupported_reason = "it has more than 8 axes";
    }
  }
  uint64_t byte_count = is_empty ? 0 : element_count * (uint64_t)tensor->element_size;
  bool size_matches = !tensor->element_size || byte_count == tensor->size;
  return size_matches ? nullptr : "its shape and dtype do not match its data_offsets";
}

static const char *read_id(ch_decoder decoder, ch_tensor *tensor) {
  if (!decoder.cursor) return nullptr;
  ch_cbor_item id = ch_decode_item(&decoder);
  tensor->has_id = id.kind == CH_CBOR_UNSIGNED;
  tensor->id = id.number;
  return tensor->has_id || id.kind == CH_CBOR_NULL ? nullptr
                                                   : "its param_id is not an unsigned integer";
}

static const char *find_fields(cuhash_text descriptor, ch_decoder fields[FIELD_COUNT]) {
  ch_decoder decoder = {descriptor.bytes, descriptor.bytes + descriptor.size};
  ch_cbor_item record = ch_decode_item(&decoder);
  if (record.kind != CH_CBOR_MAP) return "its descriptor is not a map";
  while (ch_has_next_item(&decoder, &record)) {
    ch_cbor_item key = ch_decode_item(&decoder);
    if (key.kind != CH_CBOR_TEXT) return "its descriptor has a key that is not text";
    cuhash_text value = ch_skip_item(&decoder);
    for (int i = 0; i < FIELD_COUNT; i++) {
      if (!ch_is_text_equal(key.text, field_names[i])) continue;
      if (fields[i].cursor) return "its descriptor has a duplicate key";
      fields[i] = (ch_decoder){value.bytes, value.bytes + value.size};
    }
  }
  bool is_complete = fields[DTYPE].cursor && fields[SHAPE].cursor && fields[OFFSETS].cursor;
  return is_complete ? nullptr : "it lacks one of dtype, shape and data_offsets";
}

bool ch_read_descriptor(ch_call *call, const cuhash_pack *pack, ch_entry *entry) {
  ch_tensor *tensor = &entry->tensor;
  ch_decoder fields[FIELD_COUNT] = {};
  const char *message = find_fields(entry->value, fields);
  if (!message) message = read_dtype(fields[DTYPE], tensor);
  if (!message) message = read_offsets(fields[OFFSETS], tensor);
  if (!message) message = read_shape(fields[SHAPE], tensor);
  if (!message) message = read_id(fields[ID], tensor);
  if (message)
    return ch_reject_pack(call, pack, "tensor '%.*s': %s", CH_TEXT_ARGS(entry->name), message);
  tensor->offsets_start = (size_t)(fields[OFFSETS].cursor - entry->value.bytes);
  tensor->offsets_size = (size_t)(fields[OFFSETS].end - fields[OFFSETS].cursor);
  if (tensor->unsupported_reason) tensor->array.dtype = CUHASH_NO_DTYPE;
  return true;
}

// ---- Writing

static void encode_dtype(ch_encoder *encoder, cuhash_dtype dtype) {
  const struct stored_type *type = stored_types;
  while (type->dtype != dtype) type++;
  if (type->variant) ch_encode_map(encoder, 1);
  ch_encode_text(encoder, cuhash_text_of(type->name));
  if (type->variant) ch_encode_text(encoder, cuhash_text_of(type->variant));
}

// Returns the byte offset at which the writer inserts the value of data_offsets.
static size_t encode_descriptor(ch_encoder *encoder, const cuhash_array *array,
                                const uint64_t *id) {
  ch_encode_map(encoder, id ? FIELD_COUNT : FIELD_COUNT - 1);
  ch_encode_text(encoder, cuhash_text_of(field_names[DTYPE]));
  encode_dtype(encoder, array->dtype);
  ch_encode_text(encoder, cuhash_text_of(field_names[SHAPE]));
  ch_encode_array(encoder, (size_t)array->rank);
  for (int i = 0; i < array->rank; i++) ch_encode_unsigned(encoder, (uint64_t)array->shape[i]);
  ch_encode_text(encoder, cuhash_text_of(field_names[OFFSETS]));
  size_t offsets_start = encoder->size;
  if (id) {
    ch_encode_text(encoder, cuhash_text_of(field_names[ID]));
    ch_encode_unsigned(encoder, *id);
  }
  return offsets_start;
}

ch_entry *ch_create_tensor(ch_call *call, const cuhash_pack *pack, cuhash_text name,
                           const cuhash_array *array, const uint64_t *id) {
  if (!ch_check_unique_name(call, pack, name)) return nullptr;
  char descriptor[128 + 9 * CUHASH_MAX_RANK];
  ch_encoder encoder = {descriptor};
  size_t offsets_start = encode_descriptor(&encoder, array, id);
  ch_entry *entry = ch_create_entry(call, name, (cuhash_text){descriptor, encoder.size});
  if (entry) {
    entry->tensor = (ch_tensor){.array = cuhash_retain(array),
                                .element_size = (int)cuhash_dtype_size(array->dtype),
                                .size = cuhash_bytes(array),
                                .id = id ? *id : 0,
                                .has_id = id != nullptr,
                                .offsets_start = offsets_start};
  }
  return entry;
}
