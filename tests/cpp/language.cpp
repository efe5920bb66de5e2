// One case for each way in which C++ reaches the language. The tiling key picks the case.
using namespace AscendC;

struct Window { int16_t first, last; };
struct Settings {
    float scale = 1.5f;
    bool enabled;
    uint64_t big;
    int32_t grid[2][2];
    Window windows[2];
    half small;
    int Unused() const { return 0; }
};

constexpr int N = 128;
static int visits;

__global__ __aicore__ void language(__gm__ float* x, __gm__ float* y, Settings settings, int64_t n)
{
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer(x, N);
    out.SetGlobalBuffer(y, N);
    TPipe pipe;
    TBuf<> memory;
    pipe.InitBuffer(memory, 8 * N * sizeof(float));
    LocalTensor<float> a = memory.Get<float>(N), b = memory.Get<float>()[N], c = b[N];
    DataCopy(a, in, N);
    Duplicate(b, 0.0f, N);
    PipeBarrier<PIPE_ALL>();

    switch (TILING_KEY_VAR) {
    case 0:  // Structs by value.
        y[0] = settings.scale, y[1] = settings.enabled, y[2] = settings.big >> 60;
        y[3] = settings.grid[1][0], y[4] = settings.windows[1].last, y[5] = settings.small, y[6] = n;
        return;
    case 1: {  // Braced parameters, mask arrays and explicit template arguments.
        uint64_t even[2] = {0x5555555555555555, 0};
        Add(b, a, a, even, 1, {1, 1, 1, 8, 8, 8});
        SetVectorMask<float>(0, 0b11);
        Muls<float, false>(b[64], a[64], 3, MASK_PLACEHOLDER, 1, {1, 1, 8, 8});
        ResetMask();
        break;
    }
    case 2:  // One call site, with an operand and a GM address that change.
        for (int i = 0; i < N / 8; ++i) {
            DataCopy(c, in[N - 8 - 8 * i], 8);
            PipeBarrier<PIPE_ALL>();
            Adds(b[8 * i], c, float(i), 8);
            PipeBarrier<PIPE_ALL>();
        }
        break;
    case 3: {  // Elements by call, by reference and by raw pointer.
        auto raw = reinterpret_cast<__ubuf__ float*>(a.GetPhyAddr());
        for (int i = 0; i < N; ++i) b(i) = raw[i] + a.GetValue(i) + in.GetValue(i) + x[i];
        b.SetValue(0, uint32_t(b.GetPhyAddr()));
        break;
    }
    case 4: {  // Narrow floats, and a pad value that keeps its type.
        LocalTensor<half> halves = c.ReinterpretCast<half>();
        LocalTensor<bfloat16_t> brains = c[N].ReinterpretCast<bfloat16_t>();
        Duplicate(halves, half(2048) + half(3), 64);
        Duplicate(brains, bfloat16_t(257.5f), 64);
        Cast(b, halves, RoundMode::CAST_NONE, 64);
        Cast(b[64], brains, RoundMode::CAST_NONE, 64);
        b.SetValue(1, ToFloat(brains.GetValue(3)) + halves.GetValue(3));
        PipeBarrier<PIPE_ALL>();
        SetPadValue(-7.0f);
        DataCopyPad(b[120], in, {1, 8, 0, 0, 0}, {false, 0, 6, 0});
        break;
    }
    case 5: {  // Results: through a reference, and from the accumulator.
        uint64_t kept = 0;
        GatherMask(b, a, uint8_t(2), false, 0, {1, 2, 8, 0}, kept);
        ReduceSum(c, a, c[N], N);
        b.SetValue(64, kept);
        b.SetValue(65, GetReduceRepeatSumSpr<float>());
        break;
    }
    case 6: {  // High-level calls.
        const uint32_t rows[] = {2, 32}, column[] = {2, 1};
        a.SetShapeInfo(ShapeInfo(2, rows, DataFormat::ND));
        SoftMax(b, a, SoftMaxTiling{});
        Broadcast<float, 2, 1>(c, a, rows, column);
        Floor(b[64], c, 64);
        break;
    }
    case 7: {  // Routines with tiling structs, and results in an array.
        RmsNormTiling tiling;
        tiling.loopRound = tiling.mainBsLength = 1, tiling.mainBsLengthAlign = 8;
        tiling.hLength = tiling.originalHLength = 32;
        tiling.reciprocalOfHLength = 1.0f / 32;
        RmsNorm(b, a, a[32], 0.0f, tiling);
        SoftmaxFlashV2(b[32], c, c[8], a, c[16], c, c[8], SoftMaxTiling{}, {1, 32, 1, 32});
        LocalTensor<float> low = c[N], high = c[2 * N];
        Duplicate(low, 1.0f, 8);
        Duplicate(high, 2.0f, 8);
        uint16_t lengths[4] = {4, 3};
        uint32_t taken[4] = {9, 9};
        MrgSortSrcList<float> lists;
        lists.src1 = low, lists.src2 = high;
        MrgSort<float, true>(c[3 * N], lists, lengths, taken, 0b11, 1);
        b.SetValue(64, taken[0]), b.SetValue(65, taken[1]);
        break;
    }
    case 9: {  // A value handed to another core, which polls for it through a raw pointer.
        volatile __gm__ float* ready = y + 16;
        if (block_idx == 0) {
            for (volatile int i = 0; i < 5'000'000; ++i) {}
            y[0] = 42;
            DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(out);
            *ready = 1;
            DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(out[16]);
            return;
        }
        do {
            DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(out[16]);
        } while (!*ready);
        y[32] = y[0];
        return;
    }
    case 20: {  // A queue of depth 0, a rounding shift, and the size of a view.
        TQue<TPosition::VECIN, 0> queue;
        pipe.InitBuffer(queue, 2, 32);
        LocalTensor<int32_t> first, second;
        queue.AllocTensor(first), queue.AllocTensor(second);
        Duplicate(first, 1, 8), Duplicate(second, 7, 8);
        queue.EnQue(first), queue.EnQue(second);
        queue.DeQue(second), queue.DeQue(first);
        ShiftRight(second, second, 2, 8, 1, {1, 1, 8, 8}, true);
        b.SetValue(0, second.GetValue(0));
        queue.FreeTensor(first), queue.FreeTensor(second);
        if (n) in.SetGlobalBuffer(x);
        b.SetValue(1, in[8].GetSize());
        break;
    }
    case 8:
        b.SetValue(0, ++visits);
        printf("block %d: %.2f %.1f\n", int(block_idx), x[0], 0.5);
        AscendC::printf("half %.1f\n", half(2.5));
        if (GetBlockIdx() != GetBlockNum() - 1) return;
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, b, N);
}
