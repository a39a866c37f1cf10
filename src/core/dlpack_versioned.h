// DLPack's header, with the versioned tensor of DLPack 1.0 where the header predates it.
#ifndef CUHASH_SRC_CORE_DLPACK_VERSIONED_H
#define CUHASH_SRC_CORE_DLPACK_VERSIONED_H

#include <dlpack/dlpack.h>

#ifndef DLPACK_FLAG_BITMASK_READ_ONLY
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL

typedef struct DLPackVersion {
  uint32_t major, minor;
} DLPackVersion;

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

#endif
