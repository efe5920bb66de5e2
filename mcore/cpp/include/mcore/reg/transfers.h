// Loads and stores. Each form is declared as NAME, for every name in the comment above it.

//: LoadAlign DataCopy
template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(U& dst, T* from) { unit::load(int(dist), U::mcore_kind, &dst.reg->value, nullptr, from); }
template <class T = DefaultType, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(U& dst, T*& from, int32_t step) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::load(int(dist), U::mcore_kind, &dst.reg->value, nullptr, after ? from : from + step);
    if (after) unit::advance(&from, step * sizeof(T));
}
template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(U& dst, T* from, const AddrReg& by) {
    unit::load(int(dist), U::mcore_kind, &dst.reg->value, nullptr, (char*)from + by.offset);
}
template <class T = DefaultType, LoadDist dist, AnyRegister U>
UNWATCHED void NAME(U& even, U& odd, T* from) {
    unit::load(int(dist), U::mcore_kind, &even.reg->value, &odd.reg->value, from);
}
template <class T = DefaultType, PostLiteral post, LoadDist dist, AnyRegister U>
UNWATCHED void NAME(U& even, U& odd, T*& from, int32_t step) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::load(int(dist), U::mcore_kind, &even.reg->value, &odd.reg->value, after ? from : from + step);
    if (after) unit::advance(&from, step * sizeof(T));
}
template <class T = DefaultType, LoadDist dist, AnyRegister U>
UNWATCHED void NAME(U& even, U& odd, T* from, const AddrReg& by) {
    unit::load(int(dist), U::mcore_kind, &even.reg->value, &odd.reg->value, (char*)from + by.offset);
}
template <class T = DefaultType, DataCopyMode, AnyRegister U>
UNWATCHED void NAME(U& dst, T* from, uint32_t stride, const MaskReg& mask) {
    unit::load_blocks(sizeof(T), dst.reg->value, from, stride, mask.value);
}
template <class T = DefaultType, DataCopyMode, PostLiteral post, AnyRegister U>
UNWATCHED void NAME(U& dst, T*& from, uint32_t stride, uint32_t step, const MaskReg& mask) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::load_blocks(sizeof(T), dst.reg->value, (char*)from + (after ? 0 : 32 * step), stride, mask.value);
    if (after) unit::advance(&from, uint16_t(step) * 32);
}
template <class T, MaskDist dist = MaskDist::DIST_NORM>
UNWATCHED void NAME(MaskReg& mask, T* from, const AddrReg& by = {}) {
    unit::load_mask(int(dist), mask.value, (char*)from + by.offset);
}
template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
UNWATCHED void NAME(MaskReg& mask, T*& from, int32_t bytes) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::load_mask(int(dist), mask.value, (char*)from + (after ? 0 : bytes));
    if (after) unit::advance(&from, bytes);
}

//: StoreAlign DataCopy
template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, const MaskReg& mask) {
    unit::store(int(dist), U::mcore_kind, to, &src.reg->value, nullptr, mask.value);
}
template <class T = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(T*& to, U& src, int32_t step, const MaskReg& mask) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::store(int(dist), U::mcore_kind, after ? to : to + step, &src.reg->value, nullptr, mask.value);
    if (after) unit::advance(&to, step * sizeof(T));
}
template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, const AddrReg& by, const MaskReg& mask) {
    unit::store(int(dist), U::mcore_kind, (char*)to + by.offset, &src.reg->value, nullptr, mask.value);
}
template <class T = DefaultType, StoreDist dist, AnyRegister U>
UNWATCHED void NAME(T* to, U& even, U& odd, const MaskReg& mask) {
    unit::store(int(dist), U::mcore_kind, to, &even.reg->value, &odd.reg->value, mask.value);
}
template <class T = DefaultType, StoreDist dist, AnyRegister U>
UNWATCHED void NAME(T* to, U& even, U& odd, const AddrReg& by, const MaskReg& mask) {
    unit::store(int(dist), U::mcore_kind, (char*)to + by.offset, &even.reg->value, &odd.reg->value, mask.value);
}
template <class T = DefaultType, DataCopyMode, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, uint32_t stride, const MaskReg& mask) {
    unit::store_blocks(sizeof(T), to, src.reg->value, stride, mask.value);
}
template <class T = DefaultType, DataCopyMode, PostLiteral post, AnyRegister U>
UNWATCHED void NAME(T*& to, U& src, uint32_t stride, uint32_t step, const MaskReg& mask) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::store_blocks(sizeof(T), (char*)to + (after ? 0 : 32 * step), src.reg->value, stride, mask.value);
    if (after) unit::advance(&to, uint16_t(step) * 32);
}
template <class T, MaskDist dist = MaskDist::DIST_NORM>
UNWATCHED void NAME(T* to, const MaskReg& mask, const AddrReg& by = {}) {
    unit::store_mask(int(dist), (char*)to + by.offset, mask.value);
}
template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
UNWATCHED void NAME(T*& to, const MaskReg& mask, int32_t bytes) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::store_mask(int(dist), (char*)to + (after ? 0 : bytes), mask.value);
    if (after) unit::advance(&to, bytes);
}

//: LoadUnAlignPre DataCopyUnAlignPre
template <class T>
UNWATCHED void NAME(UnalignReg& held, T* from, const AddrReg& by = {}) {
    unit::prime(held.value, (char*)from + by.offset);
}

//: LoadUnAlign DataCopyUnAlign
template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, AnyRegister U>
UNWATCHED void NAME(U& dst, UnalignReg& held, T*& from, uint32_t step) {
    unit::load_unaligned(U::mcore_kind, &dst.reg->value, held.value, from, step * sizeof(T));
    unit::advance(&from, int32_t(step) * sizeof(T));
}
template <class T = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, UnalignReg& held, T* from) {
    unit::load_unaligned(U::mcore_kind, &dst.reg->value, held.value, from, -1);
}
template <class T = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, UnalignReg& held, T* from, const AddrReg& by, uint32_t) {
    unit::load_unaligned(U::mcore_kind, &dst.reg->value, held.value, (char*)from + by.offset, by.step);
}

//: StoreUnAlign DataCopyUnAlign
template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, AnyRegister U>
UNWATCHED void NAME(T*& to, U& src, UnalignReg& held, uint32_t count) {
    unit::store_unaligned(U::mcore_kind, to, &src.reg->value, held.value, count * sizeof(T));
    unit::advance(&to, count * sizeof(T));
}
template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, UnalignReg& held, const AddrReg& by) {
    unit::store_unaligned(U::mcore_kind, (char*)to + by.offset, &src.reg->value, held.value, by.step);
}
template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, UnalignReg& held) {
    unit::store_squeezed(to, src.reg->value, held.value, post == PostLiteral::POST_MODE_UPDATE);
}
template <class T>
UNWATCHED void NAME(T*& to, const MaskReg& mask, UnalignReg& held) {
    unit::store_mask_unaligned(sizeof(T), to, mask.value, held.value);
    unit::advance(&to, 32 / sizeof(T));
}

//: StoreUnAlignPost DataCopyUnAlignPost
template <class T, PostLiteral post = PostLiteral::POST_MODE_UPDATE>
UNWATCHED void NAME(T*& to, UnalignReg& held, int32_t step) {
    constexpr bool after = post == PostLiteral::POST_MODE_UPDATE;
    unit::flush(held.value, after ? to : to + step);
    if (after) unit::advance(&to, step * sizeof(T));
}
template <class T>
UNWATCHED void NAME(T*, UnalignReg& held, const AddrReg& = {}) { unit::flush(held.value, nullptr); }

//: Load
template <class T = DefaultType, AnyRegister U>
UNWATCHED void NAME(U& dst, T* from) {
    unit::Unaligned held;
    unit::prime(held, from), unit::load_unaligned(U::mcore_kind, &dst.reg->value, held, from, -1);
}

//: Store
template <class T = DefaultType, AnyRegister U>
UNWATCHED void NAME(T* to, U& src, uint32_t count = unit::WIDTH / sizeof(T)) {
    unit::Unaligned held;
    unit::store_unaligned(U::mcore_kind, to, &src.reg->value, held, count * sizeof(T));
    unit::flush(held, nullptr);
}

//: Gather DataCopyGather
template <class = DefaultType, class T, class = DefaultType, AnyRegister U, AnyRegister I>
UNWATCHED void NAME(U& dst, T* base, I& index, const MaskReg& mask) {
    unit::gather(U::mcore_kind, sizeof(T), I::mcore_kind, &dst.reg->value, base, &index.reg->value, mask.value);
}

//: GatherB DataCopyGatherB
template <class T = DefaultType, AnyRegister U, AnyRegister I>
UNWATCHED void NAME(U& dst, T* base, I& index, const MaskReg& mask) {
    unit::gather_blocks(sizeof(T), dst.reg->value, base, index.reg->value, mask.value);
}

//: Scatter DataCopyScatter
template <class T = DefaultType, class = DefaultType, AnyRegister U, AnyRegister I>
UNWATCHED void NAME(T* base, U& src, I& index, const MaskReg& mask) {
    unit::scatter(U::mcore_kind, I::mcore_kind, base, &src.reg->value, &index.reg->value, mask.value);
}

//: LocalMemBar
template <MemType from, MemType to>
UNWATCHED void NAME() {
    // For each `from`, a bit for each `to` that the chip has an instruction for.
    constexpr int pairs[] = {0b1111, 0b0101, 0b0011, 0b0001, 0b110000, 0b010000};
    static_assert(pairs[int(from)] >> int(to) & 1, "LocalMemBar does not take these two directions together");
    unit::barrier(int(from), int(to));
}

//: CreateAddrReg
template <class T>
UNWATCHED AddrReg NAME(uint16_t index, int32_t stride) {
    return {int64_t(index * stride * sizeof(T)), int64_t(stride * sizeof(T))};
}
template <class T, class... Inner>
UNWATCHED AddrReg NAME(uint16_t index, int32_t stride, uint16_t next, int32_t next_stride, Inner... inner) {
    AddrReg sum = NAME<T>(next, next_stride, inner...);
    sum.offset += index * stride * sizeof(T);
    return sum;
}

//: ClearSpr
template <SpecialPurposeReg>
UNWATCHED void NAME() { unit::clear_address_register(); }
