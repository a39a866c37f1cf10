// CPU insertion and erasure. Keys are encoded a batch at a time and then applied in order, while
// the slots and runs of later keys are prefetched.
#include "kernels/table/edit.h"

enum { BATCH_SIZE = 1024, SLOT_DISTANCE = 64, RUN_DISTANCE = 20 };

// The selected keys of a range of up to BATCH_SIZE.
typedef struct key_batch {
  uint64_t codes[BATCH_SIZE], home_slots[BATCH_SIZE];
  uint32_t indices[BATCH_SIZE], is_inside[BATCH_SIZE];
  int count;
} key_batch;

CH_INLINE void encode_as(key_batch *restrict batch, const ch_view *view,
                         const int32_t *restrict coords, ch_key_format format) {
  const ch_codec codec = view->codec;
  const ch_layout layout = view->layout;
  int64_t count = batch->count;
  // The loop that encodes is vectorised only if it reads consecutive keys.
  int32_t gathered[BATCH_SIZE * CH_MAX_INLINE_AXES];
  bool is_gathered = format.dims <= CH_MAX_INLINE_AXES;
  for (int64_t i = 0; is_gathered && i < count; i++) {
    memcpy(gathered + i * format.dims, coords + (int64_t)batch->indices[i] * format.dims,
           (size_t)format.dims * sizeof *coords);
  }
  for (int64_t i = 0; i < count; i++) {
    const int32_t *key = is_gathered ? gathered + i * format.dims
                                     : coords + (int64_t)batch->indices[i] * format.dims;
    batch->codes[i] = ch_encode_key(&codec, format, key);
    batch->is_inside[i] = ch_is_key_in_box(&codec, format, key);
  }
  for (int64_t i = 0; i < count; i++)
    batch->home_slots[i] = ch_get_home_slot(&layout, batch->codes[i]);
}

static void encode_batch(key_batch *batch, const ch_view *view, const int32_t *coords) {
  ch_key_format format = ch_get_key_format(&view->codec);
  if (!format.wide && format.dims == 3) {
    encode_as(batch, view, coords, (ch_key_format){3, false});
  } else if (!format.wide && format.dims == 4) {
    encode_as(batch, view, coords, (ch_key_format){4, false});
  } else {
    encode_as(batch, view, coords, format);
  }
  for (int i = 0; i < ch_min(batch->count, SLOT_DISTANCE); i++)
    ch_prefetch(view->layout.slots + batch->home_slots[i]);
}

// Most bricks are in their home slot or the next.
CH_INLINE void prefetch_later_keys(const key_batch *batch, const ch_layout *layout, int i) {
  if (i + SLOT_DISTANCE < batch->count) {
    ch_prefetch(layout->slots + batch->home_slots[i + SLOT_DISTANCE]);
    ch_prefetch(layout->slots + batch->home_slots[i + SLOT_DISTANCE] + 1);
  }
  if (i + RUN_DISTANCE >= batch->count) return;
  const ch_slot *slot = layout->slots + batch->home_slots[i + RUN_DISTANCE];
  uint64_t code = batch->codes[i + RUN_DISTANCE];
  int has_collision = (slot->key & ch_get_collision_flag(code)) != 0;
  slot += has_collision & (int)!ch_is_slot_match(slot->key, ch_get_slot_key(code));
  uint32_t is_listed = ch_has_multiple_cells(slot->brick.mask);
  ch_prefetch(layout->rows + (slot->brick.base & -is_listed));
}

// Adds `cell`, which `brick` lacks. Returns false if the row list is full.
CH_INLINE bool add_cell(ch_insert_job *job, ch_brick *brick, uint32_t cell, uint32_t value) {
  uint32_t *rows = job->view.layout.rows;
  int count = ch_popcount(brick->mask), rank = (int)ch_get_cell_rank(brick->mask, cell);
  if (count == 0) {
    brick->base = value;
    job->counts.brick_count++;
  } else {
    if (ch_get_run_capacity(count) <= (uint32_t)count) {
      int64_t base = job->counts.row_list_size, end = base + ch_get_run_capacity(count + 1);
      if (end > job->limits.row_list_size) return false;
      const uint32_t *values = ch_get_cell_entry(rows, brick, 0);
      // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `values` has `count` entries
      for (int i = 0; i < count; i++) rows[base + i] = values[i];
      brick->base = (uint32_t)base;
      job->counts.row_list_size = end;
    }
    for (uint32_t *entry = rows + brick->base + rank; rank <= count; rank++, entry++) {
      uint32_t displaced = *entry;
      *entry = value;
      value = displaced;
    }
  }
  brick->mask |= 1U << cell;
  return true;
}

CH_INLINE ch_insert_status insert_key(ch_insert_job *job, int64_t index, uint64_t code,
                                      int64_t home_slot, bool is_wide) {
  const ch_view *view = &job->view;
  ch_slot *slot = view->layout.slots + home_slot;
  while (!ch_is_slot_match(slot->key, ch_get_slot_key(code))) {
    if (!slot->key) {
      if (job->counts.used_slot_count >= job->limits.used_slot_count) return CH_LAYOUT_FULL;
      job->counts.used_slot_count++;
      slot->key = ch_get_slot_key(code);
      break;
    }
    slot->key |= ch_get_collision_flag(code);
    if (++slot - view->layout.slots >= ch_get_probe_end(&view->layout, home_slot))
      return CH_HASH_CONFLICT;
  }
  const int32_t *key = job->coords + index * view->codec.dims;
  uint32_t cell = ch_get_cell(code);
  if (slot->brick.mask >> cell & 1) {
    uint32_t value = *ch_get_cell_entry(view->layout.rows, &slot->brick, cell);
    if (is_wide && !ch_is_wide_key_at(view, key, value)) return CH_HASH_CONFLICT;
    if (job->rows) job->rows[index] = is_wide ? view->rows[value] : (int32_t)value;
    return CH_INSERTED;
  }
  int64_t position = job->counts.position_count;
  int64_t row = job->given_rows ? job->given_rows[index]
                : job->pool     ? ch_get_pool_row(job->pool, job->new_key_count)
                                : job->first_row + index;
  if (is_wide && position == job->limits.position_count) return CH_POSITIONS_FULL;
  if (!add_cell(job, &slot->brick, cell, (uint32_t)(is_wide ? position : row)))
    return CH_LAYOUT_FULL;
  if (is_wide) ch_store_wide_key(view, job->counts.position_count++, key, (uint32_t)row);
  if (job->rows) job->rows[index] = ch_mark_new_row(row);
  job->counts.key_count++;
  job->new_key_count++;
  return CH_INSERTED;
}

// Works on a copy of the job, which the compiler knows that no store to the layout changes.
CH_INLINE void insert_batch(ch_insert_job *result, const key_batch *batch, bool is_wide) {
  ch_insert_job job = *result;
  for (int i = 0; i < batch->count; i++) {
    prefetch_later_keys(batch, &job.view.layout, i);
    ch_insert_status status = batch->is_inside[i]
                                  ? insert_key(&job, batch->indices[i], batch->codes[i],
                                               (int64_t)batch->home_slots[i], is_wide)
                                  : CH_KEY_OUTSIDE_BOX;
    if (status == CH_INSERTED) continue;
    result->status = status;
    result->next_key = batch->indices[i];
    break;
  }
  result->counts = job.counts;
  result->new_key_count = job.new_key_count;
}

CH_DEFINE_KERNEL(ch_insert_into_layout, ch_insert_job *job) {
  (void)call;
  key_batch batch;
  job->status = CH_INSERTED;
  while (job->next_key < job->count && job->status == CH_INSERTED) {
    int64_t end = ch_min(job->next_key + BATCH_SIZE, job->count);
    int count = 0;
    for (int64_t index = job->next_key; index < end; index++) {
      batch.indices[count] = (uint32_t)index;
      count += !job->rows || job->rows[index] == -1;
    }
    batch.count = count;
    job->next_key = end;
    encode_batch(&batch, &job->view, job->coords);
    if (job->view.codec.wide) {
      insert_batch(job, &batch, true);
    } else {
      insert_batch(job, &batch, false);
    }
  }
}

CH_INLINE void erase_key(ch_erase_job *job, int64_t index, uint64_t code, uint64_t home_slot) {
  const ch_view *view = &job->view;
  ch_slot *slot = view->layout.slots + home_slot;
  for (; !ch_is_slot_match(slot->key, ch_get_slot_key(code)); slot++) {
    if (!(slot->key & ch_get_collision_flag(code))) return;
  }
  ch_brick *brick = &slot->brick;
  uint32_t cell = ch_get_cell(code), mask = brick->mask & ~(1U << cell);
  if (mask == brick->mask) return;
  uint32_t *entry = ch_get_cell_entry(view->layout.rows, brick, cell);
  int32_t row = (int32_t)*entry;
  if (view->codec.wide) {
    row = ch_verify_key(view, ch_get_key_format(&view->codec),
                        job->coords + index * view->codec.dims, row);
    if (row < 0) return;
  }
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a brick with later cells has a run
  for (uint32_t later = mask >> cell; later; later &= later - 1, entry++) entry[0] = entry[1];
  if (!ch_has_multiple_cells(mask)) brick->base = mask ? view->layout.rows[brick->base] : 0;
  brick->mask = mask;
  if (job->erased_rows) job->erased_rows[job->erased_key_count] = row;
  job->erased_key_count++;
  job->erased_brick_count += !mask;
}

CH_DEFINE_KERNEL(ch_erase_from_layout, ch_erase_job *result) {
  (void)call;
  key_batch batch;
  ch_erase_job job = *result;
  for (int64_t first = 0; first < job.count; first += BATCH_SIZE) {
    int count = 0;
    for (int64_t index = first; index < ch_min(first + BATCH_SIZE, job.count); index++) {
      batch.indices[count] = (uint32_t)index;
      count += ch_is_key_selected(&job, index);
    }
    batch.count = count;
    encode_batch(&batch, &result->view, job.coords);
    for (int i = 0; i < count; i++) {
      prefetch_later_keys(&batch, &job.view.layout, i);
      if (batch.is_inside[i])
        erase_key(&job, batch.indices[i], batch.codes[i], batch.home_slots[i]);
    }
  }
  result->erased_key_count = job.erased_key_count;
  result->erased_brick_count = job.erased_brick_count;
}
