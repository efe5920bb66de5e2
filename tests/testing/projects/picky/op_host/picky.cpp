// y = x % moduli[0]. The tiling asks of every other argument what no first guess would give.
#include "log/log.h"
#include "register/op_def_registry.h"

#define REQUIRE(condition) OP_CHECK_IF(!(condition), OP_LOGE(context, "not " #condition), return ge::GRAPH_FAILED)

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::Shape& x = context->GetInputShape(0)->GetStorageShape();
    const gert::StorageShape* gates = context->GetOptionalInputShape(2);
    const gert::RuntimeAttrs& attributes = *context->GetAttrs();
    REQUIRE(x.GetDimNum() == 2);
    REQUIRE(attributes.GetListInt(0)->GetSize() == 4);
    REQUIRE(*attributes.GetInt(1) == context->GetOutputDesc(0)->GetDataType());
    REQUIRE(gates);
    REQUIRE(gates->GetStorageShape().GetShapeSize() == 2 * x.GetShapeSize());
    *context->GetTilingData<int64_t>() = x.GetShapeSize();
    return context->SetBlockDim(1);
}

namespace ops {
struct Picky : OpDef {
    explicit Picky(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_UINT8});
        Input("moduli").DataType({ge::DT_INT64}).ValueDepend(REQUIRED);
        Input("gates").ParamType(OPTIONAL).DataType({ge::DT_UINT8});
        Output("y").Follow("x");
        Attr("window").ListInt();
        Attr("dst_type").AttrType(OPTIONAL).Int(ge::DT_HIFLOAT8);
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Picky);
}  // namespace ops
