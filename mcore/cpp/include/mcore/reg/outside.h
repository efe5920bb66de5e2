// What the 950 has outside the namespace `Reg`, for the sources that name it.

//: asc_vf_call
template <auto function, class... Arguments>
    requires requires(Arguments... each) { function(each...); }
UNWATCHED void NAME(Arguments&&... arguments) {
    if (const mcore::reg::Function scope; scope.runs) function(arguments...);
}

//: VF_CALL
namespace AscendC {
template <auto function, class... Arguments>
    requires requires(Arguments... each) { function(each...); }
UNWATCHED void NAME(Arguments&&... arguments) {
    if (const mcore::reg::Function scope; scope.runs) function(arguments...);
}
}

//: GetSpr
namespace AscendC {
template <SpecialPurposeReg>
int64_t NAME() { return mcore::reg::address_register(); }
namespace Reg { using AscendC::NAME; }
}

//: ClearSpr
namespace AscendC { using Reg::NAME; }

// The few of the compiler's own instructions that operators mix with `Reg`.

//: POST_UPDATE
constexpr auto NAME = AscendC::Reg::PostLiteral::POST_MODE_UPDATE;

//: MODE_ZEROING=ZEROING MODE_MERGING=MERGING
constexpr auto NAME = AscendC::Reg::MaskMergeMode::VALUE;

//: plt_b8=1 plt_b16=2 plt_b32=4
UNWATCHED inline vector_bool NAME(uint32_t& remaining, AscendC::Reg::PostLiteral) {
    return {VALUE, mcore::reg::take(remaining, mcore::reg::WIDTH / VALUE), 1};
}

//: vdup
template <AscendC::Reg::AnyRegister U, AscendC::Reg::AnyScalar S>
UNWATCHED void NAME(U& dst, S scalar, const vector_bool& mask, AscendC::Reg::MaskMergeMode mode) {
    mcore::reg::fill(U::mcore_kind, AscendC::Reg::mcore_merges(mode), &dst.reg->value,
                     AscendC::Reg::mcore_bits<typename U::ActualT>(scalar), &mask.value);
}

//: asc_dump_reg asc_dump
template <class T, AscendC::Reg::AnyRegister U>
UNWATCHED void NAME(U& src, uint32_t label, uint32_t count) {
    const mcore::reg::Register& value = src.reg->value;
    mcore::call("dump_register", mcore::Operand(uint64_t(&value)), value.tainted, mcore::type<T>, label, count);
}

//: asc_dump
template <class T>
void asc_dump_ubuf(T* address, uint32_t label, uint32_t count);
template <class T>
void asc_dump_gm(T* address, uint32_t label, uint32_t count);
template <class T>
void NAME(T* address, uint32_t label, uint32_t count) {
    (mcore::window_at(address) < 0 ? asc_dump_ubuf<T> : asc_dump_gm<T>)(address, label, count);
}
