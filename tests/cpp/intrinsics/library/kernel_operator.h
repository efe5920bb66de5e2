// A very small library on the intrinsics, for floats.
#pragma once
#define GM_ADDR __gm__ uint8_t*
#ifndef __DAV_VEC__
#error "It is for vector cores alone."
#endif

namespace AscendC {
struct LocalTensor {
    uint64_t address;
    __ubuf__ float* Pointer() const { return (__ubuf__ float*)address; }
};
inline void DataCopy(LocalTensor to, GM_ADDR from, int count) {
    copy_gm_to_ubuf(to.Pointer(), from, 0, 1, count / 8, 0, 0), pipe_barrier(PIPE_ALL);
}
inline void DataCopy(GM_ADDR to, LocalTensor from, int count) {
    pipe_barrier(PIPE_ALL), copy_ubuf_to_gm(to, from.Pointer(), 0, 1, count / 8, 0, 0);
}
inline void Add(LocalTensor to, LocalTensor a, LocalTensor b, int count) {
    set_mask_count(), set_vector_mask(0, count);
    vadd(to.Pointer(), a.Pointer(), b.Pointer(), 1, 1, 1, 1, 8, 8, 8), set_mask_norm();
}
}  // namespace AscendC
