// A vector function from its start to its end: its sites, its labels, and what it tells Python.
#include "unit.h"

namespace mcore::reg {

Work work;
Byte* ub;

namespace {

constexpr int SITES = 2048, SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS;
constexpr int AIC = 0;

int depth;
void* const* root;  // The frame of the function that has the scope.
CallSite opening;
uint64_t generation;

Site sites[SITES];
int site_count;
struct { uint64_t generation; Site* site; } slots[SLOTS];

struct Taint {
    Flaw flaw;
    Site* site;
    const Site* earlier;
    const ExposedBuffer* buffer;
    int64_t start, end;
    int origin;  // What Python calls it in UB, or -1 until it has been stored.
};
Taint taints[256];
int next_label[2];  // Of those that can wait, and of the urgent ones.
bool undefines;

int unflushed[SITES], unflushed_count;

// A region for each buffer and direction, and at worst a row for every other byte of UB.
int32_t record[4 + 8 * int(VectorLimit::BUFFERS) + 3 * int(VectorLimit::UB_BYTES) + 16];

void trace(CallSite& site, void* const* frame) {
    site.depth = 0;
    for (auto link = frame; link < mcore_vector_unit.root_frame; link = (void* const*)link[0]) {
        site.calls[site.depth++] = uint64_t(link[1]);
        if (link[0] <= link || site.depth == std::extent_v<ReturnAddresses>) break;
    }
}

int send(const Taint& found) {
    return call<int>("vector_flaw", int64_t(found.flaw), Operand(uint64_t(found.site)),
                     Operand(uint64_t(found.earlier)), Operand(found.start), Operand(found.end),
                     Operand(found.buffer ? found.buffer->number : -1));
}

}  // namespace

bool begin(const void* frame) {
    if (!on_core()) fail("parameter", "a vector function is called outside a kernel");
    if (mcore_core_type == AIC) return false;
    VectorUnit& unit = mcore_vector_unit;
    if (unit.scalar_access) return ++depth;
    ub = (Byte*)ub_address(0);
    if (unit.measured < unit.exposed_count || !unit.ub_bytes) call("measure_buffers");
    depth = 1, root = (void* const*)frame, ++generation;
    trace(opening, (void* const*)__builtin_frame_address(0));
    undefines = false;
    memset(unflushed, 0, site_count * sizeof *unflushed), site_count = unflushed_count = 0;
    next_label[0] = BLANK + 1, next_label[1] = URGENT;
    taints[BLANK] = {Flaw::BLANK, nullptr, nullptr, nullptr, 0, 0, -1};
    open_accesses();
    unit.scalar_access = scalar_access;
    return true;
}

void end() {
    if (--depth) return;
    mcore_vector_unit.scalar_access = nullptr;
    for (int i = 0; unflushed_count && i < site_count; ++i) {
        if (unflushed[i]) report(Flaw::UNFLUSHED, sites[i], sites[i].last, sites[i].next);
    }
    int32_t* word = record;
    for (int64_t cycles : {work.computing, work.loading, work.storing, work.barriers}) {
        *word++ = lesser<int64_t>(cycles, INT32_MAX);
    }
    word = close_accesses(word);
    call("vector_function", Operand(uint64_t(&opening)), Operand(uint64_t(record)),
         Operand(4 * (word - record)), undefines);
}

Site& current_site() {
    constexpr uint64_t ODD = 0x9E3779B97F4A7C15;
    if (!mcore_vector_unit.scalar_access) {
        fail("parameter", "a register is loaded or stored outside a vector function");
    }
    const auto frame = (void* const*)__builtin_frame_address(0);
    uint64_t key = 0;
    for (auto link = frame; link < root; link = (void* const*)link[0]) {
        key = ((key << 32 | key >> 32) + uint64_t(link[1])) * ODD;
    }
    size_t slot = key >> (64 - SLOT_BITS);
    for (; slots[slot].generation == generation; slot = (slot + 1) % SLOTS) {
        if (slots[slot].site->key == key) return *slots[slot].site;
    }
    if (site_count == SITES) {
        fail("unsupported", "a vector function has more than %d loads and stores in its code", SITES);
    }
    Site& site = sites[site_count];
    site.key = key, site.number = site_count, site.uses = site.last = 0, site.buffer = nullptr;
    memset(site.labels, 0, sizeof site.labels);
    trace(site.where, frame);
    slots[slot] = {generation, &site}, ++site_count;
    return site;
}

Site& site_numbered(int number) { return sites[number]; }

void report(Flaw flaw, Site& site, int64_t start, int64_t end, const Site* earlier) {
    Byte& sent = site.labels[int(flaw)];
    if (!sent) sent = true, send({flaw, &site, earlier, site.buffer, start, end});
}

// Should the numbers run out, the last one serves the latest label.
Byte label_for(Flaw flaw, Site& site, int64_t start, int64_t end, const Site* earlier) {
    Byte& number = site.labels[int(flaw)];
    if (!number) {
        const bool urgent = earlier || flaw == Flaw::UNPRIMED;
        number = lesser(next_label[urgent]++, urgent ? 255 : URGENT - 1);
        taints[number] = {flaw, &site, earlier, site.buffer, start, end, -1};
    }
    return number;
}

void store_labels(Site& store, const Byte* numbers, int64_t at, int bytes) {
    VectorUnit& unit = mcore_vector_unit;
    for (int i = 0; i < bytes; ++i) {
        Taint& found = taints[numbers[i]];
        if (numbers[i] && found.origin < 0) {
            found.site = found.site ? found.site : &store;
            found.origin = send(found);
        }
        if ((unit.shadow[at + i] = numbers[i] && numbers[i] < URGENT)) {
            if (unit.origins) unit.origins[at + i] = found.origin;
            undefines = true;
        }
    }
}

void count_unflushed(Site& site, int change) { unflushed[site.number] += change, unflushed_count += change; }

}  // namespace mcore::reg
