// The parts of the LAS and LAZ writer.
#ifndef CUHASH_SRC_IO_LAS_SAVE_H
#define CUHASH_SRC_IO_LAS_SAVE_H

#include "src/io/las.h"
#include "src/io/save.h"

// ---- las_encoder.c

// Where and how a point record stores `column.count` adjacent elements of a field.
typedef struct ch_las_target {
  int array_index;
  int64_t first_element;
  ch_column column;
} ch_las_target;

// Of encoded points.
typedef struct ch_las_summary {
  int32_t min[3], max[3];
  uint64_t return_counts[16];  // by return number
} ch_las_summary;

typedef struct ch_las_encoder {
  ch_las_header las;
  double scale[3], offset[3];
  ch_las_target *targets;
  int target_count;
  uint8_t default_returns;  // the byte of return_number and number_of_returns, for absent fields
  ch_las_summary summary;
} ch_las_encoder;

static inline ch_las_summary ch_make_empty_las_summary(void) {
  return (ch_las_summary){{INT32_MAX, INT32_MAX, INT32_MAX}, {INT32_MIN, INT32_MIN, INT32_MIN}};
}

// Encodes rows of `arrays` into `records`, and adds them to the encoder's summary.
void ch_encode_las_records(ch_call *call, const ch_save_state *state, ch_las_encoder *encoder,
                           const cuhash_array *arrays, int64_t first_row, int64_t row_count,
                           unsigned char *records);

// ---- laz_save.c

typedef struct ch_laz_compressor ch_laz_compressor;

// Also sets `record` to LASzip's variable-length record, with its data in the call's scratch.
ch_laz_compressor *ch_create_laz_compressor(ch_call *call, ch_save_state *state,
                                            const ch_las_header *las, ch_las_record *record);
void ch_compress_las_records(ch_call *call, ch_laz_compressor *compressor,
                             const unsigned char *records, int64_t row_count);
void ch_finish_laz(ch_call *call, ch_laz_compressor *compressor);

// ---- laz_chunk_table.c

// Appends the table of the compressed chunks' byte counts.
void ch_write_laz_chunk_table(ch_call *call, ch_writer *file, const uint32_t *sizes, int64_t count);

#endif
