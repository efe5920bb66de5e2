// A block of the 950 multiplies two matrices that pass through UB on their way in and out.
// Each line that a report must name ends in the name of its bug.
#include "c_api/asc_simd.h"
#include "kernel_operator.h"
using namespace AscendC;

enum Bug { none, results_on_the_wrong_pipe, half_of_l1, no_results };
constexpr FixpipeConfig TO_UB = {CO2Layout::ROW_MAJOR, true};

template <HardEvent event>
__aicore__ inline void Order() { SetFlag<event>(0), WaitFlag<event>(0); }

__simd_vf__ void Twice(__ubuf__ float* at) {
    Reg::RegTensor<float> value;
    Reg::MaskReg all = Reg::CreateMask<float>();
    for (uint16_t i = 0; i < 2; ++i) {
        Reg::LoadAlign(value, at + 64 * i);
        Reg::Add(value, value, value, all);
        Reg::StoreAlign(at + 64 * i, value, all);
    }
}

// y = 2 * x[0] * x[1]^T, for two matrices of 16 by 16. `echo` gets x[0] twice.
__global__ __mix__(1, 2) void product(__gm__ half* x, __gm__ float* y, __gm__ half* echo, int bug) {
    LocalTensor<half> factor(TPosition::VECIN, 0, 256), l1(TPosition::A1, 0, 512);
    LocalTensor<float> results(TPosition::VECOUT, 512, 128);
    if ASCEND_IS_AIV {
        const int sub = GetSubBlockIdx();
        GlobalTensor<half> in, back;
        GlobalTensor<float> out;
        in.SetGlobalBuffer(x), out.SetGlobalBuffer(y), back.SetGlobalBuffer(echo);
        DataCopy(factor, in[256 * sub], 256);
        Order<HardEvent::MTE2_MTE3>();
        LocalTensor<half> again(TPosition::VECOUT, uint64_t(factor.GetPhyAddr()), 256);
        DataCopy(l1[256 * sub], again, 256);  // half_of_l1
        CrossCoreSetFlag<4, PIPE_MTE3>(0);
        if (bug == results_on_the_wrong_pipe) CrossCoreWaitFlag<4, PIPE_MTE3>(1);
        else CrossCoreWaitFlag<4, PIPE_V>(1);  // no_results
        Twice((__ubuf__ float*)results.GetPhyAddr());
        Order<HardEvent::V_MTE3>();
        DataCopy(out[128 * sub], results, 128);
        DataCopy(back[256 * sub], factor, 256);
    }
    if ASCEND_IS_AIC {
        LocalTensor<half> a(TPosition::A2, 0, 256), b(TPosition::B2, 0, 256);
        LocalTensor<float> sums(TPosition::CO1, 0, 256);
        CrossCoreWaitFlag<4, PIPE_MTE1>(0);
        if (bug == half_of_l1) asc_sync_intra_wait(PIPE_M, 16);
        else asc_sync_intra_wait(PIPE_MTE1, 16);
        LoadData(a, l1, LoadData2DParamsV2(0, 0, 1, 1, 1, 1, false, 0));
        auto* second = (__cbuf__ half*)l1[256].GetPhyAddr();
        asc_copy_l12l0b((__cb__ half*)b.GetPhyAddr(), second, 0, 0, 1, 1, 1, 1);  // half_of_l1
        DataCopyL1ToUB<half, 1>(factor, l1, 256);
        Order<HardEvent::MTE1_M>();
        Mmad(sums, a, b, MmadParams(16, 16, 16, 0, false, true));
        Order<HardEvent::M_FIX>();
        FixpipeParamsArch3510<CO2Layout::ROW_MAJOR> params(16, 16, 16, 16);
        params.dualDstCtl = 1;
        Fixpipe<float, float, TO_UB>(results, sums, params);  // results_on_the_wrong_pipe
        if (bug == no_results) CrossCoreWaitFlag<4, PIPE_FIX>(2);  // no_results
        CrossCoreSetFlag<4, PIPE_FIX>(1);
        asc_sync_intra_arrive(PIPE_FIX, 17);
    }
}
