"""The SIMT interface as tables, from which simt.py writes C++."""

C_LIBRARY = {
    "float {}(float)": """truncf roundf rintf floorf ceilf sqrtf log2f logf expf fabsf nearbyintf
        tanf tanhf atanf atanhf cosf coshf asinf acosf acoshf sinf sinhf asinhf exp2f exp10f expm1f
        log10f log1pf logbf cbrtf erff erfcf tgammaf lgammaf j0f j1f y0f y1f""",
    "float {}(float, float)": """fdimf fmodf remainderf copysignf nextafterf fmaxf fminf atan2f
        hypotf powf""",
    "float {}(float, float, float)": "fmaf",
    "long {}(float)": "lroundf lrintf",
    "long long {}(float)": "llroundf llrintf",
    "int {}(float)": "ilogbf",
    "float {}(float, int)": "scalbnf ldexpf",
    "float {}(float, long)": "scalblnf",
    "float {}(int, float)": "jnf ynf",
    "float {}(float, float*)": "modff",
    "float {}(float, int*)": "frexpf",
    "float {}(float, float, int*)": "remquof",
    "void {}(float, float*, float*)": "sincosf",
    "long {}(long)": "labs",
    "long long {}(long long)": "llabs",
}
"""The functions that the C library supplies, by their declaration."""
_SQUARES = {n: " + ".join(f"double({v}) * {v}" for v in "xyzw"[:n]) for n in (3, 4)}
MORE_MATHS = {
    "rsqrtf x": "1 / __builtin_sqrt(x)",
    "rcbrtf x": "1 / __builtin_cbrt(x)",
    "sinpif x": "sine_of_pi_times(x)",
    "cospif x": "sine_of_pi_times(__builtin_remainder(x, 2) + 0.5) + 0.0",
    "tanpif x": "sine_of_pi_times(x) / (sine_of_pi_times(__builtin_remainder(x, 2) + 0.5) + 0.0)",
    "erfinvf x": "x * x < 1e-8 ? x * 0.886226925452758 : inverse_erfc(1 - double(x))",
    "erfcinvf x": "inverse_erfc(x)",
    "erfcxf x": "scaled_erfc(x)",
    "normcdff x": "__builtin_erfc(x * -0.7071067811865476) / 2",
    "normcdfinvf x": "inverse_erfc(2.0 * x) * -1.4142135623730951",
    "cyl_bessel_i0f x": "bessel_i(0, x)",
    "cyl_bessel_i1f x": "bessel_i(1, x)",
    "rhypotf x y": "1 / __builtin_hypot(x, y)",
    "norm3df x y z": f"__builtin_sqrt({_SQUARES[3]})",
    "rnorm3df x y z": f"1 / __builtin_sqrt({_SQUARES[3]})",
    "norm4df x y z w": f"__builtin_sqrt({_SQUARES[4]})",
    "rnorm4df x y z w": f"1 / __builtin_sqrt({_SQUARES[4]})",
    "fdividef x y": "x / y",
    "__fdividef x y": "x / y",
    "__saturatef x": "x > 1 ? 1 : x > 0 ? x : 0",
}
"""Functions of floats, by their name and parameters."""
_IN_THE_C_LIBRARY = "cos sin tanh exp exp2 exp10 log log2 log10 sqrt floor rint ceil trunc"
OF_HALVES = {name: f"__builtin_{name}f(x)" for name in _IN_THE_C_LIBRARY.split()}
OF_HALVES |= {"rsqrt": "1 / __builtin_sqrt(x)", "rcp": "1 / x"}
"""Each is `h` and its name for one 16-bit float, and `h2` and its name for a pair."""
ARITHMETIC = {
    "add x y": "double(x) + y",
    "sub x y": "double(x) - y",
    "mul x y": "double(x) * y",
    "div x y": "double(x) / y",
    "neg x": "-x",
    "abs x": "__builtin_fabsf(x)",
    "max x y": "__builtin_fmaxf(x, y)",
    "min x y": "__builtin_fminf(x, y)",
    "max_nan x y": "x != x || y != y ? x + y : __builtin_fmaxf(x, y)",
    "min_nan x y": "x != x || y != y ? x + y : __builtin_fminf(x, y)",
    "fma x y z": "double(x) * y + z",
    "fma_relu x y z": "double(x) * y + z < 0 ? 0 : double(x) * y + z",
}
"""Each is like `__hadd` for 16-bit floats, and like `__haddx2` for pairs."""
COMPARISONS = {
    "eq": "x == y",
    "ne": "x < y || x > y",
    "le": "x <= y",
    "ge": "x >= y",
    "lt": "x < y",
    "gt": "x > y",
}
"""Each is like `__heq` for 16-bit floats, and like `__hequ` where a NaN makes it true."""
ROUNDINGS = {
    "rn": "NEAREST",
    "rz": "INWARDS",
    "rd": "DOWN",
    "ru": "UP",
    "rna": "AWAY",
    "ro": "ODD",
}
"""The rounding mode that each ending of a conversion's name stands for."""
CONVERTED = {
    "float": "float",
    "half": "half",
    "bfloat16": "bfloat16_t",
    "int": "int",
    "uint": "unsigned",
    "ll": "long long",
    "ull": "unsigned long long",
    "float2": "Vector2<float>",
    "half2": "Vector2<half>",
    "bfloat162": "Vector2<bfloat16_t>",
}
"""How the names of conversions spell each type."""
VECTORS = {
    "char": "signed char",
    "uchar": "unsigned char",
    "short": "short",
    "ushort": "unsigned short",
    "int": "int",
    "uint": "unsigned",
    "long": "long",
    "ulong": "unsigned long",
    "longlong": "long long",
    "ulonglong": "unsigned long long",
    "float": "float",
}
"""The element of each short vector, such as `uint4`, by the stem of its name."""
ATOMICS = {
    "add": "old + value",
    "sub": "old - value",
    "exch": "value",
    "max": "extreme<true>(old, value)",
    "min": "extreme<false>(old, value)",
    "inc": "old >= value ? 0 : old + 1",
    "dec": "!old || old > value ? value : old - 1",
    "and": "old & value",
    "or": "old | value",
    "xor": "old ^ value",
    "cas": "same_bits(old, expected) ? value : old",
}
"""The value that each atomic operation stores."""
GUARDABLE = dict.fromkeys(["max", "min", "and", "or", "cas"], "ALWAYS") | {"exch": "IF_CONSTANT"}
"""See `Atomic` in include/mcore/simt.h."""
SHUFFLES = {"": "INDEX", "_up": "UP", "_down": "DOWN", "_xor": "XOR"}
REDUCTIONS = {"add": "SUM", "max": "LARGEST", "min": "SMALLEST"}

# A row has the names of one function, its result, its parameters and its value. T is any type, and
# N any 16-bit float.
WARP_FUNCTIONS = """
    asc_all __all WarpAllSync; int32_t; int32_t vote; warp(WarpOperation::ALL, vote)
    asc_any __any WarpAnySync; int32_t; int32_t vote; warp(WarpOperation::BALLOT, vote) != 0
    asc_ballot __ballot WarpBallotSync; uint32_t; int32_t vote; warp(WarpOperation::BALLOT, vote)
    asc_activemask __activemask WarpActiveMask; uint32_t; ; warp(WarpOperation::ACTIVE, 0)
"""
FUNCTIONS = """
    asc_syncthreads __syncthreads __sync_workitems ThreadBarrier; void; ; barrier()
    asc_threadfence __threadfence ThreadFence; void; ; fence(true)
    asc_threadfence_block __threadfence_block; void; ; fence(false)
    asc_nop; void; ; void()
    asc_dcci_entire asc_dcci_single; void; const volatile void*; void()
    asc_ldca; Plain<T>; T* at; *at
    asc_ldcg; Plain<T>; T* at; *at
    asc_stcg asc_stwt; void; T* at, Plain<T> value; void(*at = value)
    laneid; int32_t; ; mcore_simt.lane
    lanemask_eq; int32_t; ; 1u << mcore_simt.lane
    lanemask_lt; int32_t; ; (1u << mcore_simt.lane) - 1
    lanemask_le; int32_t; ; (2u << mcore_simt.lane) - 1
    lanemask_ge; int32_t; ; ~0u << mcore_simt.lane
    lanemask_gt; int32_t; ; ~1u << mcore_simt.lane
    __isLocal; unsigned; const void* at; memory_of(at) == 0
    __isUbuf; unsigned; const void* at; memory_of(at) == 1
    __isGlobal; unsigned; const void* at; memory_of(at) == 2
    __cvta_generic_to_global __cvta_generic_to_local; size_t; const void* at; size_t(at)
    __cvta_generic_to_ubuf; size_t; const void* at; uint32_t(size_t(at))
    __cvta_global_to_generic __cvta_local_to_generic; void*; size_t at; (void*)at
    __cvta_ubuf_to_generic; void*; size_t at; (void*)IntoUb::of(at)
    isnan __hisnan IsNan; bool; T x; __builtin_isnan(float(x))
    isinf __hisinf IsInf; bool; T x; __builtin_isinf(float(x))
    isfinite IsFinite; bool; T x; __builtin_isfinite(float(x))
    signbit; int; T x; __builtin_signbit(float(x)) != 0
    __int_as_float __uint_as_float; float; uint32_t x; __builtin_bit_cast(float, x)
    __float_as_int; int; float x; __builtin_bit_cast(int, x)
    __float_as_uint; unsigned; float x; __builtin_bit_cast(unsigned, x)
    __ushort_as_half; half; uint16_t x; __builtin_bit_cast(half, x)
    __ushort_as_bfloat16; bfloat16_t; uint16_t x; __builtin_bit_cast(bfloat16_t, x)
    __mulhi; int; int x, int y; high_product(x, y)
    __umulhi; unsigned; unsigned x, unsigned y; uint64_t(x) * y >> 32
    __mul64hi; long long; long long x, long long y; high_product(x, y)
    __umul64hi; unsigned long long; uint64_t x, uint64_t y; high_product(x, y)
    MulHi; T; T x, T y; high_product(x, y)
    UintDiv; T; T x, T magic, T shift; T(high_product(x, magic) + x) >> shift
    __mul_i32toi64; auto; T x, Plain<T> y;
        std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>(x) * y
    __mul24; int; int x, int y; (x << 8 >> 8) * (y << 8 >> 8)
    __umul24; unsigned; unsigned x, unsigned y; (x & 0xFFFFFF) * (y & 0xFFFFFF)
    __popc Popc; int; T x; __builtin_popcountl(Word<T>(x))
    __clz Clz; int; T x; 8 * sizeof x - (x ? 64 - __builtin_clzl(Word<T>(x)) : 0)
    __ffs Ffs; int; T x; __builtin_ffsl(x)
    __brev Brev; T; T x; reversed(x) >> (64 - 8 * sizeof x)
    __byte_perm BytePerm; unsigned; unsigned x, unsigned y, unsigned s;
        permuted(uint64_t(y) << 32 | x, s)
    __sad; unsigned; int x, int y, unsigned z; __builtin_labs(int64_t(x) - y) + z
    __usad; unsigned; unsigned x, unsigned y, unsigned z; __builtin_labs(int64_t(x) - y) + z
    __hadd; int; int x, int y; (int64_t(x) + y) >> 1
    __rhadd; int; int x, int y; (int64_t(x) + y + 1) >> 1
    __uhadd; unsigned; unsigned x, unsigned y; (uint64_t(x) + y) >> 1
    __urhadd; unsigned; unsigned x, unsigned y; (uint64_t(x) + y + 1) >> 1
    umax; unsigned; unsigned x, unsigned y; x > y ? x : y
    umin; unsigned; unsigned x, unsigned y; x < y ? x : y
    llmax; long long; long long x, long long y; x > y ? x : y
    llmin; long long; long long x, long long y; x < y ? x : y
    ullmax; unsigned long long; uint64_t x, uint64_t y; x > y ? x : y
    ullmin; unsigned long long; uint64_t x, uint64_t y; x < y ? x : y
    normf Norm; float; int n, const float* x; norm(n, x)
    rnormf Rnorm; float; int n, const float* x; 1 / norm(n, x)
    sincospif; void; float x, float* s, float* c; void((*s = sinpif(x), *c = cospif(x)))
    make_half2 __halves2half2 __floats2half2_rn; Vector2<half>; float x, float y; {half(x), half(y)}
    make_bfloat162 __halves2bfloat162 __floats2bfloat162_rn; Vector2<bfloat16_t>; float x, float y;
        {x, y}
    __float2bfloat162_rn __bfloat162bfloat162; Vector2<bfloat16_t>; float x; {x, x}
    __low2float; float; Vector2<N> x; x.x
    __high2float; float; Vector2<N> x; x.y
    __low2half __low2bfloat16; N; Vector2<N> x; x.x
    __high2half __high2bfloat16; N; Vector2<N> x; x.y
    __low2half2 __low2bfloat162; Vector2<N>; Vector2<N> x; {x.x, x.x}
    __high2half2 __high2bfloat162; Vector2<N>; Vector2<N> x; {x.y, x.y}
    __lowhigh2highlow; Vector2<N>; Vector2<N> x; {x.y, x.x}
    __lows2half2 __lows2bfloat162; Vector2<N>; Vector2<N> x, Vector2<N> y; {x.x, y.x}
    __highs2half2 __highs2bfloat162; Vector2<N>; Vector2<N> x, Vector2<N> y; {x.y, y.y}
    __isnanx2; Vector2<N>; Vector2<N> x; {N(x.x != x.x), N(x.y != x.y)}
    __hcmadd; Vector2<N>; Vector2<N> x, Vector2<N> y, Vector2<N> z;
        {__hfma(N(-x.y), y.y, __hfma(x.x, y.x, z.x)), __hfma(x.y, y.x, __hfma(x.x, y.y, z.y))}
    GetWarpSize; int32_t; ; 32
    GetBlockIdx; uint32_t; ; mcore_simt.block.x
    GetBlockNum; uint32_t; ; mcore_simt.blocks.x
    Abs; T; T x; x < 0 ? T(-x) : x == 0 ? T(0) : x
    Max; T; T x, T y; extreme<true>(x, y)
    Min; T; T x, T y; extreme<false>(x, y)
    Ilogb; int; float x; __builtin_ilogbf(x)
    Ldexp ScaLbn; float; float x, long n; __builtin_scalblnf(x, n)
    Frexp; float; float x, T& exponent;
        (exponent = x && x - x == 0 ? __builtin_ilogbf(x) + 1 : 0, __builtin_ldexpf(x, -exponent))
    RemQuo; float; float x, float y, int* quotient; remquof(x, y, quotient)
    Jn; float; int n, float x; __builtin_jnf(n, x)
    Yn; float; int n, float x; __builtin_ynf(n, x)
    Sincos; void; T x, T& s, T& c; void((s = __builtin_sinf(x), c = __builtin_cosf(x)))
    Sincospi; void; T x, T& s, T& c; void((s = sinpif(x), c = cospif(x)))
"""
SMALL_FLOAT_FUNCTIONS = """
    __hif822float2; Vector2<float>; Vector2<hifloat8_t> x; reg::cast_pair<float>(x)
    __hif822half2; Vector2<half>; Vector2<hifloat8_t> x; reg::cast_pair<half>(x)
    __e4m3x22float2; Vector2<float>; Vector2<fp8_e4m3fn_t> x; reg::cast_pair<float>(x)
    __e5m2x22float2; Vector2<float>; Vector2<fp8_e5m2_t> x; reg::cast_pair<float>(x)
    __asc_cvt_float2_to_fp8x2; uint16_t; Vector2<float> x, bool saturating, bool is_e5m2;
        is_e5m2 ? __builtin_bit_cast(uint16_t, reg::cast_pair<fp8_e5m2_t>(x, saturating))
        : __builtin_bit_cast(uint16_t, reg::cast_pair<fp8_e4m3fn_t>(x, saturating))
"""
TO_HIFLOAT8 = {"rna": "CAST_ROUND", "rh": "CAST_HYBRID"}
"""The rounding mode that each ending stands for in a conversion to hifloat8."""
NEEDS = {
    **dict.fromkeys(["__ASC_E4M3", "__ASC_E5M2"], "__asc_fp8_interpretation_t"),
    **dict.fromkeys(["__ASC_NOSAT", "__ASC_SATFINITE"], "__asc_saturation_t"),
    **dict.fromkeys(["sincospif", "Sincospi"], "sinpif cospif"),
    "__hcmadd": "__hfma",
    "RemQuo": "remquof",
}
"""The other names that must be declared for a source that uses each of these."""
RESPELT = {
    "fmodf": "Mod",
    "copysignf": "CopySign",
    "nearbyintf": "NearbyInt",
    "nextafterf": "NextAfter",
    "cyl_bessel_i0f": "CylBesselI0",
    "cyl_bessel_i1f": "CylBesselI1",
    "fabsf": "",
    "fmaxf": "",
    "fminf": "",
}
"""In `AscendC::Simt` a function of floats has a capital and no final f, except for these.

An empty name means that `FUNCTIONS` has the function, for all types.
"""
DECLARED = {
    "dim3": "using dim3 = Dim3;",
    "Dim3": "using mcore::simt::Dim3;",
    "threadIdx": "inline constexpr const Dim3& threadIdx = mcore_simt.thread;",
    "blockDim": "inline constexpr const Dim3& blockDim = mcore_simt.threads;",
    "blockIdx": "inline constexpr const Dim3& blockIdx = mcore_simt.block;",
    "gridDim": "inline constexpr const Dim3& gridDim = mcore_simt.blocks;",
    "warpSize": "constexpr int32_t warpSize = 32;",
    "half2": "using half2 = Vector2<half>;",
    "bfloat16x2_t": "using bfloat16x2_t = Vector2<bfloat16_t>;",
    "hifloat8x2_t": "using hifloat8x2_t = Vector2<hifloat8_t>;",
    "float8_e4m3x2_t": "using float8_e4m3x2_t = Vector2<fp8_e4m3fn_t>;",
    "float8_e5m2x2_t": "using float8_e5m2x2_t = Vector2<fp8_e5m2_t>;",
    "__asc_fp8x2_storage_t": "using __asc_fp8x2_storage_t = uint16_t;",
    "__asc_fp8_interpretation_t": "enum __asc_fp8_interpretation_t { __ASC_E4M3, __ASC_E5M2 };",
    "__asc_saturation_t": "enum __asc_saturation_t { __ASC_NOSAT, __ASC_SATFINITE };",
    "SatMode": "enum class SatMode { NO_SAT, SAT };",
    "Cast": """template <class To, class From, RoundMode mode, SatMode sat = SatMode::NO_SAT>
        To Cast(From x) { return converted<To, ROUNDINGS[int(mode)], sat == SatMode::SAT>(x); }""",
    "VF_CALL": """template <auto function, class... Arguments>
        void VF_CALL(Dim3 size, Arguments&&... args) { call_threads<function>(size, args...); }""",
    "PRINTF": "using AscendC::PRINTF;",
    **{
        name: f"""template <int32_t axis = 0>
        uint32_t {name}() {{ return axis == 0 ? {of}.x : axis == 1 ? {of}.y : {of}.z; }}"""
        for name, of in (
            ("GetThreadIdx", "mcore_simt.thread"),
            ("GetThreadNum", "mcore_simt.threads"),
        )
    },
}
"""Types, variables and templates, each with its whole declaration."""
FLOATS = {
    "INF": "__builtin_inff()",
    "NAN": "__builtin_bit_cast(float, 0x7FFFFFFF)",
    "ZERO": "0",
    "MIN_DENORM": "0x1p-149",
    "MAX_NORMAL": "0x1.fffffep127",
    "NORM_HUGE": "0x1.fffffep127",
    "NEG_ZERO": "-0.0",
    "ONE": "1",
    "THIRD": "1 / 3.0",
    "TWO_TO_M126": "0x1p-126",
    "SQRT_TWO": "__builtin_sqrt(2)",
    "SQRT_HALF": "__builtin_sqrt(0.5)",
    "PI": "PI",
    "PIO2": "PI / 2",
    "PIO4": "PI / 4",
    "PIO8": "PI / 8",
    "3PIO4": "3 * PI / 4",
    "2_OVER_PI": "2 / PI",
    "SQRT_2_OVER_PI": "__builtin_sqrt(2 / PI)",
    "L2E": "1 / __builtin_log(2)",
    "L2T": "__builtin_log2(10)",
    "LG2": "__builtin_log10(2)",
    "LGE": "1 / __builtin_log(10)",
    "LN2": "__builtin_log(2)",
    "LNT": "__builtin_log(10)",
    "LNPI": "__builtin_log(PI)",
    **{f"TWO_TO_{n}": f"0x1p{n}" for n in (23, 24, 31, 32, 126)},
}
"""The constants such as `ASCRT_PI_F`."""
NARROW_BITS = {
    "INF": (0x7C00, 0x7F80),
    "MAX_NORMAL": (0x7BFF, 0x7F7F),
    "MIN_DENORM": (1, 1),
    "NAN": (0x7FFF, 0x7FFF),
    "NEG_ZERO": (0x8000, 0x8000),
    "ONE": (0x3C00, 0x3F80),
    "ZERO": (0, 0),
}
"""The bits of the constants such as `ASCRT_ONE_FP16`, in float16 and in bfloat16."""
