// Converts rows to and from the form in which ranks exchange them: i64 from 0, with -1 for a miss.
#ifndef CUHASH_KERNELS_SHARDED_ROWS_H
#define CUHASH_KERNELS_SHARDED_ROWS_H

#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

// An item is a key that a build sends.
typedef struct ch_number_sent_keys_job {
  int64_t *out;
  const uint32_t *indices;
  const int32_t *first_indices;  // of each distinct key in its batch; NULL if none was dropped
  const int64_t *rows;           // of the batch; NULL for the indices
  int64_t row_offset;
} ch_number_sent_keys_job;

CH_INLINE void ch_number_sent_keys_run(const ch_number_sent_keys_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane), index = job->indices[item];
    if (job->first_indices) index = job->first_indices[index];
    job->out[item] = job->row_offset + (job->rows ? job->rows[index] : index);
  }
}
CH_DECLARE_ELEMENTWISE(number_sent_keys);

// A reply is the rows of one query, for all offsets. A plane of the next two kernels is this many
// offsets, one per bit of a mask.
enum { CH_OFFSETS_PER_PLANE = 32 };

// An item is a received query.
typedef struct ch_encode_replies_job {
  int64_t *replies;
  const int32_t *positions;  // offset_count x count, from 1
  const int64_t *rows;       // by position; the first is -1
  int64_t count, offset_count;
} ch_encode_replies_job;

CH_INLINE void ch_encode_replies_run(const ch_encode_replies_job *job, ch_run run) {
  int64_t first_offset = run.plane * CH_OFFSETS_PER_PLANE;
  int64_t end_offset = ch_min(first_offset + CH_OFFSETS_PER_PLANE, job->offset_count);
  for (int64_t offset = first_offset; offset < end_offset; offset++) {
    const int32_t *positions = job->positions + offset * job->count;
    CH_FOR_EACH_LANE (lane, run) ch_prefetch(job->rows + positions[ch_get_item_index(run, lane)]);
  }
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    for (int64_t offset = first_offset; offset < end_offset; offset++) {
      job->replies[item * job->offset_count + offset] =
          job->rows[job->positions[offset * job->count + item]];
    }
  }
}
CH_DECLARE_ELEMENTWISE(encode_replies);

// An item is a sent query. Each key has one owner, so at most one reply to a query has a hit at an
// offset. If `is_exclusive`, each query has one reply of one row; otherwise `out` is filled with
// misses.
typedef struct ch_decode_replies_job {
  int64_t *out;
  const int64_t *replies;
  const uint32_t *indices;
  int64_t out_stride, offset_count;
  int base;
  bool is_exclusive;
} ch_decode_replies_job;

CH_INLINE void ch_decode_replies_run(const ch_decode_replies_job *job, ch_run run) {
  int64_t first_offset = run.plane * CH_OFFSETS_PER_PLANE;
  int offset_count = (int)ch_min(job->offset_count - first_offset, CH_OFFSETS_PER_PLANE);
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    const int64_t *reply = job->replies + item * job->offset_count + first_offset;
    int64_t *out = job->out + first_offset * job->out_stride + job->indices[item];
    if (job->is_exclusive) {
      *out = *reply + job->base;
      continue;
    }
    // Hits are unpredictable, so a mask replaces a branch per offset.
    uint32_t hits = 0;
    for (int offset = 0; offset < offset_count; offset++) {
      hits |= (uint32_t)(reply[offset] >= 0) << offset;
    }
    for (; hits; hits &= hits - 1) {
      int offset = ch_count_trailing_zeros(hits);
      out[offset * job->out_stride] = reply[offset] + job->base;
    }
  }
}
CH_DECLARE_ELEMENTWISE(decode_replies);

// An item is a query, and a plane is an offset. It copies the result of its distinct key.
typedef struct ch_expand_repeats_job {
  int64_t *out;
  const int64_t *distinct_rows;
  const int32_t *inverse;
  int64_t out_stride, distinct_count;
} ch_expand_repeats_job;

CH_INLINE void ch_expand_repeats_run(const ch_expand_repeats_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    job->out[run.plane * job->out_stride + item] =
        job->distinct_rows[run.plane * job->distinct_count + job->inverse[item]];
  }
}
CH_DECLARE_ELEMENTWISE(expand_repeats);

#endif
