#include "kernel_operator.h"

extern "C" __global__ __aicore__ void positive(GM_ADDR x, GM_ADDR y, GM_ADDR shape, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(int64_t, count, tiling);
    uint64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
        const float value = ((__gm__ float*)x)[i];  // unwritten
        if (value > 0) ((__gm__ float*)y)[kept++] = value;
    }
    ((__gm__ uint64_t*)shape)[0] = 1;
    ((__gm__ uint64_t*)shape)[1] = kept;
}
