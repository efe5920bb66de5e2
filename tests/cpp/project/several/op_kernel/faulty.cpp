#include "kernel_operator.h"
#include "lib/matmul_intf.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void faulty(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE(2, KERNEL_TYPE_MIX_AIC_1_2);
    GET_TILING_DATA(data, tiling);
    auto out = (__gm__ int32_t*)y;
    if (TILING_KEY_IS(1) || TILING_KEY_IS(2)) {
#if TILING_KEY_VAR != 7
        if (data.mode == 1) return SyncAll();
        SetSysWorkspace(workspace);
        auto scratch = (__gm__ int32_t*)GetUserWorkspace(workspace);
        scratch[7] = data.inner.pair[1];  // line: scratch
        out[0] = data.first, out[1] = data.inner.flag, out[2] = data.inner.pair[0], out[3] = scratch[7];
        out[4] = (GM_ADDR)scratch == workspace && GetSysWorkSpacePtr() != nullptr;
#endif
    } else if (TILING_KEY_IS(7)) {
        out[0] = sizeof(data), out[1] = data.mode, out[2] = out[3] = out[4] = 0;
    }
    GlobalTensor<int32_t> written;
    written.SetGlobalBuffer(out);
    DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(written);
}
