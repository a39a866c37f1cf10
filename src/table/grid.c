#include "src/table/grid.h"

#include <math.h>

#include "src/table/table.h"

static bool check_axis_values(ch_call *call, cuhash_reals input, int64_t axis_count, bool is_size) {
  const char *name = is_size ? "size" : "origin";
  if (!is_size && input.count == 0) return ch_is_ok(call);
  ch_require(call,
             input.values && input.count > 0 &&
                 (input.count == 1 || input.count == axis_count || !axis_count),
             "%s: one number, or one for each of %" PRId64 " axes, expected, got %d", name,
             axis_count, input.count);
  for (int i = 0; ch_is_ok(call) && i < input.count; i++) {
    ch_require(call, isfinite(input.values[i]) && (!is_size || input.values[i] > 0),
               "%s: a %sfinite number expected, got %g", name, is_size ? "positive, " : "",
               input.values[i]);
  }
  return ch_is_ok(call);
}

bool ch_check_grid(ch_call *call, const cuhash_grid *grid, int64_t axis_count) {
  return ch_require(call, grid, "grid must not be NULL") &&
         check_axis_values(call, grid->size, axis_count, true) &&
         check_axis_values(call, grid->origin, axis_count, false);
}

static bool is_uniform(cuhash_reals reals) {
  for (int axis = 1; axis < reals.count; axis++) {
    if (reals.values[axis] != reals.values[0]) return false;
  }
  return true;
}

static ch_grid create_grid(ch_call *call, const cuhash_grid *input, int dims, bool batched) {
  int axis_count = dims ? dims - batched : (int)ch_max(input->size.count, input->origin.count);
  if (!ch_require(call, axis_count + batched <= CUHASH_MAX_DIMS,
                  "size: at most %d axes expected, got %d", CUHASH_MAX_DIMS - batched,
                  axis_count) ||
      !ch_check_grid(call, input, axis_count)) {
    return (ch_grid){};
  }
  if (is_uniform(input->size) && is_uniform(input->origin)) axis_count = 1;
  cuhash_storage *memory =
      ch_create_storage(call, call->context->host, 1, ch_get_grid_bytes(axis_count));
  if (!memory) return (ch_grid){};
  double *values = memory->data;
  for (int axis = 0; axis < axis_count; axis++) {
    values[axis] = ch_get_axis_value(input->size, axis);
    values[axis_count + axis] = ch_get_axis_value(input->origin, axis);
  }
  return (ch_grid){memory, axis_count};
}

void ch_set_grid(ch_call *call, ch_grid *grid, const cuhash_grid *input, int dims, bool batched) {
  bool has_grid = input && (input->size.count || input->origin.count);
  ch_grid replacement = has_grid ? create_grid(call, input, dims, batched) : (ch_grid){};
  if (!ch_is_ok(call)) return;
  ch_release_grid(grid);
  *grid = replacement;
}

bool ch_check_grid_dims(ch_call *call, const ch_grid *grid, int64_t dims, bool batched) {
  return ch_require(call, grid->axis_count <= 1 || !dims || dims - batched == grid->axis_count,
                    "coords: the table's grid has %d axes, but these have %" PRId64,
                    grid->axis_count, dims - batched);
}

void ch_release_grid(ch_grid *grid) {
  ch_release_storage(grid->memory);
  *grid = (ch_grid){};
}

cuhash_grid ch_view_grid(const ch_grid *grid) {
  return grid->memory ? ch_deserialize_grid(grid->memory->data, grid->axis_count) : (cuhash_grid){};
}

cuhash_array ch_serialize_grid(const ch_grid *grid) {
  return (cuhash_array){grid->memory ? grid->memory->data : nullptr,
                        CUHASH_F64,
                        CUHASH_CPU,
                        2,
                        {2, grid->axis_count},
                        grid->memory};
}

cuhash_status cuhash_table_set_grid(cuhash_table *table, const cuhash_grid *grid,
                                    cuhash_error *error) {
  ch_call call = ch_begin_call(cuhash_table_context(table), error);
  if (table) ch_set_grid(&call, &table->grid, grid, table->dims, table->batched);
  return ch_end_call(&call);
}

cuhash_grid cuhash_table_get_grid(const cuhash_table *table) {
  return table ? ch_view_grid(&table->grid) : (cuhash_grid){};
}
