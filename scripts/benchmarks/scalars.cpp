// Kernels that work one element at a time, written as generated and shipped ones are: the sizes are
// members of a class, and the loop is two or three calls deep. scalars.py has their references.
#include "kernel_operator.h"

using namespace AscendC;

constexpr int WIDTH = 1024, TILE = 1024, BINS = 256;

template <class T>
class Loops {
public:
    __aicore__ Loops(GM_ADDR x, GM_ADDR index, GM_ADDR y, int64_t size) : size(size)
    {
        xGm.SetGlobalBuffer((__gm__ T*)x, size);
        yGm.SetGlobalBuffer((__gm__ T*)y, size);
        indexGm.SetGlobalBuffer((__gm__ int32_t*)index, size);
        share = size / GetBlockNum();
        first = GetBlockIdx() * share;
        end = first + share;
        pipe.InitBuffer(in, 2, TILE * sizeof(T));
        pipe.InitBuffer(out, 2, TILE * sizeof(T));
        pipe.InitBuffer(counts, BINS * sizeof(T));
    }

    __aicore__ void Copy()
    {
        for (int64_t i = first; i < end; ++i) yGm.SetValue(i, xGm.GetValue(i));
    }
    __aicore__ void Pointers()
    {
        __gm__ T *from = xGm.GetPhyAddr(), *to = yGm.GetPhyAddr();
        for (int64_t i = first; i < end; ++i) to[i] = from[i];
    }
    __aicore__ void Brackets()
    {
        for (int64_t i = first; i < end; ++i) yGm(i) = xGm(i);
    }
    __aicore__ void Slices()
    {
        for (int64_t i = first; i < end; ++i) yGm[i].SetValue(0, xGm[i].GetValue(0));
    }
    __aicore__ void Scale()
    {
        for (int64_t i = first; i < end; ++i) yGm.SetValue(i, T(ToFloat(xGm.GetValue(i)) * 2.0f));
    }
    __aicore__ void Round()
    {
        for (int64_t i = 0; i < share; ++i) {
            const int64_t at = GetBlockIdx() * (xGm.GetSize() / GetBlockNum()) + i;
            yGm.SetValue(at, ScalarCast<float, int32_t, RoundMode::CAST_FLOOR>(xGm.GetValue(at)));
        }
    }
    __aicore__ void Strided()
    {
        T sum = 0;
        for (int64_t i = first; i < end; i += 4) sum += xGm.GetValue(i);
        yGm.SetValue(first, sum);
    }
    __aicore__ void InterleavedLoads()
    {
        const int64_t cores = GetBlockNum();
        T sum = 0;
        for (int64_t i = GetBlockIdx(); i < size; i += cores) sum += xGm.GetValue(i);
        yGm.SetValue(first, sum);
    }
    __aicore__ void InterleavedStores()
    {
        for (int64_t i = GetBlockIdx(); i < size; i += GetBlockNum()) yGm.SetValue(i, xGm.GetValue(i));
    }
    __aicore__ void Gather()
    {
        for (int64_t i = first; i < end; ++i) yGm.SetValue(i, xGm.GetValue(indexGm.GetValue(i)));
    }
    __aicore__ void Scatter()
    {
        for (int64_t i = first; i < end; ++i) yGm.SetValue(indexGm.GetValue(i), xGm.GetValue(i));
    }
    __aicore__ void Histogram()
    {
        Duplicate(counts.Get<T>(), T(0), BINS);
        for (int64_t i = first; i < end; ++i) Count(indexGm.GetValue(i) % BINS);
        DataCopy(yGm[first], counts.Get<T>(), BINS);
    }
    // The maximum of each 2 x 2 window of rows that are WIDTH long.
    __aicore__ void Pool()
    {
        for (int64_t row = first / WIDTH / 2; row < end / WIDTH / 2; ++row) {
            for (int64_t column = 0; column < width / 2; ++column) {
                yGm.SetValue(row * (width / 2) + column, Window(2 * row, 2 * column));
            }
        }
    }
    // Each tile is reversed in UB.
    __aicore__ void Tiles()
    {
        for (int64_t at = first; at < end; at += TILE) {
            LocalTensor<T> a = in.AllocTensor<T>();
            DataCopy(a, xGm[at], TILE);
            in.EnQue(a);
            Reverse();
            LocalTensor<T> b = out.DeQue<T>();
            DataCopy(yGm[at], b, TILE);
            out.FreeTensor(b);
        }
    }
    // One load between every two vector instructions.
    __aicore__ void Lone()
    {
        LocalTensor<T> a = in.AllocTensor<T>(), b = out.AllocTensor<T>();
        DataCopy(a, xGm[first], TILE);
        in.EnQue(a);
        a = in.DeQue<T>();
        for (int64_t i = 0; i < share; i += 64) Duplicate(b, a.GetValue(i % TILE), 64);
        out.EnQue(b);
        DataCopy(yGm[first], out.DeQue<T>(), 64);
        in.FreeTensor(a);
        out.FreeTensor(b);
    }

private:
    __aicore__ void Count(int32_t bin)
    {
        LocalTensor<T> bins = counts.Get<T>();
        bins.SetValue(bin, bins.GetValue(bin) + 1);
    }
    __aicore__ T Window(int64_t row, int64_t column)
    {
        T most = -1e30f;
        for (int i = 0; i < window; ++i) {
            for (int j = 0; j < window; ++j) {
                const T value = xGm.GetValue((row + i) * width + column + j);
                if (value > most) most = value;
            }
        }
        return most;
    }
    __aicore__ void Reverse()
    {
        LocalTensor<T> a = in.DeQue<T>(), b = out.AllocTensor<T>();
        for (int i = 0; i < TILE; ++i) b.SetValue(i, a.GetValue(TILE - 1 - i));
        out.EnQue(b);
        in.FreeTensor(a);
    }

    TPipe pipe;
    TQue<TPosition::VECIN, 2> in;
    TQue<TPosition::VECOUT, 2> out;
    TBuf<> counts;
    GlobalTensor<T> xGm, yGm;
    GlobalTensor<int32_t> indexGm;
    int64_t size, share, first, end, width = WIDTH;
    int window = 2;
};

__global__ __vector__ void loops(GM_ADDR x, GM_ADDR index, GM_ADDR y, int64_t size, int which)
{
    using Floats = Loops<float>;
    static constexpr void (Floats::*ALL[])() = {
        &Floats::Copy,    &Floats::Pointers,         &Floats::Brackets,          &Floats::Slices,
        &Floats::Round,   &Floats::Strided,          &Floats::InterleavedLoads,  &Floats::InterleavedStores,
        &Floats::Gather,  &Floats::Scatter,          &Floats::Histogram,         &Floats::Pool,
        &Floats::Tiles,   &Floats::Lone};
    if (which == -1) Loops<half>(x, index, y, size).Scale();
    else if (which == -2) Loops<bfloat16_t>(x, index, y, size).Scale();
    else (Floats(x, index, y, size).*ALL[which])();
}
