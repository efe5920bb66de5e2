// Bugs of SIMT code. `fixed` switches between bug and cure, and the lines that the report must name
// end in the function's name. x holds 0, 1, 2 and so on, y starts as zeros, and w is unwritten.
#include "kernel_operator.h"
#include "simt_api/cooperative_groups.h"

using namespace AscendC;

constexpr int THREADS = 128, SIZE = 512;
#define BUG(name) __simt_vf__ inline void name(__gm__ int* x, __gm__ int* y, __gm__ int* w, bool fixed)

BUG(no_barrier_after_filling) {
    __ubuf__ int shared[THREADS];
    shared[threadIdx.x] = x[threadIdx.x];  // no_barrier_after_filling
    if (fixed) asc_syncthreads();
    y[threadIdx.x] = shared[THREADS - 1 - threadIdx.x];  // no_barrier_after_filling
}

BUG(no_barrier_before_the_next_tile) {
    __ubuf__ int shared[THREADS];
    for (int at = 0; at < SIZE; at += THREADS) {
        shared[threadIdx.x] = x[at + threadIdx.x];  // no_barrier_before_the_next_tile
        asc_syncthreads();
        y[at + threadIdx.x] = shared[threadIdx.x / 2];  // no_barrier_before_the_next_tile
        if (fixed) asc_syncthreads();
    }
}

BUG(shift_in_place) {
    const int next = y[threadIdx.x + 1];  // shift_in_place
    if (fixed) asc_syncthreads();
    y[threadIdx.x] = next + 1;  // shift_in_place
}

BUG(all_read_and_the_last_writes) {
    const int first = y[0];  // all_read_and_the_last_writes
    if (fixed) asc_syncthreads();
    if (threadIdx.x == THREADS - 1) y[0] = first + 1;  // all_read_and_the_last_writes
}

BUG(the_last_reads_after_strided_stores) {
    for (int at = threadIdx.x; at < SIZE; at += THREADS) y[at] = 1;  // the_last_reads_after_strided_stores
    if (fixed) asc_syncthreads();
    if (threadIdx.x == THREADS - 1) w[0] = y[2 * THREADS + 40];  // the_last_reads_after_strided_stores
}

BUG(a_tile_waits_in_place_of_its_block) {
    const auto block = cooperative_groups::this_thread_block();
    y[threadIdx.x] = 1;  // a_tile_waits_in_place_of_its_block
    if (fixed) block.sync();
    else cooperative_groups::tiled_partition<32>(block).sync();
    w[threadIdx.x] = y[threadIdx.x ^ 32];  // a_tile_waits_in_place_of_its_block
}

BUG(histogram_without_atomics) {
    if (fixed) asc_atomic_add(y + x[threadIdx.x] % 4, 1);
    else y[x[threadIdx.x] % 4] += 1;  // histogram_without_atomics
}

BUG(volatile_is_no_barrier) {
    __gm__ volatile int* values = y;
    values[threadIdx.x] = 1;  // volatile_is_no_barrier
    if (fixed) asc_syncthreads();
    w[threadIdx.x] = values[0];  // volatile_is_no_barrier
}

BUG(total_read_too_early) {
    asc_atomic_add(y, 1);  // total_read_too_early
    if (fixed) asc_syncthreads();
    if (threadIdx.x == THREADS - 1) y[1] = y[0];  // total_read_too_early
}

BUG(a_fence_is_no_barrier) {
    asc_atomic_add(y, 1);  // a_fence_is_no_barrier
    asc_threadfence();
    if (fixed ? asc_atomic_add(y + 2, 1) == THREADS - 1 : threadIdx.x == THREADS - 1) y[1] = y[0];  // a_fence_is_no_barrier
}

BUG(count_by_exchange) {
    int seen = y[0];  // count_by_exchange
    if (fixed) for (int old; (old = asc_atomic_cas(y, seen, seen + 1)) != seen;) seen = old;
    else asc_atomic_exch(y, seen + 1);  // count_by_exchange
}

BUG(look_before_adding) {
    for (int at = threadIdx.x; at < SIZE; at += THREADS) {
        if (y[0] >= 100) continue;  // look_before_adding
        if (fixed) asc_atomic_max(y, x[at]);
        else asc_atomic_add(y, x[at] + 1);  // look_before_adding
    }
}

BUG(a_byte_of_anothers_word) {
    y[threadIdx.x] = 1;  // a_byte_of_anothers_word
    if (threadIdx.x == 70) ((__gm__ uint8_t*)y)[4 * (fixed ? 70 : 3) + 2] = 9;  // a_byte_of_anothers_word
}

BUG(all_raise_one_flag) {
    if (!fixed || threadIdx.x == 0) y[0] = 1;  // all_raise_one_flag
}

BUG(flag_without_a_fence) {
    if (threadIdx.x == THREADS - 1) {
        y[0] = 7;  // flag_without_a_fence
        if (fixed) asc_threadfence_block();
        asc_atomic_exch(y + 1, 1);
    } else if (threadIdx.x == 0) {
        while (!*(__gm__ volatile int*)(y + 1)) {}
        y[2] = y[0];  // flag_without_a_fence
    }
}

BUG(return_before_a_barrier) {
    if (!fixed && threadIdx.x >= 100) return;
    asc_syncthreads();  // return_before_a_barrier
}

BUG(a_barrier_in_each_branch) {
    if (fixed || threadIdx.x < 64) asc_syncthreads();  // a_barrier_in_each_branch
    else asc_syncthreads();  // a_barrier_in_each_branch
}

BUG(wait_for_a_flag_that_nobody_sets) {
    if (fixed && blockIdx.x == 1 && threadIdx.x == 5) asc_atomic_exch(y, 1);
    if (blockIdx.x == 0 && threadIdx.x == 0) while (!asc_atomic_or(y, 0)) {}  // wait_for_a_flag_that_nobody_sets
}

BUG(probing_a_full_table) {
    if (threadIdx.x) return;
    int slot = 0;
    while (asc_atomic_max(x + slot + 1, 0) != 256 + !fixed) slot = (slot + 1) % 256;  // probing_a_full_table
}

BUG(store_past_the_threads_own_array) {
    struct { int counts[4], spare; } own{};
    own.counts[x[threadIdx.x] % (fixed ? 4 : 5)] += 1;  // store_past_the_threads_own_array
    y[threadIdx.x] = own.counts[0];
}

BUG(store_past_the_tail) {
    const int at = 400 + threadIdx.x;
    if (!fixed || at < SIZE) y[at] = 1;  // store_past_the_tail
}

BUG(load_past_the_tail) {
    const int at = 400 + threadIdx.x;
    y[threadIdx.x] = !fixed || at < SIZE ? x[at] : 0;  // load_past_the_tail
}

BUG(unused_load_past_the_tail) {
    const int at = 400 + threadIdx.x;
    const int value = !fixed || at < SIZE ? x[at] : 0;  // unused_load_past_the_tail
    asc_syncthreads();
    y[threadIdx.x] = at < SIZE ? value : -1;
}

BUG(decision_by_a_load_past_the_tail) {
    const int at = 400 + threadIdx.x;
    if ((!fixed || at < SIZE) && x[at] < 0) asc_atomic_add(y, 1);  // decision_by_a_load_past_the_tail
}

BUG(last_vector_past_the_tail) {
    if (threadIdx.x) return;
    const int3 three = ((__gm__ int3*)(x + SIZE - 2 - fixed))[0];  // last_vector_past_the_tail
    y[0] = three.x + three.y;
}

BUG(neighbour_past_a_shared_array) {
    __ubuf__ int shared[THREADS];
    const __ubuf__ int* next = shared + threadIdx.x + 1;
    shared[threadIdx.x] = x[threadIdx.x];
    asc_syncthreads();
    y[threadIdx.x] = fixed && threadIdx.x == THREADS - 1 ? 0 : *next;  // neighbour_past_a_shared_array
}

BUG(wide_atomic_on_ub) {
    __ubuf__ int64_t total;
    if (threadIdx.x == 0) total = 0;
    asc_syncthreads();
    asc_atomic_add(fixed ? (int64_t*)y : &total, 1);  // wide_atomic_on_ub
}

BUG(store_into_the_cache) {
    const auto top = (__ubuf__ int*)(216 * 1024 - (fixed ? 4 * THREADS : 256));
    top[threadIdx.x] = 1;  // store_into_the_cache
}

BUG(shared_counter_never_cleared) {
    __ubuf__ int count;
    if (fixed && threadIdx.x == 0) count = 0;
    asc_syncthreads();
    asc_atomic_add(&count, 1);  // shared_counter_never_cleared
}

BUG(sum_into_unwritten_gm) {
    asc_atomic_add(fixed ? y : w, 1);  // sum_into_unwritten_gm
}

BUG(odd_address) {
    *(__gm__ int*)((__gm__ char*)y + 8 * threadIdx.x + (fixed ? 4 : 2)) = 1;  // odd_address
}

BUG(blocks_ignore_their_index) {
    y[fixed * blockIdx.x * THREADS + threadIdx.x] = blockIdx.x;  // blocks_ignore_their_index
}

BUG(blocks_repeat_the_same_work) {
    if (!fixed || blockIdx.x == 0) y[3 * threadIdx.x] = threadIdx.x;  // blocks_repeat_the_same_work
}

BUG(last_block_sums_without_a_fence) {
    if (threadIdx.x) return;
    w[blockIdx.x] = 1;  // last_block_sums_without_a_fence
    if (fixed) asc_threadfence();
    if (asc_atomic_add(y, 1) == 1) y[1] = w[0] + w[1];  // last_block_sums_without_a_fence
}

__simt_vf__ inline void fill(__ubuf__ int* tile) {
    tile[threadIdx.x] = 1;  // copy_out_without_a_flag
}

__aicore__ inline void copy_out_without_a_flag(__gm__ int* y, bool fixed) {
    GlobalTensor<int> out;
    out.SetGlobalBuffer(y);
    LocalTensor<int> tile(TPosition::VECOUT, 0, THREADS);
    asc_vf_call<fill>(dim3(THREADS), (__ubuf__ int*)tile.GetPhyAddr());
    if (fixed) SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
    DataCopy(out, tile, THREADS);  // copy_out_without_a_flag
}

__simt_vf__ inline void count(__gm__ int* y) {
    asc_atomic_add(y + threadIdx.x % 8, 1);  // atomics_overtake_the_clearing
}

__aicore__ inline void atomics_overtake_the_clearing(__gm__ int* y, bool fixed) {
    GlobalTensor<int> out;
    out.SetGlobalBuffer(y);
    LocalTensor<int> zeros(TPosition::VECOUT, 0, 8);
    Duplicate(zeros, 0, 8);
    PipeBarrier<PIPE_ALL>();
    if (GetBlockIdx() == 0) DataCopy(out, zeros, 8);  // atomics_overtake_the_clearing
    if (fixed) SyncAll();
    if (GetBlockIdx() == 1) Simt::VF_CALL<count>(Simt::Dim3{THREADS}, y);
}

__simt_vf__ inline void plain() {}
__simt_vf__ LAUNCH_BOUND(2048) inline void bounded() {}

__aicore__ inline void more_threads_than_the_bound(bool fixed) {
    if (fixed) asc_vf_call<bounded>(dim3(64, 32));
    else asc_vf_call<plain>(dim3(64, 32));  // more_threads_than_the_bound
}

__simt_vf__ inline void set_first(int* at) {
    if (threadIdx.x == 0) *at = 1;  // result_in_a_local_variable
}

__aicore__ inline void result_in_a_local_variable(__gm__ int* y, bool fixed) {
    int result;
    asc_vf_call<set_first>(dim3(THREADS), fixed ? y : &result);
}

__simt_vf__ inline void clear_tile(__ubuf__ int* tile, int count) {
    for (int at = threadIdx.x; at < count; at += blockDim.x) tile[at] = 0;  // tile_larger_than_its_buffer
}

__aicore__ inline void tile_larger_than_its_buffer(bool fixed) {
    TPipe pipe;
    TBuf<> tile, next;
    pipe.InitBuffer(tile, (fixed ? 400 : 200) * sizeof(int));
    pipe.InitBuffer(next, 4096);
    asc_vf_call<clear_tile>(dim3(THREADS), (__ubuf__ int*)tile.Get<int>().GetPhyAddr(), 400);
}

__simt_vf__ inline void clear_both(__ubuf__ int* first, __ubuf__ int* second, int count) {
    if (threadIdx.x < count) first[threadIdx.x] = 0;  // store_into_the_next_buffer
    asc_syncthreads();
    for (int turn = 0; turn < 2; ++turn) {
        if (threadIdx.x < 96) (turn ? second : first)[threadIdx.x] = 0;
        asc_syncthreads();
    }
}

__aicore__ inline void store_into_the_next_buffer(bool fixed) {
    __ubuf__ int first[96], second[96];
    for (int turn = 0; turn < 2; ++turn) {
        asc_vf_call<clear_both>(dim3(THREADS), turn && fixed ? second : first, second, fixed ? 96 : THREADS);
    }
}

// Three buffers side by side, whose addresses the kernel has all taken.
struct Tiles {
    TPipe pipe;
    TBuf<> buffers[3];
    __ubuf__ int* at[3];
    __aicore__ Tiles() {
        for (int i = 0; i < 3; ++i) {
            pipe.InitBuffer(buffers[i], 200 * sizeof(int));
            Duplicate(buffers[i].Get<int>(), i, 200);
            at[i] = (__ubuf__ int*)buffers[i].Get<int>().GetPhyAddr();
        }
        PipeBarrier<PIPE_ALL>();
    }
};

__simt_vf__ inline void clear_in_two_turns(__ubuf__ int* tile, int count) {
    for (int at = threadIdx.x; at < count; at += blockDim.x) tile[at] = 0;  // overrun_in_a_later_call
}

// Pointers into tensors that are placed by hand do not say where they came from.
__aicore__ inline void overrun_in_a_later_call(bool fixed) {
    for (int turn = 0; turn < 3; ++turn) {
        const LocalTensor<int> tile(TPosition::VECCALC, turn % 2 * 800, 200);
        const int count = turn < 2 || fixed ? 200 : 256;
        asc_vf_call<clear_in_two_turns>(dim3(THREADS), (__ubuf__ int*)tile.GetPhyAddr(), count);
    }
}

__simt_vf__ inline void mark(__ubuf__ int* bins, __ubuf__ int* next, __gm__ int* x, int factor) {
    if (threadIdx.x < 2) bins[x[threadIdx.x] * factor] = 1;  // jump_into_another_buffer
    asc_syncthreads();
    // This line is meant to go on from the first buffer into the second.
    for (int at = threadIdx.x; at < 400; at += blockDim.x) *(at < 200 ? bins + at : next + at - 200) = 0;
}

__aicore__ inline void jump_into_another_buffer(__gm__ int* x, bool fixed) {
    Tiles tiles;
    asc_vf_call<mark>(dim3(THREADS), tiles.at[0], tiles.at[1], x, fixed ? 150 : 250);
}

__simt_vf__ inline void shift(__ubuf__ int* from, __ubuf__ int* to) {
    to[threadIdx.x] = from[100 + threadIdx.x];  // overread_copied_out
}

// The last 28 threads read the second buffer.
__aicore__ inline void overread_copied_out(__gm__ int* y, bool fixed, int count = THREADS) {
    Tiles tiles;
    GlobalTensor<int> out;
    out.SetGlobalBuffer(y);
    asc_vf_call<shift>(dim3(fixed ? 100 : THREADS), tiles.at[0], tiles.at[2]);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, tiles.buffers[2].Get<int>(), count);  // overread_copied_out
}

struct Name { char letters[48]; };

__global__ __vector__ void bugs(__gm__ int* x, __gm__ int* y, __gm__ int* w, Name name, bool fixed) {
#define IS(function) if (!strcmp(name.letters, #function))
#define THREADED(function) IS(function) asc_vf_call<function>(dim3(THREADS), x, y, w, fixed);
    THREADED(no_barrier_after_filling) THREADED(no_barrier_before_the_next_tile)
    THREADED(shift_in_place) THREADED(all_read_and_the_last_writes) THREADED(histogram_without_atomics)
    THREADED(volatile_is_no_barrier) THREADED(total_read_too_early) THREADED(a_byte_of_anothers_word)
    THREADED(all_raise_one_flag) THREADED(flag_without_a_fence) THREADED(return_before_a_barrier)
    THREADED(a_barrier_in_each_branch) THREADED(wait_for_a_flag_that_nobody_sets)
    THREADED(store_past_the_tail) THREADED(load_past_the_tail) THREADED(store_into_the_cache)
    THREADED(shared_counter_never_cleared) THREADED(sum_into_unwritten_gm) THREADED(odd_address)
    THREADED(blocks_ignore_their_index) THREADED(blocks_repeat_the_same_work)
    THREADED(last_block_sums_without_a_fence) THREADED(count_by_exchange) THREADED(look_before_adding)
    THREADED(a_fence_is_no_barrier) THREADED(unused_load_past_the_tail) THREADED(last_vector_past_the_tail)
    THREADED(decision_by_a_load_past_the_tail) THREADED(neighbour_past_a_shared_array) THREADED(wide_atomic_on_ub)
    THREADED(the_last_reads_after_strided_stores) THREADED(a_tile_waits_in_place_of_its_block)
    THREADED(probing_a_full_table) THREADED(store_past_the_threads_own_array)
    IS(overrun_in_a_later_call) overrun_in_a_later_call(fixed);
    IS(jump_into_another_buffer) jump_into_another_buffer(x, fixed);
    IS(overread_copied_out) overread_copied_out(y, fixed);
    IS(overread_left_in_ub) overread_copied_out(y, fixed, 96);
    IS(copy_out_without_a_flag) copy_out_without_a_flag(y, fixed);
    IS(atomics_overtake_the_clearing) atomics_overtake_the_clearing(y, fixed);
    IS(more_threads_than_the_bound) more_threads_than_the_bound(fixed);
    IS(result_in_a_local_variable) result_in_a_local_variable(y, fixed);
    IS(store_into_the_next_buffer) store_into_the_next_buffer(fixed);
    IS(tile_larger_than_its_buffer) tile_larger_than_its_buffer(fixed);
}
