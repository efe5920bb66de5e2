// A kernel's integer divisions by zero.
//
// The chip's compiler moves a division to where its result is used, so kernels work out a remainder
// ahead of the guard on its divisor. Such a variable gets poison, and loading that is the crash.
#include <string.h>

#include <map>

#include "runtime.h"

using namespace runtime;

bool runtime::any_quotient_undefined;

namespace {
std::map<const void*, size_t> undefined;  // The size of each such variable.
}

void runtime::forget_quotients() { undefined.clear(), any_quotient_undefined = false; }

// A variable that has been given another value since, or whose scope has ended, has lost its poison.
void runtime::check_quotient(const void* address, size_t bytes) {
    const auto found = undefined.find(address);
    if (found == undefined.end() || found->second != bytes) return;
    if (memcmp(address, &mcore::NO_QUOTIENT, bytes)) return;
    writing = false;
    mcore::call("uses_no_quotient", mcore::Operand(uint64_t(address)));
}

void mcore::divided_by_zero(const void* variable, size_t bytes) {
    if (!job.on_core) fail("crash", "the C++ code ended with an integer division by zero");
    call("has_no_quotient", Operand(uint64_t(variable)));
    undefined[variable] = bytes, any_quotient_undefined = true;
}

// The hook of -fsanitize=integer-divide-by-zero, for any other division. On Arm it would not trap.
extern "C" void __ubsan_handle_divrem_overflow(void*, uint64_t, uint64_t) {
    if (job.on_core) mcore::fail("crash", "the C++ code ended with an integer division by zero");
}
