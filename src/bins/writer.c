// Writes a file of pages.
#include "src/support/writer.h"
#include "src/bins/formats.h"

struct cuhash_page_writer {
  cuhash_context *context;
  cuhash_page_format format;
  cuhash_cuts *cuts;  // from the first page, as is `dense`
  bool dense;
  int64_t page_count, row_count;
  ch_writer file;
};

cuhash_status cuhash_page_writer_new(cuhash_context *context, const char *path,
                                     const cuhash_page_formats *formats, const char *format,
                                     cuhash_page_writer **writer, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, writer, "writer must not be NULL");
  const cuhash_page_format *page_format =
      ch_find_page_format(&call, formats, format ? format : "raw", CUHASH_INVALID);
  cuhash_page_writer *result = ch_allocate_object(&call, sizeof *result);
  if (!result) return ch_end_call(&call);
  result->context = ch_retain_context(context);
  result->format = *page_format;
  if (ch_writer_open(&call, path, &result->file) && ch_is_framed(page_format)) {
    ch_file_header placeholder = {};
    ch_writer_append(&call, &result->file, &placeholder, sizeof placeholder);
  }
  if (ch_is_ok(&call)) {
    *writer = result;
  } else {
    cuhash_page_writer_free(result);
  }
  return ch_end_call(&call);
}

static bool check_open(ch_call *call, const cuhash_page_writer *writer) {
  return ch_require(call, writer->file.is_open, "the writer has finished, or failed to write");
}

static bool check_compatible(ch_call *call, const cuhash_page_writer *writer,
                             const cuhash_page *page) {
  if (!writer->cuts) return ch_is_ok(call);
  const cuhash_cut_list *first = &writer->cuts->list, *current = &page->info.cuts->list;
  int64_t page_number = writer->page_count + 1;
  return ch_require(
             call, ch_has_same_bounds(first, current) && first->categorical == current->categorical,
             "pages: page %" PRId64 " has different cuts from page 1", page_number) &&
         ch_require(call, first->max_bins == current->max_bins,
                    "pages: the cuts of page %" PRId64 " have max_bins %d, and page 1's have %d",
                    page_number, current->max_bins, first->max_bins) &&
         ch_require(call, page->info.dense == writer->dense,
                    "pages: page %" PRId64 " is %sdense, unlike page 1; bin all with dense = false",
                    page_number, writer->dense ? "not " : "");
}

// The format receives a copy of `page` whose first_row is its row offset in this file.
static cuhash_array encode_page(ch_call *call, const cuhash_page_writer *writer,
                                const cuhash_page *page) {
  ch_call device_call = ch_begin_call(ch_get_page_context(page), call->error);
  cuhash_page *renumbered = ch_clone_page(&device_call, page);
  cuhash_array bytes = {};
  if (ch_set_status(call, ch_end_call(&device_call))) {
    cuhash_error cause = {.message = "the format failed to write a page"};
    renumbered->info.first_row = writer->row_count;
    cuhash_status status = writer->format.write(writer->format.user, renumbered, &bytes, &cause);
    if (status != CUHASH_OK) ch_fail(call, status, "%s", cause.message);
  }
  cuhash_page_free(renumbered);
  return bytes;
}

static void append_bytes(ch_call *call, cuhash_page_writer *writer, int64_t row_count,
                         const cuhash_array *bytes) {
  cuhash_array on_host = ch_prepare_host_operand(call, bytes, "the format's bytes");
  if (!ch_is_ok(call)) return;
  size_t size = cuhash_bytes(&on_host);
  if (ch_is_framed(&writer->format)) {
    ch_page_header header =
        ch_make_page_header((uint64_t)writer->page_count, (uint64_t)row_count, on_host.data, size);
    ch_writer_append(call, &writer->file, &header, sizeof header);
  }
  // A failed append may leave a partial page, so the file is discarded.
  if (!ch_writer_append(call, &writer->file, on_host.data, size)) ch_writer_discard(&writer->file);
}

cuhash_status cuhash_page_writer_append(cuhash_page_writer *writer, const cuhash_page *page,
                                        cuhash_error *error) {
  ch_call call = ch_begin_call(writer && page ? writer->context : nullptr, error);
  if (!writer || !page || !check_open(&call, writer) || !check_compatible(&call, writer, page)) {
    return ch_end_call(&call);
  }
  // The format's callback may free the caller's reference.
  cuhash_page *retained = cuhash_page_retain((cuhash_page *)page);
  cuhash_array bytes = encode_page(&call, writer, retained);
  append_bytes(&call, writer, retained->info.rows, &bytes);
  if (ch_is_ok(&call)) {
    if (!writer->cuts) writer->cuts = cuhash_cuts_retain(retained->info.cuts);
    writer->dense = retained->info.dense;
    writer->row_count += retained->info.rows;
    writer->page_count++;
  }
  cuhash_release(&bytes);
  cuhash_page_free(retained);
  return ch_end_call(&call);
}

cuhash_status cuhash_page_writer_finish(cuhash_page_writer *writer, cuhash_error *error) {
  ch_call call = ch_begin_call(writer ? writer->context : nullptr, error);
  if (writer && check_open(&call, writer) &&
      ch_require(&call, writer->page_count, "pages: at least one expected, got 0")) {
    if (ch_is_framed(&writer->format)) {
      ch_file_header header =
          ch_make_file_header(writer->format.name, (uint64_t)writer->page_count);
      ch_writer_patch(&call, &writer->file, 0, &header, sizeof header);
    }
    ch_writer_commit(&call, &writer->file);
  }
  return ch_end_call(&call);
}

void cuhash_page_writer_free(cuhash_page_writer *writer) {
  if (!writer) return;
  cuhash_context *context = writer->context;
  ch_writer_discard(&writer->file);
  cuhash_cuts_free(writer->cuts);
  ch_free_object(context, writer, sizeof *writer);
  ch_release_context(context);
}
