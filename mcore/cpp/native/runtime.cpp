// The C++ end of the bridge, built once and shared by every kernel and program.
//
// It writes each call as a message, in the format that protocol/messages.py defines. bridge/messages.py is
// the other end. accesses.cpp has the loads and stores that C++ makes by itself.
#include <cxxabi.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <exception>

#include "simt/threads.h"

using namespace runtime;
using mcore::Job, mcore::NumberKind, mcore::Result, mcore::Tag;

// From Python's stable ABI, declared here so that its headers need not be installed.
extern "C" {
int PyIter_Send(void* generator, void* value, void** result);
void* PyBytes_FromStringAndSize(const char* bytes, ssize_t size);
char* PyBytes_AsString(void* object);
unsigned long long PyLong_AsUnsignedLongLongMask(void* object);
double PyFloat_AsDouble(void* object);
void* PyObject_CallFunctionObjArgs(void* function, ...);
int PyGILState_Ensure();
void PyGILState_Release(int state);
void* PyTuple_GetItem(void* tuple, ssize_t index);
ssize_t PyTuple_Size(void* tuple);
void* PyObject_GetAttr(void* object, void* name);
int PyObject_IsTrue(void* object);
void* PyErr_Occurred();
void Py_DecRef(void* object);
}

extern "C" {
int64_t block_idx, block_num, mcore_core_type;
uint64_t mcore_tiling_key, mcore_calls;
mcore::DynamicWords mcore_dynamic;
mcore::VectorUnit mcore_vector_unit;
}

Job runtime::job;
void* runtime::root_frame;
bool runtime::writing, runtime::ub_mapped;

namespace {

enum Ending { STARTING, RAISED, CRASHED, EXITED };

constexpr size_t MAX_DEPTH = 64, RECENT_BITS = 10;
constexpr int64_t MAX_STACK_BYTES = 1 << 30, MAX_ALIGNMENT = 512;
constexpr int MAX_REPORT_SECONDS = 30, MAX_MALLOC_SECONDS = 3;
constexpr int FAULTING_FRAME = 3;  // In a handler's backtrace; it is not a return address.

pthread_t thread;
sigjmp_buf* exit_jump;
int exit_status;
volatile bool in_python = true;
uint64_t words[4096], *next_word;
int64_t* next_dynamic;
struct sigaction previous[NSIG];
std::terminate_handler previous_terminate;
pid_t resident_process;
struct sigaction before_residing[NSIG];
int gil_state;  // A resident job's thread holds the GIL from a message's start, and so has `words`.

template <class... Words>
void write(Words... each) { ((*next_word++ = uint64_t(each)), ...); }

void send_deferred() {
    if (const auto send = mcore::deferred) mcore::deferred = nullptr, send();
}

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
    auto& slot = recent[hash * HASH_FACTOR >> (64 - RECENT_BITS)];
    if (slot.size != size || memcmp(slot.bytes, words, size)) {
        Py_DecRef(slot.object);
        slot.object = PyBytes_FromStringAndSize((char*)words, size);
        slot.bytes = PyBytes_AsString(slot.object), slot.size = size;
    }
    return slot.object;
}

template <class Use>
__attribute__((noinline)) auto exchange_resident(Result expected, Use use) {
    const struct Held { int state; ~Held() { PyGILState_Release(state); } } held{gil_state};
    write(expected);
    writing = false;
    fflush(nullptr);
    void* const answer = PyObject_CallFunctionObjArgs(job.server, message_object(), nullptr);
    if (!answer) job.rethrow();
    auto result = use(answer);
    return Py_DecRef(answer), result;
}

// Send the message, and hand Python's answer to `use`.
template <class Use>
auto exchange(Result expected, Use use) {
    if (job.rethrow) return exchange_resident(expected, use);
    if (!in_job_thread()) {
        fputs("mcore: acl functions and launches work only in main and its thread\n", stderr);
        _exit(1);
    }
    write(expected), end_stretch(), ++mcore_calls;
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

// Start a crash's message, or a resident job's. The C and C++ libraries and torch keep no frame
// pointers, so its stack comes from the slow `backtrace`.
__attribute__((noinline)) void open_traced_message(const char* callee, int faulting_frame = -1) {
    void* calls[MAX_DEPTH];
    const int depth = backtrace(calls, MAX_DEPTH);
    next_word = words, write(depth);
    for (int i = 0; i < depth; ++i) write(uint64_t(calls[i]) + (i == faulting_frame));
    write(callee);
}

// A crash inside malloc leaves the heap locked or broken, and Python would wait on it for ever.
void require_heap() {
    static bool trying;
    const auto give_up = [](int) {
        const char text[] = "error[crash]: the C++ code has damaged the heap; look for a wrong free, "
                            "or a store past the end of a buffer on the host\n";
        ::write(STDERR_FILENO, text, sizeof text - 1), _exit(1);
    };
    if (trying) give_up(0);
    struct sigaction action{}, before;
    action.sa_handler = give_up, trying = true;
    sigaction(SIGALRM, &action, &before);
    const unsigned left = alarm(MAX_MALLOC_SECONDS);
    void* volatile large_enough_to_lock = malloc(4096);
    free(large_enough_to_lock);
    alarm(left), trying = false;
    sigaction(SIGALRM, &before, nullptr);
}

void on_signal(int number, siginfo_t* info, void* context) {
    if (number == SIGFPE && !in_python && skip_division(context)) return;
    if (in_python && number == job.interrupt && uintptr_t(previous[number].sa_handler) > 1) {
        return previous[number].sa_handler(number);
    }
    if (in_python || (number == job.interrupt ? !job.on_core : !in_job_thread())) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    if (number == job.interrupt) start_log();  // It may be half written, and nobody will read it.
    else if (!job.on_core) require_heap();
    open_traced_message("signalled", FAULTING_FRAME);
    write(Tag::NUMBER, NumberKind::SIGNED, number);
    write(Tag::NUMBER, NumberKind::UNSIGNED, info->si_addr);
    siglongjmp(*exit_jump, CRASHED);
}

// Python ends the process if the crash is in an extension. The alarm does if Python is past helping.
void on_resident_signal(int number, siginfo_t* info, void*) {
    sigaction(number, &before_residing[number], nullptr);
    if (getpid() == resident_process) {
        alarm(MAX_REPORT_SECONDS);
        gil_state = PyGILState_Ensure();
        open_traced_message("signalled", FAULTING_FRAME);
        write(Tag::NUMBER, NumberKind::SIGNED, number);
        write(Tag::NUMBER, NumberKind::UNSIGNED, info->si_addr);
        exchange_resident(Result::VALUE, [](void*) { return 0; });
    }
    raise(number);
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
    open_traced_message("fail");
    write(Tag::NAME, "crash", Tag::NUMBER, NumberKind::UNSIGNED, text);
    siglongjmp(*exit_jump, CRASHED);
}

void reset_vector_unit() {
    mcore::VectorUnit& unit = mcore_vector_unit;
    memset(&unit, 0, offsetof(mcore::VectorUnit, exposed));
    unit.address_register = unit.squeezed = -1, unit.root_frame = root_frame;
}

// Call the job's body with a copy of its data. A core's stack must lie below the host's, so that a
// pointer into the host's is never taken for the kernel's own.
__attribute__((noinline)) int start() {
    const int64_t overlap = job.host_stack ? uint64_t(root_frame) - job.host_stack : 0;
    void* const gap = __builtin_alloca(overlap > 0 && overlap < MAX_STACK_BYTES ? overlap : 0);
    if (job.on_core) root_frame = gap, reset_vector_unit();
    void* const copy = __builtin_alloca_with_align(job.data_bytes, 8 * MAX_ALIGNMENT);
    return job.body(memcpy(copy, job.data, job.data_bytes));
}

// The offset in GM of an address in that window.
int64_t offset_in(int64_t window, int64_t address) {
    return window > 0 ? address - job.granules[window].bias : 0;
}

}  // namespace

bool runtime::in_job_thread() {
    return job.rethrow || (job.server && pthread_equal(thread, pthread_self()));
}

bool runtime::is_true(void* pairs) {
    bool found = false;
    for (ssize_t at = PyTuple_Size(pairs) - 2; at >= 0 && !found; at -= 2) {
        void* value = PyObject_GetAttr(PyTuple_GetItem(pairs, at), PyTuple_GetItem(pairs, at + 1));
        found = !value || PyObject_IsTrue(value);
        Py_DecRef(value);
    }
    return found;
}

// Run `body`, and return its status. If Python raised meanwhile, that exception is still set.
extern "C" int mcore_run(const Job* wanted) {
    static char signal_stack[1 << 16];
    const stack_t spare{signal_stack, 0, sizeof signal_stack};
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, int(wanted->interrupt)};
    struct sigaction action{};
    stack_t usual;
    sigjmp_buf here;

    const Job outer = wanted->on_core ? Job{} : job;
    job = *wanted, thread = pthread_self(), exit_jump = &here;
    root_frame = __builtin_frame_address(0);
    block_idx = job.block, block_num = job.blocks, mcore_core_type = job.core_type;
    mcore_tiling_key = job.tiling_key, ub_mapped = false, mcore::deferred = nullptr;
    forget_kernel_heap(), forget_quotients(), start_log(), ++mcore_calls;
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaltstack(&spare, &usual);
    for (int number : signals) sigaction(number, &action, &previous[number]);
    previous_terminate = std::set_terminate(on_terminate);
    switch (sigsetjmp(here, 0)) {
        case STARTING: in_python = false, exit_status = start(), send_deferred(), end_stretch(); break;
        case CRASHED: exchange(Result::VALUE, [](void*) { return 0; });
    }
    in_python = true, writing = false, job = outer;
    forget_grants(), simt::forget_sites();
    for (int number : signals) sigaction(number, &previous[number], nullptr);
    sigaltstack(&usual, nullptr);
    std::set_terminate(previous_terminate);
    fflush(stdout);
    return exit_status;
}

extern "C" void mcore_reside(const Job* wanted) {
    struct sigaction action{};
    job = *wanted, resident_process = getpid();
    action.sa_sigaction = on_resident_signal, action.sa_flags = SA_SIGINFO | SA_NODEFER;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
        sigaction(number, &action, &before_residing[number]);
    }
}

namespace mcore {

const max_align_t nothing{};
void (*deferred)();

Message::Message(const char* callee) {
    if (!job.rethrow) {
        send_deferred();
        open_message(callee, __builtin_frame_address(0));
        return;
    }
    gil_state = PyGILState_Ensure();
    open_traced_message(callee);
    next_dynamic = mcore_dynamic, writing = true;
}
void Message::record(const char* name, size_t fields) { write(Tag::RECORD, name, fields); }
void Message::list(size_t size) { write(Tag::LIST, size); }
void Message::fields(const uint64_t* first, size_t count) {
    write(Tag::FIELDS, count);
    next_word = (uint64_t*)mempcpy(next_word, first, count * sizeof *first);
}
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
    write(Tag::NUMBER, NumberKind::UNSIGNED, in_ub(value) ? chip_address(value) : value);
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
    const int64_t window = window_at(pointer.address);
    *next_dynamic++ = offset_in(window, int64_t(pointer.address));
    *next_dynamic++ = window;
}
void put(Message&, Address local) {
    write(Tag::ADDRESS, local.type, local.position, uint32_t(local.pointer), window_of(local));
}
void put(Message&, const Tensor& tensor) {
    if (tensor.position) {
        write(Tag::LOCAL, tensor.type);
        const TensorWords& where = tensor;
        next_word = (uint64_t*)mempcpy(next_word, &where, sizeof where);
        return;
    }
    write(Tag::GLOBAL, tensor.type, tensor.bypass_l2);
    *next_dynamic++ = offset_in(tensor.owner, tensor.address);
    *next_dynamic++ = tensor.owner;
}

bool on_core() { return job.on_core; }
bool running() { return job.server; }

void* new_handle() {
    static uint64_t count;
    return (void*)(16 * __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED));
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

// For sources that declare this intrinsic themselves, with whatever result.
int64_t get_block_idx() { return block_idx; }

// The linker sends a program's calls of `exit`, `assert`, `system` and `printf` here.
extern "C" void __wrap___assert_fail(const char* text) {
    mcore::fail("crash", "%s does not hold", text);
}

extern "C" void __wrap_exit(int status) {
    if (job.on_core) mcore::fail("crash", "the kernel called exit(%d)", status);
    if (!job.server || job.rethrow) exit(status);
    exit_status = status;
    siglongjmp(*exit_jump, EXITED);
}

extern "C" int __wrap_system(const char* command) {
    const int status = system(command);
    if (status && command && !job.on_core && in_job_thread()) {
        mcore::call("command_failed", uint64_t(command));
    }
    return status;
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
