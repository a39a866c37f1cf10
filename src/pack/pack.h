// The representation of a pack, and the functions that this module's files share.
#ifndef CUHASH_SRC_PACK_PACK_H
#define CUHASH_SRC_PACK_PACK_H

#include "src/array/array.h"
#include "src/pack/cbor.h"
#include "src/support/input.h"
#include "src/support/writer.h"

#define CH_PACK_MAGIC "NRUB"

// A table's or a map's metadata key is its prefix followed by its name.
#define CH_TABLE_PREFIX "cuhash.table."
#define CH_MAP_PREFIX "cuhash.map."

enum {
  CH_PACK_VERSION = 1,
  CH_PACK_PREAMBLE_SIZE = 10,  // magic, version and the length of the CBOR
  CH_PACK_ALIGNMENT = 256,
  CH_PACK_MAX_HEADER_SIZE = 100 << 20,
  CH_PACK_CHUNK_SIZE = 8 << 20  // maximum bytes of a tensor that are transferred at a time
};

static inline uint64_t ch_align_pack_offset(uint64_t offset) {
  return (offset + CH_PACK_ALIGNMENT - 1) / CH_PACK_ALIGNMENT * CH_PACK_ALIGNMENT;
}

typedef struct ch_tensor {
  cuhash_array array;              // has an owner if it was added, and a dtype if it is supported
  const char *unsupported_reason;  // why it cannot be read, or NULL
  int element_size;                // as stored
  uint64_t start, size;            // byte range, relative to the pack's `data_start`
  int64_t data_index;              // index in the order of the tensors' data
  uint64_t id;
  bool has_id;
  // The byte range of the `data_offsets` value in the descriptor. The rest is saved verbatim.
  size_t offsets_start, offsets_size;
} ch_tensor;

// `name` and `value` follow the struct in the same allocation.
typedef struct ch_entry {
  cuhash_text name;
  cuhash_text value;  // metadata: text; a tensor: its descriptor; an extra: any CBOR
  ch_tensor tensor;
} ch_entry;

// Sorted by name. There are free slots on both sides of `items`, and insertion shifts the shorter
// side, so inserting in ascending or descending order moves O(1) pointers, amortized.
typedef struct ch_entries {
  ch_entry **items;
  int64_t count;
  ch_entry **slots;  // the allocation; items == slots + offset
  int64_t offset, capacity;
} ch_entries;

struct cuhash_pack {
  cuhash_context *context;
  ch_entries tensors, metadata;
  ch_entries extras;     // top-level keys; only those that cuhash does not interpret have a value
  ch_input source;       // the bytes that it was opened or parsed from
  cuhash_storage *copy;  // owns the bytes of `source` if it is not a file
  uint64_t data_start;   // offset of the tensor data in `source`
  bool saves_verbatim;   // unmodified, and in the aligned layout
  uint64_t seed;         // for generating the ids that are not stored
  char origin[512];      // the path, or "pack"; prefixes error messages
};

// Fails with CUHASH_BAD_FILE and a message prefixed by the pack's origin. Evaluates to false.
#define ch_reject_pack(call, pack, format, ...) \
  ch_fail(call, CUHASH_BAD_FILE, "%s: " format, (pack)->origin __VA_OPT__(, ) __VA_ARGS__)

// The printf arguments for "%.*s", truncated to 100 bytes.
#define CH_TEXT_ARGS(text) (int)ch_min((int64_t)(text).size, 100), (text).size ? (text).bytes : ""

// ---- Entries

bool ch_is_text_equal(cuhash_text text, const char *string);

// Returns the concatenation, in scratch memory.
cuhash_text ch_concat_text(ch_call *call, cuhash_text first, cuhash_text second);

// Returns false for invalid UTF-8, without failing the call.
bool ch_is_utf8(ch_call *call, cuhash_text text);

// Requires `text` to be UTF-8 of at most CH_PACK_MAX_HEADER_SIZE bytes.
bool ch_check_text(ch_call *call, cuhash_text text, const char *name);

// Copies the name and the value.
ch_entry *ch_create_entry(ch_call *call, cuhash_text name, cuhash_text value);
void ch_free_entry(const cuhash_context *context, ch_entry *entry);

// Returns the first index whose name is not less than `prefix` followed by `name`.
int64_t ch_search_entries(const ch_entries *entries, const char *prefix, cuhash_text name);

// Returns the entry named `prefix` followed by `name`, or NULL.
ch_entry *ch_find_entry(const ch_entries *entries, const char *prefix, cuhash_text name);

// Reserves `additional_count` insertions, which then cannot fail. Inserting replaces an entry of
// the same name.
bool ch_reserve_entries(ch_call *call, ch_entries *entries, int64_t additional_count);
void ch_insert_entry(const cuhash_context *context, ch_entries *entries, ch_entry *entry);

// Sorts appended entries. Returns an entry with a duplicate name, or NULL.
const ch_entry *ch_sort_entries(ch_entries *entries);
void ch_free_entries(const cuhash_context *context, ch_entries *entries);

// ---- Tensors

// Parses the descriptor in `entry->value` into `entry->tensor`.
bool ch_read_descriptor(ch_call *call, const cuhash_pack *pack, ch_entry *entry);

bool ch_check_unique_name(ch_call *call, const cuhash_pack *pack, cuhash_text name);

// Returns an entry that retains `array`, which must have an owner. Fails if `name` is in use.
ch_entry *ch_create_tensor(ch_call *call, const cuhash_pack *pack, cuhash_text name,
                           const cuhash_array *array, const uint64_t *id);

// Inserts `entry` into reserved capacity, with its data after that of all other tensors.
void ch_insert_tensor(cuhash_pack *pack, ch_entry *entry);

// ---- Packs

cuhash_pack *ch_create_pack(ch_call *call, const char *origin);

// Stores `result` in `*pack`, or frees it if the call has failed.
void ch_publish_pack(ch_call *call, cuhash_pack *result, cuhash_pack **pack);

// Returns the status of a public function that is given a NULL pack.
static inline cuhash_status ch_reject_null_pack(cuhash_error *error) {
  return ch_begin_call(nullptr, error).status;
}

#endif
