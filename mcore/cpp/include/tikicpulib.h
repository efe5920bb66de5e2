// The interface of Huawei's CPU mode, for which kernel tests are written.
#pragma once
#include <unistd.h>

#include <cassert>
#include <cstdlib>
#include <string>

#include "kernel_operator.h"
#include "mcore/protocol/cpu_debug.h"

using mcore::KernelMode;

namespace AscendC {
using ::KernelMode;
inline void* GmAlloc(size_t bytes) {
    return mcore::cpu_debug = true, (void*)mcore::call<uint64_t>("allocate_shared", bytes);
}
inline void GmFree(void* address) {
    if (address && mcore::running()) mcore::call("free", uint64_t(address));
}
inline void SetKernelMode(KernelMode mode) { mcore::kernel_mode = int(mode); }
}  // namespace AscendC

#define ICPU_SET_TILING_KEY(key)                                                          \
    (mcore_tiling_key = (key), MCORE_TAKES_KEY(mcore_tiling_key)                          \
         ? void() : mcore::fail("parameter", "the tiling key is %lu, but TILING_KEY_VAR is %lu", \
                                mcore_tiling_key, uint64_t(TILING_KEY_VAR)))
#define ICPU_RUN_KF(kernel, blocks, ...)                                                     \
    (mcore::cpu_debug = true, ::mcore::launcher(                                             \
        #kernel, [&](::mcore::Launched, auto&&... mcore_args) { kernel(mcore_args...); },    \
        [&](auto mcore_find) -> decltype(mcore_find(kernel)) { return mcore_find(kernel); }, \
        blocks)(__VA_ARGS__))
