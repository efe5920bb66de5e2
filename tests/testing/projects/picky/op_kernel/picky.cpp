#include "kernel_operator.h"

extern "C" __global__ __aicore__ void picky(GM_ADDR x, GM_ADDR moduli, GM_ADDR gates, GM_ADDR y,
                                            GM_ADDR workspace, GM_ADDR tiling)
{
    ENABLE_DETERMINISTIC();
    GET_TILING_DATA_WITH_STRUCT(int64_t, count, tiling);
    const int64_t modulus = *(__gm__ int64_t*)moduli;
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] % modulus;
}
