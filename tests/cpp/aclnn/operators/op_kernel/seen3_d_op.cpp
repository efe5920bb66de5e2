#include "kernel_operator.h"

struct SeenTiling { float seen[10]; };

extern "C" __global__ __aicore__ void seen3_d_op(GM_ADDR xs, GM_ADDR raw, GM_ADDR alpha, GM_ADDR weights,
                                                 GM_ADDR axes, GM_ADDR seen, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(SeenTiling);
    GET_TILING_DATA(plan, tiling);
    auto out = (__gm__ float*)seen;
    for (float each : plan.seen) *out++ = each;
    *out++ = AscendC::ListTensorDesc(xs).GetDataPtr<float>(1)[1];
    *out++ = raw ? ((__gm__ float*)raw)[int(plan.seen[2])] : -1;
    *out++ = *(__gm__ float*)alpha;
    *out++ = ((__gm__ int32_t*)weights)[1];
    *out++ = *(__gm__ int64_t*)axes;
}
