// What the files of the vector unit share. It is a library of its own, which only kernels that use
// registers link to. bridge/vector_functions.py is its other end.
//
// An aligned load has no mask, so correct code loads bytes that it must not use. A load therefore
// reports nothing. It *taints* such lanes: their shadow bytes get a *label*, which numbers a `Taint`.
// Labels pass through the arithmetic, and matter only if they reach a store.
#pragma once
#include <string.h>

#include "mcore/bridge.h"
#include "mcore/protocol/vector_unit.h"
#include "generated/names.h"
#include "mcore/reg/unit.h"

extern "C" mcore::VectorUnit mcore_vector_unit;

#pragma GCC visibility push(hidden)
namespace mcore::reg {

using Byte = uint8_t;
constexpr int BLOCK = 32;

// One place in the kernel that reaches UB, under its callers within the function.
struct Site {
    CallSite where;  // It comes first, so Python finds it at the site's address.
    uint64_t key;
    int number, load;  // Its number among the sites, and among those that load or else -1.
    int64_t uses, last, next, stride;
    const ExposedBuffer* buffer;  // That of its latest access, if it is known.
    uint64_t base;                // Where the window of that access starts.
    bool knows_buffer;            // Whether that window says which buffer it is.
    Byte labels[24];              // For each `Flaw`, its label, or 1 once it is reported, or 0.
};

// The higher label prevails where two meet, so those of errors lie above those of warnings. A label
// with `AT_ONCE` is reported when it is stored. Any other leaves undefined bytes in UB, which are
// reported if they reach GM or the scalar unit. `BLANK` is that of a register that nothing has written.
constexpr Byte BLANK = 1, AT_ONCE = 64, OF_AN_ERROR = 128;
inline bool is_undefined(Byte label) { return label && !(label & AT_ONCE); }

// The running function's work, in cycles.
struct Work { int64_t computing, loading, storing, barriers; };
extern Work work;
extern Byte* ub;

struct Temporary;

// function.cpp
void measure_buffers();  // Has Python fill in `mcore_vector_unit`, unless that is up to date.
uint64_t hash_of_calls(uint64_t seed);  // Those within the running function.
void find_callers(CallSite&, void* const* frame);
Site& current_site();
Site& site_numbered(int number);
void report(Flaw, Site&, int64_t start, int64_t end, const Site* earlier = nullptr);
void report_use(Flaw, Site&, Byte label);  // Of a tainted lane, other than by a store.
void report_overrun(Site&, int64_t start, int64_t end);
Byte label_for(Flaw, Site&, int64_t start, int64_t end, const Site* earlier = nullptr);
Byte label_in_ub(int64_t at);  // That of an undefined byte.
void store_labels(Site&, const Byte* labels, int64_t at, int bytes);  // In UB's shadow.
void count_unflushed(Site&, int change);

// accesses.cpp
enum Direction { VECTOR_STORE, VECTOR_LOAD, SCALAR_STORE, SCALAR_LOAD, DIRECTIONS };
int64_t locate(Site&, const void* pointer, int bytes, int alignment);  // An offset in UB.
void open_accesses();
int32_t* close_accesses(int32_t* record);
void note_read(int64_t start, int64_t end);
// Fills bytes of `into` from `offset` on, and returns how many of them lie in the site's buffer.
int read_ub(Site&, int64_t at, int bytes, Temporary& into, int offset, const void* identity);
// What may order a store: the loads that its value waits for, and the register that holds it.
struct Stored {
    Sources sources;
    const void* identity;
    Stored(const Sources& sources, const void* identity) : sources(sources), identity(identity) {}
    Stored(const Register& from) : Stored(from.sources, &from) {}
};
void write_ub(Site&, int64_t at, int bytes, const Byte* data, const Byte* labels, const Stored& from);
void scalar_access(uint64_t address, size_t bytes, bool writes);
extern Sources scalar_loads;  // Scalars are not followed, so any scalar operand may derive from these.

template <class T> T* as(Byte* bytes) { return reinterpret_cast<T*>(bytes); }
template <class T> const T* as(const Byte* bytes) { return reinterpret_cast<const T*>(bytes); }
template <class T> constexpr int LANES = WIDTH / sizeof(T);
template <class T> constexpr T EACH_BYTE = T(~T(0)) / 255;
template <class T> T lesser(T a, T b) { return a < b ? a : b; }
template <class T> T greater(T a, T b) { return a > b ? a : b; }
inline uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline bool is_integer(Element element) { return element <= Element::u64 || element == Element::i4; }
inline bool is_signed(Element element) { return element <= Element::i64 || element == Element::i4; }

// Calls `use` with an unsigned integer of that size.
template <class Use>
__attribute__((always_inline)) inline void by_size(int size, Use use) {
    switch (size) {
        case 1: return use(uint8_t());
        case 2: return use(uint16_t());
        case 4: return use(uint32_t());
        default: return use(uint64_t());
    }
}

// An intermediate result. It starts with no loads behind it and no labels.
struct Temporary : Register {
    Temporary() { sources = {}, history = read_count = tainted = 0; }
    Byte* labels() {
        if (!tainted) memset(shadow, 0, WIDTH), tainted = true;
        return shadow;
    }
};

// results.cpp
extern const Register& all_lanes;  // A mask.
int extent(const Register& mask, int size);  // Where its last enabled lane ends.
// The bytes of UB behind the first `extent` bytes of a source count as read at once with `use` and
// `consume`. With `inherit`, for a result whose lanes stay in place, they count when the result is used.
void use(const Register& from, int extent = WIDTH);
void consume(Register& out, const Register& from, int extent = WIDTH);
void inherit(Register& out, const Register& from, int extent);
void propagate(Temporary& out, const Register& from, int size);  // Each lane takes the labels of the same.
Byte highest_label(const Register& from, int offset, int bytes);
void blend(Byte* to, const Byte* from, const Register& mask, int size, bool merging);
void assign(Register& dst, const Register& out);
void finish(Register& dst, const Register& out, const Register& mask, int size, bool merging);

// history.cpp. Its functions are called only if `traces` is set, and give `out` its `history`.
extern bool traces;
constexpr int PLANES = 4;
using Makers = Byte[PLANES][WIDTH];  // Each plane has one byte of every maker, so it moves as a register does.
#define COLD __attribute__((cold, noinline))
COLD void open_history();
COLD void close_history();
const Makers& makers_of(const Register& from);
uint32_t keep(const Makers&);  // As a `history`.
COLD uint32_t blended_history(const Register& dst, const Register& out, const Register& mask, int size, bool merging);
enum class Reach { BYTE, LANE, BOTH_PARTS };  // What a byte of a result depends on. A complex number has two lanes.
COLD void trace_lanes(const char* name, Register& out, Kind, const Register& mask, const Register* a,
                      const Register* b, const Register* d = nullptr, Reach = Reach::LANE);
COLD void trace_cast(Register& out, Kind to, int to_offset, const Register& src, Kind from, int from_offset,
                     const Register& mask, int lane_size);
// `src` has the two joined halves of a pair. With `indexed`, the lane after the result has an index.
COLD void trace_reduction(const char* name, Register& out, Kind to, const Register* src, Kind from, int group,
                          const Register& mask, bool indexed);
COLD void trace_fill(Register& out, Kind, uint64_t bits, bool high);
COLD void trace_squeeze(Register& out, const Register& src, const Register& mask, int size);
COLD void trace_load(Register& into, int offset, int64_t at, int bytes);
COLD void trace_store(int64_t at, const Register& from, int offset, int bytes, const Byte* labels);
COLD void trace_scalar_access(int64_t at, int bytes, bool writes);

template <class Move>
COLD void trace_move(Register& out, const Register& a, const Register& b, Move move) {
    Makers moved = {};
    for (int plane = 0; plane < PLANES; ++plane) move(moved[plane], makers_of(a)[plane], makers_of(b)[plane]);
    out.history = keep(moved);
}

// Moves the bytes of two sources with `move(to, a, b)`, and their labels alike.
template <class Move>
void rearrange(Temporary& out, const Register& a, const Register& b, Move move) {
    static constexpr Byte none[WIDTH] = {};
    move(out.bytes, a.bytes, b.bytes);
    if (traces) trace_move(out, a, b, move);
    if ((out.tainted = a.tainted || b.tainted)) {
        move(out.shadow, a.tainted ? a.shadow : none, b.tainted ? b.shadow : none);
    }
}

// A pair of registers as the two registers that its elements would fill side by side.
struct Joined {
    Register halves[2];
    Joined() = default;
    Joined(Kind kind, const Register* pair) { interleave(part(kind), halves, halves + 1, pair, pair + 1); }
    // The same for a mask, or for elements that are half as wide.
    Joined(const Register& narrow, Kind kind) {
        for (int high : {0, 1}) unpack(kind, high, halves[high], narrow);
    }
    Register& operator[](int high) { return halves[high]; }
    void split(Kind kind, Register* pair) { deinterleave(part(kind), pair, pair + 1, halves, halves + 1); }
    static Kind part(Kind kind) { return {Element::other, uint8_t(kind.size / 2), false}; }
};
inline Kind single(Kind kind) { return {kind.element, kind.size, false}; }

// casts.cpp
enum Rounding { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID };
void widen(Element, float* out, const Byte* halves);  // A register of 16-bit floats.
void narrow(Element, Byte* halves, const float* values);
float value_of(Element, uint64_t bits);  // An element that is not one float counts as an integer.
inline bool is_short_float(Element element) { return element == Element::f16 || element == Element::bf16; }
inline bool has_nibbles(Element element) { return element == Element::i4 || element == Element::e2m1 || element == Element::e1m2; }
inline bool control_bit(int bit) { return mcore_vector_unit.control >> bit & 1; }

}  // namespace mcore::reg
#pragma GCC visibility pop
