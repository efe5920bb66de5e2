#include "../op_kernel/shift_tiling_key.h"
#include "op_host/tiling_base_class.h"
#include "op_host/tiling_base_util.h"
#include "units.h"

ge::graphStatus TileForRegisters(gert::TilingContext* context);

// A library's header may define one of the toolkit's helpers again.
namespace Ops::Base {
inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape)
{
    static const gert::Shape single{1};
    return shape.GetDimNum() ? shape : single;
}
}  // namespace Ops::Base

namespace optiling {

struct CompileInfo { uint32_t cores; };

static ge::graphStatus Parse(gert::TilingParseContext* context)
{
    context->GetCompiledInfo<CompileInfo>()->cores = context->GetPlatformInfo()->GetCoreNum();
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const int64_t size = Ops::Base::EnsureNotScalar(context->GetInputShape(0)->GetStorageShape()).GetShapeSize();
    *context->GetTilingData<ShiftTiling>() = {{size, SHIFT_UNIT}, context->GetCompileInfo<CompileInfo>()->cores};
    ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), *context->GetAttrs()->GetInt(0), size > 4);
    context->SetBlockDim(size == 1 ? *context->GetInputTensor(0)->GetData<int32_t>() : 1);
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    return platform.GetCurNpuArch() == NpuArch::DAV_3510 ? TileForRegisters(context) : ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(Shift).Tiling(Tile).TilingParse<CompileInfo>(Parse);
IMPL_OP_OPTILING(ShiftAgain).Tiling(Tile).TilingParse<CompileInfo>(Parse);

}  // namespace optiling
