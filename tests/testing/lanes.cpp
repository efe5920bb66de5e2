// Vector functions in which a NaN or an infinity arises, or only seems to.
using namespace AscendC;
using namespace AscendC::Reg;

constexpr CastTrait EVEN{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};

// `x` has 128 elements, and 64 more that nothing has written. Only the first 64 of `y` go to GM.
__simd_vf__ void Compute(__ubuf__ float* y, __ubuf__ float* x, int which)
{
    RegTensor<float> a, b, c, blank;
    RegTensor<half> narrow;
    MaskReg all = CreateMask<float>(), first = CreateMask<float, MaskPattern::VL8>(), positive;
    UnalignReg held;
    LoadAlign(a, x);  // first load
    LoadAlign(b, x + 64);  // second load
    switch (which) {
    case 0:
        Sub(c, a, b, all);
        Sqrt(c, c, all);  // root
        Muls(c, c, 2.0f, all);
        break;
    case 1:  // Each of these is harmless.
        Sub(c, a, b, all), Sqrt(c, c, all), Compares<float, CMPMODE::GT>(positive, c, 0.0f, all);
        Select(c, c, a, positive);
        Muls(b, b, 1e3f, all), Exp(b, b, all), Div(c, c, b, all);
        Neg(b, a, all), Ln(b, b, all), Move(b, a, first), StoreAlign(y + 64, b, first);
        Neg(b, a, all), Ln(b, b, positive), StoreAlign(y + 128, b, all);
        LoadAlign(b, x + 128), Mins(b, b, 0.0f, all), Ln(b, b, all), StoreAlign(y + 192, b, all);
        Duplicate(b, -__builtin_inff()), Add(b, b, a, all), StoreAlign(y + 256, b, all);
        break;
    case 2:
        Muls(c, b, 1e3f, all);
        Cast<half, float, EVEN>(narrow, c, all);  // narrow
        Cast<float, half, EVEN>(c, narrow, all);
        Sub(c, c, c, all);
        break;
    case 3:
        Muls(c, b, 1e36f, all);
        ReduceSum(c, c, all);  // sum
        Duplicate(c, c, all);
        break;
    case 4:
        Sub(c, a, a, all);
        Muls(c, c, __builtin_inff(), all);  // scalar
        break;
    case 5: {
        DeInterleave(a, b, a, b);
        for (int i = 0; i < 20; ++i) Adds(b, b, 1.0f, all);
        __ubuf__ float* scratch = y + 65;
        StoreUnAlign(scratch, b, held, 64), StoreUnAlignPost(scratch, held, 0);
        LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        LoadAlign<float, LoadDist::DIST_BRC_B32>(c, y + 105);
        Muls(c, c, x[2], all);
        break;
    }
    case 6:
        Add(c, a, b, first);  // masked
        break;
    case 7:
        Add(c, a, blank, all);
        break;
    case 8: {
        RegTensor<int32_t> index;
        Arange(index, 70);
        Gather(c, x, (RegTensor<uint32_t>&)index, first);
        ReduceMax(c, c, first);
        ExpSub(c, c, a, all);
    }
    }
    StoreAlign(y, c, all);  // store
}

struct Two { float first, second; };

__simt_vf__ inline void Mirror(__gm__ float* y, __ubuf__ float* x)
{
    const float own = x[threadIdx.x];
    x[threadIdx.x] = __builtin_sqrtf(own - y[threadIdx.x]);  // thread's root
    asc_syncthreads();
    if (threadIdx.x < 32) ((__gm__ Two*)y)[threadIdx.x] = ((__ubuf__ Two*)x)[31 - threadIdx.x];
}

__global__ __vector__ void lanes(GM_ADDR x, GM_ADDR y, int which)
{
    GlobalTensor<float> from, to;
    from.SetGlobalBuffer((__gm__ float*)x), to.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> loaded(TPosition::VECIN, 0, 192), made(TPosition::VECOUT, 1024, 320);
    DataCopy(loaded, from, 128), PipeBarrier<PIPE_ALL>();
    if (which == 9) return asc_vf_call<Mirror>(dim3(64), (__gm__ float*)y, (__ubuf__ float*)loaded.GetPhyAddr());
    Compute((__ubuf__ float*)made.GetPhyAddr(), (__ubuf__ float*)loaded.GetPhyAddr(), which);
    PipeBarrier<PIPE_ALL>(), DataCopy(to, made, 64);
}
