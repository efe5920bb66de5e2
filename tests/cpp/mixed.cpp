// c = 2 * (a @ b) for one 16 x 16 fractal: the cube core multiplies and its vector cores scale.
using namespace AscendC;

extern "C" __global__ __aicore__ void mixed(__gm__ half* a, __gm__ half* b, __gm__ float* c)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    GlobalTensor<float> cGm;
    cGm.SetGlobalBuffer(c);
#ifdef __DAV_CUBE__
    GlobalTensor<half> aGm, bGm;
    aGm.SetGlobalBuffer(a);
    bGm.SetGlobalBuffer(b);
    LocalMemAllocator<Hardware::L1> l1;
    auto a1 = l1.Alloc<half, 256>(), b1 = l1.Alloc<TPosition::B1, half>(256);
    LocalTensor<half> a2(TPosition::A2, 0, 256), b2(TPosition::B2, 0, 256);
    LocalTensor<float> product(TPosition::CO1, 0, 256);
    DataCopy(a1, aGm, 256);
    DataCopy(b1, bGm, Nd2NzParams{1, 16, 16, 0, 16, 16, 1, 0});
    set_flag(PIPE_MTE2, PIPE_MTE1, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_MTE1, EVENT_ID0);
    LoadData2DParams load;
    load.repeatTimes = 1;
    LoadData(a2, a1, load);
    load.ifTranspose = true;
    LoadData(b2, b1, load);
    SetFlag<HardEvent::MTE1_M>(EVENT_ID0);
    WaitFlag<HardEvent::MTE1_M>(EVENT_ID0);
    Mmad(product, a2, b2, MmadParams(16, 16, 16, 0, false, true));
    PipeBarrier<PIPE_ALL>();
#ifdef BY_BURSTS
    FixpipeParams<float> bursts(1, 32, 0, BY_BURSTS);
    bursts.nz2ndParams = {BY_BURSTS != 0, 1, 0, 0, 16};
    Fixpipe(cGm, product, bursts);
#else
    Fixpipe<float, float, CFG_ROW_MAJOR>(cGm, product, FixpipeParamsV220(16, 16, 16, 16, false));
#endif
    CrossCoreSetFlag<2, PIPE_FIX>(0);
#endif
    if ASCEND_IS_AIV {
        LocalTensor<float> rows(TPosition::VECCALC, 0, 128);
        CrossCoreWaitFlag(0);
        DataCopy(rows, cGm[128 * GetSubBlockIdx()], 128);
        PipeBarrier<PIPE_ALL>();
        Muls(rows, rows, 2, 128);
        PipeBarrier<PIPE_ALL>();
        DataCopy(cGm[128 * GetSubBlockIdx()], rows, 128);
    }
}
