// What the files that run SIMT threads share. docs/simt.md says how they work.
#pragma once
#include <stdlib.h>

#include "scalar_loops/access_log.h"
#include "mcore/protocol/simt_runtime.h"
#include "mcore/simt.h"

extern "C" mcore::ThreadId mcore_thread;  // The running one.

#pragma GCC visibility push(hidden)
namespace runtime::simt {

constexpr int THREADS = int(mcore::ThreadLimit::THREADS), WARP = int(mcore::ThreadLimit::WARP);
constexpr int role(mcore::ThreadRole each) { return int(each); }
using enum mcore::ThreadRole;
constexpr int WRITES = role(STORE) | role(ATOMIC);

// A growing array of plain data. <vector> would double the time to build the runtime.
template <class T>
struct Vector {
    T* items;
    size_t size, room;
    T* add(size_t count = 1) {
        if ((size += count) > room && !(items = (T*)realloc(items, (room = 2 * size) * sizeof(T)))) abort();
        return items + size - count;
    }
    void clear() {
        if (room * sizeof(T) > 16 << 20) free(items), items = nullptr, room = 0;
        size = 0;
    }
    T* begin() const { return items; }
    T* end() const { return items + size; }
};

// Time goes up with every block, barrier, fence and warp function of the present call.
struct Order {
    uint32_t now, block_start, latest_barrier, latest_fence;
    uint32_t met[THREADS], fenced[THREADS];  // Each thread's latest warp function and fence.
    uint32_t signalled[THREADS];             // Its latest fence that a write or a warp function followed.
    int64_t first_block, block_stride;
    Vector<uint32_t> block_starts;
};

// One argument, or UB. No race is possible while it is only loaded, or each byte only stored once.
struct Buffer {
    int64_t window;
    uint64_t start, bytes;  // `start` is a multiple of 8.
    enum { UNUSED, LOADED, STORED, FOLLOWED } use;
    uint8_t* stored;  // A bit for each byte.
};

// Where an access goes. In UB, the address is that in window 0, whichever window it has come through.
struct Target {
    uint64_t address;
    const mcore::Granule* granule;  // Null in UB.
    int64_t window;
};

// The last two of a series of offsets, or -1.
struct LastTwo {
    int64_t older = -1, last = -1;
    void add(int64_t offset) { older = last, last = offset; }
    // The stride, if `next` goes on at the same one. Otherwise 0.
    int64_t stride_to(int64_t next) const { return older >= 0 && next - last == last - older ? next - last : 0; }
};

// One kind of access to one buffer, from one call stack.
struct Site {
    uint64_t key, calls;  // `calls` is a hash of its call stack.
    int64_t window;  // The number of its window, in GM or in UB.
    int64_t bias;    // An address less its offset.
    mcore::ThreadGrant grant;
    Buffer* buffer;
    int number, role;
    bool may_hold_poison;
    bool read_undefined, misaligned;  // Each is reported once.
    bool unfenced;  // Whether some block has ended with no fence after the site's accesses.
    enum Guard : uint8_t { UNSEEN, GUARDS, FEEDS } guard;  // What its loads are to an atomic after them.
    uint64_t guarded_bits;
    uint32_t latest;  // The time of its latest access, or 0.
    uint32_t listed, listed_before;  // Where its last two runs are in the list, plus one.
    LastTwo accesses, threads;  // In UB: its last two accesses, and the last of each of the two threads before.
    // For the time estimate: how far apart neighbouring threads start their turns.
    int64_t thread, first_offset, neighbours, distances;
    Source source;
};

extern char* stack_base;  // Null unless a thread runs. All threads have their frames below it.
extern int accesses_left;  // How many accesses are left before `end_turn` is due.
extern int thread_role;  // What the running thread's past adds to the role of its accesses.
extern bool after_store;  // Whether its latest access was a store.
extern mcore::ThreadRules rules;
extern Order order;
extern Site sites[];

// threads.cpp
void end_turn(uint64_t address, size_t bytes, bool may_switch, const void* frame);

// accesses.cpp
void access(uint64_t address, size_t bytes, int role, bool whole, const mcore::simt::Atomic* atomic = nullptr);
void precedes_atomic(const Site& load);  // The same thread's, on the same element.
void begin_accesses();
void end_block(bool direct);
void end_accesses();
void forget_sites();

// overreads.cpp
extern bool in_child;  // Whether this process only tries what a load outside its buffer might give.
bool judge_overread(const Site& site);  // Returns true in each child, and then false in the parent.
void access_in_child(uint64_t calls, Target, size_t bytes, int role, uint64_t operand);
void undo_fills();  // Those of the access before.
[[noreturn]] void end_child(bool at_end_of_block);

// races.cpp
void check_races(Site& site, uint64_t address);
void report_racing_stores();
void forget_cells();

}  // namespace runtime::simt
#pragma GCC visibility pop
