// The operations that are no rows of isa/reg/lanes.py. Each form is declared as NAME, for every
// name in the comment above it.

//: CreateMask
template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
UNWATCHED MaskReg NAME() {
    constexpr uint32_t size = sizeof(T) / trait.REG_NUM, all = unit::WIDTH / size;
    constexpr uint32_t counts[] = {all, 1, 2, 3, 4, 8, 16, 32, 64, 128, all, all, all / 2, all / 4, 0, 0};
    constexpr uint32_t count = counts[int(pattern)];
    return {size, count, pattern == MaskPattern::M3 ? 3 : pattern == MaskPattern::M4 ? 4 : 1};
}

//: UpdateMask
template <class T, const RegTrait& trait = RegTraitNumOne>
UNWATCHED MaskReg NAME(uint32_t& remaining) {
    constexpr uint32_t size = sizeof(T) / trait.REG_NUM;
    return {size, unit::take(remaining, unit::WIDTH / size), 1};
}

//: MoveMask
template <class T>
UNWATCHED MaskReg NAME() {
    MaskReg mask;
    return unit::mask_from_register(mask.value, sizeof(T)), mask;
}

//: MaskGenWithRegTensor
template <class = DefaultType, int16_t offset, AnyRegister U>
UNWATCHED void NAME(MaskReg& dst, U& src) {
    static_assert(0 <= offset && offset < 8 * U::mcore_kind.size, "the offset lies outside the register");
    unit::mask_from_bits(dst.value, U::mcore_kind.size, src.reg->value, offset);
}

//: And MaskAnd
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) {
    unit::compute(unit::Operation::bit_and, unit::BYTES, {}, &dst.value, &a.value, &b.value, mask.value);
}

//: Or MaskOr
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) {
    unit::compute(unit::Operation::bit_or, unit::BYTES, {}, &dst.value, &a.value, &b.value, mask.value);
}

//: Xor MaskXor
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) {
    unit::compute(unit::Operation::bit_xor, unit::BYTES, {}, &dst.value, &a.value, &b.value, mask.value);
}

//: Not MaskNot
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& src, const MaskReg& mask) {
    unit::compute(unit::Operation::bit_xor, unit::BYTES, {}, &dst.value, &src.value, 1, mask.value);
}

//: Move MaskMov
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& src, const MaskReg& mask) {
    unit::move(unit::BYTES, false, &dst.value, &src.value, &mask.value);
}
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& src) {
    unit::move(unit::BYTES, false, &dst.value, &src.value, nullptr);
}

//: Select MaskSel
UNWATCHED inline void NAME(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) {
    unit::select(unit::BYTES, &dst.value, &a.value, &b.value, mask.value);
}

//: Interleave MaskInterleave
template <class T>
UNWATCHED void NAME(MaskReg& low, MaskReg& high, const MaskReg& a, const MaskReg& b) {
    unit::interleave(RegTensor<T>::mcore_kind, &low.value, &high.value, &a.value, &b.value);
}

//: DeInterleave MaskDeInterleave
template <class T>
UNWATCHED void NAME(MaskReg& even, MaskReg& odd, const MaskReg& a, const MaskReg& b) {
    unit::deinterleave(RegTensor<T>::mcore_kind, &even.value, &odd.value, &a.value, &b.value);
}

//: Pack MaskPack
template <HighLowPart part = HighLowPart::LOWEST>
UNWATCHED void NAME(MaskReg& dst, const MaskReg& src) { unit::pack(1, bool(part), dst.value, src.value); }

//: UnPack MaskUnPack
template <HighLowPart part = HighLowPart::LOWEST>
UNWATCHED void NAME(MaskReg& dst, const MaskReg& src) { unit::unpack(unit::BYTES, bool(part), dst.value, src.value); }

//: Move Copy
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    unit::move(U::mcore_kind, mode == MaskMergeMode::MERGING, &dst.reg->value, &src.reg->value, &mask.value);
}
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src) { unit::move(U::mcore_kind, false, &dst.reg->value, &src.reg->value, nullptr); }

//: Duplicate
template <class = DefaultType, AnyScalar S, AnyRegister U>
UNWATCHED void NAME(U& dst, S scalar) {
    unit::fill(U::mcore_kind, false, &dst.reg->value, mcore_bits<typename U::ActualT>(scalar), nullptr);
}
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, AnyScalar S, AnyRegister U>
UNWATCHED void NAME(U& dst, S scalar, const MaskReg& mask) {
    unit::fill(U::mcore_kind, mode == MaskMergeMode::MERGING, &dst.reg->value,
               mcore_bits<typename U::ActualT>(scalar), &mask.value);
}
template <class = DefaultType, HighLowPart part = HighLowPart::LOWEST, MaskMergeMode mode = MaskMergeMode::ZEROING,
          AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    unit::spread(U::mcore_kind, mode == MaskMergeMode::MERGING, bool(part), &dst.reg->value, &src.reg->value, mask.value);
}

//: Arange
template <class = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, class S, AnyRegister U>
UNWATCHED void NAME(U& dst, S first) {
    unit::count_up(U::mcore_kind, bool(order), &dst.reg->value, mcore_bits<typename U::ActualT>(first));
}

//: Select
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& a, const U& b, const MaskReg& mask) {
    unit::select(U::mcore_kind, &dst.reg->value, &a.reg->value, &b.reg->value, mask.value);
}

//: Compare
template <class = DefaultType, CMPMODE how = CMPMODE::EQ, AnyRegister U>
UNWATCHED void NAME(MaskReg& dst, const U& a, const U& b, const MaskReg& mask) {
    unit::compare(int(how), U::mcore_kind, dst.value, &a.reg->value, &b.reg->value, mask.value);
}

//: Compares CompareScalar
template <class = DefaultType, CMPMODE how = CMPMODE::EQ, AnyRegister U, class S>
UNWATCHED void NAME(MaskReg& dst, const U& a, S b, const MaskReg& mask) {
    unit::compare(int(how), U::mcore_kind, dst.value, &a.reg->value, mcore_bits<typename U::ActualT>(b), mask.value);
}

//: Interleave
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& low, U& high, const U& a, const U& b) {
    unit::interleave(U::mcore_kind, &low.reg->value, &high.reg->value, &a.reg->value, &b.reg->value);
}

//: DeInterleave
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& even, U& odd, const U& a, const U& b) {
    unit::deinterleave(U::mcore_kind, &even.reg->value, &odd.reg->value, &a.reg->value, &b.reg->value);
}

//: Pack
template <class = DefaultType, class = DefaultType, HighLowPart part = HighLowPart::LOWEST, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src) {
    if constexpr (V::REG_NUM == 2) unit::move(U::mcore_kind, false, &dst.reg->value, &src.reg->value, nullptr);
    else unit::pack(U::mcore_kind.size, bool(part), dst.reg->value, src.reg->value);
}

//: UnPack
template <class = DefaultType, class = DefaultType, HighLowPart part = HighLowPart::LOWEST, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src) {
    if constexpr (U::REG_NUM == 2) unit::unpack_to_pair(V::mcore_kind, &dst.reg->value, src.reg->value);
    else unit::unpack(V::mcore_kind, bool(part), dst.reg->value, src.reg->value);
}

//: Gather
template <class = DefaultType, class = DefaultType, AnyRegister U, AnyRegister I>
UNWATCHED void NAME(U& dst, const U& src, const I& index) {
    unit::permute(U::mcore_kind.size, dst.reg->value, src.reg->value, index.reg->value);
}

//: Squeeze GatherMask
template <class = DefaultType, GatherMaskMode counted = GatherMaskMode::NO_STORE_REG, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    unit::squeeze(U::mcore_kind.size, bool(counted), dst.reg->value, src.reg->value, mask.value);
}

//: Unsqueeze PrefixSum
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, const MaskReg& mask) { unit::count_enabled(U::mcore_kind.size, dst.reg->value, mask.value); }

//: Cast
template <class = DefaultType, class = DefaultType, CastTrait trait = castTrait, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src, const MaskReg& mask) {
    static_assert(unit::CASTS[int(V::mcore_kind.element)] >> int(U::mcore_kind.element) & 1,
                  "Cast does not convert between these two types");
    constexpr unit::Conversion how{int8_t(trait.layoutMode), int8_t(trait.satMode), int8_t(trait.roundMode),
                                   trait.mrgMode == MaskMergeMode::MERGING};
    unit::cast(U::mcore_kind, V::mcore_kind, how, &dst.reg->value, &src.reg->value, mask.value);
}

//: Truncate
template <class = DefaultType, RoundMode rounding = RoundMode::CAST_NONE, MaskMergeMode mode = MaskMergeMode::ZEROING,
          AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    unit::cast(U::mcore_kind, U::mcore_kind, {0, -1, int8_t(rounding), mode == MaskMergeMode::MERGING},
               &dst.reg->value, &src.reg->value, mask.value);
}

//: MulsCast FusedMulsCast
template <class = DefaultType, class = DefaultType, class S, RegLayout layout = RegLayout::ZERO, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src, S scalar, const MaskReg& mask) {
    unit::Register product;
    unit::compute(unit::Operation::mul, V::mcore_kind, {}, &product, &src.reg->value, mcore_bits<float>(scalar), mask.value);
    unit::cast(U::mcore_kind, V::mcore_kind, {int8_t(layout), -1, int8_t(RoundMode::CAST_ROUND)}, &dst.reg->value,
               &product, mask.value);
}

//: ExpSub FusedExpSub
template <class = DefaultType, class = DefaultType, RegLayout layout = RegLayout::ZERO,
          MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& a, const V& b, const MaskReg& mask) {
    unit::exp_sub(V::mcore_kind, int(layout), dst.reg->value, a.reg->value, b.reg->value, mask.value);
}

//: Abs
template <class = DefaultType, class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U, AnyRegister V>
    requires(U::mcore_kind.size < V::mcore_kind.size)
UNWATCHED void NAME(U& dst, const V& src, const MaskReg& mask) {
    unit::modulus(V::mcore_kind, dst.reg->value, &src.reg->value, mask.value);
}

//: Mull
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& low, U& high, const U& a, const U& b, const MaskReg& mask) {
    unit::multiply_long(U::mcore_kind, low.reg->value, high.reg->value, a.reg->value, b.reg->value, mask.value);
}

//: Add=false AddCarryOut=false Sub=true SubCarryOut=true
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(MaskReg& carry, U& dst, const U& a, const U& b, const MaskReg& mask) {
    unit::add_with_carry(VALUE, carry.value, dst.reg->value, a.reg->value, b.reg->value, nullptr, mask.value);
}

//: AddC=false AddCarryOuts=false SubC=true SubCarryOuts=true
template <class = DefaultType, AnyRegister U>
UNWATCHED void NAME(MaskReg& carry, U& dst, const U& a, const U& b, const MaskReg& carried, const MaskReg& mask) {
    unit::add_with_carry(VALUE, carry.value, dst.reg->value, a.reg->value, b.reg->value, &carried.value, mask.value);
}

//: Reduce=256 ReduceDataBlock=32
template <ReduceType how = ReduceType::SUM, class = DefaultType, class = DefaultType,
          MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src, const MaskReg& mask) {
    unit::reduce(int(how), U::mcore_kind, V::mcore_kind, VALUE, &dst.reg->value, &src.reg->value, mask.value);
}

//: ReduceDataBlock
template <ReduceType how, class, MaskMergeMode, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) { NAME<how>(dst, src, mask); }

//: ReduceSum
template <class = DefaultType, class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U, AnyRegister V>
UNWATCHED void NAME(U& dst, const V& src, const MaskReg& mask) {
    unit::reduce(0, U::mcore_kind, V::mcore_kind, 256, &dst.reg->value, &src.reg->value, mask.value);
}

//: ReduceMax=1,256 ReduceMin=2,256 PairReduceSum=0,0 ReduceSumWithDataBlock=0,32
//: ReduceMaxWithDataBlock=1,32 ReduceMinWithDataBlock=2,32
template <class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    constexpr struct { int how, bytes; } form{VALUE};
    unit::reduce(form.how, U::mcore_kind, U::mcore_kind, form.bytes, &dst.reg->value, &src.reg->value, mask.value);
}

//: PairReduceElem
template <PairReduce = PairReduce::SUM, class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, AnyRegister U>
UNWATCHED void NAME(U& dst, const U& src, const MaskReg& mask) {
    unit::reduce(0, U::mcore_kind, U::mcore_kind, 0, &dst.reg->value, &src.reg->value, mask.value);
}

//: Histograms
template <class = DefaultType, class = DefaultType, HistogramsBinType bin, HistogramsType type, AnyRegister V, AnyRegister U>
UNWATCHED void NAME(U& dst, const V& src, const MaskReg& mask) {
    unit::histogram(int(bin), bool(type), dst.reg->value, src.reg->value, mask.value);
}
