// A small template library, written as those for the chip's compiler are.
#pragma once
#define DEVICE [aicore] inline __attribute__((always_inline))

namespace lib {

template <class T> struct Plain { using type = T; };
template <class T> struct Plain<__gm__ T> { using type = T; };

template <bool in_ub, class T> struct Space { using type = __cbuf__ T*; };
template <class T> struct Space<true, T> { using type = __ubuf__ T*; };

template <bool in_ub, class T>
struct Tile {
    using Data = typename Space<in_ub, typename Plain<T>::type>::type;
    Data data;
};

template <class Tile>
__tf__ DEVICE void Assign(Tile __out__& tile, uintptr_t address) {
    tile.data = reinterpret_cast<typename Tile::Data>(address);
}

// Each of these traits has the same answer with address spaces and without.
template <class T> struct InGm { using Element = __gm__ typename Plain<T>::type; };
template <class T> constexpr bool is_int = (std::is_same<T, __gm__ int>::value) || std::is_same_v<T, int>;
static_assert(is_int<InGm<int>::Element> && std::is_same_v<InGm<__gm__ int>::Element, __gm__ int>);
using Index = std::conditional_t<std::is_same_v<InGm<int>::Element, __gm__ int>, int, long>;

template <class T> DEVICE T First(__gm__ T* from) { return from[0]; }
template <class T> DEVICE T First(__ubuf__ T* from) { return from[0]; }
DEVICE int Where(__ubuf__ void*) { return 1; }
DEVICE int Where(__cbuf__ void* anywhere) { return 2; }

// g++ would take the overload that is no template for each pointer to int.
template <class T> DEVICE int InUbOnly(T*) { return 0; }
DEVICE int InUbOnly(__ubuf__ int*) noexcept { return 1; }
template <class T> DEVICE int Private(__gm__ T* from) { return 0; }
DEVICE int Private(int* from) { return 1; }
template <class T> DEVICE int Special(T* from) { return 0; }
template <> DEVICE int Special<int>(int* from) { return 1; }

template <int BASE>
class ByKind {
    struct Base { constexpr Base(int) {} };
    template <class T, class U = T> struct Width { static constexpr int value = sizeof(T); };
    template <class T> struct Width<T*, T*> { static constexpr int value = 3; };
    template <> struct Width<void> { static constexpr int value = -1; };
    template <> struct Width<short> : Base { Width() : Base(0) {} static constexpr int value = 7; };
    struct Pair { [aicore] inline Pair() = default; int a, b; };

public:
    template <int32_t KIND = g_coreType>
    [host, aicore] int operator()(int x, int y = 5);
    template <>
    DEVICE int operator()<AscendC::AIC>(int x, int y) { return BASE + x + y; }
    template <>
    DEVICE int operator()<AscendC::AIV>(int x, int y) {
        return Width<void>::value * Width<short>::value * Width<int*>::value * Pair{1, 2}.b;
    }

    template <class T, class = void> static int Rank(T, T*) { return 0; }
    template <class T> static int Rank(T) { return 1; }
    template <> int Rank<float>(float mcore) { int T = 2; return T; }
    template <class T> static int Rank(T*) { return 3; }
    template <class T = half> static int Size(AscendC::LocalTensor<T>) { return 0; }
    template <> int Size<int>(AscendC::LocalTensor<int>) { return 4; }
};

template <class T, class U> constexpr T min(const T& a, const U& b) { return -1; }

template <class To, class From>
DEVICE void Move(To to, From from) {
    AscendC::DataCopy(to, from, 8);
}
template <class T>
DEVICE void ThereAndBack(AscendC::GlobalTensor<T> in_gm, AscendC::LocalTensor<T> in_ub) {
    Move(in_ub, in_gm);
    Move(in_gm, in_ub);  // no flag
}
template <class T>
DEVICE void Echo(AscendC::GlobalTensor<T> in_gm, int address) {
    ThereAndBack(in_gm, AscendC::LocalTensor<T>(AscendC::TPosition::VECCALC, address, 8));
}

template <class Kernel>
struct Launcher {
    int32_t* out;
    void Run(uint32_t blocks, void* stream);
};

}  // namespace lib
