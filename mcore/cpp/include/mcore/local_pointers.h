// Pointers into a core's buffers, and the chip's addresses that a kernel sees in their place.
//
// A pointer into UB is one that this process can follow, and its low half is the chip's address.
// A pointer into any other local buffer is the chip's address, with a tag if it is from an array.
// An integer is always the chip's address. toolchain/spaces puts the conversions into a source.
#pragma once
#include "mcore/bridge.h"

namespace mcore {

constexpr uint64_t LOCAL_REACH = 1ull << 31;
struct IntoUb {
    MCORE_UNWATCHED static uint64_t of(uint64_t at) {
        return at < LOCAL_REACH && on_core() ? (expose(-1), ub_address(at)) : at;
    }
};

// The tensor whose `GetPhyAddr` was called last, from the element that it was asked for.
inline struct { uint64_t address = ~0ul; int64_t bytes = 0, owner = -1; } addressed;
struct IntoTensor {
    MCORE_UNWATCHED static uint64_t of(uint64_t at) {
        const bool is_inside = at == addressed.address || at - addressed.address < uint64_t(addressed.bytes);
        return is_inside ? ub_address(at, ub_window(addressed.owner)) : IntoUb::of(at);
    }
};

struct OutOfUb {
    MCORE_UNWATCHED static uint64_t of(uint64_t at) {
        return ub_window_at(at) < 0 ? at : chip_address(at);
    }
};

template <class Conversion, class Target>
struct LocalAddress {
    uint64_t bits;
    template <class T>
    MCORE_UNWATCHED LocalAddress(T from) : bits((uint64_t)from) {
        constexpr bool may_be_null = std::is_pointer_v<T> || std::is_null_pointer_v<T>;
        if (bits || !may_be_null) bits = Conversion::of(bits);
    }
    MCORE_UNWATCHED operator Target() const { return (Target)bits; }
};

// `(T)x` becomes `(T)(Through<Conversion, T>)x`. A typedef may turn out to be no pointer after all.
template <class Conversion, class Target>
using Through = std::conditional_t<std::is_pointer_v<Target>, LocalAddress<Conversion, Target>, Target>;

template <class Conversion, class Target, class T>
MCORE_UNWATCHED Target local_cast(T&& from) {
    if constexpr (std::is_pointer_v<Target>) return LocalAddress<Conversion, Target>(from);
    else return reinterpret_cast<Target>(from);
}

// The pointer as the chip has it. If it leads into UB, the result cannot be followed.
template <class T>
MCORE_INLINE constexpr T* as_on_chip(T* pointer) {
    return __builtin_is_constant_evaluated() ? pointer : (T*)chip_address(uint64_t(pointer));
}

// `(T)x` becomes `(T)used_as<CastTo<T>>(x)`, where `T` names no address space.
template <class Target, class Conversion = IntoUb>
struct CastTo {
    template <class T>
    MCORE_INLINE static constexpr T of(T value) {
        if constexpr (std::is_pointer_v<T> && std::is_integral_v<Target>) {
            return as_on_chip(value);
        } else if constexpr (std::is_pointer_v<Target> && std::is_integral_v<T> && sizeof(T) == 8) {
            // 0 is the null pointer, unless it is the address that a tensor has just given.
            return value || !addressed.address ? Conversion::of(value) : 0;
        } else return value;
    }
};

// `a - b` becomes `a - used_as<Compared>(b)`, and likewise for comparisons.
struct Compared {
    template <class T>
    struct Right {
        T* pointer;
        constexpr operator T*() const { return pointer; }
#define MCORE_ON_CHIP(Result, sign)                                                     \
    template <class U>                                                                  \
    MCORE_INLINE friend constexpr Result operator sign(U* left, Right right) {          \
        return as_on_chip(left) sign as_on_chip(right.pointer);                         \
    }                                                                                   \
    template <class U> requires std::is_class_v<U>                                      \
    friend constexpr Result operator sign(const U& left, Right right) { return left sign right.pointer; }
        MCORE_ON_CHIP(auto, -) MCORE_ON_CHIP(bool, ==) MCORE_ON_CHIP(bool, !=)
        MCORE_ON_CHIP(bool, <) MCORE_ON_CHIP(bool, <=) MCORE_ON_CHIP(bool, >) MCORE_ON_CHIP(bool, >=)
#undef MCORE_ON_CHIP
    };
    template <class T>
    MCORE_INLINE static constexpr auto of(T value) {
        if constexpr (std::is_pointer_v<T>) return Right<std::remove_pointer_t<T>>{value};
        else return value;
    }
};

template <class Use, class T> requires(!std::is_class_v<T> && !std::is_union_v<T>)
MCORE_INLINE constexpr auto used_as(T value) { return Use::of(value); }
template <class Use, class T, class Plain = std::remove_reference_t<T>>
    requires(std::is_class_v<Plain> || std::is_union_v<Plain>)
MCORE_INLINE constexpr T&& used_as(T&& object) { return static_cast<T&&>(object); }

}  // namespace mcore
