// `EXEC_NPU_CMD`, for benchmark solutions, whose glue includes this file as pytorch_npu_helper.hpp.
// Any other project brings its own copy of that header.
//
// The macro converts torch's types, and passes any other value as it is, whatever the function takes.
#pragma once
#include <array>
#include <optional>
#include <tuple>

#include "aclnn/acl_meta.h"
#include "mcore/torch_npu.h"

namespace mcore::helper {

inline aclDataType convert(at::ScalarType type) {
    switch (type) {
        case at::kBool: return ACL_BOOL;
        case at::kByte: return ACL_UINT8;
        case at::kChar: return ACL_INT8;
        case at::kShort: return ACL_INT16;
        case at::kInt: return ACL_INT32;
        case at::kLong: return ACL_INT64;
        case at::kHalf: return ACL_FLOAT16;
        case at::kBFloat16: return ACL_BF16;
        case at::kFloat: return ACL_FLOAT;
        case at::kDouble: return ACL_DOUBLE;
        case at::kComplexFloat: return ACL_COMPLEX64;
        case at::kComplexDouble: return ACL_COMPLEX128;
        default: TORCH_CHECK(false, "EXEC_NPU_CMD does not pass ", type);
    }
}

inline aclTensor* convert(const at::Tensor& tensor) {
    if (!tensor.defined()) return nullptr;
    const int64_t rank = tensor.dim(), stored = tensor.storage().nbytes() / tensor.itemsize();
    const aclFormat formats[] = {ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NCDHW};
    return aclCreateTensor(tensor.sizes().data(), rank, convert(tensor.scalar_type()),
                           tensor.strides().data(), tensor.storage_offset(),
                           rank < 3 || rank > 5 ? ACL_FORMAT_ND : formats[rank - 3], &stored, 1,
                           const_cast<void*>(tensor.storage().data()));
}

inline aclScalar* convert(const at::Scalar& scalar) {
    const auto as = [&](auto value) { return aclCreateScalar(&value, convert(scalar.type())); };
    return scalar.isBoolean()          ? as(scalar.toBool())
           : scalar.isIntegral(false)  ? as(scalar.toLong())
           : scalar.isFloatingPoint()  ? as(scalar.toDouble())
                                       : as(scalar.toComplexDouble());
}

inline aclTensorList* convert(const at::TensorList& tensors) {
    std::vector<const aclTensor*> items;
    for (const at::Tensor& each : tensors) items.push_back(convert(each));
    return aclCreateTensorList(items.data(), items.size());
}

inline aclIntArray* convert(const at::IntArrayRef& items) {
    return aclCreateIntArray(items.data(), items.size());
}
inline aclBoolArray* convert(const at::ArrayRef<bool>& items) {
    return aclCreateBoolArray(items.data(), items.size());
}
template <size_t N>
aclBoolArray* convert(const std::array<bool, N>& items) { return aclCreateBoolArray(items.data(), N); }

inline aclTensor* convert(const std::optional<at::Tensor>& given) { return given ? convert(*given) : nullptr; }
inline aclScalar* convert(const std::optional<at::Scalar>& given) { return given ? convert(*given) : nullptr; }
inline aclIntArray* convert(const std::optional<at::IntArrayRef>& given) {
    return given ? convert(*given) : nullptr;
}
template <class T>
T convert(T value) { return value; }

inline void release(aclTensor* made) { aclDestroyTensor(made); }
inline void release(aclScalar* made) { aclDestroyScalar(made); }
inline void release(aclTensorList* made) { aclDestroyTensorList(made); }
inline void release(aclIntArray* made) { aclDestroyIntArray(made); }
inline void release(aclBoolArray* made) { aclDestroyBoolArray(made); }
template <class T>
void release(const T&) {}

template <class... Converted>
void call_phases(const char* name, void* first, void* second, Converted... arguments) {
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    const auto tile = (int (*)(Converted..., uint64_t*, aclOpExecutor**))first;
    TORCH_CHECK(!tile(arguments..., &bytes, &executor), name, " failed: ", aclGetRecentErrMsg());
    const at::Tensor workspace = at_npu::native::OpPreparation::unsafe_empty_workspace(bytes);
    const auto launch = (int (*)(void*, uint64_t, aclOpExecutor*, aclrtStream))second;
    TORCH_CHECK(!launch(workspace.data_ptr(), bytes, executor, c10_npu::getCurrentNPUStream()), name,
                " failed: ", aclGetRecentErrMsg());
    (release(arguments), ...);
}

// As in the benchmark's macro, a temporary cannot be an argument.
template <class... Arguments>
void execute(const char* name, const char* first_name, Arguments&... arguments) {
    void* const library = dlopen("libopapi.so", RTLD_LAZY);
    void *const first = dlsym(library, first_name), *const second = dlsym(library, name);
    TORCH_CHECK(first && second, "there is no operator ", name);
    call_phases(name, first, second, convert(arguments)...);
}

}  // namespace mcore::helper

#define EXEC_NPU_CMD(name, ...) ::mcore::helper::execute(#name, #name "GetWorkspaceSize", __VA_ARGS__)
