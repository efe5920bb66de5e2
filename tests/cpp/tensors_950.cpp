// The 950's calls on tensors. `which` chooses one, so that one build serves.
#include "kernel_operator.h"
using namespace AscendC;

constexpr int COUNT = 70;

__global__ __aicore__ void on_complex(GM_ADDR x, GM_ADDR y, int which)
{
    GlobalTensor<complex64> in, out;
    in.SetGlobalBuffer((__gm__ complex64*)x), out.SetGlobalBuffer((__gm__ complex64*)y);
    LocalTensor<complex64> a(TPosition::VECCALC, 0, 144), b = a[72], c(TPosition::VECCALC, 2048, 72);
    LocalTensor<complex32> halves(TPosition::VECCALC, 4096, 72);
    DataCopy(a, in, 144);
    PipeBarrier<PIPE_ALL>();
    Duplicate(c, 3, 72);
    const complex64 scalar(0.5f, -2.0f);
    if (which == 0) Duplicate(c, scalar, COUNT);
    if (which == 1) Add(c, a, b, COUNT);
    if (which == 2) Sub(c, a, b, COUNT);
    if (which == 3) Mul(c, a, b, COUNT);
    if (which == 4) Div(c, a, b, COUNT);
    if (which == 5) Muls(c, a, scalar, COUNT);
    if (which == 6) Subs(c, scalar, a, COUNT);
    if (which == 7) Abs(c.ReinterpretCast<float>(), a, 2 * COUNT);
    if (which == 8) {
        Cast(halves, a, RoundMode::CAST_RINT, COUNT);
        Adds(halves, halves, complex32(half(1), half(2)), COUNT);
        Cast(c, halves, RoundMode::CAST_NONE, COUNT);
    }
    if (which == 9) Max(c, a, b, COUNT);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, c, 72);
}
