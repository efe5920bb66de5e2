// Conversions. A cast moves no lane: a narrow element has one of the slots of a wide lane.
#include "unit.h"

namespace mcore::reg {
namespace {

#include "generated/small_floats.h"

constexpr int MOST = LANES<uint16_t>;

// A float format, with three of its codes less their sign. One that lacks infinity or NaN has the code
// that a cast gives instead.
struct Format { int bits, fraction_bits, least_exponent; uint32_t largest, infinity, nan; };
constexpr Format format_of(Element element) {
    switch (element) {
        case Element::f16: return {16, 10, -14, 0x7BFF, 0x7C00, 0x7FFF};
        case Element::bf16: return {16, 7, -126, 0x7F7F, 0x7F80, 0x7FFF};
        case Element::e5m2: return {8, 2, -14, 0x7B, 0x7C, 0x7F};
        case Element::e4m3: return {8, 3, -6, 0x7E, 0x7F, 0x7F};
        case Element::e2m1: return {4, 1, 0, 7, 7, 0};
        default: return {4, 2, 0, 7, 7, 0};
    }
}

struct Overflow { bool saturates, keeps_nan; };

void to_floats(Format format, int mode, Overflow overflow, uint32_t* __restrict codes, const float* values, int count) {
    const uint32_t least = format.least_exponent + 127, nearest = mode <= CAST_RINT, away = mode == CAST_ROUND;
    const uint32_t odd = mode == CAST_ODD, outwards[] = {mode == CAST_CEIL, mode == CAST_FLOOR};
    const uint32_t infinity = overflow.saturates ? format.largest : format.infinity;
    const uint32_t nan = overflow.saturates && !overflow.keeps_nan ? 0 : format.nan;
    for (int i = 0; i < count; ++i) {
        const uint32_t sign = bits_of(values[i]) >> 31, size = bits_of(values[i]) & ~0u >> 1;
        const uint32_t exponent = greater(size >> 23, 1u), significand = size - ((exponent - 1) << 23);
        const uint32_t kept = greater(exponent, least);
        const uint32_t shift = lesser(23 - format.fraction_bits + kept - exponent, 30u), lost = (1u << shift) - 1;
        const uint32_t out = (outwards[0] & ~sign) | (outwards[1] & sign);
        const uint32_t bias = (-nearest & (lost / 2 + (significand >> shift & 1))) | (-away & (lost / 2 + 1)) | (-out & lost);
        uint32_t code = ((kept - least) << format.fraction_bits) + ((significand + bias) >> shift);
        code |= odd & ((significand & lost) != 0);
        const uint32_t beyond = nearest | away | out | (size == 0x7F800000) ? infinity : format.largest;
        code = code > format.largest ? beyond : code;
        codes[i] = size > 0x7F800000 ? nan : code | sign << (format.bits - 1);
    }
}

// Hybrid rounding compares the lost bits with the source's lowest ones, for large exponents.
uint32_t to_hifloat8(float value, bool hybrid, bool from_half, Overflow overflow) {
    const uint32_t bits = bits_of(value), size = bits & ~0u >> 1, sign = bits >> 31 << 7;
    if (value != value) return overflow.saturates ? 0 : 0x80;
    int exponent = int(size >> 23) - 127;
    if (exponent < -23) return 0;
    const auto fraction_bits = [&] { return exponent < -15 ? 0 : exponent * exponent < 16 ? 3 : exponent * exponent < 64 ? 2 : 1; };
    const int shift = exponent == -23 ? 24 : 23 - fraction_bits();
    const uint32_t significand = (size & 0x7FFFFF) | 1 << 23, lost = significand << (32 - shift);
    bool up = lost >> 31;
    if (hybrid && exponent * exponent >= 16) up = from_half ? lost >> 30 >= (size >> 12 & 2) + 1 : lost >> 18 >= (size & 0x3FFF);
    if (exponent == -23) return up ? sign | 1 : 0;
    const uint32_t rounded = ((size >> shift) + up) << shift;
    exponent = int(rounded >> 23) - 127;
    if (rounded > bits_of(32768)) return sign | (overflow.saturates ? 0x6E : 0x6F);
    if (exponent < -15) return sign | (exponent + 23);
    const uint32_t power = exponent < 0 ? -exponent : exponent, fraction = (rounded & 0x7FFFFF) >> (23 - fraction_bits());
    if (!power) return sign | 0x08 | fraction;
    const int width = 32 - __builtin_clz(power);
    const uint32_t prefix = width == 1 ? 0x10 : (width - 1) << 5, top = 1 << (width - 1);
    return sign | prefix | ((power - top) | (exponent < 0 ? top : 0)) << fraction_bits() | fraction;
}

void round_whole(int mode, float* values, int count) {
    const auto each = [&](auto round) { for (int i = 0; i < count; ++i) values[i] = round(values[i]); };
    switch (mode) {
        case CAST_FLOOR: return each([](float x) { return __builtin_floorf(x); });
        case CAST_CEIL: return each([](float x) { return __builtin_ceilf(x); });
        case CAST_TRUNC: return each([](float x) { return __builtin_truncf(x); });
        // Adding exactly a half would carry the float just under it up to 1.
        case CAST_ROUND: return each([](float x) { return __builtin_truncf(x + __builtin_copysignf(0.49999997f, x)); });
        default: return each([](float x) { return __builtin_rintf(x); });
    }
}

float integer_to_float(int64_t value, int mode) {
    const uint64_t size = value < 0 ? -uint64_t(value) : value;
    const int shift = 40 - __builtin_clzl(size | 1);
    if (shift <= 0 || mode <= CAST_RINT) return value;
    const uint64_t lost = (1ul << shift) - 1;
    const uint64_t bias = mode == CAST_ROUND ? lost / 2 + 1 : mode == (value < 0 ? CAST_FLOOR : CAST_CEIL) ? lost : 0;
    return __builtin_copysignf((size + bias) & ~lost, value);
}

int bits_in(Kind kind) { return has_nibbles(kind.element) ? 4 : 8 * kind.size; }

void decode(Element element, float* __restrict values, const uint64_t* codes, int count) {
    if (element == Element::f16) {
        Byte halves[WIDTH];
        for (int i = 0; i < MOST; ++i) as<uint16_t>(halves)[i] = codes[i];
        return widen(element, values, halves);
    }
    const int shift = element == Element::bf16 ? 16 : 0;
    if (const uint32_t* table = small_float_values(element)) {
        for (int i = 0; i < count; ++i) values[i] = float_of(table[uint8_t(codes[i])]);
    } else {
        for (int i = 0; i < count; ++i) values[i] = float_of(uint32_t(codes[i]) << shift);
    }
}

// Converts elements that lie in the low bits of words. A float is rounded to a whole number if the
// type stays the same.
void convert(Kind to, Kind from, Conversion how, uint64_t* __restrict words, int count) {
    const bool decides = !control_bit(60) && how.saturation >= 0;
    const bool saturates = decides ? how.saturation : !control_bit(is_integer(to.element) ? 59 : 48);
    const int64_t most = ~0ul >> (64 - bits_in(to) + is_signed(to.element)), least = is_signed(to.element) ? ~most : 0;
    float values[MOST];
    if (is_integer(from.element)) {
        const int unused = is_signed(from.element) ? 64 - bits_in(from) : 0;
        for (int i = 0; i < count; ++i) words[i] = int64_t(words[i] << unused) >> unused;
        if (is_integer(to.element)) {
            if (!saturates && to.size <= from.size) return;
            for (int i = 0; i < count; ++i) words[i] = lesser(greater(int64_t(words[i]), least), most);
            return;
        }
        for (int i = 0; i < count; ++i) values[i] = int64_t(words[i]);
        for (int i = 0; how.rounding > CAST_RINT && i < count; ++i) values[i] = integer_to_float(words[i], how.rounding);
    } else {
        decode(from.element, values, words, count);
        if (is_integer(to.element) || to.element == from.element) round_whole(how.rounding, values, count);
    }
    if (is_integer(to.element)) {
        // A number that wraps keeps its low bits, but an infinity saturates in any mode.
        const float top = saturates ? float(most) : 0x1p63f, bottom = saturates ? float(least) : -0x1p63f;
        for (int i = 0; i < count; ++i) {
            const float x = values[i];
            const int64_t whole = (x > bottom) & (x < top) ? x : 0.f;
            const bool limited = saturates | (__builtin_fabsf(x) == __builtin_inff());
            words[i] = limited & (x >= top) ? most : limited & (x <= bottom) ? least : whole;
        }
        return;
    }
    const Overflow overflow{saturates && to.element != from.element, to.size == 1 && control_bit(50)};
    uint32_t codes[MOST];
    if (to.element == Element::f32) {
        memcpy(codes, values, sizeof codes);
    } else if (to.element == Element::e8m0) {
        for (int i = 0; i < count; ++i) codes[i] = bits_of(values[i]) >> 23;
    } else if (to.element == Element::hif8) {
        for (int i = 0; i < count; ++i) codes[i] = to_hifloat8(values[i], how.rounding == CAST_HYBRID, from.size == 2, overflow);
    } else {
        const bool exact = from.size == 1 || (from.element == Element::f16 && to.element == Element::bf16);
        to_floats(format_of(to.element), how.rounding, exact ? Overflow{} : overflow, codes, values, count);
    }
    for (int i = 0; i < count; ++i) words[i] = codes[i];
}

}  // namespace

void widen(Element element, float* __restrict out, const Byte* halves) {
    if (element == Element::bf16) {
        for (int i = 0; i < MOST; ++i) out[i] = float_of(uint32_t(as<uint16_t>(halves)[i]) << 16);
        return;
    }
#ifdef __F16C__  // g++ 12 does not vectorise the plain loop.
    using Eight = short __attribute__((vector_size(16), aligned(2)));
    using Wide = float __attribute__((vector_size(32), aligned(4)));
    for (int i = 0; i < MOST / 8; ++i) ((Wide*)out)[i] = __builtin_ia32_vcvtph2ps256(((const Eight*)halves)[i]);
#else
    for (int i = 0; i < MOST; ++i) out[i] = as<half>(halves)[i];
#endif
}

float value_of(Element element, uint64_t bits) {
    if (element == Element::f32 || element == Element::bf16) return float_of(bits << (element == Element::bf16 ? 16 : 0));
    if (element == Element::f16) return *as<half>((const Byte*)&bits);
    if (const uint32_t* table = has_nibbles(element) ? nullptr : small_float_values(element)) return float_of(table[uint8_t(bits)]);
    const int unused = element <= Element::i64 ? 64 - (8 << int(element)) : 0;
    return is_signed(element) ? float(int64_t(bits << unused) >> unused) : float(bits);
}

// Rounds floats to 16 bits, as arithmetic does with its results.
void narrow(Element element, Byte* __restrict halves, const float* values) {
    uint16_t* const codes = as<uint16_t>(halves);
    if (element == Element::bf16) {
        for (int i = 0; i < MOST; ++i) codes[i] = bfloat16_t(values[i]).bits;
        return;
    }
#ifdef __F16C__
    using Eight = short __attribute__((vector_size(16), aligned(2)));
    using Wide = float __attribute__((vector_size(32), aligned(4)));
    for (int i = 0; i < MOST / 8; ++i) ((Eight*)halves)[i] = __builtin_ia32_vcvtps2ph256(((const Wide*)values)[i], 0);
#else
    for (int i = 0; i < MOST; ++i) as<half>(halves)[i] = values[i];
#endif
    if (control_bit(48) || !control_bit(60)) return;
    for (int i = 0; i < MOST; ++i) codes[i] = (codes[i] & 0x7FFF) > 0x7C00 ? 0 : codes[i] - ((codes[i] & 0x7FFF) == 0x7C00);
}

uint64_t cast(Kind to, Kind from, Conversion how, uint64_t element) {
    uint64_t words[MOST] = {element};
    measure_buffers(), convert(to, from, how, words, 1);
    return words[0];
}

void cast(Kind to, Kind from, Conversion how, Register* dst, const Register* src, const Register& mask) {
    if (to.pair || from.pair) {
        constexpr Kind WORDS{Element::u32, 4};
        Joined out, in = from.pair ? Joined(from, src) : Joined(*src, WORDS), masks(mask, BYTES);
        Register result[2];
        for (int i : {0, 1}) cast(single(to), single(from), {0, how.saturation, how.rounding}, &out[i], &in[i], masks[i]);
        deinterleave(WORDS, result, result + 1, &out[0], &out[1]);
        return move(to, how.merging, dst, result, &mask);
    }
    // Two elements of 4 bits share a slot, and go with two lanes of 16 bits.
    const bool packs = has_nibbles(to.element), unpacks = has_nibbles(from.element);
    const int wide = packs || unpacks ? 4 : greater(to.size, from.size), count = WIDTH / wide;
    const int slot = greater<int>(how.layout, 0) * lesser(to.size, from.size) % wide;
    const int from_shift = from.size < to.size ? 8 * slot : 0, to_shift = to.size < from.size ? 8 * slot : 0;
    const int from_bits = packs ? 32 : 8 * from.size, to_bits = unpacks ? 32 : 8 * to.size;
    uint64_t words[MOST];
    Temporary out, source, enabled;
    by_size(wide, [&]<class T>(T) {
        const T taken = T(~T(0)) >> (8 * wide - from_bits), given = T(~T(0)) >> (8 * wide - to_bits);
        for (int i = 0; i < LANES<T>; ++i) words[i] = as<T>(src->bytes)[i] >> from_shift & taken;
        if (packs || unpacks) {
            const int in = bits_in(from), made = bits_in(to);
            for (int i = 0; i < count; ++i) words[count + i] = words[i] >> in, words[i] &= (1 << in) - 1;
            convert(to, from, how, words, 2 * count);
            for (int i = 0; i < count; ++i) words[i] = (words[i] & ((1 << made) - 1)) | words[count + i] << made;
        } else {
            convert(to, from, how, words, count);
        }
        for (int i = 0; i < LANES<T>; ++i) as<T>(out.bytes)[i] = (T(words[i]) & given) << to_shift;
        // The mask goes by the source's elements.
        rearrange(enabled, mask, mask, [&](Byte* to, const Byte* bits, const Byte*) {
            for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = as<T>(bits)[i] >> from_shift;
        });
        if (!(source.tainted = src->tainted)) return;
        for (int i = 0; i < LANES<T>; ++i) as<T>(source.shadow)[i] = as<T>(src->shadow)[i] >> from_shift & taken;
        propagate(out, source, wide);
        for (int i = 0; i < LANES<T>; ++i) as<T>(out.shadow)[i] &= given << to_shift;
    });
    if (traces) trace_cast(out, to, to_shift / 8, *src, from, from_shift / 8, enabled, wide);
    enabled.sources = mask.sources;
    inherit(out, *src, extent(enabled, wide));
    const bool between_floats = wide == 4 && to.element > Element::u64 && from.element > Element::u64 && to.size + from.size == 6;
    work.computing += between_floats ? 1 : 2;
    if (how.merging) finish(out, Temporary(out), enabled, wide, false), finish(*dst, out, mask, to.size, true);
    else finish(*dst, out, enabled, wide, false);
}

}  // namespace mcore::reg
