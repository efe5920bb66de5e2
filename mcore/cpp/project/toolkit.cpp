// The bodies of the functions in include/mcore/host. They are built once, for every project.
#include <unistd.h>

#include "mcore/host/shape_util.h"
#include "mcore/host/template_keys.h"
#include "mcore/host/tilers.h"
#include "mcore/host/tiling_data_bodies.h"

namespace gert {

const void* RuntimeAttrs::At(size_t index) const {
    return index < mcore_values.size() ? mcore_values[index] : nullptr;
}

// An input's range is its one shape. An output's shape becomes the upper end of its range.
Range<Shape>* InferShapeRangeContext::RangeOf(Tensor* tensor) {
    return tensor ? new Range<Shape>(&tensor->MutableOriginShape()) : nullptr;
}
TensorRange* InferShapeRangeContext::TensorRangeOf(Tensor* tensor) {
    return tensor ? new TensorRange(tensor) : nullptr;
}
Range<Shape>* InferShapeRangeContext::GetOutputShapeRange(size_t index) {
    static std::map<Tensor*, Range<Shape>> ranges;
    Tensor* output = Outputs().at(index);
    if (!output) return nullptr;
    return &ranges.try_emplace(output, new Shape, &output->MutableOriginShape()).first->second;
}

static fe::PlatFormInfos platform;
fe::PlatFormInfos* TilingParseContext::GetPlatformInfo() const { return &platform; }
fe::PlatFormInfos* TilingContext::GetPlatformInfo() const { return &platform; }

size_t* TilingContext::GetWorkspaceSizes(size_t count) {
    if (count > std::size(mcore.workspace_bytes)) return nullptr;
    mcore.workspace_count = count, mcore.workspace_at.record();
    return mcore.workspace_bytes;
}

OpImplRegisterV2& OpImplRegisterV2::InferOutDataTypeSameWithFirstInput() {
    return InferDataType([](InferDataTypeContext* context) {
        for (size_t i = 0; i < context->GetComputeNodeOutputNum(); ++i)
            context->SetOutputDataType(i, context->GetInputDataType(0));
        return ge::GRAPH_SUCCESS;
    });
}
OpImplRegisterV2& OpImplRegisterV2::InputsDataDependency(Indices inputs) {
    for (int32_t input : inputs) functions->value_inputs.push_back(input);
    return *this;
}
OpImplRegisterV2& OpImplRegisterV2::OutputShapeDependOnCompute(Indices outputs) {
    return functions->computed_outputs = outputs, *this;
}

}  // namespace gert

namespace mcore {

gert::Tensor* Tensors::at(size_t index) const {
    return place(index) && !place(index)->mcore_is_absent ? place(index) : nullptr;
}
gert::Tensor* Tensors::place(size_t index) const {
    return index < present.size() ? const_cast<gert::Tensor*>(&present[index]) : nullptr;
}
const gert::AnchorInstanceInfo* Tensors::port(size_t index) const {
    return index < ports.size() ? &ports[index] : nullptr;
}
gert::Tensor* Tensors::at(size_t index, size_t item) const {
    const auto* found = port(index);
    return found && item < found->mcore_count ? at(found->mcore_start + item) : nullptr;
}

template <class Part>
static Part& named(std::list<Part>& parts, const char* name) {
    for (Part& part : parts)
        if (part.mcore_name == name) return part;
    return parts.emplace_back(name);
}
ops::OpParamDef& Ports::Input(const char* name) { return named(mcore_inputs, name); }
ops::OpParamDef& Ports::Output(const char* name) { return named(mcore_outputs, name); }

// A UINT lists values, or a count of inclusive ranges, those ranges, and perhaps more values.
static bool index_in(const std::vector<uint64_t>& listed, uint64_t& value) {
    const bool has_ranges = listed[0] != ASCENDC_TPL_UI_LIST;
    uint64_t before = 0;
    size_t at = 1 + has_ranges;
    for (; has_ranges && at < 2 + 2 * listed[1]; at += 2) {
        if (listed[at] <= value && value <= listed[at + 1])
            return value += before - listed[at], true;
        before += listed[at + 1] - listed[at] + 1;
    }
    for (; at < listed.size() && listed[0] != ASCENDC_TPL_UI_RANGE; ++at, ++before)
        if (listed[at] == value) return value = before, true;
    return false;
}

uint64_t pack_key(const std::vector<KeyField>& fields, const std::vector<uint64_t>& values) {
    uint64_t key = 0, shift = 0;
    for (size_t i = 0; i < std::min(fields.size(), values.size()); shift += fields[i++].bits) {
        uint64_t value = values[i];
        if (!fields[i].listed.empty() && !index_in(fields[i].listed, value)) {
            log(DLOG_ERROR, "", 0, "%s is %lu, which its ASCENDC_TPL_UINT_DECL does not list",
                fields[i].name, value);
            return INVALID_TILING_KEY;
        }
        key |= value << shift;
    }
    return shift > 64 ? INVALID_TILING_KEY : key;
}

void log_invalid(const char* file, int line, const char* sentence,
                 std::initializer_list<Word> words) {
    std::string text = sentence;
    size_t at = 0;
    for (const Word& word : words) {
        if ((at = text.find("{}", at)) == text.npos) break;
        text.replace(at, 2, word.text), at += word.text.size();
    }
    log(DLOG_ERROR, file, line, "%s", text.c_str());
}

bool integers(const gert::Tensor* tensor, std::vector<int64_t>& values) {
    if (!tensor || !tensor->GetAddr()) return false;
    auto take = [&](auto* first) { values.assign(first, first + tensor->GetShapeSize()); };
    switch (tensor->GetDataType()) {
        case ge::DT_INT32: return take(tensor->GetData<int32_t>()), true;
        case ge::DT_UINT32: return take(tensor->GetData<uint32_t>()), true;
        case ge::DT_INT64: case ge::DT_UINT64: return take(tensor->GetData<int64_t>()), true;
        default: return false;
    }
}

#define REFUSE(...) return log(DLOG_ERROR, "", 0, __VA_ARGS__), ge::GRAPH_FAILED

ge::graphStatus reduce(gert::Shape shape, const std::vector<int64_t>& axes, bool keeps_axes,
                       gert::Shape* result) {
    const int64_t rank = shape.GetDimNum();
    std::set<int64_t> reduced;
    for (int64_t axis : axes) {
        if (!Ops::Base::CheckAxisBounds(std::max<int64_t>(rank, 1), axis))
            REFUSE("a shape of rank %ld has no axis %ld", rank, axis);
        reduced.insert(axis < 0 ? axis + rank : axis);
    }
    result->SetScalar();
    for (int64_t axis = 0; axis < rank; ++axis) {
        if (!reduced.count(axis)) result->AppendDim(shape[axis]);
        else if (keeps_axes) result->AppendDim(1);
    }
    return ge::GRAPH_SUCCESS;
}

}  // namespace mcore

namespace ops {

OpAICoreConfig::OpAICoreConfig(const char*) {}
OpAICoreConfig::OpAICoreConfig(const OpAICoreConfig&) = default;
OpAICoreConfig& OpAICoreConfig::operator=(const OpAICoreConfig&) = default;
OpAICoreConfig::~OpAICoreConfig() = default;

OpAICoreDef& OpAICoreDef::AddConfig(const char* chip, const OpAICoreConfig& config) {
    mcore_configs.emplace_back(config).mcore_name = chip;
    return *this;
}

OpDef::OpDef(const char* type) { mcore_core.mcore_type = type; }
OpDef::~OpDef() = default;
OpAttrDef& OpDef::Attr(const char* name) { return mcore::named(mcore_attributes, name); }

}  // namespace ops

// The answer replaces the request.
void mcore::ask_tiler(char* text, size_t room) {
    static const int socket = atoi(getenv("MCORE_TILERS"));
    if (write(socket, text, strlen(text)) < 0 || read(socket, text, room - 1) <= 0) abort();
    text[room - 1] = 0;
}

namespace Ops::Base {

std::string ToString(const gert::Shape& shape) {
    std::string text;
    for (size_t axis = 0; axis < shape.GetDimNum(); ++axis)
        text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return "[" + text + "]";
}

std::string ToString(const std::vector<const gert::Shape*>& shapes) {
    std::string text;
    for (const gert::Shape* shape : shapes) text += (text.empty() ? "" : ", ") + ToString(*shape);
    return "[" + text + "]";
}

const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}

bool IsUnknownShape(const gert::Shape& shape) {
    return std::count(&shape[0], &shape[0] + shape.GetDimNum(), ge::UNKNOWN_DIM);
}

void SetUnknownShape(int64_t rank, gert::Shape& shape) {
    for (shape.SetScalar(); rank > 0; --rank) shape.AppendDim(ge::UNKNOWN_DIM);
}

bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result) {
    std::vector<int64_t> reversed;
    for (const gert::Shape* shape : shapes) {
        const size_t rank = shape->GetDimNum();
        reversed.resize(std::max(reversed.size(), rank), 1);
        for (size_t i = 0; i < rank; ++i) {
            const int64_t size = (*shape)[rank - 1 - i];
            if (reversed[i] == 1) reversed[i] = size;
            else if (size != 1 && size != reversed[i]) return false;
        }
    }
    result->SetScalar();
    for (size_t i = reversed.size(); i--;) result->AppendDim(reversed[i]);
    return !shapes.empty();
}

bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* result) {
    return BroadcastShape({a, b}, result);
}

using mcore::log;

ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    return InferShape4Broadcast(context, 1);
}

ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
    return InferShape4Broadcast(context, 2);
}

ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    std::vector<const gert::Shape*> shapes;
    for (size_t i = 0; i < inputs; ++i) {
        if (!context->GetInputShape(i)) REFUSE("input %zu is missing", i);
        shapes.push_back(context->GetInputShape(i));
    }
    if (!BroadcastShape(shapes, context->GetOutputShape(0)))
        REFUSE("the shapes %s do not broadcast", ToString(shapes).c_str());
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context) {
    std::vector<int64_t> axes;
    const bool* keeps_axes = context->GetAttrs()->GetBool(0);
    if (!keeps_axes || !mcore::integers(context->GetInputTensor(1), axes))
        REFUSE("a reduction needs integer axes as input 1, and keep_dims as attribute 0");
    return mcore::reduce(*context->GetInputShape(0), axes, *keeps_axes, context->GetOutputShape(0));
}

}  // namespace Ops::Base

// Operators register how to look up tilings that were tuned on a chip. There are none here.
namespace tuningtiling {

class TuningTilingDef;
struct TuningTilingClassFactory {
    static void RegisterTilingData(const ge::AscendString&, std::shared_ptr<TuningTilingDef> (*)());
};
void TuningTilingClassFactory::RegisterTilingData(const ge::AscendString&,
                                                  std::shared_ptr<TuningTilingDef> (*)()) {}

using Key = std::shared_ptr<void>;
using Convert = std::function<bool(const gert::TilingContext*, Key&, size_t&)>;
using Parse = std::function<bool(const Key&, size_t, ge::AscendString&)>;
using Load = std::function<bool(Key&, size_t&, const ge::AscendString&)>;
#define BANK_REGISTRY(Name)                                         \
    struct Name {                                                   \
        Name(const ge::AscendString&, const Convert&);              \
        Name(const ge::AscendString&, const Parse&, const Load&);   \
    };                                                              \
    Name::Name(const ge::AscendString&, const Convert&) {}          \
    Name::Name(const ge::AscendString&, const Parse&, const Load&) {}
BANK_REGISTRY(OpBankKeyFuncRegistry)
BANK_REGISTRY(OpBankKeyFuncRegistryV2)

}  // namespace tuningtiling

namespace RuntimeKb {

// The look-up of a tuned tiling. It is weak, since a project's tests may bring their own.
__attribute__((weak)) uint32_t QueryBank(const void*, size_t, const std::string&,
                                         const std::string&, uint32_t,
                                         std::shared_ptr<tuningtiling::TuningTilingDef>&) {
    constexpr uint32_t no_such_key = 1;
    return no_such_key;
}

}  // namespace RuntimeKb
