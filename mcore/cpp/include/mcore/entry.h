// Getting into C++ code: describing and calling a kernel for `load`, and launching from a program.
#pragma once
#include "mcore/dynamic_ub.h"
#include "mcore/protocol/entry.h"

// Where this library's code starts, and where its variables start and end.
extern "C" {
__attribute__((visibility("hidden"))) extern char __ehdr_start, _end;
__attribute__((visibility("hidden"))) extern char mcore_variables asm("__dso_handle");
__attribute__((used)) inline const void* mcore_extent[] = {&__ehdr_start, &mcore_variables, &_end};
}

// Equal launches need equal closures to be replayed, so the padding in those starts as zeros.
namespace mcore { struct Zeroed {}; }
inline void* operator new(size_t size, mcore::Zeroed) {
    return __builtin_memset(::operator new(size), 0, size);
}

namespace mcore {

template <class... Parameters>
MCORE_INLINE inline void invoke(void (*kernel)(Parameters...), const char* packed) {
    (describe<std::remove_pointer_t<std::decay_t<Parameters>>>(), ...);
    auto next = [&](auto value) {
        memcpy((void*)&value, packed, sizeof value);
        packed += sizeof value;
        return value;
    };
    struct InOrder {  // Braces evaluate their items from left to right.
        MCORE_INLINE InOrder(void (*kernel)(Parameters...), std::decay_t<Parameters>... values) {
            kernel(values...);
        }
    };
    InOrder{kernel, next(std::decay_t<Parameters>{})...};
}

// Marks the function that a launch is rewritten to, so that stacks leave it out.
struct Launched {};
inline int64_t kernel_mode = -1;

// The address of a launch's kernel. It is 0 for a lambda, and where the arguments choose a function.
struct AddressOf {
    template <class... Parameters>
    uint64_t operator()(void (*kernel)(Parameters...)) const { return uint64_t(kernel); }
};
template <class Find>
uint64_t address_of(Find find) {
    if constexpr (std::is_invocable_v<Find, AddressOf>) return find(AddressOf{});
    else return 0;
}

template <class T>
uint64_t pointer_or_0(const T& value) {
    if constexpr (std::is_pointer_v<T>) return uint64_t(value);
    else return 0;
}

// Whether these items, after the blocks between <<< and >>>, are those of a SIMT launch.
template <class... Others>
constexpr bool starts_threads = MCORE_SIMT && sizeof...(Others) == 3;

// The dynamic UB among the items after the blocks, or -1.
template <class First = void*, class... Rest>
int64_t bytes_among(First first = nullptr, Rest...) {
    if constexpr (MCORE_SIMT && std::is_integral_v<First>) return first;
    else return -1;
}

// The last item between <<< and >>> is the stream, if it is a pointer.
template <class Kernel, class Find, class... Others>
    requires(!starts_threads<Others...>)
auto launcher(const char* name, Kernel kernel, Find find, int64_t blocks, Others... others) {
    uint64_t stream = 0;
    ((stream = pointer_or_0(others)), ...);
    return [=, bytes = bytes_among(others...)](auto... args) {
        auto body = new (Zeroed{}) auto([=]() mutable { give_dynamic_ub(bytes), kernel(Launched{}, args...); });
        using Body = std::remove_pointer_t<decltype(body)>;
        int (*run)(Body*) = [](Body* body) { return (*body)(), 0; };
        const uint64_t addresses[] = {pointer_or_0(args)..., 0};
        const bool captured = call<bool>("launch", Launch{
            .callee = {name}, .kernel = address_of(find), .blocks = blocks, .stream = stream,
            .stack = uint64_t(__builtin_alloca(1)), .mode = kernel_mode, .cpu_debug = cpu_debug,
            .tiling_key = mcore_tiling_key, .body = uint64_t(run), .closure = uint64_t(body),
            .closure_bytes = sizeof(Body), .addresses = uint64_t(addresses),
            .arguments = sizeof...(args)});
        if (!captured) delete body;
    };
}

// The same launch with the kernel's own parameter types, which an argument in bare braces needs.
template <class... Parameters, class Launcher>
auto typed_as(void (*)(Parameters...), Launcher launch) {
    return [=](Parameters... args) { launch(args...); };
}

inline int (*run_tests)(int, char**);  // Set by gtest/gtest.h, for a program without a `main`.
extern "C" __attribute__((weak, visibility("hidden"))) int program_main(int, char**) asm("main");

inline int start(char** argv) {
    int argc = 0;
    while (argv[argc]) ++argc;
    if (!program_main && !run_tests) fail("crash", "the program has neither a main nor tests");
    return program_main ? program_main(argc, argv) : run_tests(argc, argv);
}

}  // namespace mcore
