// The keywords of the chip's compiler, and what toolchain/spaces turns some of them into.
#pragma once
#include "mcore/local_pointers.h"

#define __CCE__ 1
#define __aicore__
#define __host__
#define __host_aicore__
#define __BLOCK_LOCAL__
#define __schedmode__(mode)
#define __inout_pipe__(...)
#define __forceinline__ inline

// toolchain/vector_functions.py gives a `__simd_vf__` function the same scope.
#if MCORE_REGISTER_VECTORS
struct mcore_has_registers;
#define __VEC_SCOPE__ if (const ::mcore::reg::Function mcore_function; !mcore_function.runs) {} else
#define __simd_callee__
#define __no_simd_vf_fusion__
#define __local_mem__ __ubuf__
#ifndef MCORE_DIALECT
#define __simd_vf__
#endif
#endif

// Tiles only matter to a compiler that places them by itself.
#define __tf__
#define __in__
#define __out__
#define __cce_get_tile_ptr(...) (__VA_ARGS__)

// Address spaces outlast the preprocessor if the text is then rewritten.
#ifdef MCORE_DIALECT
#define MCORE_SPACE(name) name
#else
#define MCORE_SPACE(name)
#endif
#define __gm__ MCORE_SPACE(__gm__)
#define __ubuf__ MCORE_SPACE(__ubuf__)
#define __cbuf__ MCORE_SPACE(__cbuf__)
#define __ca__ MCORE_SPACE(__ca__)
#define __cb__ MCORE_SPACE(__cb__)
#define __cc__ MCORE_SPACE(__cc__)
#define __fbuf__ MCORE_SPACE(__fbuf__)
#define __biasbuf__ MCORE_SPACE(__biasbuf__)
#define __ssbuf__ MCORE_SPACE(__ssbuf__)

#if defined(MCORE_UB_BYTES) && !defined(MCORE_BARE)
constexpr uint64_t ASC_UB_SIZE = MCORE_UB_BYTES, ASC_L0C_SIZE = MCORE_L0C_BYTES;
constexpr uint64_t ASC_L1_SIZE = 512 << 10, ASC_L0A_SIZE = 64 << 10, ASC_L0B_SIZE = 64 << 10;
#endif

#ifndef __aarch64__
using __fp16 = half;
#endif

// toolchain/spaces/probe.py replaces this line in its copy of a source.
namespace mcore { constexpr bool probing = false; }

namespace mcore {

// `__ubuf__ T tile[N];` becomes `static T (&tile)[N] = Placed{"UB", "tile"};`.
struct Placed {
    const char *memory, *name;
    uint64_t alignments = 0;  // A bit for each that the declaration asks for.
    template <class Array>
    operator Array&() const {
        const auto at = call<uint64_t>("mcore.asc.tpipe.arrays:place_array", Name{memory},
                                       uint64_t(sizeof(Array)), Name{name}, alignments);
        if (MCORE_REGISTER_VECTORS && *memory == 'U') expose_arrays();
        const auto window = call<int64_t>("mcore.operands.addresses:window_at", Name{memory}, Operand(at));
        // Addresses in FB and BT are packed into registers, where a tag would be in the way.
        return *(Array*)(*memory == 'U' ? ub_address(at, window) : *memory == 'L' ? tagged(at, window) : at);
    }
};

// `int q = a / b;` becomes `int q = divided<'/'>(a, b, &q);`. divisions.cpp says why.
template <char sign, class A, class B, class Variable>
MCORE_INLINE constexpr auto divided(A a, B b, const Variable* variable) {
    if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
        if (!b) return divided_by_zero(variable, sizeof *variable), Variable(NO_QUOTIENT);
        return Variable(sign == '/' ? a / b : a % b);
    } else if constexpr (sign == '/') return a / b;
    else return a % b;
}

template <int>
struct ChosenByAddressSpace;

enum class Space { GM, UB, STACK };

MCORE_UNWATCHED inline bool lies_in(Space space, uint64_t at) {
    constexpr uint64_t STACK_BYTES = 8 << 20;
    if (space == Space::GM) return window_at((void*)at) >= 0;
    return space == Space::UB ? OutOfUb::of(at) != at : at - uint64_t(&at) < STACK_BYTES;
}

// Starts an overload which the chip's compiler would not choose for a pointer into `space`.
MCORE_UNWATCHED constexpr void refuse_space(const volatile void* pointer, Space space) {
    if (!__builtin_is_constant_evaluated() && on_core() && lies_in(space, uint64_t(pointer))) {
        fail("unsupported", "choosing an overload by a pointer's address space is not emulated");
    }
}

}  // namespace mcore
