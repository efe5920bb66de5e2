// The part of the host runtime that small programs use. A launch has ended when it returns, so
// streams, events and contexts have nothing to do.
#pragma once
#include <cstdlib>

#include "kernel_operator.h"

using aclError = int;
using aclFloat16 = uint16_t;
using aclrtContext = void*;
using aclrtEvent = void*;
using aclrtStream = void*;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000;
constexpr aclError ACL_ERROR_FEATURE_UNSUPPORTED = 200006;
enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST,
    ACL_MEM_MALLOC_HUGE_ONLY,
    ACL_MEM_MALLOC_NORMAL_ONLY
};
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE
};
enum { ACL_RT_THREAD_LEVEL, ACL_EVENT_SYNC };

#define MCORE_SUCCEEDS(name) inline aclError name(...) { return ACL_SUCCESS; }
MCORE_SUCCEEDS(aclInit) MCORE_SUCCEEDS(aclFinalize)
MCORE_SUCCEEDS(aclrtGetLastError) MCORE_SUCCEEDS(aclrtSetDevice)
MCORE_SUCCEEDS(aclrtResetDevice) MCORE_SUCCEEDS(aclrtSynchronizeDevice)
MCORE_SUCCEEDS(aclrtCreateContext) MCORE_SUCCEEDS(aclrtDestroyContext)
MCORE_SUCCEEDS(aclrtSetCurrentContext) MCORE_SUCCEEDS(aclrtCreateStream)
MCORE_SUCCEEDS(aclrtDestroyStream) MCORE_SUCCEEDS(aclrtSynchronizeStream)
MCORE_SUCCEEDS(aclrtCreateEvent) MCORE_SUCCEEDS(aclrtCreateEventExWithFlag)
MCORE_SUCCEEDS(aclrtDestroyEvent) MCORE_SUCCEEDS(aclrtRecordEvent)
MCORE_SUCCEEDS(aclrtStreamWaitEvent) MCORE_SUCCEEDS(aclrtSynchronizeEvent)
inline const char* aclGetRecentErrMsg() { return nullptr; }

inline aclError aclrtMalloc(void** to, size_t bytes, aclrtMemMallocPolicy) {
    if (!bytes) return ACL_ERROR_INVALID_PARAM;
    return *to = mcore::allocate_gm(bytes), ACL_SUCCESS;
}
inline aclError aclrtFree(void* address) { return mcore::free_gm(address), ACL_SUCCESS; }
inline aclError aclrtMallocHost(void** to, size_t bytes) {
    return *to = calloc(bytes, 1), ACL_SUCCESS;
}
inline aclError aclrtFreeHost(void* address) { return free(address), ACL_SUCCESS; }

namespace mcore {
// A wild pointer should crash here, where the line can be reported, and not in Python.
inline void probe(const void* start, size_t bytes) {
    if (bytes) ((const volatile char*)start)[0], ((const volatile char*)start)[bytes - 1];
}
}  // namespace mcore

inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes,
                                 aclrtMemcpyKind, aclrtStream) {
    if (bytes > room || !to || !from) return ACL_ERROR_INVALID_PARAM;
    mcore::probe(to, bytes), mcore::probe(from, bytes);
    return mcore::call("copy", uint64_t(to), uint64_t(from), bytes), ACL_SUCCESS;
}
inline aclError aclrtMemsetAsync(void* to, size_t room, int64_t value, size_t bytes, aclrtStream) {
    if (bytes > room || !to) return ACL_ERROR_INVALID_PARAM;
    mcore::probe(to, bytes);
    return mcore::call("fill", uint64_t(to), value, bytes), ACL_SUCCESS;
}
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes,
                            aclrtMemcpyKind kind) {
    return aclrtMemcpyAsync(to, room, from, bytes, kind, nullptr);
}
inline aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes) {
    return aclrtMemsetAsync(to, room, value, bytes, nullptr);
}

// A capture keeps launches and copies, of every stream, and executing it runs them in that order.
using aclmdlRI = void*;
enum aclmdlRICaptureMode {
    ACL_MODEL_RI_CAPTURE_MODE_GLOBAL,
    ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL
};
inline aclError aclmdlRICaptureBegin(aclrtStream, aclmdlRICaptureMode) {
    return mcore::call("begin_capture"), ACL_SUCCESS;
}
inline aclError aclmdlRICaptureEnd(aclrtStream, aclmdlRI* model) {
    return *model = (aclmdlRI)mcore::call<uint64_t>("end_capture"), ACL_SUCCESS;
}
inline aclError aclmdlRIExecuteAsync(aclmdlRI model, aclrtStream) {
    return mcore::call("execute", uint64_t(model)), ACL_SUCCESS;
}
MCORE_SUCCEEDS(aclmdlRIDestroy)
inline aclError aclmdlRIDebugJsonPrint(...) { return ACL_ERROR_FEATURE_UNSUPPORTED; }

inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(half, bits); }
inline aclFloat16 aclFloatToFloat16(float value) {
    return __builtin_bit_cast(aclFloat16, half(value));
}
