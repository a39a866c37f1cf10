// Checks the arguments and result sizes of mesh operations.
#include "src/mesh/mesh.h"

cuhash_array ch_prepare_triples(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                                const char *name) {
  cuhash_array matrix = ch_prepare_points(call, array, name);
  ch_require(call, matrix.shape[1] == 3 || matrix.shape[1] == 0, "%s: N x 3 expected, got %s", name,
             cuhash_describe(array).text);
  matrix.shape[1] = 3;
  return ch_ensure_dtype(call, &matrix, dtype, name);
}

bool ch_check_result_count(ch_call *call, int64_t count, const char *noun) {
  return ch_require(call, count <= CUHASH_MAX_ROWS, "the result would have more than %d %s",
                    CUHASH_MAX_ROWS, noun);
}
