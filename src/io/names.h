// A sorted index of column or field names, so that n lookups take O(n log n).
#ifndef CUHASH_SRC_IO_NAMES_H
#define CUHASH_SRC_IO_NAMES_H

#include <stddef.h>

// 0, 1 or 2 for a name such as "x", "Y" or "z (m)", and otherwise -1.
int ch_parse_axis_name(const char *name, size_t length);

typedef struct ch_name_entry {
  const char *name;
  int index;  // of the column or field
} ch_name_entry;

typedef struct ch_name_index {
  ch_name_entry *entries;
  int count;
} ch_name_index;

// Each is stricter than the one before. CH_MATCH_AXIS also equates "x" with "X (m)".
typedef enum ch_name_match { CH_MATCH_AXIS, CH_MATCH_ANY_CASE, CH_MATCH_EXACT } ch_name_match;

void ch_sort_names(ch_name_index *names);

// The first entry that matches `name`, or NULL.
const ch_name_entry *ch_find_name(const ch_name_index *names, const char *name,
                                  ch_name_match match);

// Whether the entry after `entry` matches it.
bool ch_is_name_repeated(const ch_name_index *names, const ch_name_entry *entry,
                         ch_name_match match);

#endif
