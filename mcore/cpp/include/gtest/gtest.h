// GoogleTest where it is installed, and otherwise the part of it that kernel tests use.
#pragma once
#include "kernel_operator.h"

#if __has_include_next(<gtest/gtest.h>) && !defined(MCORE_SMALL_GTEST)
#include_next <gtest/gtest.h>
#pragma mcore link gtest
#else
#include "mcore/small_gtest.h"
#endif

namespace mcore {
inline int test_main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
inline const bool has_tests = (run_tests = test_main);
}  // namespace mcore
