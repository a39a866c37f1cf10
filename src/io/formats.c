#include "src/io/formats.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "src/io/cells.h"

// The unnamed columns of a .pts file are x y z [intensity] red green blue.
static void open_pts(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options) {
  static const char *const names[] = {"4", "5", "6", "7"};
  ch_open_xyz(call, reader, options);
  int count = reader->column_count;
  if ((count == 6 || count == 7) && strcmp(reader->columns[3].name, names[0]) == 0) {
    for (int i = 0; i < 3; i++) reader->header.color_fields[i] = names[count - 6 + i];
  }
}

static const ch_file_format formats[] = {
    {"npy", ch_open_npy, &ch_npy_writer},
    {"csv", ch_open_text, &ch_csv_writer},
    {"tsv", ch_open_text, &ch_tsv_writer},
    {"txt", ch_open_text, &ch_txt_writer},
    {"asc", ch_open_text, &ch_txt_writer},
    {"xyz", ch_open_xyz, &ch_xyz_writer},
    {"pts", open_pts, &ch_pts_writer},
    {"ply", ch_open_ply, &ch_ply_writer},
    {"pcd", ch_open_pcd, &ch_pcd_writer},
    {"las", ch_open_las, &ch_las_writer},
    {"laz", ch_open_las, &ch_laz_writer},
    {"bin", ch_open_bin},
    {"bpk", ch_open_bpk, &ch_bpk_writer},
    {"obj", ch_open_obj, &ch_obj_writer},
    {"stl", ch_open_stl, &ch_stl_writer},
    {"gltf", ch_open_gltf},
    {"glb", ch_open_gltf},
    {nullptr},
};

static const char *get_extension(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot && !strchr(dot, '/') ? dot + 1 : "";
}

const ch_file_format *ch_find_file_format(ch_call *call, const char *path, const char *name,
                                          bool is_saving) {
  if (!ch_require(call, path, "path must not be NULL")) return nullptr;
  ch_span requested = ch_make_span(name ? name + (name[0] == '.') : get_extension(path));
  cuhash_label supported = {""};
  int length = 0;
  for (const ch_file_format *format = formats; format->name; format++) {
    if (is_saving && !format->writer) continue;
    if (ch_equals_ignoring_case(requested, format->name)) return format;
    length += snprintf(supported.text + length, sizeof supported.text - (size_t)length, "%s%s",
                       length ? ", " : "", format->name);
  }
  ch_require(call, !name, "format: one of %s expected, got '%.40s'", supported.text, name);
  ch_fail(call, CUHASH_BAD_FILE,
          "%.500s: the extension '%.40s' is not a format that can be %s (%s); the option format "
          "can name one",
          path, get_extension(path), is_saving ? "written" : "read", supported.text);
  return nullptr;
}

bool ch_copy_options(ch_call *call, void *destination, size_t size, const void *options) {
  if (!options) return ch_is_ok(call);
  size_t options_size = *(const size_t *)options;
  memcpy(destination, options, options_size < size ? options_size : size);
  return ch_require(call, options_size, "options: size must be sizeof the structure, got 0");
}

void ch_check_descriptor_is_available(ch_call *call, const char *path) {
  int descriptor = open("/", O_PATH | O_CLOEXEC);
  if (descriptor >= 0) {
    close(descriptor);
  } else if (errno == EMFILE || errno == ENFILE) {
    ch_fail_with_errno(call, path);
  }
}
