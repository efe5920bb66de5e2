// Vector functions in which a NaN or an infinity arises, or only seems to.
using namespace AscendC;
using namespace AscendC::Reg;

constexpr CastTrait EVEN{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
constexpr CastTrait ODD{RegLayout::ONE, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};

template <class T, class U> __simd_callee__ RegTensor<T>& As(U& lanes) { return (RegTensor<T>&)lanes; }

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
        break;
    }
    case 10:  // The odd halves overflow, and words join them with the even ones.
        Muls(b, b, 1e3f, all), Cast<half, float, EVEN>(As<half>(c), a, all);
        Cast<half, float, ODD>(narrow, b, all);  // odd
        Or(As<uint32_t>(c), As<uint32_t>(c), As<uint32_t>(narrow), all);
        Cast<float, half, ODD>(c, As<half>(c), CreateMask<half>());
        break;
    case 11:  // A float becomes a bfloat16 by a shift, and a float again by a move.
        Muls(b, b, 1e38f, all);  // shifted
        ShiftRights(As<uint32_t>(b), As<uint32_t>(b), int16_t(16), all);
        Pack(As<uint16_t>(b), As<uint32_t>(b)), Duplicate(a, 0.0f);
        Interleave(As<uint16_t>(c), As<uint16_t>(a), As<uint16_t>(a), As<uint16_t>(b));
        break;
    case 12: {
        RegTensor<int64_t, RegTraitNumTwo> wide, large;
        Cast<int64_t, float, EVEN>(wide, b, all), Duplicate(large, 1l << 40);
        Add(wide, wide, large, all), Cast<float, int64_t, EVEN>(c, wide, all);
        break;
    }
    case 13:
        y[64] = 2 * x[3];
        LocalMemBar<MemType::SCALAR_STORE, MemType::VEC_LOAD>();
        LoadAlign<float, LoadDist::DIST_BRC_B32>(c, y + 64);
        break;
    case 14: {  // The second element of a byte.
        RegTensor<fp4x2_e2m1_t> nibbles;
        MaskReg halves = CreateMask<half>();
        Cast<bfloat16_t, float, ODD>(As<bfloat16_t>(a), a, all);
        Cast<fp4x2_e2m1_t, bfloat16_t, EVEN>(nibbles, As<bfloat16_t>(a), halves);
        Cast<bfloat16_t, fp4x2_e2m1_t, EVEN>(As<bfloat16_t>(a), nibbles, halves);
        Cast<float, bfloat16_t, ODD>(c, As<bfloat16_t>(a), halves);
        break;
    }
    case 15:
        Muls(b, b, 1e18f, all);
        Mul(As<complex64>(c), As<complex64>(b), As<complex64>(b), all);  // complex
        break;
    case 16:  // What is stored is the constant, and a word of ones.
        Duplicate(c, 0.0f), Not(c, c, all), StoreAlign(y + 64, c, all);
        Muls(b, b, -1e38f, all);
        Duplicate(c, __builtin_inff());  // constant
        Max(c, b, c, all);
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

// One thread of the second core adds a NaN.
__simt_vf__ inline void Total(__gm__ float* y, __gm__ float* x)
{
    const int own = 32 * blockIdx.x + threadIdx.x;
    asc_atomic_add(y, own == 40 ? __builtin_sqrtf(-x[own]) : x[own]);
}

__simt_vf__ inline void Reverse(__gm__ float4* y, __gm__ float4* x)
{
    const float4 four = x[threadIdx.x];
    y[threadIdx.x] = make_float4(four.w, four.z, four.y, four.x);
}

__global__ __vector__ void lanes(GM_ADDR x, GM_ADDR y, int which)
{
    if (which == 17) return asc_vf_call<Total>(dim3(32), (__gm__ float*)y, (__gm__ float*)x);
    if (which == 18) return asc_vf_call<Reverse>(dim3(16), (__gm__ float4*)y, (__gm__ float4*)x);
    GlobalTensor<float> from, to;
    from.SetGlobalBuffer((__gm__ float*)x), to.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> loaded(TPosition::VECIN, 0, 192), made(TPosition::VECOUT, 1024, 320);
    DataCopy(loaded, from, 128), PipeBarrier<PIPE_ALL>();
    if (which == 9) return asc_vf_call<Mirror>(dim3(64), (__gm__ float*)y, (__ubuf__ float*)loaded.GetPhyAddr());
    Compute((__ubuf__ float*)made.GetPhyAddr(), (__ubuf__ float*)loaded.GetPhyAddr(), which);
    PipeBarrier<PIPE_ALL>(), DataCopy(to, made, 64);
}
