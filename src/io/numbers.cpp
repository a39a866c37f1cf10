#include "src/io/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

__attribute__((flatten)) const char *ch_parse_double(const char *text, const char *end,
                                                     char decimal_mark, double *value) {
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  // The library would branch on the sign, which is unpredictable in a point cloud.
  const bool is_negative = text < end && *text == '-';
  text += is_negative;
  if (text == end || *text == '-') return nullptr;
  double magnitude = 0;
  auto result = fast_float::from_chars_advanced(text, end, magnitude, options);
  uint64_t bits;
  std::memcpy(&bits, &magnitude, sizeof bits);
  bits |= uint64_t(is_negative) << 63;
  std::memcpy(value, &bits, sizeof bits);
  return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

char *ch_format_double(char *destination, double value) {
  char *end =
      std::to_chars(destination, destination + CH_NUMBER_BYTES, std::isnan(value) ? NAN : value)
          .ptr;
  bool has_integer_syntax =
      std::all_of(destination, end, [](char c) { return c == '-' || (c >= '0' && c <= '9'); });
  return has_integer_syntax ? std::copy_n(".0", 2, end) : end;
}

char *ch_format_int64(char *destination, int64_t value, bool is_u64) {
  char *end = destination + CH_NUMBER_BYTES;
  return is_u64 ? std::to_chars(destination, end, uint64_t(value)).ptr
                : std::to_chars(destination, end, value).ptr;
}
