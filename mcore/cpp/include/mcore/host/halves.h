// opbase's 16-bit floats, with which a tiling function prepares constants for its kernel.
#pragma once

namespace mcore {
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif
}  // namespace mcore

namespace Ops::Base {

struct fp16_t {
    uint16_t val = 0;
    fp16_t() = default;
    fp16_t(uint16_t bits) : val(bits) {}
    template <class Number>
    fp16_t(Number value) : val(__builtin_bit_cast(uint16_t, mcore::Half(value))) {}
    fp16_t& operator=(uint16_t value) { return *this = fp16_t(float(value)); }
    float toFloat() const { return __builtin_bit_cast(mcore::Half, val); }
    operator float() const { return toFloat(); }
};

struct bfloat16 {
    uint16_t value = 0;
    struct from_bits_t {};
    static constexpr from_bits_t from_bits() { return {}; }
    bfloat16() = default;
    constexpr bfloat16(uint16_t bits, from_bits_t) : value(bits) {}
    template <class Number>
    bfloat16(Number from) {
        const auto word = __builtin_bit_cast(uint32_t, float(from));
        value = from != from ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    }
    operator float() const { return __builtin_bit_cast(float, uint32_t(value) << 16); }
};

}  // namespace Ops::Base
