// The part of CUDA's driver API that manages contexts. Programs reach these functions through
// cudaGetDriverEntryPointByVersion.
#pragma once

#include "cuda_runtime.h"

// As in CUDA, an error has the same number in the driver API and the runtime API.
enum CUresult {
  CUDA_SUCCESS = cudaSuccess,
  CUDA_ERROR_INVALID_VALUE = cudaErrorInvalidValue,
  CUDA_ERROR_INVALID_DEVICE = cudaErrorInvalidDevice
};

using CUdevice = int;
using CUcontext = struct EmulatedDevice *;

CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease(CUdevice device);
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active);
CUresult cuCtxPushCurrent(CUcontext context);
CUresult cuCtxPopCurrent(CUcontext *context);
