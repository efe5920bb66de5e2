#pragma once
#include "register/tilingdata_base.h"

namespace optiling {

// The first `longBlocks` blocks take one row more than the others.
BEGIN_TILING_DATA_DEF(RowSplit)
TILING_DATA_FIELD_DEF(uint64_t, rowsPerBlock);
TILING_DATA_FIELD_DEF(uint32_t, longBlocks);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(RowSplitOp, RowSplit)

BEGIN_TILING_DATA_DEF(RmsNormCustomTilingData)
TILING_DATA_FIELD_DEF(uint32_t, columns);
TILING_DATA_FIELD_DEF(uint32_t, tileColumns);
TILING_DATA_FIELD_DEF(float, epsilon);
TILING_DATA_FIELD_DEF_STRUCT(RowSplit, split);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(RmsNormCustom, RmsNormCustomTilingData)

}  // namespace optiling
