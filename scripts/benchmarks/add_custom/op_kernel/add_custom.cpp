#include "add_custom_tiling.h"
#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void add_custom(
    GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(AddTiling);
    GET_TILING_DATA(t, tiling);
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    yGm.SetGlobalBuffer((__gm__ float*)y);
    zGm.SetGlobalBuffer((__gm__ float*)z);
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xs, ys;
    TQue<TPosition::VECOUT, 2> sums;
    const uint32_t n = t.columns;
    pipe.InitBuffer(xs, 2, n * sizeof(float));
    pipe.InitBuffer(ys, 2, n * sizeof(float));
    pipe.InitBuffer(sums, 2, n * sizeof(float));
    for (uint64_t row = GetBlockIdx(); row < t.rows; row += GetBlockNum()) {
        LocalTensor<float> a = xs.AllocTensor<float>(), b = ys.AllocTensor<float>();
        DataCopy(a, xGm[row * n], n);
        DataCopy(b, yGm[row * n], n);
        xs.EnQue(a);
        ys.EnQue(b);

        a = xs.DeQue<float>(), b = ys.DeQue<float>();
        LocalTensor<float> c = sums.AllocTensor<float>();
        Add(c, a, b, n);
        sums.EnQue(c);
        xs.FreeTensor(a);
        ys.FreeTensor(b);

        c = sums.DeQue<float>();
        DataCopy(zGm[row * n], c, n);
        sums.FreeTensor(c);
    }
}
