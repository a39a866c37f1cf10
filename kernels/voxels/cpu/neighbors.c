// One window of a neighbour map, a batch of queries at a time: first every brick of the window for
// all of them, then every offset for all of them.
#include "kernels/table/cpu/probe.h"
#include "kernels/voxels/window.h"

enum { LOOKUPS_PER_THREAD = 65536, CHUNK_SIZE = 2048 };

// One brick for each lane. A wide brick's cells are permuted by an XOR with `cell_permutation`.
typedef struct __attribute__((aligned(64))) brick_batch {
  uint32_t mask[CH_BATCH_SIZE], base[CH_BATCH_SIZE], cell_permutation[CH_BATCH_SIZE];
} brick_batch;

typedef struct query_batch {
  brick_batch bricks[CH_WINDOW_BRICKS];
  uint32_t hash_low[CH_BATCH_SIZE], hash_high[CH_BATCH_SIZE], is_reachable[CH_BATCH_SIZE];
  int32_t corner_brick[3][CH_BATCH_SIZE];
  uint32_t corner_cell[CH_BATCH_SIZE];
  uint32_t max_steps[3];  // of the window's entries
  int64_t first;
  const uint32_t *selected;  // each lane's query from `first` on; NULL unless transposed
  int count;
} query_batch;

CH_INLINE const int32_t *get_lane_key(const query_batch *self, const ch_neighbors_job *job,
                                      ch_key_format form, int64_t lane, bool transposed) {
  return job->coords + (self->first + (transposed ? self->selected[lane] : lane)) * form.dims;
}

CH_INLINE void find_corners(query_batch *restrict self, const ch_neighbors_job *restrict job,
                            ch_key_format form, bool transposed) {
  alignas(64) int32_t key_copies[CH_BATCH_SIZE * CH_MAX_INLINE_AXES];
  int64_t count = self->count;
  bool should_copy =
      transposed && form.dims <= CH_MAX_INLINE_AXES;  // so that the next loop vectorises
  for (int64_t lane = 0; should_copy && lane < count; lane++) {
    memcpy(key_copies + lane * form.dims, get_lane_key(self, job, form, lane, true),
           form.dims * sizeof *key_copies);
  }
  for (int64_t lane = 0; lane < count; lane++) {
    const int32_t *key = should_copy ? key_copies + lane * form.dims
                                     : get_lane_key(self, job, form, lane, transposed);
    ch_corner corner = ch_get_window_corner(job, form, transposed, key);
    self->hash_low[lane] = corner.hash.low;
    self->hash_high[lane] = corner.hash.high;
    for (int window_axis = 0; window_axis < 3; window_axis++)
      self->corner_brick[window_axis][lane] = corner.brick[window_axis];
    self->corner_cell[lane] = corner.cell;
    self->is_reachable[lane] = corner.is_reachable;
  }
  for (int64_t lane = count; lane % CH_SIMD_LANE_COUNT; lane++) self->corner_cell[lane] = 0;
}

// The bits of a cell index that belong to one window axis.
typedef struct cell_field {
  uint32_t mask, position, bit_count;
} cell_field;

CH_INLINE cell_field get_cell_field(int dims, int window_axis) {
  uint32_t position = 0, bit_count = (uint32_t)ch_get_window_shift(dims, window_axis);
  for (int later = window_axis + 1; later < 3; later++)
    position += (uint32_t)ch_get_window_shift(dims, later);
  return (cell_field){((1U << bit_count) - 1) << position, position, bit_count};
}

// A lane probes the brick only if the window's bounding box reaches it from the lane's corner.
CH_INLINE void init_probes(ch_probes *restrict probes, const query_batch *restrict self,
                           const ch_neighbors_job *job, uint32_t brick_index, ch_key_format form) {
  const ch_codec codec = job->view.codec;
  uint32_t delta[3] = {brick_index / job->brick_counts[2] / job->brick_counts[1],
                       brick_index / job->brick_counts[2] % job->brick_counts[1],
                       brick_index % job->brick_counts[2]};
  int32_t min_cell[3];
  for (int axis = 0; axis < 3; axis++) {
    cell_field field = get_cell_field(form.dims, axis);
    min_cell[axis] =
        (int32_t)(((delta[axis] << field.bit_count) - self->max_steps[axis]) << field.position);
  }
  alignas(64) uint32_t is_active[CH_BATCH_SIZE];
  for (int64_t lane = 0, count = self->count; lane < count; lane++) {
    ch_corner corner = {
        {self->hash_low[lane], self->hash_high[lane]},
        {self->corner_brick[0][lane], self->corner_brick[1][lane], self->corner_brick[2][lane]}};
    bool is_needed = true;
    for (int axis = 0; axis < 3; axis++) {
      // NOLINTNEXTLINE(clang-analyzer-core.*): find_corners sets every lane
      is_needed &= (int32_t)(self->corner_cell[lane] & get_cell_field(form.dims, axis).mask) >=
                   min_cell[axis];
    }
    ch_hash hash = ch_hash_window_brick_halves(&codec, form, &corner, delta[0], delta[1], delta[2],
                                               &is_needed);
    probes->low[lane] = hash.low;
    probes->high[lane] = hash.high;
    is_active[lane] = is_needed & self->is_reachable[lane];
  }
  ch_init_probes(probes, &job->view.layout, is_active);
}

static void store_bricks(brick_batch *restrict bricks, const ch_probes *restrict probes,
                         const ch_view *view) {
  alignas(64) uint32_t row_list_indices[CH_BATCH_SIZE + CH_SIMD_PADDING];
  bool should_prefetch = ch_is_larger_than_cache(&view->layout), is_wide = view->codec.wide;
  int index_count = 0;
  for (int64_t lane = 0, count = probes->count; lane < count; lane += CH_SIMD_LANE_COUNT) {
    ch_simd_vector mask = ch_simd_load(probes->mask + lane),
                   base = ch_simd_load(probes->base + lane);
    ch_simd_store(bricks->mask + lane, mask);
    ch_simd_store(bricks->base + lane, base);
    if (is_wide) ch_simd_store(bricks->cell_permutation + lane, ch_simd_load(probes->cell + lane));
    if (!should_prefetch) continue;
    ch_lane_mask is_listed =
        ch_simd_test_nonzero(ch_make_prefix_mask(CH_SIMD_LANE_COUNT), mask & (mask - 1));
    ch_simd_compress_store(row_list_indices + index_count, is_listed, base);
    index_count += ch_count_mask_lanes(is_listed);
  }
  // NOLINTBEGIN(clang-analyzer-core.*): ch_simd_compress_store sets the first index_count entries
  CH_UNROLL for (int i = 0; i < index_count; i++)
      ch_prefetch(view->layout.rows + row_list_indices[i]);
  // NOLINTEND(clang-analyzer-core.*)
}

// Three bricks are in flight: one is initialised, one started and one finished.
CH_INLINE void probe_bricks(query_batch *self, const ch_neighbors_job *job, ch_key_format form) {
  const ch_layout *layout = &job->view.layout;
  if (self->selected) {
    find_corners(self, job, form, true);
  } else {
    find_corners(self, job, form, false);
  }
  int count = (int)ch_get_window_brick_index(job, job->brick_counts[0], 0, 0);
  ch_probes ring[3];
  for (int step = 0; step < count + 2; step++) {
    ch_probes *newest = ring + step % 3, *started = ring + (step + 2) % 3,
              *last = ring + (step + 1) % 3;
    newest->count = step < count ? self->count : 0;
    if (step < count) init_probes(newest, self, job, (uint32_t)step, form);
    if (step >= 1 && step <= count) ch_start_probes(started, layout, newest);
    if (step < 2) continue;
    ch_finish_probes(last, layout);
    store_bricks(self->bricks + step - 2, last, &job->view);
  }
}

// Where `step` cells along one axis lead from a lane's corner: to the brick at `delta` on that
// axis, or to the next one if the cell field carries.
typedef struct axis_step {
  uint32_t delta, field_mask, increment;
} axis_step;

CH_INLINE axis_step get_axis_step(int dims, int window_axis, uint32_t step) {
  cell_field field = get_cell_field(dims, window_axis);
  return (axis_step){step >> field.bit_count, field.mask, step << field.position & field.mask};
}

CH_INLINE ch_simd_vector select_on_carry(const uint32_t *first, const uint32_t *next,
                                         ch_simd_vector corner_cell, axis_step step) {
  ch_lane_mask carries =
      ch_simd_test_sign((step.field_mask - step.increment) - (corner_cell & step.field_mask));
  return ch_simd_select(carries, ch_simd_load(next), ch_simd_load(first));
}

// Fixes one axis of a grid of bricks: `input` has `count` bricks for each position on that axis.
// The output points to the input where no lane can carry, and otherwise into `storage`. Blends
// replace the gathers that indexing would need, and all the entries that share the step reuse them.
static void select_bricks(const brick_batch **output, brick_batch *restrict storage,
                          const brick_batch *const *input, uint32_t count, axis_step step,
                          const query_batch *self, bool is_wide) {
  for (uint32_t i = 0; i < count; i++) {
    const brick_batch *first = output[i] = input[step.delta * count + i];
    if (!step.increment) continue;
    const brick_batch *next = input[(step.delta + 1) * count + i];
    output[i] = storage + i;
    for (int64_t lane = 0, lane_count = self->count; lane < lane_count;
         lane += CH_SIMD_LANE_COUNT) {
      ch_simd_vector cell = ch_simd_load(self->corner_cell + lane);
      ch_simd_store(storage[i].mask + lane,
                    select_on_carry(first->mask + lane, next->mask + lane, cell, step));
      ch_simd_store(storage[i].base + lane,
                    select_on_carry(first->base + lane, next->base + lane, cell, step));
      if (!is_wide) continue;
      ch_simd_store(storage[i].cell_permutation + lane,
                    select_on_carry(first->cell_permutation + lane, next->cell_permutation + lane,
                                    cell, step));
    }
  }
}

// `line` is the bricks along the last axis, for the entry's other two.
CH_INLINE void locate_entry(ch_cells *restrict cells, const brick_batch *const *line,
                            const axis_step *steps, const query_batch *restrict self,
                            bool is_wide) {
  const axis_step x = steps[0], y = steps[1], z = steps[2];
  const brick_batch *first = line[z.delta], *next = line[z.delta + (z.increment != 0)];
  // The x and z fields are not adjacent, so one addition serves both.
  uint32_t outer_mask = x.field_mask | z.field_mask, outer_increment = x.increment | z.increment;
  int64_t index_count = 0;
  for (int64_t lane = 0, count = self->count; lane < count; lane += CH_SIMD_LANE_COUNT) {
    ch_simd_vector corner = ch_simd_load(self->corner_cell + lane);
    ch_simd_vector cell = (((corner & outer_mask) + outer_increment) & outer_mask) |
                          ((corner + y.increment) & y.field_mask);
    if (is_wide)
      cell ^=
          select_on_carry(first->cell_permutation + lane, next->cell_permutation + lane, corner, z);
    index_count = ch_locate_cells(
        cells, index_count, lane, select_on_carry(first->mask + lane, next->mask + lane, corner, z),
        select_on_carry(first->base + lane, next->base + lane, corner, z), cell);
  }
  cells->index_count = index_count;
}

CH_INLINE void verify_neighbors(int32_t *rows, const query_batch *self, const ch_neighbors_job *job,
                                ch_window_entry entry, ch_key_format form) {
  for (int64_t lane = 0; lane < self->count; lane++) {
    const int32_t *key = get_lane_key(self, job, form, lane, self->selected != nullptr);
    rows[lane] = ch_verify_neighbor(job, form, key, entry, rows[lane]) + job->base;
  }
}

static void write_entry(const query_batch *self, const ch_neighbors_job *job, ch_window_entry entry,
                        const brick_batch *const *line, const axis_step *steps) {
  int count = self->count;
  const uint32_t *selected = self->selected;
  bool has_gaps = selected && selected[count - 1] - selected[0] >= (uint32_t)count;
  alignas(64) int32_t packed_rows[CH_BATCH_SIZE];
  int32_t *out = job->out + entry.offset_index * job->count + self->first;
  int32_t *rows = has_gaps ? packed_rows : selected ? out + selected[0] : out;
  ch_cells cells;
  ch_prefetch_bytes(rows, (size_t)count * sizeof *rows);
  if (job->view.codec.wide) {
    locate_entry(&cells, line, steps, self, true);
    ch_fetch_rows(rows, &cells, count, job->view.layout.rows, 0);
    verify_neighbors(rows, self, job, entry, (ch_key_format){job->view.codec.dims, true});
  } else {
    locate_entry(&cells, line, steps, self, false);
    ch_fetch_rows(rows, &cells, count, job->view.layout.rows, job->base);
  }
  if (!has_gaps) return;
  CH_UNROLL for (int lane = 0; lane < count; lane++) out[selected[lane]] = rows[lane];
}

static void write_entries(const query_batch *self, const ch_neighbors_job *job) {
  enum { MAX_LINE_BRICKS = 3, MAX_PLANE_BRICKS = 9 };
  const brick_batch *grid[CH_WINDOW_BRICKS], *plane[MAX_PLANE_BRICKS], *line[MAX_LINE_BRICKS];
  brick_batch plane_storage[MAX_PLANE_BRICKS], line_storage[MAX_LINE_BRICKS];
  for (int i = 0; i < CH_WINDOW_BRICKS; i++) grid[i] = self->bricks + i;
  bool is_wide = job->view.codec.wide;
  for (int i = 0; i < job->entry_count; i++) {
    ch_window_entry entry = job->entries[i];
    axis_step steps[3];
    for (int axis = 0; axis < 3; axis++)
      steps[axis] = get_axis_step(job->view.codec.dims, axis, ch_get_entry_steps(entry, axis));
    bool is_new_plane = i == 0 || entry.x != job->entries[i - 1].x;
    if (is_new_plane) {
      select_bricks(plane, plane_storage, grid, job->brick_counts[1] * job->brick_counts[2],
                    steps[0], self, is_wide);
    }
    if (is_new_plane || entry.y != job->entries[i - 1].y) {
      select_bricks(line, line_storage, plane, job->brick_counts[2], steps[1], self, is_wide);
    }
    write_entry(self, job, entry, line, steps);
  }
}

CH_INLINE void mark_reachable(uint32_t *restrict marks, const ch_neighbors_job *restrict job,
                              int64_t first, int count, ch_key_format form) {
  const int32_t *restrict coords = job->coords + first * form.dims;
  for (int64_t i = 0; i < count; i++)
    marks[i] = ch_get_window_corner(job, form, true, coords + i * form.dims).is_reachable;
}

// With stride 2, seven queries in eight fall between a transposed window's cells. This writes their
// misses, and lists the others in `selected`.
static int select_reachable(uint32_t *selected, const ch_neighbors_job *job, int64_t first,
                            int count) {
  alignas(64) uint32_t marks[CHUNK_SIZE];
  CH_WITH_KEY_FORMAT(&job->view.codec, mark_reachable, marks, job, first, count)
  for (int i = 0; i < count; i++) selected[i] = (uint32_t)i;
  int selected_count = ch_compress_array(selected, selected, marks, count);
  for (int i = 0; selected_count < count && i < job->entry_count; i++) {
    memset(job->out + job->entries[i].offset_index * job->count + first, job->base - 1,
           (size_t)count * sizeof *job->out);
  }
  return selected_count;
}

static void map_range(const void *argument, int64_t begin, int64_t end, int) {
  const ch_neighbors_job *job = argument;
  alignas(64) query_batch self;
  alignas(64) uint32_t selected[CHUNK_SIZE + CH_SIMD_PADDING];
  for (int axis = 0; axis < 3; axis++) {
    self.max_steps[axis] = 0;
    for (int i = 0; i < job->entry_count; i++) {
      self.max_steps[axis] =
          (uint32_t)ch_max(self.max_steps[axis], ch_get_entry_steps(job->entries[i], axis));
    }
  }
  for (int64_t first = begin; first < end; first += CHUNK_SIZE) {
    int count = (int)ch_min(CHUNK_SIZE, end - first);
    if (job->transposed) count = select_reachable(selected, job, first, count);
    for (int offset = 0; offset < count; offset += CH_BATCH_SIZE) {
      self.count = (int)ch_min(CH_BATCH_SIZE, count - offset);
      self.first = job->transposed ? first : first + offset;
      self.selected = job->transposed ? selected + offset : nullptr;
      CH_WITH_KEY_FORMAT(&job->view.codec, probe_bricks, &self, job)
      write_entries(&self, job);
    }
  }
}

CH_DEFINE_KERNEL(ch_query_window, const ch_neighbors_job *job) {
  int thread_count =
      ch_choose_thread_count(call, job->count * (job->entry_count + 8), LOOKUPS_PER_THREAD);
  ch_parallel_for(call, thread_count, job->count, CHUNK_SIZE, map_range, job);
}
