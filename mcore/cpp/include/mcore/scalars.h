// Scalar functions.
#pragma once

namespace mcore {
template <class T>
auto promoted(T value) {
    if constexpr (is_float<T>) return double(value);
    else if constexpr (std::is_pointer_v<T>) return as_on_chip(value);
    else return value;
}
}  // namespace mcore

namespace AscendC {

template <class... Values>
void printf(const char* format, Values... values) { ::printf(format, mcore::promoted(values)...); }
template <class... Values>
void PRINTF(const char* format, Values... values) { AscendC::printf(format, values...); }

template <class T>
T ReadGmByPassDCache(__gm__ T* address) {
    return mcore::call<T>("mcore.asc:read_gm_bypass_dcache", mcore::pointer(address));
}
template <class T>
void WriteGmByPassDCache(__gm__ T* address, std::common_type_t<T> value) {
    mcore::call("mcore.asc:write_gm_bypass_dcache", mcore::pointer(address), mcore::Operand(value));
}
template <class T, TPosition position = TPosition::MAX>
void SetPadValue(T value) {
    mcore::call("mcore.asc:set_pad_value", mcore::Scalar<T>{value}, position);
}
template <class T>
void SetLoadDataPaddingValue(T value) {
    mcore::call("mcore.asc:set_load_data_padding_value", mcore::Scalar<T>{value});
}
inline void GetArchVersion(uint32_t& version) {
    version = mcore::call<uint32_t>("mcore.asc:get_arch_version");
}
template <class T>
void SetSysWorkspaceForce(T* workspace) {
    mcore::call("mcore.asc.tpipe.workspace:move_workspace", mcore::pointer(workspace));
}
template <class T>
GM_ADDR GetUserWorkspace(T* workspace) {
    if (mcore::cpu_debug) return (GM_ADDR)workspace;
    return mcore::call<GM_ADDR>("mcore.asc:get_user_workspace", mcore::pointer(workspace));
}

inline uint64_t mcore_control() { return mcore::call<uint64_t>("mcore.isa.reg.control:get_ctrl"); }
template <int8_t first, int8_t last>
int64_t GetCtrlSpr() { return mcore_control() >> first & ((2ul << (last - first)) - 1); }
template <int8_t first, int8_t last>
void SetCtrlSpr(int64_t value) {
    const uint64_t old = mcore_control(), changed = (old ^ value << first) & ((2ul << last) - (1ul << first));
    if (changed) mcore::call("mcore.isa.reg.control:set_ctrl", old ^ changed);
}
#if MCORE_REGISTER_VECTORS
template <int8_t first, int8_t last>
void ResetCtrlSpr() { SetCtrlSpr<first, last>(1ul << 60 >> first); }
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
#endif

inline void SetSyncBaseAddr(uint64_t) {}  // Cross-core flags need no memory here.
inline void Barrier() {}  // It only stops the compiler from moving code.

// The library's own helpers, which kernels call too.
struct AscendCUtils {
    static constexpr int32_t GetBitSize(int32_t bytes) { return 8 * bytes; }
    static constexpr int32_t GetC0Size() { return DEFAULT_C0_SIZE; }
    static constexpr int32_t GetC0Count(int32_t bytes) { return DEFAULT_C0_SIZE / bytes; }
    static constexpr int32_t GetDefaultBlockNum() { return DEFAULT_BLK_NUM; }
    template <class = void>
    static int64_t GetRsvdCnt() { return GetGatherMaskRemainCount(); }
    static void SetOverflow(uint64_t gives_infinity) { SetCtrlSpr<48, 48>(gives_infinity == 1); }
    template <class T, bool sets = true>
    static void SetMask(uint64_t high, uint64_t low) { if (sets) SetVectorMask<T>(high, low); }
    template <class T, bool sets = true>
    static void SetMask(int32_t lanes) {
        auto first = [](int32_t count) { return count < 64 ? (1ul << count) - 1 : FULL_MASK; };
        if (lanes >= 8 * DEFAULT_BLOCK_SIZE / mcore::bits<T> && lanes != 64) lanes = 128;
        SetMask<T, sets>(lanes > 64 ? first(lanes - 64) : 0, first(lanes));
    }
    template <class>
    static void SetMaskCount() { AscendC::SetMaskCount(); }
    template <class>
    static void SetMaskNorm() { AscendC::SetMaskNorm(); }
    template <bool sets = true>
    static void ResetMask() { if (sets) AscendC::ResetMask(); }
};

template <class T>
MCORE_INLINE constexpr float ToFloat(T value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }
inline bfloat16_t Cast(float value) { return value; }
inline float Cast(bfloat16_t value) { return value; }

// Loops call these for every element, so they do not wait for isa/scalar/bit_ops.py. It still
// reports the template arguments that the chip refuses, and a test holds the two equal.
template <class From, class To, RoundMode mode>
MCORE_UNWATCHED To ScalarCast(From given) {
    const float value = given;
    if constexpr (std::is_same_v<To, half> && mode == RoundMode::CAST_ODD) {
        const float nearest = half(value);
        const uint16_t inwards = __builtin_fabsf(nearest) > __builtin_fabsf(value);
        const uint16_t bits = __builtin_bit_cast(uint16_t, half(value)) - inwards | nearest != value;
        return __builtin_bit_cast(half, bits);
    } else if constexpr (std::is_same_v<To, int32_t> && mode >= RoundMode::CAST_RINT &&
                         mode <= RoundMode::CAST_ROUND) {
        const float whole = mode == RoundMode::CAST_RINT    ? __builtin_rintf(value)
                            : mode == RoundMode::CAST_FLOOR ? __builtin_floorf(value)
                            : mode == RoundMode::CAST_CEIL  ? __builtin_ceilf(value)
                                                            : __builtin_roundf(value);
        return whole >= 0x1p31f ? INT32_MAX : whole < -0x1p31f ? INT32_MIN : whole == whole ? To(whole) : 0;
    } else return mcore::call<To>("mcore.asc:scalar_cast", mcore::Number(value), mcore::type<To>, mode);
}
template <int bit>
int64_t ScalarGetCountOfValue(uint64_t bits) {
    if constexpr (bit == 0 || bit == 1) return __builtin_popcountl(bit ? bits : ~bits);
    else return mcore::call<int64_t>("mcore.asc:scalar_get_count_of_value", bits, int64_t(bit));
}
template <int bit>
int64_t ScalarGetSFFValue(uint64_t bits) {
    if constexpr (bit == 0 || bit == 1) return __builtin_ffsl(bit ? bits : ~bits) - 1;
    else return mcore::call<int64_t>("mcore.asc:scalar_get_sff_value", bits, int64_t(bit));
}
inline int64_t ScalarCountLeadingZero(uint64_t bits) { return bits ? __builtin_clzl(bits) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t bits) {
    return bits == 0 || bits == -1 ? -1 : __builtin_clrsbl(bits);
}

// The accumulator's bits, as older kernels read it.
inline int64_t GetAccVal() { return __builtin_bit_cast(uint32_t, GetAccVal<float>()); }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }

}  // namespace AscendC

template <class T>
void asc_dump_gm(T* address, uint32_t label, uint32_t count) {
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(address, count);
    AscendC::DumpTensor(tensor, label, count);
}
#define MCORE_DUMP(name, position)                                                                \
    template <class T>                                                                            \
    void name(T* address, uint32_t label, uint32_t count) {                                       \
        AscendC::LocalTensor<T> tensor(AscendC::TPosition::position, uint32_t(uint64_t(address)), \
                                       count);                                                    \
        AscendC::DumpTensor(tensor, label, count);                                                \
    }
MCORE_DUMP(asc_dump_ubuf, VECCALC) MCORE_DUMP(asc_dump_l1buf, A1) MCORE_DUMP(asc_dump_cbuf, CO1)

namespace AscendC {
template <pipe_t from, pipe_t to>
struct TQueSync {
    void SetFlag(int64_t id) { set_flag(from, to, id); }
    void WaitFlag(int64_t id) { wait_flag(from, to, id); }
};
}  // namespace AscendC
