// z = x + y, for float32 matrices whose rows are whole blocks and fit UB six times.
#include "../op_kernel/add_custom_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::Shape& x = context->GetInputShape(0)->GetStorageShape();
    if (x.GetDimNum() != 2 || x.GetDim(1) % 8 || x.GetDim(1) > 8000) return ge::GRAPH_FAILED;
    *context->GetTilingData<AddTiling>() = {uint32_t(x.GetDim(0)), uint32_t(x.GetDim(1))};
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->SetBlockDim(std::min<int64_t>(x.GetDim(0), platform.GetCoreNumAiv()));
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize();
    return ge::GRAPH_SUCCESS;
}

namespace ops {

class AddCustom : public OpDef {
public:
    explicit AddCustom(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Input("y").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Output("z").Follow("x");
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};

OP_ADD(AddCustom);

}  // namespace ops
