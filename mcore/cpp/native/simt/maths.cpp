// The parts of the SIMT maths library that the C library lacks.
#include "mcore/simt.h"

namespace mcore::simt {

constexpr double ROOT_PI = 1.77245385090551602730;

long double rounded(long double value, int digits, int lowest, Rounding rounding) {
    if (!value || !__builtin_isfinite(value)) return value;
    const int own = __builtin_ilogbl(value) + 1 - digits, unit = own > lowest ? own : lowest;
    long double units = __builtin_ldexpl(value, -unit);
    switch (rounding) {
        case Rounding::NEAREST: units = __builtin_rintl(units); break;
        case Rounding::INWARDS: units = __builtin_truncl(units); break;
        case Rounding::DOWN: units = __builtin_floorl(units); break;
        case Rounding::UP: units = __builtin_ceill(units); break;
        case Rounding::AWAY: units = __builtin_roundl(units); break;
        case Rounding::ODD:
            if (units != __builtin_truncl(units)) units = 2 * __builtin_floorl(units / 2) + 1;
    }
    return __builtin_ldexpl(units, unit);
}

// Newton's method on the logarithm, which is concave, and so converges from any start.
double inverse_erfc(double value) {
    if (!(value > 0 && value < 2)) return value == 0 ? __builtin_inf() : value == 2 ? -__builtin_inf() : __builtin_nan("");
    if (value > 1) return -inverse_erfc(2 - value);
    double root = __builtin_sqrt(-__builtin_log(value));
    for (int turn = 0; turn < 8; ++turn) {
        root += __builtin_log(__builtin_erfc(root) / value) * scaled_erfc(root) * ROOT_PI / 2;
    }
    return root;
}

double scaled_erfc(double value) {
    if (!(value > 25)) return __builtin_exp(value * value) * __builtin_erfc(value);
    const double small = 1 / (2 * value * value);
    return (1 - small * (1 - 3 * small * (1 - 5 * small))) / (value * ROOT_PI);
}

// By its power series. Beyond 100 the result is too large for a float.
double bessel_i(int order, double value) {
    if (__builtin_fabs(value) > 100) return __builtin_copysign(__builtin_inf(), order ? value : 1);
    double term = order ? value / 2 : 1, sum = term;
    for (int k = 1; __builtin_fabs(term) > 1e-17 * __builtin_fabs(sum); ++k) {
        sum += term *= value * value / (4 * k * (k + order));
    }
    return value != value ? value : sum;
}

double sine_of_pi_times(double value) {
    const double turn = __builtin_remainder(value, 2), size = __builtin_fabs(turn);
    const double sine = __builtin_sin(PI * (size > 0.5 ? 1 - size : size));
    return __builtin_copysign(sine, sine ? turn : value);
}

uint64_t reversed(uint64_t bits) {
    uint64_t result = 0;
    for (int bit = 0; bit < 64; ++bit) result = result << 1 | (bits >> bit & 1);
    return result;
}

uint32_t permuted(uint64_t bytes, uint32_t selectors) {
    uint32_t result = 0;
    for (int byte = 0; byte < 4; ++byte) result |= (bytes >> 8 * (selectors >> 4 * byte & 7) & 0xFF) << 8 * byte;
    return result;
}

}  // namespace mcore::simt
