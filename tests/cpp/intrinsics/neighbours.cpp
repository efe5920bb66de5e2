// Pointers that may run from one buffer into its neighbour. With `at` of 0 each stays in its own.
#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __vector__ void in_ub(__gm__ float* y, int way, int at) {
    __ubuf__ float first[64], second[64];
    TPipe pipe;
    TBuf<> lower, upper;
    pipe.InitBuffer(lower, 256), pipe.InitBuffer(upper, 256);
    const LocalTensor<float> low = lower.Get<float>(), high = upper.Get<float>();
    __ubuf__ float* const starts[] = {first, second, (__ubuf__ float*)low.GetPhyAddr(), (__ubuf__ float*)high.GetPhyAddr()};
    __ubuf__ float* const start = starts[way % 4];
    if (way / 4 == 0) vector_dup(start + at, 1, 1, 1, 1, 8, 0);
    if (way / 4 == 1) for (int i = 0; i < 64; ++i) start[i + at * (i == 63)] = 1;
    if (way / 4 == 2) DataCopyGM2UBImpl(start + at, y, DataCopyParams{1, 8, 0, 0});
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm(y, start, 0, 1, 8, 0, 0);
}

extern "C" __global__ __cube__ void in_l1(__gm__ float* y, int at) {
    __cbuf__ float first[64], second[64];
    copy_gm_to_cbuf(first + at, y, 0, 1, 8, 0, 0, PAD_NONE);
}

// What a kernel may work out from the addresses of two buffers, and a bare address that spans both.
extern "C" __global__ __vector__ void distances(__gm__ float* y) {
    __ubuf__ float first[64], second[64];
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, 256);
    const LocalTensor<float> tensor = buffer.Get<float>();
    const uint64_t third = tensor.GetPhyAddr();
    y[0] = int32_t(second - first), y[1] = uint16_t((third - uint64_t(second)) / 32);
    y[2] = first < second && uint64_t(second) < third, y[3] = tensor[8].GetPhyAddr() == third + 32;
    ((__ubuf__ float*)0)[64] = 5, y[4] = second[0], y[5] = *(first + (second - first));
}
