#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"
using namespace AscendC;

struct Seen { int64_t values[14]; };

extern "C" __global__ __aicore__ void echo(GM_ADDR xs, GM_ADDR bias, GM_ADDR axes, GM_ADDR count,
                                           GM_ADDR ys, GM_ADDR seen, GM_ADDR countRef,
                                           GM_ADDR workspace, GM_ADDR tiling)
{
    static_assert(sizeof(DTYPE_COUNT_REF) == 8 && FORMAT_YS == FORMAT_XS);
    GET_TILING_DATA(data, tiling);
    REGISTER_TILING_DEFAULT(Seen);
    for (int i = 0; i < 14; ++i) ((__gm__ int64_t*)seen)[i] = data.values[i];
    *(__gm__ int64_t*)countRef = *(__gm__ int64_t*)count + 1;

    ListTensorDesc from(xs), to(ys);
    for (uint32_t n = 0; n < from.GetSize(); ++n) {
        uint64_t shape[1];
        TensorDesc<DTYPE_XS> x;
        x.SetShapeAddr(shape);
        from.GetDesc(x, n);
        for (uint64_t i = 0; i < shape[0]; ++i)
            to.GetDataPtr<DTYPE_YS>(n)[i] = x.GetDataPtr()[i] + (bias ? *(__gm__ DTYPE_BIAS*)bias : 0);
    }
    GlobalTensor<uint8_t> written;
    written.SetGlobalBuffer(seen);
    DataCacheCleanAndInvalid<uint8_t, CacheLine::ENTIRE_DATA_CACHE>(written);
}
