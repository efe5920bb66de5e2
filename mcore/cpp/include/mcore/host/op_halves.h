// The 16-bit floats under the names that aclnn code and programs know, with their arithmetic.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "mcore/host/halves.h"

namespace op {
using Ops::Base::bfloat16, Ops::Base::fp16_t;
}

namespace Ops::Base {
template <class T>
concept Rounded = std::is_same_v<T, fp16_t> || std::is_same_v<T, bfloat16>;

#define MCORE_ROUNDED(sign)                                                  \
    template <Rounded T>                                                     \
    T operator sign(T a, T b) { return float(a) sign float(b); }             \
    template <Rounded T>                                                     \
    T& operator sign##=(T& a, std::type_identity_t<T> b) { return a = a sign b; }
MCORE_ROUNDED(+) MCORE_ROUNDED(-) MCORE_ROUNDED(*) MCORE_ROUNDED(/)
#undef MCORE_ROUNDED
}  // namespace Ops::Base
