// Nothing refers to this file. It reaches ShiftAgain only because it registers a template for it.
#include "op_kernel/math_util.h"  // A header that host and kernel share may bring this in.
#include "register/tilingdata_base.h"
#include "util/bfloat16.h"

static_assert(Ops::Base::bfloat16(0x3F80, Ops::Base::bfloat16::from_bits()).value == 0x3F80);

#define REGISTER_SHIFT_TEMPLATE(op, Data) REGISTER_TILING_DATA_CLASS(op##_77, Data)

namespace optiling {
BEGIN_TILING_DATA_DEF(SpareTiling)
TILING_DATA_FIELD_DEF(int64_t, spare);
END_TILING_DATA_DEF;

REGISTER_SHIFT_TEMPLATE(ShiftAgain, SpareTiling);
}  // namespace optiling
