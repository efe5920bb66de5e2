// Starting SIMT threads, and what they ask of cpp/native/simt.
// The names that a source uses are generated from bindings/simt.py.
#pragma once
#include "mcore/bridge.h"

namespace mcore::simt {

struct Dim3 {
    uint32_t x, y, z;
    constexpr Dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
    constexpr uint64_t count() const { return uint64_t(x) * y * z; }
};

struct Indices {
    Dim3 thread, threads, block, blocks;
    int32_t lane;
};

// This core runs every `stride`-th block of a grid, from `first` on.
struct Work {
    Dim3 threads, blocks;
    int64_t first, stride;
    int64_t dynamic_ub_bytes;
    bool direct;  // Whether the function is the whole kernel, so that each block has a fresh UB.
    void (*body)(const void* closure);
    const void* closure;
};

// An atomic is `guardable` if a thread may first look whether it is needed: a stale value only makes
// it try in vain. An exchange is so while its operand is always the same.
struct Atomic {
    const char *operation, *type;
    enum { NEVER, ALWAYS, IF_CONSTANT } guardable;
    uint64_t operand;
};

enum class WarpOperation { BALLOT, ACTIVE, ALL, INDEX, UP, DOWN, XOR, SUM, LARGEST, SMALLEST };
enum class Lanes { SIGNED, UNSIGNED, SINGLE, HALF };  // A reduction's float comes as a double.
constexpr double PI = 3.14159265358979323846;
enum class Rounding { NEAREST, INWARDS, DOWN, UP, AWAY, ODD };

void run(const Work& work);
void bound(int64_t threads);  // `__launch_bounds__` becomes a call of this, first in its function.
void barrier();
void fence(bool device);
uint64_t warp(WarpOperation operation, uint64_t value, int64_t operand = 0, int64_t width = 32,
              Lanes lanes = Lanes::UNSIGNED);
void announce_atomic(const volatile void* address, size_t bytes, const Atomic& atomic);
int memory_of(const void* address);  // 0 for a thread's own, 1 for UB and 2 for GM.

// To a multiple of 2 ** `lowest`, or to `digits` significant bits if that is coarser.
long double rounded(long double value, int digits, int lowest, Rounding rounding);
double inverse_erfc(double value);
double scaled_erfc(double value);
double bessel_i(int order, double value);
double sine_of_pi_times(double value);
uint64_t reversed(uint64_t bits);
uint32_t permuted(uint64_t bytes, uint32_t selectors);

}  // namespace mcore::simt

extern "C" mcore::simt::Indices mcore_simt;
