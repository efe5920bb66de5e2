// What the tiling and inference functions are given.
//
// The index of a getter such as `GetInputShape` counts the tensors that are present. Under aclnn it
// counts absent ones too. The `Required`, `Optional` and `Dynamic` getters count the definition's
// ports instead. Whatever is absent is null.
#pragma once
#include <cstring>

#include "mcore/host/platform.h"
#include "mcore/host/tensors.h"

namespace mcore {
// The return addresses of a call, which Python turns into source lines if a finding needs them.
struct Calls {
    void* addresses[16];
    int depth = 0;
    void record();
};
}  // namespace mcore

namespace gert {

struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return mcore_start; }
    size_t GetInstanceNum() const { return mcore_count; }
    size_t mcore_start, mcore_count;
};

}  // namespace gert

namespace mcore {
// The inputs or the outputs of one call.
struct Tensors {
    std::vector<gert::Tensor> present;
    std::vector<gert::AnchorInstanceInfo> ports;
    gert::Tensor* place(size_t index) const;  // Like `at`, but also an absent tensor under aclnn.
    gert::Tensor* at(size_t index) const;
    gert::Tensor* at(size_t port, size_t item) const;
    const gert::AnchorInstanceInfo* port(size_t index) const;
};
}  // namespace mcore

namespace gert {

struct ComputeNodeInfo {
    const char* GetNodeType() const { return mcore_type; }
    const char* GetNodeName() const { return mcore_type; }
    size_t GetInputsNum() const { return mcore_inputs.present.size(); }
    size_t GetOutputsNum() const { return mcore_outputs.present.size(); }
    size_t GetIrInputsNum() const { return mcore_inputs.ports.size(); }
    size_t GetIrOutputsNum() const { return mcore_outputs.ports.size(); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t i) const { return mcore_inputs.port(i); }
    const AnchorInstanceInfo* GetOutputInstanceInfo(size_t i) const {
        return mcore_outputs.port(i);
    }
    const CompileTimeTensorDesc* GetInputTdInfo(size_t i) const { return mcore_inputs.at(i); }
    const CompileTimeTensorDesc* GetOutputTdInfo(size_t i) const { return mcore_outputs.at(i); }
    const RuntimeAttrs* GetAttrs() const { return &mcore_attributes; }

    const char* mcore_type;
    mcore::Tensors mcore_inputs, mcore_outputs;
    RuntimeAttrs mcore_attributes;
};

// The four getters of one property of the inputs. `Pick` takes it from a tensor that may be null.
#define MCORE_INPUT_GETTERS(Result, What, Pick)                                                 \
    Result GetInput##What(size_t index) const { return Pick(Inputs().at(index)); }              \
    MCORE_PORT_GETTERS(Result, What, Pick)
#define MCORE_PORT_GETTERS(Result, What, Pick)                                                  \
    Result GetRequiredInput##What(size_t port) const { return Pick(Inputs().at(port, 0)); }     \
    Result GetOptionalInput##What(size_t port) const { return Pick(Inputs().at(port, 0)); }     \
    Result GetDynamicInput##What(size_t port, size_t item) const {                              \
        return Pick(Inputs().at(port, item));                                                   \
    }

class KernelContext {};

class ExtendedKernelContext : public KernelContext {
public:
    MCORE_PORT_GETTERS(const CompileTimeTensorDesc*, Desc, )
    const CompileTimeTensorDesc* GetInputDesc(size_t index) const { return Inputs().place(index); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return Outputs().place(index); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t i) const { return Inputs().port(i); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t i) const { return Outputs().port(i); }
    size_t GetComputeNodeInputNum() const { return mcore_node->GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return mcore_node->GetOutputsNum(); }
    const ComputeNodeInfo* GetComputeNodeInfo() const { return mcore_node; }
    const RuntimeAttrs* GetAttrs() const { return mcore_node->GetAttrs(); }
    const char* GetNodeType() const { return mcore_node->GetNodeType(); }
    const char* GetNodeName() const { return mcore_node->GetNodeName(); }

    ComputeNodeInfo* mcore_node;

protected:
    const mcore::Tensors& Inputs() const { return mcore_node->mcore_inputs; }
    const mcore::Tensors& Outputs() const { return mcore_node->mcore_outputs; }
};

class InferShapeContext : public ExtendedKernelContext {
    static Shape* ShapeOf(Tensor* tensor) { return tensor ? &tensor->MutableOriginShape() : 0; }

public:
    MCORE_INPUT_GETTERS(const Shape*, Shape, ShapeOf)
    MCORE_INPUT_GETTERS(const Tensor*, Tensor, )
    Shape* GetOutputShape(size_t index) { return ShapeOf(Outputs().at(index)); }
};

class InferShapeRangeContext : public ExtendedKernelContext {
    static Range<Shape>* RangeOf(Tensor* tensor);
    static TensorRange* TensorRangeOf(Tensor* tensor);

public:
    MCORE_INPUT_GETTERS(const Range<Shape>*, ShapeRange, RangeOf)
    MCORE_INPUT_GETTERS(const TensorRange*, TensorRange, TensorRangeOf)
    Range<Shape>* GetOutputShapeRange(size_t index);
};

class InferDataTypeContext : public ExtendedKernelContext {
    static ge::DataType TypeOf(Tensor* t) { return t ? t->GetDataType() : ge::DT_UNDEFINED; }

public:
    MCORE_INPUT_GETTERS(ge::DataType, DataType, TypeOf)
    ge::DataType GetOutputDataType(size_t index) const { return TypeOf(Outputs().at(index)); }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type) {
        Tensor* output = Outputs().at(index);
        return output ? output->SetDataType(type), ge::GRAPH_SUCCESS : ge::GRAPH_PARAM_INVALID;
    }
};

class TilingParseContext : public ExtendedKernelContext {
public:
    const char* GetCompiledJson() const { return "{}"; }
    template <class T>
    T* GetCompiledInfo() { return static_cast<T*>(mcore_compile_info); }
    fe::PlatFormInfos* GetPlatformInfo() const;

    void* mcore_compile_info = nullptr;
};

class TilingData {
    static constexpr size_t CAPACITY = 1 << 18;
    alignas(64) uint8_t bytes[CAPACITY] = {};
    size_t size = 0;

public:
    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t to) { size = to, mcore_sized_at.record(); }
    void* GetData() { return bytes; }
    const void* GetData() const { return bytes; }
    void* Expand(size_t more) {
        return more > CAPACITY - size ? nullptr : (SetDataSize(size + more), bytes + size - more);
    }
    template <class T>
    ge::graphStatus Append(const T* items, size_t count) {
        void* to = Expand(count * sizeof(T));
        return to ? memcpy(to, items, count * sizeof(T)), ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
    }
    template <class T>
    ge::graphStatus Append(const T& item) { return Append(&item, 1); }
    template <class T>
    TilingData& operator<<(const T& item) { return Append(item), *this; }

    mcore::Calls mcore_sized_at;
};

struct Dim3 {
    uint32_t x, y, z;
    Dim3(uint32_t x, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};

class TilingContext : public ExtendedKernelContext {
    static const StorageShape* ShapeOf(Tensor* t) { return t ? &t->GetShape() : nullptr; }
    static const Stride* StrideOf(Tensor* t) { return t ? &t->mcore_stride : nullptr; }
    static int64_t OffsetOf(Tensor* t) { return t ? t->mcore_offset : -1; }
    static bool IsView(Tensor* t) { return t && t->mcore_is_view; }
    template <class T, class Value>
    static ge::graphStatus Set(T& field, Value value) { return field = value, ge::GRAPH_SUCCESS; }

public:
    MCORE_INPUT_GETTERS(const StorageShape*, Shape, ShapeOf)
    MCORE_INPUT_GETTERS(const Tensor*, Tensor, )
    const StorageShape* GetOutputShape(size_t index) const { return ShapeOf(Outputs().at(index)); }

    // Only aclnn gives views, where the definition does not make them contiguous.
    MCORE_INPUT_GETTERS(const Stride*, Stride, StrideOf)
    MCORE_INPUT_GETTERS(int64_t, Offset, OffsetOf)
    const Stride* GetOutputStride(size_t index) const { return StrideOf(Outputs().at(index)); }
    int64_t GetOutputOffset(size_t index) const { return OffsetOf(Outputs().at(index)); }
    MCORE_INPUT_GETTERS(bool, IsView, IsView)
    bool OutputIsView(size_t index) const { return IsView(Outputs().at(index)); }
    bool InputIsView(size_t index) const { return GetInputIsView(index); }
    bool RequiredInputIsView(size_t port) const { return GetRequiredInputIsView(port); }
    bool OptionalInputIsView(size_t port) const { return GetOptionalInputIsView(port); }
    bool DynamicInputIsView(size_t port, size_t item) const {
        return GetDynamicInputIsView(port, item);
    }

    fe::PlatFormInfos* GetPlatformInfo() const;
    const void* GetCompileInfo() const { return mcore.compile_info; }
    template <class T>
    const T* GetCompileInfo() const { return static_cast<const T*>(mcore.compile_info); }
    int32_t GetDeterministic() const { return mcore.deterministic; }
    int32_t GetDeterministicLevel() const { return mcore.deterministic; }

    ge::graphStatus SetTilingKey(uint64_t key) {
        return mcore.key_at.record(), Set(mcore.key, key);
    }
    uint64_t GetTilingKey() const { return mcore.key; }
    ge::graphStatus SetBlockDim(uint32_t blocks) {
        return mcore.blocks_at.record(), Set(mcore.blocks, blocks);
    }
    uint32_t GetBlockDim() const { return mcore.blocks; }
    ge::graphStatus SetSimdNumBlocks(uint32_t blocks) { return SetBlockDim(blocks); }
    uint32_t GetSimdNumBlocks() const { return mcore.blocks; }
    size_t* GetWorkspaceSizes(size_t count);
    size_t GetWorkspaceNum() const { return mcore.workspace_count; }
    TilingData* GetRawTilingData() const { return mcore.data; }
    template <class T>
    T* GetTilingData() {
        if (sizeof(T) > mcore.data->GetCapacity()) return nullptr;
        mcore.data->SetDataSize(sizeof(T));
        return static_cast<T*>(mcore.data->GetData());
    }

#define MCORE_SETTING(Type, Name, field)                                    \
    ge::graphStatus Set##Name(Type value) { return Set(mcore.field, value); } \
    Type Get##Name() const { return mcore.field; }
    MCORE_SETTING(uint32_t, ScheduleMode, schedule_mode)
    MCORE_SETTING(uint32_t, LocalMemorySize, local_memory_bytes)
    MCORE_SETTING(uint32_t, DynUBufSize, local_memory_bytes)
    MCORE_SETTING(uint32_t, AicpuBlockDim, aicpu_blocks)
    MCORE_SETTING(uint32_t, AicpuNumBlocks, aicpu_blocks)
    MCORE_SETTING(int32_t, TilingCond, condition)
    ge::graphStatus SetNeedAtomic(bool needed) { return Set(mcore.needs_atomic, needed); }
    bool NeedAtomic() const { return mcore.needs_atomic; }

    struct {
        const void* compile_info;
        TilingData* data;
        uint64_t key;
        uint32_t blocks, schedule_mode, local_memory_bytes, aicpu_blocks;
        int32_t deterministic, condition;
        bool needs_atomic;
        size_t workspace_count, workspace_bytes[16];
        ::mcore::Calls key_at, blocks_at, workspace_at;
    } mcore{};
};

// Graph mode's contexts, which functions that are never called here take.
class OpExecuteContext;
class OpExecutePrepareContext;
class OpExecuteLaunchContext;
class OpCheckContext;
class InferFormatContext;
class ExeResGenerationContext;

}  // namespace gert
