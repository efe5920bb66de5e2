// opbase's helpers for shapes, and its ready-made inference functions.
#pragma once
#include "mcore/host/log.h"

namespace Ops::Base {

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{-2}; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {-2}; }
bool IsUnknownShape(const gert::Shape& shape);
void SetUnknownShape(int64_t rank, gert::Shape& shape);

template <class Rank, class Axis>
bool CheckAxisBounds(Rank rank, Axis axis) {
    return rank ? -int64_t(rank) <= int64_t(axis) && int64_t(axis) < int64_t(rank) : !axis;
}

bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* result);
bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result);
ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs);
ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context);

}  // namespace Ops::Base

namespace mcore {
// The contents of a tensor of 32-bit or 64-bit integers.
bool integers(const gert::Tensor* tensor, std::vector<int64_t>& values);
ge::graphStatus reduce(gert::Shape shape, const std::vector<int64_t>& axes, bool keeps_axes,
                       gert::Shape* result);
}  // namespace mcore

namespace Ops::Base {

template <class T>
ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count,
                                       gert::Shape* result) {
    return mcore::reduce(*shape, {axes, axes + count}, true, result);
}
template <class T>
ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count,
                                          gert::Shape* result) {
    return mcore::reduce(*shape, {axes, axes + count}, false, result);
}
template <class T>
ge::graphStatus ReduceDims(const gert::Shape* shape, const gert::Tensor* axes, int32_t count,
                           bool keeps_axes, gert::Shape* result) {
    const T* first = axes->GetData<T>();
    return mcore::reduce(*shape, {first, first + count}, keeps_axes, result);
}

template <class T>
bool GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
    shape.SetScalar();
    for (int64_t i = 0; tensor->GetAddr() && i < tensor->GetShapeSize(); ++i)
        shape.AppendDim(tensor->GetData<T>()[i]);
    return tensor->GetAddr();
}
template <class Context, class T>
bool GetConstInt(const Context* context, int64_t input, T& value) {
    std::vector<int64_t> values;
    if (!mcore::integers(context->GetInputTensor(input), values) || values.empty()) return false;
    return value = T(values[0]), true;
}
template <class Context>
bool GetConstIntToShape(const Context* context, int64_t input, gert::Shape& shape) {
    std::vector<int64_t> values;
    if (!mcore::integers(context->GetInputTensor(input), values)) return false;
    shape.SetScalar();
    for (int64_t size : values) shape.AppendDim(size);
    return true;
}

}  // namespace Ops::Base
