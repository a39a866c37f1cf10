// A scan of float32 values with no header, as KITTI, nuScenes and ScanNet store them.
#include "src/io/formats.h"

void ch_open_bin(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  int64_t stride = options->width * (int64_t)sizeof(float), size = (int64_t)reader->file.size;
  if (!ch_require_in_file(
          call, reader, options->width,
          "a .bin scan does not store its width: give width = 4 (KITTI), 5 (nuScenes) or 6 "
          "(ScanNet)") ||
      !ch_require(call, options->width >= (options->column_count ? 1 : 3),
                  "width: at least 3 expected, got %d", options->width) ||
      !ch_require_in_file(call, reader, size % stride == 0,
                          "the file is truncated or its width is not %d: %" PRId64
                          " bytes is not a multiple of the row size",
                          options->width, size)) {
    return;
  }
  for (int i = 0; i < options->width && ch_is_ok(call); i++) {
    ch_add_column(call, reader, nullptr, 0, CUHASH_F32, i * (int64_t)sizeof(float));
  }
  reader->position_rule = CH_POSITIONS_NAMED_OR_FIRST;
  ch_set_record_layout(call, reader, 0, size / stride, stride);
}
