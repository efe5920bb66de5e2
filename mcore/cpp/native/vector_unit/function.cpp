// A vector function from its start to its end: its sites, its taints, and what it tells Python.
#include "../runtime.h"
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
    int origin;  // Its number in check/origins.py, or -1 until it has been stored.
};
Taint taints[256];
int labels_used[4];         // For each combination of `AT_ONCE` and `OF_AN_ERROR`.
Byte label_of_origin[256];  // For bytes that were undefined in UB.
bool asked_for_origins;
bool undefines;  // Whether the function has stored undefined bytes.

// A function runs on a scalar unit of its own, with copies of the variables that it names. So the old
// values of those that it changes are put back at its end.
struct Changed { void* variable; size_t bytes; uint64_t old; };
constexpr int MOST_CHANGED = 1024;
Changed changed[MOST_CHANGED];
int changed_count;
const void* root_stack;  // Variables on the stack below this are those of the function's callees.

void keep_old_value(void* variable, size_t bytes) {
    if (!mcore_vector_unit.scalar_access || (variable > __builtin_frame_address(0) && variable < root_stack)) return;
    for (int i = changed_count; i--;) if (changed[i].variable == variable) return;
    if (changed_count == MOST_CHANGED) fail("unsupported", "a vector function updates over %d pointers and counts", MOST_CHANGED);
    Changed& entry = changed[changed_count++] = {variable, bytes};
    memcpy(&entry.old, variable, bytes);
}

int unflushed[SITES], unflushed_count;

// A region for each buffer and direction, and at worst a row for every other byte of UB.
int32_t record[4 + 8 * int(VectorLimit::BUFFERS) + 3 * int(VectorLimit::UB_BYTES) + 16];

int send(const Taint& found) {
    return call<int>("vector_flaw", int64_t(found.flaw), Operand(uint64_t(found.site)),
                     Operand(uint64_t(found.earlier)), Operand(found.start), Operand(found.end),
                     Operand(found.buffer ? found.buffer->number : -1));
}

// Should the labels of a kind run out, its last one serves the latest taint.
Byte new_label(Byte kind, const Taint& taint) {
    const Byte label = kind + lesser(++labels_used[kind / AT_ONCE], AT_ONCE - 1);
    return taints[label] = taint, label;
}

int origin_of(Byte label, Site& user) {
    Taint& taint = taints[label];
    if (taint.origin < 0) taint.site = taint.site ? taint.site : &user, taint.origin = send(taint);
    return taint.origin;
}

}  // namespace

void find_callers(CallSite& site, void* const* frame) {
    site.depth = 0;
    for (auto link = frame; link < mcore_vector_unit.root_frame; link = (void* const*)link[0]) {
        site.calls[site.depth++] = uint64_t(link[1]);
        if (link[0] <= link || site.depth == std::extent_v<ReturnAddresses>) break;
    }
}

uint64_t hash_of_calls(uint64_t seed) { return runtime::hash_calls(seed, __builtin_frame_address(0), root); }

void measure_buffers() {
    const VectorUnit& unit = mcore_vector_unit;
    if (unit.measured < unit.exposed_count || !unit.ub_bytes) call("measure_buffers");
}

bool begin(const void* frame, const void* stack) {
    if (!on_core()) fail("parameter", "a vector function is called outside a kernel");
    if (mcore_core_type == AIC) return false;
    VectorUnit& unit = mcore_vector_unit;
    if (unit.scalar_access) return ++depth;
    ub = (Byte*)ub_address(0), measure_buffers();
    depth = 1, root = (void* const*)frame, root_stack = stack, changed_count = 0, ++generation;
    find_callers(opening, (void* const*)__builtin_frame_address(0));
    undefines = false;
    memset(unflushed, 0, site_count * sizeof *unflushed), site_count = unflushed_count = 0;
    memset(labels_used, 0, sizeof labels_used), labels_used[0] = BLANK;
    memset(label_of_origin, 0, sizeof label_of_origin), asked_for_origins = false;
    taints[BLANK] = {Flaw::BLANK, nullptr, nullptr, nullptr, 0, 0, -1};
    open_accesses();
    if ((traces = unit.tracing)) open_history();
    unit.scalar_access = scalar_access;
    return true;
}

void end() {
    if (--depth) return;
    mcore_vector_unit.scalar_access = nullptr;
    for (int i = changed_count; i--;) memcpy(changed[i].variable, &changed[i].old, changed[i].bytes);
    for (int i = 0; unflushed_count && i < site_count; ++i) {
        if (unflushed[i]) report(Flaw::UNFLUSHED, sites[i], sites[i].last, sites[i].next);
    }
    int32_t* word = record;
    for (int64_t cycles : {work.computing, work.loading, work.storing, work.barriers}) {
        *word++ = lesser<int64_t>(cycles, INT32_MAX);
    }
    word = close_accesses(word);
    if (traces) close_history();
    call("vector_function", Operand(uint64_t(&opening)), Operand(uint64_t(record)),
         Operand(4 * (word - record)), undefines);
}

void advance(void* pointer_variable, int64_t bytes) {
    keep_old_value(pointer_variable, sizeof(Byte*));
    *(Byte**)pointer_variable += bytes;
}

uint32_t take(uint32_t& remaining, uint32_t lanes) {
    const uint32_t count = remaining;
    keep_old_value(&remaining, sizeof remaining);
    return remaining -= lesser(count, lanes), count;
}

Site& current_site() {
    if (!mcore_vector_unit.scalar_access) {
        fail("parameter", "a register is loaded or stored outside a vector function");
    }
    const auto frame = (void* const*)__builtin_frame_address(0);
    const uint64_t key = runtime::hash_calls(0, frame, root);
    size_t slot = key >> (64 - SLOT_BITS);
    for (; slots[slot].generation == generation; slot = (slot + 1) % SLOTS) {
        if (slots[slot].site->key == key) return *slots[slot].site;
    }
    if (site_count == SITES) {
        fail("unsupported", "a vector function has more than %d loads and stores in its code", SITES);
    }
    Site& site = sites[site_count];
    site.key = key, site.number = site_count, site.load = -1, site.uses = site.last = 0, site.buffer = nullptr;
    site.base = 0, site.knows_buffer = false;
    memset(site.labels, 0, sizeof site.labels);
    find_callers(site.where, frame);
    slots[slot] = {generation, &site}, ++site_count;
    return site;
}

Site& site_numbered(int number) { return sites[number]; }

void report(Flaw flaw, Site& site, int64_t start, int64_t end, const Site* earlier) {
    Byte& sent = site.labels[int(flaw)];
    if (!sent) sent = true, send({flaw, &site, earlier, site.buffer, start, end});
}

void report_use(Flaw flaw, Site& site, Byte label) {
    const int origin = origin_of(label, site);
    Byte& sent = site.labels[int(flaw)];
    if (!is_undefined(label) || sent >= label) return;
    sent = label, call("vector_uses_undefined", int64_t(flaw), Operand(uint64_t(&site)), Operand(origin));
}

void report_overrun(Site& site, int64_t start, int64_t end) {
    call("vector_overrun", Operand(uint64_t(&site)), Operand(start), Operand(end), Operand(site.buffer->number));
}

Byte label_for(Flaw flaw, Site& site, int64_t start, int64_t end, const Site* earlier) {
    Byte& label = site.labels[int(flaw)];
    if (label) return label;
    const Byte kind = flaw == Flaw::LOAD_OUTSIDE ? OF_AN_ERROR : flaw == Flaw::LOAD_LONG_AFTER_STORE ? AT_ONCE : AT_ONCE | OF_AN_ERROR;
    return label = new_label(kind, {flaw, &site, earlier, site.buffer, start, end, -1});
}

Byte label_in_ub(int64_t at) {
    VectorUnit& unit = mcore_vector_unit;
    if (!unit.origins && !asked_for_origins) asked_for_origins = true, call("find_origins");
    const int origin = unit.origins ? unit.origins[at] : 0;
    Byte& label = label_of_origin[origin];
    return label ? label : label = new_label(origin >= int(VectorLimit::FIRST_ERROR) ? OF_AN_ERROR : 0, {.origin = origin});
}

void store_labels(Site& store, const Byte* labels, int64_t at, int bytes) {
    VectorUnit& unit = mcore_vector_unit;
    for (int i = 0; i < bytes; ++i) {
        const int origin = labels[i] ? origin_of(labels[i], store) : 0;
        if ((unit.shadow[at + i] = is_undefined(labels[i]))) {
            if (unit.origins) unit.origins[at + i] = origin;
            undefines = true;
        }
    }
}

void count_unflushed(Site& site, int change) { unflushed[site.number] += change, unflushed_count += change; }

}  // namespace mcore::reg
