#include "src/io/names.h"

#include <stdlib.h>

#include "src/io/cells.h"

int ch_parse_axis_name(const char *name, size_t length) {
  if (!length) return -1;
  ch_span unit = ch_trim_span((ch_span){name + 1, name + length});
  int axis = ch_to_lower(name[0]) - 'x';
  return axis >= 0 && axis < 3 && (!ch_get_span_length(unit) || ch_is_bracketed(unit)) ? axis : -1;
}

static int compare_ignoring_case(const char *a, const char *b) {
  while (*a && ch_to_lower(*a) == ch_to_lower(*b)) a++, b++;
  return ch_to_lower(*a) - ch_to_lower(*b);
}

static const char *strip_axis_unit(const char *name) {
  static const char *const axes[] = {"x", "y", "z"};
  int axis = ch_parse_axis_name(name, strlen(name));
  return axis < 0 ? name : axes[axis];
}

// A stricter `match` only breaks ties, so one sort order serves all three.
static int compare_names(const char *a, const char *b, ch_name_match match) {
  int order = compare_ignoring_case(strip_axis_unit(a), strip_axis_unit(b));
  if (!order && match >= CH_MATCH_ANY_CASE) order = compare_ignoring_case(a, b);
  return !order && match == CH_MATCH_EXACT ? strcmp(a, b) : order;
}

static int compare_entries(const void *left, const void *right) {
  const ch_name_entry *a = left, *b = right;
  int order = compare_names(a->name, b->name, CH_MATCH_EXACT);
  return order ? order : a->index - b->index;
}

void ch_sort_names(ch_name_index *names) {
  if (names->count) {
    qsort(names->entries, (size_t)names->count, sizeof *names->entries, compare_entries);
  }
}

const ch_name_entry *ch_find_name(const ch_name_index *names, const char *name,
                                  ch_name_match match) {
  int low = 0;
  for (int high = names->count; low < high;) {
    int middle = (low + high) / 2;
    if (compare_names(names->entries[middle].name, name, match) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  bool is_found = low < names->count && compare_names(names->entries[low].name, name, match) == 0;
  return is_found ? names->entries + low : nullptr;
}

bool ch_is_name_repeated(const ch_name_index *names, const ch_name_entry *entry,
                         ch_name_match match) {
  return entry + 1 < names->entries + names->count &&
         compare_names(entry->name, entry[1].name, match) == 0;
}
