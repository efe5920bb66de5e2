// How a C++ call reaches Python: its arguments are written to a message, which runtime.cpp sends.
#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "mcore/protocol/bridge.h"

#ifdef __aarch64__
using half = __fp16;
#else
using half = _Float16;
#endif

struct bfloat16_t {
    uint16_t bits;
    bfloat16_t() = default;
    template <class T, class = decltype(float(T()))>
    constexpr bfloat16_t(T value) : bits(rounded(__builtin_bit_cast(uint32_t, float(value)))) {}
    constexpr operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }

private:
    static constexpr uint16_t rounded(uint32_t word) {
        return word << 1 > 0xFF000000 ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    }
};

// Leaves the load and store hooks out of a busy function whose own accesses never reach GM or UB.
#define MCORE_UNWATCHED __attribute__((no_sanitize("thread")))
// Kernels are not optimised, so a small function that loops call would cost more than its work.
#define MCORE_INLINE __attribute__((always_inline))

namespace mcore {

[[noreturn]] void fail(const char* kind, const char* format, ...);

template <class T>
constexpr bool is_float = std::is_floating_point_v<T> || std::is_same_v<T, half> ||
                          std::is_same_v<T, bfloat16_t>;

struct Inferred {};  // The type of the tensor before it in the call.

// The name of an element type in Python. Any other class is moved as integers of its size.
template <class T>
constexpr const char* type_name() {
    constexpr const char* names[][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                        {"int8", "int16", "int32", "int64"},
                                        {"", "float16", "float32", "float64"}};
    if constexpr (std::is_enum_v<T>) return type_name<std::underlying_type_t<T>>();
    else if constexpr (std::is_same_v<T, Inferred>) return "";
    else if constexpr (std::is_void_v<T>) return "uint8";
    else if constexpr (std::is_same_v<T, bfloat16_t>) return "bfloat16";
    else return names[is_float<T> ? 2 : std::is_signed_v<T>][__builtin_ctz(sizeof(T) | 8)];
}

struct None {};
struct Name { const char* literal; };
struct Type { const char* name; };
struct Keyword { const char* name; };
struct Handle { int64_t number; };
struct Pointer { const void* address; const char* type; };
struct Address { uint64_t pointer; int32_t position; const char* type; };  // In a core's buffer.
template <class T>
inline constexpr Type type{type_name<std::remove_cv_t<T>>()};
// The address of a `Device.array`, which the host may store in GM, as an address in its window.
void* windowed(const void* address);
template <class T>
Pointer pointer(T* address) { return {windowed((const void*)address), type<T>.name}; }

// A number of any type.
struct Number {
    NumberKind kind = NumberKind::SIGNED;
    int64_t bits = 0;
    Number() = default;
    template <class T, class = std::enable_if_t<std::is_convertible_v<T, double>>>
    constexpr Number(T value)
        : kind(is_float<T>             ? NumberKind::FLOAT
               : std::is_unsigned_v<T> ? NumberKind::UNSIGNED
                                       : NumberKind::SIGNED) {
        if constexpr (is_float<T>) bits = __builtin_bit_cast(int64_t, double(value));
        else bits = value;
    }
    template <class T, class = typename T::EleType, class = decltype(T::imag)>
    constexpr Number(T value) : kind(NumberKind::COMPLEX) {
        const float parts[] = {float(value.real), float(value.imag)};
        bits = __builtin_bit_cast(int64_t, parts);
    }
    constexpr operator double() const {
        return kind == NumberKind::FLOAT ? __builtin_bit_cast(double, bits) : bits;
    }
};

// A dynamic argument: a number that may change on every call, and so travels beside the message.
struct Operand : Number { using Number::Number; };

struct Tensor : TensorWords {
    const char* type = "";
    bool bypass_l2 = false;
};
struct Local : Tensor {};
struct Global : Tensor { Global() { position = 0; } };

// An array argument of up to `N` items, or with 0, of as many as it is seen to have.
template <class T, size_t N>
struct List {
    static constexpr size_t room = N ? N : 64;
    T items[room];
    size_t size = 0;
    template <class U, class = std::enable_if_t<std::is_convertible_v<decltype(**(U*)0), T>>>
    List(const U& from) { take(from, std::is_array_v<U> ? std::extent_v<U> : N); }
    List(std::initializer_list<T> from) { take(from.begin(), from.size()); }
    template <class U>
    void take(const U* from, size_t count) {
        for (; size < count && size < room; ++size) items[size] = from[size];
    }
};

// An array field.
template <class T, size_t N>
struct Array {
    T items[N] = {};
    Array() = default;
    constexpr Array(std::initializer_list<T> from) {
        if (from.size() > N) fail("parameter", "an array field holds only %zu items", N);
        for (size_t i = 0; i < from.size(); ++i) items[i] = from.begin()[i];
    }
    template <class U>
    constexpr Array(const U* from) { for (size_t i = 0; i < N; ++i) items[i] = from[i]; }
    constexpr T& operator[](size_t i) { return items[i]; }
    constexpr const T& operator[](size_t i) const { return items[i]; }
};

struct Message {
    explicit Message(const char* callee);
    void record(const char* name, size_t fields);
    void list(size_t size);
    void fields(const uint64_t* first, size_t count);
    void member(const char* name, int64_t value);
    // Each of these sends the message. If Python raises, the kernel ends without unwinding.
    void send();
    uint64_t send_for_integer();
    double send_for_float();
    int64_t send_for_handle();
    void send_for_tensor(Tensor& result);
    void* send_for_pointer();
};
void put(Message&, None);
void put(Message&, bool);
void put(Message&, int64_t);
void put(Message&, uint64_t);
inline void put(Message& message, uint32_t value) { put(message, int64_t(value)); }
void put(Message&, const Number&);
void put(Message&, const Operand&);
void put(Message&, Name);
void put(Message&, Type);
void put(Message&, Keyword);
void put(Message&, Handle);
void put(Message&, Pointer);
void put(Message&, Address);
void put(Message&, const Tensor&);

template <class T>
void put_list(Message& message, const T* items, size_t size) {
    message.list(size);
    for (size_t i = 0; i < size; ++i) put(message, items[i]);
}
template <class T, size_t N>
void put(Message& message, const List<T, N>& list) { put_list(message, list.items, list.size); }
template <class T, size_t N>
void put(Message& message, const Array<T, N>& array) { put_list(message, array.items, N); }

// A number that keeps its type in Python.
template <class T>
struct Scalar { T value; };
template <class T>
void put(Message& message, Scalar<T> scalar) {
    message.record("mcore.asc:number", 2);
    put(message, Number(scalar.value)), put(message, type<T>);
}

// An argument whose default is None refers to these bytes when it is left out.
extern const max_align_t nothing;
template <class T>
const T& omitted() { return reinterpret_cast<const T&>(nothing); }
template <class T>
struct Optional { const T& value; };
template <class T>
void put(Message& message, Optional<T> given) {
    &given.value == &omitted<T>() ? put(message, None{}) : put(message, given.value);
}

// Call a Python function. A callee that starts with a dot is a method of the first argument.
template <class Result = void, class... Arguments>
MCORE_UNWATCHED Result call(const char* callee, const Arguments&... args) {
    Message message(callee);
    (put(message, args), ...);
    if constexpr (std::is_void_v<Result>) return message.send();
    else if constexpr (is_float<Result>) return Result(message.send_for_float());
    else if constexpr (std::is_pointer_v<Result>) return Result(message.send_for_pointer());
    else if constexpr (std::is_same_v<Result, Handle>) return {message.send_for_handle()};
    else if constexpr (std::is_base_of_v<Tensor, Result>) {
        Result result;
        message.send_for_tensor(result);
        return result;
    } else return Result(message.send_for_integer());
}

// The bits of an element of `Word`'s size. They go through Python unless it has granted them.
template <class Word>
Word load(const Tensor& tensor, int64_t index);
template <class Word>
void store(const Tensor& tensor, int64_t index, Word bits);

// Something that Python need not hear of yet. It is called before the next message, or at the end.
extern void (*deferred)();

inline constexpr uint64_t NO_QUOTIENT = 0x7D5B7D5B7D5B7D5B;
void divided_by_zero(const void* variable, size_t bytes);

inline bool cpu_debug;  // Whether the program is a test for tikicpulib.h.
bool on_core();
bool running();  // False in the constructors and destructors of a program's global variables.
void* new_handle();
void probe(const void* start, size_t bytes);  // Crash here, at a known line, if it is a wild pointer.
int64_t window_at(const void* address);
// Pointers into a core's buffers. ub_windows.cpp says what a window is.
uint64_t ub_address(int64_t offset, int64_t window = 0);
int64_t ub_window_at(uint64_t address);            // It is -1 outside all windows.
int64_t ub_window(int64_t owner);                  // That of a tensor's buffer.
uint64_t tagged(int64_t address, int64_t window);  // A pointer into L1 or L0, which no code follows.
uint64_t chip_address(uint64_t pointer);           // It leaves a pointer to other memory as it is.
void expose(int64_t owner);  // A pointer into this buffer is taken, or into none if it is -1.
void expose_arrays();        // The same for the arrays in UB, of which there is now one more.
void read_gm(void* to, const void* from, size_t bytes);

}  // namespace mcore

// runtime.cpp sets these from the `Job` before each block.
extern "C" int64_t block_idx, block_num, mcore_core_type;
extern "C" uint64_t mcore_tiling_key;
// It goes up with every block and call. While it stands still, so does all that Python keeps.
extern "C" uint64_t mcore_calls;
