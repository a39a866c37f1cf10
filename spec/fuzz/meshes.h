// The fuzz targets of cuhash_load_mesh: a file is rejected, or its faces index the rows of
// cuhash_load.
#ifndef CUHASH_SPEC_FUZZ_MESHES_H
#define CUHASH_SPEC_FUZZ_MESHES_H

#include "formats.h"

static inline void fuzz_mesh(const char *format, const uint8_t *bytes, size_t size) {
  const char *path = write_fuzz_file(bytes, size);
  cuhash_read_options options = {sizeof options, format};
  cuhash_data mesh = {0}, points = {0};
  cuhash_array faces = {0};
  cuhash_status status =
      cuhash_load_mesh(get_fuzz_context(), path, &options, 0, &mesh, &faces, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
  if (status != CUHASH_OK) return;
  CHECK_OK(cuhash_load(get_fuzz_context(), path, &options, &points, &error));
  CHECK(points.values.shape[0] == mesh.values.shape[0]);
  compare_rows(&points.values, 0, &mesh.values);
  for (int64_t i = 0; i < 3 * faces.shape[0]; i++) {
    int32_t index = ((const int32_t *)faces.data)[i];
    CHECK(index >= 0 && index < mesh.values.shape[0]);
  }
  cuhash_release(&faces);
  cuhash_data_release(&mesh);
  cuhash_data_release(&points);
}

#endif
