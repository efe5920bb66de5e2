// Enough of GoogleTest's interface to run kernel tests: fixtures, cases and plain assertions.
#pragma once
#include <iostream>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "kernel_operator.h"

namespace testing {

struct Test {
    virtual ~Test() = default;
    static void SetUpTestCase() {}
    static void TearDownTestCase() {}
    static void SetUpTestSuite() {}
    static void TearDownTestSuite() {}
    virtual void SetUp() {}
    virtual void TearDown() {}
    virtual void TestBody() = 0;
};

struct Case { std::string suite, name; void (*before)(), (*run)(), (*after)(); };
inline std::vector<Case>& cases() { static std::vector<Case> all; return all; }
inline int failures;

struct Failure {
    std::ostringstream text;
    Failure(const char* file, int line, const char* what) {
        text << file << ':' << line << ": failed: " << what << ' ';
    }
    template <class T>
    Failure& operator<<(const T& value) { return text << value, *this; }
};
struct Report {
    void operator=(const Failure& failure) {
        ++failures, std::cout << failure.text.str() << std::endl;
    }
};

inline int run_all() {
    const auto& all = cases();
    for (size_t i = 0; i < all.size(); ++i) {
        const int before = failures;
        if (!i || all[i - 1].suite != all[i].suite) all[i].before();
        all[i].run();
        std::cout << (failures > before ? "[  FAILED  ] " : "[       OK ] ") << all[i].suite << '.'
                  << all[i].name << std::endl;
        if (i + 1 == all.size() || all[i + 1].suite != all[i].suite) all[i].after();
    }
    return failures > 0;
}
inline void InitGoogleTest(...) {}

}  // namespace testing

#define RUN_ALL_TESTS() ::testing::run_all()
#define MCORE_TEST(Base, suite, name)                                                         \
    struct suite##_##name##_Test : Base {                                                     \
        void TestBody() override;                                                             \
        static void Before() { SetUpTestCase(), SetUpTestSuite(); }                           \
        static void After() { TearDownTestCase(), TearDownTestSuite(); }                      \
        static void Run() { suite##_##name##_Test t; t.SetUp(), t.TestBody(), t.TearDown(); } \
        static inline const bool listed = (::mcore::run_tests = ::testing::run_all,           \
            ::testing::cases().push_back({#suite, #name, Before, Run, After}), true);         \
    };                                                                                        \
    void suite##_##name##_Test::TestBody()
#define TEST_F(suite, name) MCORE_TEST(suite, suite, name)
#define TEST(suite, name) MCORE_TEST(::testing::Test, suite, name)

#define MCORE_CHECK(leave, holds) \
    if (holds) {} else leave ::testing::Report() = ::testing::Failure(__FILE__, __LINE__, #holds)
#define SUCCEED() MCORE_CHECK(, true)
#define FAIL() MCORE_CHECK(return, false)
#define EXPECT_TRUE(a) MCORE_CHECK(, (a))
#define EXPECT_FALSE(a) MCORE_CHECK(, !(a))
#define EXPECT_EQ(a, b) MCORE_CHECK(, (a) == (b))
#define EXPECT_NE(a, b) MCORE_CHECK(, (a) != (b))
#define EXPECT_LT(a, b) MCORE_CHECK(, (a) < (b))
#define EXPECT_LE(a, b) MCORE_CHECK(, (a) <= (b))
#define EXPECT_GT(a, b) MCORE_CHECK(, (a) > (b))
#define EXPECT_GE(a, b) MCORE_CHECK(, (a) >= (b))
#define EXPECT_NEAR(a, b, error) MCORE_CHECK(, __builtin_fabs(double(a) - double(b)) <= (error))
#define ASSERT_TRUE(a) MCORE_CHECK(return, (a))
#define ASSERT_FALSE(a) MCORE_CHECK(return, !(a))
#define ASSERT_EQ(a, b) MCORE_CHECK(return, (a) == (b))
#define ASSERT_NE(a, b) MCORE_CHECK(return, (a) != (b))
#define ASSERT_LT(a, b) MCORE_CHECK(return, (a) < (b))
#define ASSERT_LE(a, b) MCORE_CHECK(return, (a) <= (b))
#define ASSERT_GT(a, b) MCORE_CHECK(return, (a) > (b))
#define ASSERT_GE(a, b) MCORE_CHECK(return, (a) >= (b))
#define ASSERT_NEAR(a, b, error) \
    MCORE_CHECK(return, __builtin_fabs(double(a) - double(b)) <= (error))
