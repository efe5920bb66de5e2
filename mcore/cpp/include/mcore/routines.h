// Calls whose parameters differ from those in Python.
#pragma once

namespace mcore {
using In = const Local&;
inline constexpr None none;

// A tensor that takes its shape along.
template <class T>
struct Shaped { const AscendC::LocalTensor<T>& tensor; };
template <class T>
void put(Message& message, Shaped<T> given) {
    message.record("mcore.cpp.bridge.messages:shaped", 2);
    put(message, given.tensor), put(message, given.tensor.shape);
}
}  // namespace mcore

namespace AscendC {

struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0, oriSrcK = 0;
    SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;

    // Its own shape, if it has one, replaces the one before padding.
    template <class Shape>
    Shape mcore_shape(Shape shape) const {
        if (mode != SoftmaxMode::SOFTMAX_NORMAL)
            mcore::fail("unsupported", "a softmax without broadcast results is not emulated");
        if (oriSrcM && oriSrcK) shape.oriSrcM = oriSrcM, shape.oriSrcK = oriSrcK;
        return shape;
    }
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;

// Each routine is declared with and without its optional tensors, which lie among the others.
#define MCORE_SOFTMAX(sum, max, scratch, ...)                                                   \
    template <class T, bool reuse = false, bool basic = false, bool fractals = false,           \
              SoftmaxConfig config = SOFTMAX_DEFAULT_CFG>                                       \
    void SoftMax(mcore::In dst, __VA_ARGS__, const SoftMaxTiling& tiling,                       \
                 const SoftMaxShapeInfo& shape = {}) {                                          \
        mcore::call("mcore.asc.adv:softmax", dst, sum, max, mcore::Shaped<T>{src}, tiling,      \
                    scratch, reuse, basic, fractals, config.mcore_shape(shape));                \
    }
#define MCORE_SRC const LocalTensor<T>& src
#define MCORE_KEPT mcore::In sum, mcore::In max, MCORE_SRC
MCORE_SOFTMAX(mcore::none, mcore::none, mcore::none, MCORE_SRC)
MCORE_SOFTMAX(mcore::none, mcore::none, scratch, MCORE_SRC, mcore::In scratch)
MCORE_SOFTMAX(sum, max, mcore::none, MCORE_KEPT)
MCORE_SOFTMAX(sum, max, scratch, MCORE_KEPT, mcore::In scratch)

#define MCORE_FLASH(scratch, ...)                                                               \
    template <class T, bool update = false, bool reuse = false, bool basic = false,             \
              bool fractals = false, SoftmaxConfig config = SOFTMAX_DEFAULT_CFG>                \
    void SoftmaxFlashV2(mcore::In dst, MCORE_KEPT, mcore::In factor, mcore::In old_sum,         \
                        __VA_ARGS__, const SoftMaxTiling& tiling,                               \
                        const SoftMaxShapeInfo& shape = {}) {                                   \
        mcore::call("mcore.asc.adv:softmax_flash_v2", dst, sum, max, mcore::Shaped<T>{src},     \
                    factor, old_sum, old_max, tiling, config.mcore_shape(shape), scratch,       \
                    mcore::none, update, reuse, basic, fractals);                               \
    }
MCORE_FLASH(mcore::none, mcore::In old_max)
MCORE_FLASH(scratch, mcore::In old_max, const LocalTensor<uint8_t>& scratch)

#define MCORE_RMSNORM(scratch, ...)                                                             \
    template <class T, bool basic = false>                                                      \
    void RmsNorm(mcore::In dst, MCORE_SRC, __VA_ARGS__, mcore::Number epsilon,                  \
                 const RmsNormTiling& tiling) {                                                 \
        mcore::call("mcore.asc.adv:rmsnorm", dst, src, gamma, epsilon, tiling, scratch);        \
    }
MCORE_RMSNORM(mcore::none, mcore::In gamma)
MCORE_RMSNORM(scratch, mcore::In gamma, mcore::In scratch)

template <class T, bool suspends = false>
void MrgSort(mcore::In dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[4],
             uint32_t taken[4], int64_t valid, int64_t repeats) {
    const mcore::List<int64_t, 4> four(lengths);
    mcore::call("mcore.asc:mrg_sort", dst, lists, four, four, valid, repeats, suspends);
    if (suspends) GetMrgSortResult(taken[0], taken[1], taken[2], taken[3]);
}

// The library's inner functions, which take pointers. Some kernels call them to choose a type.
template <class T>
LocalTensor<T> mcore_in_ub(T* pointer) {
    const uint32_t address = uint32_t(uint64_t(pointer));
    return {TPosition::VECCALC, address, int64_t((TOTAL_UB_SIZE - address) / sizeof(T))};
}
template <class T>
GlobalTensor<T> mcore_in_gm(T* pointer) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer(pointer), tensor;
}
#define MCORE_INNER_COPY(Name, callee, to, from)                                                \
    template <class T, class Parameters = DataCopyParams, class... Padding>                     \
    void Name(T* dst, T* src, const Parameters& parameters, const Padding&... padding) {        \
        mcore::call("mcore.asc:" callee, mcore_in_##to(dst), mcore_in_##from(src), parameters,  \
                    padding...);                                                                \
    }
MCORE_INNER_COPY(DataCopyGM2UBImpl, "data_copy", ub, gm)
MCORE_INNER_COPY(DataCopyUB2GMImpl, "data_copy", gm, ub)
MCORE_INNER_COPY(DataCopyPadGm2UBImpl, "data_copy_pad", ub, gm)
MCORE_INNER_COPY(DataCopyPadUB2GMImpl, "data_copy_pad", gm, ub)
template <class T, class Parameters>
void TransDataTo5HDImpl(T* const* dst, T* const* src, const Parameters& parameters) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = uint64_t(dst[i]), from[i] = uint64_t(src[i]);
    using Addresses = mcore::List<uint64_t, 16>;
    mcore::call("mcore.asc:trans_data_to_5hd", Addresses(to), Addresses(from), parameters,
                mcore::type<T>);
}

// Neither chip needs scores prepared for sorting.
template <class T>
void Concat(LocalTensor<T>& dst, MCORE_SRC, mcore::In, int64_t) { dst = src; }

// The 950's forms that take a `BinaryConfig`, or a tensor in place of a scalar. Sources have them
// in branches that are never taken, so they are declared, and refused only if they run.
#if MCORE_REGISTER_VECTORS
struct BinaryDefaultType {};
struct BinaryConfig { int8_t scalarTensorIndex = 1; };
#define MCORE_REFUSED(name, ...) \
    void name(__VA_ARGS__) { mcore::fail("unsupported", "this form of " #name " is not emulated"); }
#define MCORE_FLEXIBLE(name)                                                         \
    template <class, bool, const BinaryConfig&> MCORE_REFUSED(name, ...)             \
    template <class, class, bool, const BinaryConfig&> MCORE_REFUSED(name, ...)      \
    template <class...> MCORE_REFUSED(name, mcore::In, mcore::In, mcore::In, ...)
MCORE_FLEXIBLE(Adds) MCORE_FLEXIBLE(Subs) MCORE_FLEXIBLE(Muls) MCORE_FLEXIBLE(Divs)
MCORE_FLEXIBLE(Maxs) MCORE_FLEXIBLE(Mins) MCORE_FLEXIBLE(Ands) MCORE_FLEXIBLE(Ors)
MCORE_FLEXIBLE(Compares) MCORE_FLEXIBLE(ShiftLeft) MCORE_FLEXIBLE(ShiftRight)
template <class, class, const BinaryConfig&> MCORE_REFUSED(Select, ...)
#endif

// Kernels that never call ConfusionTranspose still name its tiling in their declarations.
struct ConfusionTransposeTiling {
    uint32_t param0, param1, param2, param3, param4, param5, param6, param7, param8, param9;
    uint32_t param10, param11, param12, param13, param14, param15, param16, param17;
};

namespace tiling { using AscendC::RmsNormTiling, AscendC::SoftMaxTiling; }

}  // namespace AscendC

namespace matmul = AscendC;
using AscendC::ConfusionTransposeTiling, AscendC::RmsNormTiling, AscendC::SoftMaxTiling;
