#include "kernel_operator.h"

using namespace AscendC;

enum Fault { NONE, RACE, HANG, SLOW, CLOBBER };
constexpr uint64_t TILE = 4096;

extern "C" __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(t, tiling);
    GlobalTensor<DTYPE_X> xGm, biasGm, yGm;
    xGm.SetGlobalBuffer((__gm__ DTYPE_X*)x);
    biasGm.SetGlobalBuffer((__gm__ DTYPE_X*)bias);
    yGm.SetGlobalBuffer((__gm__ DTYPE_X*)y);
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 2 * TILE * sizeof(DTYPE_X));
    LocalTensor<DTYPE_X> tile = buffer.Get<DTYPE_X>(), added = tile[TILE];
    for (volatile bool stays = t.fault == HANG || (t.fault == SLOW && t.total > 5000); stays;) {
    }
    const uint64_t end = min(t.total, (GetBlockIdx() + 1) * t.perBlock);
    for (uint64_t at = GetBlockIdx() * t.perBlock; at < end; at += TILE) {
        const uint32_t count = min(TILE, end - at);
        const DataCopyExtParams whole{1, uint32_t(count * sizeof(DTYPE_X)), 0, 0, 0};
        DataCopyPad(tile, xGm[at], whole, DataCopyPadExtParams<DTYPE_X>{});
        if (bias) DataCopyPad(added, biasGm[at], whole, DataCopyPadExtParams<DTYPE_X>{});
        PipeBarrier<PIPE_ALL>();
        Muls(tile, tile, DTYPE_X(t.factor), count);  // line: muls
        if (bias) Add(tile, tile, added, count);
        if (t.fault != RACE) PipeBarrier<PIPE_ALL>();
        DataCopyPad(yGm[at], tile, whole);  // line: store
        if (t.fault == CLOBBER) DataCopyPad(xGm[at], tile, whole);
        PipeBarrier<PIPE_ALL>();
    }
}
