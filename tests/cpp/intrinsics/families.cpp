// One case for each family of intrinsics. `x` is loaded to `a`, and `c` is stored to `y`.
#include "kernel_operator.h"
using namespace AscendC;

constexpr int BYTES = 2048, BLOCKS = BYTES / 32;
enum class Lanes { EVEN = 1, ODD };

template <class T>
__aicore__ __ubuf__ T* ub(uint64_t address) { return (__ubuf__ T*)address; }
__aicore__ void hand_over(pipe_t from, pipe_t to) {
    set_flag(from, to, EVENT_ID0);
    wait_flag(from, to, EVENT_ID0);
}
__aicore__ void count(uint64_t elements) { set_mask_count(), set_vector_mask(0, elements); }

__aicore__ void on_vector(int which, GM_ADDR x, GM_ADDR y) {
    auto a = ub<float>(0), c = ub<float>(BYTES), t = ub<float>(2 * BYTES);
    auto words = (__ubuf__ uint32_t*)t;
    copy_gm_to_ubuf(a, x, 0, 1, BLOCKS, 0, 0);
    vector_dup(c, 0, 8, 1, 1, 8, 0);
    pipe_barrier(PIPE_ALL);
    switch (which) {
        case 0: vadd(c, a, a + 64, 2, 1, 1, 1, 8, 16, 0); break;
        case 1: set_vector_mask(0, 0b101), vmuls(c, a, 3, 2, 1, 1, 8, 8); break;
        case 2: count(100), vabs(c, a, 0, 1, 1, 8, 8), set_mask_norm(); break;
        case 3: vadd(c, a, a, 256 + 1, 1, 1, 1, 8, 8, 8); break;
        case 4:
            vconv_f322s32f((__ubuf__ int32_t*)t, a, 8, 1, 1, 8, 8), pipe_barrier(PIPE_V);
            vconv_s322f32(c, (__ubuf__ int32_t*)t, 8, 1, 1, 8, 8);
            break;
        case 5: vcadd(c, a, 8, 1, 1, 8, false), vcmax(c + 8, a, 8, 1, 1, 8, ONLY_VALUE); break;
        case 6: vcgmin(c, a, 8, 1, 1, 8); break;
        case 7: {
            count(300), vcadd(t, a, 1, 1, 1, 8, true), set_mask_norm();
            hand_over(PIPE_V, PIPE_S);
            *(__ubuf__ uint32_t*)c = get_acc_val();
            break;
        }
        case 8:
            vcmp_gt(a, a + 64, 1, 1, 1, 1, 8, 8, 8), pipe_barrier(PIPE_V);
            vsel(c, a, a + 64, 1, 1, 1, 1, 8, 8, 8);
            break;
        case 9:
            vcmpvs_lt((__ubuf__ uint8_t*)t, a, 0, 8, 1, 1, 8, 8);
            vector_dup(words + 64, 2 * BYTES, 1, 1, 1, 8, 0), pipe_barrier(PIPE_V);
            set_cmpmask(words + 64), pipe_barrier(PIPE_V);
            vsel(c, a, c, 8, 1, 1, 1, 8, 8, 8, 2);
            break;
        case 10:
            vreducev2((__ubuf__ uint32_t*)c, (__ubuf__ uint32_t*)a, words, 2, 1, Lanes::ODD, 8, 0);
            hand_over(PIPE_V, PIPE_S), c[64] = get_rsvd_cnt();
            break;
        case 11:
            for (int i = 0; i < 64; ++i) words[i] = 4 * (63 - i);
            hand_over(PIPE_S, PIPE_V), vgather((__ubuf__ uint32_t*)c, words, 256, 8, 1);
            break;
        case 12: vbrcb((__ubuf__ uint32_t*)c, (__ubuf__ uint32_t*)a, 1, 8, 2); break;
        case 13: {
            uint64_t to[16], from[16];
            for (int i = 0; i < 16; ++i) to[i] = uint64_t(c + 8 * i), from[i] = uint64_t(a + 8 * i);
            set_va_reg_sb(VA0, to), set_va_reg_sb(VA1, to + 8), set_va_reg_sb(VA2, from);
            for (int i = 0; i < 16; ++i) ub<uint16_t>(2 * BYTES)[i] = i;
            hand_over(PIPE_S, PIPE_V), vld_va_reg(VA3, ub<uint64_t>(2 * BYTES), H128);
            scatter_vnchwconv_b32(VA0, VA2, 1, 0, 0);
            break;
        }
        case 14: {
            for (int i = 0; i < 128; ++i) words[256 + i] = 0;
            hand_over(PIPE_S, PIPE_V), vbitsort(t, a, words + 256, 4), pipe_barrier(PIPE_V);
            __ubuf__ float* lists[] = {t, t + 64, t + 128, t + 192};
            vmrgsort4(c, lists, 0x0020002000200020, 0xF01);
            break;
        }
        case 15:
            set_mov_pad_val(0x3F800000);
            copy_gm_to_ubuf_align_b32(c, x + 4, 0, 2, 20, 1, 2, 4, 0);
            break;
        case 16:  // The mask registers are those of the basic API too.
            SetVectorMask<float>(0, 0b11), vadds(c, a, 1, 1, 1, 1, 8, 8), count(3);
            Adds<float, false>(LocalTensor<float>(TPosition::VECCALC, BYTES + 32, 8),
                               LocalTensor<float>(TPosition::VECCALC, 0, 8), 2, 0, 1, {});
            set_mask_norm(), set_vector_mask(-1, -1);
            break;
        case 17:
            vector_dup((__ubuf__ int32_t*)t, 65536 + 7, 1, 1, 1, 8, 0), pipe_barrier(PIPE_V);
            set_ctrl(sbitset1(get_ctrl(), 59));
            vconv_s322s16(ub<int16_t>(3 * BYTES), (__ubuf__ int32_t*)t, 1, 1, 1, 4, 8);
            pipe_barrier(PIPE_V), vconv_s162f32(c, ub<int16_t>(3 * BYTES), 1, 1, 1, 8, 4);
            break;
        case 18: c[0] = sff0(0b0111), c[1] = bcnt1(0xF0), c[2] = clz(1), c[3] = conv_f322s32a(2.5f); break;
        case 19: set_atomic_f32(), set_atomic_add(), vcopy(c, a, 8, 1, 1, 8, 8); break;
        case 20:
            vbrcb((__ubuf__ uint32_t*)a, (__ubuf__ uint32_t*)a, 1, 8, 1), pipe_barrier(PIPE_V);
            vadd(a, a, a + 8, 1, 1, 0, 1, 8, 8, 8), pipe_barrier(PIPE_V), vcopy(c, a, 1, 1, 1, 8, 8);
            break;
        case 21: {
            uint64_t now = 0;
            asm volatile("MOV %0, SYS_CNT\n" : "+l"(now));
            c[0] = now > 0 && now <= get_sys_cnt();
            break;
        }
        case 22: {
            TPipe pipe;
            {
                TBufPool<TPosition::VECCALC> pool;
                TQue<TPosition::VECIN, 1> queue;
                pipe.InitBufPool(pool, BYTES), pool.InitBuffer(queue, 1, BYTES);
                LocalTensor<float> tile = queue.AllocTensor<float>();
                vabs(c, a, 1, 1, 1, 8, 8), queue.FreeTensor(tile);
            }
            copy_gm_to_ubuf(a, y, 0, 1, BLOCKS, 0, 0);
            break;
        }
        case 100: vabs(c, a, 1, 1, 1, 8, 8), copy_ubuf_to_gm(y, c, 0, 1, 1, 0, 0); break;  // unordered
        case 101: {
            TPipe pipe;
            TBuf<> first, second;
            for (int bytes : {512, 256}) {
                pipe.InitBuffer(first, bytes), pipe.InitBuffer(second, 256);
                vector_dup((__ubuf__ float*)first.Get<float>().GetPhyAddr(), 1, 2, 1, 1, 8, 0);  // overrun
                pipe.Reset(), pipe_barrier(PIPE_ALL);
            }
            break;
        }
        case 102: {
            __ubuf__ float small[8];
            vector_dup(small, 1, 1, 1, 1, 8, 0);  // array
            break;
        }
        case 103: set_lpcnt(1); break;
        case 104: vadd(c, a, a, 0); break;
    }
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm(y, c, 0, 1, BLOCKS, 0, 0);
    set_atomic_none();
}

// `x` holds two matrices of 16 by 16 halves, and then a bias of 16 floats.
__aicore__ void on_cube(int which, GM_ADDR x, GM_ADDR y) {
    auto l1 = (__cbuf__ half*)0;
    auto a = (__ca__ half*)0;
    auto b = (__cb__ half*)0;
    auto c = (__cc__ float*)0;
    copy_gm_to_cbuf_multi_nd2nz_b16(l1, (__gm__ half*)x, 0, 2, 16, 16, 256, 16, 16, 1, 256);
    copy_gm_to_cbuf(l1 + 512, x + 1024, 0, 1, 2, 0, 0, PAD_NONE);
    hand_over(PIPE_MTE2, PIPE_MTE1);
    if (which == 2) {
        create_ca_matrix(a, 1 | 1 << 16, int16_t(0x4000));  // The bits of 2.
    } else if (which == 3 || which == 5) {  // A 4 by 4 map, shifted by its left pad.
        set_fmatrix(4 | 4 << 16 | 1ul << 32), set_padding(0);
        if (which == 5) SetLoadDataPaddingValue(int8_t(0x40));  // Both bytes of 2.125.
        img2colv2_cbuf_to_ca(a, l1, 16, 16, 0, 0, 1, 1, 2, 1, 1, 1, false, false, false, false, 16);
    } else load_cbuf_to_ca(a, l1, 0, 1, 1, 0, 0, false, inc);
    load_cbuf_to_cb(b, l1, 1, 1, 1, 0, 0, true, inc);
    copy_cbuf_to_bt((__biasbuf__ float*)64, l1 + 512, 0, 1, 1, 0, 0);
    hand_over(PIPE_MTE1, PIPE_M);
    if (which == 1) mad((__cc__ float*)(64ul << 32), a, b, 16, 16, 16, 0, false, true, false);
    else mad(c, a, b, 16, 16, 16, 0, false, false, true);
    hand_over(PIPE_M, PIPE_FIX);
    set_nd_para(1);
    const uint64_t shape = 16 << 4 | 16 << 16 | 16ul << 32, to_rows = 1ul << 43;
    if (which == 1) copy_matrix_cc_to_gm((__gm__ float*)y, c, shape, 16 | to_rows);
    else copy_matrix_cc_to_gm((__gm__ float*)y, c, 0, 16, 16, 16, 16, 0, NoQuant, which == 4, false, true);
}

// The cube core's product is doubled by one of its vector cores.
__global__ __mix__(1, 2) void families(GM_ADDR x, GM_ADDR y, int unit, int which) {
    if ASCEND_IS_AIC {
        if (unit) on_cube(which, x, y);
        if (unit == 2) ffts_cross_core_sync(PIPE_FIX, 1 | 2 << 4 | 5 << 8);
        return;
    }
    if (unit == 2) wait_flag_dev(5);
    if (get_subblockid()) return;
    if (unit == 0) on_vector(which, x, y);
    if (unit == 2) {
        copy_gm_to_ubuf(ub<float>(0), y, 0, 1, 32, 0, 0), hand_over(PIPE_MTE2, PIPE_V);
        vmuls(ub<float>(0), ub<float>(0), 2, 4, 1, 1, 8, 8), hand_over(PIPE_V, PIPE_MTE3);
        copy_ubuf_to_gm_align_b32(y, ub<float>(0), 0, 1, 1024, 0, 0, 0, 0);
    }
}
