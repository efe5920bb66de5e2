// What every operation does around its arithmetic: masks, labels, and the loads behind a value.
#include "unit.h"

namespace mcore::reg {
namespace {

constexpr Register all_enabled = [] {
    Register mask{};
    for (Byte& each : mask.bytes) each = 1;
    return mask;
}();

Read cut(Read read, int extent) {
    read.bytes = lesser<int>(read.bytes, (extent * read.span + WIDTH - 1) / WIDTH);
    return read;
}

template <class T>
T highest_byte(T lane) {
    T most = 0;
    for (size_t i = 0; i < sizeof(T); ++i) most = greater<T>(most, lane >> 8 * i & 255);
    return most * EACH_BYTE<T>;
}

void raise(Byte* __restrict labels, const Byte* __restrict by) {
    for (int i = 0; i < WIDTH; ++i) labels[i] = greater(labels[i], by[i]);
}

bool any(const Byte* labels) {
    uint64_t seen = 0;
    for (int i = 0; i < WIDTH / 8; ++i) seen |= as<uint64_t>(labels)[i];
    return seen;
}

void copy_provenance(Register& dst, const Register& out) {
    memcpy(dst.reads, out.reads, sizeof dst.reads);
    dst.read_count = out.read_count, dst.sources = out.sources;
}

}  // namespace

const Register& all_lanes = all_enabled;

void blank(Register& made) {
    memset(made.bytes, 0xFF, WIDTH), memset(made.shadow, BLANK, WIDTH);
    made.sources = {}, made.read_count = 0, made.tainted = true, made.history = uint32_t(Maker::NOTHING);
}

int extent(const Register& mask, int size) {
    constexpr uint64_t FIRST_BYTES[] = {0x0101010101010101, 0x0001000100010001, 0x0000000100000001, 1};
    for (int word = WIDTH / 8 - 1; word >= 0; --word) {
        const uint64_t on = as<uint64_t>(mask.bytes)[word] & FIRST_BYTES[__builtin_ctz(size)];
        if (on) return 8 * word + (63 - __builtin_clzl(on)) / 8 + size;
    }
    return 0;
}

void use(const Register& from, int extent) {
    for (int i = 0; i < from.read_count; ++i) {
        const Read read = cut(from.reads[i], extent);
        note_read(read.start, read.start + read.bytes);
    }
}

void consume(Register& out, const Register& from, int extent) {
    use(from, extent), out.sources |= from.sources;
}

void inherit(Register& out, const Register& from, int extent) {
    out.sources |= from.sources;
    for (int i = 0; i < from.read_count; ++i) {
        const Read read = cut(from.reads[i], extent);
        Read *same = out.reads, *const end = out.reads + out.read_count;
        while (same < end && (same->start != read.start || same->span != read.span)) ++same;
        if (same < end) same->bytes = greater(same->bytes, read.bytes);
        else if (out.read_count < std::extent_v<decltype(out.reads)>) out.reads[out.read_count++] = read;
        else note_read(read.start, read.start + read.bytes);
    }
}

void propagate(Temporary& out, const Register& from, int size) {
    if (!from.tainted) return;
    Byte lanes[WIDTH];
    by_size(size, [&]<class T>(T) {
        for (int i = 0; i < LANES<T>; ++i) as<T>(lanes)[i] = highest_byte(as<T>(from.shadow)[i]);
    });
    raise(out.labels(), lanes);
}

Byte highest_label(const Register& from, int offset, int bytes) {
    Byte most = 0;
    for (int i = 0; from.tainted && i < bytes; ++i) most = greater(most, from.shadow[offset + i]);
    return most;
}

void blend(Byte* to, const Byte* from, const Register& mask, int size, bool merging) {
    by_size(size, [&]<class T>(T) {
        if (!merging) {
#pragma GCC ivdep
            for (int i = 0; i < LANES<T>; ++i) as<T>(to)[i] = as<T>(from)[i] & -T(as<T>(mask.bytes)[i] & 1);
            return;
        }
#pragma GCC ivdep
        for (int i = 0; i < LANES<T>; ++i) {
            const T on = -T(as<T>(mask.bytes)[i] & 1);
            as<T>(to)[i] = (as<T>(from)[i] & on) | (as<T>(to)[i] & ~on);
        }
    });
}

void assign(Register& dst, const Register& out) {
    memcpy(dst.bytes, out.bytes, WIDTH);
    if ((dst.tainted = out.tainted && any(out.shadow))) memcpy(dst.shadow, out.shadow, WIDTH);
    copy_provenance(dst, out), dst.history = out.history;
}

// `mask` may be `dst`.
void finish(Register& dst, const Register& out, const Register& mask, int size, bool merging) {
    if (traces) dst.history = blended_history(dst, out, mask, size, merging);
    const bool keeps_labels = merging && dst.tainted;
    if (out.tainted || keeps_labels || mask.tainted) {
        static constexpr Byte none[WIDTH] = {};
        Byte labels[WIDTH], lanes[WIDTH];
        memcpy(labels, dst.shadow, WIDTH);
        blend(labels, out.tainted ? out.shadow : none, mask, size, keeps_labels);
        if (mask.tainted) {
            for (int i = 0; i < WIDTH; ++i) lanes[i] = mask.shadow[i & -size];
            raise(labels, lanes);
        }
        memcpy(dst.shadow, labels, WIDTH), dst.tainted = any(labels);
    } else {
        dst.tainted = false;
    }
    const Sources steering = mask.sources;
    if (merging) inherit(dst, out, WIDTH);
    else copy_provenance(dst, out);
    dst.sources |= steering;
    blend(dst.bytes, out.bytes, mask, size, merging);
}

}  // namespace mcore::reg
