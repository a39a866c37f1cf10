// Binning kernels. A local bin is numbered within its column, and a global bin across all columns.
#ifndef CUHASH_KERNELS_BINS_BINS_H
#define CUHASH_KERNELS_BINS_BINS_H

#include "kernels/array/select.h"
#include "kernels/runtime/target.h"

// An upper bound on the index range of one run's lanes, on any device.
enum { CH_BIN_PADDING = 1024 };

typedef struct ch_bin_tables {
  // Each column's first and last global bin. The columns repeat for CH_BIN_PADDING more entries,
  // so that a run reads them contiguously across row boundaries.
  const int32_t *first_bins, *last_bins;
  const float *lower_bounds;   // the minimum of each bin, except a column's first
  const int32_t *bin_columns;  // the column of each bin
  int32_t column_count, bin_count;
  int32_t initial_step;  // the binary search's first step: a power of two, or 0
} ch_bin_tables;

// A page's rows: local bins in a grid if `row_starts` is NULL, and otherwise u32 global bins.
typedef struct ch_bin_rows {
  ch_bin_tables tables;
  ch_elements entries;
  const int64_t *row_starts;
  int64_t row_count;
} ch_bin_rows;

CH_INLINE uint32_t ch_load_bin(ch_elements bins, int64_t index) {
  return bins.dtype == CUHASH_U8    ? ((const uint8_t *)bins.data)[index]
         : bins.dtype == CUHASH_U16 ? ((const uint16_t *)bins.data)[index]
                                    : ((const uint32_t *)bins.data)[index];
}

// Fills a grid of local bins, and flags the non-missing ones. An item is an element.
typedef struct ch_grid_job {
  ch_bin_tables tables;
  ch_elements grid;
  uint8_t *present;
  const void *input;  // f32 values for find_bins, i32 bin numbers for validate_bins
  uint64_t *error_index;
  int base;
  bool requires_dense;
} ch_find_bins_job, ch_validate_bins_job;

// Sentinel values for a lane that has no bin.
enum { CH_BIN_MISSING = -1, CH_BIN_INVALID = -2 };

CH_INLINE void ch_store_bins(const struct ch_grid_job *job, const int32_t *bins, ch_run run) {
  int32_t min_bin = 0, min_allowed = job->requires_dense ? 0 : CH_BIN_MISSING;
  CH_FOR_EACH_LANE (lane, run) {
    job->present[ch_get_item_index(run, lane)] = bins[lane] >= 0;
    min_bin = bins[lane] < min_bin ? bins[lane] : min_bin;
  }
  if (job->grid.dtype == CUHASH_U8) {
    CH_FOR_EACH_LANE (lane, run)
      ((uint8_t *)job->grid.data)[ch_get_item_index(run, lane)] = (uint8_t)bins[lane];
  } else if (job->grid.dtype == CUHASH_U16) {
    CH_FOR_EACH_LANE (lane, run)
      ((uint16_t *)job->grid.data)[ch_get_item_index(run, lane)] = (uint16_t)bins[lane];
  } else {
    CH_FOR_EACH_LANE (lane, run)
      ((int32_t *)job->grid.data)[ch_get_item_index(run, lane)] = bins[lane];
  }
  if (min_bin >= min_allowed) return;
  CH_FOR_EACH_LANE (lane, run) {
    if (bins[lane] < min_allowed)
      ch_atomic_min(job->error_index, (uint64_t)ch_get_item_index(run, lane));
  }
}

// The lanes' binary searches run in lockstep, so that their loads overlap.
CH_INLINE void ch_find_bins_run(const ch_find_bins_job *job, ch_run run) {
  int64_t column = run.first % job->tables.column_count;
  const int32_t *first_bins = job->tables.first_bins + column,
                *last_bins = job->tables.last_bins + column;
  const float *values = (const float *)job->input + run.first;
  int32_t bins[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) bins[lane] = first_bins[lane * CH_LANE_STRIDE];
  for (int32_t step = job->tables.initial_step; step > 0; step /= 2) {
    CH_FOR_EACH_LANE (lane, run) {
      int32_t last = last_bins[lane * CH_LANE_STRIDE], probe = bins[lane] + step;
      probe = probe < last ? probe : last;
      bins[lane] =
          job->tables.lower_bounds[probe] <= values[lane * CH_LANE_STRIDE] ? probe : bins[lane];
    }
  }
  CH_FOR_EACH_LANE (lane, run) {
    float magnitude = fabsf(values[lane * CH_LANE_STRIDE]);
    int32_t local = bins[lane] - first_bins[lane * CH_LANE_STRIDE];
    bins[lane] = magnitude < INFINITY    ? local
                 : magnitude == INFINITY ? CH_BIN_INVALID
                                         : CH_BIN_MISSING;
  }
  ch_store_bins(job, bins, run);
}
CH_DECLARE_ELEMENTWISE(find_bins);

CH_INLINE void ch_validate_bins_run(const ch_validate_bins_job *job, ch_run run) {
  int64_t column = run.first % job->tables.column_count;
  const int32_t *first_bins = job->tables.first_bins + column,
                *last_bins = job->tables.last_bins + column;
  int32_t bins[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) {
    int64_t local =
        (int64_t)((const int32_t *)job->input)[ch_get_item_index(run, lane)] - job->base;
    int32_t max_local = last_bins[lane * CH_LANE_STRIDE] - first_bins[lane * CH_LANE_STRIDE];
    bins[lane] = local >= CH_BIN_MISSING && local <= max_local ? (int32_t)local : CH_BIN_INVALID;
  }
  ch_store_bins(job, bins, run);
}
CH_DECLARE_ELEMENTWISE(validate_bins);

// Compacts a grid's non-missing entries into global bins. An item is a word of the selection.
typedef struct ch_compact_bins_job {
  ch_bin_rows grid;
  ch_selection present;
  uint32_t *entries;
  int64_t *row_starts;
} ch_compact_bins_job;

CH_INLINE void ch_compact_bins_run(const ch_compact_bins_job *job, ch_run run) {
  int64_t column_count = job->grid.tables.column_count;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t word = ch_get_item_index(run, lane), first = word * CH_WORD_BITS;
    int64_t next = job->present.offsets[word];
    const int32_t *first_bins = job->grid.tables.first_bins + first % column_count;
    for (uint32_t bits = job->present.bits[word]; bits; bits &= bits - 1) {
      int bit = ch_count_trailing_zeros(bits);
      job->entries[next++] =
          (uint32_t)first_bins[bit] + ch_load_bin(job->grid.entries, first + bit);
    }
    for (int64_t row = ch_ceil_div(first, column_count);
         row <= job->grid.row_count && row * column_count < first + CH_WORD_BITS; row++) {
      job->row_starts[row] = ch_count_members_before(&job->present, row * column_count);
    }
  }
}
CH_DECLARE_ELEMENTWISE(compact_bins);

// Each item adds `chunk_size` entries to `hits`. On the CPU, each plane has one item, which counts
// into its own part of `histograms` and merges it once. If `histograms` is NULL, each entry is one
// atomic add.
typedef struct ch_count_bins_job {
  ch_bin_rows page;
  uint64_t *hits;
  uint32_t *histograms;
  int64_t entry_count, chunk_size;
} ch_count_bins_job;

CH_INLINE void ch_count_bins_run(const ch_count_bins_job *job, ch_run run) {
  const ch_bin_tables *tables = &job->page.tables;
  uint32_t *histogram = job->histograms ? job->histograms + run.plane * tables->bin_count : nullptr;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t begin = (run.plane + ch_get_item_index(run, lane)) * job->chunk_size;
    int64_t end = ch_min(begin + job->chunk_size, job->entry_count);
    for (; begin < end; begin += CH_BIN_PADDING) {
      const int32_t *first_bins = tables->first_bins + begin % tables->column_count;
      for (int64_t i = 0; i < ch_min(CH_BIN_PADDING, end - begin); i++) {
        uint32_t bin = ch_load_bin(job->page.entries, begin + i);
        if (!job->page.row_starts) bin += (uint32_t)first_bins[i];
        if (histogram) {
          histogram[bin]++;
        } else {
          ch_atomic_add(job->hits + bin, 1);
        }
      }
    }
  }
  for (int32_t bin = 0; histogram && bin < tables->bin_count; bin++) {
    if (histogram[bin]) ch_atomic_add(job->hits + bin, histogram[bin]);
  }
}
CH_DECLARE_ELEMENTWISE(count_bins);

// The job of the three kernels that read a page as i32 local bins.
typedef struct ch_read_bins_job {
  ch_bin_rows page;
  int32_t *output;
  int32_t base, column;
  uint8_t *present;
} ch_widen_bins_job, ch_scatter_bins_job, ch_extract_column_job;

// Reads a dense page. An item is an entry.
CH_INLINE void ch_widen_bins_run(const ch_widen_bins_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    job->output[item] = (int32_t)ch_load_bin(job->page.entries, item) + job->base;
  }
}
CH_DECLARE_ELEMENTWISE(widen_bins);

// Reads a sparse page into a grid that is prefilled with the missing value. An item is a row.
CH_INLINE void ch_scatter_bins_run(const ch_scatter_bins_job *job, ch_run run) {
  const ch_bin_tables *tables = &job->page.tables;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    for (int64_t index = job->page.row_starts[row]; index < job->page.row_starts[row + 1];
         index++) {
      int32_t bin = ((const int32_t *)job->page.entries.data)[index],
              column = tables->bin_columns[bin];
      job->output[row * tables->column_count + column] =
          bin - tables->first_bins[column] + job->base;
    }
  }
}
CH_DECLARE_ELEMENTWISE(scatter_bins);

// A row's entries may be in any order. They usually ascend, which puts the entry at or shortly
// before index `column`, so the search goes backwards from there and wraps around.
CH_INLINE int32_t ch_get_local_bin(const ch_bin_rows *page, int64_t row, int32_t column) {
  if (!page->row_starts) {
    return (int32_t)ch_load_bin(page->entries, row * page->tables.column_count + column);
  }
  const int32_t *entries = (const int32_t *)page->entries.data + page->row_starts[row];
  int32_t first = page->tables.first_bins[column], last = page->tables.last_bins[column];
  int64_t count = page->row_starts[row + 1] - page->row_starts[row];
  for (int64_t probe_count = 0, index = ch_min(column, count - 1); probe_count < count;
       probe_count++) {
    if (entries[index] >= first && entries[index] <= last) return entries[index] - first;
    index = (index ? index : count) - 1;
  }
  return CH_BIN_MISSING;
}

// Reads one column, and flags the non-missing values. An item is a row.
CH_INLINE void ch_extract_column_run(const ch_extract_column_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane);
    int32_t bin = ch_get_local_bin(&job->page, row, job->column);
    job->output[row] = bin + job->base;
    job->present[row] = bin >= 0;
  }
}
CH_DECLARE_ELEMENTWISE(extract_column);

#endif
