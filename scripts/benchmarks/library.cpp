// The C++ twins of the kernels in library.py.
#include "kernel_operator.h"
#include "lib/matmul_intf.h"

using namespace AscendC;

template <class T>
GlobalTensor<T> in_gm(GM_ADDR address) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer((T*)address), tensor;
}

__global__ __vector__ void sigmoid(int count, int calls) {
    LocalTensor<float> x(TPosition::VECCALC, 0, count), y(TPosition::VECCALC, 32 << 10, count);
    LocalTensor<uint8_t> temp(TPosition::VECCALC, 64 << 10, 32 << 10);
    Duplicate(x, 0.5f, count);
    for (int call = 0; call < calls; ++call) Sigmoid(y, x, temp, count);
}

__global__ void product(GM_ADDR a, GM_ADDR b, GM_ADDR c, __kfc_workspace__ GM_ADDR workspace,
                        TCubeTiling tiling, int calls) {
    using Half = MatmulType<TPosition::GM, CubeFormat::ND, half>;
    TPipe pipe;
    Matmul<Half, Half, MatmulType<TPosition::GM, CubeFormat::ND, float>> mm;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &tiling);
    for (int call = 0; call < calls && !GetBlockIdx(); ++call) {
        mm.SetTensorA(in_gm<half>(a));
        mm.SetTensorB(in_gm<half>(b));
        mm.IterateAll(in_gm<float>(c));
    }
}
