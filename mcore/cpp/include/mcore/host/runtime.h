// The few calls of the layer under acl that programs with mixed kernels make.
#pragma once
#include "acl/acl.h"

using rtError_t = int32_t;
constexpr rtError_t RT_ERROR_NONE = 0;

inline rtError_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* bytes) {
    return *bytes = 0, aclrtGetHardwareSyncAddr((void**)address);
}
inline rtError_t rtGetAiCoreCount(uint32_t* count) {
    int64_t cores;
    const aclError status = aclrtGetDeviceInfo(0, ACL_DEV_ATTR_AICORE_CORE_NUM, &cores);
    return *count = cores, status;
}
