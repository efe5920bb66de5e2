// SIMT functions whose results test_simt.py works out by other means. `which` chooses one.
#include "c_api/asc_simd.h"
#include "kernel_operator.h"
#include "simt_api/asc_fp8.h"
#include "simt_api/asc_simt.h"
#include "simt_api/cooperative_groups.h"

using namespace AscendC;
namespace own { typedef int32_t int4 __attribute__((ext_vector_type(4))); }
using namespace own;  // Its int4 is the built-in one, so `indices` is not ambiguous.

#define FUNCTION(name) \
    __simt_vf__ __launch_bounds__(2048) inline void name(__gm__ int* x, __gm__ int* y, int n)

FUNCTION(indices) {
    const int at = ((blockIdx.x * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    ((__gm__ int4*)y)[at] = make_int4(threadIdx.x, Simt::GetThreadIdx<1>(), threadIdx.z, 100 * gridDim.x + laneid());
}

FUNCTION(gather) {
    for (int i = threadIdx.x; i < 4096; i += blockDim.x) y[i] = x[x[i]];
}

FUNCTION(warps) {
    const int value = x[threadIdx.x];
    __gm__ int* out = y + 12 * threadIdx.x;
    *out++ = asc_shfl(value, 5, 8);
    *out++ = asc_shfl_up(value, 3, 16);
    *out++ = asc_shfl_down(value, 3);
    *out++ = Simt::WarpShflXorSync(value, 9);
    *out++ = asc_shfl(int64_t(value) << 32, 0) >> 32;
    *out++ = asc_ballot(value > 0);
    *out++ = 2 * asc_all(value > -45) + asc_any(value > 45);
    *out++ = asc_reduce_add(value);
    *out++ = asc_reduce_max(value);
    *out++ = asc_reduce_min(uint32_t(value));
    *out++ = 4 * asc_reduce_add(value / 4.0f);
    *out++ = asc_reduce_min(half(value));
}

__simt_callee__ inline uint32_t present() { return asc_activemask(); }

// Lane l makes l % 4 turns. Each row of y has the lanes that are with it at one place.
FUNCTION(divergence) {
    const int lane = laneid();
    __gm__ int* out = y + 12 * lane;
    for (int turn = 0; turn < lane % 4; ++turn) {
        out[3 * turn] = present();
        if ((lane + turn) % 3 == 0) out[3 * turn + 1] = present();
        else if (lane < 16) continue;
        out[3 * turn + 2] = present();
    }
    out[9] = present();
    if (lane % 5 == 0) return;
    out[10] = present();
}

// A sum of each prefix, between two halves of a shared array that swap at every barrier.
FUNCTION(scan) {
    __ubuf__ int halves[2][2048];
    int from = 0;
    halves[0][threadIdx.x] = x[threadIdx.x];
    for (int apart = 1; apart < blockDim.x; apart *= 2, from ^= 1) {
        asc_syncthreads();
        halves[from ^ 1][threadIdx.x] =
            halves[from][threadIdx.x] + (threadIdx.x >= apart ? halves[from][threadIdx.x - apart] : 0);
    }
    y[threadIdx.x] = halves[from][threadIdx.x];
}

FUNCTION(atomics) {
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < n; at += gridDim.x * blockDim.x) {
        const int value = x[at];
        asc_atomic_add(y, value), asc_atomic_sub(y + 1, value);
        asc_atomic_max(y + 2, value), Simt::AtomicMin(y + 3, value);
        asc_atomic_or(y + 4, value & 0x55), asc_atomic_xor(y + 5, value);
        asc_atomic_inc((__gm__ uint32_t*)y + 6, 6), asc_atomic_dec((__gm__ uint32_t*)y + 7, 6);
        asc_atomic_add((__gm__ float*)y + 8, value);
        asc_atomic_add((__gm__ int64_t*)y + 5, int64_t(value) << 20);
        if (at < 100) asc_atomic_add((__gm__ half2*)y + 9, make_half2(1, 2));
    }
}

// One lane of each warp counts under a lock, while the other lanes wait for it at a shuffle.
FUNCTION(locks) {
    int ticket = 0;
    if (laneid() == 0) {
        while (asc_atomic_cas(y, 0, 1)) {}
        ticket = y[1];
        for (int at = 0; at < 300; ++at) ticket += x[at] - x[at];
        y[1] = ticket + 1;
        asc_threadfence();
        asc_atomic_exch(y, 0);
    }
    asc_atomic_add(y + 2, asc_shfl(ticket, 0));
}

// Each thread waits for the one after it, and so for all blocks that follow.
FUNCTION(relay) {
    const int own = blockIdx.x * blockDim.x + threadIdx.x;
    int count = 0;
    while (own + 1 < gridDim.x * blockDim.x && !(count = ((__gm__ volatile int*)y)[own + 1])) {}
    asc_atomic_exch(y + own, count + 1);
}

FUNCTION(maths) {
    const float value = __int_as_float(x[threadIdx.x]);
    auto out = (__gm__ float*)y + 16 * threadIdx.x;
    sincosf(value, out, out + 1);
    out[2] = modff(value, out + 3);
    out[4] = sinpif(value), out[5] = Simt::Cospi(value), out[6] = rsqrtf(fabsf(value));
    out[7] = erfinvf(value / 10), out[8] = normcdfinvf(normcdff(value / 4)), out[9] = erfcxf(value);
    out[10] = cyl_bessel_i0f(value), out[11] = cyl_bessel_i1f(value);
    bfloat16_t narrow = 1;
    narrow += bfloat16_t(3), narrow -= 1, narrow *= 2, narrow /= 6, narrow *= bfloat16_t(value);
    out[12] = hexp(half(value)), out[13] = h2tanh(make_bfloat162(0, narrow)).y;
    out[14] = __hfma(half(value), half(3), half(1)), out[15] = Simt::Pow(2.0f, value);
}

FUNCTION(conversions) {
    const int bits = x[threadIdx.x];
    const float value = __int_as_float(bits);
    auto out = (__gm__ float*)y + 20 * threadIdx.x;
    *out++ = __float2half_rn(value), *out++ = __float2half_rd(value), *out++ = __float2half_ru(value);
    *out++ = __float2half_rna(value), *out++ = __float2half_rz(value), *out++ = __float2half_ro(value);
    *out++ = __float2bfloat16_rn(value), *out++ = __float2bfloat16_rd(value), *out++ = __float2bfloat16_ru(value);
    *out++ = __float2bfloat16_rna(value), *out++ = __float2bfloat16_rz(value);
    *out++ = __float2int_rn(value), *out++ = __float2int_rd(value), *out++ = __float2int_ru(value);
    *out++ = __float2int_rna(value), *out++ = Simt::Cast<int, float, RoundMode::CAST_ZERO>(value);
    *out++ = __int2float_rd(bits), *out++ = __int2float_ru(bits), *out++ = __int2float_rz(bits);
    *out++ = __float2float_rna(value);
}

FUNCTION(small_floats) {
    const float2 pair = ((__gm__ float2*)x)[threadIdx.x];
    auto out = (__gm__ float2*)y + 7 * threadIdx.x;
    for (const auto saturation : {__ASC_NOSAT, __ASC_SATFINITE}) {
        __asc_fp8x2_storage_t codes = __asc_cvt_float2_to_fp8x2(pair, saturation, __ASC_E4M3);
        *out++ = __e4m3x22float2((float8_e4m3x2_t&)codes);
        codes = __asc_cvt_float2_to_fp8x2(pair, saturation, __ASC_E5M2);
        *out++ = __e5m2x22float2((float8_e5m2x2_t&)codes);
    }
    *out++ = __hif822float2(__float22hif82_rna(pair));
    *out++ = __hif822float2(__float22hif82_rna_sat(pair));
    const hifloat8x2_t from_halves = __half22hif82_rna(__float22half2_rn(pair));
    *out++ = __half22float2(__hif822half2(from_halves));
}

FUNCTION(groups) {
    namespace cg = cooperative_groups;
    __ubuf__ int shared[48];
    const cg::thread_block block = cg::this_thread_block();
    const auto eight = cg::tiled_partition<8>(block);
    const cg::thread_block_tile<2> two = cg::tiled_partition<2>(eight);
    const int own = block.thread_rank(), value = x[own];
    __gm__ int* out = y + 14 * own;
    shared[own] = value, eight.sync(), *out++ = shared[own ^ 7];
    block.sync(), *out++ = shared[47 - own];
    *out++ = 1000 * eight.meta_group_rank() + 100 * eight.meta_group_size() + 10 * two.meta_group_rank() + two.thread_rank();
    *out++ = eight.shfl(value, 11), *out++ = eight.shfl_up(value, 3), *out++ = eight.shfl_xor(value, 5);
    *out++ = eight.ballot(value > 0), *out++ = 2 * two.all(value > 0) + two.any(value > 0);
    const cg::thread_group wide = cg::tiled_partition(block, 32);
    *out++ = 100 * wide.size() + wide.thread_rank();
    const cg::coalesced_group alike = cg::binary_partition(eight, value & 1);
    *out++ = 100 * alike.size() + alike.thread_rank();
    if (own % 3) return;
    const cg::coalesced_group active = cg::coalesced_threads(), four = cg::tiled_partition(active, 4);
    *out++ = active.shfl_down(value, 2), *out++ = active.ballot(value > 0);
    *out++ = four.shfl(value, 0), *out++ = 100 * four.meta_group_size() + four.size();
}

FUNCTION(integers) {
    const uint32_t value = x[threadIdx.x];
    __gm__ int* out = y + 7 * threadIdx.x;
    *out++ = __umulhi(value, 0x9E3779B9), *out++ = __mulhi(value, -77777), *out++ = __brev(value);
    *out++ = 10000 * __clz(int(value)) + 100 * __ffs(int(value)) + __popc(value);
    *out++ = __byte_perm(value, 0x44332211, 0x0527), *out++ = __rhadd(value, 1 << 30);
    uint32_t magic, shift;
    GetUintDivMagicAndShift(magic, shift, threadIdx.x + 1);
    *out++ = Simt::UintDiv(value / 2, magic, shift);
}

// Each row of x is one thread's access: its thread, its kind, and its first byte and size in y.
// A row whose thread is -1 is a barrier.
FUNCTION(script) {
    int64_t seen = 0;
    for (const __gm__ int* row = x; row < x + n; row += 4) {
        const auto at = (__gm__ uint8_t*)y + row[2];
        if (row[0] < 0) asc_syncthreads();
        else if (row[0] != threadIdx.x) continue;
        else if (row[1] == 0) seen += row[3] == 1 ? *at : row[3] == 4 ? *(__gm__ int*)at : *(__gm__ int64_t*)at;
        else if (row[1] == 2) asc_atomic_add((__gm__ int*)at, 1);
        else if (row[3] == 1) *at = 1;
        else if (row[3] == 4) *(__gm__ int*)at = 1;
        else *(__gm__ int64_t*)at = 1;
    }
}

constexpr int ROWS = 8, COLUMNS = 5, PITCH = 8;

__simt_vf__ inline void transpose(__ubuf__ int* from, __ubuf__ int* to) {
    to[threadIdx.x * ROWS + threadIdx.y] = from[threadIdx.y * PITCH + threadIdx.x];
}

__simd_vf__ inline void double_the_negatives(__ubuf__ int* values, uint32_t count) {
    vector_int32_t plain, doubled;
    vector_bool negative, lanes = asc_update_mask_b32(count);
    asc_loadalign(plain, values);
    asc_lt_scalar(negative, plain, 0, lanes);
    asc_add(doubled, plain, plain, asc_create_mask_b32(PAT_ALL));
    asc_select(plain, doubled, plain, negative);
    asc_storealign(values, plain, lanes);
}

// Threads and registers take turns on a tile, in the spelling of the C API.
__aicore__ inline void hybrid(__gm__ int* x, __gm__ int* y) {
    __ubuf__ int tile[ROWS * PITCH], turned[asc_get_vf_len() / sizeof(int)];
    asc_lock(PIPE_MTE2, 0);
    asc_copy_gm2ub_align(tile, x, ROWS, 4 * COLUMNS, 0, 0, false, 0, 4 * 100, 4 * PITCH);
    asc_unlock(PIPE_MTE2, 0), asc_lock(PIPE_V, 0);
    asc_vf_call<transpose>(cce::dim3{COLUMNS, ROWS}, tile, turned);
    asc_unlock(PIPE_V, 0);
    asc_vf_call<double_the_negatives>(turned, ROWS * COLUMNS);
    asc_sync_notify(PIPE_V, PIPE_MTE3, EVENT_ID0), asc_sync_wait(PIPE_V, PIPE_MTE3, EVENT_ID0);
    asc_copy_ub2gm_align(y, turned, 2 * COLUMNS, 2 * ROWS, 0, 4 * 10, 2 * ROWS);
}

__global__ __vector__ void run(__gm__ int* x, __gm__ int* y, int n, int which, int wide, int high, int deep) {
    int number = 0;
#define CHOICE(name) if (which == number++) asc_vf_call<name>(dim3(wide, high, deep), x, y, n);
    CHOICE(indices) CHOICE(warps) CHOICE(divergence) CHOICE(scan) CHOICE(atomics) CHOICE(locks) CHOICE(relay)
    CHOICE(maths) CHOICE(conversions) CHOICE(integers) CHOICE(script) CHOICE(gather) CHOICE(groups)
    if (which == number) SetCtrlSpr<60, 60>(0);
    CHOICE(small_floats)
    if (which == number++) hybrid(x, y);
    if (which == number) y[0] = GetRuntimeUBSize(), y[1] = GetUBSizeInBytes();
}
