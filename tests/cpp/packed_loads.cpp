// A convolution's two loads, with the names that the 950's convolutions use.
#include "kernel_operator.h"
using namespace AscendC;

static_assert(ASC_DEVKIT_VERSION_NUM >= 90000000 && int(ReluMode::VECTOR_RELU) == 3);
static_assert(!kDefaultMultiCopyConfig.isNearestValueMode);

// `x` is 4 by 8 by 16, and `w` is [tap][16][16]. The filter is 1 by 2, with strides of 2 by 3.
__global__ __cube__ void convolve(__gm__ half* x, __gm__ half* w, __gm__ float* y, bool by_words)
{
    GlobalTensor<half> image, weights;
    GlobalTensor<float> out;
    image.SetGlobalBuffer(x), weights.SetGlobalBuffer(w), out.SetGlobalBuffer(y);
    LocalTensor<half> a1(TPosition::A1, 0, 512), b1(TPosition::B1, 1024, 512);
    LocalTensor<half> a2(TPosition::A2, 0, 512), b2(TPosition::B2, 0, 512);
    LocalTensor<float> c(TPosition::CO1, 0, 256);
    DataCopy(a1, image, 512), DataCopy(b1, weights, 512), PipeBarrier<PIPE_ALL>();

    const uint8_t pads[] = {1, 0, 0, 255};
    Load3DSetFMatrixCal(4, 8, pads), Load3DSetPaddingCal(half(2));
    SetLoadDataRepeatWithStride({0, 1, 0, 1});
    Load3DBitModeParam window(LoadData3DParamsV2<half>(pads, 4, 8, 16, 32, 6, 0, 0, 3, 2, 2, 1, 1, 1, false, false, 0));
    Load2DBitModeParam fractals(LoadData2DParamsV2(0, 0, 1, 2, 1, 1, false, 0));
    if (by_words) {
        window = {}, fractals = {};
        window.SetConfig0(32 | 6 << 16);
        window.SetConfig1(3 | 2 << 6 | 2 << 12 | 1 << 20 | 1 << 28 | 1ul << 36 | 16ul << 48);
        fractals.SetConfig0(1ul << 32 | 7ul << 40), fractals.SetKStep(2), fractals.SetConfig1(1 | 1 << 16);
    }
    LoadData<TPosition::A2, TPosition::A1, half>(a2, a1, window);
    LoadData<TPosition::B2, TPosition::B1, half>(b2, b1, fractals);
    PipeBarrier<PIPE_ALL>(), Mmad(c, a2, b2, MmadParams(6, 16, 32, 0, false, true)), PipeBarrier<PIPE_ALL>();
    FixpipeParamsC310<CO2Layout::ROW_MAJOR> rows(16, 6, 16, 16);
    rows.params.ndNum = 1;
    Fixpipe<float, float, CFG_ROW_MAJOR>(out, c, rows);
}
