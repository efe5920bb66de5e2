// The same work on one register at a time: natively, and as instructions that Python carries out.
using namespace AscendC;

constexpr int TILE = 4096, LANES = 64;

template <class T>
__simd_vf__ void Scale(T* y, T* x, uint32_t count)
{
    Reg::RegTensor<T> a, b;
    for (uint16_t i = 0; count; ++i) {
        Reg::MaskReg mask = Reg::UpdateMask<T>(count);
        Reg::LoadAlign(a, x + i * (256 / sizeof(T)));
        Reg::Muls(b, a, 3, mask);
        Reg::Add(b, b, a, mask);
        Reg::Max(b, b, a, mask);
        Reg::StoreAlign(y + i * (256 / sizeof(T)), b, mask);
    }
}

// float16 in memory and float32 in registers, as most operators have it.
__simd_vf__ void Widened(half* y, half* x, uint32_t count)
{
    using namespace Reg;
    static constexpr CastTrait trait{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
    RegTensor<half> narrow;
    RegTensor<float> wide;
    for (uint16_t i = 0; count; ++i) {
        MaskReg mask = UpdateMask<float>(count);
        LoadAlign<half, LoadDist::DIST_UNPACK_B16>(narrow, x + i * LANES);
        Cast<float, half, trait>(wide, narrow, mask);
        Muls(wide, wide, 4, mask);
        Cast<half, float, trait>(narrow, wide, mask);
        StoreAlign<half, StoreDist::DIST_PACK_B32>(y + i * LANES, narrow, mask);
    }
}

__global__ __vector__ void registers(GM_ADDR from, GM_ADDR to, int which, int tiles)
{
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((float*)from), out.SetGlobalBuffer((float*)to);
    LocalTensor<float> x(TPosition::VECIN, 0, TILE), y(TPosition::VECOUT, 4 * TILE, TILE);
    DataCopy(x, in, TILE), Duplicate(y, 0.f, TILE), PipeBarrier<PIPE_ALL>();
    void *source = (void*)x.GetPhyAddr(), *target = (void*)y.GetPhyAddr();
    for (int tile = 0; tile < tiles; ++tile) {
        if (which == 1) Scale((float*)target, (float*)source, TILE);
        if (which == 2) Scale((half*)target, (half*)source, 2 * TILE);
        if (which == 3) Widened((half*)target, (half*)source, TILE);
        for (int i = 0; which == 0 && i < 2 * TILE / LANES; ++i) {
            Muls(y, x, 3.f, LANES);
            Add(y, y, x, LANES);
            Max(y, y, x, LANES);
        }
    }
    PipeBarrier<PIPE_ALL>(), DataCopy(out, y, TILE);
}
