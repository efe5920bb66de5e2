// y = x * factor + bias. The attribute `fault` chooses what goes wrong.
#include "log/log.h"
#include "register/op_def_registry.h"
#include "scale_tiling.h"
#include "tiling/platform/platform_ascendc.h"

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const std::string fault = context->GetAttrs()->GetStr(1);
    uint64_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    const gert::StorageShape* bias = context->GetOptionalInputShape(1);
    OP_CHECK_IF(fault == "refuse" || (bias && bias->GetStorageShape().GetShapeSize() != total),
                OP_LOGE(context, "not this one"), return ge::GRAPH_FAILED);
    const uint64_t cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
    if (fault == "narrow") total = uint32_t(total) ? uint32_t(total) : total;
    const uint64_t blocks = std::clamp<uint64_t>((total + 1023) / 1024, fault != "empty", cores);
    optiling::ScaleTiling tiling;
    tiling.set_total(total);
    tiling.set_perBlock((total + (fault == "tail" ? 0 : blocks - 1)) / blocks);  // line: divide
    tiling.set_factor(*context->GetAttrs()->GetFloat(0));
    tiling.set_fault(fault == "race" ? 1 : fault == "hang" ? 2 : fault == "slow" ? 3 : fault == "clobber" ? 4 : 0);
    gert::TilingData* raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(blocks);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Infer(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

namespace ops {
class Scale : public OpDef {
public:
    explicit Scale(const char* name) : OpDef(name)
    {
        const std::vector<ge::DataType> types{ge::DT_FLOAT, ge::DT_FLOAT16};
        const std::vector<ge::Format> plain(2, ge::FORMAT_ND);
        Input("x").ParamType(REQUIRED).DataType(types).Format(plain);
        Input("bias").ParamType(OPTIONAL).DataType(types).Format(plain);
        Output("y").ParamType(REQUIRED).DataType(types).Format(plain);
        Attr("factor").AttrType(OPTIONAL).Float(2);
        Attr("fault").AttrType(OPTIONAL).String("none");
        SetInferShape(Infer);
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Scale);
}
