// The log of the accesses that C++ makes without calling Python. bridge/access_log.py reads it.
//
// A *stretch* lasts from one call of Python to the next, so nothing in it synchronises. Its accesses
// are handed over one by one if they are few. Otherwise each site's are *folded* into one `LogRecord`,
// which says how many there were and which bytes they touched.
#pragma once
#include "runtime.h"

extern "C" mcore::AccessLog mcore_log;

#pragma GCC visibility push(hidden)
namespace runtime {

// What the log knows of one site's accesses to one buffer.
struct Source {
    int64_t number;  // Python's, for the site.
    int64_t start;   // No element lies below this offset, which is a multiple of their size.
    int bits;        // The logarithm of that size.
    bool in_gm, stamped;

    // The rest is the log's own, and describes the present stretch.
    uint16_t* leaves;  // For each span of elements, the number of its bitmap, or 0.
    int64_t accesses, first_stamp, rank;
};

struct Entry { Source* source; int64_t offset; };
constexpr int ENTRIES = 256;

extern uint64_t stretch;  // The present one's number.
extern Entry entries[ENTRIES], *next_entry;
extern bool folding;  // Whether the stretch is already too long to be handed over one by one.
extern bool holding;  // Whether it goes on through calls of Python, as a SIMT function's does.

void start_log();
void hold_stretch();
bool open_source(Source& source, int64_t end);  // False if there is no memory for it.
void close_source(Source& source);
void make_room();  // For full `entries`. It may call Python, and so end the stretch.
void end_stretch();
void stamp(Source& source);
void keep_old_chunk(const char* memory, int64_t offset);

// `entries` must have room.
inline void log_access(Source& source, int64_t offset) {
    if (source.stamped && !(folding && source.first_stamp)) stamp(source);
    *next_entry++ = {&source, offset};
}

}  // namespace runtime
#pragma GCC visibility pop
