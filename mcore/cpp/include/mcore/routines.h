// High-level calls whose parameters come in another order than in Python.
#pragma once

namespace mcore {
// A tensor that takes its shape along.
struct Shaped { const Tensor& tensor; const AscendC::ShapeInfo& shape; };
inline void put(Message& message, Shaped given) {
    message.record("mcore.cpp.messages:shaped", 2), put(message, given.tensor), put(message, given.shape);
}
}  // namespace mcore

namespace AscendC {

#define MCORE_SOFTMAX(sum, max, scratch, ...)                                                     \
    template <class T, bool reuse = false, bool basic = false, bool fractals = false>             \
    void SoftMax(const LocalTensor<T>& dst, __VA_ARGS__, const SoftMaxTiling& tiling,             \
                 const SoftMaxShapeInfo& shape = {}) {                                            \
        mcore::call("mcore.asc.adv:softmax", dst, sum, max, mcore::Shaped{src, src.shape}, tiling, scratch, reuse, basic, fractals, shape); \
    }
#define MCORE_KEPT const mcore::Local& sum, const mcore::Local& max
MCORE_SOFTMAX(mcore::None{}, mcore::None{}, mcore::None{}, const LocalTensor<T>& src)
MCORE_SOFTMAX(mcore::None{}, mcore::None{}, scratch, const LocalTensor<T>& src, const mcore::Local& scratch)
MCORE_SOFTMAX(sum, max, mcore::None{}, MCORE_KEPT, const LocalTensor<T>& src)
MCORE_SOFTMAX(sum, max, scratch, MCORE_KEPT, const LocalTensor<T>& src, const mcore::Local& scratch)

template <class T, bool basic = false>
void RmsNorm(const LocalTensor<T>& dst, const mcore::Local& src, const mcore::Local& gamma,
             mcore::Number epsilon, const RmsNormTiling& tiling) {
    mcore::call("mcore.asc.adv:rmsnorm", dst, src, gamma, epsilon, tiling);
}
template <class T, bool basic = false>
void RmsNorm(const LocalTensor<T>& dst, const mcore::Local& src, const mcore::Local& gamma,
             const mcore::Local& scratch, mcore::Number epsilon, const RmsNormTiling& tiling) {
    mcore::call("mcore.asc.adv:rmsnorm", dst, src, gamma, epsilon, tiling, scratch);
}

// Neither chip needs scores prepared for sorting.
template <class T>
void Concat(LocalTensor<T>& dst, const LocalTensor<T>& src, const mcore::Local&, int64_t) { dst = src; }

}  // namespace AscendC
