// Devices, memory, streams, events and graphs. Every device id stands for the one emulated chip.
#pragma once
#include "acl/acl_base.h"
#include "mcore/protocol/acl.h"

namespace mcore {
// An answer that the caller stores through a pointer.
template <class T, class U>
aclError give(T* to, U value) { return to ? (*to = T(value), ACL_SUCCESS) : ACL_ERROR_INVALID_PARAM; }
// The destructors of global variables run after `main`, when there is nothing left to order or free.
inline aclError tell(const char* what, const void* handle) {
    if (running()) call(what, uint64_t(handle));
    return ACL_SUCCESS;
}
inline bool allocated_before_main;  // Then Python does not know all of the pinned memory.
}  // namespace mcore
#define MCORE_SUCCEEDS(name) inline aclError name(...) { return ACL_SUCCESS; }

// Devices and contexts
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM = 101, ACL_DEV_ATTR_CUBE_CORE_NUM,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201, ACL_DEV_ATTR_UBUF_PER_VECTOR_CORE = 204,
    ACL_DEV_ATTR_LOCAL_MEM_PER_VECTOR_CORE = 204, ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE = 301,
    ACL_DEV_ATTR_L2_CACHE_SIZE
};

MCORE_SUCCEEDS(aclrtSetDevice) MCORE_SUCCEEDS(aclrtGetLastError) MCORE_SUCCEEDS(aclrtPeekAtLastError)
MCORE_SUCCEEDS(aclrtSetCurrentContext) MCORE_SUCCEEDS(aclrtDestroyContext)
inline aclError aclrtGetDevice(int32_t* id) { return mcore::give(id, 0); }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return mcore::give(count, 1); }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return mcore::give(mode, ACL_HOST); }
inline aclError aclrtCreateContext(aclrtContext* made, int32_t) {
    return mcore::give(made, mcore::new_handle());
}
inline aclError aclrtGetCurrentContext(aclrtContext* context) { return mcore::give(context, 8); }
// Cross-core flags need no memory here.
inline aclError aclrtGetHardwareSyncAddr(void** address) { return mcore::give(address, 512); }
inline aclError aclrtSynchronizeDevice() {
    return mcore::running() ? mcore::call("synchronise_device"), ACL_SUCCESS : ACL_SUCCESS;
}
inline aclError aclrtSynchronizeDeviceWithTimeout(int32_t) { return aclrtSynchronizeDevice(); }
inline aclError aclrtResetDevice(int32_t) { return aclrtSynchronizeDevice(); }
inline aclError aclrtResetDeviceForce(int32_t) { return aclrtSynchronizeDevice(); }

inline aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, int64_t* value) {
    const char* figure = attribute == ACL_DEV_ATTR_AICORE_CORE_NUM         ? "cube_cores"
                         : attribute == ACL_DEV_ATTR_CUBE_CORE_NUM         ? "cube_cores"
                         : attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM       ? "vector_cores"
                         : attribute == ACL_DEV_ATTR_UBUF_PER_VECTOR_CORE  ? "ub_bytes"
                         : attribute == ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE ? "gm_bytes"
                         : attribute == ACL_DEV_ATTR_L2_CACHE_SIZE         ? "l2_bytes" : nullptr;
    if (!figure) return ACL_ERROR_INVALID_PARAM;
    return mcore::give(value, mcore::call<int64_t>("chip_figure", mcore::Name{figure}));
}
inline aclError aclGetDeviceCapability(uint32_t device, aclDeviceInfo what, int64_t* value) {
    constexpr aclrtDevAttr attributes[] = {
        ACL_DEV_ATTR_AICORE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM, ACL_DEV_ATTR_L2_CACHE_SIZE};
    if (what < 0 || what > ACL_DEVICE_INFO_L2_SIZE) return ACL_ERROR_INVALID_PARAM;
    return aclrtGetDeviceInfo(device, attributes[what], value);
}

// Streams. A first query finds pending work not ready, and a second waits for it.
constexpr uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;
enum aclrtStreamStatus { ACL_STREAM_STATUS_COMPLETE, ACL_STREAM_STATUS_NOT_READY };

inline aclError aclrtCreateStream(aclrtStream* made) { return mcore::give(made, mcore::new_handle()); }
inline aclError aclrtCreateStreamWithConfig(aclrtStream* made, uint32_t, uint32_t) {
    return aclrtCreateStream(made);
}
inline aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream) { return mcore::give(stream, 0); }
inline aclError aclrtSynchronizeStream(aclrtStream stream) {
    return mcore::tell("synchronise_stream", stream);
}
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t) {
    return aclrtSynchronizeStream(stream);
}
inline aclError aclrtDestroyStream(aclrtStream stream) { return aclrtSynchronizeStream(stream); }
inline aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
    return mcore::give(status, mcore::call<bool>("stream_busy", uint64_t(stream)));
}

// Events
constexpr uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2, ACL_EVENT_TIME_LINE = 8;
enum aclrtEventRecordedStatus {
    ACL_EVENT_RECORDED_STATUS_NOT_READY, ACL_EVENT_RECORDED_STATUS_COMPLETE
};

MCORE_SUCCEEDS(aclrtDestroyEvent) MCORE_SUCCEEDS(aclrtResetEvent)
inline aclError aclrtCreateEvent(aclrtEvent* made) { return mcore::give(made, mcore::new_handle()); }
inline aclError aclrtCreateEventWithFlag(aclrtEvent* made, uint32_t) { return aclrtCreateEvent(made); }
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* made, uint32_t) {
    return aclrtCreateEvent(made);
}
inline aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    if (!event) return ACL_ERROR_INVALID_PARAM;
    return mcore::call("record_event", uint64_t(event), uint64_t(stream)), ACL_SUCCESS;
}
inline aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
    if (!event) return ACL_ERROR_INVALID_PARAM;
    return mcore::call("wait_event", uint64_t(stream), uint64_t(event)), ACL_SUCCESS;
}
inline aclError aclrtSynchronizeEvent(aclrtEvent event) {
    return event ? mcore::tell("synchronise_event", event) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t) {
    return aclrtSynchronizeEvent(event);
}
inline aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
    if (!event) return ACL_ERROR_INVALID_PARAM;
    return mcore::give(status, !mcore::call<bool>("event_busy", uint64_t(event)));
}
inline aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t* microseconds) {
    const uint64_t time = mcore::call<uint64_t>("event_time", uint64_t(event));
    return time ? mcore::give(microseconds, time / 1000) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
    uint64_t from, to;
    return aclrtEventGetTimestamp(start, &from) ?: aclrtEventGetTimestamp(end, &to)
           ?: mcore::give(milliseconds, int64_t(to - from) / 1e3);
}

// Memory
enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY,
    ACL_MEM_MALLOC_HUGE_FIRST_P2P, ACL_MEM_MALLOC_HUGE_ONLY_P2P, ACL_MEM_MALLOC_NORMAL_ONLY_P2P,
    ACL_MEM_MALLOC_HUGE1G_ONLY, ACL_MEM_MALLOC_HUGE1G_ONLY_P2P,
    ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100, ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000
};
enum aclrtMemAttr { ACL_DDR_MEM, ACL_HBM_MEM };
enum aclrtMallocAttrType {
    ACL_RT_MEM_ATTR_RSV, ACL_RT_MEM_ATTR_MODULE_ID, ACL_RT_MEM_ATTR_DEVICE_ID, ACL_RT_MEM_ATTR_VA_FLAG
};
union aclrtMallocAttrValue { uint16_t moduleId; uint32_t deviceId, vaFlag; uint8_t rsv[8]; };
struct aclrtMallocAttribute { aclrtMallocAttrType attr; aclrtMallocAttrValue value; };
struct aclrtMallocConfig { aclrtMallocAttribute* attrs; size_t numAttrs; };

namespace mcore {
inline aclError allocate(void** to, size_t bytes, bool padded) {
    if (!to || !bytes) return ACL_ERROR_INVALID_PARAM;
    return give(to, call<uint64_t>("allocate", uint64_t(bytes), uint64_t(padded)));
}
}  // namespace mcore
template <class T>
aclError aclrtMalloc(T** to, size_t bytes, int policy = ACL_MEM_MALLOC_HUGE_FIRST) {
    const int pages = policy & 0xFF;
    return mcore::allocate((void**)to, bytes, pages < ACL_MEM_MALLOC_HUGE1G_ONLY);
}
inline aclError aclrtMallocCached(void** to, size_t bytes, aclrtMemMallocPolicy policy) {
    return aclrtMalloc(to, bytes, policy);
}
inline aclError aclrtMallocAlign32(void** to, size_t bytes, aclrtMemMallocPolicy) {
    return mcore::allocate(to, bytes, false);
}
inline aclError aclrtMallocWithCfg(void** to, size_t bytes, aclrtMemMallocPolicy, aclrtMallocConfig*) {
    return mcore::allocate(to, bytes, false);
}
inline aclError aclrtFree(void* address) {
    return address ? mcore::tell("free", address) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtFreeWithDevSync(void* address) {
    return aclrtSynchronizeDevice(), aclrtFree(address);
}
template <class T>
aclError aclrtMallocHost(T** to, size_t bytes) {
    if (!to || !bytes) return ACL_ERROR_INVALID_PARAM;
    if (posix_memalign((void**)to, 64, bytes)) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    if (mcore::running()) mcore::call("pin", uint64_t(*to), uint64_t(bytes));
    else mcore::allocated_before_main = true;
    return ACL_SUCCESS;
}
inline aclError aclrtFreeHost(void* address) {
    if (!address) return ACL_ERROR_INVALID_PARAM;
    const bool trusted = mcore::allocated_before_main;
    if (mcore::running() && !mcore::call<bool>("unpin", uint64_t(address), trusted))
        return ACL_ERROR_INVALID_PARAM;
    return free(address), ACL_SUCCESS;
}
inline aclError aclrtFreeHostWithDevSync(void* address) {
    return aclrtSynchronizeDevice(), aclrtFreeHost(address);
}
inline aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
    return mcore::give(free, mcore::call<uint64_t>("free_gm_bytes"))
           ?: mcore::give(total, mcore::call<int64_t>("chip_figure", mcore::Name{"gm_bytes"}));
}

// Copies. As in the runtime, the addresses say which way one goes.
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE, ACL_MEMCPY_DEFAULT, ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE,
    ACL_MEMCPY_INNER_DEVICE_TO_DEVICE, ACL_MEMCPY_INTER_DEVICE_TO_DEVICE
};
enum aclrtCmoType {
    ACL_RT_CMO_TYPE_PREFETCH, ACL_RT_CMO_TYPE_WRITEBACK, ACL_RT_CMO_TYPE_INVALID, ACL_RT_CMO_TYPE_FLUSH
};

namespace mcore {
inline aclError submit(const Copy& copy) {
    if (!copy.bytes || !copy.rows) return ACL_SUCCESS;
    const bool has_source = copy.fills || (copy.source && copy.bytes <= copy.source_pitch);
    if (!copy.to || copy.bytes > copy.to_pitch || !has_source) return ACL_ERROR_INVALID_PARAM;
    probe((void*)copy.to, (copy.rows - 1) * copy.to_pitch + copy.bytes);
    if (!copy.fills) probe((void*)copy.source, (copy.rows - 1) * copy.source_pitch + copy.bytes);
    return call<bool>("copy", copy) ? ACL_SUCCESS : ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
}
}  // namespace mcore
inline aclError aclrtMemcpy2dAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                   size_t width, size_t height, aclrtMemcpyKind, aclrtStream stream) {
    return mcore::submit({uint64_t(to), to_pitch, uint64_t(from), from_pitch, width, height, false,
                          true, uint64_t(stream)});
}
inline aclError aclrtMemcpy2d(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, aclrtMemcpyKind) {
    return mcore::submit({uint64_t(to), to_pitch, uint64_t(from), from_pitch, width, height});
}
inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes,
                                 aclrtMemcpyKind kind, aclrtStream stream) {
    return aclrtMemcpy2dAsync(to, room, from, bytes, bytes, 1, kind, stream);
}
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes,
                            aclrtMemcpyKind kind) {
    return aclrtMemcpy2d(to, room, from, bytes, bytes, 1, kind);
}
inline aclError aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t bytes,
                                 aclrtStream stream) {
    return mcore::submit({uint64_t(to), room, uint8_t(value), 0, bytes, 1, true, true, uint64_t(stream)});
}
inline aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes) {
    return mcore::submit({uint64_t(to), room, uint8_t(value), 0, bytes, 1, true});
}
MCORE_SUCCEEDS(aclrtCmoAsync)  // It only moves lines of L2.

// Graphs. A capture keeps the work of its stream, and of each stream that waits for one of its events.
enum aclmdlRICaptureMode {
    ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL,
    ACL_MODEL_RI_CAPTURE_MODE_RELAXED
};
enum aclmdlRICaptureStatus {
    ACL_MODEL_RI_CAPTURE_STATUS_NONE, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE,
    ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED
};

MCORE_SUCCEEDS(aclmdlRIDestroy)
inline aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode) {
    return mcore::tell("begin_capture", stream);
}
inline aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status,
                                       aclmdlRI* model) {
    const uint64_t number = mcore::call<uint64_t>("capture_of", uint64_t(stream));
    return mcore::give(model, number), mcore::give(status, number > 0), ACL_SUCCESS;
}
inline aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* model) {
    const uint64_t number = mcore::call<uint64_t>("end_capture", uint64_t(stream));
    return number ? mcore::give(model, number) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclmdlRIExecuteAsync(aclmdlRI model, aclrtStream stream) {
    return mcore::call("execute", uint64_t(model), uint64_t(stream)), ACL_SUCCESS;
}
inline aclError aclmdlRIDebugJsonPrint(...) { return ACL_ERROR_FEATURE_UNSUPPORTED; }

// Release 9.0.0, the last without the Tensor interface.
inline aclError aclsysGetVersionNum(char*, int32_t* version) { return mcore::give(version, 90000000); }
