// The functions of aclnn/acl_meta.h. handles.py and executors.py are the other end.
#include "aclnn/aclnn_base.h"

using mcore::call, mcore::Name;

namespace {

uint64_t word(const void* handle) { return uint64_t(handle); }

// The address of items that Python is about to read.
template <class T>
uint64_t readable(const T* items, uint64_t count) {
    return mcore::probe(items, count * sizeof(T)), word(items);
}

template <class Handle, class T>
Handle* create(const char* kind, const T* items, uint64_t count) {
    if (!items && count) return nullptr;
    return (Handle*)call<uint64_t>("create_sequence", Name{kind}, readable(items, count), count);
}

// The destructors of global variables run after `main`, when all is gone anyway.
aclnnStatus destroy(const char* kind, const void* handle) {
    if (handle && mcore::running()) call("destroy", Name{kind}, word(handle));
    return OK;
}

int64_t field(const aclTensor* tensor, const char* name, int64_t index = -1) {
    return call<int64_t>("tensor_field", word(tensor), Name{name}, index);
}

template <class T>
aclnnStatus get(const aclTensor* tensor, const char* name, T* value) {
    return tensor && value ? (*value = T(field(tensor, name)), OK) : ACLNN_ERR_PARAM_NULLPTR;
}

aclnnStatus get_all(const aclTensor* tensor, const char* name, int64_t** items, uint64_t* count) {
    if (!items || get(tensor, name, count)) return ACLNN_ERR_PARAM_NULLPTR;
    *items = new int64_t[*count];
    for (uint64_t i = 0; i < *count; ++i) (*items)[i] = field(tensor, name, i);
    return OK;
}

aclnnStatus length(const char* kind, const void* handle, uint64_t* count) {
    if (!handle || !count) return ACLNN_ERR_PARAM_NULLPTR;
    return *count = call<uint64_t>("length", Name{kind}, word(handle)), OK;
}

// `port` is -1 if `item` counts all the tensors of that side.
aclnnStatus move(const char* side, aclOpExecutor* executor, int64_t port, uint64_t item,
                 const void* holder, void* storage) {
    if (!executor || !holder) return ACLNN_ERR_INNER_NULLPTR;
    return call<int>("move_tensor", word(executor), Name{side}, port, item, word(holder),
                     word(storage));
}

aclTensor* describe(aclTensor* tensor, const int64_t* sizes, uint64_t rank, aclDataType type,
                    const int64_t* strides, int64_t offset, aclFormat format,
                    const int64_t* storage_sizes, uint64_t storage_rank, void* storage) {
    if ((!sizes && rank) || (!storage_sizes && storage_rank)) return nullptr;
    return (aclTensor*)call<uint64_t>(
        "create_tensor", word(tensor), readable(sizes, rank), rank, int64_t(type),
        readable(strides, strides ? rank : 0), offset, int64_t(format),
        readable(storage_sizes, storage_rank), storage_rank, word(storage));
}

}  // namespace

aclTensor* aclCreateTensor(const int64_t* sizes, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_sizes, uint64_t storage_rank, void* storage) {
    return describe(nullptr, sizes, rank, type, strides, offset, format, storage_sizes, storage_rank,
                    storage);
}
aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* sizes, uint64_t rank, aclDataType type,
                          const int64_t* strides, int64_t offset, aclFormat format,
                          const int64_t* storage_sizes, uint64_t storage_rank, void* storage) {
    const bool done = tensor && describe(tensor, sizes, rank, type, strides, offset, format,
                                         storage_sizes, storage_rank, storage);
    return done ? OK : ACLNN_ERR_PARAM_NULLPTR;
}
aclScalar* aclCreateScalar(void* value, aclDataType type) {
    if (!value) return nullptr;
    return (aclScalar*)call<uint64_t>("create_scalar", readable((char*)value, 1), int64_t(type));
}
aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroy("aclTensor", tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroy("aclScalar", scalar); }

#define SEQUENCE(Kind, Item)                                                    \
    acl##Kind* aclCreate##Kind(Item const* items, uint64_t count) {             \
        return create<acl##Kind>("acl" #Kind, items, count);                    \
    }                                                                           \
    aclnnStatus aclDestroy##Kind(const acl##Kind* handle) {                     \
        return destroy("acl" #Kind, handle);                                    \
    }                                                                           \
    aclnnStatus aclGet##Kind##Size(const acl##Kind* handle, uint64_t* count) {  \
        return length("acl" #Kind, handle, count);                              \
    }
SEQUENCE(IntArray, int64_t)
SEQUENCE(FloatArray, float)
SEQUENCE(BoolArray, bool)
SEQUENCE(TensorList, const aclTensor*)
SEQUENCE(ScalarList, const aclScalar*)

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** sizes, uint64_t* rank) {
    return get_all(tensor, "shape", sizes, rank);
}
aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** sizes, uint64_t* rank) {
    return get_all(tensor, "storage_shape", sizes, rank);
}
aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** strides, uint64_t* rank) {
    return get_all(tensor, "strides", strides, rank);
}
aclnnStatus aclGetViewOffset(const aclTensor* t, int64_t* offset) { return get(t, "offset", offset); }
aclnnStatus aclGetFormat(const aclTensor* t, aclFormat* format) { return get(t, "format", format); }
aclnnStatus aclGetDataType(const aclTensor* t, aclDataType* type) { return get(t, "type", type); }
aclnnStatus aclGetRawTensorAddr(const aclTensor* t, void** at) { return get(t, "storage", at); }
aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* storage) {
    return tensor ? call("set_storage", word(tensor), word(storage)), OK : ACLNN_ERR_PARAM_NULLPTR;
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
    return executor ? call("make_repeatable", word(executor)), OK : ACLNN_ERR_INNER_NULLPTR;
}
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
    return executor ? destroy("aclOpExecutor", executor) : ACLNN_ERR_INNER_NULLPTR;
}

#define MOVES(Side, side)                                                                         \
    aclnnStatus aclSet##Side##TensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, \
                                         void* storage) {                                         \
        return move(side, executor, -1, index, tensor, storage);                                  \
    }                                                                                             \
    aclnnStatus aclSetDynamic##Side##TensorAddr(aclOpExecutor* executor, size_t port, size_t item, \
                                                aclTensorList* list, void* storage) {             \
        return move(side, executor, port, item, list, storage);                                   \
    }
MOVES(Input, "inputs")
MOVES(Output, "outputs")
MOVES(, "both")
