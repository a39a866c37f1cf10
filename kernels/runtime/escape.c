#include "kernels/runtime/escape.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

// The bytes in the UTF-8 sequence at `text`, or 0 if it is invalid.
static int measure_sequence(const uint8_t *text) {
  static constexpr uint32_t min_code_points[] = {0, 0, 0x80, 0x800, 0x10000};
  if (text[0] < 0x80) return 1;
  int length = __builtin_clz(~((uint32_t)text[0] << 24));
  if (length < 2 || length > 4) return 0;
  uint32_t code_point = text[0] & 0x7fU >> length;
  for (int i = 1; i < length; i++) {
    if (text[i] >> 6 != 2) return 0;
    code_point = code_point << 6 | (text[i] & 0x3fU);
  }
  bool is_surrogate = code_point >> 11 == 0xd800 >> 11;
  return code_point < min_code_points[length] || code_point > 0x10ffff || is_surrogate ? 0 : length;
}

void ch_escape_text(char *output, size_t capacity, const char *text) {
  size_t size = 0;
  for (const uint8_t *next = (const uint8_t *)text; *next;) {
    char character[8] = {};
    int length = measure_sequence(next);
    if (length == 0 || next[0] < 0x20 || next[0] == 0x7f) {
      (void)snprintf(character, sizeof character, "\\x%02X", next[0]);
    } else if (next[0] == 0xc2 && next[1] < 0xa0) {
      (void)snprintf(character, sizeof character, "\\u{%02X}", next[1]);
    } else {
      memcpy(character, next, (size_t)length);
    }
    if (size + strlen(character) >= capacity) break;
    size = (size_t)(stpcpy(output + size, character) - output);
    next += length ? length : 1;
  }
  output[size] = 0;
}
