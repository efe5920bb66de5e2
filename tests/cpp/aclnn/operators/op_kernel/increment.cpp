#include "kernel_operator.h"

extern "C" __global__ __aicore__ void increment(GM_ADDR x, GM_ADDR same, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(int64_t, count, tiling);
    auto one = (__gm__ float*)workspace;
    *one = 1;  // short workspace
    for (int64_t i = 0; i < count; ++i) {
        ((__gm__ float*)same)[i] = i < 12 ? ((__gm__ float*)x)[i] + *one : 0;  // padding, neighbour
    }
}
