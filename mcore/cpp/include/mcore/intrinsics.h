// The compiler's built-in names, and what the intrinsics of bindings/intrinsics.py rest on.
#pragma once
#include "mcore/dialect.h"

namespace __cce_scalar {}
using namespace __cce_scalar;

using float16_t = half;
using float32_t = float;
enum event_t : int32_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3,
                         EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace mcore {

// bindings/intrinsics.py looks for this word, since the 950's intrinsics have other parameters.
#if !MCORE_REGISTER_VECTORS
struct mcore_tensor_intrinsics;
#endif

// A mode. The compiler takes a number for it, or a member of any enumeration.
struct Choice {
    int64_t value;
    template <class T>
        requires(std::is_enum_v<T> || std::is_integral_v<T>)
    MCORE_UNWATCHED Choice(T from) : value(int64_t(from)) {}
    MCORE_UNWATCHED explicit operator int64_t() const { return value; }
};

// The integers of a call, which Python takes as one argument.
template <size_t N>
struct Fields { uint64_t words[N + 1]; };
template <size_t N>
MCORE_UNWATCHED void put(Message& message, const Fields<N>& fields) {
    message.fields(fields.words, N);
}

MCORE_UNWATCHED inline Global in_gm(const volatile void* pointer, const char* type) {
    Global tensor;
    tensor.address = int64_t(windowed((const void*)pointer)), tensor.type = type;
    tensor.owner = window_at((void*)tensor.address);
    return tensor;
}

// The second address that some pointers carry. The top byte may hold the tag of an array.
MCORE_UNWATCHED inline uint64_t upper_half(uint64_t pointer) { return OutOfUb::of(pointer) >> 32 & 0xFFFFFF; }

// The mask registers, as `Held` of isa/intrinsics/table.py describes them.
inline struct { int64_t mode = -1, has_bits = 0, high = 0, low = 0; } held;

MCORE_UNWATCHED inline void write_masks() {
    const int64_t mode = held.mode, has_bits = held.has_bits, high = held.high, low = held.low;
    held.mode = -1, held.has_bits = held.high = held.low = 0;
    call("mcore.isa.intrinsics.scalar:write_masks", mode, has_bits, high, low);
}

// A planned intrinsic needs nothing of the mask registers that it does not send.
template <class... Arguments>
MCORE_UNWATCHED void issue(const char* callee, const Arguments&... args) {
    const auto waiting = deferred;
    deferred = nullptr;
    Message message(callee);
    (put(message, args), ...);
    message.send();
    deferred = waiting;
}

// VA0 to VA7, and one more that is never set. Each address is stored inverted, so all start unset.
inline uint32_t address_registers[9][8];

// The 32 bits with which a number fills memory.
template <class T>
MCORE_UNWATCHED uint32_t pattern(T value) {
    if constexpr (sizeof(T) == 2) return __builtin_bit_cast(uint16_t, value) * 0x10001u;
    else if constexpr (!is_float<T>) return value;
    else return __builtin_bit_cast(uint32_t, float(value));
}

}  // namespace mcore

// With their empty packs, these give way to a library's own `min` and `max`.
template <class T, class U, class... None> requires(sizeof...(None) == 0)
constexpr std::common_type_t<T, U> min(T a, U b, None...) { return a < b ? a : b; }
template <class T, class U, class... None> requires(sizeof...(None) == 0)
constexpr std::common_type_t<T, U> max(T a, U b, None...) { return a > b ? a : b; }

// The scalar unit's own. They have a namespace so that a kernel may have one of their names, and
// `sqrt` takes its argument by a conversion so that a program's <cmath> prevails.
namespace mcore::scalar_unit {
template <class Value>
struct Taken {
    Value value;
    template <class T>
        requires(std::is_integral_v<Value> ? std::is_integral_v<T> : is_float<T>)
    Taken(T from) : value(from) {}
};
inline float sqrt(Taken<float> x) { return __builtin_sqrtf(x.value); }
inline int64_t sqrt(Taken<int64_t> x) { return __builtin_sqrtl(__builtin_fabsl(x.value)); }
template <class T>
    requires(std::is_integral_v<T> || is_float<T>)
constexpr T abs(T value) { return value < 0 ? T(-value) : value == 0 ? T(0) : value; }
}  // namespace mcore::scalar_unit
using namespace mcore::scalar_unit;
