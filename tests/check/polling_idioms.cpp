// The C++ half of test_polling_idioms.py. The cases are in the order of its IN_CPP.
#include "kernel_operator.h"
using namespace AscendC;
using Flags = GlobalTensor<int32_t>;

__aicore__ void Forget(Flags flags)
{
    DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(flags);
}

__aicore__ int Both(Flags flags, __gm__ int32_t* raw)
{
    Forget(flags);
    return raw[0] + raw[8];
}

__aicore__ void Wait(Flags flags, __gm__ int32_t* raw, int idiom)
{
    volatile __gm__ int32_t* live = raw;
    LocalTensor<int32_t> status(TPosition::VECCALC, 64, 16);
    int sum = 0;
    switch (idiom) {
    case 0:
        while (flags.GetValue(0) + flags.GetValue(8) < 2) Forget(flags);
        break;
    case 1:
        for (int i = 0; i < 8; i++) {
            if (i >= 2) break;
            Forget(flags);
            sum += flags.GetValue(i * 8);
        }
        break;
    case 2:
        while (live[0] + live[8] < 2) Forget(flags);
        break;
    case 3:
        while (sum++ < 500 + 0 * (live[0] + live[8])) Forget(flags);
        break;
    case 4:
        while (live[0] + live[8] < 2) {}
        break;
    case 5:
        while (Both(flags, raw) < 2) {}
        break;
    case 6:
        while (Both(flags, raw) < 0) {}
        break;
    case 7:
        do {
            sum = ReadGmByPassDCache<int32_t>(raw) + ReadGmByPassDCache<int32_t>(raw + 8);
        } while (sum < 2);
        break;
    case 8:
        do {
            sum = ReadGmByPassDCache<int32_t>(raw) + ReadGmByPassDCache<int32_t>(raw + 8);
        } while (sum > 2);
        break;
    case 9:
    case 10:
        for (;;) {
            DataCopy(status, flags, 16);
            if (status.GetValue(0) && (idiom == 10 || status.GetValue(8))) break;
        }
        break;
    case 11:
    again:
        if (Both(flags, raw) < 2) goto again;
        break;
    case 12:
        for (int tries = 0; tries < 10 && Both(flags, raw) < 2; tries++) {}
        break;
    case 13:
        for (int tries = 0; Both(flags, raw) < 3 && tries < 10; tries++) {}
        break;
    }
}

extern "C" __global__ __aicore__ void meet(GM_ADDR x, int idiom)
{
    Flags flags;
    flags.SetGlobalBuffer((__gm__ int32_t*)x);
    LocalTensor<int32_t> tile(TPosition::VECCALC, 0, 16);
    int me = GetBlockIdx();
    if (me < 2) {
        Duplicate(tile, 1, 8);
        PipeBarrier<PIPE_ALL>();
        DataCopy(flags[16 + me * 8], tile, 8);
        PipeBarrier<PIPE_ALL>();
        DataCopy(flags[me * 8], tile, 8);
    } else {
        Wait(flags, (__gm__ int32_t*)x, idiom);
        DataCopy(tile, flags[16], 16);
        PipeBarrier<PIPE_ALL>();
        DataCopy(flags[32], tile, 16);
    }
}
