// z = x + y in double-buffered tiles: the usual shape of an Ascend C operator.
#include "kernel_operator.h"

using namespace AscendC;

struct AddTiling {
    uint32_t tiles;
    uint16_t tileLength;
};

template <typename T, int32_t BUFFERS>
__global__ __aicore__ void add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(AddTiling);
    GET_TILING_DATA(plan, tiling);
    GlobalTensor<T> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((__gm__ T*)x);
    yGm.SetGlobalBuffer((__gm__ T*)y);
    zGm.SetGlobalBuffer((__gm__ T*)z);

    TPipe pipe;
    TQue<TPosition::VECIN, BUFFERS> xQueue, yQueue;
    TQue<TPosition::VECOUT, BUFFERS> zQueue;
    const uint32_t length = plan.tileLength;
    pipe.InitBuffer(xQueue, BUFFERS, length * sizeof(T));
    pipe.InitBuffer(yQueue, BUFFERS, length * sizeof(T));
    pipe.InitBuffer(zQueue, BUFFERS, length * sizeof(T));

    for (int64_t tile = GetBlockIdx(), step = GetBlockNum(); tile < plan.tiles; tile += step) {
        LocalTensor<T> a = xQueue.template AllocTensor<T>(), b = yQueue.template AllocTensor<T>();
        DataCopy(a, xGm[tile * length], length);
        DataCopy(b, yGm[tile * length], length);
        xQueue.EnQue(a);
        yQueue.EnQue(b);

        a = xQueue.template DeQue<T>();
        b = yQueue.template DeQue<T>();
        LocalTensor<T> sum = zQueue.template AllocTensor<T>();
        Add(sum, a, b, length);
        zQueue.EnQue(sum);
        xQueue.FreeTensor(a);
        yQueue.FreeTensor(b);

        sum = zQueue.template DeQue<T>();
        DataCopy(zGm[tile * length], sum, length);
        zQueue.FreeTensor(sum);
    }
}
