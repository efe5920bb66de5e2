// opbase's integer helpers. None of them divides by zero.
#pragma once

namespace Ops::Base {

template <class T>
using McoreInteger = std::enable_if_t<std::is_integral_v<T>, T>;

template <class T>
McoreInteger<T> FloorDiv(T value, T by) { return by ? value / by : value; }
template <class T>
McoreInteger<T> FloorAlign(T value, T unit) { return unit ? value - value % unit : 0; }
template <class T>
McoreInteger<T> CeilDiv(T value, T by) {
    return by ? value / by + (value % by && (value < 0) == (by < 0)) : value;
}
// It saturates.
template <class T>
McoreInteger<T> CeilAlign(T value, T unit) {
    T aligned;
    const bool overflows = __builtin_mul_overflow(CeilDiv(value, unit), unit, &aligned);
    return overflows ? std::numeric_limits<T>::max() : aligned;
}

template <class T>
std::enable_if_t<std::is_floating_point_v<T>, bool> IsFloatEqual(T a, T b) {
    return a == b || std::fabs(a - b) <= std::numeric_limits<T>::epsilon();
}

inline uint64_t LastPow2(uint64_t n) { return uint64_t(1) << (63 - __builtin_clzl(n | 1)); }

}  // namespace Ops::Base
