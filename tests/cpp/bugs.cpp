// One bug for each tiling key. The comment on a line names the case whose finding points there.
#include <cassert>
#include <vector>

using namespace AscendC;

__aicore__ inline void Store(GlobalTensor<float> to, LocalTensor<float> from)
{
    DataCopy(to, from, 64);  // race
}

__aicore__ int Descend(int depth) { return Descend(depth + 1) + 1; }  // recursion

__global__ __aicore__ void bugs(__gm__ float* x, __gm__ float* absent, int zero)
{
    GlobalTensor<float> gm;
    gm.SetGlobalBuffer(x);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> queue;
    pipe.InitBuffer(queue, 1, 256);
    LocalTensor<float> t = queue.AllocTensor<float>();  // leak
    auto raw = (__ubuf__ float*)t.GetPhyAddr();
    LocalTensor<float> unset;
    TBuf<> extra;

    switch (TILING_KEY_VAR) {
    case 0:
        Duplicate(t, 1.0f, 64);  // race
        Store(gm, t);
        break;
    case 1: return;
    case 2: if (GetBlockIdx()) SyncAll(); break;  // deadlock
    case 3: Duplicate(t, 1.0f, 64, 257, 1, 0); break;  // wraps
    case 4: pipe.InitBuffer(extra, 200 * 1024); break;  // capacity
    case 5: x[64 + zero] = 1; break;  // pointer overrun
    case 6: x[16 * GetBlockIdx()] = x[64]; break;  // pointer over-read
    case 7: x[GetBlockIdx()] = 1; break;  // shared line
    case 8: x[0] = raw[3]; break;  // never written
    case 9: raw[-1] = 0; break;  // below UB
    case 10: x[0] = *absent; break;  // null
    case 11: memset(absent, 1, 4096 + zero); break;  // null in libc
    case 12: x[0] = 100 / zero; break;  // division
    case 13: Descend(0); break;
    case 14: assert(zero > 0); break;  // assert
    case 15: Abs(unset, t, 64); break;  // unset tensor
    case 16: gm.SetGlobalBuffer(absent), gm.SetValue(0, 1); break;  // null tensor
    case 17: std::vector<int>().at(zero); break;  // exception
    case 18: throw zero;  // thrown
    case 19: LoadData3DParamsV2<half>().padList = {1, 2, 3, 4, 5}; break;  // long list
    case 100: for (;;) {}  // endless
    case 101: gm.SetValue(64, 1); break;  // mcore: ignore[out-of-bounds]
    }
    queue.FreeTensor(t);
}
