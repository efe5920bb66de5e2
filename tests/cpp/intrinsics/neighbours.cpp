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

template <class P> int64_t Distance(P from, P to) { return to - from; }
template <class T> T* Later(T* pointer, int bytes) { return (T*)(reinterpret_cast<uint64_t>(pointer) + bytes); }
template <int N> struct Box { static constexpr int size = N; int operator-(int n) const { return N - n; } };
struct Ends { __ubuf__ float *begin, *end; uint64_t bits : 40; };
using Address = uint64_t;

// The arrays start at bytes 0 and 256 of UB, and the tensors at 512 and 768.
#define GIVES(expected, ...) *y++ = (expected), *y++ = (__VA_ARGS__), *y++ = __LINE__
extern "C" __global__ __vector__ void addresses(__gm__ int64_t* y) {
    __ubuf__ float first[64], second[64];
    __cbuf__ float low[64], high[64];
    TPipe pipe;
    TBuf<> one, other;
    pipe.InitBuffer(one, 256), pipe.InitBuffer(other, 256);
    const LocalTensor<float> a = one.Get<float>(), b = other.Get<float>();
    GIVES(768, b.GetPhyAddr());
    GIVES(256, b.GetPhyAddr() - a.GetPhyAddr());
    GIVES(1, a[64].GetPhyAddr() == reinterpret_cast<uint64_t>(b.GetPhyAddr()));
    GIVES(65536 - 768, 65536 - b.GetPhyAddr());
    GIVES(0x300000200, a.GetPhyAddr() | b.GetPhyAddr() << 24);

    auto p = (__ubuf__ float*)a.GetPhyAddr();
    const Ends ends{p, reinterpret_cast<__ubuf__ float*>(b.GetPhyAddr()), 7};
    __ubuf__ float* const table[] = {first, second};
    GIVES(512, (uint64_t)p);
    GIVES(768 / 3, reinterpret_cast<int64_t>(ends.end) / 3);
    GIVES(260, uint64_t(second + 1));
    GIVES(256, (Address)table[1]);
    GIVES(776, (uintptr_t)&b(2));
    GIVES(256, (uint64_t)(__cbuf__ uint8_t*)high);
    GIVES(64, second - first);
    GIVES(64, high - low);
    GIVES(64, ends.end - ends.begin);
    GIVES(-127, Distance(p, &first[1]));
    GIVES(256, (__ubuf__ char*)p - (__ubuf__ char*)second);
    GIVES(64, &b(0) - &a(0));
    GIVES(1, first + 64 == second && second != first + 63);
    GIVES(1, p < first + 2 * 65 && p > second);
    GIVES(0, second + 65 <= p || first >= second - 63);
    int count = 0;
    for (auto each = first; each < second && count < 100; ++each) ++count;
    GIVES(64, count);

    // An integer leads anywhere.
    ((__ubuf__ float*)0)[64] = 5, *Later(p, 260) = 6, *(__ubuf__ float*)(a.GetPhyAddr() + 256) = 7;
    *(float*)b[2].GetPhyAddr() = 8;
    GIVES(8, b.GetValue(2));
    GIVES(567, 100 * second[0] + 10 * b.GetValue(1) + b.GetValue(0));

    // What only looks like the forms above.
    constexpr auto three = 3;
    Box<three> box;
    const auto begin = 2;
    uint64_t (*none)(int) = nullptr;
    GIVES(1, box - begin);
    GIVES(6, Box<three - begin>::size + Box<(three > begin)>::size + (uint64_t)-three + 7);
    GIVES(5, (uint64_t)ends.bits - static_cast<int>(begin) + (none != nullptr));
}
