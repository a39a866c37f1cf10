// A pack's lists of entries, sorted by name.
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

#include "src/pack/pack.h"

cuhash_text cuhash_text_of(const char *string) {
  return (cuhash_text){string, string ? strlen(string) : 0};
}

static int compare_text(cuhash_text a, cuhash_text b) {
  size_t common_size = a.size < b.size ? a.size : b.size;
  int order = common_size ? memcmp(a.bytes, b.bytes, common_size) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool ch_is_text_equal(cuhash_text text, const char *string) {
  return compare_text(text, cuhash_text_of(string)) == 0;
}

cuhash_text ch_concat_text(ch_call *call, cuhash_text first, cuhash_text second) {
  ch_encoder joined = {ch_allocate_host_scratch(call, 1, first.size + second.size)};
  if (!joined.bytes) return cuhash_text_of("");
  ch_encode_raw(&joined, first);
  ch_encode_raw(&joined, second);
  return (cuhash_text){joined.bytes, joined.size};
}

// Converting to WCHAR_T needs no gconv module, but accepts code points above U+10FFFF.
bool ch_is_utf8(ch_call *call, cuhash_text text) {
  if (!text.size) return true;
  iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
  if ((intptr_t)converter == -1) return ch_fail_with_errno(call, "iconv");
  char *input = (char *)text.bytes;
  bool is_unicode = true;
  for (bool is_output_full = true; is_output_full;) {
    wchar_t decoded[256];
    char *output = (char *)decoded;
    size_t output_capacity = sizeof decoded;
    is_output_full =
        iconv(converter, &input, &text.size, &output, &output_capacity) == (size_t)-1 &&
        errno == E2BIG;
    for (const wchar_t *c = decoded; (const char *)c < output; c++) is_unicode &= *c <= 0x10ffff;
  }
  iconv_close(converter);
  return is_unicode && text.size == 0;
}

bool ch_check_text(ch_call *call, cuhash_text text, const char *name) {
  return ch_require(call, text.bytes, "%s must not be NULL", name) &&
         ch_require(call, text.size <= CH_PACK_MAX_HEADER_SIZE,
                    "%s: at most 100 MiB expected, got %zu bytes", name, text.size) &&
         ch_require(call, ch_is_utf8(call, text),
                    "%s: UTF-8 expected, got an invalid byte sequence", name);
}

static size_t get_entry_size(cuhash_text name, cuhash_text value) {
  return sizeof(ch_entry) + name.size + 1 + value.size + 1;
}

ch_entry *ch_create_entry(ch_call *call, cuhash_text name, cuhash_text value) {
  ch_entry *entry = ch_allocate_object(call, get_entry_size(name, value));
  if (!entry) return nullptr;
  char *text = (char *)(entry + 1);
  entry->name = (cuhash_text){memcpy(text, name.bytes, name.size), name.size};
  entry->value = (cuhash_text){memcpy(text + name.size + 1, value.bytes, value.size), value.size};
  return entry;
}

void ch_free_entry(const cuhash_context *context, ch_entry *entry) {
  if (!entry) return;
  cuhash_release(&entry->tensor.array);
  ch_free_object(context, entry, get_entry_size(entry->name, entry->value));
}

static int compare_prefixed(cuhash_text text, const char *prefix, cuhash_text name) {
  size_t prefix_size = (size_t)ch_min((int64_t)strlen(prefix), (int64_t)text.size);
  int order = compare_text((cuhash_text){text.bytes, prefix_size}, cuhash_text_of(prefix));
  return order
             ? order
             : compare_text((cuhash_text){text.bytes + prefix_size, text.size - prefix_size}, name);
}

int64_t ch_search_entries(const ch_entries *entries, const char *prefix, cuhash_text name) {
  int64_t low = 0;
  for (int64_t high = entries->count; low < high;) {
    int64_t middle = (low + high) / 2;
    if (compare_prefixed(entries->items[middle]->name, prefix, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

ch_entry *ch_find_entry(const ch_entries *entries, const char *prefix, cuhash_text name) {
  if (!name.bytes) return nullptr;
  int64_t index = ch_search_entries(entries, prefix, name);
  ch_entry *entry = index < entries->count ? entries->items[index] : nullptr;
  return entry && compare_prefixed(entry->name, prefix, name) == 0 ? entry : nullptr;
}

static size_t get_list_size(int64_t count) { return (size_t)count * sizeof(ch_entry *); }

bool ch_reserve_entries(ch_call *call, ch_entries *entries, int64_t additional_count) {
  int64_t required_count = entries->count + additional_count;
  if (!ch_require(call, required_count <= CUHASH_MAX_PACK_ENTRIES,
                  "a pack holds at most %d tensors, and as many metadata entries",
                  CUHASH_MAX_PACK_ENTRIES) ||
      (additional_count <= entries->offset &&
       entries->offset + required_count <= entries->capacity)) {
    return ch_is_ok(call);
  }
  ch_entry **slots = ch_allocate_object(call, get_list_size(3 * required_count));
  if (!slots) return false;
  ch_entries resized = {slots + required_count, entries->count, slots, required_count,
                        3 * required_count};
  if (entries->count) memcpy(resized.items, entries->items, get_list_size(entries->count));
  ch_free_object(call->context, entries->slots, get_list_size(entries->capacity));
  *entries = resized;
  return true;
}

void ch_insert_entry(const cuhash_context *context, ch_entries *entries, ch_entry *entry) {
  int64_t index = ch_search_entries(entries, "", entry->name);
  if (index < entries->count && compare_text(entries->items[index]->name, entry->name) == 0) {
    ch_free_entry(context, entries->items[index]);
  } else if (index < entries->count / 2) {
    memmove(entries->items - 1, entries->items, get_list_size(index));
    entries->items--;
    entries->offset--;
    entries->count++;
  } else {
    memmove(entries->items + index + 1, entries->items + index,
            get_list_size(entries->count++ - index));
  }
  entries->items[index] = entry;
}

static int compare_names(const void *a, const void *b) {
  return compare_text((*(ch_entry *const *)a)->name, (*(ch_entry *const *)b)->name);
}

const ch_entry *ch_sort_entries(ch_entries *entries) {
  if (entries->count)
    qsort(entries->items, (size_t)entries->count, get_list_size(1), compare_names);
  for (int64_t i = 1; i < entries->count; i++) {
    if (compare_names(entries->items + i - 1, entries->items + i) == 0) return entries->items[i];
  }
  return nullptr;
}

void ch_free_entries(const cuhash_context *context, ch_entries *entries) {
  for (int64_t i = 0; i < entries->count; i++) ch_free_entry(context, entries->items[i]);
  ch_free_object(context, entries->slots, get_list_size(entries->capacity));
}
