// torch's device "npu". Its tensors lie in the emulated GM, and host.py is the other end.
//
// Only allocations, views and copies are its own. torch's other operators run their CPU kernels on
// the same bytes, and count as work on the current stream.
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/Resize.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <mutex>

#include "mcore/torch_npu.h"

using at::Tensor;
using mcore::call;

namespace {

const c10::Device NPU{c10::kPrivateUse1, 0};
thread_local int in_operator;  // Copies are then steps of an operator, for which the host does not wait.

// A tensor may be destroyed anywhere, even inside Python's collector. So its memory is only listed
// here, and Python gets the list with the next allocation.
std::mutex pending_lock;
std::vector<void*>& pending_frees = *new std::vector<void*>;

void defer_free(void* address) {
    const std::lock_guard held(pending_lock);
    if (address) pending_frees.push_back(address);
}

struct Allocator : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        std::vector<void*> freed;
        {
            const std::lock_guard held(pending_lock);
            freed.swap(pending_frees);
        }
        const auto address = (void*)call<uint64_t>("allocate_tensor", uint64_t(bytes),
                                                   uint64_t(freed.data()), uint64_t(freed.size()));
        return {address, address, defer_free, NPU};
    }
    c10::DeleterFnPtr raw_deleter() const override { return defer_free; }
    void copy_data(void* to, const void* from, size_t bytes) const override {
        aclrtMemcpyAsync(to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE,
                         c10_npu::getCurrentNPUStream());
    }
} allocator;

// torch_npu keeps a storage's format after these members, and some glue reads it from there.
struct Storage : c10::StorageImpl {
    explicit Storage(size_t bytes) : StorageImpl({}, bytes, ::allocator.allocate(bytes), &::allocator, true) {}
    c10::SmallVector<int64_t, 5> sizes, strides, stored_sizes;
    int64_t offset = 0;
    char unused = 0;
    aclFormat origin_format = ACL_FORMAT_ND, format = ACL_FORMAT_ND;
    caffe2::TypeMeta type;
};

size_t extent(c10::IntArrayRef sizes, c10::IntArrayRef strides, size_t item, int64_t offset = 0) {
    return at::detail::computeStorageNbytes(sizes, strides, item, offset);
}

Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     std::optional<at::ScalarType> type, std::optional<at::Layout>,
                     std::optional<at::Device>, std::optional<bool>) {
    at::detail::check_size_nonnegative(sizes);
    const auto meta = c10::scalarTypeToTypeMeta(c10::dtype_or_default(type));
    auto storage = c10::make_intrusive<Storage>(extent(sizes, strides, meta.itemsize()));
    storage->sizes = storage->stored_sizes = sizes, storage->strides = strides, storage->type = meta;
    Tensor made = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage(std::move(storage)), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), meta);
    made.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
    return made;
}

Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type, std::optional<at::Layout>,
             std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
    const auto model = at::detail::empty_meta(sizes, at::kByte, format);
    return empty_strided(sizes, model.strides(), type, {}, {}, {});
}

void grow(const c10::Storage& storage, size_t bytes) {
    TORCH_CHECK(storage.resizable(), "the storage cannot be resized");
    c10::DataPtr larger = allocator.allocate(bytes);
    allocator.copy_data(larger.get(), storage.data(), std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(bytes);
}

void make_room(const Tensor& tensor) {
    const size_t bytes = extent(tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
    if (tensor.numel() && bytes > tensor.storage().nbytes()) grow(tensor.storage(), bytes);
}

const Tensor& resize(const Tensor& tensor, c10::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
    if (tensor.sizes() != sizes) tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    if (format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    return make_room(tensor), tensor;
}

Tensor& set_storage(Tensor& tensor, c10::Storage storage, int64_t offset, c10::IntArrayRef sizes,
                    c10::IntArrayRef strides) {
    c10::TensorImpl& inside = *tensor.unsafeGetTensorImpl();
    inside.set_storage_keep_dtype(std::move(storage));
    inside.set_storage_offset(offset);
    strides.empty() ? inside.set_sizes_contiguous(sizes) : inside.set_sizes_and_strides(sizes, strides);
    return make_room(tensor), tensor;
}

// A tensor on the CPU with the same bytes.
Tensor on_cpu(const Tensor& tensor, bool writes = false, bool for_host = false) {
    if (!torch_npu::utils::is_npu(tensor)) return tensor;
    const auto options = tensor.options().device(at::kCPU).requires_grad(false);
    if (!tensor.numel()) return at::empty(tensor.sizes(), options);
    const auto start = (const char*)tensor.storage().data() + tensor.storage_offset() * tensor.itemsize();
    const uint64_t bytes = extent(tensor.sizes(), tensor.strides(), tensor.itemsize());
    const auto here = call<uint64_t>("reach", uint64_t(start), bytes,
                                     tensor.is_non_overlapping_and_dense(), writes, for_host);
    Tensor alias = at::from_blob((void*)here, tensor.sizes(), tensor.strides(), options);
    alias._set_conj(tensor.is_conj()), alias._set_neg(tensor.is_neg());
    return alias;
}

Tensor transfer(const Tensor& from, const Tensor& to, bool non_blocking) {
    const Tensor source = on_cpu(from, false, to.is_cpu() && !in_operator), target = on_cpu(to, true);
    const bool same = source.const_data_ptr() == target.const_data_ptr() && source.sizes() == target.sizes() &&
                      source.strides() == target.strides() && source.dtype() == target.dtype() &&
                      source.is_conj() == target.is_conj() && source.is_neg() == target.is_neg();
    if (!same) target.copy_(source);
    if (from.is_cpu() != to.is_cpu() && !non_blocking && !in_operator) {
        c10_npu::getCurrentNPUStream().synchronize();
    }
    return to;
}

std::optional<Tensor> on_cpu_if_any(const std::optional<Tensor>& tensor) {
    return tensor ? on_cpu(*tensor) : tensor;
}

struct InOperator {
    explicit InOperator(const char* name) { call("use_operator", uint64_t(name)), ++in_operator; }
    ~InOperator() { --in_operator; }
};

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const InOperator inside(op.schema().name().c_str());
    at::native::cpu_fallback(op, stack, true);
}

// torch sends convolutions on other devices to these two, which have no CPU kernels.
Tensor convolve(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                c10::IntArrayRef stride, c10::IntArrayRef padding, c10::IntArrayRef dilation,
                bool transposed, c10::IntArrayRef output_padding, int64_t groups) {
    const InOperator inside("convolution");
    return at::convolution(on_cpu(x), on_cpu(weight), on_cpu_if_any(bias), stride, padding, dilation,
                           transposed, output_padding, groups).to(NPU);
}

std::tuple<Tensor, Tensor, Tensor> convolve_backward(
    const Tensor& gradient, const Tensor& x, const Tensor& weight, c10::IntArrayRef stride,
    c10::IntArrayRef padding, c10::IntArrayRef dilation, bool transposed,
    c10::IntArrayRef output_padding, int64_t groups, std::array<bool, 3> wanted) {
    const InOperator inside("convolution_backward");
    const int64_t channels = gradient.size(1);
    auto [of_x, of_weight, of_bias] = at::convolution_backward(
        on_cpu(gradient), on_cpu(x), on_cpu(weight), c10::IntArrayRef(channels), stride, padding,
        dilation, transposed, output_padding, groups, wanted);
    const auto back = [](const Tensor& tensor) { return tensor.defined() ? tensor.to(NPU) : tensor; };
    return {back(of_x), back(of_weight), back(of_bias)};
}

// torch's own streams and events are all one. Those of torch.npu are in Python.
struct Guard : c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> {
    c10::Device exchangeDevice(c10::Device) const override { return NPU; }
    c10::Device getDevice() const override { return NPU; }
    c10::Stream getStream(c10::Device) const noexcept override { return {c10::Stream(c10::Stream::DEFAULT, NPU)}; }
    c10::Stream getDefaultStream(c10::Device) const override { return getStream(NPU); }
    c10::Stream exchangeStream(c10::Stream) const noexcept override { return getStream(NPU); }
    void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
    void block(void*, const c10::Stream&) const override {}
    bool queryEvent(void*) const override { return true; }
    void synchronizeDevice(c10::DeviceIndex) const override { aclrtSynchronizeDevice(); }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks : at::PrivateUse1HooksInterface {
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
    c10::DeviceIndex deviceCount() const override { return 1; }
    c10::DeviceIndex getCurrentDevice() const override { return 0; }
    at::Device getDeviceFromPtr(void*) const override { return NPU; }
    c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
    const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
        return at::detail::getDefaultCPUGenerator();
    }
    at::Generator getNewGenerator(c10::DeviceIndex) const override {
        return at::detail::createCPUGenerator();
    }
    void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
        grow(storage, bytes);
    }
};

}  // namespace

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
    c10::SetAllocator(c10::kPrivateUse1, &allocator);
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    m.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
    m.impl("empty.memory_format", empty);
    m.impl("empty_strided", empty_strided);
    m.impl("resize_", resize);
    m.impl("_copy_from", transfer);
    m.impl("_copy_from_and_resize", [](const Tensor& from, const Tensor& to) {
        return transfer(from, to.resize_(from.sizes()), false);
    });
    m.impl("_to_cpu", [](at::TensorList tensors) {
        std::vector<Tensor> aliases;
        for (const Tensor& each : tensors) aliases.push_back(on_cpu(each));
        return aliases;
    });
    m.impl("_local_scalar_dense", [](const Tensor& tensor) { return tensor.cpu().item(); });
    m.impl("record_stream", [](Tensor&, c10::Stream) {});
    m.impl("convolution_overrideable", convolve);
    m.impl("convolution_backward_overrideable", convolve_backward);

    m.impl("set_.source_Storage_storage_offset", set_storage);
    m.impl("set_.source_Storage", at::native::set_);
    m.impl("set_.source_Tensor", at::native::set_tensor_);
    m.impl("is_set_to", at::native::is_set_to);
    m.impl("as_strided", at::native::as_strided_tensorimpl);
    m.impl("view", at::native::view);
    m.impl("_reshape_alias", at::native::_reshape_alias);
    m.impl("unfold", at::native::unfold);
    m.impl("view_as_real", at::native::view_as_real);
    m.impl("view_as_complex", at::native::view_as_complex);
}

// runtime.cpp calls this when Python has raised. torch and pybind11 then raise the same again.
extern "C" void mcore_rethrow() { throw pybind11::error_already_set(); }
