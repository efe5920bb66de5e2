// The host's side of the high-level routines: their tiling data, and the scratch space they need.
#pragma once

namespace optiling {

BEGIN_TILING_DATA_DEF(SoftMaxTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcM) TILING_DATA_FIELD_DEF(uint32_t, srcK)
TILING_DATA_FIELD_DEF(uint32_t, srcSize) TILING_DATA_FIELD_DEF(uint32_t, outMaxM)
TILING_DATA_FIELD_DEF(uint32_t, outMaxK) TILING_DATA_FIELD_DEF(uint32_t, outMaxSize)
TILING_DATA_FIELD_DEF(uint32_t, splitM) TILING_DATA_FIELD_DEF(uint32_t, splitK)
TILING_DATA_FIELD_DEF(uint32_t, splitSize) TILING_DATA_FIELD_DEF(uint32_t, reduceM)
TILING_DATA_FIELD_DEF(uint32_t, reduceK) TILING_DATA_FIELD_DEF(uint32_t, reduceSize)
TILING_DATA_FIELD_DEF(uint32_t, rangeM) TILING_DATA_FIELD_DEF(uint32_t, tailM)
TILING_DATA_FIELD_DEF(uint32_t, tailSplitSize) TILING_DATA_FIELD_DEF(uint32_t, tailReduceSize)
END_TILING_DATA_DEF

}  // namespace optiling

namespace mcore {
// A routine needs so many copies of its input, or at the least, of one repeat.
inline void scratch_bytes(const ge::Shape& shape, uint32_t element_bytes, uint32_t copies,
                          uint32_t& most, uint32_t& least) {
    least = copies * 256;
    most = std::max<uint32_t>(least, copies * element_bytes * shape.GetShapeSize());
}
}  // namespace mcore

namespace AscendC {

using TensorShape = ge::Shape;
constexpr int32_t BLOCK_CUBE = 16;

// The copies for half, for float, and for a float source that may be overwritten.
#define MCORE_SCRATCH(Name, halves, floats, reused)                                             \
    inline void Get##Name##MaxMinTmpSize(const ge::Shape& shape, uint32_t bytes, bool reuses,   \
                                         uint32_t& most, uint32_t& least) {                     \
        mcore::scratch_bytes(shape, bytes, bytes != 4 ? halves : reuses ? reused : floats, most, \
                             least);                                                            \
    }                                                                                           \
    inline void Get##Name##TmpBufferFactorSize(uint32_t bytes, uint32_t& copies, uint32_t& more) { \
        copies = bytes == 4 ? floats : halves, more = 0;                                        \
    }
MCORE_SCRATCH(Asinh, 3, 3, 3)
MCORE_SCRATCH(Atan, 12, 5, 5)
MCORE_SCRATCH(Cos, 8, 3, 2)
MCORE_SCRATCH(Sigmoid, 1, 1, 1)
MCORE_SCRATCH(Sign, 3, 3, 3)
MCORE_SCRATCH(Sin, 8, 3, 2)
MCORE_SCRATCH(Tanh, 4, 1, 1)

inline void GetSwiGLUMaxMinTmpSize(const ge::Shape& shape, uint32_t bytes, uint32_t& most,
                                   uint32_t& least, bool = false) {
    mcore::scratch_bytes(shape, bytes, bytes == 4 ? 0 : 6, most, least);
}

inline void GetAscendQuantMaxMinTmpSize(const ge::Shape& shape, uint32_t, uint32_t& most,
                                        uint32_t& least) {
    mcore::scratch_bytes(shape, 1, 2, most, least);
    most = (most + 31) / 32 * 32;
}

}  // namespace AscendC
