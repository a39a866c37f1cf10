// Makes text from files and paths safe to print on a terminal.
#ifndef CUHASH_KERNELS_RUNTIME_ESCAPE_H
#define CUHASH_KERNELS_RUNTIME_ESCAPE_H

#include <stddef.h>

// Copies `text`, truncated to `capacity` bytes with the terminator. C0 controls, DEL and bytes that
// are not UTF-8 become \xNN, and C1 controls \u{NN}. Escaping the result again does not change it.
void ch_escape_text(char *output, size_t capacity, const char *text);

#endif
