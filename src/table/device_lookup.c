// Exposes a table's view to the caller's kernels.
#include "cuhash_device.h"
#include "src/table/table.h"

cuhash_status cuhash_table_lookup(cuhash_table *table, const char *version, cuhash_lookup *view,
                                  cuhash_error *error) {
  ch_call call = ch_begin_table_read(table, error);
  ch_require(&call, version && strcmp(version, CUHASH_VERSION) == 0,
             "version must be " CUHASH_VERSION ", got %.32s; compile against the library's headers",
             version ? version : "NULL");
  ch_wait_for_device(&call);
  if (ch_require(&call, view, "view must not be NULL")) {
    *view = table->index.view;
  }
  return ch_end_call(&call);
}
