"""The routines whose C++ declarations do not follow from their Python signatures.

Like a generated declaration, each is added only to a source that has its name.
"""

from typing import NamedTuple

from mcore.cpp.bindings.packed_loads import LOAD_2D, LOAD_3D


class Handwritten(NamedTuple):
    needs: str
    """The names in `asc` or `asc.adv` of the types that its text uses."""
    text: str


def _by_pattern(name: str) -> str:
    head = f"template <class T, class P, bool reuse = false, int = P::ID> void Reduce{name}"
    call = f'mcore::call("mcore.asc.adv:reduce_{name.lower()}", dst, src'
    rest = "mcore::List<int64_t, 2>(shape), padded"
    return f"""
        {head}(mcore::In dst, mcore::In src, mcore::In temp, const uint32_t* shape, bool padded) {{
            {call}, temp, {rest}, ReducePattern(P::ID), reuse);
        }}
        {head}(mcore::In dst, mcore::In src, const uint32_t* shape, bool padded) {{
            {call}, {rest}, ReducePattern(P::ID), mcore::none, reuse);
        }}"""


_PATTERNS = """
    namespace Pattern::Reduce {
    struct AR { static constexpr int ID = 0; };
    struct RA { static constexpr int ID = 1; };
    }""" + "".join(map(_by_pattern, ("All", "Any", "Max", "Mean", "Min", "Prod", "Sum")))

_MEAN = """
    template <class T = mcore::Inferred, class Sum = T, bool = false, bool = false, int = -1>
    void Mean(mcore::In dst, mcore::In src, mcore::In temp, const MeanParams& params) {
        mcore::call("mcore.asc.adv:mean", dst, src, temp, params, mcore::type<Sum>);
    }
    template <class T = mcore::Inferred, class Sum = T, bool = false, bool = false, int = -1>
    void Mean(mcore::In dst, mcore::In src, const MeanParams& params) {
        mcore::call("mcore.asc.adv:mean", dst, src, params, mcore::none, mcore::type<Sum>);
    }"""

# Its forms differ only in the types of their arguments, among which Python chooses.
_QUANT = """
    template <class = void, bool reuse = false,
              const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG, class... Arguments>
    void AscendQuant(const Arguments&... arguments) {
        mcore::call("mcore.asc.adv:quant", mcore::as_given(arguments)...,
                    mcore::Keyword{"reuse_source"}, reuse, mcore::Keyword{"config"}, config);
    }"""


def _quantisation(name: str, callee: str, arguments: str) -> Handwritten:
    """`arguments` are those between the source and the parameters, one of them `temp`."""
    types = {
        "temp": "mcore::In",
        "scale": "const Scale&",
        "offset": "const Offset&",
    }
    text = ""
    for names in arguments.split(), [each for each in arguments.split() if each != "temp"]:
        parameters = ", ".join(f"{types[each]} {each}" for each in names)
        given = ", ".join(f"mcore::as_given({each})" for each in names)
        call = f'mcore::call("mcore.asc.adv:{callee}", dst, src, {given}, params, config);'
        # An offset that is not used may be a tensor with no memory.
        text += f"""
            template <{name}Config config, class = void, class = void, class Scale, class Offset>
            void {name}(mcore::In dst, mcore::In src, {parameters}, const {name}Params& params) {{
                if constexpr (config.hasOffset) {call}
                else {call.replace("mcore::as_given(offset)", "mcore::none")}
            }}"""
    return Handwritten(f"{name}Config {name}Params", text)


# Only flat ones: no axis is itself a shape.
_LAYOUTS = """
    template <class... Sizes> constexpr auto MakeShape(Sizes... sizes) {
        return mcore::Array<int64_t, sizeof...(Sizes)>{int64_t(sizes)...};
    }
    template <class... Steps> constexpr auto MakeStride(Steps... steps) {
        return MakeShape(steps...);
    }
    template <class... Indices> using Coord = Std::tuple<Indices...>;
    template <class... Indices> constexpr Coord<Indices...> MakeCoord(Indices... indices) {
        return {indices...};
    }
    template <class Sizes, class Strides> struct Layout {
        Sizes shape;
        Strides stride;
        static constexpr size_t rank = sizeof(Strides) / sizeof(int64_t);
        template <class... Indices> constexpr int64_t operator()(Coord<Indices...> at) const {
            if constexpr (sizeof...(Indices) == 0) return 0;
            else return at.first * stride[rank - sizeof...(Indices)] + (*this)(at.rest);
        }
    };
    template <class Sizes, class Strides>
    constexpr Layout<Sizes, Strides> MakeLayout(Sizes sizes, Strides steps) {
        return {sizes, steps};
    }"""

_TRANS_DATA = """
    template <class From, class To> struct TransDataParams { From srcLayout; To dstLayout; };
    template <const TransDataConfig& config, class = void, class From, class To>
    void TransData(mcore::In dst, mcore::In src, mcore::In temp, TransDataParams<From, To> p) {
        mcore::call("mcore.asc.adv:trans_data", dst, src, temp, p.srcLayout.shape,
                    p.dstLayout.shape, config);
    }
    template <const TransDataConfig& config, class = void, class From, class To>
    void TransData(mcore::In dst, mcore::In src, const TransDataParams<From, To>& p) {
        mcore::call("mcore.asc.adv:trans_data", dst, src, p.srcLayout.shape, p.dstLayout.shape,
                    config);
    }"""

# Kernels make constants with this one, so it cannot ask Python.
_FLASH_TILER = """
    constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(
        const SoftMaxShapeInfo& shape, uint32_t size, uint32_t kept, uint32_t bytes, bool = false,
        bool basic = false, bool fractals = false, bool unbroadcast = false) {
        const uint32_t m = shape.srcM, k = shape.srcK, lanes = 32 / kept, half = size == 2;
        basic = basic && !fractals && k % 64 == 0 && m % 8 == 0;
        uint32_t rows = bytes / 4 / (fractals ? 48 + k : lanes + 64 + half * (k + lanes * !basic));
        if (rows > m) rows = m;
        if (basic && rows > 8) {
            for (rows -= rows % 8; m % rows;) rows -= 8;
            while (rows * k >= 16384 && rows > 1) rows /= 2;
        }
        const uint32_t group = unbroadcast && half ? 16 : 8;
        if (group < rows && rows < m) rows -= rows % group;
        const uint32_t passes = rows ? m / rows : 0, tail = rows ? m % rows : 0;
        return {m, k, m * k, m, lanes, m * lanes, rows, k, rows * k, rows, lanes, rows * lanes,
                passes, tail, tail * k, tail * lanes};
    }
    template <class... Flags> constexpr SoftMaxTiling SoftMaxFlashV2TilingFuncImpl(
        uint32_t m, uint32_t k, uint32_t size, uint32_t kept, uint32_t words, Flags... flags) {
        return SoftMaxFlashV2TilingFunc({m, k, m, k}, size, kept, 4 * words, flags...);
    }"""


def _feature_map(name: str, side: str) -> Handwritten:
    text = f"""
        inline void {name}(int64_t height, int64_t width, mcore::List<int64_t, 4> pads) {{
            mcore::call("mcore.asc:set_fmatrix", height, width, pads, FmatrixMode::FMATRIX_{side});
        }}"""
    return Handwritten("FmatrixMode", text)


# The compare mask then holds the zero that DropOut selects.
_DROP_OUT_INIT = """
    inline void DropOutBitModeInit(const mcore::Local& temp) {
        mcore::Local zeros = temp;
        zeros.type = "int16";
        mcore::call("mcore.asc:duplicate", zeros, mcore::Operand(0), int64_t(128));
        mcore::call("mcore.asc:pipe_barrier", PIPE_V);
        mcore::call("mcore.asc:set_cmp_mask", zeros);
        mcore::call("mcore.asc:pipe_barrier", PIPE_V);
    }"""


def _inner_reduction(name: str) -> str:
    """One of the library's inner functions, which takes pointers and leaves the mask as it is."""
    return f"""
        template <class T> LocalTensor<T> mcore_in_ub(T*);
        template <class T> void BlockReduce{name}IntrinsicsImpl(
            T* dst, T* src, int64_t repeats, int64_t dst_step, int64_t block, int64_t src_step) {{
            mcore::call("mcore.asc:block_reduce_{name.lower()}", mcore_in_ub(dst), mcore_in_ub(src),
                        repeats, int64_t(0), dst_step, block, src_step, false);
        }}"""


# The older form counts in bursts of 16 columns, and its strides are gaps.
_FIXPIPE_BY_BURSTS = """
    template <class T = int32_t> struct FixpipeParams {
        FixpipeParams(uint16_t count = 0, uint16_t length = 0, uint16_t from = 0, uint32_t to = 0)
            : cburstNum(count), burstLen(length), srcStride(from), dstStride(to) {}
        uint16_t cburstNum, burstLen, srcStride;
        uint32_t dstStride;
        struct { QuantMode_t quantPre = QuantMode_t::NoQuant; uint64_t deqScalar = 0; } quantParams;
        bool reluEn = false;
        struct {
            bool nz2ndEn = false;
            uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0, originalNSize = 0;
        } nz2ndParams;
        uint8_t unitFlag = 0;
        template <class... Tensors> void mcore_store(size_t size, const Tensors&... all) const {
            const auto& nd = nz2ndParams;
            const uint16_t m = burstLen / 2;
            const FixpipeParamsV220 params(
                nd.nz2ndEn ? nd.originalNSize : cburstNum * 16, m, (srcStride + (m + 15) / 16) * 16,
                nd.nz2ndEn ? dstStride : dstStride + burstLen * size / 4, reluEn,
                quantParams.quantPre, quantParams.deqScalar, nd.ndNum, nd.srcNdStride,
                nd.dstNdStride, unitFlag);
            mcore::call("mcore.asc:fixpipe", mcore::as_given(all)..., params,
                        nd.nz2ndEn ? CFG_ROW_MAJOR : CFG_NZ);
        }
    };
    template <class T, class U, template <class> class Tensor>
    void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src, const FixpipeParams<U>& params) {
        params.mcore_store(sizeof(T), dst, src);
    }
    template <class T, class U, template <class> class Tensor, class Scale>
    void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src, const LocalTensor<Scale>& scales,
                 const FixpipeParams<U>& params) {
        params.mcore_store(sizeof(T), dst, src, scales);
    }"""

HANDWRITTEN = {
    "FixpipeParams": Handwritten("FixpipeParamsV220 CFG_NZ CFG_ROW_MAJOR", _FIXPIPE_BY_BURSTS),
    **{
        f"BlockReduce{name}IntrinsicsImpl": Handwritten("", _inner_reduction(name))
        for name in ("Max", "Min", "Sum")
    },
    "LoadData2dParams": Handwritten(
        "LoadData2DParams", "using LoadData2dParams = LoadData2DParams;"
    ),
    "ReluMode": Handwritten(
        "", "enum class ReluMode { NO_RELU, NORMAL_RELU, SCALAR_RELU, VECTOR_RELU };"
    ),
    "Load2DBitModeParam": Handwritten("LoadData2DParamsV2", LOAD_2D),
    "Load3DBitModeParam": Handwritten("LoadData3DParamsV2 LoadData3DParamsV2Pro", LOAD_3D),
    "FixpipeParamsC310": Handwritten(
        "FixpipeParamsArch3510",
        """template <CO2Layout format = CO2Layout::ROW_MAJOR>
        using FixpipeParamsC310 = FixpipeParamsArch3510<format>;""",
    ),
    "kDefaultMultiCopyConfig kDefaultNdDmaConfig": Handwritten(
        "MultiCopyConfig",
        "constexpr MultiCopyConfig kDefaultMultiCopyConfig{}, kDefaultNdDmaConfig{};",
    ),
    "Load3DSetPaddingCal": Handwritten(
        "",
        """template <class T> void Load3DSetPaddingCal(T pad) {
            mcore::call("mcore.asc:set_load_data_padding_value", mcore::Scalar<T>{pad});
        }""",
    ),
    "Load3DSetFMatrixCal": _feature_map("Load3DSetFMatrixCal", "LEFT"),
    "Load3DSetFMatrixBCal": _feature_map("Load3DSetFMatrixBCal", "RIGHT"),
    "AscendQuant": Handwritten("ASCEND_QUANT_DEFAULT_CFG", _QUANT),
    "QuantizeConfig": _quantisation("Quantize", "quantize", "temp scale offset"),
    "DequantizeConfig": _quantisation("Dequantize", "dequantize", "scale offset temp"),
    "AntiQuantizeConfig": _quantisation("AntiQuantize", "anti_quantize", "scale offset temp"),
    "DropOutBitModeInit": Handwritten("", _DROP_OUT_INIT),
    "Mean": Handwritten("MeanParams", _MEAN),
    "Pattern": Handwritten("ReducePattern", _PATTERNS),
    "SoftMaxFlashV2TilingFunc SoftMaxFlashV2TilingFuncImpl": Handwritten(
        "SoftMaxShapeInfo", _FLASH_TILER
    ),
    "TransDataParams MakeCoord": Handwritten("", _LAYOUTS),
    "TransDataParams": Handwritten("TransDataConfig", _TRANS_DATA),
}
"""By the words that call for each."""

NOT_GENERATED = {
    *("concat", "mean", "quant", "trans_data", "quantize", "dequantize", "anti_quantize"),
    *(f"reduce_{each}" for each in ("all", "any", "max", "mean", "min", "prod", "sum")),
}
