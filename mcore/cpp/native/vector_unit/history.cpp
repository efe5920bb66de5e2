// How a vector function made each lane, for the trail of a wrong value and for `trap_nan`.
// bridge/lane_history.py is the other end. Nothing here runs unless `traces` is set.
//
// A register's `history` numbers a table with the maker of each of its bytes. Moves rearrange that
// table as they do the bytes, so only arithmetic, loads and stores leave a `LaneEvent`.
// Under `trap_nan` a byte has a maker only while it is the last of a NaN or an infinity that arose in
// this function. That byte has the exponent, and its maker is the event where the value arose.
#include <stdlib.h>

#include "unit.h"

namespace mcore::reg {

bool traces;

namespace {

constexpr uint32_t MOST_EVENTS = 1 << 21, MOST_TABLES = 1 << 18, MOST_OPERATIONS = 1 << 13, SLOT_BITS = 14;
constexpr uint32_t FIRST = uint32_t(Maker::FIRST_EVENT), SCALAR = uint32_t(Maker::SCALAR);

bool traps, complete;
LaneEvent* events;
TracedOperation* operations;
Makers* tables;  // Those below `FIRST` give each byte the `Maker` of that number.
uint32_t event_count, operation_count, table_count;
uint32_t earlier_tables;  // A register may outlive its function, so no number of a table is used twice.
struct { uint64_t key; uint32_t operation; } slots[1 << SLOT_BITS];

bool has_room(uint32_t count, uint32_t most) {
    if (count == most && traps) fail("unsupported", "a vector function is too long for trap_nan to follow its lanes");
    return complete &= count < most;
}

uint32_t maker_at(const Makers& table, int at) {
    uint32_t maker = 0;
    for (int plane = 0; plane < PLANES; ++plane) maker |= uint32_t(table[plane][at]) << 8 * plane;
    return maker;
}

void set_makers(Makers& table, int at, int bytes, uint32_t event, int first = 0) {
    for (int i = 0; event && i < bytes; ++i) {
        for (int plane = 0; plane < PLANES; ++plane) table[plane][at + i] = (event * WIDTH + first + i) >> 8 * plane;
    }
}

// The operation that the kernel is in. Number 0 stands for none.
uint32_t operation(const char* name, LaneAction action) {
    if (!mcore_vector_unit.scalar_access) return 0;
    const uint64_t key = hash_of_calls(uint64_t(name)) | 1;
    size_t slot = key >> (64 - SLOT_BITS);
    while (slots[slot].key && slots[slot].key != key) slot = (slot + 1) % (1 << SLOT_BITS);
    if (slots[slot].key) return slots[slot].operation;
    if (!has_room(operation_count, MOST_OPERATIONS)) return 0;
    TracedOperation& added = operations[operation_count];
    find_callers(added.where, (void* const*)__builtin_frame_address(0));
    added.name = name, added.action = int(action);
    slots[slot] = {key, operation_count};
    return operation_count++;
}

uint32_t record(const LaneEvent& event) {
    if (!event.operation || !has_room(event_count, MOST_EVENTS)) return 0;
    return events[event_count] = event, event_count++;
}

LaneValue bits_at(const Byte* bytes, Kind kind) {
    LaneValue value{.size = kind.size, .element = uint8_t(kind.element)};
    return memcpy(&value.bits, bytes, kind.size), value;
}

// An element that a move has widened counts as the narrow one that it was.
LaneValue value_at(const Register& from, int at, Kind kind) {
    LaneValue value = bits_at(from.bytes + at, kind);
    const Makers& makers = makers_of(from);
    value.maker = maker_at(makers, traps ? at + kind.size - 1 : at);
    if (traps || value.maker / WIDTH == SCALAR) return value;
    int run = 1;
    while (run < kind.size && maker_at(makers, at + run) == (value.maker ? value.maker + run : 0)) ++run;
    if (run == kind.size) return value;
    if (kind.element == Element::f32 && !uint16_t(value.bits)) return value_at(from, at + 2, {Element::bf16, 2});
    bool is_padded = is_integer(kind.element) && value.maker && !(run & (run - 1));
    for (int i = run; i < kind.size; ++i) is_padded &= !maker_at(makers, at + i);
    if (is_padded) {
        const Element smallest = is_signed(kind.element) ? Element::i8 : Element::u8;
        return value_at(from, at, {Element(int(smallest) + __builtin_ctz(run)), uint8_t(run)});
    }
    return value.mixed = true, value;
}

float number_of(const LaneValue& value) { return value_of(Element(value.element), value.bits); }
bool is_finite(const LaneValue& value) { return __builtin_isfinite(number_of(value)); }
uint32_t origin_of(const LaneValue& value) { return value.maker / WIDTH >= FIRST ? value.maker / WIDTH : 0; }

// The event in which a result's NaN or infinity arose, or 0 if it has none or was given it.
uint32_t blame(const char* name, LaneAction action, LaneEvent& event) {
    if (is_finite(event.result)) return 0;
    const float result = number_of(event.result);
    uint32_t origin = 0;
    int best = 0;
    for (const LaneValue& each : event.operands) {
        if (!each.size || is_finite(each)) continue;
        const float number = number_of(each);
        // An infinite scalar passes itself on, but times zero it makes a new NaN.
        if (each.maker / WIDTH == SCALAR && result != result && number == number) continue;
        // An operand that equals the result explains it best.
        const int fit = 1 + 2 * (number == result || number != number) + bool(origin_of(each));
        if (fit > best) best = fit, origin = origin_of(each);
    }
    if (best) return origin;
    return event.operation = operation(name, action), record(event);
}

// Arithmetic on integers makes no NaN, but it may carry one to any byte of its lane, with either sign.
void carry(Makers& makers, const Register& out, int at, int size, const Register& from) {
    for (int last = at; from.history >= FIRST && last < at + size; ++last) {
        const uint32_t maker = maker_at(makers_of(from), last), origin = maker / WIDTH, place = maker % WIDTH;
        if (origin < FIRST) continue;
        const int below = last > at && place;  // An exponent may reach into that byte.
        const auto top = [&](const Register& of, int i) { return (of.bytes[i] & 127) << 8 | of.bytes[i - below]; };
        const auto fits = [&](int i) { return top(out, i) == top(from, last); };
        int to = last;
        if (!fits(to)) for (to = at + size - 1; to >= at + below && !fits(to);) --to;
        if (to >= at + below) set_makers(makers, to, 1, origin, place);
    }
}

// The common case under `trap_nan`, in which no lane of a result can be to blame.
bool is_harmless(const Register& out, Kind kind, const Register* a, const Register* b = nullptr, const Register* d = nullptr) {
    if (!traps) return false;
    const auto all_finite = [&]<class T>(T exponent) {
        T found = 0;
        for (int i = 0; i < LANES<T>; ++i) found |= (as<T>(out.bytes)[i] & exponent) == exponent;
        return !found;
    };
    if (kind.element == Element::f32 || kind.element == Element::c64) return all_finite(0x7F800000u);
    if (kind.element == Element::f16 || kind.element == Element::c32) return all_finite(uint16_t(0x7C00));
    if (kind.element == Element::bf16) return all_finite(uint16_t(0x7F80));
    for (const Register* each : {a, b, d}) if (each && each->history >= FIRST) return false;
    return is_integer(kind.element);
}

// Gives the lanes of one operation's result their makers.
struct Result {
    const char* name;
    LaneAction action;
    Register& out;
    uint32_t traced = traps ? 0 : operation(name, action);
    Makers makers = {};

    void add(int at, Kind kind, LaneEvent event) {
        event.operation = traced, event.result = bits_at(out.bytes + at, kind);
        if (traps) set_makers(makers, at + kind.size - 1, 1, blame(name, action, event), kind.size - 1);
        else set_makers(makers, at, kind.size, record(event));
    }
    ~Result() { out.history = keep(makers); }
};

// Which of a reduction's lanes is followed: a NaN, an infinity, the result's equal, or the largest.
double weight(const LaneValue& lane, const LaneValue& result) {
    constexpr double ABOVE_ALL = 1e40;
    const float number = number_of(lane);
    if (!is_finite(lane) && !is_finite(result)) return ABOVE_ALL * (2 + (number != number) + 2 * (traps && origin_of(lane)));
    return lane.bits == result.bits ? ABOVE_ALL : is_finite(lane) ? __builtin_fabsf(number) : 0;
}

Kind unsigned_kind(int size) { return {Element(int(Element::u8) + __builtin_ctz(size)), uint8_t(size)}; }

using Operands = const Register* const (&)[3];

LaneEvent event_at(Operands operands, int at, Kind kind) {
    LaneEvent event{};
    LaneValue* next = event.operands;
    for (const Register* each : operands) if (each) *next++ = value_at(*each, at, kind);
    return event;
}

// Bits do not leave their byte, so a lane that holds several elements is recorded as each of them.
void add_bits(Result& result, Operands operands, int at, int size) {
    const LaneEvent event = event_at(operands, at, unsigned_kind(size));
    bool whole = true;
    for (const LaneValue& each : event.operands) whole &= !each.mixed;
    if (whole || size == 1) return result.add(at, unsigned_kind(size), event);
    for (int half : {0, size / 2}) add_bits(result, operands, at + half, size / 2);
}

// Each part of a complex product or quotient depends on both parts of each operand.
void add_parts(Result& result, Operands operands, int at, Kind kind) {
    const Kind part{kind.element == Element::c32 ? Element::f16 : Element::f32, uint8_t(kind.size / 2)};
    for (int own : {0, int(part.size)}) {
        LaneEvent event = event_at(operands, at + own, part);
        const LaneEvent other = event_at(operands, at + part.size - own, part);
        const LaneValue made = bits_at(result.out.bytes + at + own, part);
        for (int i = 0; result.action == LaneAction::REDUCE && i < 2; ++i) {
            if (weight(other.operands[i], made) > weight(event.operands[i], made)) event.operands[i] = other.operands[i];
        }
        result.add(at + own, part, event);
    }
}

}  // namespace

void open_history() {
    traps = mcore_vector_unit.tracing == int(Tracing::NON_FINITE), complete = true;
    if (!events) {  // Only the pages that are used take memory.
        events = (LaneEvent*)calloc(MOST_EVENTS, sizeof *events), tables = (Makers*)calloc(MOST_TABLES, sizeof *tables);
        operations = (TracedOperation*)calloc(MOST_OPERATIONS, sizeof *operations);
        if (!events || !tables || !operations) abort();
        for (uint32_t each = 0; each < FIRST; ++each) set_makers(tables[each], 0, WIDTH, each);
    }
    if (operation_count > 1) memset(slots, 0, sizeof slots);
    earlier_tables += table_count, event_count = table_count = FIRST, operation_count = 1;
}

void close_history() {
    traces = false;
    if (traps) return;
    call("vector_history", Operand(uint64_t(operations)), Operand(operation_count), Operand(uint64_t(events)),
         Operand(event_count), complete);
}

const Makers& makers_of(const Register& from) {
    if (from.history < FIRST) return tables[traps && from.history != SCALAR ? 0 : from.history];
    const uint32_t index = from.history - earlier_tables;
    return tables[FIRST <= index && index < table_count ? index : 0];
}

uint32_t keep(const Makers& makers) {
    if (!memcmp(makers, *tables, sizeof makers) || !has_room(table_count, MOST_TABLES)) return 0;
    return memcpy(tables[table_count], makers, sizeof makers), earlier_tables + table_count++;
}

void trace_lanes(const char* name, Register& out, Kind kind, const Register& mask, const Register* a,
                 const Register* b, const Register* d, Reach reach) {
    if (reach == Reach::BYTE) kind = unsigned_kind(kind.size);
    if (is_harmless(out, kind, a, b, d)) return;
    const bool is_complex = kind.element == Element::c32 || kind.element == Element::c64;
    const Register* const operands[] = {a, b, d};
    Result result{name, is_complex && reach == Reach::BOTH_PARTS ? LaneAction::REDUCE : LaneAction::COMPUTE, out};
    for (int at = 0; at < WIDTH; at += kind.size) {
        if (!(mask.bytes[at] & 1)) continue;
        if (traps && is_integer(kind.element)) {
            for (const Register* each : operands) if (each) carry(result.makers, out, at, kind.size, *each);
        } else if (reach == Reach::BYTE) {
            add_bits(result, operands, at, kind.size);
        } else if (is_complex) {
            add_parts(result, operands, at, kind);
        } else {
            result.add(at, kind, event_at(operands, at, kind));
        }
    }
}

void trace_cast(Register& out, Kind to, int to_offset, const Register& src, Kind from, int from_offset,
                const Register& mask, int lane_size) {
    if (is_harmless(out, to, nullptr)) return;
    Result result{to.element == from.element ? "Truncate" : "Cast", LaneAction::COMPUTE, out};
    for (int at = 0; at < WIDTH; at += lane_size) {
        if (!(mask.bytes[at] & 1)) continue;
        // A byte with two elements of 4 bits goes with two lanes of 16.
        LaneEvent event{.operands = {value_at(src, at + from_offset, from)}};
        if (has_nibbles(to.element)) event.operands[1] = value_at(src, at + from.size, from);
        result.add(at + to_offset, to, event);
        if (has_nibbles(from.element)) result.add(at + to.size, to, event);
    }
}

void trace_reduction(const char* name, Register& out, Kind to, const Register* src, Kind from, int group,
                     const Register& mask, bool indexed) {
    Result result{name, LaneAction::REDUCE, out};
    const int lanes = WIDTH / from.size;
    for (int first = 0; first < lanes << from.pair; first += group) {
        const int at = first / group * to.size;
        const LaneValue made = bits_at(out.bytes + at, to);
        LaneValue lead{};
        for (int i = first; i < first + group; ++i) {
            if (!(mask.bytes[i * (from.size >> from.pair)] & 1)) continue;
            const LaneValue lane = value_at(src[i / lanes], i % lanes * from.size, from);
            if (!lead.size || weight(lane, made) > weight(lead, made)) lead = lane;
        }
        if (traps && !lead.size) continue;  // The maximum of no lanes is -inf on purpose.
        result.add(at, to, {.operands = {lead}});
        if (indexed && !traps) result.add(at + to.size, unsigned_kind(to.size), {.operands = {lead}});
    }
}

void trace_fill(Register& out, Kind kind, uint64_t bits, bool high) {
    if (traps) return;
    static uint32_t event;  // The two halves of a pair share it.
    Result result{"Duplicate", LaneAction::COMPUTE, out};
    LaneValue scalar = bits_at((const Byte*)&bits, kind);
    scalar.maker = SCALAR * WIDTH;
    if (!high) event = record({result.traced, 0, {scalar}, scalar});
    const int size = kind.size >> kind.pair;
    for (int at = 0; at < WIDTH; at += size) set_makers(result.makers, at, size, event, (at << kind.pair) % WIDTH + high * size);
}

void trace_squeeze(Register& out, const Register& src, const Register& mask, int size) {
    trace_move(out, src, src, [&](Byte* to, const Byte* from, const Byte*) {
        for (int at = 0; at < WIDTH; at += size) if (mask.bytes[at] & 1) memcpy(to, from + at, size), to += size;
    });
}

uint32_t blended_history(const Register& dst, const Register& out, const Register& mask, int size, bool merging) {
    if (traps && out.history < FIRST && (!merging || dst.history < FIRST)) return 0;
    Makers makers = {};
    if (merging) memcpy(makers, makers_of(dst), sizeof makers);
    else if (!traps) set_makers(makers, 0, WIDTH, record({operation("mask", LaneAction::DISABLE)}));
    for (int plane = 0; plane < PLANES; ++plane) blend(makers[plane], makers_of(out)[plane], mask, size, true);
    return keep(makers);
}

void trace_load(Register& into, int offset, int64_t at, int bytes) {
    if (traps) return;
    Result result{"Load", LaneAction::LOAD, into};
    const uint32_t event = record({result.traced, int32_t(at), {{.size = uint16_t(bytes)}}});
    memcpy(result.makers, makers_of(into), sizeof result.makers), set_makers(result.makers, offset, bytes, event);
    // A gather loads lane by lane into one temporary, whose earlier table nothing else has.
    table_count -= &makers_of(into) == tables + table_count - 1 && table_count > FIRST;
}

void trace_scalar_access(int64_t at, int bytes, bool writes) {
    if (traps) return;
    const uint32_t traced = writes ? operation("store", LaneAction::SCALAR_STORE) : operation("load", LaneAction::SCALAR_LOAD);
    for (int done = 0; done < bytes; done += WIDTH) {
        LaneValue value{.size = uint16_t(lesser<int>(bytes - done, WIDTH))};
        memcpy(&value.bits, ub + at + done, lesser<int>(value.size, 8));
        record({traced, int32_t(at + done), {value}});
    }
}

void trace_store(int64_t at, const Register& from, int offset, int bytes, const Byte* labels) {
    const Makers& makers = makers_of(from);
    if (traps) {
        for (int i = 0; &makers != tables && i < bytes; ++i) {
            const uint32_t maker = maker_at(makers, offset + i), origin = maker / WIDTH;
            if (origin < FIRST || (labels && labels[i])) continue;
            const LaneEvent& event = events[origin];
            call("vector_trap", Operand(uint64_t(operations + event.operation)), Operand(uint64_t(&event)),
                 Operand(uint64_t(&current_site())), Operand(at + greater(i - int(maker % WIDTH), 0)));
        }
        return;
    }
    const uint32_t traced = operation("Store", LaneAction::STORE);
    for (int first = 0, end; first < bytes; first = end) {
        const uint32_t maker = maker_at(makers, offset + first);
        for (end = first + 1; end < bytes && maker_at(makers, offset + end) == (maker ? maker + end - first : 0);) ++end;
        record({traced, int32_t(at + first), {{.maker = maker, .size = uint16_t(end - first)}}});
    }
}

}  // namespace mcore::reg
