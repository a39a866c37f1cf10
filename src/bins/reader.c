// Reads a file of pages. Opening validates the whole file once, so loading a raw page reads only
// its rows, provided that the file is unmodified.
#include <stdio.h>

#include "src/bins/formats.h"
#include "src/bins/raw.h"

enum { DEFAULT_RESIDENT_COUNT = 4 };

typedef struct page_location {
  size_t offset, size;
  int64_t first_row, row_count;
} page_location;

struct cuhash_page_file {
  cuhash_context *context;
  size_t reference_count;  // a format's callback may free the file during a read
  cuhash_page_file_info info;
  cuhash_page_format format;
  ch_xgboost_release release;
  cuhash_cuts *cuts;  // a raw file's cuts, or else options->cuts
  ch_input input;
  cuhash_storage *locations, *resident_pages;
  cuhash_pool *pool;
  int64_t slot_count;
};

// Prefixes a CUHASH_BAD_FILE message with the path, and with the page number unless `page` is -1.
static void prefix_error(const ch_call *call, const cuhash_page_file *file, int64_t page) {
  if (call->status != CUHASH_BAD_FILE || !call->error) return;
  cuhash_error cause = *call->error;
  char page_prefix[32] = "";
  if (page >= 0) (void)snprintf(page_prefix, sizeof page_prefix, "page %" PRId64 ": ", page + 1);
  (void)snprintf(call->error->message, sizeof cause.message, "%.399s: %s%.580s", file->input.path,
                 page_prefix, cause.message);
}

static bool allocate_locations(ch_call *call, cuhash_page_file *file, int64_t page_count) {
  file->locations = ch_create_storage(call, call->context->host, page_count, sizeof(page_location));
  return ch_is_ok(call);
}

static void add_location(cuhash_page_file *file, size_t offset, size_t size, int64_t row_count) {
  ((page_location *)file->locations->data)[file->info.pages++] =
      (page_location){offset, size, file->info.rows, row_count};
  file->info.rows += row_count;
}

// ---- Raw files

static ch_raw_page locate_page(ch_call *call, const cuhash_page_file *file, size_t offset) {
  unsigned char buffer[4096];
  int read_error = 0;
  ch_read_buffer window = {&file->input, &read_error, buffer, sizeof buffer};
  if (!ch_is_ok(call)) return (ch_raw_page){};
  ch_raw_page raw = ch_locate_raw_page(call, &window, offset, file->release);
  ch_input_check(call, &file->input, read_error);
  return raw;
}

// Reads the whole page into scratch memory.
static ch_raw_page read_page(ch_call *call, const cuhash_page_file *file, size_t offset) {
  size_t size = locate_page(call, file, offset).size;
  return ch_parse_raw_page(call, ch_input_load(call, &file->input, offset, size), size,
                           file->release);
}

// On failure, returns the index of the invalid page.
static int64_t scan_raw(ch_call *call, cuhash_page_file *file, const cuhash_cuts *expected_cuts) {
  file->release = CH_ANY_RELEASE;
  ch_raw_page first = locate_page(call, file, 0);
  file->release = first.release;
  int64_t page_count = 0;
  for (size_t offset = 0; ch_is_ok(call) && offset < file->input.size; page_count++) {
    offset += locate_page(call, file, offset).size;
  }
  if (!allocate_locations(call, file, page_count)) return ch_max(page_count - 1, 0);
  const cuhash_storage *mark = call->scratch;
  for (size_t offset = 0; file->info.pages < page_count; ch_rewind_scratch(call, mark)) {
    ch_raw_page raw = read_page(call, file, offset);
    if (!file->cuts) file->cuts = ch_read_raw_cuts(call, &raw, expected_cuts);
    cuhash_page page_view = ch_view_raw_page(call, &raw, file->cuts, nullptr);
    if (page_view.info.first_row != file->info.rows) {
      ch_fail(call, CUHASH_BAD_FILE, "damaged: its rows start at %" PRId64 ", not at %" PRId64,
              page_view.info.first_row + 1, file->info.rows + 1);
    } else if (raw.numbers[CH_IS_DENSE] != first.numbers[CH_IS_DENSE]) {
      ch_fail(call, CUHASH_BAD_FILE, "damaged: is_dense differs from page 1");
    }
    if (!ch_check_raw_page(call, &raw, &page_view)) break;
    add_location(file, offset, raw.size, page_view.info.rows);
    offset += raw.size;
  }
  return file->info.pages;
}

// Reads only the vectors that ch_view_raw_page uses, into one storage that the page then shares.
static cuhash_page *load_raw(ch_call *call, const cuhash_page_file *file,
                             const page_location *location) {
  static const int vectors[] = {CH_ROW_INDEX, CH_HIT_COUNT, CH_COL_TYPE, CH_ROW_PTR};
  ch_raw_page raw = locate_page(call, file, location->offset);
  int vector_count = raw.numbers[CH_IS_DENSE] ? 3 : 4;
  size_t size = 0;
  for (int i = 0; i < vector_count; i++)
    size += ch_pad_field_size(ch_get_field_size(&raw, vectors[i]));
  cuhash_storage *storage = ch_create_storage(call, call->context->host, 1, size);
  if (!storage) return nullptr;
  char *cursor = ch_adopt_storage(call, storage);
  for (int i = 0; i < vector_count; i++) {
    size = ch_get_field_size(&raw, vectors[i]);
    ch_input_read(call, &file->input, location->offset + raw.offsets[vectors[i]], cursor, size);
    raw.elements[vectors[i]] = cursor;
    cursor += ch_pad_field_size(size);
  }
  cuhash_page page_view = ch_view_raw_page(call, &raw, file->cuts, storage);
  return ch_clone_page(call, &page_view);
}

// ---- Framed files

static bool has_frame_header(const ch_file_header *header) {
  ch_file_header expected = ch_make_file_header(ch_zstd_format.name, 0);
  return memcmp(header, &expected, offsetof(ch_file_header, version)) == 0;
}

// Returns `header`, or zeros if it is not valid.
static ch_file_header check_file_header(ch_call *call, const ch_input *input,
                                        ch_file_header header) {
  if (input->size < sizeof header) {
    ch_fail(call, CUHASH_BAD_FILE, "truncated: the header runs past the end");
  } else if (header.version != CH_PAGE_FILE_VERSION) {
    ch_fail(call, CUHASH_BAD_FILE, "version %" PRIu64 " is not supported, only %d", header.version,
            CH_PAGE_FILE_VERSION);
  } else if (header.checksum != ch_make_file_header(header.format, header.page_count).checksum ||
             header.format[sizeof header.format - 1] || !header.page_count ||
             strcmp(header.format, "raw") == 0) {
    ch_fail(call, CUHASH_BAD_FILE, "damaged: the header does not match its checksum");
  } else if (header.page_count > input->size / sizeof(ch_page_header)) {
    ch_fail(call, CUHASH_BAD_FILE, "truncated: too short for %" PRIu64 " pages", header.page_count);
  }
  return ch_is_ok(call) ? header : (ch_file_header){};
}

static int64_t scan_framed(ch_call *call, cuhash_page_file *file, int64_t page_count) {
  const ch_input *input = &file->input;
  const cuhash_storage *mark = call->scratch;
  size_t offset = sizeof(ch_file_header);
  for (allocate_locations(call, file, page_count);
       ch_is_ok(call) && file->info.pages < page_count;) {
    ch_page_header header = {};
    if (input->size - offset >= sizeof header) {
      ch_input_read(call, input, offset, &header, sizeof header);
    }
    offset += sizeof header;
    if (offset > input->size || header.size > input->size - offset) {
      ch_fail(call, CUHASH_BAD_FILE, "truncated: it runs past the end");
      break;
    }
    const void *bytes = ch_input_load(call, input, offset, header.size);
    if (!bytes) break;
    ch_page_header expected =
        ch_make_page_header((uint64_t)file->info.pages, header.row_count, bytes, header.size);
    ch_rewind_scratch(call, mark);
    if (memcmp(&header, &expected, sizeof header) != 0 || header.row_count > CUHASH_MAX_ROWS) {
      ch_fail(call, CUHASH_BAD_FILE, "damaged: it does not match its checksum");
      break;
    }
    add_location(file, offset, header.size, (int64_t)header.row_count);
    offset += header.size;
  }
  if (!ch_is_ok(call) || offset == input->size) return file->info.pages;
  ch_fail(call, CUHASH_BAD_FILE, "damaged: %zu bytes follow the last page", input->size - offset);
  return -1;
}

static cuhash_page *load_framed(ch_call *call, const cuhash_page_file *file,
                                const page_location *location) {
  const void *bytes = ch_input_load(call, &file->input, location->offset, location->size);
  if (!bytes) return nullptr;
  cuhash_page *decoded = nullptr;
  cuhash_error cause = {.message = "the format's read returned no page"};
  cuhash_status status =
      file->format.read(file->format.user, file->context, bytes, location->size, &decoded, &cause);
  if (status != CUHASH_OK || !decoded) {
    ch_fail(call, status != CUHASH_OK ? status : CUHASH_INVALID, "%s", cause.message);
  } else if (decoded->info.rows != location->row_count) {
    ch_fail(call, CUHASH_BAD_FILE, "%" PRId64 " rows were saved, but the format read %" PRId64,
            location->row_count, decoded->info.rows);
  } else if (file->cuts && !ch_has_same_bounds(&file->cuts->list, &decoded->info.cuts->list)) {
    ch_fail(call, CUHASH_BAD_FILE, "its cuts differ from the option `cuts`");
  }
  cuhash_page *page = ch_clone_page(call, decoded);
  if (page) page->info.first_row = location->first_row;
  cuhash_page_free(decoded);
  return page;
}

// ---- Opening and page access

static void scan_file(ch_call *call, cuhash_page_file *file,
                      const cuhash_page_file_options *options) {
  ch_file_header header = {};
  ch_input_read(call, &file->input, 0, &header,
                (size_t)ch_min((int64_t)file->input.size, sizeof header));
  header = has_frame_header(&header) ? check_file_header(call, &file->input, header)
                                     : (ch_file_header){.format = "raw"};
  if (!file->input.size) ch_fail(call, CUHASH_BAD_FILE, "truncated: the file is empty");
  if (options->format && strcmp(options->format, header.format) != 0) {
    ch_fail(call, CUHASH_BAD_FILE, "format '%s' expected, got %s%s", options->format,
            header.page_count ? "a file of format " : "a file with no such header",
            header.page_count ? header.format : "");
  }
  const cuhash_page_format *format =
      ch_find_page_format(call, options->formats, header.format, CUHASH_BAD_FILE);
  int64_t error_page = -1;
  if (format) {
    file->format = *format;
    file->info.format = file->format.name;
    if (ch_is_framed(format)) file->cuts = cuhash_cuts_retain((cuhash_cuts *)options->cuts);
    error_page = ch_is_framed(format) ? scan_framed(call, file, (int64_t)header.page_count)
                                      : scan_raw(call, file, options->cuts);
  }
  prefix_error(call, file, error_page);
}

static void create_pool(ch_call *call, cuhash_page_file *file, int64_t requested_count) {
  int64_t slot_count =
      ch_min(requested_count ? requested_count : DEFAULT_RESIDENT_COUNT, file->info.pages);
  ch_run_step(call, cuhash_pool_new(call->context, slot_count, &file->pool, call->error));
  file->resident_pages =
      ch_create_storage(call, call->context->host, slot_count, sizeof(cuhash_page *));
  if (!file->resident_pages) return;
  memset(file->resident_pages->data, 0, (size_t)slot_count * sizeof(cuhash_page *));
  file->slot_count = slot_count;
}

cuhash_status cuhash_page_file_open(cuhash_context *context, const char *path,
                                    const cuhash_page_file_options *options,
                                    cuhash_page_file **file, cuhash_error *error) {
  static const cuhash_page_file_options defaults = {};
  if (!options) options = &defaults;
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, file, "file must not be NULL");
  ch_require(&call, options->resident >= 0, "resident: at least 1 expected, got %" PRId64,
             options->resident);
  if (options->format)
    ch_find_page_format(&call, options->formats, options->format, CUHASH_INVALID);
  cuhash_page_file *result = ch_allocate_object(&call, sizeof *result);
  if (!result) return ch_end_call(&call);
  result->context = ch_retain_context(context);
  result->reference_count = 1;
  if (ch_input_open(&call, path, &result->input)) scan_file(&call, result, options);
  create_pool(&call, result, options->resident);
  if (ch_is_ok(&call)) {
    *file = result;
  } else {
    cuhash_page_file_free(result);
  }
  return ch_end_call(&call);
}

void cuhash_page_file_free(cuhash_page_file *file) {
  if (!file || --file->reference_count > 0) return;
  cuhash_context *context = file->context;
  for (int64_t slot = 0; slot < file->slot_count; slot++) {
    cuhash_page_free(((cuhash_page **)file->resident_pages->data)[slot]);
  }
  cuhash_pool_free(file->pool);
  cuhash_cuts_free(file->cuts);
  ch_release_storage(file->resident_pages);
  ch_release_storage(file->locations);
  ch_input_close(&file->input);
  ch_free_object(context, file, sizeof *file);
  ch_release_context(context);
}

// The slot is acquired after the page is read, since a format's callback may request other pages.
static cuhash_page *fetch_page(ch_call *call, cuhash_page_file *file, int64_t index) {
  const page_location *location = (const page_location *)file->locations->data + index;
  cuhash_page *loaded = nullptr;
  if (cuhash_pool_find(file->pool, index) < 0) {
    loaded = ch_is_framed(&file->format) ? load_framed(call, file, location)
                                         : load_raw(call, file, location);
    prefix_error(call, file, index);
    if (!loaded) return nullptr;
  }
  bool hit = false;
  int slot = cuhash_pool_get(file->pool, index, &hit);
  cuhash_page **resident = (cuhash_page **)file->resident_pages->data + slot;
  if (loaded) {
    cuhash_page_free(*resident);
    *resident = loaded;
  }
  ++*(loaded ? &file->info.loads : &file->info.hits);
  return cuhash_page_retain(*resident);
}

cuhash_status cuhash_page_file_get(cuhash_page_file *file, int64_t index, cuhash_page **page,
                                   cuhash_error *error) {
  ch_call call = ch_begin_call(file ? file->context : nullptr, error);
  if (!file || !ch_require(&call, page, "page must not be NULL") ||
      !ch_require(&call, index >= 0 && index < file->info.pages,
                  "page: 1 to %" PRId64 " expected, got %" PRIu64, file->info.pages,
                  (uint64_t)index + 1)) {
    return ch_end_call(&call);
  }
  file->reference_count++;
  *page = fetch_page(&call, file, index);
  cuhash_status status = ch_end_call(&call);
  cuhash_page_file_free(file);
  return status;
}

const cuhash_page_file_info *cuhash_page_file_about(const cuhash_page_file *file) {
  return &file->info;
}
