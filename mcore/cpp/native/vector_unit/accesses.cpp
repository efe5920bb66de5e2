// A vector function's accesses to UB: their bounds, their order, and the log of their bytes.
#include "unit.h"

namespace mcore::reg {

Sources scalar_loads;

namespace {

constexpr int BLOCKS = int(VectorLimit::UB_BYTES) / BLOCK;
VectorUnit& unit = mcore_vector_unit;

// A bit for each byte that the function has read, or written.
struct Footprint {
    uint32_t bits[BLOCKS];
    int64_t start, end;
};
Footprint footprints[2];
bool touched[int(VectorLimit::BUFFERS)];

// The latest accesses to a block in one direction. `fenced` has the time of each last barrier.
struct LastAccess {
    uint64_t time;
    uint32_t bytes;
    uint16_t site, identity;
};
LastAccess last_accesses[DIRECTIONS][BLOCKS];
uint64_t last_barrier, latest[DIRECTIONS], fenced[DIRECTIONS][DIRECTIONS];

// Time counts the cycles of loads and stores, and goes on from one function to the next.
uint64_t origin;
uint64_t now() { return origin + work.loading + work.storing; }

// Published kernels that are known to work on the chip leave a barrier out at twice this distance.
constexpr uint64_t LONG_DISTANCE = 128;

// Stores that may overtake a load. That matters only if the loaded bytes are ever used.
struct Overtaking { Flaw flaw; Site *store, *load; int64_t block; uint32_t bytes; };
Overtaking overtakings[BLOCKS];
int overtaking_count;
int overtaking_of[BLOCKS];  // An index into `overtakings`, which holds if that entry is of the block.

// The overtakings of one block share an entry, which names the first of them.
void overtake(Flaw flaw, Site& store, LastAccess load, int64_t block, uint32_t bytes) {
    int& index = overtaking_of[block];
    if (index >= overtaking_count || overtakings[index].block != block) {
        overtakings[index = overtaking_count++] = {flaw, &store, &site_numbered(load.site), block, 0};
    }
    overtakings[index].bytes |= bytes;
}

int load_sites;

void add_load(Sources& sources, Site& site) {
    if (site.load < 0) site.load = load_sites++;
    if (site.load < Sources::SITES) sources.sites[site.load / 64] |= 1ul << site.load % 64;
    sources.latest = now();
}

bool waits_for(const Sources& sources, LastAccess load) {
    const int bit = site_numbered(load.site).load;
    return load.time <= sources.latest && bit < Sources::SITES && sources.sites[bit / 64] >> bit % 64 & 1;
}

uint16_t identity_of(const void* reg) { return uint64_t(reg) / alignof(Register); }

template <class Visit>
__attribute__((always_inline)) inline void each_block(int64_t start, int64_t end, Visit visit) {
    uint32_t bytes = ~0u << start % BLOCK;
    int64_t block = start / BLOCK;
    for (; (block + 1) * BLOCK <= end; ++block, bytes = ~0u) visit(block, bytes);
    if (bytes &= (1u << end % BLOCK) - 1; bytes && start < end) visit(block, bytes);
}

int64_t first_of(int64_t block, uint32_t bytes) { return block * BLOCK + __builtin_ctz(bytes); }
int64_t end_of(int64_t block, uint32_t bytes) { return (block + 1) * BLOCK - __builtin_clz(bytes); }

void note(Footprint& footprint, int64_t start, int64_t end) {
    if (start >= end) return;
    each_block(start, end, [&](int64_t block, uint32_t bytes) { footprint.bits[block] |= bytes; });
    footprint.start = lesser(footprint.start, start), footprint.end = greater(footprint.end, end);
}

void remember(Direction direction, const Site& site, int64_t start, int64_t end, uint16_t identity) {
    const uint64_t time = latest[direction] = now();
    each_block(start, end, [&](int64_t block, uint32_t bytes) {
        LastAccess& last = last_accesses[direction][block];
        last = {time, last.time >= last_barrier ? last.bytes | bytes : bytes, uint16_t(site.number), identity};
    });
}

// Visits the accesses in one direction to the same bytes, from a time on.
template <class Visit>
__attribute__((always_inline)) inline void each_since(uint64_t since, int direction, int64_t start,
                                                      int64_t end, Visit visit) {
    if (latest[direction] < since) return;
    each_block(start, end, [&](int64_t block, uint32_t bytes) {
        const LastAccess& last = last_accesses[direction][block];
        if (last.time >= since && last.bytes & bytes) visit(last, block, last.bytes & bytes);
    });
}

void report_any(Flaw flaw, Site& site, Direction earlier, Direction later, int64_t start, int64_t end) {
    each_since(fenced[earlier][later], earlier, start, end, [&](LastAccess last, int64_t block, uint32_t bytes) {
        report(flaw, site, first_of(block, bytes), end_of(block, bytes), &site_numbered(last.site));
    });
}

// A store needs no barrier after an access through the same register, or a load that it waits for.
void order_store(Site& site, int64_t start, int64_t end, const Byte* data, const Stored& from) {
    // A value that was loaded after a barrier from stores to loads is stored after that barrier too.
    const uint64_t before_loads = fenced[VECTOR_STORE][VECTOR_LOAD];
    const uint64_t reloaded = from.sources.latest >= before_loads ? before_loads : 0;
    const auto since = [&](Direction earlier) { return greater(fenced[earlier][VECTOR_STORE], reloaded); };
    const auto matters = [&](LastAccess last, int64_t block, uint32_t bytes) {
        const int64_t first = first_of(block, bytes);
        return last.identity != identity_of(from.identity) &&
               memcmp(ub + first, data + (first - start), end_of(block, bytes) - first);
    };
    each_since(since(VECTOR_STORE), VECTOR_STORE, start, end, [&](LastAccess last, int64_t block, uint32_t bytes) {
        if (!matters(last, block, bytes)) return;
        report(Flaw::STORE_AFTER_STORE, site, first_of(block, bytes), end_of(block, bytes),
               &site_numbered(last.site));
    });
    each_since(since(VECTOR_LOAD), VECTOR_LOAD, start, end, [&](LastAccess last, int64_t block, uint32_t bytes) {
        if (waits_for(from.sources, last) || !matters(last, block, bytes)) return;
        overtake(Flaw::STORE_AFTER_LOAD, site, last, block, bytes);
    });
    each_since(fenced[SCALAR_LOAD][VECTOR_STORE], SCALAR_LOAD, start, end, [&](LastAccess last, int64_t block, uint32_t bytes) {
        if (waits_for(from.sources, last) || !matters(last, block, bytes)) return;
        overtake(Flaw::STORE_AFTER_SCALAR, site, last, block, bytes);
    });
    report_any(Flaw::SCALAR_RACE, site, SCALAR_STORE, VECTOR_STORE, start, end);
}

// Of buffers that overlap there, the one that reaches furthest, and then one that is not freed.
const ExposedBuffer* buffer_at(int64_t at) {
    const ExposedBuffer* found = nullptr;
    for (const ExposedBuffer* each = unit.exposed; each < unit.exposed + unit.measured; ++each) {
        if (each->start <= at && at < each->end && (!found || each->end >= found->end)) found = each;
    }
    return found;
}

// For an access that touches no buffer at all, the one that it has most likely left.
const ExposedBuffer* buffer_left(int64_t start, int64_t end) {
    if (unit.has_bare_pointers || start == end) return nullptr;
    const ExposedBuffer *before = nullptr, *after = nullptr;
    for (const ExposedBuffer* each = unit.exposed; each < unit.exposed + unit.measured; ++each) {
        if (each->start < end && start < each->end) return nullptr;
        if (each->end <= start && (!before || each->end >= before->end)) before = each;
        if (each->start >= end && (!after || each->start < after->start)) after = each;
    }
    return before ? before : after;
}

// A function may itself take a buffer's address. Its sites point into `exposed`, so nothing there
// moves until the next function, which measures these buffers again.
int measured_at_start;

void measure_added_buffers() {
    memset(touched + unit.measured, 0, unit.exposed_count - unit.measured);
    call("measure_added_buffers");
}

// A pointer that was made from a number may have no window at all.
void enter_window(Site& site, uint64_t base) {
    const int64_t window = base && base != 1ul << 32 ? ub_window_at(base) : 0;
    if (window < 0) fail("parameter", "a register is loaded or stored through a pointer that is not into UB");
    if (site.knows_buffer) site.buffer = nullptr;
    site.base = base, site.knows_buffer = false;
    if (unit.measured < unit.exposed_count) measure_added_buffers();
    for (int i = 0; window && i < unit.measured; ++i) {
        if (unit.exposed[i].window == window) site.buffer = unit.exposed + i, site.knows_buffer = touched[i] = true;
    }
}

// For a pointer that does not say which buffer it is from. A site stays with its first buffer if it
// walks on at a steady stride, or if it comes to no other buffer.
void guess_buffer(Site& site, int64_t at, int bytes) {
    const bool walks = site.uses && (at == site.next || (site.uses > 1 && at - site.last == site.stride));
    if (site.buffer && (walks || (site.buffer->start <= at && at < site.buffer->end))) return;
    const ExposedBuffer* found = buffer_at(at);
    if (found) touched[found - unit.exposed] = true;
    if (found || unit.measured == int(VectorLimit::BUFFERS)) site.buffer = found;
    else if (!site.buffer && site.base == uint64_t(ub)) site.buffer = buffer_left(at, at + bytes);
}

// Writes the runs of bytes in a range as a region, and takes them out of the footprint.
int32_t* write_region(int32_t* word, Footprint& footprint, int64_t owner, int64_t start, int64_t end) {
    int32_t* const head = word;
    int32_t* row = nullptr;
    int64_t run = -1, run_end = -1;
    const auto close = [&](int64_t next) {
        const int32_t length = run_end - run, stride = next < 0 ? (row ? row[1] : length) : next - run;
        if (row && row[0] == length && row[1] == stride) return void(++row[2]);
        if (!row) *word++ = owner, *word++ = &footprint - footprints, *word++ = run, ++word;
        row = word, *word++ = length, *word++ = greater(stride, length), *word++ = 1;
    };
    start = greater(start, footprint.start), end = lesser(end, footprint.end);
    if (start >= end) return word;
    each_block(start, end, [&](int64_t block, uint32_t bytes) {
        uint64_t bits = footprint.bits[block] & bytes;
        footprint.bits[block] &= ~bytes;
        if (bits == ~0u && block * BLOCK == run_end) return void(run_end += BLOCK);  // The run goes on.
        while (bits) {
            const int first = __builtin_ctzl(bits), length = __builtin_ctzl(~(bits >> first));
            const int64_t at = block * BLOCK + first;
            if (at != run_end) run >= 0 ? close(at) : void(), run = at;
            run_end = at + length, bits &= ~0ul << (first + length);
        }
    });
    if (run >= 0) close(-1), head[3] = word - head - 4;
    return word;
}

}  // namespace

void open_accesses() {
    for (Footprint& each : footprints) {
        // A function that ended with a fault has left its bits.
        if (each.start < each.end) memset(each.bits, 0, sizeof each.bits);
        each.start = INT64_MAX, each.end = 0;
    }
    origin = now() + 1, work = {}, last_barrier = now(), overtaking_count = load_sites = 0, scalar_loads = {};
    for (auto& row : fenced) for (uint64_t& each : row) each = last_barrier;
    memset(touched, 0, measured_at_start = unit.measured);
}

int32_t* close_accesses(int32_t* word) {
    for (int i = 0; i < overtaking_count; ++i) {
        const auto [flaw, store, load, block, bytes] = overtakings[i];
        if (const uint32_t used = footprints[0].bits[block] & bytes) {
            report(flaw, *store, first_of(block, used), end_of(block, used), load);
        }
    }
    for (Footprint& footprint : footprints) {
        for (int i = 0; i < unit.measured; ++i) {
            const ExposedBuffer& buffer = unit.exposed[i];
            if (touched[i]) word = write_region(word, footprint, buffer.number, buffer.start, buffer.end);
        }
        word = write_region(word, footprint, -1, 0, unit.ub_bytes);
        footprint.end = 0;
    }
    unit.measured = measured_at_start;
    return word;
}

int64_t locate(Site& site, const void* pointer, int bytes, int alignment) {
    const int64_t at = int32_t(uint64_t(pointer));
    if (const uint64_t base = uint64_t(pointer) - at; base != site.base) enter_window(site, base);
    if (!site.knows_buffer) guess_buffer(site, at, bytes);
    ++site.uses, site.stride = at - site.last, site.last = at, site.next = at + bytes;
    if (at & (alignment - 1)) report(Flaw::MISALIGNED, site, at, at + alignment);
    return at;
}

void note_read(int64_t start, int64_t end) { note(footprints[0], start, end); }

int read_ub(Site& site, int64_t at, int bytes, Temporary& into, int offset, const void* identity) {
    const int64_t low = site.buffer ? site.buffer->start : 0;
    const int64_t high = site.buffer ? site.buffer->end : unit.ub_bytes;
    const int in_ub = at < 0 ? 0 : greater<int64_t>(lesser<int64_t>(bytes, unit.ub_bytes - at), 0);
    const int inside = at < low ? 0 : greater<int64_t>(lesser<int64_t>(in_ub, high - at), 0);
    if (in_ub == WIDTH) memcpy(into.bytes, ub + at, WIDTH);
    else memcpy(into.bytes + offset, ub + at, in_ub), memset(into.bytes + offset + in_ub, 0xFF, bytes - in_ub);
    add_load(into.sources, site);
    if (traces) trace_load(into, offset, at, bytes);
    if (!unit.shadow) return inside;

    const auto labels = [&] { return into.labels() + offset; };
    if (memchr(unit.shadow + at, 1, inside)) {
        Byte* const lanes = labels();
        const Byte first = label_in_ub(at);
        for (int i = 0; i < inside; ++i) lanes[i] = -unit.shadow[at + i] & first;
        for (int i = 0; unit.origins && i < inside; ++i) {
            if (lanes[i] && unit.origins[at + i] != unit.origins[at]) lanes[i] = label_in_ub(at + i);
        }
    }
    if (inside < bytes) {
        memset(labels() + inside, label_for(Flaw::LOAD_OUTSIDE, site, at, at + bytes), bytes - inside);
    }
    if (!inside) return 0;
    for (Direction earlier : {VECTOR_STORE, SCALAR_STORE}) {
        each_since(fenced[earlier][VECTOR_LOAD], earlier, at, at + inside, [&](LastAccess last, int64_t block, uint32_t stale) {
            const Flaw flaw = now() - last.time < LONG_DISTANCE ? Flaw::LOAD_AFTER_STORE : Flaw::LOAD_LONG_AFTER_STORE;
            const Byte label = label_for(flaw, site, first_of(block, stale), end_of(block, stale), &site_numbered(last.site));
            for (Byte* lanes = labels(); stale; stale &= stale - 1) {
                Byte& lane = lanes[first_of(block, stale) - at];
                lane = greater(lane, label);
            }
        });
    }
    remember(VECTOR_LOAD, site, at, at + inside, identity_of(identity));
    return inside;
}

void write_ub(Site& site, int64_t at, int bytes, const Byte* data, const Byte* labels, const Stored& from) {
    const int64_t low = site.buffer ? site.buffer->start : 0;
    const int64_t high = site.buffer ? site.buffer->end : unit.ub_bytes;
    if (bytes <= 0) return;
    if (at < 0 || at + bytes > unit.ub_bytes) {
        report(Flaw::OUTSIDE_UB, site, at, at + bytes);
        if (at < 0 || at >= unit.ub_bytes) return;
        bytes = unit.ub_bytes - at;  // The lanes that lie in UB still arrive.
    }
    if (unit.shadow) {
        if (at < low || at + bytes > high) report_overrun(site, at, at + bytes);
        order_store(site, at, at + bytes, data, from);
        remember(VECTOR_STORE, site, at, at + bytes, identity_of(from.identity));
        if (labels) store_labels(site, labels, at, bytes);
        else memset(unit.shadow + at, 0, bytes);
    }
    memmove(ub + at, data, bytes);
    note(footprints[1], at, at + bytes);
}

// The kernel makes the access itself afterwards.
void scalar_access(uint64_t address, size_t bytes, bool writes) {
    const int64_t at = int32_t(address), end = at + bytes;
    if (at < 0 || end > unit.ub_bytes) {
        fail("out-of-bounds", "a pointer reaches byte %ld of UB, which has %ld", at, unit.ub_bytes);
    }
    Site& site = current_site();
    locate(site, (const void*)address, bytes, 1);
    note(footprints[writes], at, end), ++(writes ? work.storing : work.loading);
    if (traces) trace_scalar_access(at, bytes, writes);
    if (!writes && !unit.computes) call("refuse_data");
    if (!unit.shadow) return;
    const Direction direction = writes ? SCALAR_STORE : SCALAR_LOAD;
    report_any(Flaw::SCALAR_RACE, site, VECTOR_STORE, direction, at, end);
    const bool outside = site.buffer && (at < site.buffer->start || end > site.buffer->end);
    remember(direction, site, at, end, 0);
    if (!writes) {
        add_load(scalar_loads, site);
        if (outside) return report(Flaw::SCALAR_OUTSIDE, site, at, end);
        const auto undefined = (const Byte*)memchr(unit.shadow + at, 1, bytes);
        if (undefined) report_use(Flaw::SCALAR_UNWRITTEN, site, label_in_ub(undefined - unit.shadow));
        return;
    }
    each_since(fenced[VECTOR_LOAD][SCALAR_STORE], VECTOR_LOAD, at, end, [&](LastAccess load, int64_t block, uint32_t both) {
        overtake(Flaw::SCALAR_AFTER_LOAD, site, load, block, both);
    });
    if (outside) report_overrun(site, at, end);
    memset(unit.shadow + at, 0, bytes);
}

// The numbers are those of `MemType`, whose last two stand for both directions of a unit.
void barrier(int from, int to) {
    const auto among = [](int direction, int type) { return direction == type || direction / 2 + 4 == type; };
    ++origin, ++work.barriers, last_barrier = now();
    for (int earlier = 0; earlier < DIRECTIONS; ++earlier) {
        for (int later = 0; later < DIRECTIONS; ++later) {
            if (among(earlier, from) && among(later, to)) fenced[earlier][later] = last_barrier;
        }
    }
}

}  // namespace mcore::reg
