// The registry of page formats.
#include "src/bins/formats.h"

#include <stdio.h>

typedef struct format_node {
  cuhash_page_format format;
  struct format_node *next;
} format_node;

struct cuhash_page_formats {
  cuhash_context *context;
  format_node *head;
};

static cuhash_status write_raw(void *, cuhash_page *page, cuhash_array *bytes,
                               cuhash_error *error) {
  return cuhash_page_encode(page, bytes, error);
}

static cuhash_status read_raw(void *, cuhash_context *context, const void *bytes, size_t size,
                              cuhash_page **page, cuhash_error *error) {
  return cuhash_page_decode(context, bytes, size, nullptr, page, error);
}

const cuhash_page_format *cuhash_page_formats_at(const cuhash_page_formats *formats, int index) {
  static const cuhash_page_format raw = {"raw", write_raw, read_raw};
  if (index == 0 || index == 1) return index ? &ch_zstd_format : &raw;
  const format_node *node = formats && index > 0 ? formats->head : nullptr;
  for (int i = 2; node && i < index; i++) node = node->next;
  return node ? &node->format : nullptr;
}

static const cuhash_page_format *find_format(const cuhash_page_formats *formats, const char *name) {
  const cuhash_page_format *format = cuhash_page_formats_at(formats, 0);
  for (int i = 1; format && strcmp(format->name, name) != 0; i++) {
    format = cuhash_page_formats_at(formats, i);
  }
  return format;
}

const cuhash_page_format *ch_find_page_format(ch_call *call, const cuhash_page_formats *formats,
                                              const char *name, cuhash_status error_status) {
  const cuhash_page_format *format = find_format(formats, name);
  if (format) return ch_is_ok(call) ? format : nullptr;
  char names[256] = "";
  for (int i = 0; (format = cuhash_page_formats_at(formats, i)); i++) {
    size_t length = strlen(names);
    (void)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "", format->name);
  }
  ch_fail(call, error_status, "format: '%.40s' is not registered (the formats are: %s)", name,
          names);
  return nullptr;
}

cuhash_status cuhash_page_formats_new(cuhash_context *context, cuhash_page_formats **formats,
                                      cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, formats, "formats must not be NULL")) {
    *formats = ch_allocate_object(&call, sizeof **formats);
    if (*formats) (*formats)->context = ch_retain_context(context);
  }
  return ch_end_call(&call);
}

void cuhash_page_formats_free(cuhash_page_formats *formats) {
  if (!formats) return;
  cuhash_context *context = formats->context;
  while (formats->head) {
    format_node *first = formats->head;
    formats->head = first->next;
    ch_free_object(context, first, sizeof *first);
  }
  ch_free_object(context, formats, sizeof *formats);
  ch_release_context(context);
}

cuhash_status cuhash_page_formats_add(cuhash_page_formats *formats,
                                      const cuhash_page_format *format, cuhash_error *error) {
  ch_call call = ch_begin_call(formats ? formats->context : nullptr, error);
  bool is_valid = ch_require(&call, format && format->read && format->write,
                             "format: read and write functions expected") &&
                  ch_require(&call, format->name[0] && memchr(format->name, 0, sizeof format->name),
                             "name: 1 to %zu bytes expected", sizeof format->name - 1) &&
                  ch_require(&call, !find_format(formats, format->name),
                             "name: '%s' is already registered", format->name);
  format_node *node = is_valid ? ch_allocate_object(&call, sizeof *node) : nullptr;
  if (formats && node) {
    // The whole name field is written to files, so the bytes after the terminator stay zero.
    node->format = (cuhash_page_format){"", format->write, format->read, format->user};
    memcpy(node->format.name, format->name, strlen(format->name));
    format_node **end = &formats->head;
    while (*end) end = &(*end)->next;
    *end = node;
  }
  return ch_end_call(&call);
}
