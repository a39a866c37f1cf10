// A kernel is compiled once for each target: three CPU instruction sets, and CUDA. Each compilation
// has the target's name as a suffix, so the linker joins them and no central list is needed.
#ifndef CUHASH_KERNELS_RUNTIME_TARGET_H
#define CUHASH_KERNELS_RUNTIME_TARGET_H

#include "kernels/runtime/call.h"

#ifdef __CUDACC__
#define CH_TARGET cuda
#elif !defined CH_TARGET
#define CH_TARGET baseline
#endif

#define CH_JOIN(name, target) name##_##target
#define CH_EXPAND_AND_JOIN(name, target) CH_JOIN(name, target)

// The function's name in the target that is being compiled.
#define CH_FOR_TARGET(function) CH_EXPAND_AND_JOIN(function, CH_TARGET)

#ifdef __cplusplus
#define CH_KERNEL_LINKAGE extern "C" __attribute__((visibility("hidden")))
#else
#define CH_KERNEL_LINKAGE __attribute__((visibility("hidden")))
#endif

// Declares `function`, which takes a call and then the given parameters. The weak symbols are null
// in a build without their target, which then has no context for it either.
#define CH_DECLARE_KERNEL(function, ...)                                                      \
  CH_KERNEL_LINKAGE void function##_baseline(ch_call *call, __VA_ARGS__);                     \
  CH_KERNEL_LINKAGE __attribute__((weak)) void function##_avx2(ch_call *call, __VA_ARGS__);   \
  CH_KERNEL_LINKAGE __attribute__((weak)) void function##_avx512(ch_call *call, __VA_ARGS__); \
  CH_KERNEL_LINKAGE __attribute__((weak)) void function##_cuda(ch_call *call, __VA_ARGS__)

// Starts the definition of a declared kernel, for the target that is being compiled.
#define CH_DEFINE_KERNEL(function, ...) \
  CH_KERNEL_LINKAGE void CH_FOR_TARGET(function)(ch_call * call, __VA_ARGS__)

// Calls `function` as compiled for the call's device, unless the call has failed. C only.
#define CH_DISPATCH(call, function, ...)                                                       \
  (ch_is_ok(call)                                                                              \
       ? (typeof (&function##_baseline)[]){function##_baseline, function##_avx2,               \
                                           function##_avx512,                                  \
                                           function##_cuda}[(call)->context->backend->target]( \
             call, __VA_ARGS__)                                                                \
       : (void)0)

// An elementwise kernel is an operation on independent items, written once as `ch_<name>_run` over
// a `ch_<name>_job`. One source file of its feature, compiled for every target, includes the
// launcher and instantiates it with CH_DEFINE_ELEMENTWISE.
#define CH_DECLARE_ELEMENTWISE(name)                                                  \
  CH_DECLARE_KERNEL(ch_launch_##name, const ch_##name##_job *job, int64_t item_count, \
                    int64_t plane_count)

// Runs an elementwise kernel over `plane_count` planes of `item_count` items each.
#define CH_LAUNCH_PLANES(call, name, job, item_count, plane_count) \
  CH_DISPATCH(call, ch_launch_##name, &(job), item_count, plane_count)
#define CH_LAUNCH(call, name, job, item_count) CH_LAUNCH_PLANES(call, name, job, item_count, 1)

#endif
