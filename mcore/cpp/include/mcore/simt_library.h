// The SIMT interface as kernels see it. These templates do the work, and toolchain/source.py
// replaces the last word with the names that a source uses, from bindings/simt.py.
#pragma once
#include "mcore/simt.h"

#define __simt_vf__ __attribute__((mcore_simt_function))
#define __simt_callee__
#define __SIMT_DEVICE_FUNCTIONS_DECL__
#define LAUNCH_BOUND(threads) __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

namespace mcore::simt {

constexpr uint64_t MOST_BLOCKS = 65535;  // A launch of more is refused as any other is.

template <class Body>
void start(Work work, const Body& body) {
    MCORE_MENTION(&mcore_vector_buffer);
    work.dynamic_ub_bytes = dynamic_ub_bytes, work.closure = &body;
    work.body = [](const void* closure) { (*(const Body*)closure)(); };
    run(work);
}

template <auto function, class... Arguments>
MCORE_UNWATCHED void call_threads(Dim3 threads, Arguments... args) {
    const auto body = [&]() MCORE_UNWATCHED { function(args...); };
    start({threads, uint32_t(block_num), block_idx, block_num}, body);
}

// `kernel<<<blocks, threads, bytes, stream>>>`. Each vector core runs its share of the blocks.
template <class Kernel, class Find, class Stream>
auto grid_launcher(const char* name, Kernel kernel, Find find, Dim3 blocks, Dim3 threads, int64_t ub_bytes, Stream stream) {
    const auto on_core = [=](Launched, auto&... args) {
        const auto body = [&]() MCORE_UNWATCHED { kernel(Launched{}, args...); };
        start({threads, blocks, block_idx, block_num, 0, true}, body);
    };
    const auto cores = call<uint64_t>("chip_figure", Name{"vector_cores"}), count = blocks.count();
    return launcher(name, on_core, find, count < cores || count > MOST_BLOCKS ? count : cores, ub_bytes, stream);
}

template <class T>
struct alignas(2 * sizeof(T)) Vector2 { T x, y; };
template <class T>
struct Vector3 { T x, y, z; };
template <class T>
struct alignas(4 * sizeof(T)) Vector4 { T x, y, z, w; };

template <class T>
constexpr bool is_pair = false;
template <class T>
constexpr bool is_pair<Vector2<T>> = true;
template <class T>
concept Narrow = is_float<T> && sizeof(T) == 2;

#define MCORE_SIMT_OPERATOR(sign)                                                                \
    template <Narrow T>                                                                          \
    Vector2<T> operator sign(Vector2<T> a, Vector2<T> b) { return {T(a.x sign b.x), T(a.y sign b.y)}; } \
    template <Narrow T>                                                                          \
    Vector2<T>& operator sign##=(Vector2<T>& a, Vector2<T> b) { return a = a sign b; }
MCORE_SIMT_OPERATOR(+) MCORE_SIMT_OPERATOR(-) MCORE_SIMT_OPERATOR(*) MCORE_SIMT_OPERATOR(/)
#undef MCORE_SIMT_OPERATOR

// The digits, the exponent of the least step and the largest value of a float type.
template <class T>
constexpr int DIGITS = sizeof(T) == 4 ? 24 : std::is_same_v<T, half> ? 11 : 8;
template <class T>
constexpr int LEAST = std::is_same_v<T, half> ? -24 : -125 - DIGITS<T>;
template <class T>
constexpr float LARGEST = sizeof(T) == 4 ? __FLT_MAX__ : std::is_same_v<T, half> ? 65504 : 0x1.FEp127;

// By `RoundMode`.
constexpr Rounding ROUNDINGS[] = {Rounding::NEAREST, Rounding::NEAREST, Rounding::DOWN, Rounding::UP,
                                  Rounding::AWAY,    Rounding::INWARDS, Rounding::ODD};

// Integers always saturate. Floats do so if asked, and only while CTRL lets them.
template <class To, Rounding rounding, bool saturating = false, class From>
To converted(From from) {
    if constexpr (is_pair<To>) {
        using Item = decltype(To::x);
        return {converted<Item, rounding, saturating>(from.x), converted<Item, rounding, saturating>(from.y)};
    } else if constexpr (is_float<To> && is_float<From> && !std::is_same_v<To, From> && !saturating &&
                         (rounding == Rounding::NEAREST || sizeof(To) == 4)) {
        return To(float(from));
    } else {
        const long double exact = std::conditional_t<is_float<From>, float, From>(from);
        if constexpr (std::is_same_v<To, From>) {
            return To(float(rounded(exact, 64, 0, rounding)));
        } else if constexpr (std::is_integral_v<To>) {
            constexpr To most = std::make_unsigned_t<To>(-1) >> std::is_signed_v<To>, least = ~most;
            const long double whole = rounded(exact, 64, 0, rounding);
            return whole >= most ? most : whole <= least ? least : whole == whole ? To(whole) : 0;
        } else {
            const long double near = rounded(exact, DIGITS<To>, LEAST<To>, rounding);
            if (near <= LARGEST<To> && near >= -LARGEST<To>) return To(float(near));
            const float limit = near < 0 ? -LARGEST<To> : LARGEST<To>;
            if constexpr (saturating) {
                if (!AscendC::GetCtrlSpr<60, 60>() || !AscendC::GetCtrlSpr<48, 48>()) return To(near == near ? limit : 0);
            }
            const bool inwards = rounding == Rounding::INWARDS || rounding == Rounding::ODD ||
                                 rounding == (near < 0 ? Rounding::UP : Rounding::DOWN);
            return To(inwards && __builtin_isfinite(near) ? limit : float(near) * 2);
        }
    }
}

// `function` on floats, applied to any float type, and to each half of a pair.
template <class Function, class T, class... Others>
T lifted(Function function, T first, Others... others) {
    if constexpr (is_pair<T>) return {lifted(function, first.x, others.x...), lifted(function, first.y, others.y...)};
    else if constexpr (std::is_same_v<decltype(function(1.f, decltype(void(others), 1.f)()...)), double>) {
        return T(float(sizeof(T) == 4 ? function(first, others...)
                                      : rounded(function(first, others...), 24, -149, Rounding::ODD)));
    } else return T(function(float(first), float(others)...));
}

template <class T>
using Plain = std::remove_cv_t<T>;

// `update` gives the new value from the old. Other cores are processes that may run meanwhile.
template <class T, class Update>
MCORE_UNWATCHED Plain<T> atomically(T* address, Atomic atomic, Update update) {
    using Bits = Word<Plain<T>>;
    address = (T*)windowed((const void*)address);
    if constexpr (is_pair<Plain<T>>) atomic.type = type<decltype(T::x)>.name;
    else atomic.type = type<T>.name;
    announce_atomic(address, sizeof(T), atomic);
    Bits old = __atomic_load_n((Bits*)address, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n((Bits*)address, &old, __builtin_bit_cast(Bits, Plain<T>(update(__builtin_bit_cast(Plain<T>, old)))),
                                        false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}
    return __builtin_bit_cast(Plain<T>, old);
}

template <class T>
bool same_bits(T a, T b) { return __builtin_bit_cast(Word<T>, a) == __builtin_bit_cast(Word<T>, b); }

// NaN loses against any number.
template <bool larger, class T>
T extreme(T a, T b) {
    if constexpr (is_pair<T>) return {extreme<larger>(a.x, b.x), extreme<larger>(a.y, b.y)};
    else if constexpr (is_float<T>) return T(larger ? __builtin_fmaxf(a, b) : __builtin_fminf(a, b));
    else return a > b == larger ? a : b;
}

template <WarpOperation operation, class T>
T shuffled(T value, int64_t operand, int32_t width) {
    return __builtin_bit_cast(T, Word<T>(warp(operation, __builtin_bit_cast(Word<T>, value), operand, width)));
}

template <WarpOperation operation, class T>
T reduced(T value) {
    if constexpr (is_float<T>) {
        const auto lanes = std::is_same_v<T, half> ? Lanes::HALF : Lanes::SINGLE;
        return T(__builtin_bit_cast(double, warp(operation, __builtin_bit_cast(uint64_t, double(value)), 0, 32, lanes)));
    } else return warp(operation, value, 0, 32, std::is_signed_v<T> ? Lanes::SIGNED : Lanes::UNSIGNED);
}

inline double norm(int count, const float* values) {
    double sum = 0;
    for (int at = 0; at < count; ++at) sum += double(values[at]) * values[at];
    return __builtin_sqrt(sum);
}

template <class T>
T high_product(T a, T b) {
    using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    return Wide(a) * b >> 8 * sizeof(T);
}

}  // namespace mcore::simt

namespace mcore {
template <class Kernel, class Find, class Blocks, class... Others>
    requires starts_threads<Others...>
auto launcher(const char* name, Kernel kernel, Find find, Blocks blocks, Others... others) {
    return simt::grid_launcher(name, kernel, find, blocks, others...);
}
}  // namespace mcore

namespace AscendC {

constexpr uint32_t GetUBSizeInBytes() { return TOTAL_UB_SIZE; }

// The two numbers with which `Simt::UintDiv` divides by `divisor`, by Granlund and Montgomery's method.
template <class T>
void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
    shift = divisor > 1 ? 64 - __builtin_clzl(divisor - 1) : 0;
    const unsigned __int128 one = 1;
    magic = divisor ? (((one << shift) - divisor) << 8 * sizeof(T)) / divisor + 1 : 0;
}

}  // namespace AscendC

#line 1 "<generated>"
mcore_simt_declarations
