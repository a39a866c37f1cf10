#include "src/io/laz_library.h"

#ifdef CH_LASZIP

#include <dlfcn.h>

#include "src/io/formats.h"

#define SONAME "liblaszip.so.8"

// RTLD_NODELETE avoids reloading the library for each file.
bool ch_load_laszip(ch_call *call, const char *path, ch_laszip *laszip) {
  void *library = dlopen(CH_LASZIP, RTLD_NOW | RTLD_NODELETE);
  if (!library) library = dlopen(SONAME, RTLD_NOW | RTLD_NODELETE);
  if (!library) ch_check_descriptor_is_available(call, path);
  // These three have C++ linkage.
  bool has_all_symbols =
      library &&
      (laszip->open_reader_stream = dlsym(library, "_Z25laszip_open_reader_streamPvRSiPi")) &&
      (laszip->open_writer_stream = dlsym(library, "_Z25laszip_open_writer_streamPvRSoii")) &&
      (laszip->create_record = dlsym(library, "_Z24laszip_create_laszip_vlrPvPPhPj"));
#define LOOK_UP(name) \
  has_all_symbols = has_all_symbols && (laszip->name = dlsym(library, "laszip_" #name));
  CH_LASZIP_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  if (library) dlclose(library);
  if (!has_all_symbols) {
    ch_fail(call, CUHASH_BAD_FILE,
            "%.500s: neither %s nor " SONAME " can be loaded: " CH_LASZIP_ADVICE, path, CH_LASZIP);
  }
  return ch_is_ok(call);
}

#endif
