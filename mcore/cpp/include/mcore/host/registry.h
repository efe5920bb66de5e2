// Registering an operator's functions under the name of its type.
#pragma once

namespace mcore {

struct Functions {
    uint32_t (*tiling)(gert::TilingContext*);
    uint32_t (*parse)(gert::TilingParseContext*);
    void* (*make_compile_info)();
    uint32_t (*infer_shape)(gert::InferShapeContext*);
    uint32_t (*infer_range)(gert::InferShapeRangeContext*);
    uint32_t (*infer_type)(gert::InferDataTypeContext*);
    std::vector<int32_t> value_inputs, computed_outputs;
    Calls tiling_at;
};
Functions& functions_of(const char* type);

// A method that takes any arguments, says something that only graph mode needs, and chains.
#define MCORE_IGNORED(Name)     \
    template <class... Ignored> \
    auto& Name(Ignored&&...) { return *this; }

}  // namespace mcore

namespace gert {

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
    using Self = OpImplRegisterV2;
    using Indices = std::initializer_list<int32_t>;
    mcore::Functions* functions;

public:
    using TilingKernelFunc = decltype(functions->tiling);
    using TilingParseFunc = decltype(functions->parse);
    using InferShapeKernelFunc = decltype(functions->infer_shape);
    using InferShapeRangeKernelFunc = decltype(functions->infer_range);
    using InferDataTypeKernelFunc = decltype(functions->infer_type);
    using KernelFunc = uint32_t (*)(KernelContext*);

    explicit OpImplRegisterV2(const char* type) : functions(&mcore::functions_of(type)) {}
    Self& Tiling(TilingKernelFunc function, size_t = 0) {
        return functions->tiling = function, functions->tiling_at.record(), *this;
    }
    template <class Info>
    Self& TilingParse(TilingParseFunc function) {
        functions->make_compile_info = []() -> void* { return new Info(); };
        return functions->parse = function, *this;
    }
    template <class Info>
    Self& TilingParse(KernelFunc function) { return TilingParse<Info>(TilingParseFunc(function)); }
    Self& InferShape(InferShapeKernelFunc f) { return functions->infer_shape = f, *this; }
    Self& InferShapeRange(InferShapeRangeKernelFunc f) { return functions->infer_range = f, *this; }
    Self& InferDataType(InferDataTypeKernelFunc f) { return functions->infer_type = f, *this; }
    Self& InferOutDataTypeSameWithFirstInput();
    Self& InputsDataDependency(Indices inputs);
    Self& TilingInputsDataDependency(Indices inputs, std::initializer_list<TilingPlacement> = {}) {
        return InputsDataDependency(inputs);
    }
    Self& HostInputs(Indices inputs) { return InputsDataDependency(inputs); }
    Self& OutputShapeDependOnCompute(Indices outputs);
    Self& NullableOutputs(Indices) { return *this; }
    MCORE_IGNORED(GenSimplifiedKey) MCORE_IGNORED(PrivateAttr) MCORE_IGNORED(InferFormat)
    MCORE_IGNORED(OpExecuteFunc) MCORE_IGNORED(Op2StageExecuteFuncs) MCORE_IGNORED(CalcOpParam)
    MCORE_IGNORED(GenerateTask) MCORE_IGNORED(CheckSupport) MCORE_IGNORED(OpSelectFormat)
    MCORE_IGNORED(ExceptionDumpParseFunc)
};

}  // namespace gert

#define MCORE_JOINED(a, b) a##b
#define MCORE_UNIQUE(prefix, number) MCORE_JOINED(prefix, number)
#define IMPL_OP(type)                                                       \
    static ::gert::OpImplRegisterV2 MCORE_UNIQUE(mcore_impl_, __COUNTER__) = \
        ::gert::OpImplRegisterV2(#type)
#define IMPL_OP_OPTILING(type) IMPL_OP(type)
#define IMPL_OP_INFERSHAPE(type) IMPL_OP(type)
// Tiling on the AI CPU repeats what the host has registered.
#define DEVICE_IMPL_OP_OPTILING(type) IMPL_OP(mcore_on_device)
