// The toolkit's small names and forms of syntax. `which` chooses a case, so that one build serves.
#include "kernel_operator.h"
#include "ascendc/host_api/tiling/template_argument.h"
#include "kernel_tensor_impl.h"
#include "lib/matmul_intf.h"
#include "op_kernel/math_util.h"
#include "tiling/tiling_api.h"
using namespace matmul;

struct Holder { SoftMaxTiling softmax; };
static_assert(TOTAL_VEC_LOCAL_SIZE == 184 * 1024 && GetDataBlockSizeInBytes() == ONE_BLK_SIZE);
static_assert(!FalseType::value && Std::IsSame<TypeFromId<1>::type, half>::value);
static_assert(IsSameType<float8_e4m3_t, fp8_e4m3fn_t>::value);
constexpr TQueConfig HINTS{.bufferNumber = 2};
constexpr SoftmaxConfig THREE_COLUMNS{false, 1, 3};

using Floats = const LocalTensor<float>&;
template <void (*unary)(Floats, Floats, uint32_t), void (*binary)(Floats, Floats, Floats, const int32_t&)>
__forceinline__ [aicore] void Apply(Floats y, Floats x)
{
    unary(y, x, 64);
    binary(y, y, x, 64);
}

template <class T>
void LoadPatches(const LocalTensor<T>& to, const LocalTensor<T>& from)
{
    static constexpr IsResetLoad3dConfig LOCAL{true, true};
    if (false) LoadData<T, LOCAL>(to, from, LoadData3DParamsV2<T>());
}

__global__ __aicore__ void names(GM_ADDR x, GM_ADDR y, int which)
{
    TPipe pipe;
    TQue<TPosition::VECIN, 1, &HINTS> queue;
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float*)x), out.SetGlobalBuffer((__gm__ float*)y);
    pipe.InitBuffer(queue, Std::make_tuple(4096u, 256u), Std::make_tuple(1024, 512));
    LocalTensor<float> a = queue.AllocTensor<float>(), b(TPosition::VECCALC, 8192, 64);
    DataCopyPadExtParams pad{false, 0, 0, 0.0f};
    DataCopyPad(a, in, {1, 256, 0, 0, 0}, pad);
    queue.EnQue(a), queue.DeQue();
    LoadPatches(a, b);
    Duplicate(b, 2.0f, 64);
    PRELOAD(2);
    if (likely(which == 0)) {
        b = a * b;
        b = b - a;
        b = b + a;
        b = b / a;
    } else if (which == 1) {
        LocalTensor<uint8_t> bits(TPosition::VECCALC, 512, 32);
        bits = a > b;
        Select(b, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 64);
    } else if (which == 2) {
        Apply<Tanh<float>, Mul>(b, a);
    } else if (which == 3) {
        AscendCUtils::SetMask<float>(5);
        Adds<float, false>(b, a, 100.0f, MASK_PLACEHOLDER, 1, {});
        AscendCUtils::ResetMask();
    } else if (which == 4) {
        SoftMax<float, false, false, THREE_COLUMNS>(b, a, Holder().softmax, {1, 8, 1, 8});
    } else if (which == 5) {
        const float values[] = {sqrt(6.25f), abs(-1.5f), Cast(Cast(1.0f + 0x1p-9f)), float(uint32_t(a.GetPhyAddr())),
                                float(Ops::Base::CeilAlign(33, 32)), float(GetCtrlSpr<48, 48>())};
        for (int i = 0; i < 6; ++i) b.SetValue(i, values[i]);
    } else if (which == 6) {
        b = b | a;
    } else if (which == 7) {
        PipeBarrier<PIPE_ALL>();
        DataCopyPadGm2UBImpl((__ubuf__ float*)b.GetPhyAddr(), (__gm__ float*)x + 1,
                             DataCopyExtParams{1, 32, 0, 0, 0}, pad);
        static_assert(std::is_same_v<decltype(MrgSortSrcList(a, a, b, b)), MrgSortSrcList<float>>);
    } else if (which == 8) {
        TBuf<> buffer;
        pipe.InitBuffer(buffer, 96);
        buffer.Get<float>().SetValue(0, 7);
        LocalTensor<float> again;
        again.SetAddr(buffer.GetBufferAddr(buffer.Get<float>().GetBufferHandle()));
        PipeBarrier<PIPE_ALL>();
        b.SetValue(0, again.GetValue(0)), b.SetValue(1, again.GetSize());
    } else {
        AscendCUtils::SetOverflow(0);
        Adds(b, b, 1.0f, 64);
    }
    queue.FreeTensor(a);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, b, 64);
}
