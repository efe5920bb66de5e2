// Arithmetic on lanes. Most of it is generated from the rows of isa/reg/lanes.py.
#include "unit.h"

namespace mcore::reg {
namespace {

// What the rows' expressions use.

struct Complex {
    float real, imaginary;
    Complex operator+(Complex b) const { return {real + b.real, imaginary + b.imaginary}; }
    Complex operator-(Complex b) const { return {real - b.real, imaginary - b.imaginary}; }
    Complex operator*(Complex b) const {
        // g++ fuses this pattern on some processors despite -ffp-contract=off, unless the products are volatile.
        const volatile float products[] = {real * b.real, imaginary * b.imaginary, real * b.imaginary, imaginary * b.real};
        return {products[0] - products[1], products[2] + products[3]};
    }
};
Complex quotient(Complex a, Complex b) {
    const double x = b.real, y = b.imaginary, norm = x * x + y * y;
    return {float((a.real * x + a.imaginary * y) / norm), float((a.imaginary * x - a.real * y) / norm)};
}
float quotient(float a, float b) { return a / b; }
template <class T>
T quotient(T a, T b) { return !b ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b); }

// NaN prevails, and +0 is larger than -0.
template <class T> T larger(T a, T b) { return greater(a, b); }
template <class T> T smaller(T a, T b) { return lesser(a, b); }
float larger(float a, float b) { return a == b ? float_of(bits_of(a) & bits_of(b)) : (a > b) | (a != a) ? a : b; }
float smaller(float a, float b) { return a == b ? float_of(bits_of(a) | bits_of(b)) : (a < b) | (a != a) ? a : b; }

template <class T> T magnitude(T a) { return a < 0 ? -a : a; }
float magnitude(float a) { return __builtin_fabsf(a); }
template <class T> T fused(T a, T b, T c) { return a * b + c; }
float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

template <class T> bool in_range(T by) { return std::make_unsigned_t<T>(by) < 8 * sizeof(T); }
template <class T> T left(T a, T by) { return in_range(by) ? T(a << by) : T(0); }
template <class T> T right(T a, T by) { return in_range(by) ? T(a >> by) : T(-(a < 0)); }

using Kernel = void (*)(Byte* out, const Byte* a, const Byte* b, const Byte* d);
template <class T, class Meaning>
void on_lanes(Byte* __restrict out, const Byte* a, const Byte* b, const Byte* d) {
    for (int i = 0; i < LANES<T>; ++i) as<T>(out)[i] = Meaning::of(as<T>(a)[i], as<T>(b)[i], as<T>(d)[i]);
}

// A comparison gives 1 in the first byte of a lane.
template <class T, class Meaning>
void on_pairs(Byte* __restrict out, const Byte* a, const Byte* b, const Byte*) {
    using Bits = std::conditional_t<std::is_same_v<T, float>, uint32_t, T>;
    for (int i = 0; i < LANES<T>; ++i) as<Bits>(out)[i] = Meaning::of(as<T>(a)[i], as<T>(b)[i]);
}

struct Row {
    const char* name;
    bool reads_b, reads_d, slow, carries, bitwise;
    Kernel kernels[int(Element::other) + 1];  // 16-bit floats have that of float32.
};

#include "generated/rows.h"

bool has_halves(Kind kind) { return is_short_float(kind.element) || kind.element == Element::c32; }

Kernel kernel_of(const Row& row, Kind kind) {
    const Kernel kernel = row.kernels[int(row.bitwise ? Element::u8 : kind.element)];
    if (!kernel) fail("parameter", "%s does not take registers of %s", row.name, ELEMENT_NAMES[int(kind.element)]);
    return kernel;
}

void flush_subnormals(Element element, Byte* to, const Byte* from) {
    const auto flush = [&]<class T>(T exponent, T sign) {
        for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = as<T>(from)[i] & (as<T>(from)[i] & exponent ? T(~0) : sign);
    };
    element == Element::f16 ? flush(uint16_t(0x7C00), uint16_t(0x8000)) : flush(0x7F800000u, 0x80000000u);
}

// Runs a kernel of float32 on the widened lanes.
void on_halves(const Row& row, Element element, float* out, const Byte* a, const Byte* b, const Byte* d) {
    float wide[3][LANES<uint16_t>];
    const Element half = element == Element::bf16 ? element : Element::f16;
    widen(half, wide[0], a);
    if (row.reads_b) widen(half, wide[1], b);
    if (row.reads_d) widen(half, wide[2], d);
    for (int at : {0, LANES<float>}) {
        row.kernels[int(element)]((Byte*)(out + at), (Byte*)(wide[0] + at), (Byte*)(wide[1] + at), (Byte*)(wide[2] + at));
    }
}

void evaluate(const Row& row, Kind kind, bool flushes, Byte* out, const Byte* a, const Byte* b, const Byte* d) {
    const Kernel kernel = kernel_of(row, kind);
    if (flushes) {
        Byte normal[2][WIDTH];
        flush_subnormals(kind.element, normal[0], a), flush_subnormals(kind.element, normal[1], b);
        evaluate(row, kind, false, out, normal[0], normal[1], d);
        return flush_subnormals(kind.element, out, out);
    }
    if (row.bitwise || !has_halves(kind)) return kernel(out, a, b, d);
    float wide[LANES<uint16_t>];
    on_halves(row, kind.element, wide, a, b, d);
    narrow(kind.element == Element::bf16 ? Element::bf16 : Element::f16, out, wide);
}

// A byte that is known to be 0 settles the result of And.
void propagate_and(Temporary& out, const Register& a, const Register& b) {
    for (int i = 0; i < WIDTH; ++i) {
        const Byte x = a.tainted ? a.shadow[i] : 0, y = b.tainted ? b.shadow[i] : 0;
        out.labels()[i] = (x | a.bytes[i]) && (y | b.bytes[i]) ? greater(x, y) : 0;
    }
}

struct Filled : Temporary {
    Filled(Kind kind, uint64_t bits) { fill(single(kind), false, this, bits, nullptr), --work.computing; }
};

// The lanes of a tree of sums, or of a search for an extreme and its index.
enum Reduction { SUM, MAXIMUM, MINIMUM };
template <class T>
void reduce_lanes(int how, T* lanes, int count, T* results, int group, int& index, bool rounds_to_half) {
    for (int width = 1; how == SUM && width < group; width *= 2) {
        count /= 2;
        for (int i = 0; i < count; ++i) lanes[i] = lanes[2 * i] + lanes[2 * i + 1];
        if constexpr (std::is_same_v<T, float>) {
            Byte halves[WIDTH];
            if (rounds_to_half) narrow(Element::f16, halves, lanes), widen(Element::f16, lanes, halves);
        }
    }
    if (how == SUM) return void(memcpy(results, lanes, count * sizeof(T)));
    for (int first = 0; first < count; first += group) {
        T best = lanes[first];
        for (int i = first; i < first + group; ++i) best = how == MAXIMUM ? larger(best, lanes[i]) : smaller(best, lanes[i]);
        results[first / group] = best;
    }
    for (index = 0; index < group - 1 && lanes[index] == lanes[index] && lanes[index] != *results;) ++index;
}

}  // namespace

void compute(Operation operation, Kind kind, Mode mode, Register* dst, const Register* a,
             const Register* b, const Register& mask) {
    const Row& row = ROWS[int(operation)];
    if (kind.pair) {
        Joined out(kind, dst), x(kind, a), y(kind, b), masks(mask, BYTES);
        for (int i : {0, 1}) compute(operation, single(kind), mode, &out[i], &x[i], &y[i], masks[i]);
        return out.split(kind, dst);
    }
    const bool is_float = kind.element == Element::f16 || kind.element == Element::f32;
    Temporary out;
    evaluate(row, kind, row.slow && is_float && !mode.keeps_subnormals, out.bytes, a->bytes, b->bytes, dst->bytes);
    work.computing += row.slow ? WIDTH / kind.size / 16 : 1 + (row.carries && is_integer(kind.element));
    const int end = extent(mask, kind.size), grain = row.bitwise ? 1 : kind.size;
    inherit(out, *a, end), inherit(out, *b, end);
    if (row.reads_d) inherit(out, *dst, end), propagate(out, *dst, grain);
    if (a->tainted || b->tainted) {
        if (operation == Operation::bit_and) propagate_and(out, *a, *b);
        else if (operation != Operation::bit_xor || a != b) propagate(out, *a, grain), propagate(out, *b, grain);
    }
    if (traces) {
        const bool mixes = operation == Operation::mul || operation == Operation::div;
        const Reach reach = row.bitwise ? Reach::BYTE : mixes ? Reach::BOTH_PARTS : Reach::LANE;
        trace_lanes(row.name, out, kind, mask, a, row.reads_b ? b : nullptr, row.reads_d ? dst : nullptr, reach);
    }
    finish(*dst, out, mask, kind.size, mode.merging);
}

void compute(Operation operation, Kind kind, Mode mode, Register* dst, const Register* a, uint64_t b,
             const Register& mask) {
    Register filled[2];
    fill(kind, false, filled, b, nullptr), work.computing -= 1 + kind.pair;
    if (traces) filled[0].history = filled[1].history = uint32_t(Maker::SCALAR);
    compute(operation, kind, mode, dst, a, filled, mask);
}

void compare(int how, Kind kind, Register& dst, const Register* a, const Register* b, const Register& mask) {
    Temporary out;
    if (kind.pair) {
        Joined results, x(kind, a), y(kind, b), masks(mask, BYTES);
        for (int i : {0, 1}) compare(how, single(kind), results[i], &x[i], &y[i], masks[i]);
        return deinterleave(BYTES, &dst, &out, &results[0], &results[1]);
    }
    const Row& row = COMPARISONS[how];
    const Kernel kernel = kernel_of(row, kind);
    if (has_halves(kind)) {
        float wide[LANES<uint16_t>];
        on_halves(row, kind.element, wide, a->bytes, b->bytes, nullptr);
        for (int i = 0; i < LANES<uint16_t>; ++i) as<uint16_t>(out.bytes)[i] = bits_of(wide[i]);
    } else {
        kernel(out.bytes, a->bytes, b->bytes, nullptr);
    }
    const int end = extent(mask, kind.size);
    for (const Register* each : {a, b}) consume(out, *each, end), propagate(out, *each, kind.size);
    finish(dst, out, mask, kind.size, false), ++work.computing;
}

void compare(int how, Kind kind, Register& dst, const Register* a, uint64_t b, const Register& mask) {
    Register filled[2];
    fill(kind, false, filled, b, nullptr), work.computing -= 1 + kind.pair;
    compare(how, kind, dst, a, filled, mask);
}

// A subtraction adds the complement, so its carry is 1 where it borrows nothing.
void add_with_carry(bool subtracts, Register& carry, Register& dst, const Register& a, const Register& b,
                    const Register* carried, const Register& mask) {
    Temporary sum;
    for (const Register* each : {&a, &b, carried ? carried : &a}) consume(sum, *each, extent(mask, 4)), propagate(sum, *each, 4);
    Temporary out = sum;
    const Register enabled = mask;
    for (int i = 0; i < LANES<uint32_t>; ++i) {
        const uint64_t in = carried ? carried->bytes[4 * i] & 1 : subtracts;
        const uint64_t whole = in + as<uint32_t>(a.bytes)[i] + (as<uint32_t>(b.bytes)[i] ^ -uint32_t(subtracts));
        as<uint32_t>(sum.bytes)[i] = whole, as<uint32_t>(out.bytes)[i] = whole >> 32;
    }
    if (traces) trace_lanes(subtracts ? "SubC" : "AddC", sum, {Element::u32, 4}, enabled, &a, &b);
    finish(dst, sum, enabled, 4, false), finish(carry, out, enabled, 4, false), work.computing += 2;
}

void multiply_long(Kind kind, Register& low, Register& high, const Register& a, const Register& b,
                   const Register& mask) {
    Temporary bottom;
    for (const Register* each : {&a, &b}) inherit(bottom, *each, extent(mask, 4)), propagate(bottom, *each, 4);
    Temporary top = bottom;
    for (int i = 0; i < LANES<uint32_t>; ++i) {
        const uint64_t product = kind.element == Element::i32
                                     ? int64_t(as<int32_t>(a.bytes)[i]) * as<int32_t>(b.bytes)[i]
                                     : uint64_t(as<uint32_t>(a.bytes)[i]) * as<uint32_t>(b.bytes)[i];
        as<uint32_t>(bottom.bytes)[i] = product, as<uint32_t>(top.bytes)[i] = product >> 32;
    }
    if (traces) for (Register* half : {&bottom, &top}) trace_lanes("Mull", *half, kind, mask, &a, &b);
    finish(low, bottom, mask, 4, false), finish(high, top, mask, 4, false), work.computing += 2;
}

// The results lie side by side, so those of a single register fill half of `dst`.
void modulus(Kind from, Register& dst, const Register* src, const Register& mask) {
    const Kind part{from.element == Element::c32 ? Element::f16 : Element::f32, uint8_t(from.size / 2)};
    Register parts[2] = {src[0], src[from.pair]}, enabled = mask;
    if (!from.pair) deinterleave(part, parts, parts + 1, src, src), pack(1, false, enabled, mask);
    compute(Operation::mul, part, {}, parts, parts, parts, enabled);
    compute(Operation::mul_add_dst, part, {}, parts, parts + 1, parts + 1, enabled);
    compute(Operation::sqrt, part, {}, &dst, parts, parts, enabled);
}

void exp_sub(Kind from, int layout, Register& dst, const Register& a, const Register& b, const Register& mask) {
    constexpr Kind FLOATS{Element::f32, 4};
    Register wide[2] = {a, b};
    const int64_t before = work.computing;
    for (int i = 0; from.size == 2 && i < 2; ++i) cast(FLOATS, from, {int8_t(layout)}, wide + i, wide + i, all_lanes);
    compute(Operation::sub, FLOATS, {}, wide, wide, wide + 1, mask), work.computing = before;
    compute(Operation::exp, FLOATS, {}, &dst, wide, wide, mask);
}

// A `group_bytes` of 0 means pairs of lanes.
void reduce(int how, Kind to, Kind from, int group_bytes, Register* dst, const Register* src, const Register& mask) {
    const Element element = from.element;
    const int size = from.size, per_register = WIDTH / size, count = per_register << from.pair;
    const int group = !group_bytes ? 2 : group_bytes == WIDTH ? count : group_bytes / size;
    const bool floats = element == Element::f16 || element == Element::f32, signs = is_signed(element);
    if (!floats && !is_integer(from.element)) fail("parameter", "a reduction does not take registers of %s", ELEMENT_NAMES[int(element)]);
    Joined halves = from.pair ? Joined(from, src) : Joined();
    const int step = size >> from.pair, shift = 64 - 8 * size;
    Temporary out;
    int index = 0;
    memset(out.bytes, 0, WIDTH);
    if (floats) {
        float lanes[LANES<uint16_t>], results[LANES<uint16_t>] = {};
        const float neutral = how == SUM ? 0 : how == MAXIMUM ? -__builtin_inff() : __builtin_inff();
        size == 2 ? widen(element, lanes, src->bytes) : void(memcpy(lanes, src->bytes, WIDTH));
        for (int i = 0; i < count; ++i) lanes[i] = mask.bytes[i * step] & 1 ? lanes[i] : neutral;
        reduce_lanes(how, lanes, count, results, group, index, size == 2);
        size == 2 ? narrow(element, out.bytes, results) : void(memcpy(out.bytes, results, WIDTH));
    } else {
        // Flipping the sign bit makes unsigned numbers compare as signed ones.
        int64_t lanes[WIDTH], results[WIDTH];
        const int64_t flip = signs || how == SUM ? 0 : INT64_MIN;
        const auto value = [&](uint64_t top) { return (signs ? int64_t(top) >> shift : int64_t(top >> shift)) ^ flip; };
        const uint64_t lowest = signs ? 1ul << 63 : 0;
        for (int i = 0; i < count; ++i) {
            uint64_t bits = 0;
            memcpy(&bits, (from.pair ? halves[i / per_register] : *src).bytes + i % per_register * size, size);
            lanes[i] = value(mask.bytes[i * step] & 1 ? bits << shift : how == SUM ? 0 : how == MAXIMUM ? lowest : ~lowest);
        }
        reduce_lanes(how, lanes, count, results, group, index, false);
        for (int i = 0; i < count / group; ++i) memcpy(out.bytes + i * to.size, &(results[i] ^= flip), to.size);
    }
    const bool indexed = how != SUM && group_bytes == WIDTH && size < 8;
    if (indexed) memcpy(out.bytes + size, &index, size);
    for (int i = 0; (src->tainted || src[from.pair].tainted || mask.tainted) && i < count; ++i) {
        Byte label = highest_label(mask, i * step, 1);
        for (int high = 0; high <= from.pair && mask.bytes[i * step] & 1; ++high) {
            label = greater(label, highest_label(src[high], i * step, step));
        }
        Byte* const lane = label ? out.labels() + i / group * to.size : nullptr;
        if (lane && label > *lane) memset(lane, label, to.size << indexed);
    }
    if (traces) {
        const char* const name = how == SUM ? "ReduceSum" : how == MAXIMUM ? "ReduceMax" : "ReduceMin";
        trace_reduction(name, out, to, from.pair ? halves.halves : src, from, group, mask, indexed);
    }
    consume(out, *src, extent(mask, step)), out.sources |= mask.sources, ++work.computing;
    if (!to.pair) return assign(*dst, out);
    const Filled zeros(to, 0);
    deinterleave(Joined::part(to), dst, dst + 1, &out, &zeros);
}

void histogram(int bin, bool cumulative, Register& dst, const Register& src, const Register& mask) {
    constexpr int BINS = LANES<uint16_t>;
    uint16_t counts[2 * BINS] = {};
    Byte label = 0;
    for (int i = 0; i < WIDTH; ++i) {
        counts[src.bytes[i]] += mask.bytes[i] & 1;
        label = greater(label, greater<Byte>(highest_label(mask, i, 1), mask.bytes[i] & 1 ? highest_label(src, i, 1) : 0));
    }
    for (int i = 1; cumulative && i < 2 * BINS; ++i) counts[i] += counts[i - 1];
    Temporary out;
    for (int i = 0; i < BINS; ++i) as<uint16_t>(out.bytes)[i] = as<uint16_t>(dst.bytes)[i] + counts[bin % 2 * BINS + i];
    if (label) memset(out.labels(), label, WIDTH);
    propagate(out, dst, 2), inherit(out, dst, WIDTH), consume(out, src, extent(mask, 1));
    assign(dst, out), work.computing += 8;
}

// Counting downwards ends with `first`.
void count_up(Kind kind, bool downwards, Register* dst, uint64_t first) {
    const int lanes = WIDTH / kind.size, last = (lanes << kind.pair) - 1;
    Joined halves;
    for (int high = 0; high <= kind.pair; ++high) {
        Temporary steps;
        float wide[LANES<uint16_t>];
        const auto step = [&](int i) { return downwards ? last - high * lanes - i : high * lanes + i; };
        if (is_integer(kind.element)) {
            by_size(kind.size, [&]<class T>(T) { for (int i = 0; i < LANES<T>; ++i) as<T>(steps.bytes)[i] = step(i); });
        } else {
            for (int i = 0; i < LANES<uint16_t>; ++i) wide[i] = step(i);
            kind.size == 2 ? narrow(kind.element, steps.bytes, wide) : void(memcpy(steps.bytes, wide, WIDTH));
        }
        compute(Operation::add, single(kind), {}, kind.pair ? &halves[high] : dst, &steps, first, all_lanes);
    }
    if (kind.pair) halves.split(kind, dst);
}

}  // namespace mcore::reg
