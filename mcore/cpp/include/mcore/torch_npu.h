// The part of torch_npu that glue uses. Each of its headers leads here.
#pragma once
#include <ATen/ATen.h>
#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include <functional>
#include <string>

#include "acl/acl.h"

using std::string, std::vector;  // Glue uses these unqualified, as torch_npu's headers allow.

#define ASCEND_LOGD(...) ((void)0)
#define ASCEND_LOGI(...) ((void)0)
#define ASCEND_LOGW(...) ((void)0)
#define ASCEND_LOGE(...) ((void)0)
#define OPS_ERROR(...) ""
#define PTA_ERROR(...) ""
#define NPU_CHECK_ERROR(status, ...) TORCH_CHECK((status) == ACL_SUCCESS, #status " failed")

namespace c10_npu {

class NPUStream {
    aclrtStream handle;

public:
    explicit NPUStream(aclrtStream handle) : handle(handle) {}
    // The argument says whether to drain torch_npu's queue of tasks. Here that queue is always empty.
    aclrtStream stream(bool = true) const { return handle; }
    operator aclrtStream() const { return handle; }
    // To torch itself, every stream is the default one.
    c10::Stream unwrap() const { return c10::Stream(c10::Stream::DEFAULT, device()); }
    operator c10::Stream() const { return unwrap(); }
    void synchronize() const { aclrtSynchronizeStream(handle); }
    bool query() const { return !mcore::call<bool>("stream_busy", uint64_t(handle)); }
    c10::DeviceIndex device_index() const { return 0; }
    c10::Device device() const { return {c10::kPrivateUse1, 0}; }
    bool operator==(const NPUStream& other) const { return handle == other.handle; }
};

inline NPUStream getCurrentNPUStream(c10::DeviceIndex = -1) {
    return NPUStream(aclrtStream(mcore::call<uint64_t>("current_stream")));
}
inline NPUStream getDefaultNPUStream(c10::DeviceIndex = -1) {
    return NPUStream(aclrtStream(mcore::call<uint64_t>("default_stream")));
}
inline bool npuSynchronizeDevice(bool = true) { return aclrtSynchronizeDevice() == ACL_SUCCESS; }

// Every device index stands for the one emulated chip.
inline c10::DeviceIndex device_count() { return 1; }
inline c10::DeviceIndex current_device() { return 0; }
inline void set_device(c10::DeviceIndex) {}
inline aclError GetDevice(int32_t* index) { return aclrtGetDevice(index); }
inline aclError SetDevice(c10::DeviceIndex) { return ACL_SUCCESS; }
struct NPUGuard {
    template <class... Device>
    explicit NPUGuard(const Device&...) {}
};
using OptionalNPUGuard = NPUGuard;

}  // namespace c10_npu

namespace torch_npu::utils {
inline c10::DeviceType get_npu_device_type() { return c10::kPrivateUse1; }
inline bool is_npu(const at::Tensor& tensor) { return tensor.defined() && tensor.is_privateuseone(); }
inline bool is_npu(const at::Device& device) { return device.is_privateuseone(); }
inline bool is_npu(const at::TensorOptions& options) { return is_npu(options.device()); }
}  // namespace torch_npu::utils

namespace at_npu::key {
constexpr c10::DeviceType NativeDeviceType = c10::kPrivateUse1;
constexpr c10::DispatchKey NativeDispatchKey = c10::DispatchKey::PrivateUse1;
}  // namespace at_npu::key

namespace at_npu::native {

// A task for torch_npu's queue. It runs at once.
class OpCommand {
    std::string name;
    std::function<int()> handler;

public:
    OpCommand& Name(const std::string& given) { return name = given, *this; }
    OpCommand& SetCustomHandler(std::function<int()> given) { return handler = given, *this; }
    void Run() { RunOpApi(name, handler); }
    static void RunOpApi(const std::string& name, const std::function<int()>& task, bool waits = false) {
        const int status = task();
        TORCH_CHECK(status == 0, name, " failed with status ", status);
        if (waits) c10_npu::getCurrentNPUStream().synchronize();
    }
    static void RunOpApiV2(const std::string& name, const std::function<int()>& task, bool waits = false) {
        RunOpApi(name, task, waits);
    }
};

// Tensors lie in GM as torch lays them out. The chip's own formats, such as NZ, are not emulated.
inline int64_t get_npu_format(const at::Tensor&) { return ACL_FORMAT_ND; }
inline std::vector<int64_t> get_npu_storage_sizes(const at::Tensor& tensor) {
    return tensor.sizes().vec();
}
inline at::Tensor empty_with_format(c10::IntArrayRef sizes, const c10::TensorOptions& options,
                                    int64_t format, bool = false) {
    const bool plain = format == ACL_FORMAT_ND || format == ACL_FORMAT_NCL ||
                       format == ACL_FORMAT_NCHW || format == ACL_FORMAT_NHWC ||
                       format == ACL_FORMAT_NCDHW;
    TORCH_CHECK_NOT_IMPLEMENTED(plain, "mcore has no torch tensors in the format ", format);
    return at::empty(sizes, options);
}

struct OpPreparation {
    static at::Tensor apply_tensor_without_format(c10::IntArrayRef sizes,
                                                  const c10::TensorOptions& options) {
        return at::empty(sizes, options);
    }
    static at::Tensor apply_tensor_without_format(const at::Tensor& like, c10::IntArrayRef sizes) {
        return at::empty(sizes, like.options());
    }
    static at::Tensor apply_tensor_without_format(const at::Tensor& like) {
        return at::empty(like.sizes(), like.options());
    }
    static at::Tensor unsafe_empty_workspace(uint64_t bytes) {
        return at::empty({int64_t(bytes)}, at::TensorOptions(c10::kPrivateUse1).dtype(at::kByte));
    }
};

}  // namespace at_npu::native

namespace mcore {
// In a source's second build, for cube cores, this takes the place of a registration with torch.
struct Unregistered {
    template <class... Arguments>
    Unregistered(Arguments...) {}
};
}  // namespace mcore
