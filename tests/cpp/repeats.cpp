// Kernels that are launched again and again. `how` adds something to a plain y = factor * x.
#include <cstdlib>

#include "acl/acl.h"
#include "kernel_operator.h"

using namespace AscendC;

constexpr int N = 256;
enum How { PLAIN, BY_TILING, BY_TENSOR, BY_POINTER, BY_UB_POINTER, STORES, PRINTS, BY_ORDER };

struct Tiling {
    float terms[32];
};

template <typename Factor>
__aicore__ inline void Scale(__gm__ float* x, __gm__ float* y, Factor factor)
{
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer(x + GetBlockIdx() * N);
    yGm.SetGlobalBuffer(y + GetBlockIdx() * N);
    LocalTensor<float> tile(TPosition::VECCALC, 0, N);
    DataCopy(tile, xGm, N);
    PipeBarrier<PIPE_ALL>();
    Muls(tile, tile, factor(tile), N);
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, tile, N);
}

__global__ __vector__ void scale(__gm__ float* x, __gm__ float* y, __gm__ Tiling* tiling, int how)
{
    Scale(x, y, [&](LocalTensor<float>& tile) -> float {
        auto raw = reinterpret_cast<__ubuf__ float*>(tile.GetPhyAddr());
        float sum = 0;
        switch (how) {
            case BY_TILING:
                for (int i = 0; i < 32; ++i) sum += tiling->terms[i];
                return sum;
            case BY_TENSOR: return tile.GetValue(0);
            case BY_POINTER: return x[0];
            case BY_UB_POINTER: return raw[0];
            case STORES: return raw[1] = 3;
            case PRINTS: return printf("here\n"), 2;
            case BY_ORDER: return x < y ? 2 : 3;
        }
        return 2;
    });
}

__global__ __vector__ void by_chance(__gm__ float* x, __gm__ float* y)
{
    Scale(x, y, [](LocalTensor<float>&) -> float { return rand() < 0 ? 3 : 2; });
}

int main()
{
    float *x, *y, values[N];
    aclrtMalloc((void**)&x, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&y, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    for (int launch = 0; launch < 6; ++launch) {
        for (int i = 0; i < N; ++i) values[i] = launch + i;
        aclrtMemcpy(x, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
        scale<<<1, nullptr, nullptr>>>(x, y, nullptr, launch < 5 ? PLAIN : BY_TENSOR);
        aclrtSynchronizeStream(nullptr);
        aclrtMemcpy(values, sizeof values, y, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST);
        if (values[7] != (launch < 5 ? 2 : 5) * (launch + 7)) return 1;
    }
}
