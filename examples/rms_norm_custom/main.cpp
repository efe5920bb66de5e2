// Calls the operator through its aclnn interface, and compares the result with a plain loop.
//
//     mcore run examples/rms_norm_custom/main.cpp --operator examples/rms_norm_custom
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnn_rms_norm_custom.h"

#define CHECK(call)                                              \
    if (const int status = (call)) {                             \
        std::printf("%s failed with status %d\n", #call, status); \
        std::exit(1);                                            \
    }

// A float32 tensor in GM.
struct DeviceTensor {
    explicit DeviceTensor(const std::vector<int64_t>& shape)
    {
        for (int64_t size : shape) {
            bytes *= size;
        }
        CHECK(aclrtMalloc(&data, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
        tensor = aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND,
                                 shape.data(), shape.size(), data);
    }
    ~DeviceTensor()
    {
        aclDestroyTensor(tensor);
        aclrtFree(data);
    }

    size_t bytes = sizeof(float);
    void* data = nullptr;
    aclTensor* tensor = nullptr;
};

constexpr int64_t ROWS = 5, COLUMNS = 1000;
constexpr double EPSILON = 1e-5;

std::vector<float> Normalise(const std::vector<float>& x, const std::vector<float>& gamma,
                             aclrtStream stream)
{
    DeviceTensor xGm({ROWS, COLUMNS}), gammaGm({COLUMNS}), yGm({ROWS, COLUMNS}), rstdGm({ROWS, 1});
    CHECK(aclrtMemcpy(xGm.data, xGm.bytes, x.data(), xGm.bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(aclrtMemcpy(gammaGm.data, gammaGm.bytes, gamma.data(), gammaGm.bytes,
                      ACL_MEMCPY_HOST_TO_DEVICE));

    // The first phase runs the tiling function, and the second launches the kernel.
    uint64_t workspaceBytes = 0;
    aclOpExecutor* executor = nullptr;
    CHECK(aclnnRmsNormCustomGetWorkspaceSize(xGm.tensor, gammaGm.tensor, EPSILON, yGm.tensor,
                                             rstdGm.tensor, &workspaceBytes, &executor));
    void* workspace = nullptr;
    if (workspaceBytes > 0) {
        CHECK(aclrtMalloc(&workspace, workspaceBytes, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    CHECK(aclnnRmsNormCustom(workspace, workspaceBytes, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));

    std::vector<float> y(x.size());
    CHECK(aclrtMemcpy(y.data(), yGm.bytes, yGm.data, yGm.bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    if (workspace != nullptr) {
        CHECK(aclrtFree(workspace));
    }
    return y;
}

int main()
{
    std::vector<float> x(ROWS * COLUMNS), gamma(COLUMNS);
    for (size_t i = 0; i < x.size(); ++i) {
        x[i] = std::sin(i) * (1 + i / COLUMNS);
        gamma[i % COLUMNS] = std::cos(i % COLUMNS);
    }

    aclrtStream stream = nullptr;
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    const std::vector<float> y = Normalise(x, gamma, stream);
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());

    int wrong = 0;
    for (int64_t start = 0; start < ROWS * COLUMNS; start += COLUMNS) {
        double squares = 0;
        for (int64_t i = 0; i < COLUMNS; ++i) {
            squares += x[start + i] * x[start + i];
        }
        const double rstd = 1 / std::sqrt(squares / COLUMNS + EPSILON);
        for (int64_t i = 0; i < COLUMNS; ++i) {
            wrong += !(std::abs(y[start + i] - x[start + i] * rstd * gamma[i]) < 1e-5);
        }
    }
    std::printf("%d of %zu elements are wrong\n", wrong, y.size());
    return wrong != 0;
}
