// Folding: a bit is set for each element that a site touches, and the bits are read back as runs.
#include "scalar_loops/access_log.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

using namespace runtime;
using mcore::Limit, mcore::Progression, mcore::LogRecord;

extern "C" {
mcore::AccessLog mcore_log;
mcore::LogRecords mcore_log_records;
}

uint64_t runtime::stretch = 1;
Entry runtime::entries[ENTRIES], *runtime::next_entry = entries;
bool runtime::folding, runtime::holding;

namespace {

constexpr int FEW_ACCESSES = 16;  // They are not worth folding.
constexpr int FEW_ROWS = 4;       // With more, a short record of GM is seldom seen again.
constexpr int64_t SIGN_OF_LIFE = 1 << 22;  // Python hears of the core once in this many accesses.

// A *leaf* is the bitmap of one site over one span of elements. Leaves come from a pool, so a
// stretch takes a few megabytes however large its tensors are. Leaf 0 is never used.
constexpr int LEAF_BITS = 12, LEAF_WORDS = 1 << LEAF_BITS >> 6, LEAVES = 1 << 14;
struct Leaf { Source* source; int64_t span; int number; };
uint64_t bitmaps[LEAVES][LEAF_WORDS];
Leaf leaves[LEAVES];
int leaf_count;

int64_t stamps[ENTRIES], source_count, idle_accesses;
size_t rows, rows_room, old_room;

int64_t now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

template <class T>
void reserve(T*& items, size_t& room, size_t needed) {
    if (needed <= room) return;
    room = 2 * needed;
    if (!(items = (T*)realloc(items, room * sizeof(T)))) abort();
}

// Set the bits of the entries. Returns whether any was not set yet.
bool paint() {
    uint64_t fresh = 0;
    for (const Entry* entry = entries; entry < next_entry; ++entry) {
        Source& source = *entry->source;
        const uint64_t element = uint64_t(entry->offset - source.start) >> source.bits;
        uint16_t& number = source.leaves[element >> LEAF_BITS];
        if (!number) {
            if (!source.accesses) source.rank = source_count++;
            number = leaf_count + 1;
            leaves[leaf_count++] = {&source, int64_t(element >> LEAF_BITS), number};
        }
        uint64_t& word = bitmaps[number][element / 64 % LEAF_WORDS];
        const uint64_t bit = 1ul << element % 64;
        fresh |= bit & ~word, word |= bit, ++source.accesses;
    }
    return fresh;
}

// Makes a record's progressions from its runs, which come in order and may touch.
class Runs {
    LogRecord& record;
    int64_t start = 0, end = 0;

    void close(int64_t stride) {
        Progression* last = mcore_log.progressions + rows - 1;
        if (record.rows && last->length == end - start && (last->stride == stride || !stride)) {
            ++last->count;
            return;
        }
        if (!record.rows++) record.offset = start;
        reserve(mcore_log.progressions, rows_room, rows + 1);
        mcore_log.progressions[rows++] = {end - start, stride ? stride : end - start, 1};
    }

public:
    explicit Runs(LogRecord& record) : record(record) {}
    void add(int64_t from, int64_t to) {
        if (from != end) {
            if (end) close(from - start);
            start = from;
        }
        end = to;
    }
    ~Runs() { close(0); }
};

void read_and_clear(const Leaf& leaf, Runs& runs) {
    const Source& source = *leaf.source;
    for (int index = 0; index < LEAF_WORDS; ++index) {
        uint64_t word = bitmaps[leaf.number][index];
        if (!word) continue;
        bitmaps[leaf.number][index] = 0;
        const int64_t origin = source.start + ((leaf.span * LEAF_WORDS + index) * 64 << source.bits);
        while (word) {
            const uint64_t carried = word + (word & -word);  // The lowest run becomes the bit above it.
            const int64_t first = __builtin_ctzl(word), end = carried ? __builtin_ctzl(carried) : 64;
            runs.add(origin + (first << source.bits), origin + (end << source.bits));
            word &= carried;
        }
    }
    source.leaves[leaf.span] = 0;
}

// Turn the bitmaps into records. Returns whether those in GM are all regular.
bool fold() {
    qsort(leaves, leaf_count, sizeof *leaves, [](const void* left, const void* right) {
        const Leaf &a = *(const Leaf*)left, &b = *(const Leaf*)right;
        return a.source != b.source ? int(a.source->rank - b.source->rank) : a.span < b.span ? -1 : 1;
    });
    bool regular = true;
    rows = 0;
    for (const Leaf* leaf = leaves; leaf < leaves + leaf_count;) {
        Source& source = *leaf->source;
        LogRecord& record = mcore_log_records[source.rank];
        record = {source.number, 0, source.first_stamp, source.accesses, 0};
        for (Runs runs(record); leaf < leaves + leaf_count && leaf->source == &source; ++leaf) {
            read_and_clear(*leaf, runs);
        }
        if (record.accesses == 1) record.rows = 0, --rows;
        regular &= !source.in_gm || record.rows <= FEW_ROWS;
        source.accesses = source.first_stamp = 0;
    }
    mcore_log.count = source_count, source_count = leaf_count = 0;
    return regular;
}

void list_entries() {
    mcore_log.count = next_entry - entries;
    for (int64_t at = 0; at < mcore_log.count; ++at) {
        Source& source = *entries[at].source;
        mcore_log_records[at] = {source.number, entries[at].offset, source.stamped * stamps[at], 1, 0};
        source.first_stamp = 0;
    }
}

}  // namespace

void runtime::start_log() {
    if (leaf_count) memset(bitmaps, 0, (leaf_count + 1) * sizeof *bitmaps);
    mcore_log.count = mcore_log.folded = mcore_log.old_bytes = 0;
    next_entry = entries, folding = holding = false, source_count = leaf_count = 0;
}

void runtime::hold_stretch() { holding = folding = true; }

bool runtime::open_source(Source& source, int64_t end) {
    const size_t spans = ((end - source.start) >> source.bits >> LEAF_BITS) + 1;
    source.accesses = source.first_stamp = 0;
    return source.leaves = (uint16_t*)calloc(spans, sizeof *source.leaves);
}

void runtime::close_source(Source& source) { free(source.leaves), source.leaves = nullptr; }

void runtime::make_room() {
    idle_accesses = paint() ? 0 : idle_accesses + ENTRIES;
    next_entry = entries, folding = true, mcore_log.folded += ENTRIES;
    if (idle_accesses >= mcore_log.stall_after && !holding) {
        mcore::call("stalled");
    } else if (leaf_count + 2 * ENTRIES >= LEAVES) {
        const bool held = holding;
        holding = false, mcore::call("progressed"), holding = folding = held;
    } else if (mcore_log.folded % SIGN_OF_LIFE == 0) {
        // Ending the stretch would cut the runs of a site that fills a tensor in no order.
        folding = false, mcore::call("progressed"), folding = true;
    }
}

void runtime::end_stretch() {
    ++stretch;
    if (holding || (!folding && next_entry == entries)) return;
    if (folding) paint(), fold();
    else if (next_entry - entries <= FEW_ACCESSES || !(paint(), fold())) list_entries();
    next_entry = entries, folding = false, idle_accesses = 0;
}

void runtime::stamp(Source& source) {
    stamps[next_entry - entries] = now();
    if (!source.first_stamp) source.first_stamp = stamps[next_entry - entries];
}

void runtime::keep_old_chunk(const char* memory, int64_t offset) {
    constexpr int64_t BYTES = int64_t(Limit::UNDO_CHUNK);
    struct Row { int64_t stamp, offset; char old[BYTES]; };
    reserve(mcore_log.old_chunks, old_room, mcore_log.old_bytes + sizeof(Row));
    Row& row = *(Row*)(mcore_log.old_chunks + mcore_log.old_bytes);
    row.offset = offset & -BYTES, mcore_log.old_bytes += sizeof row;
    memcpy(row.old, memory + row.offset, BYTES);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    row.stamp = now();
}
