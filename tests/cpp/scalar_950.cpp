#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void scalars(__gm__ int32_t* y, __gm__ float* sum, int32_t mode) {
    const int32_t block = GetBlockIdx();
    if (mode == 0) {
        const int32_t ticket = AtomicAdd(y, 1);
        WriteGmByPassDCache(y + 4 + block, ticket);
        AtomicMax(y + 1, block + 3), AtomicMin(y + 2, -block - 1), AtomicAdd(sum, 0.25f);
    }
    if (mode == 1) block ? AtomicAdd(y, 1) : ReadGmByPassDCache(y);
    if (mode == 6) {
        __gm__ uint32_t* lock = (__gm__ uint32_t*)y + 1;
        while (AtomicCas(lock, 0u, 5u)) {}
        WriteGmByPassDCache(y, ReadGmByPassDCache(y) + 1);
        WriteGmByPassDCache(y + 2 + block, (int32_t)AtomicExch(lock, 0u));
    }
    if (mode == 7 && !block) {
        static constexpr QuantizeConfig there = {QuantizePolicy::PER_TENSOR, true, RoundMode::CAST_CEIL};
        static constexpr AntiQuantizeConfig back = {AntiQuantizePolicy::PER_TOKEN, false};
        const LocalTensor<half> values(TPosition::VECCALC, 0, 32), scale(TPosition::VECCALC, 64, 16), unset;
        const LocalTensor<int8_t> bytes(TPosition::VECCALC, 96, 32);
        const LocalTensor<uint8_t> temp(TPosition::VECCALC, 128, 32);
        Duplicate(values, half(2.25), 32), Duplicate(scale, half(3), 16);
        Quantize<there>(bytes, values, temp, half(2), half(1), {1, 32});
        AntiQuantize<back>(values, bytes, scale, unset, {1, 32});
        y[0] = float(values.GetValue(31));
    }
    if (mode == 2) {
        const int32_t seen = y[0];
        SyncAll();
        if (block) y[0] = seen + 7;
    }
    if (mode == 4 && !block) {
        TPipe pipe;
        TBuf<TPosition::VECCALC> buffer;
        pipe.InitBuffer(buffer, 512);
        __ubuf__ int32_t* at = (__ubuf__ int32_t*)buffer.Get<int32_t>().GetPhyAddr();
        for (int32_t turn = 0; turn < 3; ++turn, ++at) {
            __VEC_SCOPE__ {
                Reg::RegTensor<int32_t> value;
                Reg::UnalignReg held;
                Reg::Duplicate(value, turn + 1);
                Reg::StoreUnAlign<int32_t, Reg::PostLiteral::POST_MODE_UPDATE>(at, value, held, 1);
                Reg::StoreUnAlignPost(at, held, 0);
            }
        }
        PipeBarrier<PIPE_ALL>();
        for (int i = 0; i < 3; ++i) y[i] = buffer.Get<int32_t>().GetValue(i);
    }
    if (mode == 5 && block) {
        NdDmaLoopInfo<1> loops;
        const NdDmaParams<int32_t, 1> params = {loops};
        y[0] = params.constantValue + 1;
    }
    if (mode == 3) {
        TPipe pipe;
        TBuf<TPosition::VECCALC> buffer;
        pipe.InitBuffer(buffer, 32);
        for (int turn = 0; turn < 3; ++turn) buffer.EnQue(buffer.Get<int32_t>());
        buffer.DeQue<int32_t>().SetValue(0, 5);
        if (block) y[0] = buffer.Get<int32_t>().GetValue(0);
    }
}
