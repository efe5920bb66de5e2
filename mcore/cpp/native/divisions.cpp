// Integer divisions by zero.
//
// The chip's compiler moves a division to where its result is used, so kernels work out a remainder
// ahead of the guard on its divisor. Such a variable gets poison, and loading that is the crash.
#include <string.h>
#include <ucontext.h>

#include <map>
#include <utility>

#include "runtime.h"

using namespace runtime;

bool runtime::any_quotient_undefined;

namespace {
std::map<const void*, size_t> undefined;  // The size of each such variable.
bool reported;  // Of the host's division that is about to trap.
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
    if (!job.on_core) return call("divides_by_zero");
    call("has_no_quotient", Operand(uint64_t(variable)));
    undefined[variable] = bytes, any_quotient_undefined = true;
}

// The hook of -fsanitize=integer-divide-by-zero, for any other division.
extern "C" void __ubsan_handle_divrem_overflow(void*, uint64_t, uint64_t) {
    if (job.on_core) mcore::fail("crash", "the C++ code ended with an integer division by zero");
    if (!job.rethrow && in_job_thread()) mcore::call("divides_by_zero"), reported = true;
}

// The quotient becomes 0 and the remainder the dividend, as on Arm, which does not trap.
bool runtime::skip_division(void* context) {
    if (!std::exchange(reported, false)) return false;
#ifdef __x86_64__
    greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    auto code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
    code += *code == 0x66;           // The prefix for 16 bits.
    code += (*code & 0xF0) == 0x40;  // REX
    const bool of_bytes = *code++ == 0xF6;
    const int mode = *code >> 6, operand = *code++ & 7;
    const int base = mode != 3 && operand == 4 ? *code++ & 7 : operand;
    code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    if (of_bytes) registers[REG_RAX] <<= 8;
    else registers[REG_RDX] = registers[REG_RAX], registers[REG_RAX] = 0;
    registers[REG_RIP] = greg_t(code);
    return true;
#else
    return false;
#endif
}
