// An operator's definition. Its constructor is run, and project/definition.py reads the result.
#pragma once

namespace optiling {
// It registers a function that only graph mode calls.
struct OpCheckFuncHelper {
    template <class... Ignored>
    OpCheckFuncHelper(Ignored&&...) {}
};
}  // namespace optiling
#define FUNC_CHECK_SUPPORTED "check_supported"
#define FUNC_OP_SELECT_FORMAT "op_select_format"

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FormatCheckOption : uint32_t { DEFAULT, STRICT };
enum class DependScope : uint32_t { ALL, TILING };
enum class FollowType : uint32_t { ALL, DTYPE, FORMAT, SHAPE };
enum class HcclServerType : uint32_t { AICPU, AICORE, CCU };
enum class CommentSection : uint32_t {
    CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT
};
enum class ScalarType : uint32_t {
    UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16
};

struct ScalarVar {
    ScalarType scalar_type;
    long double mcore_value;
    template <class Number>
    ScalarVar(ScalarType type, Number value) : scalar_type(type), mcore_value(value) {}
};

}  // namespace ops

namespace mcore {

// Part of a definition: a JSON object, which its methods fill in.
struct Described {
    std::string mcore_name;
    std::map<std::string, std::string> mcore_json;
};
std::string json(bool value);
std::string json(int64_t value);
std::string json(double value);
std::string json(const std::string& text);
std::string json(const char* text);
std::string json(ge::DataType type);
std::string json(ge::Format format);
std::string json(const ops::ScalarVar& value);
template <class T>
std::string json(const std::vector<T>& items) {
    std::string text;
    for (const T& item : items) text += (text.empty() ? "" : ",") + json(item);
    return "[" + text + "]";
}
extern template std::string json(const std::vector<ge::DataType>&);
extern template std::string json(const std::vector<ge::Format>&);

template <class Self>
struct Chained : Described {
protected:
    Self& Note(const char* key, const std::string& value) {
        return mcore_json[key] = value, static_cast<Self&>(*this);
    }
};

}  // namespace mcore

namespace ops {

struct OpParamDef : mcore::Chained<OpParamDef> {
    using Self = OpParamDef;
    using Types = const std::vector<ge::DataType>&;
    using Formats = const std::vector<ge::Format>&;
    explicit OpParamDef(const char* name) { mcore_name = name; }
    Self& ParamType(Option option) { return Note("option", mcore::json(int64_t(option))); }
    Self& DataType(Types types) { return Note("types", mcore::json(types)); }
    Self& DataTypeList(Types types) { return Note("type_list", mcore::json(types)); }
    Self& Format(Formats formats) { return Note("formats", mcore::json(formats)); }
    Self& FormatList(Formats formats) { return Note("format_list", mcore::json(formats)); }
    Self& ValueDepend(Option, DependScope = {}) { return Note("value_dependent", "true"); }
    Self& Scalar() { return Note("scalar", "\"scalar\""); }
    Self& ScalarList() { return Note("scalar", "\"list\""); }
    Self& To(ge::DataType type) { return Note("to_type", mcore::json(type)); }
    Self& To(const char* port) { return Note("to_port", mcore::json(port)); }
    Self& OutputShapeDependOnCompute() { return Note("computed_shape", "true"); }
    Self& InitValue(uint64_t value) { return InitValue(ScalarVar(ScalarType::UINT64, value)); }
    Self& InitValue(const ScalarVar& value) { return Note("initial", mcore::json(value)); }
    Self& InitValue(const std::vector<ScalarVar>& each) {
        return Note("initial", mcore::json(each));
    }
    Self& Follow(const char* port, FollowType what = FollowType::ALL) {
        const char* const keys[] = {"follows", "follows_type", "follows_format", "follows_shape"};
        return Note(keys[int(what)], mcore::json(port));
    }
    Self& UnknownShapeFormat(Formats) { return *this; }
    Self& DataTypeForBinQuery(Types) { return *this; }
    Self& FormatForBinQuery(Formats) { return *this; }
    Self& AutoContiguous() { return Note("contiguous", "\"auto\""); }
    Self& IgnoreContiguous() { return Note("contiguous", "\"ignore\""); }
    Self& Version(uint32_t version) { return Note("version", mcore::json(int64_t(version))); }
    MCORE_IGNORED(Comment)
};

struct OpAttrDef : mcore::Chained<OpAttrDef> {
    explicit OpAttrDef(const char* name) { mcore_name = name; }
    OpAttrDef& AttrType(Option option) { return Note("option", mcore::json(int64_t(option))); }
#define MCORE_ATTRIBUTE(Name, kind, ...)                    \
    OpAttrDef& Name() { return Note("kind", "\"" kind "\""); } \
    OpAttrDef& Name(__VA_ARGS__ value) { return Name(), Note("default", mcore::json(value)); }
    MCORE_ATTRIBUTE(Bool, "bool", bool)
    MCORE_ATTRIBUTE(Int, "int", int64_t)
    MCORE_ATTRIBUTE(Float, "float", float)
    MCORE_ATTRIBUTE(String, "str", const char*)
    MCORE_ATTRIBUTE(ListBool, "list[bool]", const std::vector<bool>&)
    MCORE_ATTRIBUTE(ListInt, "list[int]", const std::vector<int64_t>&)
    MCORE_ATTRIBUTE(ListFloat, "list[float]", const std::vector<float>&)
    MCORE_ATTRIBUTE(ListListInt, "list[list[int]]", const std::vector<std::vector<int64_t>>&)
    OpAttrDef& Version(uint32_t version) { return Note("version", mcore::json(int64_t(version))); }
    MCORE_IGNORED(Comment)
};

}  // namespace ops

namespace mcore {
// Naming a port again gives the same one.
struct Ports {
    ops::OpParamDef& Input(const char* name);
    ops::OpParamDef& Output(const char* name);
    std::list<ops::OpParamDef> mcore_inputs, mcore_outputs;
};
}  // namespace mcore

namespace ops {

struct OpAICoreConfig : mcore::Ports, mcore::Chained<OpAICoreConfig> {
    OpAICoreConfig(const char* = nullptr);
    OpAICoreConfig(const OpAICoreConfig&);
    OpAICoreConfig& operator=(const OpAICoreConfig&);
    ~OpAICoreConfig();
    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
        return Note(key, mcore::json(value));
    }
    MCORE_IGNORED(DynamicCompileStaticFlag) MCORE_IGNORED(DynamicFormatFlag)
    MCORE_IGNORED(DynamicRankSupportFlag) MCORE_IGNORED(DynamicShapeSupportFlag)
    MCORE_IGNORED(NeedCheckSupportFlag) MCORE_IGNORED(PrecisionReduceFlag)
};

struct OpAICoreDef {
    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = {});
    OpAICoreDef& SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function) {
        return gert::OpImplRegisterV2(mcore_type.c_str()).Tiling(function), *this;
    }
    OpAICoreDef& LaunchWithZeroEleOutputTensors(bool launches) {
        return mcore_launches_empty = launches, *this;
    }
    MCORE_IGNORED(GetCheckSupport)
    MCORE_IGNORED(SetCheckSupport) MCORE_IGNORED(SetOpSelectFormat) MCORE_IGNORED(SetOpSpecInfo)
    MCORE_IGNORED(SetOpSupportInfo) MCORE_IGNORED(SetParamGeneralize)

    std::string mcore_type;
    std::list<OpAICoreConfig> mcore_configs;
    bool mcore_launches_empty = false;
};

// How the operator runs on the AI CPU or the host's, or between chips.
struct OpAICPUDef {
    MCORE_IGNORED(Engine) MCORE_IGNORED(FlagPartial) MCORE_IGNORED(ComputeCost)
    MCORE_IGNORED(FlagAsync) MCORE_IGNORED(OpKernelLib) MCORE_IGNORED(KernelSo)
    MCORE_IGNORED(FunctionName) MCORE_IGNORED(UserDefined) MCORE_IGNORED(ExtendCfgInfo)
};
using OpHostCPUDef = OpAICPUDef;
struct OpMC2Def {
    OpMC2Def& HcclGroup(std::initializer_list<const char*>) { return *this; }
    MCORE_IGNORED(HcclGroup) MCORE_IGNORED(HcclServerType)
};

class OpDef : public mcore::Ports {
    using Register = gert::OpImplRegisterV2;
    Register Registered() { return Register(mcore_core.mcore_type.c_str()); }
    OpAICPUDef cpu;
    OpMC2Def between_chips;

public:
    explicit OpDef(const char* type);
    ~OpDef();
    OpAttrDef& Attr(const char* name);
    OpAICoreDef& AICore() { return mcore_core; }
    OpAICPUDef& AICPU() { return cpu; }
    OpHostCPUDef& HostCPU() { return cpu; }
    OpMC2Def& MC2() { return between_chips; }
    OpDef& SetInferShape(Register::InferShapeKernelFunc function) {
        return Registered().InferShape(function), *this;
    }
    OpDef& SetInferShapeRange(Register::InferShapeRangeKernelFunc function) {
        return Registered().InferShapeRange(function), *this;
    }
    OpDef& SetInferDataType(Register::InferDataTypeKernelFunc function) {
        return Registered().InferDataType(function), *this;
    }
    OpDef& FormatMatchMode(FormatCheckOption mode) {
        return mcore_strict_formats = mode == FormatCheckOption::STRICT, *this;
    }
    MCORE_IGNORED(Comment) MCORE_IGNORED(EnableFallBack)

    std::list<OpAttrDef> mcore_attributes;
    OpAICoreDef mcore_core;
    bool mcore_strict_formats = false;
};

}  // namespace ops

namespace mcore {
// Constructors run in `main`, after every unit's variables have their values.
bool add_definition(ops::OpDef* (*make)());
bool add_config(const char* type, const char* chip, ops::OpAICoreConfig (*make)());
}  // namespace mcore

#define OP_ADD(type, ...)                         \
    static const bool mcore_defined_##type =      \
        ::mcore::add_definition([]() -> ::ops::OpDef* { return new type(#type); })
#define REGISTER_OP_AICORE_CONFIG(type, chip, ...) \
    static const bool mcore_config_##type##_##chip = ::mcore::add_config(#type, #chip, __VA_ARGS__)
