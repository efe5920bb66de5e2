// The UB whose size a launch gives. toolchain/spaces leads `extern __ubuf__` arrays here.
#pragma once
#include "mcore/bridge.h"

namespace mcore {

inline int64_t dynamic_ub_bytes = -1;  // On a core, if its launch has given a size.

// In a function, `extern __ubuf__ T name[];` becomes `T (&name)[] = DynamicUb{};`.
struct DynamicUb {
    static void* start() {
        static const uint64_t at = ub_address(call<int64_t>("dynamic_ub", dynamic_ub_bytes));
        return (void*)at;
    }
    template <class Array>
    operator Array&() const { return *(Array*)start(); }
};

// Outside one it becomes a pointer, which is set before each block.
struct DynamicUbName {
    inline static DynamicUbName* latest;
    void* pointer;
    DynamicUbName* before = latest;
    explicit DynamicUbName(void* pointer) : pointer(pointer) { latest = this; }
};

inline void give_dynamic_ub(int64_t bytes) {
    dynamic_ub_bytes = bytes;
    for (auto name = DynamicUbName::latest; name && bytes >= 0; name = name->before) {
        *(void**)name->pointer = DynamicUb::start();
    }
}

}  // namespace mcore
