// Calls of aclnn functions. The first argument names a case, and a second one puts its fault right.
#include <numeric>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnn_increment.h"
#include "aclnn_seen3_d_op.h"
#include "aclnn_seen3_d_op_v1.h"
#include "aclnnop/aclnn_positive.h"
#include "exe_graph/runtime/tiling_context.h"
#include "register/tilingdata_base.h"

BEGIN_TILING_DATA_DEF(Rows)
TILING_DATA_FIELD_DEF(uint32_t, bytes);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Direct, Rows)

using Sizes = std::vector<int64_t>;

aclrtStream stream;
uint64_t bytes;
aclOpExecutor* executor;

float* gm(size_t count)
{
    float* made = nullptr;
    aclrtMalloc(&made, count * sizeof(float));
    return made;
}

// 0, 1, ... 11
float* counting()
{
    float values[12], *made = gm(12);
    std::iota(values, values + 12, 0);
    aclrtMemcpy(made, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    return made;
}

aclTensor* view(void* data, Sizes sizes, Sizes strides = {}, int64_t offset = 0, int64_t stored = 12,
                aclDataType type = ACL_FLOAT, aclFormat format = ACL_FORMAT_ND)
{
    return aclCreateTensor(sizes.data(), sizes.size(), type, strides.empty() ? nullptr : strides.data(),
                           offset, format, &stored, 1, data);
}

void* workspace() { return bytes ? gm((bytes + 3) / 4) : nullptr; }

void print(const float* data, size_t count, bool waits = true)
{
    std::vector<float> values(count);
    if (waits) aclrtSynchronizeStream(stream);
    aclrtMemcpy(values.data(), 4 * count, data, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST);  // early copy
    for (float value : values) printf("%g ", value);
}

int increment(aclTensor* x, int64_t beyond = 0)
{
    return aclnnIncrementGetWorkspaceSize(x, beyond, &bytes, &executor)  // destroyed
        ?: aclnnIncrement(workspace(), bytes, executor, stream);  // early copy, freed, on the host, streams
}

int parameters(const std::string& form)
{
    float *x = counting(), *seen = gm(15);
    const aclTensor* items[] = {view(x, {12}), view(x, {4, 3}, {1, 4}, 0, 12, ACL_FLOAT, ACL_FORMAT_NCL)};
    int32_t three = 3;
    float halves[] = {0.5, 5.5};
    const aclScalar* weights[] = {aclCreateScalar(halves, ACL_FLOAT), aclCreateScalar(halves + 1, ACL_FLOAT)};
    int64_t numbers[] = {-4, 9};
    aclIntArray* array = aclCreateIntArray(numbers, 2);
    auto call = [&](auto function, aclTensor* raw, auto axes, auto... attributes) {
        return function(aclCreateTensorList(items, 2), raw, aclCreateScalar(&three, ACL_INT32),
                        aclCreateScalarList(weights, 2), axes, attributes..., view(seen, {15}, {}, 0, 15),
                        &bytes, &executor);
    };
    char text[] = "longer";
    aclTensor* axes = view(form == "axes in GM" ? (void*)x : numbers, {2}, {}, 0, 2, ACL_INT64);
    const int status =
        form == "defaults" ? call(aclnnSeen3DOpGetWorkspaceSize, nullptr, array, -5, 0.25, true, nullptr, nullptr)
        : form == "version" ? call(aclnnSeen3DOpV1GetWorkspaceSize, view(x, {2}, {5}, 2), array, 1, 2, false, text, array, 8)
        : call(aclnnSeen3DOpTensorGetWorkspaceSize, nullptr, axes, 0, 0, false, nullptr, nullptr);
    return status ?: aclnnSeen3DOp(workspace(), bytes, executor, stream) ?: (print(seen, 15), 0);
}

int main(int argc, char** argv)
{
    const std::string name = argv[1];
    const bool right = argc > 2;
    aclrtCreateStream(&stream);
    if (name == "defaults" || name == "version" || name.starts_with("axes")) return parameters(name);

    if (name == "host types") {
        const gert::Tensor tensor({{3, 5}, {4, 8}}, {ge::FORMAT_ND, ge::FORMAT_ND, {}}, ge::DT_FLOAT16);
        Rows rows;
        rows.set_bytes(tensor.GetSize());
        uint32_t saved[2];
        rows.SaveToBuffer(saved, sizeof saved);
        return printf("%ld %u", tensor.GetOriginShape().GetShapeSize(), saved[0]), 0;
    }

    float *x = counting(), *y = gm(12);
    aclTensor* whole = view(x, {12});
    if (name == "offset") increment(view(x, {3}, {}, 4));
    if (name == "columns") increment(view(x, {3, 2}, {4, 2}, 1));
    if (name == "backwards") increment(view(x, {2}, {-3}, 9));
    if (name == "empty") increment(view(nullptr, {0, 3}));
    if (name == "repeated") {
        aclnnIncrementGetWorkspaceSize(whole, 0, &bytes, &executor);
        aclSetAclOpExecutorRepeatable(executor);
        aclnnIncrement(workspace(), bytes, executor, stream);
        aclSetInputTensorAddr(executor, 0, whole, x = counting());
        for (int turn = 0; turn < 2; ++turn) aclnnIncrement(workspace(), bytes, executor, stream);
        aclDestroyAclOpExecutor(executor);
    }
    if (name == "shape" || name == "strides" || name == "unwritten") {
        aclTensor* from = name == "strides" && !right ? view(x, {2}, {2}) : name == "unwritten" && !right ? view(gm(12), {12}) : whole;
        aclTensor* to = view(y, {12});
        aclnnPositiveGetWorkspaceSize(from, to, &bytes, &executor);  // strides
        aclnnPositive(workspace(), bytes, executor, stream);
        int64_t* sizes;
        uint64_t rank;
        aclGetViewShape(to, &sizes, &rank);
        return print(y, sizes[0], false), 0;
    }
    if (name == "statuses") {
        for (int status : {increment(nullptr), increment(view(x, {12}, {}, 0, 12, ACL_INT32)),
                           increment(view(x, {12}, {}, 0, 12, ACL_FLOAT, ACL_FORMAT_FRACTAL_NZ)),
                           increment(whole, 2000)}) printf("%d ", status);
        return puts(aclGetRecentErrMsg()), 0;
    }

    if (name == "early copy") increment(whole), print(x, 12, right);
    if (name == "padding") increment(whole, !right);
    if (name == "neighbour") increment(view(x, {4}, {}, 0, 12), !right);
    if (name == "freed") aclrtFree(right ? y : x), increment(whole), x = counting();
    if (name == "on the host") increment(right ? whole : view(new float[12], {12}));
    if (name == "destroyed") aclDestroyTensor(right ? nullptr : whole), increment(whole);
    if (name == "twice") {
        aclDestroyTensorList(aclCreateTensorList(&whole, 1));  // twice
        if (!right) aclDestroyTensor(whole);                   // twice
    }
    if (name == "used executor" || name == "short workspace") {
        aclnnIncrementGetWorkspaceSize(whole, 0, &bytes, &executor);
        if (name == "short workspace" && !right) bytes = 16 << 20;
        aclnnIncrement(bytes == 16 << 20 ? gm(4) : workspace(), bytes, executor, stream);  // short workspace
        if (name == "used executor" && !right) aclnnIncrement(workspace(), bytes, executor, stream);  // used executor
    }
    if (name == "streams") {  // Two views of one tensor, which share a column unless it is put right.
        increment(view(x, {3, 2}, {4, 1}));
        aclrtCreateStream(&stream);
        increment(view(x, {3, 2}, {4, 1}, right ? 2 : 1));
        aclrtSynchronizeDevice();
    }
    print(x, 12);
}
