// The part of GoogleTest's interface that kernel tests use, for machines that lack GoogleTest.
#pragma once
#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <limits>
#include <memory>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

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

template <class T>
struct WithParamInterface {
    using ParamType = T;
    static const T& GetParam() { return *mcore_parameter; }
    static inline const T* mcore_parameter;
};
template <class T>
struct TestWithParam : Test, WithParamInterface<T> {};

template <class... Items>
std::tuple<Items...> Values(Items... items) { return {items...}; }
template <class Items>
auto ValuesIn(const Items& items) { return std::vector(std::begin(items), std::end(items)); }

struct TestInfo {
    std::string mcore_suite, mcore_name;
    const char* test_suite_name() const { return mcore_suite.c_str(); }
    const char* test_case_name() const { return test_suite_name(); }
    const char* name() const { return mcore_name.c_str(); }
};
struct UnitTest {
    TestInfo mcore_running;
    static UnitTest* GetInstance() {
        static UnitTest only;
        return &only;
    }
    const TestInfo* current_test_info() const { return &mcore_running; }
};

struct Environment {
    virtual ~Environment() = default;
    virtual void SetUp() {}
    virtual void TearDown() {}
};

}  // namespace testing

namespace mcore::tests {

struct Case {
    std::string suite, name;
    void (*before)(), (*after)();
    std::function<void()> run;
};

// Tests add themselves before `main`, in any order, so each list is made at its first use.
template <class Item, class Owner = void>
std::vector<Item>& listed() {
    static std::vector<Item> items;
    return items;
}
inline int failures;
inline bool stopped;  // By a fatal failure or a skip.

template <class Fixture>
Case case_of(const char* suite, const char* name) {
    return {suite, name, Fixture::Before, Fixture::After, Fixture::Run};
}

// Each instantiation waits until all the suite's tests are known.
template <class Suite, class... Items>
std::vector<typename Suite::ParamType> parameters(const std::tuple<Items...>& items) {
    using T = typename Suite::ParamType;
    return std::apply([](const Items&... each) { return std::vector<T>{T(each)...}; }, items);
}
template <class Suite, class Item>
std::vector<typename Suite::ParamType> parameters(const std::vector<Item>& items) {
    return {items.begin(), items.end()};
}
template <class Suite, class Generate>
bool instantiate(std::string prefix, Generate generate) {
    listed<std::function<void()>>().push_back([=] {
        const auto* values = new auto(parameters<Suite>(generate()));
        for (const Case& test : listed<Case, Suite>()) {
            for (size_t i = 0; i < values->size(); ++i) {
                auto run = [=] {
                    const typename Suite::ParamType value = (*values)[i];
                    Suite::mcore_parameter = &value, test.run();
                };
                listed<Case>().push_back({prefix + (prefix.empty() ? "" : "/") + test.suite,
                                          test.name + "/" + std::to_string(i), test.before,
                                          test.after, run});
            }
        }
    });
    return true;
}

inline int run_all() {
    for (auto& expand : listed<std::function<void()>>()) expand();
    std::vector<Case>& all = listed<Case>();
    std::erase_if(all, [](const Case& test) {
        return ("/" + test.suite + "/" + test.name).find("/DISABLED_") != std::string::npos;
    });
    const auto& environments = listed<testing::Environment*>();
    for (testing::Environment* each : environments) each->SetUp();
    if (stopped) all.clear();
    for (size_t i = 0; i < all.size(); ++i) {
        const int before = failures;
        if (!i || all[i - 1].suite != all[i].suite) all[i].before();
        testing::UnitTest::GetInstance()->mcore_running = {all[i].suite, all[i].name};
        stopped = false, all[i].run();
        std::cout << (failures > before ? "[  FAILED  ] "
                                        : stopped ? "[  SKIPPED ] " : "[       OK ] ")
                  << all[i].suite << '.' << all[i].name << std::endl;
        if (i + 1 == all.size() || all[i + 1].suite != all[i].suite) all[i].after();
    }
    for (size_t i = environments.size(); i--;) environments[i]->TearDown();
    return failures > 0;
}

struct Text {
    std::ostringstream stream;
    template <class T>
    Text& operator<<(const T& value) { return stream << value, *this; }
    Text& operator<<(std::ostream& (*effect)(std::ostream&)) { return stream << effect, *this; }
};
struct Report {
    const char* file;
    int line;
    const char* what;  // Null for a skip.
    bool stops;
    void operator=(const Text& text) const {
        failures += what != nullptr, stopped |= stops;
        std::cout << file << ':' << line << (what ? ": failed: " : ": skipped:")
                  << (what ? what : "") << ' ' << text.stream.str() << std::endl;
    }
};

// Whether two floats are at most four representable values apart.
template <class T>
bool almost_equal(T a, T b) {
    for (int step = 0; step < 4; ++step) a = std::nextafter(a, b);
    return a == b;
}

}  // namespace mcore::tests

namespace testing {
inline void InitGoogleTest(...) {}
inline Environment* AddGlobalTestEnvironment(Environment* environment) {
    return mcore::tests::listed<Environment*>().emplace_back(environment);
}
}  // namespace testing

#define RUN_ALL_TESTS() ::mcore::tests::run_all()
#define MCORE_TEST(Base, Owner, suite, name)                                                \
    struct suite##_##name##_Test : Base {                                                   \
        void TestBody() override;                                                           \
        static void Before() { SetUpTestCase(), SetUpTestSuite(); }                         \
        static void After() { TearDownTestCase(), TearDownTestSuite(); }                    \
        static void Run() {                                                                 \
            suite##_##name##_Test test;                                                     \
            test.SetUp();                                                                   \
            if (!::mcore::tests::stopped) test.TestBody();                                  \
            test.TearDown();                                                                \
        }                                                                                   \
    };                                                                                      \
    static const bool suite##_##name##_listed =                                             \
        (::mcore::tests::listed<::mcore::tests::Case, Owner>().push_back(                   \
             ::mcore::tests::case_of<suite##_##name##_Test>(#suite, #name)), true);         \
    void suite##_##name##_Test::TestBody()
#define TEST(suite, name) MCORE_TEST(::testing::Test, void, suite, name)
#define TEST_F(suite, name) MCORE_TEST(suite, void, suite, name)
#define TEST_P(suite, name) MCORE_TEST(suite, suite, suite, name)
#define INSTANTIATE_TEST_SUITE_P(prefix, suite, generator, ...) \
    static const bool prefix##_##suite##_instantiated =         \
        ::mcore::tests::instantiate<suite>(#prefix, [] { return generator; })
#define INSTANTIATE_TEST_CASE_P INSTANTIATE_TEST_SUITE_P

#define MCORE_REPORT(what, stops) \
    ::mcore::tests::Report{__FILE__, __LINE__, what, stops} = ::mcore::tests::Text()
#define MCORE_EXPECT(...) if (__VA_ARGS__) {} else MCORE_REPORT(#__VA_ARGS__, false)
#define MCORE_REQUIRE(...) if (__VA_ARGS__) {} else return MCORE_REPORT(#__VA_ARGS__, true)
#define GTEST_SKIP() return MCORE_REPORT(nullptr, true)
#define SUCCEED() MCORE_EXPECT(true)
#define ADD_FAILURE() MCORE_EXPECT(false)
#define FAIL() MCORE_REQUIRE(false)

#define EXPECT_TRUE(a) MCORE_EXPECT((a))
#define EXPECT_FALSE(a) MCORE_EXPECT(!(a))
#define EXPECT_EQ(a, b) MCORE_EXPECT((a) == (b))
#define EXPECT_NE(a, b) MCORE_EXPECT((a) != (b))
#define EXPECT_LT(a, b) MCORE_EXPECT((a) < (b))
#define EXPECT_LE(a, b) MCORE_EXPECT((a) <= (b))
#define EXPECT_GT(a, b) MCORE_EXPECT((a) > (b))
#define EXPECT_GE(a, b) MCORE_EXPECT((a) >= (b))
#define EXPECT_NEAR(a, b, error) MCORE_EXPECT(std::fabs(double(a) - double(b)) <= (error))
#define EXPECT_FLOAT_EQ(a, b) MCORE_EXPECT(::mcore::tests::almost_equal<float>(a, b))
#define EXPECT_DOUBLE_EQ(a, b) MCORE_EXPECT(::mcore::tests::almost_equal<double>(a, b))
#define EXPECT_STREQ(a, b) MCORE_EXPECT(!strcmp(a, b))

#define ASSERT_TRUE(a) MCORE_REQUIRE((a))
#define ASSERT_FALSE(a) MCORE_REQUIRE(!(a))
#define ASSERT_EQ(a, b) MCORE_REQUIRE((a) == (b))
#define ASSERT_NE(a, b) MCORE_REQUIRE((a) != (b))
#define ASSERT_LT(a, b) MCORE_REQUIRE((a) < (b))
#define ASSERT_LE(a, b) MCORE_REQUIRE((a) <= (b))
#define ASSERT_GT(a, b) MCORE_REQUIRE((a) > (b))
#define ASSERT_GE(a, b) MCORE_REQUIRE((a) >= (b))
#define ASSERT_NEAR(a, b, error) MCORE_REQUIRE(std::fabs(double(a) - double(b)) <= (error))
#define ASSERT_FLOAT_EQ(a, b) MCORE_REQUIRE(::mcore::tests::almost_equal<float>(a, b))
#define ASSERT_DOUBLE_EQ(a, b) MCORE_REQUIRE(::mcore::tests::almost_equal<double>(a, b))
#define ASSERT_STREQ(a, b) MCORE_REQUIRE(!strcmp(a, b))
