// Small operators in msopgen's layout, which share one host build.
#include "register/op_def_registry.h"
#include "tiling/tiling_api.h"
#include "util/math_util.h"
#include "util/shape_util.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Inner)
TILING_DATA_FIELD_DEF(uint8_t, flag);
TILING_DATA_FIELD_DEF_ARR(int16_t, 2, pair);
END_TILING_DATA_DEF;

BEGIN_TILING_DATA_DEF(Outer)
TILING_DATA_FIELD_DEF(uint8_t, first);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
TILING_DATA_FIELD_DEF(int32_t, mode);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Faulty, Outer)

BEGIN_TILING_DATA_DEF(Wide)
TILING_DATA_FIELD_DEF(int64_t, mode);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Faulty_7, Wide)

}  // namespace optiling

static const std::unordered_map<ge::AscendString, int> BY_NAME{{"Faulty", 1}};

int NeverDefined();

static int Recurse(int depth) { return Recurse(depth + 1) + 1; }  // line: recursion

// The attribute `fault` says what goes wrong.
static ge::graphStatus TileFaulty(gert::TilingContext* context)
{
    const std::string fault = context->GetAttrs()->GetStr(0);
    const size_t system = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetLibApiWorkSpaceSize();
    volatile int64_t size = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    if (fault == "divide") size = 100 / size;                                      // line: divide
    if (fault == "null") size = context->GetInputShape(5)->GetStorageShape()[0];   // line: null
    if (fault == "throw") size = std::vector<int>().at(3);                         // line: throw
    if (fault == "memory") size = std::vector<char>(int64_t(1) << 40).size();      // line: memory
    if (fault == "exit") exit(0);                                                  // line: exit
    if (fault == "contents") size = *context->GetInputTensor(0)->GetData<int>();   // line: contents
    if (fault == "loop") while (size) {}                                           // line: loop
    if (fault == "undefined") size = NeverDefined();                               // line: undefined
    if (fault == "recursion") size = Recurse(0);
    if (fault == "silent") return ge::GRAPH_FAILED;
    if (fault == "print") std::cout << "tiling \"" << size << "\"" << std::endl;
    if (fault == "tiler") {
        optiling::SoftMaxTiling rows;
        const ge::Shape shape({16, size * 64});
        const uint32_t least = AscendC::GetSoftMaxMinTmpSize(shape, 4, false);
        AscendC::SoftMaxTilingFunc(shape, 4, 3 * least, rows);
        std::cout << least << " " << rows.get_srcK() << " " << rows.get_splitM() << std::endl;
        matmul_tiling::MatmulApiTiling tiler;
        optiling::TCubeTiling cube;
        tiler.SetShape(100, 32, 16), tiler.GetTiling(cube);
        std::cout << cube.get_singleCoreM() << " " << cube.get_baseM() << std::endl;
    }
    OP_CHECK_IF(fault == "refuse", OP_LOGE(context, "no \"%d\"\\", 5), return ge::GRAPH_FAILED);  // line: refuse

    optiling::Outer tiling;
    int16_t pair[] = {-2, 300};
    tiling.SetDataPtr(context->GetRawTilingData()->GetData());
    tiling.set_first(1);
    tiling.inner.set_flag(2);
    tiling.inner.set_pair(pair);
    tiling.set_mode(fault == "barrier");
    context->GetRawTilingData()->SetDataSize(fault == "data" ? 8 : tiling.GetDataSize());  // line: data
    if (fault == "wide") *context->GetTilingData<int64_t>() = 77;
    context->SetTilingKey(fault == "key" ? 3 : fault == "mixed" ? 2 : fault == "wide" ? 7 : 1);  // line: key
    context->SetBlockDim(fault == "blocks" ? 0 : fault == "mixed" || fault == "barrier" ? 49 : 1);  // line: blocks
    context->GetWorkspaceSizes(1)[0] = (fault == "workspace" ? 0 : system) + 32;  // line: workspace
    return ge::GRAPH_SUCCESS;
}

// It tells its kernel what it was given, and the kernel copies that to `seen`.
static ge::graphStatus TileEcho(gert::TilingContext* context)
{
    const gert::RuntimeAttrs& attributes = *context->GetAttrs();
    const gert::Tensor* axes = context->GetRequiredInputTensor(2);
    uint64_t ub = 0;
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ub);
    const int64_t seen[] = {
        context->GetOptionalInputShape(1) != nullptr,
        int64_t(context->GetComputeNodeInputNum()),
        int64_t(context->GetIrInputInstanceInfo(0)->GetInstanceNum()),
        context->GetDynamicInputShape(0, 1)->GetStorageShape().GetShapeSize(),
        axes->GetData<int32_t>()[axes->GetShapeSize() - 1],
        *attributes.GetAttrPointer<int>(0),
        int64_t(*attributes.GetFloat(1) * 4),
        *attributes.GetBool(2),
        attributes.GetListInt(3)->GetData()[attributes.GetListInt(3)->GetSize() - 1],
        int64_t(attributes.GetListListInt(4)->GetSize()),
        context->GetInputDesc(0)->GetStorageFormat(),
        platform.GetCoreNumAiv(),
        int64_t(ub),
        Ops::Base::CeilAlign<int64_t>(33, 32) + Ops::Base::CeilDiv(7, 0),
    };
    context->GetRawTilingData()->Append(seen, std::size(seen));
    context->SetBlockDim(1);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus OneBlock(gert::TilingContext* context)
{
    *context->GetTilingData<int64_t>() = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    return context->SetBlockDim(1);
}

namespace ops {

struct Faulty : OpDef {
    explicit Faulty(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_INT32}).Format({ge::FORMAT_ND});
        Output("y").DataType({ge::DT_INT32}).Format({ge::FORMAT_ND});
        Attr("fault").AttrType(OPTIONAL).String();
        SetInferShape(Ops::Base::InferShape4Elewise);
        AICore().SetTiling(TileFaulty).AddConfig("ascend910b");
    }
};
OP_ADD(Faulty);

struct Echo : OpDef {
    explicit Echo(const char* name) : OpDef(name)
    {
        Input("xs").ParamType(DYNAMIC).DataTypeList({ge::DT_FLOAT, ge::DT_INT32}).FormatList({ge::FORMAT_NCHW, ge::FORMAT_ND});
        Input("bias").ParamType(OPTIONAL).Follow("xs");
        Input("axes").DataTypeList({ge::DT_INT32}).ValueDepend(REQUIRED);
        Input("count").DataTypeList({ge::DT_INT64});
        Output("ys").ParamType(DYNAMIC).Follow("bias", FollowType::DTYPE).Follow("xs", FollowType::FORMAT).Follow("xs", FollowType::SHAPE);
        Output("seen").DataTypeList({ge::DT_INT64});
        Output("count").DataTypeList({ge::DT_INT64});
        Attr("whole").Int();
        Attr("real").AttrType(OPTIONAL).Float(0.1);
        Attr("flag").AttrType(OPTIONAL).Bool(true);
        Attr("sizes").AttrType(OPTIONAL).ListInt({1, 2});
        Attr("nested").AttrType(OPTIONAL).ListListInt();
        AICore().SetTiling(TileEcho).AddConfig("ascend910b");
    }
};
OP_ADD(Echo);

// The positions of the elements that are not zero, and their sum on top of 100.
struct NonZero : OpDef {
    explicit NonZero(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_INT32, ge::DT_INT32});
        Output("positions").DataType({ge::DT_INT32, ge::DT_INT64}).OutputShapeDependOnCompute();
        Output("sum").Follow("x", FollowType::SHAPE).DataType({ge::DT_FLOAT, ge::DT_FLOAT}).InitValue({ScalarType::FLOAT32, 100.0f});
        SetInferShape([](gert::InferShapeContext* context) {
            *context->GetOutputShape(0) = {-1};
            return ge::GRAPH_SUCCESS;
        });
        SetInferShapeRange([](gert::InferShapeRangeContext* context) {
            *context->GetOutputShapeRange(0)->GetMax() = {context->GetInputShapeRange(0)->GetMax()->GetShapeSize()};
            return ge::GRAPH_SUCCESS;
        });
        SetInferDataType([](gert::InferDataTypeContext* context) {
            return context->SetOutputDataType(0, ge::DT_INT64);
        });
        AICore().SetTiling(OneBlock).AddConfig("ascend910b");
    }
};
OP_ADD(NonZero);

struct Old : OpDef {
    explicit Old(const char* name) : OpDef(name) { AICore().SetTiling(OneBlock).AddConfig("ascend310p"); }
};
OP_ADD(Old);

}  // namespace ops
