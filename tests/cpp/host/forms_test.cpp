// Each line that starts with "ran" is printed by GoogleTest and by mcore's stand-in alike.
#include <iostream>

#include "gtest/gtest.h"
#include "tikicpulib.h"

__global__ void fill(__gm__ int* x, int value) { *x = value; }

void ran(const std::string& what) { std::cout << "ran " << what << std::endl; }

struct Once : testing::Environment {
    void SetUp() override { ran("first"); }
    void TearDown() override { ran("last"); }
};
const auto* once = testing::AddGlobalTestEnvironment(new Once);

TEST(Plain, DISABLED_Off) { ran("disabled"); }
TEST(Plain, Skipped) { GTEST_SKIP() << "not today"; }
TEST(Plain, Close) { EXPECT_FLOAT_EQ(1.0f, 1.0f + 4 * 0x1p-23f); }
TEST(Plain, Apart) { EXPECT_FLOAT_EQ(1.0f, 1.0f + 5 * 0x1p-23f) << std::endl; }

struct Broken : testing::Test {
    void SetUp() override { ASSERT_TRUE(false); }
    void TearDown() override { ran("tear down"); }
};
TEST_F(Broken, Body) { ran("body"); }

struct Sizes : testing::TestWithParam<int> {};
const int MORE[] = {7};
INSTANTIATE_TEST_SUITE_P(Some, Sizes, testing::Values(1, 2u));
TEST_P(Sizes, Launch) {
    auto x = (int*)AscendC::GmAlloc(sizeof(int));
    ICPU_RUN_KF(fill, 1, x, GetParam());
    ran(std::to_string(*x));
    AscendC::GmFree(x);
}
INSTANTIATE_TEST_CASE_P(More, Sizes, testing::ValuesIn(MORE));
