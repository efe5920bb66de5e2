// Types, constants and traits that kernels take for granted.
#pragma once
#include "mcore/generated/kernel_types.h"

// Element types that can be named and moved, but have no arithmetic in C++.
#define MCORE_ELEMENT(name, storage, python)  \
    struct name { storage bits; };            \
    template <> constexpr const char* mcore::type_name<name>() { return python; }
MCORE_ELEMENT(int4b_t, uint8_t, "int4")
MCORE_ELEMENT(hifloat8_t, uint8_t, "hifloat8")
MCORE_ELEMENT(fp8_e4m3fn_t, uint8_t, "float8_e4m3fn")
MCORE_ELEMENT(fp8_e5m2_t, uint8_t, "float8_e5m2")
MCORE_ELEMENT(fp8_e8m0_t, uint8_t, "float8_e8m0fnu")
MCORE_ELEMENT(fp4x2_e2m1_t, uint8_t, "float4_e2m1fn")
MCORE_ELEMENT(fp4x2_e1m2_t, uint8_t, "float4_e1m2")
MCORE_ELEMENT(int4x2_t, uint8_t, "int8")
// The compiler's names for them.
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e5m2_t = fp8_e5m2_t;
using float8_e8m0_t = fp8_e8m0_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float4_e1m2x2_t = fp4x2_e1m2_t;

// A bfloat16_t computes as a float, and these round the result as an assignment does.
#define MCORE_ASSIGNMENT(sign) \
    inline bfloat16_t& operator sign##=(bfloat16_t& to, float value) { return to = float(to) sign value; }
MCORE_ASSIGNMENT(+) MCORE_ASSIGNMENT(-) MCORE_ASSIGNMENT(*) MCORE_ASSIGNMENT(/)
#undef MCORE_ASSIGNMENT

namespace AscendC {

using ::bfloat16_t, ::half, ::int4b_t, ::hifloat8_t, ::fp8_e4m3fn_t, ::fp8_e5m2_t, ::fp8_e8m0_t;
using ::fp4x2_e2m1_t, ::fp4x2_e1m2_t, ::int4x2_t;

template <class T>
struct Complex {
    using EleType = T;
    T real = 0, imag = 0;
    Complex() = default;
    constexpr Complex(T real, T imag) : real(real), imag(imag) {}
    template <class U, class = decltype(T(std::declval<U>()))>
    constexpr Complex(U real) : real(T(real)) {}
    bool operator==(const Complex&) const = default;
};

using TBufHandle = uint8_t*;
enum class TBufState : uint8_t { FREE, OCCUPIED, ENQUE, DEQUE };
using TEventID = int8_t;
using TTagType = int32_t;

constexpr int32_t AIC = 0, AIV = 1, MIX = 2;
constexpr int32_t BLOCK_CUBE = 16, CUBE_MAX_SIZE = 256, K_MAX_DIM = 8, K_MAX_SHAPE_DIM = 8;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_C0_SIZE = 32;
constexpr int32_t B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8, PAD_SIZE = 4;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, MAX_REPEAT_TIMES = 255;
constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {};
constexpr int32_t HALF_FACTOR = 2, ONE_BYTE_BIT_SIZE = 8, DEFAULT_BLOCK_SIZE = 256;
constexpr int32_t BYTE_PER_FRACTAL = 512, NCHW_CONV_ADDR_LIST_SIZE = 16;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr int32_t MIN_BLOCK_COUNT = 1, MAX_BLOCK_COUNT = 4095;
constexpr int32_t MAX_BLOCK_LEN = 65535, MAX_16BITS_STRIDE = 65535;
constexpr uint8_t HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;
constexpr uint8_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8, MRG_SORT_ELEMENT_LEN = 4;
constexpr uint8_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
constexpr uint16_t TWO_BLK_SIZE = 64;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8, BRCB_BROADCAST_NUMBER = 8;
constexpr uint32_t HALF_REPEAT_SIZE = 128, FLOAT_REPEAT_SIZE = 64, CACHE_LINE_SIZE = 64;
constexpr uint32_t F32_INF = 0x7F800000, F32_NEG_INF = 0xFF800000, F32_NAN = 0x7FC00000;
constexpr uint64_t FULL_MASK = ~uint64_t(0);
constexpr size_t RESERVED_WORKSPACE = 16 << 20;

// The 910B keeps the top of UB for its libraries, and the top of L1 for messages.
constexpr uint32_t TOTAL_UB_SIZE = MCORE_UB_BYTES, TMP_UB_SIZE = 8 << 10;
constexpr uint32_t TMP_UB_OFFSET = TOTAL_UB_SIZE - (MCORE_REGISTER_VECTORS ? 0 : TMP_UB_SIZE);
constexpr int32_t TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;
constexpr uint32_t TOTAL_L1_SIZE = MCORE_L1_BYTES, TOTAL_L0C_SIZE = MCORE_L0C_BYTES;
constexpr uint32_t TOTAL_L0A_SIZE = 64 << 10, TOTAL_L0B_SIZE = 64 << 10;
#if MCORE_REGISTER_VECTORS
constexpr uint32_t ONE_BLOCK_SIZE = 32, VECTOR_REG_WIDTH = 256, VECTOR_REG_WIDTH_2XVL = 512;
#endif
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

template <class T> struct LocalTensor;
enum class DataFormat;
struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[K_MAX_SHAPE_DIM] = {}, originalShape[K_MAX_SHAPE_DIM] = {};
    DataFormat dataFormat{};
    ShapeInfo() = default;
    ShapeInfo(uint8_t dim, const uint32_t* sizes, DataFormat format = {})
        : ShapeInfo(dim, sizes, dim, sizes, format) {}
    ShapeInfo(uint8_t dim, const uint32_t* sizes, uint8_t originalDim, const uint32_t* original,
              DataFormat format)
        : shapeDim(dim), originalShapeDim(originalDim), dataFormat(format) {
        if (dim > K_MAX_SHAPE_DIM || originalDim > K_MAX_SHAPE_DIM)
            mcore::fail("parameter", "a ShapeInfo has at most 8 dimensions");
        memcpy(shape, sizes, 4 * dim), memcpy(originalShape, original, 4 * originalDim);
    }
};
inline void put(mcore::Message& message, const ShapeInfo& info) {
    message.record("mcore.asc:ShapeInfo", 3);
    mcore::put_list(message, info.shape, info.shapeDim);
    mcore::put_list(message, info.originalShape, info.originalShapeDim);
    message.member("mcore.asc:DataFormat", int(info.dataFormat));
}

template <class T> using PrimT = T;
template <bool truth>
struct BoolInst {
    using Type = BoolInst;
    static constexpr bool value = truth;
};
using TrueType = BoolInst<true>;
using FalseType = BoolInst<false>;
template <class T, class U> using IsSameType = std::is_same<T, U>;
template <bool B, class T, class U> using Conditional = std::conditional<B, T, U>;
template <class T, class... Us>
constexpr bool SupportType() { return (std::is_same_v<T, Us> || ...); }

namespace Std {
using std::bool_constant, std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::false_type, std::integral_constant, std::is_base_of, std::is_convertible;
using std::is_integral, std::is_integral_v, std::is_same, std::is_same_v, std::is_signed;
using std::is_unsigned, std::remove_const, std::remove_cv, std::remove_reference, std::true_type;
using std::declval, std::is_void, std::remove_cv_t, std::remove_pointer, std::remove_reference_t;
using std::add_const, std::add_const_t, std::add_cv, std::add_cv_t, std::add_pointer;
using std::add_lvalue_reference, std::add_lvalue_reference_t, std::add_pointer_t, std::add_volatile;
using std::add_rvalue_reference, std::add_rvalue_reference_t, std::add_volatile_t, std::is_array;
using std::is_const, std::is_pointer, std::is_reference, std::remove_const_t, std::remove_pointer_t;
using std::remove_volatile, std::remove_volatile_t;
template <class T, class U> using IsSame = bool_constant<is_same_v<T, U>>;
template <class T> struct is_floating_point : std::bool_constant<mcore::is_float<T>> {};
template <class T> constexpr bool is_floating_point_v = mcore::is_float<T>;
template <class T, class... Us> using is_one_of = std::disjunction<std::is_same<T, Us>...>;
template <class T, class... Us> constexpr bool is_one_of_v = is_one_of<T, Us...>::value;
template <class T> constexpr T&& forward(remove_reference_t<T>& value) { return (T&&)value; }
template <class T, class U> constexpr T min(T a, U b) { return a < b ? a : b; }
template <class T, class U> constexpr T max(T a, U b) { return a > b ? a : b; }

// <tuple> would add a tenth of a second to every build.
template <class... Items> struct tuple {};
template <class First, class... Rest>
struct tuple<First, Rest...> {
    First first{};
    tuple<Rest...> rest;
    tuple() = default;
    constexpr tuple(First first, Rest... rest) : first(first), rest{rest...} {}
};
template <size_t...> struct index_sequence {};
template <size_t count> using make_index_sequence = index_sequence<__integer_pack(count)...>;
template <class> struct tuple_size;
template <class... Items>
struct tuple_size<tuple<Items...>> : integral_constant<size_t, sizeof...(Items)> {};
template <class Tuple> struct tuple_size<const Tuple> : tuple_size<Tuple> {};
template <class... Items>
constexpr tuple<Items...> make_tuple(Items... items) { return {items...}; }
template <size_t index, class Tuple>
constexpr auto& get(Tuple&& items) {
    if constexpr (index == 0) return items.first;
    else return get<index - 1>(items.rest);
}
}  // namespace Std

}  // namespace AscendC

#if MCORE_REGISTER_VECTORS
using complex32 = AscendC::Complex<half>;
using complex64 = AscendC::Complex<float>;
#else  // Some kernels define these names. For others, toolchain/diagnostics.py drops the prefix.
using mcore_spare_complex32 = AscendC::Complex<half>;
using mcore_spare_complex64 = AscendC::Complex<float>;
#endif
template <> constexpr const char* mcore::type_name<AscendC::Complex<half>>() { return "complex32"; }
template <> constexpr const char* mcore::type_name<AscendC::Complex<float>>() { return "complex64"; }

namespace mcore {
template <class T>
constexpr int64_t bits = AscendC::SupportType<T, int4b_t, fp4x2_e2m1_t, fp4x2_e1m2_t>() ? 4 : 8 * sizeof(T);

// Elements are loaded and stored as unsigned integers, which keeps the bits of a NaN.
template <class T>
using Word = std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                                std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
template <class T>
constexpr bool is_word = bits<T> == 8 * sizeof(Word<T>) && std::is_trivially_copyable_v<T>;
}  // namespace mcore
