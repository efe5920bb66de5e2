// The addresses at which C++ code sees UB.
//
// The whole of UB is mapped at `job.ub`, and once more for each array or buffer whose address the
// kernel takes. A pointer that runs off its buffer stays in that buffer's *window*, and so still
// says where it came from. Windows lie below `job.ub`, in the order of their numbers.
// Each starts at a multiple of 4 GiB, so that the low half of a pointer is the chip's address.
// include/mcore/local_pointers.h keeps the high half out of a kernel's arithmetic.
#include <string.h>
#include <sys/mman.h>

#include <bitset>
#include <unordered_map>

#include "runtime.h"

using namespace runtime;
using mcore::call;

namespace {

constexpr uint64_t WINDOWS = 128;  // Buffers with higher numbers share window 0, which is `job.ub`.
constexpr int TAG_BIT = 56;        // A pointer into another buffer has its window's number here.

int64_t ub_bytes;
bool is_reachable;  // A core that records may compute with pointers, but not follow them.
std::bitset<WINDOWS> opened;
std::unordered_map<int64_t, int64_t> window_of_owner;

// Windows are so far apart that a distance between two is the chip's, once it is cut to 32 bits.
int pitch_bits() { return job.granule_bits + 7; }
uint64_t start_of(uint64_t window) { return job.ub - (window ? (WINDOWS - window) << pitch_bits() : 0); }

// With an old size of 0, mremap gives a second view of shared pages.
void show(void* ub, uint64_t window) {
    const auto view = (void*)start_of(window);
    if (mremap(ub, 0, ub_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, view) != view) {
        mcore::fail("crash", "UB cannot be mapped for raw pointers: %m");
    }
}

void map_ub() {
    for (uint64_t window = 1; window < WINDOWS; ++window) {
        if (opened[window]) munmap((void*)start_of(window), ub_bytes);
    }
    opened.reset(), window_of_owner.clear();
    const auto ub = (void*)call<uint64_t>("ub_start"), view = (void*)job.ub;
    ub_bytes = call<int64_t>("ub_bytes");
    if (!(is_reachable = ub)) return void(ub_mapped = !munmap(view, ub_bytes));
    const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
    ub_mapped = mmap(view, ub_bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == view &&
                mremap(memcpy(view, ub, ub_bytes), 0, ub_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, ub) == ub;
    if (!ub_mapped) mcore::fail("crash", "UB cannot be mapped for raw pointers: %m");
}

}  // namespace

void runtime::unshare_ub() {
    if (!ub_mapped) return;
    void* const own = mmap(nullptr, ub_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memcpy(own, (void*)job.ub, ub_bytes);
    for (uint64_t window = 0; window < WINDOWS; ++window) {
        if (!window || opened[window]) show(own, window);
    }
}

int64_t mcore::ub_window_at(uint64_t at) {
    if (!ub_mapped) return -1;
    const uint64_t start = at - int32_t(at), window = WINDOWS - ((job.ub - start) >> pitch_bits());
    if (start == job.ub) return 0;
    return window < WINDOWS && opened[window] && start == start_of(window) ? window : -1;
}

int64_t runtime::window_of(mcore::Address local) {
    const int64_t in_ub = ub_window_at(local.pointer);
    const uint64_t tag = (local.pointer - int32_t(local.pointer)) >> TAG_BIT;
    return in_ub >= 0 ? in_ub : tag < WINDOWS ? tag : 0;
}

namespace mcore {

uint64_t ub_address(int64_t offset, int64_t window) {
    if (!ub_mapped) map_ub();
    if (!window || window >= WINDOWS || pitch_bits() < 32) return job.ub + offset;
    if (!opened[window] && is_reachable) show((void*)job.ub, window);
    return opened[window] = true, start_of(window) + offset;
}

int64_t ub_window(int64_t owner) {
    if (!ub_mapped) map_ub();
    if (const auto known = window_of_owner.find(owner); known != window_of_owner.end()) return known->second;
    const int64_t window = owner < 0 ? 0 : call<int64_t>("ub_window", Operand(owner));
    return window_of_owner[owner] = window;
}

uint64_t tagged(int64_t address, int64_t window) { return address + (window < WINDOWS ? window << TAG_BIT : 0); }

uint64_t chip_address(uint64_t pointer) {
    const uint64_t start = pointer - int32_t(pointer), tag = start >> TAG_BIT;
    const bool is_tagged = tag < WINDOWS && start == tag << TAG_BIT;
    return is_tagged || in_ub(pointer) ? int32_t(pointer) : pointer;
}

}  // namespace mcore
