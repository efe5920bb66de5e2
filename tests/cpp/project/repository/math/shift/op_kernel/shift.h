#pragma once
#include "kernel_operator.h"
#include "shift_tiling_key.h"

// It has no synchronisation between its vector instructions.
template <class T>
__aicore__ inline void Shift(GM_ADDR x, GM_ADDR y, GM_ADDR tiling, int by, int bonus)
{
    using namespace AscendC;
    GET_TILING_DATA_WITH_STRUCT(ShiftTiling, data, tiling);
    GlobalTensor<T> in, out;
    in.SetGlobalBuffer((__gm__ T*)x), out.SetGlobalBuffer((__gm__ T*)y);
    LocalTensor<T> tile(TPosition::VECCALC, 0, 64);
    DataCopy(tile, in, data.work.size);
    PipeBarrier<PIPE_ALL>();
    Adds(tile, tile, T(by * data.work.unit), data.work.size);
    Adds(tile, tile, T(bonus), data.work.size);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, tile, data.work.size);
}
