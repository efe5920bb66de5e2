#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void non_zero(GM_ADDR x, GM_ADDR positions, GM_ADDR sum,
                                               GM_ADDR shapes, GM_ADDR workspace, GM_ADDR tiling)
{
    uint64_t found = 0;
    for (int64_t i = 0; i < *(__gm__ int64_t*)tiling; ++i) {
        if (const int32_t value = ((__gm__ int32_t*)x)[i]) {
            ((__gm__ DTYPE_POSITIONS*)positions)[found++] = i;
            *(__gm__ float*)sum += value;
        }
    }
    ((__gm__ uint64_t*)shapes)[0] = 0x80000001, ((__gm__ uint64_t*)shapes)[1] = found;
    GlobalTensor<uint8_t> written;
    written.SetGlobalBuffer(sum);
    DataCacheCleanAndInvalid<uint8_t, CacheLine::ENTIRE_DATA_CACHE>(written);
}
