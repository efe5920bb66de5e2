// What code leaves in the compiled library for toolchain/kernels.py to read. None of it does any work.
#pragma once
#include <new>

#include "mcore/protocol/marks.h"

// Adds an edge to the call graph, from the function that contains this to a symbol.
#define MCORE_MENTION(address) asm volatile("" ::"r"(address))

// A static variable is kept even where the code around it is dead, and is named after its function.
#define MCORE_DECLARE(name, ...) \
    { __attribute__((used)) static const ::mcore::Declaration name{__VA_ARGS__}; }

extern "C" {
__attribute__((visibility("hidden"))) inline char mcore_vector_buffer, mcore_cube_buffer,
    mcore_unknown_buffer, mcore_no_buffer;
}

// Which kind of core has a buffer. `known` says whether the compiler has its position as a constant.
#define MCORE_BUFFER(known, in_gm, in_ub)                      \
    MCORE_MENTION(!(known)  ? &mcore_unknown_buffer            \
                  : (in_gm) ? &mcore_no_buffer                 \
                  : (in_ub) ? &mcore_vector_buffer : &mcore_cube_buffer)
#define MCORE_BUFFER_AT(position)                                            \
    MCORE_BUFFER(__builtin_constant_p(position),                             \
                 (position) == TPosition::GM || (position) == TPosition::CO2, \
                 (position) >= TPosition::VECIN && (position) <= TPosition::VECCALC)

namespace mcore {

// Python calls this for a struct's defaults, and finds the struct's layout by its parameter.
template <class T>
void write_initial(T* to) {
    if constexpr (std::is_default_constructible_v<T>) new (to) T();
}
template <class T>
void describe() {
    if constexpr (std::is_class_v<T>) MCORE_MENTION(&write_initial<std::remove_cv_t<T>>);
}

}  // namespace mcore
