// Escapes text from files and scripts, so that printing it cannot control a terminal.
#include <stdio.h>

#include "src/lua/binding.h"

// The byte count of the valid UTF-8 sequence that starts `text`, or 0 if there is none.
static size_t get_sequence_length(const unsigned char *text, size_t size) {
  static const uint32_t min_code_points[] = {0, 0, 0x80, 0x800, 0x10000};
  if (text[0] < 0x80) return 1;
  size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
  if (text[0] < 0xc0 || text[0] >= 0xf8 || length > size) return 0;
  uint32_t code_point = text[0] & 0x7fU >> length;
  for (size_t i = 1; i < length; i++) {
    if (text[i] >> 6 != 2) return 0;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
  bool is_valid = code_point >= min_code_points[length] && code_point <= 0x10ffff && !is_surrogate;
  return is_valid ? length : 0;
}

void chl_escape_text(lua_State *L) {
  size_t size = 0;
  const unsigned char *text = (const unsigned char *)lua_tolstring(L, -1, &size);
  luaL_Buffer result;
  luaL_buffinit(L, &result);
  for (size_t offset = 0; offset < size;) {
    const unsigned char *sequence = text + offset;
    size_t length = get_sequence_length(sequence, size - offset);
    char escape[sizeof "\\u{9F}"];
    if (length == 0 || sequence[0] < 0x20 || sequence[0] == 0x7f) {
      (void)snprintf(escape, sizeof escape, "\\x%02X", sequence[0]);
      luaL_addstring(&result, escape);
    } else if (sequence[0] == 0xc2 && sequence[1] < 0xa0) {
      (void)snprintf(escape, sizeof escape, "\\u{%02X}", sequence[1]);
      luaL_addstring(&result, escape);
    } else {
      luaL_addlstring(&result, (const char *)sequence, length);
    }
    offset += length ? length : 1;
  }
  luaL_pushresult(&result);
  lua_replace(L, -2);
}
