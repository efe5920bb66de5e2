// Every mode of load and store.
#include "unit.h"

namespace mcore::reg {
namespace {

VectorUnit& unit = mcore_vector_unit;

enum Shape { NONE, PLAIN, REPEATED, UNPACKED, SAMPLED, SPLIT, BLOCK_REPEATED, FIRST, PACKED, MERGED };
struct Distribution {
    Shape shape;
    int size;    // Of an element.
    int factor;  // How many times it is repeated, or how much wider its lane is.
};
constexpr Distribution LOADS[] = {
    {PLAIN, 1, 1},    {REPEATED, 1, 256}, {REPEATED, 2, 128}, {REPEATED, 4, 64}, {}, {},
    {REPEATED, 1, 2}, {REPEATED, 2, 2},   {SAMPLED, 1, 1},    {SAMPLED, 2, 1},   {},
    {SPLIT, 1, 1},    {SPLIT, 2, 1},      {UNPACKED, 1, 2},   {UNPACKED, 2, 2},  {BLOCK_REPEATED, 32, 8},
    {REPEATED, 2, 16}, {REPEATED, 4, 8},  {UNPACKED, 4, 2},   {SPLIT, 4, 1},     {UNPACKED, 1, 4},
    {}, {}, {}};
constexpr Distribution STORES[] = {
    {PLAIN, 1, 1},  {PLAIN, 2, 1},  {PLAIN, 4, 1},  {FIRST, 1, 1},  {FIRST, 2, 1},  {FIRST, 4, 1},
    {PACKED, 1, 2}, {PACKED, 2, 2}, {MERGED, 1, 1}, {MERGED, 2, 1}, {PACKED, 4, 2}, {MERGED, 4, 1},
    {PACKED, 1, 4}, {}, {}, {}, {PLAIN, 0, 1}};

void refuse_data(const Register& index) {
    if (!unit.computes && index.sources.latest) call("refuse_data");
}

// Loads two registers' worth.
void read_both(Site& site, int64_t at, Temporary* both, const void* identity, Read& read) {
    const int first = read_ub(site, at, WIDTH, both[0], 0, identity);
    const int second = read_ub(site, at + WIDTH, WIDTH, both[1], 0, identity);
    read = {uint32_t(at), uint16_t(first < WIDTH ? first : first + second), 2 * WIDTH};
    work.loading += 2;
}

void defer_read(Register& dst, Read read) { dst.reads[0] = read, dst.read_count = read.bytes > 0; }

// The narrow elements of a register, side by side.
template <class Narrow, class Wide>
void pack_lanes(Byte* to, const Byte* from) {
    for (int i = 0; i < LANES<Wide>; ++i) as<Narrow>(to)[i] = as<Wide>(from)[i];
}
template <class Narrow, class Wide>
void unpack_lanes(Byte* to, const Byte* from) {
    for (int i = 0; i < LANES<Wide>; ++i) as<Wide>(to)[i] = as<Narrow>(from)[i];
}
using Resize = void (*)(Byte*, const Byte*);
Resize resizing(Distribution how) {
    const bool out = how.shape == PACKED;
    if (how.factor == 4) return out ? pack_lanes<uint8_t, uint32_t> : unpack_lanes<uint8_t, uint32_t>;
    if (how.size == 1) return out ? pack_lanes<uint8_t, uint16_t> : unpack_lanes<uint8_t, uint16_t>;
    if (how.size == 2) return out ? pack_lanes<uint16_t, uint32_t> : unpack_lanes<uint16_t, uint32_t>;
    return out ? pack_lanes<uint32_t, uint64_t> : unpack_lanes<uint32_t, uint64_t>;
}

void repeat(Byte* to, const Byte* from, Distribution how) {
    if (how.shape == BLOCK_REPEATED) {
        for (int at = 0; at < WIDTH; at += BLOCK) memcpy(to + at, from, BLOCK);
        return;
    }
    by_size(how.size, [&]<class T>(T) {
        for (int i = 0; i < LANES<T>; i += how.factor) {
            const T element = as<T>(from)[i / how.factor];
            for (int copy = 0; copy < how.factor; ++copy) as<T>(to)[i + copy] = element;
        }
    });
}

// A lane that a tainted mask disables may be enabled on the chip, so its bytes take the label.
void write_disabled(Site& site, int64_t at, const Stored& from, const Register& mask, int lane_size,
                    int size, int first, int end) {
    for (int lane = first; mask.tainted && unit.shadow && lane < end; ++lane) {
        const Byte label = mask.shadow[lane * lane_size];
        if (!label || mask.bytes[lane * lane_size] & 1) continue;
        Byte labels[8];
        memset(labels, label, sizeof labels);
        write_ub(site, at + lane * size, size, ub + at + lane * size, labels, from);
    }
}

// Stores the enabled lanes among some, which lie `size` bytes apart in UB and in `image`.
void write_enabled(Site& site, int64_t at, const Register& image, Stored from,
                     const Register& mask, int lane_size, int size, int first, int end) {
    Byte labels[WIDTH];
    from.sources |= mask.sources;
    const Byte* shadow = image.tainted ? image.shadow : nullptr;
    if (mask.tainted) {
        for (int i = 0; i < WIDTH / lane_size * size; ++i) {
            labels[i] = greater(highest_label(image, i, 1), mask.shadow[i / size * lane_size]);
        }
        shadow = labels;
    }
    write_disabled(site, at, from, mask, lane_size, size, first, end);
    int count = 0;
    by_size(lane_size, [&]<class T>(T) {
        for (int lane = first; lane < end; ++lane) count += as<T>(mask.bytes)[lane] & 1;
    });
    for (int lane = first, stop; lane < end; lane = stop + 1) {
        stop = count == end - first ? end : lane;
        while (stop < end && mask.bytes[stop * lane_size] & 1) ++stop;
        const int offset = lane * size;
        if (traces) trace_store(at + offset, image, offset, (stop - lane) * size, shadow ? shadow + offset : nullptr);
        write_ub(site, at + offset, (stop - lane) * size, image.bytes + offset,
                shadow ? shadow + offset : nullptr, from);
    }
}

void store_lanes(Site& site, int64_t at, const Register& src, const Stored& from, const Register& mask, int size) {
    const int end = extent(mask, size);
    use(src, end), ++work.storing;
    write_enabled(site, at, src, from, mask, size, size, 0, (mask.tainted ? WIDTH : end) / size);
}

bool any_enabled(const Register& mask, int block, int size) {
    for (int at = block * BLOCK; at < (block + 1) * BLOCK; at += size) if (mask.bytes[at] & 1) return true;
    return false;
}

// A lane of a register of indices. Those of 64 bits count by their low halves.
struct Index { int64_t value; Byte label; };
Index index_at(Kind kind, const Register& index, int lane) {
    const int size = lesser<int>(kind.size, 4), offset = lane * (kind.pair ? 4 : kind.size);
    if (offset >= WIDTH) fail("parameter", "a register has too few indices for its elements");
    const Byte* at = index.bytes + offset;
    return {size == 2 ? *as<uint16_t>(at) : *as<uint32_t>(at), highest_label(index, offset, size)};
}

// The bits of a mask, with one for every `step` of them.
void pack_bits(Temporary& image, const Register& mask, int step) {
    memset(image.bytes, 0, BLOCK), image.sources = mask.sources;
    for (int bit = 0; bit < WIDTH / step; ++bit) {
        image.bytes[bit / 8] |= (mask.bytes[bit * step] & 1) << bit % 8;
        if (mask.tainted) image.labels()[bit / 8] = greater(image.labels()[bit / 8], mask.shadow[bit * step]);
    }
}

void release(Unaligned& held) {
    if (held.held) count_unflushed(site_numbered(held.site), -1);
    held.held = 0;
}

// Whole blocks go to UB, and the bytes after the last boundary stay in the unaligned register.
void stream(Site& site, int64_t at, const Register& src, const Stored& from, Unaligned& held, int bytes) {
    Byte data[BLOCK + WIDTH], labels[BLOCK + WIDTH] = {};
    if (held.held && held.start + held.held != at) {
        report(Flaw::UNFLUSHED, site_numbered(held.site), held.start, held.start + held.held, &site);
        release(held);
    }
    const int before = held.held, total = before + bytes;
    const int64_t start = at - before;
    memcpy(data, held.bytes, BLOCK), memcpy(labels, held.shadow, before);
    memcpy(data + before, src.bytes, WIDTH);
    if (src.tainted) memcpy(labels + before, src.shadow, WIDTH);
    const int leaving = greater<int64_t>(((start + total) & -BLOCK) - start, 0);
    bool tainted = src.tainted;
    for (int i = 0; i < before; ++i) tainted |= labels[i];
    use(src, bytes), ++work.storing, release(held);
    if (traces) trace_store(at, src, 0, bytes, labels + before);
    write_ub(site, start, leaving, data, tainted ? labels : nullptr, from);
    held.start = start + leaving, held.held = total - leaving, held.site = site.number;
    held.sources = from.sources, held.source = from.identity;
    memcpy(held.bytes, data + leaving, held.held), memcpy(held.shadow, labels + leaving, held.held);
    if (held.held) count_unflushed(site, 1);
}

}  // namespace

void load(int mode, Kind kind, Register* dst, Register* second, const void* from) {
    const Distribution how = kind.pair ? Distribution{SPLIT, kind.size / 2, 1} : LOADS[mode];
    if (!how.shape) fail("unsupported", "mode %d of LoadDist is not documented for the 950", mode);
    if (kind.pair) second = dst + 1;
    if (bool(second) != (how.shape == SPLIT)) {
        fail("parameter", "the modes DIST_DINTLV, and no others, load two registers");
    }
    Site& site = current_site();
    const int span = how.shape == SPLIT || how.shape == SAMPLED ? 2 * WIDTH : WIDTH / how.factor;
    const int64_t at = locate(site, from, span, lesser(span, BLOCK));
    if (span > WIDTH) {
        Temporary both[2], odd;
        Read read;
        read_both(site, at, both, dst, read);
        deinterleave({Element::other, uint8_t(how.size)}, dst, second ? second : &odd, both, both + 1);
        --work.computing, defer_read(*dst, read), defer_read(second ? *second : odd, read);
        return;
    }
    Temporary image, out;
    const int inside = read_ub(site, at, span, image, 0, dst);
    ++work.loading;
    if (how.shape != PLAIN) {
        rearrange(out, image, image, [&](Byte* to, const Byte* from, const Byte*) {
            how.shape == UNPACKED ? resizing(how)(to, from) : repeat(to, from, how);
        });
        out.sources = image.sources;
    }
    assign(*dst, how.shape == PLAIN ? image : out);
    if (span > BLOCK) defer_read(*dst, {uint32_t(at), uint16_t(inside), uint16_t(span)});
    else note_read(at, at + inside);
}

void store(int mode, Kind kind, const void* to, const Register* src, const Register* second, const Register& mask) {
    const Distribution how = STORES[mode];
    if (!how.shape) fail("unsupported", "mode %d of StoreDist is not documented for the 950", mode);
    if (bool(second) != (how.shape == MERGED)) {
        fail("parameter", "the modes DIST_INTLV, and no others, store two registers");
    }
    Site& site = current_site();
    if (kind.pair) {
        const int64_t at = locate(site, to, 2 * WIDTH, BLOCK);
        Joined halves(kind, src), masks(mask, BYTES);
        for (int high : {0, 1}) store_lanes(site, at + high * WIDTH, halves[high], *src, masks[high], kind.size);
    } else if (how.shape == PLAIN) {
        const int size = how.size && kind.size < 8 ? how.size : kind.size;
        store_lanes(site, locate(site, to, WIDTH, BLOCK), *src, *src, mask, size);
    } else if (how.shape == FIRST) {
        use(*src, how.size), ++work.storing;
        const int64_t at = locate(site, to, how.size, how.size);
        const Byte* const labels = src->tainted ? src->shadow : nullptr;
        if (traces) trace_store(at, *src, 0, how.size, labels);
        write_ub(site, at, how.size, src->bytes, labels, *src);
    } else if (how.shape == PACKED) {
        const int lane = how.size * how.factor, end = extent(mask, lane);
        const int64_t at = locate(site, to, WIDTH / how.factor, BLOCK);
        Temporary image;
        rearrange(image, *src, *src, [&](Byte* to, const Byte* from, const Byte*) { resizing(how)(to, from); });
        use(*src, end), ++work.storing;
        write_enabled(site, at, image, *src, mask, lane, how.size, 0, (mask.tainted ? WIDTH : end) / lane);
    } else {
        const int64_t at = locate(site, to, 2 * WIDTH, BLOCK);
        Register halves[2];
        interleave({Element::other, uint8_t(how.size)}, halves, halves + 1, src, second), --work.computing;
        for (int high : {0, 1}) {
            store_lanes(site, at + high * WIDTH, halves[high], {halves->sources, src}, all_lanes, 8);
        }
    }
}

void load_blocks(int size, Register& dst, const void* from, uint16_t stride, const Register& mask) {
    Site& site = current_site();
    const int64_t base = locate(site, from, WIDTH * stride, BLOCK);
    Temporary out;
    memset(out.bytes, 0, WIDTH), work.loading += 2;
    for (int block = 0; block < WIDTH / BLOCK; ++block) {
        const int64_t at = base + block * stride * BLOCK;
        if (any_enabled(mask, block, size)) note_read(at, at + read_ub(site, at, BLOCK, out, block * BLOCK, &dst));
    }
    assign(dst, out);
}

void store_blocks(int size, const void* to, const Register& src, uint16_t stride, const Register& mask) {
    Site& site = current_site();
    const int64_t base = locate(site, to, WIDTH * stride, BLOCK);
    use(src, extent(mask, size)), work.storing += 2;
    for (int block = 0, lanes = BLOCK / size; block < WIDTH / BLOCK; ++block) {
        const int64_t at = base + block * (stride - 1) * BLOCK;
        write_enabled(site, at, src, src, mask, size, size, block * lanes, (block + 1) * lanes);
    }
}

void load_mask(int mode, Register& mask, const void* from) {
    const int bytes = mode == 0 ? BLOCK : mode == 1 ? BLOCK / 2 : 2 * BLOCK;
    Site& site = current_site();
    const int64_t at = locate(site, from, bytes, lesser(bytes, BLOCK));
    Temporary image, out;
    note_read(at, at + read_ub(site, at, bytes, image, 0, &mask)), ++work.loading;
    for (int i = 0; i < WIDTH; ++i) {
        const int bit = i * bytes / BLOCK;
        out.bytes[i] = image.bytes[bit / 8] >> bit % 8 & 1;
        if (image.tainted) out.labels()[i] = image.shadow[bit / 8];
    }
    out.sources = image.sources, assign(mask, out);
}

void store_mask(int mode, const void* to, const Register& mask) {
    const int step = 1 + mode, bytes = BLOCK / step;
    Site& site = current_site();
    Temporary image;
    pack_bits(image, mask, step), ++work.storing;
    const int64_t at = locate(site, to, bytes, bytes);
    if (traces) trace_store(at, image, 0, bytes, nullptr);
    write_ub(site, at, bytes, image.bytes, image.tainted ? image.shadow : nullptr, mask);
}

void gather(Kind to, int size, Kind indices, Register* dst, const void* from, const Register* index,
            const Register& mask) {
    Site& site = current_site();
    const int64_t base = locate(site, from, 0, size);
    const int lanes = WIDTH / to.size, step = to.size >> to.pair;
    Temporary out[2];
    refuse_data(*index), work.loading += 2 << to.pair;
    for (int high = 0; high <= to.pair; ++high) {
        Temporary& half = out[high];
        memset(half.bytes, 0, WIDTH), consume(half, *index), half.sources |= mask.sources;
        for (int i = 0, lane = high * lanes; i < lanes; ++i, ++lane) {
            Byte label = highest_label(mask, lane * step, 1);
            if (mask.bytes[lane * step] & 1) {
                const Index each = index_at(indices, *index, lane);
                const int64_t at = base + each.value * size;
                label = greater(label, each.label);
                if (!is_undefined(each.label)) {
                    note_read(at, at + read_ub(site, at, size, half, i * to.size, dst));
                }
            }
            if (label) memset(half.labels() + i * to.size, greater(label, highest_label(half, i * to.size, size)), to.size);
        }
    }
    if (to.pair) deinterleave(Joined::part(to), dst, dst + 1, out, out + 1);
    else assign(*dst, *out);
}

void gather_blocks(int size, Register& dst, const void* from, const Register& index, const Register& mask) {
    Site& site = current_site();
    const int64_t base = locate(site, from, 0, BLOCK);
    Temporary out;
    refuse_data(index), consume(out, index, BLOCK), work.loading += 2;
    memset(out.bytes, 0, WIDTH);
    for (int block = 0; block < WIDTH / BLOCK; ++block) {
        if (!any_enabled(mask, block, size)) continue;
        const auto [offset, label] = index_at({Element::u32, 4}, index, block);
        const int64_t at = base + offset;
        if (label) {
            memset(out.labels() + block * BLOCK, label, BLOCK);
            continue;
        }
        if (at % BLOCK) report(Flaw::MISALIGNED, site, at, at + BLOCK);
        note_read(at, at + read_ub(site, at, BLOCK, out, block * BLOCK, &dst));
    }
    assign(dst, out);
}

void scatter(Kind kind, Kind indices, const void* to, const Register* src, const Register* index,
             const Register& mask) {
    Site& site = current_site();
    const int64_t base = locate(site, to, 0, kind.size);
    const int pitch = greater<int>(kind.size, 2), lanes = WIDTH / pitch, step = pitch >> kind.pair;
    Joined halves = kind.pair ? Joined(kind, src) : Joined();
    const int end = extent(mask, step);
    Stored from = *src;
    from.sources |= index->sources, from.sources |= mask.sources;
    refuse_data(*index), use(*src, end), use(*index), work.storing += 2 << kind.pair;
    for (int lane = 0; lane * step < end; ++lane) {
        if (!(mask.bytes[lane * step] & 1)) continue;
        const Register& half = kind.pair ? halves[lane / lanes] : *src;
        const auto [value, label] = index_at(indices, *index, lane);
        const int offset = lane % lanes * pitch;
        if (is_undefined(label) && unit.shadow) {
            report(Flaw::UNDEFINED_INDEX, site, lane, lane + 1);
            continue;
        }
        Byte labels[8];
        memset(labels, greater(label, greater(highest_label(half, offset, kind.size), highest_label(mask, lane * step, 1))), 8);
        if (traces) trace_store(base + value * kind.size, half, offset, kind.size, labels);
        write_ub(site, base + value * kind.size, kind.size, half.bytes + offset, *labels ? labels : nullptr, from);
    }
}

void prime(Unaligned& held, const void* from) {
    held.primed[0] = held.primed[1] = int32_t(uint64_t(from)) & -BLOCK, ++work.loading;
}

// The bytes before the first boundary come from the unaligned register, and not from UB.
void load_unaligned(Kind kind, Register* dst, Unaligned& held, const void* from, int64_t advance) {
    Site& site = current_site();
    const int span = WIDTH << kind.pair;
    const int64_t at = locate(site, from, span, 1), block = at & -BLOCK;
    Temporary out[2];
    Read read{uint32_t(at), 0, WIDTH};
    if (kind.pair) read_both(site, at, out, dst, read);
    else read.bytes = read_ub(site, at, WIDTH, *out, 0, dst), ++work.loading;
    if (at != block && held.primed[0] != block && held.primed[1] != block) {
        memset(out->bytes, 0xFF, block + BLOCK - at);
        memset(out->labels(), label_for(Flaw::UNPRIMED, site, at, block + BLOCK), block + BLOCK - at);
    }
    // It now holds the block where the next load starts, if this one has come across that.
    held.primed[0] = advance < 0 ? block : (at + lesser<int64_t>(advance, span)) & -BLOCK;
    held.primed[1] = advance < 0 ? block + span : held.primed[0];
    if (kind.pair) deinterleave(Joined::part(kind), dst, dst + 1, out, out + 1), defer_read(dst[1], read);
    else assign(*dst, *out);
    defer_read(*dst, read);
}

void store_unaligned(Kind kind, const void* to, const Register* src, Unaligned& held, int64_t bytes) {
    Site& site = current_site();
    if (bytes > WIDTH << kind.pair) {
        fail("parameter", "StoreUnAlign is told to store %ld bytes, which is more than its register has", bytes);
    }
    const int64_t at = locate(site, to, bytes, 1);
    if (!kind.pair) return stream(site, at, *src, *src, held, bytes);
    Joined halves(kind, src);
    stream(site, at, halves[0], *src, held, lesser<int>(bytes, WIDTH));
    if (bytes > WIDTH) stream(site, at + WIDTH, halves[1], *src, held, bytes - WIDTH);
}

void store_mask_unaligned(int size, const void* to, const Register& mask, Unaligned& held) {
    Site& site = current_site();
    Temporary image;
    pack_bits(image, mask, size);
    stream(site, locate(site, to, BLOCK / size, BLOCK / size), image, mask, held, BLOCK / size);
}

void store_squeezed(const void* base, const Register& src, Unaligned& held, bool advances) {
    Site& site = current_site();
    if (unit.address_register < 0) report(Flaw::UNCLEARED, site, 0, 0), unit.address_register = 0;
    if (unit.squeezed < 0) return report(Flaw::UNSQUEEZED, site, 0, 0);
    const int64_t at = locate(site, (const Byte*)base + unit.address_register, unit.squeezed, 1);
    stream(site, at, src, src, held, unit.squeezed);
    unit.address_register += advances * unit.squeezed, unit.squeezed = -1;
}

void flush(Unaligned& held, const void* end) {
    Site& site = current_site();
    ++work.storing;
    if (!held.held) return;
    Site& source = site_numbered(held.site);
    if (end && (int32_t(uint64_t(end)) ^ held.start) & -BLOCK) {
        report(Flaw::UNFLUSHED, source, held.start, held.start + held.held, &site);
    } else {
        write_ub(source, held.start, held.held, held.bytes, held.shadow, {held.sources, held.source});
    }
    release(held);
}

void clear_address_register() { unit.address_register = 0; }

int64_t address_register() {
    if (!unit.computes && unit.ub_bytes) call("refuse_data");
    return greater<int64_t>(unit.address_register, 0);
}

}  // namespace mcore::reg
