// The C++ end of the bridge, built once and shared by every kernel and program.
//
// It writes each call as a message, in the format that protocol.py defines. bridge/messages.py is
// the other end.
#include <cxxabi.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <exception>

#include "mcore/bridge.h"
#include "mcore/protocol/runtime.h"

using mcore::Job, mcore::NumberKind, mcore::Result, mcore::Tag;

// From Python's stable ABI, declared here so that its headers need not be installed.
extern "C" {
int PyIter_Send(void* generator, void* value, void** result);
void* PyBytes_FromStringAndSize(const char* bytes, ssize_t size);
char* PyBytes_AsString(void* object);
unsigned long long PyLong_AsUnsignedLongLongMask(void* object);
double PyFloat_AsDouble(void* object);
void* PyErr_Occurred();
void Py_DecRef(void* object);
}

extern "C" {
int64_t block_idx, block_num, mcore_core_type;
uint64_t mcore_tiling_key;
mcore::DynamicWords mcore_dynamic;
}

namespace {

enum Ending { STARTING, RAISED, CRASHED, EXITED };

constexpr size_t MAX_DEPTH = 64, RECENT_BITS = 10;
constexpr int FAULTING_FRAME = 3;  // In a handler's backtrace; it is not a return address.
constexpr uint64_t WINDOW = 1ull << 32;

Job job;
pthread_t thread;
sigjmp_buf* exit_jump;
void* root_frame;
int exit_status;
volatile bool in_python = true;
bool writing;  // A message is open, so the loads that fill it are not announced.
uint64_t words[4096], *next_word;
int64_t* next_dynamic;
struct sigaction previous[NSIG];
std::terminate_handler previous_terminate;

// UB, seen at a multiple of 4 GiB so that the low half of a pointer is the chip's address.
char* window;
bool window_current;

bool in_job_thread() { return job.server && pthread_equal(thread, pthread_self()); }

template <class... Words>
void write(Words... each) { ((*next_word++ = uint64_t(each)), ...); }

// Start a message with the call stack. Every function up to `mcore_run` keeps a frame pointer.
void open_message(const char* callee, void* frame) {
    next_word = words + 1, next_dynamic = mcore_dynamic, writing = true;
    for (auto link = (void**)frame; link < root_frame && next_word < words + MAX_DEPTH;) {
        write(link[1]);
        if (link[0] <= link) break;
        link = (void**)link[0];
    }
    words[0] = next_word - words - 1;
    write(callee);
}

// The message as `bytes`. A recent one is the same object again, which spares Python hashing it.
void* message_object() {
    static struct { void* object; const char* bytes; size_t size; } recent[1 << RECENT_BITS];
    const size_t size = sizeof *words * (next_word - words);
    uint64_t hash = 0;
    for (auto word = words; word < next_word; ++word) hash = 31 * hash + *word;
    auto& slot = recent[hash * 0x9E3779B97F4A7C15 >> (64 - RECENT_BITS)];
    if (slot.size != size || memcmp(slot.bytes, words, size)) {
        Py_DecRef(slot.object);
        slot.object = PyBytes_FromStringAndSize((char*)words, size);
        slot.bytes = PyBytes_AsString(slot.object), slot.size = size;
    }
    return slot.object;
}

// Send the message, and hand Python's answer to `use`.
template <class Use>
auto exchange(Result expected, Use use) {
    if (!in_job_thread()) {
        fputs("mcore: acl functions and launches work only in main and its thread\n", stderr);
        _exit(1);
    }
    write(expected);
    writing = false, in_python = true;
    if (!job.on_core) fflush(nullptr);
    void* answer;
    PyIter_Send(job.server, message_object(), &answer);
    if (!answer) siglongjmp(*exit_jump, RAISED);
    auto result = use(answer);
    Py_DecRef(answer);
    if (PyErr_Occurred()) siglongjmp(*exit_jump, RAISED);
    in_python = false;
    return result;
}

// The message that reports a crash. The C and C++ libraries keep no frame pointers, so its stack
// comes from the slow `backtrace`.
__attribute__((noinline)) void open_last_message(const char* callee, int faulting_frame = -1) {
    void* calls[MAX_DEPTH];
    const int depth = backtrace(calls, MAX_DEPTH);
    next_word = words, write(depth);
    for (int i = 0; i < depth; ++i) write(uint64_t(calls[i]) + (i == faulting_frame));
    write(callee);
}

void on_signal(int number, siginfo_t* info, void*) {
    if (in_python && number == job.interrupt && uintptr_t(previous[number].sa_handler) > 1) {
        return previous[number].sa_handler(number);
    }
    if (in_python || (number == job.interrupt ? !job.on_core : !in_job_thread())) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    open_last_message("signalled", FAULTING_FRAME);
    write(Tag::NUMBER, NumberKind::SIGNED, number);
    write(Tag::NUMBER, NumberKind::UNSIGNED, info->si_addr);
    siglongjmp(*exit_jump, CRASHED);
}

// An exception that nothing catches unwinds nothing, so the stack still shows where it was thrown.
void on_terminate() {
    static char text[1024];
    if (in_python || !in_job_thread() || !std::current_exception()) previous_terminate();
    try {
        throw;
    } catch (const std::exception& error) {
        snprintf(text, sizeof text, "uncaught C++ exception: %s", error.what());
    } catch (...) {
        strcpy(text, "uncaught C++ exception");
    }
    abi::__cxa_end_catch();  // `terminate` counts as a handler, and this one is left by a jump.
    open_last_message("fail");
    write(Tag::NAME, "crash", Tag::NUMBER, NumberKind::UNSIGNED, text);
    siglongjmp(*exit_jump, CRASHED);
}

__attribute__((noinline)) void announce(const char* at, size_t bytes, bool writes) {
    const bool gm = uint64_t(at - job.gm) < job.gm_bytes;
    const size_t unit = 1 << __builtin_ctzl(bytes | 8 | (bytes > 8 ? uintptr_t(at) : 0));
    const char* const types[] = {"uint8", "uint16", "uint32", "uint64"};
    const char* const type = types[__builtin_ctzl(unit)];
    for (const char* end = at + bytes; at < end; at += unit) {
        if (gm) mcore::call("touch_gm", mcore::Pointer{at, type}, writes);
        else mcore::call("touch_ub", mcore::Operand(at - window), mcore::Type{type}, writes);
    }
}

inline void touch(const void* address, size_t bytes, bool writes) {
    const auto at = static_cast<const char*>(address);
    const bool watched = uint64_t(at - job.gm) < job.gm_bytes ||
                         (window_current && uint64_t(at - window + WINDOW / 2) < WINDOW);
    if (watched && !writing) announce(at, bytes, writes);
}

}  // namespace

// Run `body`, and return its status. If Python raised meanwhile, that exception is still set.
extern "C" int mcore_run(const Job* wanted) {
    static char signal_stack[1 << 16];
    const stack_t spare{signal_stack, 0, sizeof signal_stack};
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, int(wanted->interrupt)};
    struct sigaction action{};
    stack_t usual;
    sigjmp_buf here;

    job = *wanted, thread = pthread_self(), exit_jump = &here;
    root_frame = __builtin_frame_address(0);
    block_idx = job.block, block_num = job.blocks, mcore_core_type = job.core_type;
    mcore_tiling_key = job.tiling_key, window_current = false;
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaltstack(&spare, &usual);
    for (int number : signals) sigaction(number, &action, &previous[number]);
    previous_terminate = std::set_terminate(on_terminate);
    switch (sigsetjmp(here, 0)) {
        case STARTING: in_python = false, exit_status = job.body(job.data); break;
        case CRASHED: exchange(Result::VALUE, [](void*) { return 0; });
    }
    in_python = true, writing = false, job.server = nullptr, job.gm_bytes = 0, job.on_core = false;
    for (int number : signals) sigaction(number, &previous[number], nullptr);
    sigaltstack(&usual, nullptr);
    std::set_terminate(previous_terminate);
    fflush(stdout);
    return exit_status;
}

namespace mcore {

const max_align_t nothing{};

Message::Message(const char* callee) { open_message(callee, __builtin_frame_address(0)); }
void Message::record(const char* name, size_t fields) { write(Tag::RECORD, name, fields); }
void Message::list(size_t size) { write(Tag::LIST, size); }
void Message::member(const char* name, int64_t value) { write(Tag::MEMBER, name, value); }

void Message::send() { exchange(Result::VALUE, [](void*) { return 0; }); }
uint64_t Message::send_for_integer() {
    return exchange(Result::VALUE, PyLong_AsUnsignedLongLongMask);
}
double Message::send_for_float() { return exchange(Result::VALUE, PyFloat_AsDouble); }
int64_t Message::send_for_handle() {
    return exchange(Result::OBJECT, PyLong_AsUnsignedLongLongMask);
}
void* Message::send_for_pointer() {
    return (void*)exchange(Result::ADDRESS, PyLong_AsUnsignedLongLongMask);
}
void Message::send_for_tensor(Tensor& result) {
    exchange(Result::TENSOR, [&](void* answer) {
        TensorWords& where = result;
        return memcpy(&where, PyBytes_AsString(answer), sizeof where);
    });
}

void put(Message&, None) { write(Tag::NONE); }
void put(Message&, bool value) { write(Tag::BOOL, value); }
void put(Message&, int64_t value) { write(Tag::NUMBER, NumberKind::SIGNED, value); }
void put(Message&, uint64_t value) {
    const bool in_ub = window_current && value - uint64_t(window) < WINDOW / 2;
    write(Tag::NUMBER, NumberKind::UNSIGNED, in_ub ? uint32_t(value) : value);
}
void put(Message&, const Number& value) { write(Tag::NUMBER, value.kind, value.bits); }
void put(Message&, const Operand& value) {
    write(Tag::DYNAMIC, value.kind);
    *next_dynamic++ = value.bits;
}
void put(Message&, Name name) { write(Tag::NAME, name.literal); }
void put(Message&, Type type) { write(Tag::TYPE, type.name); }
void put(Message&, Keyword keyword) { write(Tag::KEYWORD, keyword.name); }
void put(Message&, Handle handle) { write(Tag::HANDLE, handle.number); }
void put(Message&, Pointer pointer) {
    write(Tag::POINTER, pointer.type);
    *next_dynamic++ = (const char*)pointer.address - job.gm;
    *next_dynamic++ = argument_at(pointer.address);
}
void put(Message&, const Tensor& tensor) {
    if (tensor.position) {
        write(Tag::LOCAL, tensor.type);
        const TensorWords& where = tensor;
        next_word = (uint64_t*)mempcpy(next_word, &where, sizeof where);
        return;
    }
    write(Tag::GLOBAL, tensor.type, tensor.bypass_l2);
    *next_dynamic++ = tensor.owner < 0 ? 0 : tensor.address - int64_t(job.gm);
    *next_dynamic++ = tensor.owner;
}

// A destructor may run after the program has ended, and its GM with it.
void free_gm(const void* address) {
    if (job.server) call("free", uint64_t(address));
}

bool on_core() { return job.on_core; }

// The argument that a pointer is in, or else has most likely left; -1 if it is not in GM.
int64_t argument_at(const void* address) {
    const int64_t at = (const char*)address - job.gm;
    int64_t best = -1, least = INT64_MAX;
    for (int64_t i = 0; i < job.argument_count && uint64_t(at) < job.gm_bytes; ++i) {
        const auto [start, end] = job.arguments[i];
        const int64_t distance = at < start ? 16 * (start - at) : at - end;
        if (distance < least) best = i, least = distance;
    }
    return best;
}

uint64_t ub_address(int64_t offset) {
    if (!window) {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        const auto space = uintptr_t(mmap(nullptr, 2 * WINDOW, PROT_NONE, flags, -1, 0));
        window = (char*)((space + WINDOW / 2 + WINDOW - 1) & -WINDOW);
    }
    if (!window_current) {
        const auto ub = (char*)call<uint64_t>("ub_start");
        const auto bytes = call<int64_t>("ub_bytes");
        const int file = memfd_create("mcore-ub", 0);
        bool mapped = ::write(file, ub, bytes) == bytes;
        for (char* view : {ub, window}) {
            const int access = PROT_READ | PROT_WRITE;
            mapped = mapped && mmap(view, bytes, access, MAP_SHARED | MAP_FIXED, file, 0) == view;
        }
        if (!mapped) fail("crash", "UB cannot be mapped for raw pointers: %m");
        close(file);
        window_current = true;
    }
    return uint64_t(window + offset);
}

void read_gm(void* to, const void* from, size_t bytes) {
    if (uint64_t((const char*)from - job.gm) < job.gm_bytes) {
        call("read_tiling", Pointer{from, "uint8"}, int64_t(bytes));
    }
    memcpy(to, from, bytes);
}

void fail(const char* kind, const char* format, ...) {
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    call("fail", Name{kind}, Operand(uint64_t(text)));
    abort();
}

}  // namespace mcore

// The linker sends a program's calls of `exit`, `assert` and `printf` here.
extern "C" void __wrap___assert_fail(const char* text) {
    mcore::fail("crash", "%s does not hold", text);
}

extern "C" void __wrap_exit(int status) {
    if (job.on_core) mcore::fail("crash", "the kernel called exit(%d)", status);
    if (!job.server) exit(status);
    exit_status = status;
    siglongjmp(*exit_jump, EXITED);
}

extern "C" int __wrap_printf(const char* format, ...) {
    va_list values;
    va_start(values, format);
    char* text = nullptr;
    const int length = job.on_core ? vasprintf(&text, format, values) : vprintf(format, values);
    va_end(values);
    if (text) mcore::call("print", mcore::Operand(uint64_t(text)));
    free(text);
    return length;
}

// Kernels are compiled with -fsanitize=thread, only so that each load and store calls one of these.
#define ACCESSES(bytes)                                                   \
    void __tsan_read##bytes(void* at) { touch(at, bytes, false); }        \
    void __tsan_write##bytes(void* at) { touch(at, bytes, true); }
#define UPDATE(bits, name, builtin)                                                          \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value) {  \
        return builtin(at, value, __ATOMIC_SEQ_CST);                                         \
    }
#define EXCHANGE(bits, name)                                                                    \
    bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* old,                  \
                                      uint##bits##_t to) {                                      \
        return __atomic_compare_exchange_n(at, old, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
#define ATOMICS(bits)                                                                             \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at) {                               \
        return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                             \
    }                                                                                             \
    UPDATE(bits, store, __atomic_exchange_n) UPDATE(bits, exchange, __atomic_exchange_n)          \
    UPDATE(bits, fetch_add, __atomic_fetch_add) UPDATE(bits, fetch_sub, __atomic_fetch_sub)       \
    UPDATE(bits, fetch_and, __atomic_fetch_and) UPDATE(bits, fetch_or, __atomic_fetch_or)         \
    EXCHANGE(bits, compare_exchange_strong) EXCHANGE(bits, compare_exchange_weak)

extern "C" {
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)
void __tsan_read_range(void* at, size_t bytes) { touch(at, bytes, false); }
void __tsan_write_range(void* at, size_t bytes) { touch(at, bytes, true); }
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_vptr_update(void*, void*) {}
void __tsan_init() {}
}
