// RMS normalisation over the last axis:
// y = x * rstd * gamma, where rstd = 1 / sqrt(mean(x^2) + epsilon).
#include "log/log.h"
#include "register/op_def_registry.h"
#include "rms_norm_custom_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

constexpr uint64_t KEY_WHOLE_ROWS = 1;  // A row fits UB, so it is read once.
constexpr uint64_t KEY_LONG_ROWS = 2;   // A row is read twice, in tiles.
constexpr uint32_t TILE_ALIGNMENT = 64;
constexpr uint32_t SMALL_BUFFER_BYTES = 1024;

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::Shape& x = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape& gamma = context->GetInputShape(1)->GetStorageShape();
    const int64_t columns = x.IsScalar() ? 0 : x.GetDim(x.GetDimNum() - 1);
    OP_CHECK_IF(columns < 1 || columns > UINT32_MAX,
                OP_LOGE(context, "a row has 1 to 2^32 - 1 elements, not %ld", columns),
                return ge::GRAPH_FAILED);
    OP_CHECK_IF(gamma.GetShapeSize() != columns,
                OP_LOGE(context, "gamma has %ld elements, and a row of x has %ld",
                        gamma.GetShapeSize(), columns),
                return ge::GRAPH_FAILED);

    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    const uint64_t rows = x.GetShapeSize() / columns;
    const uint32_t blocks = std::clamp<uint64_t>(rows, 1, platform.GetCoreNumAiv());

    // Each column takes two buffers of x and of y and one of gamma, and three in float32.
    uint64_t ubBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    const uint32_t elementBytes = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    const uint64_t columnBytes = 5 * elementBytes + 3 * sizeof(float);
    const uint64_t fitting = (ubBytes - SMALL_BUFFER_BYTES) / columnBytes;
    const uint64_t tileColumns =
        std::min<uint64_t>(fitting, columns + TILE_ALIGNMENT - 1) / TILE_ALIGNMENT * TILE_ALIGNMENT;

    RmsNormCustomTilingData tiling;
    tiling.set_columns(columns);
    tiling.set_tileColumns(tileColumns);
    tiling.set_epsilon(*context->GetAttrs()->GetFloat(0));
    tiling.split.set_rowsPerBlock(rows / blocks);
    tiling.split.set_longBlocks(rows % blocks);
    gert::TilingData* raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());

    context->SetBlockDim(blocks);
    context->SetTilingKey(columns <= tileColumns ? KEY_WHOLE_ROWS : KEY_LONG_ROWS);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context)
{
    const gert::Shape& x = *context->GetInputShape(0);
    *context->GetOutputShape(0) = x;
    gert::Shape& rstd = *context->GetOutputShape(1) = x;
    if (!rstd.IsScalar()) {
        rstd.SetDim(rstd.GetDimNum() - 1, 1);
    }
    return ge::GRAPH_SUCCESS;
}

class RmsNormCustom : public OpDef {
public:
    explicit RmsNormCustom(const char* name) : OpDef(name)
    {
        const std::vector<ge::DataType> floats{ge::DT_FLOAT16, ge::DT_BF16, ge::DT_FLOAT};
        const std::vector<ge::Format> plain(floats.size(), ge::FORMAT_ND);
        Input("x").ParamType(REQUIRED).DataType(floats).Format(plain);
        Input("gamma").ParamType(REQUIRED).DataType(floats).Format(plain);
        Output("y").ParamType(REQUIRED).DataType(floats).Format(plain);
        Output("rstd").ParamType(REQUIRED).DataTypeList({ge::DT_FLOAT}).Format(plain);
        Attr("epsilon").AttrType(OPTIONAL).Float(1e-6f);

        SetInferShape(InferShape);
        AICore().SetTiling(optiling::Tile);
        AICore().AddConfig("ascend910b").AddConfig("ascend910_93").AddConfig("ascend950");
    }
};

OP_ADD(RmsNormCustom);

}  // namespace ops
