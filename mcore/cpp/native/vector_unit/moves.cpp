// Operations that make or move lanes, and compute nothing from them.
#include "unit.h"

namespace mcore::reg {
namespace {

// Each half of a pair is moved like a register of narrower elements.
template <class Move>
void each_half(Kind kind, Move move) {
    for (int high = 0; high <= kind.pair; ++high) move(high, kind.size >> kind.pair), ++work.computing;
}

void pairwise(Kind kind, Register* first, Register* second, const Register* a, const Register* b,
              void (*move)(int size, bool second, Byte*, const Byte*, const Byte*)) {
    each_half(kind, [&](int high, int size) {
        Temporary out[2];
        for (int which : {0, 1}) {
            rearrange(out[which], a[high], b[high], [&](Byte* to, const Byte* a, const Byte* b) {
                move(size, which, to, a, b);
            });
        }
        consume(*out, a[high]), consume(*out, b[high]), out[1].sources = out->sources;
        assign(first[high], out[0]), assign(second[high], out[1]);
    });
}

}  // namespace

void fill(Kind kind, bool merging, Register* dst, uint64_t bits, const Register* mask) {
    each_half(kind, [&](int high, int size) {
        Temporary out;
        by_size(size, [&]<class T>(T) {
            for (int i = 0; i < LANES<T>; ++i) as<T>(out.bytes)[i] = bits >> high * 8 * size;
        });
        out.sources = scalar_loads;
        if (traces) trace_fill(out, kind, bits, high);
        mask ? finish(dst[high], out, *mask, size, merging) : assign(dst[high], out);
    });
}

void spread(Kind kind, bool merging, bool highest, Register* dst, const Register* src, const Register& mask) {
    each_half(kind, [&](int high, int size) {
        Temporary out;
        rearrange(out, src[high], src[high], [&](Byte* to, const Byte* from, const Byte*) {
            by_size(size, [&]<class T>(T) {
                const T lane = as<T>(from)[highest ? LANES<T> - 1 : 0];
                for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = lane;
            });
        });
        consume(out, src[high], highest ? WIDTH : size);
        finish(dst[high], out, mask, size, merging);
    });
}

void move(Kind kind, bool merging, Register* dst, const Register* src, const Register* mask) {
    each_half(kind, [&](int high, int size) {
        Temporary out;
        rearrange(out, src[high], src[high], [](Byte* to, const Byte* from, const Byte*) { memcpy(to, from, WIDTH); });
        inherit(out, src[high], mask ? extent(*mask, size) : WIDTH);
        mask ? finish(dst[high], out, *mask, size, merging) : assign(dst[high], out);
    });
}

void select(Kind kind, Register* dst, const Register* a, const Register* b, const Register& mask) {
    each_half(kind, [&](int high, int size) {
        Temporary out;
        assign(out, b[high]);
        move({Element::other, uint8_t(size)}, true, &out, a + high, &mask), --work.computing;
        assign(dst[high], out);
    });
}

void interleave(Kind kind, Register* low, Register* high, const Register* a, const Register* b) {
    pairwise(kind, low, high, a, b, [](int size, bool high, Byte* __restrict to, const Byte* a, const Byte* b) {
        by_size(size, [&]<class T>(T) {
            const T *x = as<T>(a + high * WIDTH / 2), *y = as<T>(b + high * WIDTH / 2);
            for (int i = 0; i < LANES<T> / 2; ++i) as<T>(to)[2 * i] = x[i], as<T>(to)[2 * i + 1] = y[i];
        });
    });
}

void deinterleave(Kind kind, Register* even, Register* odd, const Register* a, const Register* b) {
    pairwise(kind, even, odd, a, b, [](int size, bool odd, Byte* to, const Byte* a, const Byte* b) {
        Byte both[2 * WIDTH + 8];
        memcpy(both, a, WIDTH), memcpy(both + WIDTH, b, WIDTH);
        by_size(size, [&]<class T>(T) {
            for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = as<T>(both + odd * size)[2 * i];
        });
    });
}

void pack(int size, bool high, Register& dst, const Register& src) {
    Temporary out;
    rearrange(out, src, src, [&](Byte* __restrict to, const Byte* from, const Byte*) {
        memset(to, 0, WIDTH);
        by_size(size, [&]<class T>(T) {
            for (int i = 0; i < LANES<T> / 2; ++i) as<T>(to + high * WIDTH / 2)[i] = as<T>(from)[2 * i];
        });
    });
    high ? consume(out, src) : inherit(out, src, WIDTH);
    for (int i = 0; i < out.read_count; ++i) out.reads[i].span = lesser(2 * out.reads[i].span, 1 << 14);
    assign(dst, out), ++work.computing;
}

void unpack(Kind from, bool high, Register& dst, const Register& src) {
    Temporary out;
    rearrange(out, src, src, [&](Byte* __restrict to, const Byte* bytes, const Byte*) {
        by_size(from.size, [&]<class T>(T) {
            const T signs = is_signed(from.element) && to == out.bytes ? ~T(0) : 0;
            for (int i = 0; i < LANES<T> / 2; ++i) {
                const T lane = as<T>(bytes + high * WIDTH / 2)[i];
                as<T>(to)[2 * i] = lane, as<T>(to)[2 * i + 1] = -T(lane >> (8 * sizeof(T) - 1)) & signs;
            }
        });
    });
    high ? consume(out, src) : inherit(out, src, WIDTH / 2);
    for (int i = 0; i < out.read_count; ++i) out.reads[i].span = (out.reads[i].span + 1) / 2;
    assign(dst, out), ++work.computing;
}

void unpack_to_pair(Kind from, Register* dst, const Register& src) {
    Joined(src, from).split({Element::other, uint8_t(2 * from.size)}, dst);
}

void permute(int size, Register& dst, const Register& src, const Register& index) {
    Temporary out;
    rearrange(out, src, src, [&](Byte* to, const Byte* from, const Byte*) {
        by_size(size, [&]<class T>(T) {
            for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = as<T>(from)[as<T>(index.bytes)[i] % LANES<T>];
        });
    });
    propagate(out, index, size), consume(out, src), inherit(out, index, WIDTH);
    assign(dst, out), work.computing += 4;
}

void squeeze(int size, bool counted, Register& dst, const Register& src, const Register& mask) {
    Temporary out;
    int kept = 0;
    Byte shifting = 0;  // A tainted bit of the mask moves all that follows it.
    memset(out.bytes, 0, WIDTH);
    for (int at = 0; at < WIDTH; at += size) {
        shifting = greater(shifting, highest_label(mask, at, 1));
        if (!(mask.bytes[at] & 1)) continue;
        memcpy(out.bytes + kept, src.bytes + at, size);
        if (const Byte label = greater(shifting, highest_label(src, at, size))) memset(out.labels() + kept, label, size);
        kept += size;
    }
    if (traces) trace_squeeze(out, src, mask, size);
    consume(out, src, extent(mask, size)), out.sources |= mask.sources;
    assign(dst, out), work.computing += 5;
    if (!counted) return;
    mcore_vector_unit.squeezed = kept;
    if (shifting && mcore_vector_unit.shadow) report_use(Flaw::UNDEFINED_COUNT, current_site(), shifting);
}

void count_enabled(int size, Register& dst, const Register& mask) {
    Temporary out;
    uint64_t count = 0;
    Byte label = 0;
    for (int at = 0; at < WIDTH; at += size) {
        memcpy(out.bytes + at, &count, size);
        if (label) memset(out.labels() + at, label, size);
        count += mask.bytes[at] & 1, label = greater(label, highest_label(mask, at, 1));
    }
    out.sources = mask.sources, assign(dst, out), work.computing += 4;
}

// Every `step`-th of the first `count` lanes.
void enable(Register& mask, int size, uint32_t count, int step) {
    by_size(size, [&]<class T>(T) {
        const int lanes = lesser<uint32_t>(count, LANES<T>);
        for (int i = 0; i < LANES<T>; ++i) as<T>(mask.bytes)[i] = i < lanes;
        for (int i = 0; step > 1 && i < lanes; ++i) as<T>(mask.bytes)[i] = i % step == 0;
    });
    mask.sources = scalar_loads, mask.history = mask.read_count = mask.tainted = 0;
}

void mask_from_bits(Register& mask, int size, const Register& src, int offset) {
    Temporary out;
    for (int i = 0; i < WIDTH; ++i) {
        const int bit = (offset * WIDTH + i) / size;
        out.bytes[i] = src.bytes[bit / 8] >> bit % 8 & 1;
        if (src.tainted) out.labels()[i] = src.shadow[bit / 8];
    }
    consume(out, src, (offset + 1) * BLOCK / size), assign(mask, out), work.computing += 4;
}

void mask_from_register(Register& mask, int size) {
    Temporary bits;
    for (int64_t word : {0, 1}) as<uint64_t>(bits.bytes)[word] = call<uint64_t>("vector_mask", word);
    mask_from_bits(mask, size, bits, 0), work.computing -= 3;
}

}  // namespace mcore::reg
