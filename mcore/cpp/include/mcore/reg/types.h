// The types of register-level code. bindings/registers.py says how this text reaches a source.

// A pointer to a register is a pointer to a `Register`, so kernels may cast between their types.
template <class T>
struct mcore_vector {
    mcore::reg::Register value;
    UNWATCHED mcore_vector() { mcore::reg::blank(value); }
    UNWATCHED mcore_vector(int size, uint32_t count, int step) { mcore::reg::enable(value, size, count, step); }
};
using vector_bool = mcore_vector<void>;
struct vector_align { mcore::reg::Unaligned value; };
struct vector_address { int64_t offset = 0, step = 0; };  // In bytes. `step` is the innermost loop's.

namespace AscendC {

enum class SpecialPurposeReg { AR };

namespace Reg {

enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class HistogramsBinType { BIN0, BIN1 };
enum class HistogramsType { FREQUENCY, ACCUMULATE };
enum class HighLowPart { LOWEST, HIGHEST };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
enum class LoadDist {
    DIST_NORM, DIST_BRC_B8, DIST_BRC_B16, DIST_BRC_B32, DIST_US_B8 = 6, DIST_US_B16, DIST_DS_B8,
    DIST_DS_B16, DIST_BDINTLV, DIST_DINTLV_B8, DIST_DINTLV_B16, DIST_UNPACK_B8, DIST_UNPACK_B16,
    DIST_BLK, DIST_E2B_B16, DIST_E2B_B32, DIST_UNPACK_B32, DIST_DINTLV_B32, DIST_UNPACK4_B8,
    DIST_SPLT4CHN_B8, DIST_SPLT2CHN_B8, DIST_SPLT2CHN_B16
};
enum class StoreDist {
    DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32, DIST_FIRST_ELEMENT_B8, DIST_FIRST_ELEMENT_B16,
    DIST_FIRST_ELEMENT_B32, DIST_PACK_B16, DIST_PACK_B32, DIST_INTLV_B8, DIST_INTLV_B16,
    DIST_PACK_B64, DIST_INTLV_B32, DIST_PACK4_B32, DIST_MRG4CHN_B8, DIST_MRG2CHN_B8,
    DIST_MRG2CHN_B16, DIST_NORM
};
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK = 1 };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class PairReduce { SUM };
using AscendC::ReduceType;

struct DefaultType {};
struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};
constexpr CastTrait castTrait{};

struct RegTrait { int REG_NUM = 1; };
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};

template <class T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor {
    using ActualT = T;
    using RegType = mcore_vector<T>;
    static constexpr RegTrait trait = regTrait;
    static constexpr int REG_NUM = regTrait.REG_NUM;
    static constexpr mcore::reg::Kind mcore_kind{mcore::reg::element<T>, sizeof(T), REG_NUM == 2};
    RegType reg[REG_NUM];
    UNWATCHED RegTensor() {}
    operator RegType&() { return reg[0]; }
};
template <class T, const RegTrait& other = RegTraitNumOne>
constexpr bool CheckRegTrait() { return T::REG_NUM == other.REG_NUM; }

using MaskReg = vector_bool;
using AddrReg = vector_address;
using UnalignReg = vector_align;
using UnalignRegForLoad = vector_align;
using UnalignRegForStore = vector_align;

// What the forms are written in.
namespace unit = mcore::reg;
template <class U> concept AnyRegister = requires { U::mcore_kind; };
template <class U> concept AnyScalar = !AnyRegister<U>;
template <class U> constexpr bool mcore_merges(U mode) {
    if constexpr (std::is_pointer_v<U>) return mode->mrgMode == MaskMergeMode::MERGING;
    else return mode == MaskMergeMode::MERGING;
}
template <class U> constexpr bool mcore_keeps_subnormals(U mode) {
    if constexpr (std::is_pointer_v<U>) return mcore_keeps_subnormals(mode->algo);
    else return false;
}
template <auto mode> constexpr unit::Mode mcore_mode{mcore_merges(mode), mcore_keeps_subnormals(mode)};

// A scalar operand as an element of type `T`.
template <class T, class U>
UNWATCHED uint64_t mcore_bits(const U& scalar) {
    union { uint64_t bits; T element; } both{0};
    if constexpr (std::is_same_v<T, U> || std::is_convertible_v<U, T>) both.element = T(scalar);
    else if constexpr (std::is_integral_v<U>) both.bits = scalar;
    else both.element = T(float(scalar));
    return both.bits;
}

}  // namespace Reg
namespace MicroAPI = Reg;
}  // namespace AscendC

namespace mcore::reg {

// SIMT threads convert 8-bit floats as registers do.
template <class To, class From>
UNWATCHED To cast_element(From from, bool saturating, int8_t rounding) {
    const uint64_t bits = cast({element<To>, sizeof(To)}, {element<From>, sizeof(From)}, {0, saturating, rounding},
                               __builtin_bit_cast(Word<From>, from));
    return __builtin_bit_cast(To, Word<To>(bits));
}

template <class To, template <class> class Pair, class From>
Pair<To> cast_pair(Pair<From> from, bool saturating = false, AscendC::RoundMode mode = AscendC::RoundMode::CAST_RINT) {
    return {cast_element<To>(from.x, saturating, int8_t(mode)), cast_element<To>(from.y, saturating, int8_t(mode))};
}

// A vector function lasts as long as this. One that is nested in another is a part of it.
struct Function {
    bool runs;
    UNWATCHED Function() : runs(begin(*(void**)__builtin_frame_address(0), __builtin_dwarf_cfa())) {
        asm volatile("" ::"r"(&mcore_vector_buffer));
    }
    UNWATCHED ~Function() { if (runs) end(); }
};

}  // namespace mcore::reg
