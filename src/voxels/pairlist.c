// The hits of a neighbour map as lists.
#include "kernels/voxels/adjacency.h"
#include "src/voxels/voxels.h"

static ch_selection select_hits(ch_call *call, const cuhash_array *map, int32_t base) {
  cuhash_array first_row = {.data = &base, .dtype = CUHASH_I32}, marks = *map;
  marks.dtype = CUHASH_BOOL;
  marks.data = ch_allocate_marks(call, cuhash_elements(map));
  ch_run_step(call, cuhash_combine(call->context, map, CUHASH_GE, &first_row, &marks, call->error));
  return ch_select_marked(call, marks.data, cuhash_elements(map));
}

cuhash_status cuhash_pairlist(cuhash_context *context, const cuhash_array *map, int base,
                              cuhash_array *rows, cuhash_array *queries, cuhash_array *counts,
                              cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array input = ch_prepare_operand(&call, map, "map");
  ch_check_base(&call, base);
  if (!ch_require(&call,
                  input.rank == 2 && input.shape[1] <= CUHASH_MAX_ROWS &&
                      (input.dtype == CUHASH_I32 || input.dtype == CUHASH_I64),
                  "map: K x M of i32 or i64 expected, got %s", cuhash_describe(&input).text)) {
    return ch_end_call(&call);
  }
  ch_selection hits = select_hits(&call, &input, base);
  ch_list_pairs_job list = {.map = input.data,
                            .hits = hits,
                            .width = input.shape[1],
                            .element_size = (int)cuhash_dtype_size(input.dtype),
                            .base = base};
  list.rows = ch_prepare_result(&call, rows, ch_make_vector_shape(input.dtype, hits.count)).data;
  list.queries =
      ch_prepare_result(&call, queries, ch_make_vector_shape(CUHASH_I32, hits.count)).data;
  ch_count_pairs_job count = {
      ch_prepare_result(&call, counts, ch_make_vector_shape(CUHASH_I32, input.shape[0])).data, hits,
      input.shape[1]};
  CH_LAUNCH(&call, list_pairs, list, hits.count ? ch_count_list_items(&call, &hits) : 0);
  CH_LAUNCH(&call, count_pairs, count, input.shape[0]);
  return ch_end_call(&call);
}
