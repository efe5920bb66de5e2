#include "kernel_operator.h"

using namespace AscendC;

// Each block normalises its own rows, and computes in float32.
template <typename T, bool wholeRows>
class RmsNormKernel {
public:
    __aicore__ inline RmsNormKernel(TPipe& pipe, const RmsNormCustomTilingData& tiling)
        : tiling(tiling)
    {
        const uint32_t tile = tiling.tileColumns;
        pipe.InitBuffer(xQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(gammaQueue, 1, tile * sizeof(T));
        pipe.InitBuffer(yQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(rstdQueue, 2, ONE_BLK_SIZE);
        pipe.InitBuffer(floats, 3 * tile * sizeof(float));
        values = floats.Get<float>();
        weights = values[tile];
        squares = values[2 * tile];
    }

    __aicore__ inline void Run(GM_ADDR x, GM_ADDR gamma, GM_ADDR y, GM_ADDR rstd)
    {
        xGm.SetGlobalBuffer((__gm__ T*)x);
        gammaGm.SetGlobalBuffer((__gm__ T*)gamma);
        yGm.SetGlobalBuffer((__gm__ T*)y);
        rstdGm.SetGlobalBuffer((__gm__ float*)rstd);
        if constexpr (wholeRows) {
            Load(weights, gammaQueue, gammaGm, tiling.columns);
        }
        const uint64_t block = GetBlockIdx(), longBlocks = tiling.split.longBlocks;
        const uint64_t first = block * tiling.split.rowsPerBlock + min(block, longBlocks);
        const uint64_t rows = tiling.split.rowsPerBlock + (block < longBlocks);
        for (uint64_t row = first; row < first + rows; ++row) {
            const float factor = 1 / sqrt(SumOfSquares(row) / tiling.columns + tiling.epsilon);
            Scale(row, factor);
            StoreRstd(row, factor);
        }
    }

private:
    __aicore__ inline uint32_t Count(uint64_t column) const
    {
        return min(uint64_t(tiling.tileColumns), tiling.columns - column);
    }

    template <typename Queue>
    __aicore__ inline void Load(LocalTensor<float>& to, Queue& queue, const GlobalTensor<T>& from,
                                uint32_t count)
    {
        LocalTensor<T> tile = queue.template AllocTensor<T>();
        DataCopyPad(tile, from, DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0},
                    DataCopyPadExtParams<T>{});
        queue.EnQue(tile);
        tile = queue.template DeQue<T>();
#if ORIG_DTYPE_X == DT_FLOAT
        Adds(to, tile, 0.0f, count);
#else
        Cast(to, tile, RoundMode::CAST_NONE, count);
#endif
        queue.FreeTensor(tile);
    }

    __aicore__ inline float SumOfSquares(uint64_t row)
    {
        float sum = 0;
        for (uint64_t column = 0; column < tiling.columns; column += tiling.tileColumns) {
            const uint32_t count = Count(column);
            Load(values, xQueue, xGm[row * tiling.columns + column], count);
            Mul(squares, values, values, count);
            ReduceSum(squares, squares, squares, count);
            sum += squares.GetValue(0);
        }
        return sum;
    }

    __aicore__ inline void Scale(uint64_t row, float factor)
    {
        for (uint64_t column = 0; column < tiling.columns; column += tiling.tileColumns) {
            const uint32_t count = Count(column);
            const uint64_t offset = row * tiling.columns + column;
            if constexpr (!wholeRows) {
                Load(values, xQueue, xGm[offset], count);
                Load(weights, gammaQueue, gammaGm[column], count);
            }
            LocalTensor<T> tile = yQueue.AllocTensor<T>();
            Muls(values, values, factor, count);
#if ORIG_DTYPE_X == DT_FLOAT
            Mul(tile, values, weights, count);
#else
            Mul(values, values, weights, count);
            Cast(tile, values, RoundMode::CAST_RINT, count);
#endif
            yQueue.EnQue(tile);
            tile = yQueue.DeQue<T>();
            DataCopyPad(yGm[offset], tile,
                        DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0});
            yQueue.FreeTensor(tile);
        }
    }

    __aicore__ inline void StoreRstd(uint64_t row, float factor)
    {
        LocalTensor<float> one = rstdQueue.AllocTensor<float>();
        Duplicate(one, factor, 1);
        rstdQueue.EnQue(one);
        one = rstdQueue.DeQue<float>();
        DataCopyPad(rstdGm[row], one, DataCopyExtParams{1, sizeof(float), 0, 0, 0});
        rstdQueue.FreeTensor(one);
    }

    const RmsNormCustomTilingData& tiling;
    TQue<TPosition::VECIN, 1> xQueue, gammaQueue;
    TQue<TPosition::VECOUT, 1> yQueue, rstdQueue;
    TBuf<TPosition::VECCALC> floats;
    LocalTensor<float> values, weights, squares;
    GlobalTensor<T> xGm, gammaGm, yGm;
    GlobalTensor<float> rstdGm;
};

extern "C" __global__ __aicore__ void rms_norm_custom(
    GM_ADDR x, GM_ADDR gamma, GM_ADDR y, GM_ADDR rstd, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    if (TILING_KEY_IS(1)) {
        RmsNormKernel<DTYPE_X, true>(pipe, tilingData).Run(x, gamma, y, rstd);
    } else if (TILING_KEY_IS(2)) {
        RmsNormKernel<DTYPE_X, false>(pipe, tilingData).Run(x, gamma, y, rstd);
    }
}
