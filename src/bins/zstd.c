// The zstd format: one frame per raw page. libzstd works in the call's scratch memory.
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "src/bins/formats.h"

// The maximum ratio is that of a 4-byte RLE block that expands to 128 KiB.
enum { COMPRESSION_LEVEL = 1, MAX_RATIO = ZSTD_BLOCKSIZE_MAX / 4 };

static bool check_result(ch_call *call, size_t result) {
  return !ZSTD_isError(result) ||
         ch_fail(call, CUHASH_BAD_FILE, "zstd: %s", ZSTD_getErrorName(result));
}

static cuhash_array compress_page(ch_call *call, const cuhash_array *raw) {
  size_t workspace_size = ZSTD_estimateCCtxSize(COMPRESSION_LEVEL), size = cuhash_bytes(raw);
  void *workspace = ch_allocate_host_scratch(call, 1, workspace_size);
  cuhash_array frame = ch_allocate_host_temporary(
      call, ch_make_vector_shape(CUHASH_U8, (int64_t)ZSTD_compressBound(size)));
  if (!ch_is_ok(call)) return frame;
  ZSTD_CCtx *state = ZSTD_initStaticCCtx(workspace, workspace_size);
  check_result(call, ZSTD_CCtx_setParameter(state, ZSTD_c_compressionLevel, COMPRESSION_LEVEL));
  check_result(call, ZSTD_CCtx_setParameter(state, ZSTD_c_checksumFlag, 1));
  check_result(call, ZSTD_CCtx_setParameter(state, ZSTD_c_contentSizeFlag, 1));
  size = ZSTD_compress2(state, frame.data, cuhash_bytes(&frame), raw->data, size);
  if (check_result(call, size)) frame.shape[0] = (int64_t)size;
  return frame;
}

static cuhash_status write_zstd(void *, cuhash_page *page, cuhash_array *bytes,
                                cuhash_error *error) {
  ch_call call = ch_begin_call(ch_get_page_context(page), error);
  cuhash_array raw = {};
  ch_run_step(&call, cuhash_page_encode(page, &raw, error));
  cuhash_array frame = compress_page(&call, &raw);
  if (ch_is_ok(&call)) *bytes = cuhash_retain(&frame);
  cuhash_release(&raw);
  return ch_end_call(&call);
}

static cuhash_status read_zstd(void *, cuhash_context *context, const void *bytes, size_t size,
                               cuhash_page **page, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  // ZSTD_CONTENTSIZE_UNKNOWN and ZSTD_CONTENTSIZE_ERROR also exceed this bound.
  unsigned long long content_size = ZSTD_getFrameContentSize(bytes, size);
  if (content_size / MAX_RATIO > size) {
    ch_fail(&call, CUHASH_BAD_FILE, "damaged: not a zstd frame with a valid content size");
  }
  void *workspace = ch_allocate_host_scratch(&call, 1, ZSTD_estimateDCtxSize());
  void *raw = ch_allocate_host_scratch(&call, 1, content_size);
  if (ch_is_ok(&call)) {
    ZSTD_DCtx *state = ZSTD_initStaticDCtx(workspace, ZSTD_estimateDCtxSize());
    size_t raw_size = ZSTD_decompressDCtx(state, raw, content_size, bytes, size);
    check_result(&call, raw_size);
    ch_run_step(&call, cuhash_page_decode(context, raw, raw_size, nullptr, page, error));
  }
  return ch_end_call(&call);
}

const cuhash_page_format ch_zstd_format = {"zstd", write_zstd, read_zstd};
