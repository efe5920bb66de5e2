// The functions of the C API that fit no family of c_api.py.
//
// No source includes this file. c_api.py gives a source the paragraphs whose names it uses.

inline void asc_init() { set_atomic_none(), set_mask_norm(), set_vector_mask(-1, -1); }

inline void asc_sync() { pipe_barrier(PIPE_ALL); }

inline void asc_sync_vec() { pipe_barrier(PIPE_ALL); }

inline void asc_sync_mte2(int id) {
    for (pipe_t to : {PIPE_MTE3, PIPE_V}) set_flag(PIPE_MTE2, to, id), wait_flag(PIPE_MTE2, to, id);
    pipe_barrier(PIPE_MTE2);
}

inline void asc_sync_mte3(int id) {
    for (pipe_t to : {PIPE_MTE2, PIPE_V}) set_flag(PIPE_MTE3, to, id), wait_flag(PIPE_MTE3, to, id);
    pipe_barrier(PIPE_MTE3);
}

void asc_dcci_single(auto* line) { dcci(line, SINGLE_CACHE_LINE); }

void asc_ub_dcci_single(auto* line) { dcci(line, SINGLE_CACHE_LINE, CACHELINE_UB); }

inline void asc_get_arch_ver(uint32_t& version) { version = get_arch_ver() >> 32 & 0xFFF; }

inline int64_t asc_get_program_counter() { return get_pc(); }

inline void asc_get_vms4_sr(uint16_t* taken) {
    for (int64_t all = get_vms4_sr(), list = 0; list < 4; ++list) taken[list] = all >> 16 * list;
}

inline void asc_enable_hf32() { set_ctrl(sbitset1(get_ctrl(), 46)); }

inline void asc_set_fp32_mode() { set_ctrl(sbitset0(get_ctrl(), 46)); }

inline void asc_enable_hf32_trans(bool on) { set_ctrl((on ? sbitset1 : sbitset0)(get_ctrl(), 47)); }

inline void asc_set_mmad_direction_m() { set_ctrl(sbitset0(get_ctrl(), 51)); }

inline void asc_set_mmad_direction_n() { set_ctrl(sbitset1(get_ctrl(), 51)); }

inline void asc_set_store_atomic_config_v1(uint16_t type, uint16_t op) {
    set_st_atomic_cfg(type, op);
}

void asc_get_store_atomic_config(auto& to) { to.config = get_st_atomic_cfg(); }

inline void asc_set_l0c2gm_config(uint8_t relu, uint8_t scales, bool unit_flag) {
    set_fpc(relu | scales << 8 | uint64_t(unit_flag) << 63);
}

inline void asc_set_l0c_copy_params(uint16_t count, uint16_t src_stride, uint16_t dst_stride) {
    set_nd_para(count | uint64_t(src_stride) << 16 | uint64_t(dst_stride) << 32);
}

void asc_set_l13d_rpt(const auto& packed) { set_l3d_rpt(packed.config); }

void asc_set_l13d_fmatrix(const auto& packed) { set_fmatrix(packed.config); }

void asc_set_l13d_fmatrix_b(const auto& packed) { set_fmatrix_b(packed.config); }

template <class T>
void asc_set_l13d_padding(T value) {
    if constexpr (sizeof(T) == 2) set_padding(__builtin_bit_cast(uint16_t, value));
    else set_padding(uint64_t(value) << 8 | uint8_t(value));
}

template <class T>
void asc_set_copy_pad_val(T value) { set_mov_pad_val(__builtin_bit_cast(mcore::Word<T>, value)); }

void asc_set_va_reg(int number, auto** pointers) {
    uint64_t addresses[8];
    for (int i = 0; i < 8; ++i) addresses[i] = uint64_t(pointers[i]);
    set_va_reg_sb(number, addresses);
}

inline void asc_set_deq_scale(half scale) { set_deqscale(scale); }
inline uint64_t mcore_scale_word(float scale, int16_t offset, bool is_signed) {
    return __builtin_bit_cast(uint32_t, scale) | (offset & 511ul) << 37 | uint64_t(is_signed) << 46;
}
inline void asc_set_deq_scale(float scale, int16_t offset, bool is_signed) {
    set_deqscale(mcore_scale_word(scale, offset, is_signed));
}
void asc_set_deq_scale(auto* table, const float* scales, const int16_t* offsets, const bool* signs) {
    for (int i = 0; i < 16; ++i) table[i] = mcore_scale_word(scales[i], offsets[i], signs[i]);
    set_deqscale(uint32_t(uint64_t(table)) / 32);
}

template <class T>
void asc_sub_scalar(T* dst, T* src, std::type_identity_t<T> value, auto... rest) {
    asc_add_scalar(dst, src, T(0 - value), rest...);
}

void asc_duplicate(auto* dst, auto value, uint8_t repeats, uint16_t blocks, uint16_t stride) {
    vector_dup(dst, value, repeats, blocks, 1, stride, 0);
}
void asc_duplicate(auto* dst, auto value, uint32_t count) {
    set_mask_count(), set_vector_mask(0, count), asc_duplicate(dst, value, 1, 1, 8), set_mask_norm();
}

void asc_gather(auto* dst, auto* src, auto* offsets, uint16_t stride, uint8_t repeats) {
    vgather(dst, offsets, uint64_t(src), stride, repeats);
}
void asc_gather(auto* dst, auto* src, auto* offsets, uint32_t count) {
    set_mask_count(), set_vector_mask(0, count), asc_gather(dst, src, offsets, 8, 1), set_mask_norm();
}

void asc_gather_datablock(auto* dst, auto* src, auto* offsets, auto... rest) {
    vgatherb(dst, offsets, uint64_t(src), rest...);
}

void asc_reduce(auto* dst, auto* src, auto* bits, uint16_t repeats, auto... strides) {
    vreducev2(dst, src, bits, repeats, strides...);
}
void asc_reduce(auto* dst, auto* src, auto* bits, uint32_t count) {
    set_mask_count(), set_vector_mask(0, count);
    vreducev2(dst, src, bits, 1, 1, 0, 8, 8), set_mask_norm();
}

inline void asc_copy_gm2l1(void* dst, const void* src, uint16_t bursts, uint16_t length,
                           uint16_t src_gap, uint16_t dst_gap) {
    copy_gm_to_cbuf(dst, src, 0, bursts, length, src_gap, dst_gap, PAD_NONE);
}
inline void asc_copy_gm2l1(void* dst, const void* src, uint32_t bytes) {
    asc_copy_gm2l1(dst, src, 1, bytes / 32, 0, 0);
}
template <class T>  // Pointers to elements that the cube takes choose the copy of fractals.
    requires(mcore::is_float<T> || std::is_integral_v<T> && (sizeof(T) == 1 || sizeof(T) == 4))
void asc_copy_gm2l1(T* dst, T* src, uint16_t start, uint8_t repeats, uint16_t src_stride,
                    uint16_t dst_gap) {
    load_gm_to_cbuf(dst, src, start, repeats, src_stride, dst_gap, 0, inc);
}

void asc_copy_l12l0b_sparse(auto* dst, auto* src, auto* indices, uint16_t start, uint8_t repeats) {
    const uint64_t both = uint32_t(uint64_t(src)) | uint64_t(indices) << 32;
    load_cbuf_to_cb_sp(dst, (int8_t*)both, start, repeats);
}
