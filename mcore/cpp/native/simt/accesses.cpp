// The loads, stores and atomics of SIMT threads: their bounds, their undefined data, and their log.
// bridge/simt.py is the other end, and writes the findings.
#include <string.h>

#include "simt/threads.h"

using namespace runtime;
using namespace runtime::simt;
using mcore::call, mcore::Granule, mcore::Limit, mcore::Name, mcore::Operand, mcore::Pointer;
using mcore::simt::Atomic;

constexpr size_t SITES = size_t(Limit::SITES);
Site runtime::simt::sites[SITES];

namespace {

constexpr int SLOT_BITS = 13, ROLE_SHIFT = int(mcore::ThreadLimit::ROLE_SHIFT);
constexpr int64_t LINE = int(mcore::ThreadLimit::LINE_BYTES);
constexpr int SEES_SIGNALS = role(ATOMIC) | role(VOLATILE_LOAD);

Site* slots[1 << SLOT_BITS];
Buffer buffers[SITES];
size_t site_count, buffer_count;
uint64_t callers;  // A hash of the calls that have led to the SIMT function.
int64_t ub_reached;  // The block has stored nothing from here on.
uint8_t* ub_shadow;
Atomic latest_atomic;
Vector<mcore::TracedAccess> traced;
constexpr size_t MOST_TRACED = size_t(mcore::ThreadLimit::TRACED_ACCESSES);

void set_guard(Site& site, Site::Guard guard, uint64_t bits) {
    site.guard = guard, site.guarded_bits = bits;
    site.role = guard == Site::GUARDS ? site.role | role(GUARD) : site.role & ~role(GUARD);
}

__attribute__((noinline)) Site& find_site(uint64_t key, uint64_t calls, Target target, int bits, int kind) {
    const auto [at, granule, own_window] = target;
    size_t slot = key >> (64 - SLOT_BITS);
    while (slots[slot] && slots[slot]->key != key) slot = (slot + 1) % (1 << SLOT_BITS);
    if (slots[slot]) return *slots[slot];
    if (site_count == SITES) mcore::fail("unsupported", "SIMT code reaches memory from over %zu places", SITES);

    const bool atomic = kind & role(ATOMIC);
    const Name operation{atomic ? latest_atomic.operation : ""}, type{atomic ? latest_atomic.type : ""};
    const auto grant = (const mcore::ThreadGrant*)(
        granule ? call<uint64_t>("thread_site", Operand(kind), Operand(1 << bits), operation, type, Pointer{(void*)at, "uint8"})
                : call<uint64_t>("thread_site", Operand(kind), Operand(1 << bits), operation, type, Operand(own_window)));
    const int64_t window = granule ? granule->window : -1;
    const int64_t end = granule ? grant->end : call<int64_t>("ub_bytes");
    Buffer* buffer = buffers;
    while (buffer < buffers + buffer_count && buffer->window != window) ++buffer;
    if (buffer == buffers + buffer_count) {
        const int64_t bias = granule ? granule->bias : job.ub, start = grant->start & -8;
        buffers[buffer_count++] = {window, uint64_t(bias + start), uint64_t(end - start)};
    }

    Site& site = sites[site_count] = {key, calls, own_window, granule ? granule->bias : int64_t(job.ub), *grant, buffer, int(site_count), kind};
    site.thread = -2, site.may_hold_poison = grant->unwritten_start < grant->unwritten_end;
    site.source = {site.number | kind << ROLE_SHIFT, granule ? grant->start & -8 : 0, bits, granule != nullptr, false};
    if (!open_source(site.source, end)) abort();
    if (grant->shadow) ub_shadow = grant->shadow;
    for (const Site* other = sites; other < &site; ++other) {
        if (other->calls == calls && other->guard) set_guard(site, other->guard, other->guarded_bits);
    }
    ++site_count;
    return *(slots[slot] = &site);
}

void forget_uses() {
    for (Buffer* buffer = buffers; buffer < buffers + buffer_count; ++buffer) {
        free(buffer->stored), buffer->stored = nullptr, buffer->use = Buffer::UNUSED;
    }
}

// The stride at which a site walks to an offset in UB: from its last accesses, or from where the last
// threads ended. A new round of the threads may well start in the next buffer, so that is no walk.
int64_t stride_to(const Site& site, int64_t offset) {
    const int64_t own = mcore_thread.thread;
    if (site.thread != own && site.thread + 1 != own) return 0;
    return site.accesses.stride_to(offset) ?: site.threads.stride_to(offset);
}

// Python ends the kernel unless the access may go ahead. Returns whether it is in bounds after all.
__attribute__((noinline)) bool reach(Site& site, int64_t offset) {
    const Operand number(site.number), at(offset);
    site.grant = *(const mcore::ThreadGrant*)(
        site.source.in_gm ? call<uint64_t>("thread_outside_gm", number, at)
                          : call<uint64_t>("thread_outside_ub", number, at, Operand(stride_to(site, offset))));
    if (site.grant.overread_start < site.grant.overread_end && judge_overread(site)) return false;
    return !site.source.in_gm;
}

__attribute__((noinline)) void look_for_poison(Site& site, int64_t offset) {
    const mcore::ThreadGrant& grant = site.grant;
    if (offset + (1 << site.source.bits) <= grant.unwritten_start || offset >= grant.unwritten_end) return;
    const auto ready = grant.ready + (offset - grant.workspace) / int64_t(Limit::WORKSPACE_CHUNK);
    if (!grant.ready || __atomic_load_n(ready, __ATOMIC_ACQUIRE)) {
        if (site.role & role(STORE) || site.read_undefined || !rules.check) return;
        const auto word = (const uint32_t*)(site.bias + (offset & -4));
        const auto poison = uint32_t(Limit::POISON_WORD);
        if (word[0] != poison && word[site.source.bits == 3] != poison) return;
    }
    site.read_undefined |= call<bool>("thread_meets_unwritten", Operand(site.number), Operand(offset));
}

__attribute__((noinline)) void meet_undefined(Site& site, int64_t offset) {
    if (!(site.role & role(STORE)) && !site.read_undefined) {
        site.read_undefined = true, call("thread_reads_undefined", Operand(site.number), Operand(offset));
    }
    if (site.role & WRITES) memset(site.grant.shadow + offset, 0, 1 << site.source.bits), mcore_log.defined = true;
}

__attribute__((cold, noinline)) void trace(const Site& site, int64_t offset) {
    if (traced.size == MOST_TRACED) return;
    mcore::TracedAccess& added = *traced.add() = {site.number, mcore_thread.thread, mcore_thread.block, offset};
    if (!(site.role & role(STORE))) memcpy(&added.bits, (const void*)(site.bias + offset), 1 << site.source.bits);
}

__attribute__((always_inline)) inline void element(uint64_t calls, Target target, int bits, int kind) {
    const auto [at, granule, window] = target;
    const auto access_privately = [&] { access_in_child(calls, target, 1 << bits, kind, latest_atomic.operand); };
    if (in_child) return access_privately();
    const uint64_t key = (calls + ((granule ? window : ~window) << 10 | kind << 2 | bits)) * HASH_FACTOR;
    Site* site = slots[key >> (64 - SLOT_BITS)];
    if (!site || site->key != key) site = &find_site(key, calls, target, bits, kind);
    const int64_t offset = at - site->bias, size = 1 << bits;
    if ((offset < site->grant.start || offset > site->grant.end - size) && !reach(*site, offset)) {
        if (in_child) access_privately();
        return;
    }
    if (site->may_hold_poison) look_for_poison(*site, offset);
    if (!granule) {
        if (site->thread + 1 == mcore_thread.thread) site->threads.add(site->accesses.last);
        else if (site->thread != mcore_thread.thread) site->threads = {};
        site->accesses.add(offset);
        if (kind & WRITES && offset + size > ub_reached) ub_reached = offset + size;
        uint64_t undefined = 0;
        if (site->grant.shadow) memcpy(&undefined, site->grant.shadow + (offset & -8), 8);
        if (undefined >> 8 * (offset & 7) << (64 - 8 * size)) meet_undefined(*site, offset);
    }
    site->latest = order.now;
    if (site->thread != mcore_thread.thread) {
        const int64_t distance = labs(offset - site->first_offset);
        if (site->thread + 1 == mcore_thread.thread) ++site->neighbours, site->distances += distance < LINE ? distance : LINE;
        site->thread = mcore_thread.thread, site->first_offset = offset;
    }
    if (next_entry == entries + ENTRIES) make_room();
    *next_entry++ = {&site->source, offset};
    if (rules.traces) trace(*site, offset);
    if (rules.check) check_races(*site, at);
}

}  // namespace

void runtime::simt::access(uint64_t at, size_t bytes, int kind, bool whole, const Atomic* atomic) {
    if (writing || !bytes) return;
    if (in_child && (whole || !(kind & WRITES))) undo_fills();  // `memcpy` has yet to load.
    if (in_arena(at)) at = uint64_t(mcore::windowed((void*)at));
    const Granule* granule = granule_at(at);
    const int64_t window = granule ? granule->window : ub_window_at(at);
    if (window < 0) {
        if (at >= uint64_t(stack_base) && at < uint64_t(root_frame)) call("thread_writes_local");
        return touch_elsewhere(at, kind & WRITES);
    }
    if (!granule) at = job.ub + int32_t(at);
    const auto frame = __builtin_frame_address(0);
    // The hooks of a struct's copy both come before the copy, and no other thread may come between.
    if (--accesses_left < 0) {
        const bool readable = granule ? at - granule->start + bytes <= granule->bytes && at >= granule->start
                                      : at - job.ub < uint64_t(ub_reached);
        const bool watched = bytes <= 8 && readable && !(kind & role(STORE));
        end_turn(at, watched ? bytes : 0, !after_store || kind & WRITES, frame);
    }
    if (atomic) latest_atomic = *atomic;
    after_store = kind & role(STORE);
    kind |= thread_role;
    if (kind & role(FENCED) && kind & WRITES) order.signalled[mcore_thread.thread] = order.fenced[mcore_thread.thread];
    if (kind & SEES_SIGNALS) thread_role |= role(ACQUIRED);

    const uint64_t key = hash_calls(callers, frame, stack_base);
    if (whole && !(at & (bytes - 1))) return element(key, {at, granule, window}, __builtin_ctzl(bytes), kind);
    if (whole) {
        Site& site = find_site(key * HASH_FACTOR, 0, {at, granule, window}, 0, kind);
        if (!site.misaligned) call("thread_misaligned", Operand(site.number), Operand(at - site.bias), Operand(bytes));
        site.misaligned = true;
    }
    each_element(at, at + bytes, false, [&](uint64_t start, int bits) { element(key, {start, granule, window}, bits, kind); });
}

void runtime::simt::precedes_atomic(const Site& load) {
    const uint64_t bits = latest_atomic.guardable == Atomic::IF_CONSTANT ? latest_atomic.operand : 0;
    const bool steady = load.guard == Site::UNSEEN || (load.guard == Site::GUARDS && load.guarded_bits == bits);
    const auto guard = latest_atomic.guardable && steady ? Site::GUARDS : Site::FEEDS;
    if (guard == load.guard) return;
    for (Site* site = sites; site < sites + site_count; ++site) {
        if (site->calls == load.calls) set_guard(*site, guard, bits);
    }
}

void runtime::simt::begin_accesses() {
    callers = hash_calls(0, __builtin_frame_address(0), root_frame);
    forget_cells(), hold_stretch(), traced.clear();
    ub_reached = 0;
    for (Site* site = sites; site < sites + site_count; ++site) {
        site->listed = site->listed_before = site->unfenced = site->neighbours = site->distances = 0;
        site->thread = -2, site->accesses = site->threads = {};
        // A site whose pointers do not say their buffer may be given another one in this call.
        if (!site->source.in_gm && !site->window) site->grant.start = site->grant.end = 0;
    }
}

void runtime::simt::end_block(bool direct) {
    for (Site* site = sites; site < sites + site_count; ++site) {
        site->unfenced |= site->latest && site->latest >= order.latest_fence;
        site->latest = 0;
    }
    if (direct && ub_reached) {
        memset((void*)job.ub, 0xFF, ub_reached);
        if (ub_shadow) memset(ub_shadow, 1, ub_reached);
        ub_reached = 0;
    }
}

void runtime::simt::end_accesses() {
    for (Site* site = sites; site < sites + site_count; ++site) {
        const int64_t lines = site->neighbours ? WARP * site->distances / site->neighbours / LINE : 0;
        const int64_t roles = site->role | role(RELEASED) * !site->unfenced;
        site->source.number = site->number | (lines * int(mcore::ThreadLimit::ROLES) + roles) << ROLE_SHIFT;
    }
    forget_cells(), forget_uses(), holding = false;
    // Without its last stores, a history would mislead.
    if (rules.traces) call("thread_history", Operand(uint64_t(traced.items)), Operand(traced.size < MOST_TRACED ? traced.size : 0));
}

void runtime::simt::forget_sites() {
    if (site_count) memset(slots, 0, sizeof slots);
    while (site_count) close_source(sites[--site_count].source);
    forget_uses();
    buffer_count = 0, stack_base = nullptr, ub_shadow = nullptr;
}

namespace mcore::simt {

void announce_atomic(const volatile void* address, size_t bytes, const Atomic& atomic) {
    if (!stack_base) fail("unsupported", "the scalar unit's atomic %s is not emulated", atomic.operation);
    if (!memory_of((void*)address)) fail("parameter", "an atomic needs an address in UB or GM");
    access(uint64_t(address), bytes, role(ATOMIC), true, &atomic);
}

int memory_of(const void* address) {
    const auto at = uint64_t(address);
    return granule_at(at) || in_arena(at) ? 2 : in_ub(at);
}

}  // namespace mcore::simt
