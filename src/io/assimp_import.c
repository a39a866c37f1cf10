#include "src/io/assimp_import.h"

#ifndef CH_ASSIMP_SONAME

ch_imported_mesh ch_import_mesh(ch_call *call, cuhash_reader *reader, ch_span, const char *) {
  ch_reject_file(call, reader, "this build reads no STL or glTF: install Assimp and rebuild");
  return (ch_imported_mesh){};
}

#else

#include <assimp/cfileio.h>
#include <assimp/cimport.h>
#include <assimp/scene.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/runtime/mutex.h"

// ---- The files that Assimp may read

typedef struct import_file {
  struct aiFile interface;
  struct import_file *older;
  ch_input input;
  size_t position;
} import_file;

typedef struct import_file_system {
  struct aiFileIO interface;
  ch_call *call;
  const cuhash_reader *reader;
  ch_span bytes;
  const char *name;
  import_file *newest;
} import_file_system;

static size_t read_items(struct aiFile *interface, char *destination, size_t size, size_t count) {
  import_file *file = (import_file *)interface;
  size_t max_count = size ? (file->input.size - file->position) / size : 0;
  if (count > max_count) count = max_count;
  if (ch_input_try_read(&file->input, file->position, destination, size * count)) return 0;
  file->position += size * count;
  return count;
}

static size_t get_position(struct aiFile *interface) {
  return ((import_file *)interface)->position;
}

static size_t get_size(struct aiFile *interface) { return ((import_file *)interface)->input.size; }

static enum aiReturn set_position(struct aiFile *interface, size_t offset, enum aiOrigin origin) {
  import_file *file = (import_file *)interface;
  size_t position = origin == aiOrigin_SET   ? offset
                    : origin == aiOrigin_CUR ? file->position + offset
                                             : file->input.size - offset;
  if (position > file->input.size) return aiReturn_FAILURE;
  file->position = position;
  return aiReturn_SUCCESS;
}

// Replaces each %XX of a URI with its byte.
static void decode_uri(char *text) {
  for (const char *source = text; (*text = *source); text++, source++) {
    if (*source != '%' || strspn(source + 1, "0123456789abcdefABCDEF") < 2) continue;
    *text = (char)strtol((char[]){source[1], source[2], 0}, nullptr, 16);
    source += 2;
  }
}

// A failure is not the call's, because Assimp tries several spellings of each name.
static bool open_referenced_file(const import_file_system *system, const char *uri,
                                 ch_input *input) {
  const char *path = system->reader->file.path, *slash = strrchr(path, '/');
  int directory_length = slash ? (int)(slash + 1 - path) : 0;
  char joined[PATH_MAX], *name = joined + directory_length;
  if (snprintf(joined, sizeof joined, "%.*s%s", directory_length, path, uri) >= PATH_MAX)
    return false;
  decode_uri(name);
  if (name[0] == '/' || strncmp(name, "../", 3) == 0 || strstr(name, "/../")) return false;
  ch_call attempt = ch_begin_call(system->call->context->host, nullptr);
  ch_input_open(&attempt, joined, input);
  return ch_end_call(&attempt) == CUHASH_OK;
}

static struct aiFile *open_file(struct aiFileIO *interface, const char *name, const char *) {
  import_file_system *system = (import_file_system *)interface;
  import_file *file = ch_allocate_host_scratch(system->call, 1, sizeof *file);
  if (!file) return nullptr;
  *file = (import_file){{.ReadProc = read_items,
                         .TellProc = get_position,
                         .FileSizeProc = get_size,
                         .SeekProc = set_position},
                        system->newest};
  system->newest = file;
  if (strcmp(name, system->name) == 0) {
    file->input.memory = (const unsigned char *)system->bytes.begin;
    file->input.size = ch_get_span_length(system->bytes);
  } else if (!open_referenced_file(system, name, &file->input)) {
    return nullptr;
  }
  return &file->interface;
}

static void close_file(struct aiFileIO *, struct aiFile *interface) {
  if (interface) ch_input_close(&((import_file *)interface)->input);
}

// ---- Flattening a scene

// The upper three rows of a 4 x 4 matrix.
typedef struct transform {
  double rows[3][4];
} transform;

static transform compose_transforms(const transform *parent, const struct aiMatrix4x4 *child) {
  ai_real elements[4][4];
  memcpy(elements, child, sizeof elements);
  transform result = {};
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 4; j++) {
      for (int k = 0; k < 4; k++) result.rows[i][j] += parent->rows[i][k] * elements[k][j];
    }
  }
  return result;
}

static bool is_reflection(const transform *matrix) {
  const double (*rows)[4] = matrix->rows;
  double determinant = 0;
  for (int i = 0; i < 3; i++) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    determinant += rows[0][i] * (rows[1][j] * rows[2][k] - rows[1][k] * rows[2][j]);
  }
  return determinant < 0;
}

// Only counts while `result` has no memory. A reflection reverses each triangle, so that it still
// faces outward.
static void append_mesh(ch_imported_mesh *result, const struct aiMesh *mesh,
                        const transform *matrix) {
  int64_t first_vertex = result->vertices.shape[0];
  result->vertices.shape[0] += mesh->mVertices ? mesh->mNumVertices : 0;
  if (!result->triangles) {
    result->triangle_count += mesh->mNumFaces;
    return;
  }
  double *position = (double *)result->vertices.data + 3 * first_vertex;
  for (unsigned i = 0; mesh->mVertices && i < mesh->mNumVertices; i++) {
    struct aiVector3D vertex = mesh->mVertices[i];
    for (int axis = 0; axis < 3; axis++) {
      const double *row = matrix->rows[axis];
      *position++ = row[0] * vertex.x + row[1] * vertex.y + row[2] * vertex.z + row[3];
    }
  }
  bool is_reversed = is_reflection(matrix);
  for (unsigned i = 0; mesh->mFaces && i < mesh->mNumFaces; i++) {
    const struct aiFace *face = mesh->mFaces + i;
    if (face->mNumIndices != 3) continue;
    int32_t *triangle = result->triangles + 3 * result->triangle_count++;
    for (int j = 0; j < 3; j++) {
      unsigned index = face->mIndices[is_reversed ? (3 - j) % 3 : j];
      triangle[j] = index < mesh->mNumVertices ? (int32_t)(first_vertex + index) : -1;
    }
  }
}

// NOLINTNEXTLINE(misc-no-recursion): ch_check_gltf limits the depth.
static void append_node(ch_imported_mesh *result, const struct aiScene *scene,
                        const struct aiNode *node, const transform *parent) {
  if (!node) return;
  transform matrix = compose_transforms(parent, &node->mTransformation);
  for (unsigned i = 0; i < node->mNumMeshes; i++) {
    if (node->mMeshes[i] >= scene->mNumMeshes) continue;
    append_mesh(result, scene->mMeshes[node->mMeshes[i]], &matrix);
  }
  for (unsigned i = 0; i < node->mNumChildren; i++) {
    append_node(result, scene, node->mChildren[i], &matrix);
  }
}

static ch_imported_mesh flatten_scene(ch_call *call, cuhash_reader *reader,
                                      const struct aiScene *scene) {
  static const transform identity = {{{1}, {0, 1}, {0, 0, 1}}};
  ch_imported_mesh counts = {}, result = {ch_make_matrix_shape(CUHASH_F64, 0, 3)};
  append_node(&counts, scene, scene->mRootNode, &identity);
  int64_t vertex_count = counts.vertices.shape[0];
  ch_require_in_file(call, reader, vertex_count <= INT32_MAX,
                     "the scene has %" PRId64 " vertices, more than 2^31 - 1", vertex_count);
  result.vertices.data =
      ch_reader_allocate_uninitialized(call, reader, vertex_count + 1, 3 * sizeof(double));
  result.triangles = ch_reader_allocate_uninitialized(call, reader, counts.triangle_count + 1,
                                                      3 * sizeof(int32_t));
  if (ch_is_ok(call)) append_node(&result, scene, scene->mRootNode, &identity);
  return result;
}

// ---- The library

typedef struct assimp_functions {
  typeof(aiImportFileEx) *import_file;
  typeof(aiGetErrorString) *get_error;
  typeof(aiReleaseImport) *release_scene;
} assimp_functions;

// RTLD_NODELETE avoids reloading the library for each file.
static bool load_assimp(ch_call *call, const cuhash_reader *reader, assimp_functions *assimp) {
  void *library = dlopen(CH_ASSIMP_SONAME, RTLD_NOW | RTLD_NODELETE);
  if (!library) ch_check_descriptor_is_available(call, reader->file.path);
  bool has_all_symbols = library && (assimp->import_file = dlsym(library, "aiImportFileEx")) &&
                         (assimp->get_error = dlsym(library, "aiGetErrorString")) &&
                         (assimp->release_scene = dlsym(library, "aiReleaseImport"));
  if (library) dlclose(library);
  return ch_require_in_file(call, reader, has_all_symbols,
                            CH_ASSIMP_SONAME " cannot be loaded: install Assimp");
}

ch_imported_mesh ch_import_mesh(ch_call *call, cuhash_reader *reader, ch_span bytes,
                                const char *name) {
  // Assimp's C interface stores the latest error in a global string, without a lock.
  static ch_mutex error_mutex;
  assimp_functions assimp = {};
  if (!ch_is_ok(call) || !load_assimp(call, reader, &assimp)) return (ch_imported_mesh){};
  import_file_system system = {{open_file, close_file}, call, reader, bytes, name};
  (void)ch_lock_mutex(&error_mutex);
  const struct aiScene *scene = assimp.import_file(name, 0, &system.interface);
  ch_require_in_file(call, reader, scene, "Assimp cannot read the file: %.300s",
                     assimp.get_error());
  ch_unlock_mutex(&error_mutex);
  ch_imported_mesh mesh = scene ? flatten_scene(call, reader, scene) : (ch_imported_mesh){};
  if (scene) assimp.release_scene(scene);
  for (import_file *file = system.newest; file; file = file->older) ch_input_close(&file->input);
  return mesh;
}

#endif
