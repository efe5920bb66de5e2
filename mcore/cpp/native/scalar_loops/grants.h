// The guard of scalar accesses. Python grants a site a range of elements (see bridge/grants.py).
// An access that passes the guard is logged and made here. Any other goes to Python, which alone
// makes findings.
#pragma once
#include <string.h>

#include "scalar_loops/access_log.h"

#pragma GCC visibility push(hidden)
namespace runtime {

constexpr const char* UNSIGNED[] = {"uint8", "uint16", "uint32", "uint64"};

using mcore::Addressing;
struct Access {
    int64_t owner;  // The number of a window or of a local tensor's buffer.
    int bits;       // The logarithm of the element's size.
    bool writes;
    Addressing addressing;
};

// A *site* is one kind of access from one call stack.
struct Site {
    uint64_t key, stretch;  // The latest stretch for which the vetoes have been tested.
    int64_t uses;
    bool has_conditions;  // Whether the grant has any of those that `meets_conditions` tests.
    mcore::Grant grant;
    Source source;
};

constexpr int SLOT_BITS = 13;
extern Site* slots[1 << SLOT_BITS];

Site* open_site(uint64_t key, Access access);
// Whether an element of GM is in no contested line, is ready if in a workspace, and holds no poison.
bool meets_conditions(const Site& site, int64_t offset, int bits);

// The element's address if the access is granted, and the caller must then make it. Otherwise null.
__attribute__((always_inline)) inline char* admit(Access access, int64_t offset) {
    if (next_entry == entries + ENTRIES) make_room();
    const uint64_t kind = access.owner << 8 | int(access.addressing) << 3 | access.bits << 1 | access.writes;
    const uint64_t key = hash_calls(kind * HASH_FACTOR, __builtin_frame_address(0), root_frame);
    Site* site = slots[key >> (64 - SLOT_BITS)];
    if (!site || site->key != key || site->stretch != stretch) {
        if (!(site = open_site(key, access))) return nullptr;
    }

    const mcore::Grant& grant = site->grant;
    const int64_t size = 1 << access.bits;
    if (offset < grant.start || offset > grant.end - size || offset & (size - 1)) return nullptr;
    if (site->has_conditions && !meets_conditions(*site, offset, access.bits)) return nullptr;
    if (grant.shadow) {
        uint64_t undefined = 0;
        for (int64_t at = 0; at < size; ++at) undefined |= grant.shadow[offset + at];
        if (undefined && !access.writes) return nullptr;
        if (undefined) memset(grant.shadow + offset, 0, size), mcore_log.defined = true;
    } else if (access.writes && grant.kept) {
        uint8_t& kept = grant.kept[uint64_t(offset) / uint64_t(mcore::Limit::UNDO_CHUNK)];
        if (!kept) keep_old_chunk(grant.memory, offset), kept = true;
    }
    log_access(site->source, offset);
    return grant.memory + offset;
}

}  // namespace runtime
#pragma GCC visibility pop
