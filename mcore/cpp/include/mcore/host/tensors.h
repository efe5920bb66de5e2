// Shapes, tensors and attributes as host functions see them.
#pragma once
#include <algorithm>

#include "mcore/host/graph.h"

namespace gert {

struct Shape {
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() = default;
    Shape(const std::initializer_list<int64_t>& from) { for (int64_t size : from) AppendDim(size); }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t to) { rank = to; }
    bool IsScalar() const { return !rank; }
    void SetScalar() { rank = 0; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? sizes[axis] : kInvalidDimValue; }
    // As in the toolkit, the rank grows to `axis` and not to `axis + 1`, so a new axis is not counted.
    void SetDim(size_t axis, int64_t size) {
        if (axis < kMaxDimNum) sizes[axis] = size, rank = std::max(rank, axis);
    }
    Shape& AppendDim(int64_t size) {
        if (rank < kMaxDimNum) sizes[rank++] = size;
        return *this;
    }
    const int64_t& operator[](size_t axis) const { return sizes[axis]; }
    int64_t& operator[](size_t axis) { return sizes[axis]; }
    int64_t GetShapeSize() const {
        int64_t elements = 1;
        for (size_t axis = 0; axis < rank; ++axis)
            if (__builtin_mul_overflow(elements, sizes[axis], &elements)) return kInvalidDimValue;
        return elements;
    }
    bool operator==(const Shape& other) const {
        return rank == other.rank && std::equal(sizes, sizes + rank, other.sizes);
    }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank = 0;
    int64_t sizes[kMaxDimNum] = {};
};

struct StorageShape {
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>& origin,
                 const std::initializer_list<int64_t>& storage)
        : origin(origin), storage(storage) {}
    const Shape& GetShape() const { return origin; }
    const Shape& GetOriginShape() const { return origin; }
    const Shape& GetStorageShape() const { return storage; }
    Shape& MutableShape() { return origin; }
    Shape& MutableOriginShape() { return origin; }
    Shape& MutableStorageShape() { return storage; }
    bool operator==(const StorageShape& other) const {
        return origin == other.origin && storage == other.storage;
    }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }

private:
    Shape origin, storage;
};

struct Stride : Shape {
    int64_t GetStride(size_t axis) const { return GetDim(axis); }
    void SetStride(size_t axis, int64_t stride) { (*this)[axis] = stride; }
    Stride& AppendStride(int64_t stride) { return AppendDim(stride), *this; }
};

// Which axes of 1 a format adds to a shape. Without graph mode it adds none.
struct ExpandDimsType {};

struct StorageFormat {
    StorageFormat() = default;
    StorageFormat(ge::Format origin, ge::Format storage, const ExpandDimsType&)
        : origin(origin), storage(storage) {}
    ge::Format GetOriginFormat() const { return origin; }
    ge::Format GetStorageFormat() const { return storage; }
    void SetOriginFormat(ge::Format format) { origin = format; }
    void SetStorageFormat(ge::Format format) { storage = format; }

private:
    ge::Format origin = ge::FORMAT_ND, storage = ge::FORMAT_ND;
};

class CompileTimeTensorDesc {
    ge::DataType type = ge::DT_UNDEFINED;
    StorageFormat format;

public:
    ge::DataType GetDataType() const { return type; }
    const StorageFormat& GetFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format.GetOriginFormat(); }
    ge::Format GetStorageFormat() const { return format.GetStorageFormat(); }
    void SetDataType(ge::DataType to) { type = to; }
    void SetOriginFormat(ge::Format to) { format.SetOriginFormat(to); }
    void SetStorageFormat(ge::Format to) { format.SetStorageFormat(to); }
    bool IsExist() const { return true; }
};

enum TensorPlacement { kOnDeviceHbm, kOnHost, kFollowing, kOnDeviceP2p, kTensorPlacementEnd };
struct TensorPlacementUtils {
    static bool IsOnHost(TensorPlacement place) { return place == kOnHost || place == kFollowing; }
    static bool IsOnDevice(TensorPlacement place) { return !IsOnHost(place); }
};

struct Tensor : CompileTimeTensorDesc {
    Tensor() = default;
    Tensor(const StorageShape& shape, const StorageFormat& format, ge::DataType type)
        : Tensor(shape, format, kOnDeviceHbm, type, nullptr) {}
    Tensor(const StorageShape& shape, const StorageFormat& format, TensorPlacement placement,
           ge::DataType type, void* data)
        : mcore_shape(shape), mcore_placement(placement), mcore_data(data) {
        SetDataType(type);
        SetOriginFormat(format.GetOriginFormat());
        SetStorageFormat(format.GetStorageFormat());
    }
    const StorageShape& GetShape() const { return mcore_shape; }
    StorageShape& GetShape() { return mcore_shape; }
    const Shape& GetOriginShape() const { return mcore_shape.GetOriginShape(); }
    const Shape& GetStorageShape() const { return mcore_shape.GetStorageShape(); }
    Shape& MutableOriginShape() { return mcore_shape.MutableOriginShape(); }
    Shape& MutableStorageShape() { return mcore_shape.MutableStorageShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), GetDataType()); }
    TensorPlacement GetPlacement() const { return mcore_placement; }
    const void* GetAddr() const { return mcore_data; }
    void* GetAddr() { return mcore_data; }
    template <class T>
    const T* GetData() const { return static_cast<const T*>(mcore_data); }
    template <class T>
    T* GetData() { return static_cast<T*>(mcore_data); }

    StorageShape mcore_shape;
    Stride mcore_stride;
    int64_t mcore_offset = 0;
    bool mcore_is_view = false, mcore_is_absent = false;
    TensorPlacement mcore_placement = kOnDeviceHbm;
    void* mcore_data = nullptr;
};

template <class T>
class Range {
    T *least = nullptr, *most = nullptr;

public:
    Range() = default;
    explicit Range(T* both) : least(both), most(both) {}
    Range(T* least, T* most) : least(least), most(most) {}
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }
    void SetMin(T* to) { least = to; }
    void SetMax(T* to) { most = to; }
};
using TensorRange = Range<Tensor>;

struct ContinuousVector {
    size_t GetSize() const { return mcore_size; }
    size_t GetCapacity() const { return mcore_size; }
    const void* GetData() const { return mcore_items; }
    void* MutableData() { return mcore_items; }

    size_t mcore_size = 0;
    void* mcore_items = nullptr;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(mcore_items); }
    T* MutableData() { return static_cast<T*>(mcore_items); }
};

struct ContinuousVectorVector : ContinuousVector {
    const ContinuousVector* Get(size_t index) const {
        return static_cast<const ContinuousVector*>(mcore_items) + index;
    }
};

// An attribute is read as whatever type the source names, as in the toolkit.
struct RuntimeAttrs {
    size_t GetAttrNum() const { return mcore_values.size(); }
    template <class T>
    const T* GetAttrPointer(size_t index) const { return static_cast<const T*>(At(index)); }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    const TypedContinuousVector<int64_t>* GetListInt(size_t index) const {
        return GetAttrPointer<TypedContinuousVector<int64_t>>(index);
    }
    const TypedContinuousVector<float>* GetListFloat(size_t index) const {
        return GetAttrPointer<TypedContinuousVector<float>>(index);
    }
    const ContinuousVectorVector* GetListListInt(size_t index) const {
        return GetAttrPointer<ContinuousVectorVector>(index);
    }

    std::vector<const void*> mcore_values;

private:
    const void* At(size_t index) const;
};

}  // namespace gert
