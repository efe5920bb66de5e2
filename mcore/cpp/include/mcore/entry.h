// Getting into C++ code: describing and calling a kernel for `load`, and launching from a program.
#pragma once
#include "mcore/protocol/entry.h"

// Where this library's code starts, and where its variables start and end.
extern "C" {
__attribute__((visibility("hidden"))) extern char __ehdr_start, _end;
__attribute__((visibility("hidden"))) extern void* __dso_handle;
__attribute__((used)) inline const void* mcore_extent[] = {&__ehdr_start, &__dso_handle, &_end};
}

namespace mcore {

// Called on entering each value, and with no kind on leaving it.
using Visitor = void (*)(const char* name, const char* kind, const void* at, size_t size,
                         size_t count);
template <class...>
struct Types {};

// `Fields::each` offers an accessor for every name that might be a field; the compiler picks.
template <class Fields, class Pointee = void, class Whole>
void describe_value(Visitor out, const char* name, const Whole& whole) {
    using T = std::remove_cv_t<std::remove_all_extents_t<Whole>>;
    const T& value = reinterpret_cast<const T&>(whole);
    constexpr bool is_struct = !std::is_scalar_v<T> && !is_float<T>;
    const char* kind = is_struct ? "struct" : std::is_pointer_v<T> ? "pointer" : type<T>.name;
    out(name, kind, &value, sizeof(T), std::is_array_v<Whole> ? sizeof whole / sizeof(T) : 0);
    if constexpr (is_struct) {
        Fields::each([&](const char* field, auto address) {
            if constexpr (std::is_invocable_v<decltype(address), const T&>) {
                const size_t offset = (const char*)address(value) - (const char*)&value;
                if (offset < sizeof(T)) describe_value<Fields>(out, field, *address(value));
            }
        });
    } else if constexpr (std::is_pointer_v<T>) {
        using To = std::conditional_t<std::is_void_v<Pointee>, std::remove_pointer_t<T>, Pointee>;
        if constexpr (std::is_class_v<To> && !is_float<To>) {
            if (!*name) describe_value<Fields>(out, "*", To{});
        }
    }
    out(name, nullptr, nullptr, 0, 0);
}

template <class Fields, class... Pointees, class... Parameters>
void describe(Visitor out, Types<Pointees...>, void (*)(Parameters...)) {
    (describe_value<Fields, Pointees>(out, "", std::decay_t<Parameters>{}), ...);
}

template <class... Parameters>
void invoke(void (*kernel)(Parameters...), const char* packed) {
    auto next = [&](auto value) {
        memcpy((void*)&value, packed, sizeof value);
        packed += sizeof value;
        return value;
    };
    struct InOrder {  // Braces evaluate their items from left to right.
        InOrder(void (*kernel)(Parameters...), std::decay_t<Parameters>... values) {
            kernel(values...);
        }
    };
    InOrder{kernel, next(std::decay_t<Parameters>{})...};
}

// Marks the function that a launch is rewritten to, so that stacks leave it out.
struct Launched {};
inline int64_t kernel_mode = -1;

template <class Kernel>
auto launcher(const char* name, Kernel kernel, int64_t blocks, ...) {
    return [=](auto... args) {
        auto body = new auto([=]() mutable { kernel(Launched{}, args...); });
        using Body = std::remove_pointer_t<decltype(body)>;
        int (*run)(Body*) = [](Body* body) { return (*body)(), 0; };
        // host/acl.py searches the closure for pointers to host memory, so clear its padding.
        if constexpr (std::is_trivially_copyable_v<Body>) __builtin_clear_padding(body);
        auto address = [](const auto& value) {
            if constexpr (std::is_pointer_v<std::decay_t<decltype(value)>>) return uint64_t(value);
            else return uint64_t(0);
        };
        const bool captured = call<bool>("launch", Launch{
            .callee = {name}, .blocks = blocks, .mode = kernel_mode, .cpu_debug = cpu_debug,
            .tiling_key = mcore_tiling_key, .body = uint64_t(run), .closure = uint64_t(body),
            .closure_bytes = sizeof(Body), .addresses = List<uint64_t, 0>{address(args)...}});
        if (!captured) delete body;
    };
}

// The same launch with the kernel's own parameter types, which an argument in bare braces needs.
template <class... Parameters, class Launcher>
auto typed_as(void (*)(Parameters...), Launcher launch) {
    return [=](Parameters... args) { launch(args...); };
}

inline void* allocate_gm(uint64_t bytes) { return (void*)call<uint64_t>("allocate", bytes); }
void free_gm(const void* address);

inline int (*run_tests)();  // Set by gtest/gtest.h, for a program without a `main`.
extern "C" __attribute__((weak, visibility("hidden"))) int program_main(int, char**) asm("main");

inline int start(char** argv) {
    int argc = 0;
    while (argv[argc]) ++argc;
    if (!program_main && !run_tests) fail("crash", "the program has neither a main nor tests");
    return program_main ? program_main(argc, argv) : run_tests();
}

}  // namespace mcore
