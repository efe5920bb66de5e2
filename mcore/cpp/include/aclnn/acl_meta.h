// What aclnn functions take: tensors, scalars, arrays and lists. They are handles to the objects of
// aclnn/handles.py.
#pragma once
#include "acl/acl_rt.h"

typedef struct aclOpExecutor aclOpExecutor;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;
typedef int32_t aclnnStatus;
constexpr aclnnStatus OK = 0;

extern "C" {

aclTensor* aclCreateTensor(const int64_t* view_sizes, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_sizes, uint64_t storage_rank, void* storage);
aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* view_sizes, uint64_t rank,
                          aclDataType type, const int64_t* strides, int64_t offset, aclFormat format,
                          const int64_t* storage_sizes, uint64_t storage_rank, void* storage);
aclScalar* aclCreateScalar(void* value, aclDataType type);
aclIntArray* aclCreateIntArray(const int64_t* items, uint64_t count);
aclFloatArray* aclCreateFloatArray(const float* items, uint64_t count);
aclBoolArray* aclCreateBoolArray(const bool* items, uint64_t count);
// A list owns its items, and destroys them with itself.
aclTensorList* aclCreateTensorList(const aclTensor* const* items, uint64_t count);
aclScalarList* aclCreateScalarList(const aclScalar* const* items, uint64_t count);

aclnnStatus aclDestroyTensor(const aclTensor*);
aclnnStatus aclDestroyScalar(const aclScalar*);
aclnnStatus aclDestroyIntArray(const aclIntArray*);
aclnnStatus aclDestroyFloatArray(const aclFloatArray*);
aclnnStatus aclDestroyBoolArray(const aclBoolArray*);
aclnnStatus aclDestroyTensorList(const aclTensorList*);
aclnnStatus aclDestroyScalarList(const aclScalarList*);

// The caller frees these three with delete[].
aclnnStatus aclGetViewShape(const aclTensor*, int64_t** sizes, uint64_t* rank);
aclnnStatus aclGetStorageShape(const aclTensor*, int64_t** sizes, uint64_t* rank);
aclnnStatus aclGetViewStrides(const aclTensor*, int64_t** strides, uint64_t* rank);
aclnnStatus aclGetViewOffset(const aclTensor*, int64_t* offset);
aclnnStatus aclGetFormat(const aclTensor*, aclFormat* format);
aclnnStatus aclGetDataType(const aclTensor*, aclDataType* type);
aclnnStatus aclGetRawTensorAddr(const aclTensor*, void** storage);
aclnnStatus aclSetRawTensorAddr(aclTensor*, void* storage);
aclnnStatus aclGetIntArraySize(const aclIntArray*, uint64_t* count);
aclnnStatus aclGetFloatArraySize(const aclFloatArray*, uint64_t* count);
aclnnStatus aclGetBoolArraySize(const aclBoolArray*, uint64_t* count);
aclnnStatus aclGetTensorListSize(const aclTensorList*, uint64_t* count);
aclnnStatus aclGetScalarListSize(const aclScalarList*, uint64_t* count);

// An executor serves one launch, unless it is made repeatable. Its tensors may then move.
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor*);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor*);
aclnnStatus aclSetInputTensorAddr(aclOpExecutor*, size_t index, aclTensor*, void* storage);
aclnnStatus aclSetOutputTensorAddr(aclOpExecutor*, size_t index, aclTensor*, void* storage);
aclnnStatus aclSetTensorAddr(aclOpExecutor*, size_t index, aclTensor*, void* storage);
aclnnStatus aclSetDynamicInputTensorAddr(aclOpExecutor*, size_t port, size_t item, aclTensorList*,
                                         void* storage);
aclnnStatus aclSetDynamicOutputTensorAddr(aclOpExecutor*, size_t port, size_t item, aclTensorList*,
                                          void* storage);
aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor*, size_t port, size_t item, aclTensorList*,
                                    void* storage);

}  // extern "C"
