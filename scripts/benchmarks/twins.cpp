// The kernel `add` of on_mcore.py, call for call, and a program.
#include "acl/acl.h"
#include "kernel_operator.h"

using namespace AscendC;

__aicore__ inline GlobalTensor<float> Tensor(__gm__ float* address)
{
    GlobalTensor<float> result;
    result.SetGlobalBuffer(address);
    return result;
}

__global__ __vector__ void add(__gm__ float* x, __gm__ float* y, __gm__ float* z, int size, int n)
{
    GlobalTensor<float> xGm = Tensor(x), yGm = Tensor(y), zGm = Tensor(z);
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xs, ys;
    TQue<TPosition::VECOUT, 2> sums;
    pipe.InitBuffer(xs, 2, n * sizeof(float));
    pipe.InitBuffer(ys, 2, n * sizeof(float));
    pipe.InitBuffer(sums, 2, n * sizeof(float));
    const int share = DivCeil(size / n, GetBlockNum()) * n, first = GetBlockIdx() * share;
    for (int at = first; at < min(first + share, size); at += n) {
        LocalTensor<float> a = xs.AllocTensor<float>(), b = ys.AllocTensor<float>();
        DataCopy(a, xGm[at], n);
        DataCopy(b, yGm[at], n);
        xs.EnQue(a);
        ys.EnQue(b);

        a = xs.DeQue<float>(), b = ys.DeQue<float>();
        LocalTensor<float> c = sums.AllocTensor<float>();
        Add(c, a, b, n);
        sums.EnQue(c);
        xs.FreeTensor(a);
        ys.FreeTensor(b);

        c = sums.DeQue<float>();
        DataCopy(zGm[at], c, n);
        sums.FreeTensor(c);
    }
}

int main(int argc, char** argv)
{
    const int launches = argc > 1 ? atoi(argv[1]) : 1;
    constexpr int CORES = 8, TILE = 256, SIZE = 8 * CORES * TILE;
    float *x, *z, result = 1.5f;
    aclrtMalloc((void**)&x, SIZE * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&z, SIZE * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemset(x, SIZE * sizeof(float), 0, SIZE * sizeof(float));
    aclrtMemcpy(x + SIZE - 1, sizeof result, &result, sizeof result, ACL_MEMCPY_HOST_TO_DEVICE);
    for (int i = 0; i < launches; ++i) add<<<CORES, nullptr, nullptr>>>(x, x, z, SIZE, TILE);
    aclrtSynchronizeStream(nullptr);
    aclrtMemcpy(&result, sizeof result, z + SIZE - 1, sizeof result, ACL_MEMCPY_DEVICE_TO_HOST);
    return result != 3;
}
