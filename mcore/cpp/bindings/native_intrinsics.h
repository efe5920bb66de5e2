// Intrinsics that stay in C++, or that rearrange their arguments there.
//
// No source includes this file. intrinsics.py gives a source the paragraphs whose names it uses.

inline int64_t bcnt0(uint64_t bits) { return __builtin_popcountl(~bits); }

inline int64_t bcnt1(uint64_t bits) { return __builtin_popcountl(bits); }

inline int64_t clz(uint64_t bits) { return bits ? __builtin_clzl(bits) : 64; }

inline int64_t sff0(uint64_t bits) { return __builtin_ffsl(~bits) - 1; }

inline int64_t sff1(uint64_t bits) { return __builtin_ffsl(bits) - 1; }

inline int64_t sflbits(int64_t x) { return x == 0 || x == -1 ? -1 : __builtin_clrsbl(x); }

inline uint64_t sbitset0(uint64_t bits, int64_t at) { return bits & ~(1ul << (at & 63)); }

inline uint64_t sbitset1(uint64_t bits, int64_t at) { return bits | 1ul << (at & 63); }

inline uint64_t get_imm(uint64_t a, uint64_t b = 0, uint64_t c = 0, uint64_t d = 0) {
    return a | b << 16 | c << 32 | d << 48;
}

template <class = void>  // A source may declare it again. That one prevails, and is in runtime.cpp.
int64_t get_block_idx() { return block_idx; }

inline int64_t get_block_num() { return block_num; }

inline void set_ffts_base_addr(uint64_t) {}  // Cross-core flags need no memory here.

inline void preload(const void*, int64_t = 0) {}  // There is no instruction cache.

inline void icache_preload(int64_t) {}

inline void set_mask_count() { mcore::held.mode = 1, mcore::deferred = mcore::write_masks; }

inline void set_mask_norm() { mcore::held.mode = 0, mcore::deferred = mcore::write_masks; }

inline void set_vector_mask(uint64_t high, uint64_t low) {
    mcore::held.has_bits = 1, mcore::held.high = high, mcore::held.low = low;
    mcore::deferred = mcore::write_masks;
}

inline void set_va_reg_sb(int number, const uint64_t* addresses) {
    for (int i = 0; i < 8; ++i) mcore::address_registers[number & 7][i] = ~addresses[i];
}

template <class T>
void set_deqscale(T scale) {
    constexpr bool is_half = mcore::is_float<T>;
    uint64_t word = scale;
    if constexpr (is_half) word = __builtin_bit_cast(uint16_t, half(scale));
    mcore::call("mcore.isa.intrinsics.scalar:set_deqscale", mcore::Operand(word), is_half);
}

template <class T>
std::remove_cv_t<T> ld_dev(T* address, int16_t offset) {
    const auto at = mcore::pointer((T*)((char*)address + offset));
    return mcore::call<std::remove_cv_t<T>>("mcore.asc:read_gm_bypass_dcache", at);
}

template <class T>
void st_dev(std::common_type_t<T> value, T* address, int16_t offset) {
    if (uint64_t(address) == 512)  // What aclrtGetHardwareSyncAddr gives.
        mcore::fail("unsupported", "a cross-core flag that is set by st_dev is not emulated");
    const auto at = mcore::pointer((T*)((char*)address + offset));
    mcore::call("mcore.asc:write_gm_bypass_dcache", at, mcore::Operand(value));
}

template <class T>
void st_atomic(std::common_type_t<T> value, T* address) {
    if constexpr (std::is_integral_v<T>) __atomic_fetch_add(address, value, 0);
    else mcore::fail("unsupported", "st_atomic of floats is not emulated");
}

template <class T>
void vmrgsort4(T* dst, T** lists, uint64_t lengths, uint64_t config) {
    vmrgsort4(dst, lists[0], lists[1], lists[2], lists[3], lengths, config);
}
template <class T>
void vmrgsort4(T* dst, T** lists, uint8_t repeats, uint16_t a, uint16_t b, uint16_t c, uint16_t d,
               bool suspends, uint8_t valid) {
    const uint64_t lengths = a | uint64_t(b) << 16 | uint64_t(c) << 32 | uint64_t(d) << 48;
    vmrgsort4(dst, lists, lengths, repeats | (valid & 15) << 8 | suspends << 12);
}
