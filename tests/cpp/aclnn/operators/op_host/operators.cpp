// Operators that between them have every kind of aclnn parameter.
#include "log/log.h"
#include "register/op_def_registry.h"
#include "tiling/tiling_api.h"

static int64_t Elements(const gert::StorageShape* shape) { return shape->GetStorageShape().GetShapeSize(); }

// It passes what it was given to its kernel, which copies that to `seen`.
static ge::graphStatus TileSeen(gert::TilingContext* context)
{
    const gert::RuntimeAttrs& attributes = *context->GetAttrs();
    const gert::Tensor* axes = context->GetInputTensor(5);  // With `raw` or without it.
    const bool strided = context->OptionalInputIsView(1);
    const float seen[] = {
        float(context->GetIrInputInstanceInfo(0)->GetInstanceNum()),
        float(context->GetInputDesc(0)->GetStorageFormat() == ge::FORMAT_ND),
        float(strided ? context->GetOptionalInputStride(1)->GetStride(0) : 0),
        float(axes->GetData<int64_t>()[axes->GetShapeSize() - 1]),  // line: axes
        float(*attributes.GetInt(0)),
        *attributes.GetFloat(1),
        float(*attributes.GetBool(2)),
        float(strlen(attributes.GetStr(3))),
        float(attributes.GetListInt(4)->GetData()[1]),
        float(*attributes.GetInt(5)),
    };
    context->GetRawTilingData()->Append(seen, std::size(seen));
    return context->SetBlockDim(1);
}

static ge::graphStatus TileIncrement(gert::TilingContext* context)
{
    const int64_t beyond = *context->GetAttrs()->GetInt(0);
    OP_CHECK_IF(beyond > 1000, OP_LOGE(context, "that is too far"), return ge::GRAPH_FAILED);
    *context->GetTilingData<int64_t>() = Elements(context->GetInputShape(0)) + beyond;
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + sizeof(float);
    return context->SetBlockDim(1);
}

static ge::graphStatus TilePositive(gert::TilingContext* context)
{
    *context->GetTilingData<int64_t>() = Elements(context->GetInputShape(0));
    return context->SetBlockDim(1);
}

namespace ops {

struct Seen3DOp : OpDef {
    explicit Seen3DOp(const char* name) : OpDef(name)
    {
        Input("xs").ParamType(DYNAMIC).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_NCHW}).AutoContiguous();
        Input("raw").ParamType(OPTIONAL).DataType({ge::DT_FLOAT}).IgnoreContiguous();
        Input("alpha").Scalar().To("xs");
        Input("weights").ScalarList().To(ge::DT_INT32);
        Input("axes").DataType({ge::DT_INT64}).ValueDepend(REQUIRED);
        Output("seen").DataType({ge::DT_FLOAT});
        Attr("whole").Int();
        Attr("real").Float();
        Attr("flag").Bool();
        Attr("text").AttrType(OPTIONAL).String("abc");
        Attr("sizes").AttrType(OPTIONAL).ListInt({1, 2});
        Attr("late").AttrType(OPTIONAL).Int(7).Version(1);
        AICore().SetTiling(TileSeen).AddConfig("ascend910b");
    }
};
OP_ADD(Seen3DOp);

struct Increment : OpDef {
    explicit Increment(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT}).AutoContiguous();
        Output("x").DataType({ge::DT_FLOAT});
        Attr("beyond").Int();
        AICore().SetTiling(TileIncrement).AddConfig("ascend910b");
    }
};
OP_ADD(Increment);

struct Positive : OpDef {
    explicit Positive(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT});
        Output("y").DataType({ge::DT_FLOAT}).OutputShapeDependOnCompute();
        AICore().SetTiling(TilePositive).AddConfig("ascend910b");
    }
};
OP_ADD(Positive);

}  // namespace ops
