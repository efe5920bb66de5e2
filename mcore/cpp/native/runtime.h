// What runtime.cpp and the files beside it share.
#pragma once
#include "mcore/bridge.h"
#include "mcore/protocol/grants.h"
#include "mcore/protocol/jobs.h"
#include "mcore/protocol/messages.h"
#include "mcore/protocol/vector_unit.h"

extern "C" mcore::VectorUnit mcore_vector_unit;

#pragma GCC visibility push(hidden)
namespace runtime {

extern mcore::Job job;
extern void* root_frame;  // The frames of the job's C++ code lie below this.
extern bool writing;      // A message is open, so the loads that fill it are not announced.
extern bool ub_mapped;    // Whether `job.ub` shows the running core's UB.

constexpr uint64_t HASH_FACTOR = 0x9E3779B97F4A7C15;  // 2 ** 64 over the golden ratio.

// Mixes the return addresses of the frames from `frame` up to `end` into a hash.
__attribute__((always_inline)) inline uint64_t hash_calls(uint64_t hash, const void* frame, const void* end) {
    for (auto link = (void* const*)frame; link < end; link = (void* const*)link[0]) {
        hash = ((hash << 32 | hash >> 32) + uint64_t(link[1])) * HASH_FACTOR;
        if (link[0] <= link) break;
    }
    return hash;
}

// A `whole` access is one load or store. Any other is made of the widest that are aligned.
template <class Announce>
void each_element(uint64_t at, uint64_t end, bool whole, Announce announce) {
    while (at < end) {
        const int bits = __builtin_ctzl(8 | (whole ? 0 : at) | 1ul << (63 - __builtin_clzl(end - at)));
        announce(at, bits);
        at += 1 << bits;
    }
}

bool in_job_thread();
void forget_kernel_heap();
void forget_grants();
extern bool any_quotient_undefined;  // See divisions.cpp.
void forget_quotients();
bool skip_division(void* signal_context);  // Whether the host may go on past this trap.
void check_quotient(const void* address, size_t bytes);
bool is_true(void* object_and_name_pairs);  // Whether any of a Python tuple's attributes is.

// The row of the table of windows for an address. It is null outside all windows.
inline const mcore::Granule* granule_at(uint64_t address) {
    const uint64_t at = address - job.windows;
    return at < job.windows_bytes ? &job.granules[at >> job.granule_bits] : nullptr;
}

// Whether it is an address of Python's own view of GM, such as that of a `Device.array`.
inline bool in_arena(uint64_t address) { return address - job.gm < job.gm_bytes; }
using mcore::ub_window_at;
void unshare_ub();  // In a forked child: leave the parent's UB alone from now on.
int64_t window_of(mcore::Address local);
inline bool in_ub(uint64_t address) { return ub_window_at(address) >= 0; }
void touch_elsewhere(uint64_t address, bool writes);  // A core's access outside GM, UB and its stack.

}  // namespace runtime
#pragma GCC visibility pop
