// Cooperative groups: a block of SIMT threads, or some lanes of one warp.
#pragma once
#include "mcore/simt_library.h"

namespace cooperative_groups {

enum class group_type : unsigned { thread_block_type, tiled_group_type, coalesced_group_type };

}

namespace mcore::simt {

inline unsigned rank_in_block() {
    const Dim3 &at = mcore_simt.thread, &size = mcore_simt.threads;
    return (at.z * size.y + at.y) * size.x + at.x;
}

// The lanes of the running thread's warp that belong to a group, with a bit for each.
struct Members {
    uint32_t lanes;

    static Members of_block() {
        const uint64_t from_this_warp_on = mcore_simt.threads.count() - (rank_in_block() & -32);
        return {from_this_warp_on < 32 ? (1u << from_this_warp_on) - 1 : ~0u};
    }
    unsigned count() const { return __builtin_popcount(lanes); }
    unsigned rank() const { return __builtin_popcount(lanes & ((1u << mcore_simt.lane) - 1)); }
    // The members from this rank on.
    uint32_t from(unsigned rank) const {
        uint32_t rest = lanes;
        for (; rank && rest; --rank) rest &= rest - 1;
        return rest;
    }
    // The running thread's tile, if the members are dealt into tiles of `size`.
    Members tile(unsigned size) const {
        if (!size || size > 32 || size & (size - 1)) {
            fail("parameter", "the size of a tile of threads is a power of two up to 32, not %u", size);
        }
        const unsigned first = rank() & -size;
        return {from(first) & ~from(first + size)};
    }
    uint32_t voting(bool vote) const { return warp(WarpOperation::BALLOT, vote) & lanes; }
    // The value of the member of that rank, or the thread's own if there is none.
    template <class T>
    T value_at(int64_t rank, T own) const {
        const int lane = rank >= 0 && rank < count() ? __builtin_ctz(from(rank)) : mcore_simt.lane;
        return shuffled<WarpOperation::INDEX>(own, lane, 32);
    }
};

}  // namespace mcore::simt

namespace cooperative_groups {

class thread_group {
public:
    thread_group(group_type type, mcore::simt::Members members) : mcore_members(members), type(type) {}
    group_type get_type() const { return type; }
    unsigned long long size() const { return is_block() ? mcore_simt.threads.count() : mcore_members.count(); }
    unsigned long long num_threads() const { return size(); }
    unsigned long long thread_rank() const { return is_block() ? mcore::simt::rank_in_block() : mcore_members.rank(); }
    void sync() const {
        if (is_block()) return mcore::simt::barrier();
        mcore::simt::fence(false), mcore_members.voting(true);
    }

    mcore::simt::Members mcore_members;

private:
    bool is_block() const { return type == group_type::thread_block_type; }
    group_type type;
};

struct thread_block : thread_group {
    thread_block() : thread_group(group_type::thread_block_type, mcore::simt::Members::of_block()) {}
    static void sync() { mcore::simt::barrier(); }
    static unsigned thread_rank() { return mcore::simt::rank_in_block(); }
    static unsigned size() { return mcore_simt.threads.count(); }
    static unsigned num_threads() { return size(); }
    static mcore::simt::Dim3 group_index() { return mcore_simt.block; }
    static mcore::simt::Dim3 thread_index() { return mcore_simt.thread; }
    static mcore::simt::Dim3 dim_threads() { return mcore_simt.threads; }
    static mcore::simt::Dim3 group_dim() { return mcore_simt.threads; }
};

// What tiles and coalesced groups share. A group is part `part` of the `parts` of its parent.
class mcore_lane_group : public thread_group {
    unsigned part, parts;

public:
    mcore_lane_group(group_type type, mcore::simt::Members members, unsigned part, unsigned parts)
        : thread_group(type, members), part(part), parts(parts) {}
    mcore_lane_group(group_type type, const thread_group& parent, unsigned size)
        : thread_group(type, parent.mcore_members.tile(size)),
          part(parent.thread_rank() / size),
          parts((parent.size() + size - 1) / size) {}

    unsigned meta_group_rank() const { return part; }
    unsigned meta_group_size() const { return parts; }
    template <class T>
    T shfl(T value, int rank) const { return mcore_members.value_at(unsigned(rank) % size(), value); }
    template <class T>
    T shfl_up(T value, unsigned by) const { return mcore_members.value_at(thread_rank() - by, value); }
    template <class T>
    T shfl_down(T value, unsigned by) const { return mcore_members.value_at(thread_rank() + by, value); }
    int any(int vote) const { return mcore_members.voting(vote) != 0; }
    int all(int vote) const { return mcore_members.voting(vote) == mcore_members.lanes; }
    // A bit for each rank.
    unsigned ballot(int vote) const {
        const uint32_t votes = mcore_members.voting(vote);
        unsigned by_rank = 0;
        for (uint32_t rest = mcore_members.lanes, bit = 1; rest; rest &= rest - 1, bit *= 2) {
            if (votes & rest & -rest) by_rank |= bit;
        }
        return by_rank;
    }
};

struct coalesced_group : mcore_lane_group {
    using mcore_lane_group::mcore_lane_group;
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : mcore_lane_group {
    static_assert(Size && Size <= 32 && !(Size & (Size - 1)), "the size of a tile is a power of two up to 32");
    explicit thread_block_tile(const thread_group& parent) : mcore_lane_group(group_type::tiled_group_type, parent, Size) {
        if (parent.size() % Size) {
            mcore::fail("parameter", "tiles of %u do not divide a group of %llu threads", Size, parent.size());
        }
    }
    template <class Other>
    thread_block_tile(const thread_block_tile<Size, Other>& tile) : mcore_lane_group(tile) {}
    static constexpr unsigned long long size() { return Size; }
    static constexpr unsigned long long num_threads() { return Size; }
    static unsigned long long thread_rank() { return mcore_simt.lane % Size; }
    template <class T>
    T shfl_xor(T value, unsigned bits) const {
        return mcore::simt::shuffled<mcore::simt::WarpOperation::XOR>(value, bits, Size);
    }
};

inline thread_block this_thread_block() { return {}; }

inline coalesced_group coalesced_threads() {
    const uint32_t active = mcore::simt::warp(mcore::simt::WarpOperation::ACTIVE, 0);
    return {group_type::coalesced_group_type, {active}, 0, 1};
}

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(static_cast<const thread_group&>(parent));
}
inline thread_group tiled_partition(const thread_group& parent, unsigned size) {
    const bool is_coalesced = parent.get_type() == group_type::coalesced_group_type;
    return {is_coalesced ? parent.get_type() : group_type::tiled_group_type, parent.mcore_members.tile(size)};
}
inline coalesced_group tiled_partition(const coalesced_group& parent, unsigned size) {
    const coalesced_group tile(parent.get_type(), parent, size);
    return tile.size() < parent.size() ? tile : parent;
}

// If all vote alike, there is only one part.
inline coalesced_group binary_partition(const mcore_lane_group& parent, bool vote) {
    const uint32_t all = parent.mcore_members.lanes, ayes = parent.mcore_members.voting(vote);
    const bool splits = ayes && ayes != all;
    return {group_type::coalesced_group_type, {vote ? ayes : all & ~ayes}, splits && vote, 1u + splits};
}

}  // namespace cooperative_groups
