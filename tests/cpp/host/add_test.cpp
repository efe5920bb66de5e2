// Tests in the style of Huawei's CPU mode.
#include "gtest/gtest.h"
#include "tikicpulib.h"
#include "data_utils.h"
#include "../add.cpp"

class AddTest : public testing::Test {
protected:
    static void SetUpTestCase() { std::cout << "set up once" << std::endl; }

    float Double(float value)
    {
        auto x = (float*)AscendC::GmAlloc(64), z = (float*)AscendC::GmAlloc(64);
        AddTiling tiling{2, 8};
        x[15] = value;
        AscendC::SetKernelMode(KernelMode::AIV_MODE);
        auto kernel = add<float, 1>;
        ICPU_RUN_KF(kernel, 2, (GM_ADDR)x, (GM_ADDR)x, (GM_ADDR)z, (GM_ADDR)&tiling);
        size_t size = 0;
        float result[16];
        WriteFile("z.bin", z, 64) && ReadFile("z.bin", size, result, sizeof result);
        AscendC::GmFree(x);
        AscendC::GmFree(z);
        return result[15];
    }
};

TEST_F(AddTest, right) { EXPECT_EQ(Double(2), 4); }
TEST_F(AddTest, wrong) { ASSERT_NEAR(Double(2), 5, 0.5) << "on purpose"; }
