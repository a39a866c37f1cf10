// Builds and frees a search tree.
#include "kernels/search/build.h"
#include "src/search/search.h"

ch_point_matrix ch_prepare_search_points(ch_call *call, const cuhash_array *points,
                                         const char *name) {
  if (!ch_check_array(call, points, name)) return (ch_point_matrix){};
  int64_t dims = points->rank == 2 ? points->shape[1] : 0;
  ch_require(call, dims == 2 || dims == 3 || (!dims && !ch_get_row_count(points)),
             "%s: N x 2 or N x 3 expected, got %s", name, cuhash_describe(points).text);
  cuhash_array matrix = ch_prepare_points(call, points, name);
  bool is_f64 = points->dtype != CUHASH_F32;
  matrix = ch_ensure_dtype(call, &matrix, ch_get_float_dtype(is_f64), name);
  if (!ch_is_ok(call)) return (ch_point_matrix){};
  return (ch_point_matrix){matrix.data, matrix.shape[0], (int)dims, is_f64};
}

void ch_check_outputs(ch_call *call, const cuhash_array *operand, cuhash_array *const *outputs) {
  for (; operand && ch_is_ok(call) && *outputs; outputs++)
    ch_check_no_overlap(call, *outputs, operand);
}

const uint32_t *ch_prepare_batch(ch_call *call, const cuhash_array *batch, int64_t row_count) {
  if (!batch) return nullptr;
  cuhash_array column = ch_prepare_coords(call, batch, "batch");
  ch_require(call, ch_get_row_count(&column) == row_count && column.shape[1] <= 1,
             "batch: one integer for each of %" PRId64 " points expected, got %s", row_count,
             cuhash_describe(batch).text);
  return column.data;
}

// ---- Layout

static int get_leaf_bits(const ch_call *call) {
  return call->context->device == CUHASH_CPU ? CH_CPU_LEAF_BITS : CH_GPU_LEAF_BITS;
}

static int get_node_bits(const ch_call *call) {
  return call->context->device == CUHASH_CPU ? CH_CPU_NODE_BITS : CH_GPU_NODE_BITS;
}

// An empty array has one block too.
static int64_t count_blocks(int64_t item_count, int bits) {
  return ch_max(ch_ceil_div(item_count, 1 << bits), 1);
}

// Consecutive arrays in one allocation. With NULL `memory` it only adds up their sizes.
typedef struct arena {
  char *memory;
  size_t bytes;
} arena;

static void *reserve_array(arena *self, int64_t count, size_t size) {
  void *array = self->memory ? self->memory + self->bytes : nullptr;
  self->bytes += (size_t)count * size;
  return array;
}

static ch_tree_view lay_out_tree(const ch_call *call, arena *memory, int64_t count, bool is_f64,
                                 bool has_boxes) {
  size_t real_size = cuhash_dtype_size(ch_get_float_dtype(is_f64));
  int64_t block_count = count_blocks(count, get_leaf_bits(call));
  int64_t padded_count = block_count << get_leaf_bits(call);
  ch_tree_view tree = {.points = {.count = count, .is_f64 = is_f64}};
  tree.points.coordinates = reserve_array(memory, padded_count * CH_POINT_FIELDS, real_size);
  tree.points.rows = reserve_array(memory, padded_count, sizeof(uint32_t));
  while (has_boxes && (block_count > 1 || !tree.level_count)) {
    block_count = count_blocks(block_count, get_node_bits(call));
    padded_count = block_count << get_node_bits(call);
    ch_box_level *level = tree.levels + tree.level_count++;
    level->bounds = reserve_array(memory, padded_count * CH_BOX_FIELDS, real_size);
    level->min_rows = reserve_array(memory, padded_count, sizeof(uint32_t));
    level->point_counts = reserve_array(memory, padded_count, sizeof(uint32_t));
  }
  return tree;
}

// The memory becomes the call's newest scratch.
static ch_tree_view allocate_tree(ch_call *call, int64_t count, bool is_f64, bool has_boxes) {
  if (!ch_is_ok(call)) return (ch_tree_view){};
  arena size = {};
  lay_out_tree(call, &size, count, is_f64, has_boxes);
  return lay_out_tree(call, &(arena){ch_allocate_scratch(call, 1, size.bytes)}, count, is_f64,
                      has_boxes);
}

// ---- Building

// Fills the leaves as `gather` describes, and then the boxes.
static void fill_tree(ch_call *call, const ch_tree_view *tree, ch_gather_leaves_job gather) {
  if (!ch_is_ok(call)) return;
  gather.leaves = tree->points;
  gather.leaf_bits = get_leaf_bits(call);
  ch_merge_boxes_job merge = {.children = {tree->points.coordinates, tree->points.rows},
                              .box_count = count_blocks(tree->points.count, gather.leaf_bits),
                              .node_bits = get_node_bits(call),
                              .child_bits = gather.leaf_bits,
                              .is_f64 = tree->points.is_f64};
  CH_LAUNCH(call, gather_leaves, gather, merge.box_count << gather.leaf_bits);
  for (int level = 0; level < tree->level_count; level++) {
    int64_t node_count = count_blocks(merge.box_count, merge.node_bits);
    merge.boxes = tree->levels[level];
    CH_LAUNCH_PLANES(call, merge_boxes, merge, node_count << merge.node_bits, CH_BOX_PLANE_COUNT);
    merge.children = merge.boxes;
    merge.child_bits = merge.node_bits;
    merge.box_count = node_count;
  }
}

static void sort_into_tree(ch_call *call, const ch_tree_view *tree, const ch_point_matrix *points,
                           const uint32_t *batch, ch_batch_table *table) {
  const cuhash_storage *mark = call->scratch;
  ch_order_points(call, tree->points.rows, points, batch, table);
  if (!table) ch_rewind_scratch(call, mark);
  fill_tree(call, tree, (ch_gather_leaves_job){.points = *points, .order = tree->points.rows});
}

ch_leaves ch_create_leaves(ch_call *call, const ch_point_matrix *points, const uint32_t *batch,
                           bool is_f64, bool should_sort) {
  ch_tree_view tree = allocate_tree(call, points->count, is_f64, false);
  if (should_sort) {
    sort_into_tree(call, &tree, points, batch, nullptr);
  } else {
    fill_tree(call, &tree, (ch_gather_leaves_job){.points = *points});
  }
  return tree.points;
}

ch_tree_view ch_create_scratch_tree(ch_call *call, const ch_point_matrix *points) {
  ch_tree_view tree = allocate_tree(call, points->count, points->is_f64, true);
  sort_into_tree(call, &tree, points, nullptr, nullptr);
  return tree;
}

ch_tree_view ch_create_filtered_tree(ch_call *call, const ch_tree_view *tree,
                                     const ch_point_matrix *points, const int32_t *weights,
                                     int64_t min_weight) {
  ch_tree_view filtered = allocate_tree(call, points->count, points->is_f64, true);
  fill_tree(call, &filtered,
            (ch_gather_leaves_job){.points = *points,
                                   .order = tree->points.rows,
                                   .weights = weights,
                                   .min_weight = min_weight});
  return filtered;
}

static void store_batch_table(ch_call *call, cuhash_tree *tree, const ch_batch_table *table) {
  int64_t count = table->ids.shape[0];
  tree->batch_storage = ch_create_storage(call, call->context, 2 * count, sizeof(uint32_t));
  if (!tree->batch_storage) return;
  uint32_t *ids = tree->batch_storage->data;
  ch_copy_bytes(call, ids, table->ids.data, (size_t)count * sizeof *ids, CH_ON_DEVICE);
  ch_copy_bytes(call, ids + count, table->starts.data, (size_t)count * sizeof *ids, CH_ON_DEVICE);
  tree->view.batch_ids = ids;
  tree->view.batch_starts = ids + count;
  tree->view.batch_count = count;
}

cuhash_status cuhash_build_tree(cuhash_context *context, const cuhash_array *points,
                                const cuhash_array *batch, cuhash_tree **tree,
                                cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, tree, "tree must not be NULL");
  ch_point_matrix matrix = ch_prepare_search_points(&call, points, "points");
  const uint32_t *batch_column = ch_prepare_batch(&call, batch, matrix.count);
  ch_tree_view view = allocate_tree(&call, matrix.count, matrix.is_f64, true);
  cuhash_tree *result = ch_allocate_object(&call, sizeof *result);
  if (!result) return ch_end_call(&call);
  *result = (cuhash_tree){.context = ch_retain_context(context),
                          .storage = ch_retain_storage(call.scratch),
                          .view = view,
                          .dims = matrix.dims};
  ch_batch_table table = {};
  sort_into_tree(&call, &view, &matrix, batch_column, batch ? &table : nullptr);
  if (batch) store_batch_table(&call, result, &table);
  ch_wait_for_device(&call);
  if (ch_is_ok(&call)) {
    *tree = result;
  } else {
    cuhash_tree_free(result);
  }
  return ch_end_call(&call);
}

void cuhash_tree_free(cuhash_tree *tree) {
  if (!tree) return;
  cuhash_context *context = tree->context;
  ch_release_storage(tree->storage);
  ch_release_storage(tree->batch_storage);
  ch_free_object(context, tree, sizeof *tree);
  ch_release_context(context);
}

cuhash_tree_info cuhash_tree_get_info(const cuhash_tree *tree) {
  if (!tree) return (cuhash_tree_info){};
  return (cuhash_tree_info){
      .rows = tree->view.points.count,
      .bytes = tree->storage->bytes + (tree->batch_storage ? tree->batch_storage->bytes : 0),
      .dtype = ch_get_float_dtype(tree->view.points.is_f64),
      .dims = tree->dims,
      .device = tree->context->device,
      .batched = tree->batch_storage != nullptr};
}
