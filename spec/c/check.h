// Assertions and helpers for the C tests. A failed assertion exits with status 1.
#ifndef CUHASH_SPEC_C_CHECK_H
#define CUHASH_SPEC_C_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuhash.h"

enum { EXIT_SKIPPED = 77 };

#define CHECK(condition)                                                            \
  do {                                                                              \
    if (!(condition)) {                                                             \
      (void)fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                      \
    }                                                                               \
  } while (0)

// `call` passes `&error`, and must return `expected` with a message that contains `text`.
#define CHECK_STATUS(expected, text, call)                                                      \
  do {                                                                                          \
    cuhash_error error = {CUHASH_OK, ""};                                                       \
    if ((call) != (expected) || !strstr(error.message, text)) {                                 \
      (void)fprintf(stderr, "%s:%d: %s: got '%s'\n", __FILE__, __LINE__, #call, error.message); \
      exit(1);                                                                                  \
    }                                                                                           \
  } while (0)

#define CHECK_OK(call) CHECK_STATUS(CUHASH_OK, "", call)

static inline cuhash_array make_host_vector(int32_t *values, int64_t count) {
  cuhash_array array = {values, CUHASH_I32, CUHASH_CPU, 1, {count}, NULL};
  return array;
}

static inline cuhash_context *create_context(int device) {
  cuhash_context *context = NULL;
  CHECK_OK(cuhash_context_new(device, NULL, &context, &error));
  return context;
}

// Whether `array`, of up to 64 i32 on any device, equals the `count` values of `expected`.
static inline bool array_equals(cuhash_context *context, const cuhash_array *array,
                                const int32_t *expected, int64_t count) {
  int32_t values[64];
  cuhash_array copy = *array;
  copy.data = values;
  copy.device = CUHASH_CPU;
  CHECK(cuhash_elements(array) == count && count <= 64);
  CHECK_OK(cuhash_copy(context, array, &copy, &error));
  return memcmp(values, expected, (size_t)count * sizeof *values) == 0;
}

#endif
