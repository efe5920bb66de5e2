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

// Each routine is declared with and without its optional tensors, which lie among the others.
#define MCORE_SOFTMAX(sum, max, scratch, ...)                                                   \
    template <class T, bool reuse = false, bool basic = false, bool fractals = false>           \
    void SoftMax(mcore::In dst, __VA_ARGS__, const SoftMaxTiling& tiling,                       \
                 const SoftMaxShapeInfo& shape = {}) {                                          \
        mcore::call("mcore.asc.adv:softmax", dst, sum, max, mcore::Shaped<T>{src}, tiling,      \
                    scratch, reuse, basic, fractals, shape);                                    \
    }
#define MCORE_SRC const LocalTensor<T>& src
#define MCORE_KEPT mcore::In sum, mcore::In max, MCORE_SRC
MCORE_SOFTMAX(mcore::none, mcore::none, mcore::none, MCORE_SRC)
MCORE_SOFTMAX(mcore::none, mcore::none, scratch, MCORE_SRC, mcore::In scratch)
MCORE_SOFTMAX(sum, max, mcore::none, MCORE_KEPT)
MCORE_SOFTMAX(sum, max, scratch, MCORE_KEPT, mcore::In scratch)

#define MCORE_FLASH(scratch, ...)                                                               \
    template <class T, bool update = false, bool reuse = false, bool basic = false,             \
              bool fractals = false>                                                            \
    void SoftmaxFlashV2(mcore::In dst, MCORE_KEPT, mcore::In factor, mcore::In old_sum,         \
                        __VA_ARGS__, const SoftMaxTiling& tiling,                               \
                        const SoftMaxShapeInfo& shape = {}) {                                   \
        mcore::call("mcore.asc.adv:softmax_flash_v2", dst, sum, max, mcore::Shaped<T>{src},     \
                    factor, old_sum, old_max, tiling, shape, scratch, mcore::none, update,      \
                    reuse, basic, fractals);                                                    \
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

}  // namespace AscendC
