// Races between the threads that one core runs. check/races.py finds those between cores.
//
// Each element has *cells* that remember its last store, and loads and atomics by two threads. One
// of any two is not the present thread, so that is enough to show a race wherever there is one.
#include <string.h>

#include "simt/threads.h"

using namespace runtime;
using namespace runtime::simt;
using mcore::call, mcore::Operand;

namespace {

// A cell holds the time, the thread and the site of an access, or 0.
using Cell = uint64_t;
constexpr int THREAD_SHIFT = 16, TIME_SHIFT = 32;
uint32_t time_of(Cell cell) { return cell >> TIME_SHIFT; }
int thread_of(Cell cell) { return uint32_t(cell) >> THREAD_SHIFT; }
Site& site_of(Cell cell) { return sites[uint16_t(cell)]; }

// The cells of 128 bytes. Each table is made when it is first needed, and 0 until then.
enum Table { STORES, LOADS, OTHER_LOADS, ATOMICS, OTHER_ATOMICS, TABLES };
constexpr int LINE_BITS = 7, LINE = 1 << LINE_BITS;
struct Line {
    uint64_t number;
    uint32_t tables[TABLES];  // Where each starts in `cells`.
    int bits;                 // A cell covers the smallest element that has been seen in the line.
};

// Most buffers are inputs or outputs, which need no cells. So accesses are only listed until their
// buffer could have a race, as runs in which both the address and the cell go up evenly. Equal runs by
// successive threads become the rows of one entry.
struct Axis { int64_t stride; int32_t step, count; };  // `stride` is of the address, and `step` of the cell.
struct Run { uint64_t address; Cell cell; Axis along, rows; };
constexpr size_t MOST_LISTED = 1 << 18;

// A store that races is harmless if it changes nothing, which is known once it has been made.
struct RacingStore { Cell first, second; uint64_t address, old; };

Line* lines;
size_t line_slots, line_count;
Vector<Cell> cells;
Vector<Run> listed;
Vector<RacingStore> racing_stores;
Vector<uint32_t> reported;

Line& slot_of(uint64_t number) {
    size_t slot = (number >> 3) * HASH_FACTOR >> 32 << 3 | (number & 7);
    while (slot &= line_slots - 1, lines[slot].number && lines[slot].number != number) slot += 9;
    return lines[slot];
}

__attribute__((noinline)) Line& new_line(uint64_t number, int bits) {
    if (2 * ++line_count > line_slots) {
        Line *old = lines, *end = lines + line_slots;
        if (!(lines = (Line*)calloc(line_slots *= 4, sizeof(Line)))) abort();
        for (Line* line = old; line < end; ++line) {
            if (line->number) slot_of(line->number) = *line;
        }
        free(old);
    }
    return slot_of(number) = {number, {}, bits};
}

__attribute__((noinline)) uint32_t new_table(int bits) {
    Cell* table = cells.add(LINE >> bits);
    memset(table, 0, sizeof(Cell) * LINE >> bits);
    return table - cells.items;
}

__attribute__((noinline)) void refine(Line& line, int bits) {
    for (uint32_t& table : line.tables) {
        if (!table) continue;
        const uint32_t finer = new_table(bits);
        for (int at = 0; at < LINE >> bits; ++at) cells.items[finer + at] = cells.items[table + (at >> (line.bits - bits))];
        table = finer;
    }
    line.bits = bits;
}

int64_t block_of(Cell cell) {
    size_t index = order.block_starts.size - 1;
    while (order.block_starts.items[index] > time_of(cell)) --index;
    return order.first_block + index * order.block_stride;
}

void report(Cell first, Cell second, uint64_t address, bool equal) {
    const uint32_t key = uint16_t(first) << 14 | uint16_t(second) << 2 | (time_of(first) < order.block_start) << 1 | equal;
    for (uint32_t each : reported) {
        if (each == key) return;
    }
    *reported.add() = key;
    call("threads_race", Operand(uint16_t(first)), Operand(thread_of(first)), Operand(block_of(first)),
         Operand(uint16_t(second)), Operand(address - site_of(second).bias), equal);
}

// Whether the earlier access needs no remembering beside the later one.
bool superseded(Cell earlier, Cell later, bool in_gm) {
    if (time_of(earlier) < order.block_start) return !earlier || !in_gm;
    return thread_of(earlier) == thread_of(later) || time_of(earlier) < order.latest_barrier;
}

__attribute__((noinline)) void examine(Cell earlier, Cell later, uint64_t address) {
    const Site &first = site_of(earlier), &second = site_of(later);
    const uint32_t time = time_of(earlier);
    const int other = thread_of(earlier), own = thread_of(later);
    const bool same_block = time >= order.block_start;
    if (same_block && other / WARP == own / WARP && time < order.met[own] && time < order.met[other]) return;
    const bool released = same_block ? time < order.signalled[other] : !first.unfenced;
    const int roles = int(mcore::ThreadLimit::ROLES);
    if (rules.excused[(first.role | role(RELEASED) * released) * roles + second.role]) return;
    if (!(second.role & role(STORE))) return report(earlier, later, address, false);
    RacingStore& store = *racing_stores.add() = {earlier, later, address, 0};
    memcpy(&store.old, (void*)address, 1 << second.source.bits);
}

// Keep an access in its cells. One that was listed has nothing to be compared with.
template <bool LISTED>
__attribute__((always_inline)) inline void remember(const Site& site, uint64_t address, Cell cell) {
    const int bits = site.source.bits;
    const bool in_gm = site.source.in_gm;
    Line* line = &slot_of(address >> LINE_BITS);
    if (!line->number) line = &new_line(address >> LINE_BITS, bits);
    if (bits < line->bits) refine(*line, bits);
    const Table own = site.role & role(STORE) ? STORES : site.role & role(ATOMIC) ? ATOMICS : LOADS;
    uint32_t* tables = line->tables;
    if (!tables[own]) tables[own] = new_table(line->bits);

    const int first = address % LINE >> line->bits, end = first + (1 << (bits - line->bits));
    for (int at = first; at < end; ++at) {
        const auto compare = [&](Table table) {
            const Cell earlier = cells.items[tables[table] + at];
            if (!superseded(earlier, cell, in_gm)) examine(earlier, cell, address);
        };
        const auto compare_both = [&](Table table) {
            if (!tables[table]) return;
            compare(table);
            if (tables[table + 1]) compare(Table(table + 1));
        };
        for (int table = LOADS; own == ATOMICS && table <= OTHER_LOADS && tables[table]; ++table) {
            const Cell load = cells.items[tables[table] + at];
            if (time_of(load) >= order.latest_barrier && thread_of(load) == thread_of(cell)) precedes_atomic(site_of(load));
        }
        if (!LISTED) {
            if (tables[STORES]) compare(STORES);
            if (own != LOADS) compare_both(LOADS);
            if (own != ATOMICS) compare_both(ATOMICS);
        }
        int table = own;
        if (own != STORES) {
            const Cell kept = cells.items[tables[own] + at];
            // The list is not in order of time.
            if (LISTED && time_of(kept) > time_of(cell) && superseded(cell, kept, in_gm)) continue;
            if (!superseded(kept, cell, in_gm) && !tables[++table]) tables[table] = new_table(line->bits);
        }
        cells.items[tables[table] + at] = cell;
    }
}

// Move the listed accesses of one buffer, or of all, to their cells.
__attribute__((noinline)) void follow(const Buffer* buffer) {
    for (Run& run : listed) {
        Site& site = site_of(run.cell);
        if (buffer && site.buffer != buffer) continue;
        for (int64_t row = 0; row < run.rows.count; ++row) {
            for (int64_t at = 0; at < run.along.count; ++at) {
                remember<true>(site, run.address + row * run.rows.stride + at * run.along.stride,
                               run.cell + row * run.rows.step + at * run.along.step);
            }
        }
        site.buffer->use = Buffer::FOLLOWED, run.rows.count = 0;
    }
}

bool stays_harmless(const Site& site, uint64_t address) {
    Buffer& buffer = *site.buffer;
    const auto use = site.role & role(STORE) ? Buffer::STORED : Buffer::LOADED;
    if (site.role & role(ATOMIC) || (buffer.use != use && buffer.use != Buffer::UNUSED)) return false;
    if ((buffer.use = use) == Buffer::LOADED) return true;
    if (!buffer.stored && !(buffer.stored = (uint8_t*)calloc(buffer.bytes / 8 + 1, 1))) return false;
    uint8_t& bits = buffer.stored[(address - buffer.start) / 8];
    const int own = ((1 << (1 << site.source.bits)) - 1) << address % 8;
    return !(bits & own) && (bits |= own);
}

// Lengthens one axis of a run, if this access comes next on it.
__attribute__((always_inline)) inline bool extend(const Run& run, Axis& axis, uint64_t address, Cell cell) {
    if (axis.count == 1 && time_of(cell) == time_of(run.cell)) axis.stride = address - run.address, axis.step = cell - run.cell;
    const int64_t count = axis.count;
    const bool comes_next = address == run.address + count * axis.stride && cell == run.cell + count * axis.step;
    return comes_next && count < 1 << 30 && ++axis.count;
}

void list(Site& site, uint64_t address, Cell cell) {
    const Run fresh{address, cell, {0, 0, 1}, {0, 0, 1}};
    if (site.listed) {
        Run& run = listed.items[site.listed - 1];
        if (extend(run, run.along, address, cell)) return;
        Run* const before = site.listed_before ? &listed.items[site.listed_before - 1] : nullptr;
        if (before && !memcmp(&before->along, &run.along, sizeof(Axis)) && extend(*before, before->rows, run.address, run.cell)) {
            run = fresh;
            return;
        }
    }
    *listed.add() = fresh;
    site.listed_before = site.listed, site.listed = listed.size;
    if (listed.size == MOST_LISTED) follow(nullptr), listed.size = 0;
}

}  // namespace

void runtime::simt::check_races(Site& site, uint64_t address) {
    const Cell cell = Cell(order.now) << TIME_SHIFT | mcore_thread.thread << THREAD_SHIFT | site.number;
    if (site.buffer->use != Buffer::FOLLOWED) {
        if (stays_harmless(site, address)) return list(site, address, cell);
        follow(site.buffer), site.buffer->use = Buffer::FOLLOWED;
    }
    remember<false>(site, address, cell);
}

void runtime::simt::report_racing_stores() {
    for (const auto& [first, second, address, old] : racing_stores) {
        report(first, second, address, !memcmp(&old, (void*)address, 1 << site_of(second).source.bits));
    }
    racing_stores.size = 0;
}

void runtime::simt::forget_cells() {
    if (line_slots > 4096 || !lines) free(lines), lines = (Line*)calloc(line_slots = 1024, sizeof(Line));
    else if (line_count) memset(lines, 0, line_slots * sizeof(Line));
    cells.clear(), cells.add(), listed.clear(), racing_stores.clear();
    line_count = reported.size = 0;
}
