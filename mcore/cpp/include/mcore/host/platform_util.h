// opbase's short cuts to the platform.
#pragma once
#include "mcore/host/log.h"

namespace Ops::Base {

#define MCORE_FIGURE(Name, ...)          \
    template <class Context>             \
    uint32_t Name(const Context*) { return __VA_ARGS__; }
#define MCORE_CHIP platform_ascendc::PlatformAscendCManager::GetInstance()
MCORE_FIGURE(GetAivCoreNum, MCORE_CHIP->GetCoreNumAiv())
MCORE_FIGURE(GetAicCoreNum, MCORE_CHIP->GetCoreNumAic())
MCORE_FIGURE(GetWorkspaceSize, MCORE_CHIP->GetLibApiWorkSpaceSize())
MCORE_FIGURE(GetUbBlockSize, 32)
MCORE_FIGURE(GetVRegSize, 256)
MCORE_FIGURE(GetCacheLineSize, 256)
MCORE_FIGURE(GetSectorCacheLineSize, 128)
MCORE_FIGURE(GetNddmaDcacheSize, 8 << 10)
MCORE_FIGURE(GetSimtMaxThreadNum, 2048)
MCORE_FIGURE(GetSimtMaxDCacheSize, 128 << 10)

template <class Context>
uint32_t GetUbSize(const Context*) {
    uint64_t bytes = 0;
    MCORE_CHIP->GetCoreMemSize(platform_ascendc::CoreMemType::UB, bytes);
    return bytes;
}

}  // namespace Ops::Base
