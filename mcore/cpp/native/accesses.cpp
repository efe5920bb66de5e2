// Loads and stores that C++ code makes by itself, and not through an instruction.
//
// Code is compiled with -fsanitize=thread, only so that each access first calls a hook here. The
// linker sends here the calls of C functions that would otherwise reach memory unseen.
#include <cxxabi.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <map>

#include "scalar_loops/grants.h"
#include "simt/threads.h"

using namespace runtime;
using mcore::AtomicOperation, mcore::call, mcore::Granule, mcore::Operand, mcore::Pointer;

extern "C" {
mcore::WatchedList mcore_watched;
__attribute__((visibility("hidden"))) extern char __ehdr_start, _end;
}

namespace {

constexpr uint64_t NEAR_NULL = 1 << 20;  // Such an access is left to fault.

std::map<uint64_t, size_t> kernel_heap;  // What the running block has allocated for itself.

template <class T>
T* allocated(T* start, size_t bytes) {
    if (job.on_core) kernel_heap[uint64_t(start)] = bytes;
    return start;
}

// Whether it is a variable or a constant of some library, such as `stdout`.
bool in_a_library(uint64_t address) {
    auto has = [](dl_phdr_info* library, size_t, void* address) {
        for (auto each = library->dlpi_phdr; each < library->dlpi_phdr + library->dlpi_phnum; ++each) {
            const uint64_t start = each->p_type == PT_TLS ? uint64_t(library->dlpi_tls_data)
                                                          : library->dlpi_addr + each->p_vaddr;
            if (uint64_t(address) - start < each->p_memsz) return 1;
        }
        return 0;
    };
    return dl_iterate_phdr(has, (void*)address);
}

bool is_the_kernels_own(uint64_t at) {
    auto block = kernel_heap.upper_bound(at);
    if (block != kernel_heap.begin() && (--block, at - block->first < block->second)) return true;
    return in_a_library(at);
}

bool inside(const Granule& granule, uint64_t at, size_t bytes) {
    return at - granule.start <= granule.bytes && bytes <= granule.start + granule.bytes - at;
}

__attribute__((noinline)) void touch_on_core(uint64_t at, size_t bytes, bool writes, bool whole) {
    if (writing || !bytes) return;
    if (in_arena(at)) at = uint64_t(mcore::windowed((void*)at));
    if (const Granule* granule = granule_at(at)) {
        uint64_t end = at + bytes;
        if (!inside(*granule, at, bytes)) {
            call("overrun", Pointer{(void*)at, "uint8"}, Operand(bytes), writes);
            if (whole) return;
            at = std::max(at, granule->start), end = std::min(end, granule->start + granule->bytes);
        }
        // A copy is searched for poison as a whole, once any piece of it may have some.
        const bool copies = !whole && !writes;
        bool searched = !copies;
        each_element(at, end, whole, [&](uint64_t element, int bits) {
            const Access access{granule->window, bits, writes, Addressing::GM_POINTER};
            if (admit(access, element - granule->bias)) return;
            if (!searched) call("copy_from_gm", Pointer{(void*)at, "uint8"}, Operand(end - at));
            call("touch_gm", Pointer{(void*)element, UNSIGNED[bits]}, writes, copies);
            searched = true;
        });
    } else if (const int64_t window = ub_window_at(at); window >= 0) {
        if (const auto divert = mcore_vector_unit.scalar_access) return divert(at, bytes, writes);
        each_element(at, at + bytes, whole, [&](uint64_t element, int bits) {
            const int64_t offset = int32_t(element);
            if (admit({window, bits, writes, Addressing::UB_POINTER}, offset)) return;
            call("touch_ub", Operand(offset), mcore::Type{UNSIGNED[bits]}, writes, window);
        });
    } else {
        touch_elsewhere(at, writes);
    }
}

__attribute__((noinline)) void touch_on_host(uint64_t at, size_t bytes, bool writes) {
    const Granule* granule = granule_at(at);
    bool suspect = granule && !inside(*granule, at, bytes);
    for (auto each = mcore_watched; each->end && !suspect; ++each) {
        suspect = at < each->end && each->start < at + bytes && (writes || each->written);
    }
    if (suspect && bytes && !writing && in_job_thread()) call("touch", at, bytes, writes);
}

__attribute__((always_inline)) inline void touch(const void* address, size_t bytes, bool writes,
                                                 bool whole = false, bool is_volatile = false) {
    const auto at = uint64_t(address);
    if (!job.on_core) {
        if (granule_at(at) || mcore_watched->end) touch_on_host(at, bytes, writes);
        return;
    }
    if (any_quotient_undefined && !writes) check_quotient(address, bytes);
    const char here = 0;
    const auto within = [&](const void* start, const void* end) {
        return at - uint64_t(start) < uint64_t(end) - uint64_t(start);
    };
    if (within(&here, root_frame) && !(writes && simt::stack_base && at >= uint64_t(simt::stack_base))) return;
    if (at - job.library < job.library_bytes || within(&__ehdr_start, &_end)) return;
    if (!simt::stack_base) return touch_on_core(at, bytes, writes, whole);
    simt::access(at, bytes, writes ? int(simt::STORE) : int(simt::VOLATILE_LOAD) * is_volatile, whole);
}

// On the chip such a variable is in GM, where kernels use it to signal. Here each core has its own.
void refuse_signal(const void* address) {
    if (job.on_core && uint64_t(address) - job.library < job.library_bytes) {
        mcore::fail("unsupported", "%s", "cores do not share a volatile global variable; keep it in the workspace");
    }
}

void refuse(const char* function, const void* address) {
    const auto at = uint64_t(address);
    if (job.on_core && (granule_at(at) || in_arena(at) || in_ub(at))) {
        mcore::fail("unsupported", "%s is given a pointer into GM or UB", function);
    }
}

// On GM, Python carries out the operation, since the DMA's atomics hold a lock that this must too.
template <class T, class Native>
T atomic(AtomicOperation operation, T* address, T value, T expected, Native native) {
    const auto at = uint64_t(job.on_core ? mcore::windowed(address) : address);
    if (job.on_core && granule_at(at)) {
        const Pointer pointer{(void*)at, UNSIGNED[__builtin_ctz(sizeof(T))]};
        return call<T>("atomic", pointer, int64_t(operation), Operand(value), Operand(expected));
    }
    if (operation != AtomicOperation::STORE) touch(address, sizeof(T), false, true);
    if (operation != AtomicOperation::LOAD) touch(address, sizeof(T), true, true);
    return native();
}

}  // namespace

void runtime::touch_elsewhere(uint64_t at, bool writes) {
    if (at < NEAR_NULL || (!writes && job.reads_host) || !in_job_thread()) return;
    if (!is_the_kernels_own(at)) call("touch_host", writes);
}

void runtime::forget_kernel_heap() { kernel_heap.clear(); }

namespace mcore {

void* windowed(const void* address) {
    const uint64_t in_tables = uint64_t(address) - job.tables;
    if (in_tables < job.tables_bytes) return (void*)(job.tables_window + in_tables);
    if (!in_arena(uint64_t(address))) return const_cast<void*>(address);
    return (void*)call<uint64_t>("windowed", Operand(uint64_t(address) - job.gm));
}

int64_t window_at(const void* address) {
    const Granule* granule = granule_at(uint64_t(address));
    return granule && granule->window ? granule->window : -1;
}

void expose(int64_t owner) {
    VectorUnit& unit = mcore_vector_unit;
    if (owner < 0) return void(unit.has_bare_pointers = true);
    for (int64_t i = unit.exposed_count; i--;) if (unit.exposed[i].number == owner) return;
    if (unit.exposed_count < int(VectorLimit::BUFFERS)) unit.exposed[unit.exposed_count++].number = owner;
}

void expose_arrays() {
    VectorUnit& unit = mcore_vector_unit;
    if (unit.exposed_count < int(VectorLimit::BUFFERS)) unit.exposed[unit.exposed_count++].number = -1;
}

// The runtime copies tiling data before the kernel starts, so only its size matters.
void read_gm(void* to, const void* from, size_t bytes) {
    from = windowed(from);
    const Granule* granule = job.on_core ? granule_at(uint64_t(from)) : nullptr;
    if (granule) call("read_tiling", Pointer{from, "uint8"}, Operand(bytes));
    else touch(from, bytes, false);
    memcpy(to, from, bytes);
}

void probe(const void* start, size_t bytes) {
    const auto at = static_cast<const volatile char*>(start);
    if (bytes && !granule_at(uint64_t(start))) (void)at[0], (void)at[bytes - 1];
}

}  // namespace mcore

#define ACCESSES(bytes)                                                             \
    void __tsan_read##bytes(void* at) { touch(at, bytes, false, bytes <= 8); }      \
    void __tsan_write##bytes(void* at) { touch(at, bytes, true, bytes <= 8); }      \
    void __tsan_volatile_read##bytes(void* at) { touch(at, bytes, false, bytes <= 8, true); } \
    void __tsan_volatile_write##bytes(void* at) { refuse_signal(at), touch(at, bytes, true, bytes <= 8); }
#define UPDATE(bits, name, OPERATION, builtin)                                              \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value) { \
        return atomic<uint##bits##_t>(AtomicOperation::OPERATION, at, value, 0,             \
                                      [&] { return builtin(at, value, __ATOMIC_SEQ_CST); }); \
    }
#define EXCHANGE(bits, name)                                                                      \
    bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* old, uint##bits##_t to) { \
        const auto expected = *old;                                                               \
        *old = atomic(AtomicOperation::COMPARE_EXCHANGE, at, to, expected,                        \
                      [&] { return __sync_val_compare_and_swap(at, expected, to); });             \
        return *old == expected;                                                                  \
    }
#define ATOMICS(bits)                                                                          \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at) {                            \
        return atomic<uint##bits##_t>(AtomicOperation::LOAD, at, 0, 0,                         \
                                      [&] { return __atomic_load_n(at, __ATOMIC_SEQ_CST); });  \
    }                                                                                          \
    UPDATE(bits, store, STORE, __atomic_exchange_n)                                            \
    UPDATE(bits, exchange, EXCHANGE, __atomic_exchange_n)                                      \
    UPDATE(bits, fetch_add, ADD, __atomic_fetch_add)                                           \
    UPDATE(bits, fetch_sub, SUB, __atomic_fetch_sub)                                           \
    UPDATE(bits, fetch_and, AND, __atomic_fetch_and)                                           \
    UPDATE(bits, fetch_or, OR, __atomic_fetch_or)                                              \
    UPDATE(bits, fetch_xor, XOR, __atomic_fetch_xor)                                           \
    UPDATE(bits, fetch_nand, NAND, __atomic_fetch_nand)                                        \
    EXCHANGE(bits, compare_exchange_strong) EXCHANGE(bits, compare_exchange_weak)

extern "C" {

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)
void __tsan_read_range(void* at, size_t bytes) { touch(at, bytes, false); }
void __tsan_write_range(void* at, size_t bytes) { touch(at, bytes, true); }
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_init() {}

// The hook of -fsanitize=bounds, for an index outside an array whose size the compiler knows.
struct UbsanType { uint16_t kind, info; char name[1]; };
struct UbsanBounds { const char* file; uint32_t line, column; const UbsanType *array, *index; };
void __ubsan_handle_out_of_bounds(const UbsanBounds* where, int64_t index) {
    if (!job.on_core || writing || simt::in_child) return;
    const int unused_bits = 64 - (1 << (where->index->info >> 1));
    if (where->index->info & 1 && unused_bits > 0) index = index << unused_bits >> unused_bits;
    call("past_array", Operand(index), mcore::Name{where->array->name}, mcore::Name{where->file},
         Operand(where->line), Operand(where->column));
}

// toolchain/build.py finds the names of these functions here, and gives them to the linker.

void* __wrap_memmove(void* to, const void* from, size_t bytes) {
    return touch(from, bytes, false), touch(to, bytes, true), memmove(to, from, bytes);
}
void* __wrap_memcpy(void* to, const void* from, size_t bytes) {
    return __wrap_memmove(to, from, bytes);
}
void* __wrap_mempcpy(void* to, const void* from, size_t bytes) {
    return (char*)__wrap_memmove(to, from, bytes) + bytes;
}
void* __wrap_memset(void* to, int value, size_t bytes) {
    return touch(to, bytes, true), memset(to, value, bytes);
}
void __wrap_bzero(void* to, size_t bytes) { __wrap_memset(to, 0, bytes); }
int __wrap_memcmp(const void* a, const void* b, size_t bytes) {
    return touch(a, bytes, false), touch(b, bytes, false), memcmp(a, b, bytes);
}

void __wrap_sincosf(float x, float* sine, float* cosine) {
    touch(sine, sizeof x, true, true), *sine = __builtin_sinf(x);
    touch(cosine, sizeof x, true, true), *cosine = __builtin_cosf(x);
}
float __wrap_modff(float x, float* whole) { return touch(whole, sizeof x, true, true), __builtin_modff(x, whole); }
float __wrap_frexpf(float x, int* power) { return touch(power, sizeof *power, true, true), __builtin_frexpf(x, power); }
float __wrap_remquof(float x, float y, int* quotient) {
    return touch(quotient, sizeof *quotient, true, true), __builtin_remquof(x, y, quotient);
}

// A read may ask for more than there is, so the bytes that it stores are known only afterwards.
ssize_t __wrap_read(int file, void* to, size_t most) {
    touch(to, most > 0, true);
    const ssize_t bytes = read(file, to, most);
    return touch(to, bytes > 0 ? bytes : 0, true), bytes;
}
size_t __wrap_fread(void* to, size_t size, size_t most, FILE* file) {
    touch(to, size && most, true);
    const size_t count = fread(to, size, most, file);
    return touch(to, size * count, true), count;
}
ssize_t __wrap_write(int file, const void* from, size_t bytes) {
    return touch(from, bytes, false), write(file, from, bytes);
}
size_t __wrap_fwrite(const void* from, size_t size, size_t count, FILE* file) {
    return touch(from, size * count, false), fwrite(from, size, count, file);
}
void* _ZNSi4readEPcl(void* stream, char* to, long most);  // std::istream::read
long _ZNKSi6gcountEv(const void* stream);                 // std::istream::gcount
void* __wrap__ZNSi4readEPcl(void* stream, char* to, long most) {
    touch(to, most > 0, true), _ZNSi4readEPcl(stream, to, most);
    return touch(to, _ZNKSi6gcountEv(stream), true), stream;
}
void* _ZNSo5writeEPKcl(void* stream, const char* from, long bytes);  // std::ostream::write
void* __wrap__ZNSo5writeEPKcl(void* stream, const char* from, long bytes) {
    return touch(from, bytes > 0 ? bytes : 0, false), _ZNSo5writeEPKcl(stream, from, bytes);
}

// The chip has no C library. These are refused on its memories, since their accesses are not known.
#define REFUSED(name, pointers)                                                      \
    void* real_##name(const void*, const void*, void*, void*) asm(#name);            \
    void* __wrap_##name(const void* a, const void* b, void* c, void* d) {            \
        refuse(#name, a), refuse(#name, pointers > 1 ? b : nullptr);                 \
        return real_##name(a, b, c, d);                                              \
    }
REFUSED(strcpy, 2) REFUSED(strncpy, 2) REFUSED(stpcpy, 2) REFUSED(strcat, 2) REFUSED(strncat, 2)
REFUSED(bcopy, 2) REFUSED(memccpy, 2) REFUSED(wmemcpy, 2) REFUSED(wmemmove, 2) REFUSED(wmemset, 1)
REFUSED(strlen, 1) REFUSED(strcmp, 2) REFUSED(strncmp, 2) REFUSED(memchr, 1) REFUSED(qsort, 1)
int __wrap_snprintf(char* to, size_t room, const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = (refuse("snprintf", to), vsnprintf(to, room, format, values));
    return va_end(values), length;
}
int __wrap_sprintf(char* to, const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = (refuse("sprintf", to), vsprintf(to, format, values));
    return va_end(values), length;
}

void* __wrap_malloc(size_t bytes) { return allocated(malloc(bytes), bytes); }
void* __wrap_calloc(size_t count, size_t size) { return allocated(calloc(count, size), count * size); }
void* __wrap_realloc(void* old, size_t bytes) { return allocated(realloc(old, bytes), bytes); }
void* __wrap__Znwm(size_t bytes) { return allocated(operator new(bytes), bytes); }
void* __wrap__Znam(size_t bytes) { return allocated(operator new[](bytes), bytes); }
void* __wrap___cxa_allocate_exception(size_t bytes) {
    return allocated(abi::__cxa_allocate_exception(bytes), bytes);
}

}  // extern "C"
