// The userdata that a transport's module, such as cuhash.mpi, passes to `open_sharded` of
// cuhash.internal.
#ifndef CUHASH_SRC_LUA_TRANSPORT_H
#define CUHASH_SRC_LUA_TRANSPORT_H

#include "cuhash_sharded.h"

// The name of its metatable. The version rejects a module of another release.
#define CHL_TRANSPORT_NAME "cuhash.transport " CUHASH_VERSION

typedef struct chl_transport {
  cuhash_transport transport;
  // `open_sharded` sets this to cuhash_transport_leave, which the other module does not link.
  void (*leave)(const cuhash_transport *transport);
  bool is_failure_shared;  // the error that is being raised is known to all ranks
} chl_transport;

#endif
