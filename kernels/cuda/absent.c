// Stubs for the CUDA back end in a build without the Toolkit.
#include "kernels/runtime/backend.h"

int ch_count_cuda_devices() { return 0; }

bool ch_is_cuda_device_usable(int) { return false; }

const ch_backend *ch_get_cuda_backend() { return nullptr; }
