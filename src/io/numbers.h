// Decimal numbers, exact in both directions and the same in every locale.
#ifndef CUHASH_SRC_IO_NUMBERS_H
#define CUHASH_SRC_IO_NUMBERS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Returns the end of the number that starts at `text`, or NULL if none does.
const char *ch_parse_double(const char *text, const char *end, char decimal_mark, double *value);

enum { CH_NUMBER_BYTES = 32 };

// Each writes fewer than CH_NUMBER_BYTES bytes and returns their end. A double gets the shortest
// text that round-trips, and never has integer syntax.
char *ch_format_double(char *destination, double value);
char *ch_format_int64(char *destination, int64_t value, bool is_u64);

#ifdef __cplusplus
}
#endif

#endif
