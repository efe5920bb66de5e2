// How the high-level routines' arguments reach Python, where they differ from an instruction's.
#pragma once
#include "mcore/generated/kernel_tiling.h"
#include "mcore/sort_config.h"

namespace mcore {

using In = const Local&;
inline constexpr None none;

// A tensor that takes its shape along, and that may have no memory if the call does not use it.
struct Tile {
    In tensor;
    const AscendC::ShapeInfo& shape;
    template <class T> requires std::is_base_of_v<Local, T>
    Tile(const T& given) : tensor(given), shape(given.shape) {}
};
inline void put(Message& message, const Tile& given) {
    if (given.tensor.owner < 0) return put(message, none);
    if (given.shape.shapeDim) message.record("mcore.cpp.bridge.messages:shaped", 2);
    put(message, given.tensor);
    if (given.shape.shapeDim) put(message, given.shape);
}

template <class T> requires requires(const T* tiling) { mcore_struct_name(tiling); }
void put(Message& message, const T& tiling) {
    uint32_t words[sizeof tiling / 4];
    memcpy(words, &tiling, sizeof words);
    message.record("mcore.cpp.bindings.tilers:unpacked", 1 + sizeof words / 4);
    put(message, Name{mcore_struct_name(&tiling)});
    for (const uint32_t word : words) put(message, word);
}

// An argument of a function that leaves it to Python to choose a form.
template <class T>
decltype(auto) as_given(const T& value) {
    if constexpr (std::is_base_of_v<Local, T>) return In(value);
    else if constexpr (std::is_base_of_v<Global, T>) return static_cast<const Global&>(value);
    else if constexpr (is_float<T>) return Operand(value);
    else return Number(value);
}

// A tensor, or a number of any type.
template <class T>
using Source = std::conditional_t<std::is_base_of_v<Local, T>, In, Number>;

}  // namespace mcore
