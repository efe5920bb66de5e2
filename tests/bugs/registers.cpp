// Bugs in register-level code, with their cures. A finding must name the lines with its case's name.
using namespace AscendC;
using namespace AscendC::Reg;

enum Case {
    RELOAD, LATE_RELOAD, OVERWRITE, STORE_TWICE, SCALAR_READ, UNPRIMED, JUMP, UNFLUSHED, SCATTERED_TAILS, UNCLEARED,
    SPILL, EXTRA_TURN, PAST_UB, OVER_READ, GATHER, BLIND_SCATTER, MISALIGNED, BLANK, PADDING, NO_FLAG,
    EARLY_COPY, FREED, SCALAR_WRITE, SCALAR_SPILL, SECOND_ROW, UNSURE_MASK, UNSURE_COUNT,
    SHORT_ARRAY, MANY_LOADS, INTO_NEIGHBOUR, FAR_LOAD, SCALAR_OVER_READ, SCALAR_OVERWRITTEN, SCALAR_PADDING,
    UNSQUEEZED, BLANK_COUNT, EXTRA_ROW, PLACED_BY_HAND, IN_PLACE, NEIGHBOUR, OTHER_HALF, TWO_FUNCTIONS, RESET, TWO_SCOPES
};

#define EIGHT_TIMES(work) work, work, work, work, work, work, work, work

// Each scope starts from the pointers and the count that were set outside it.
struct Accumulator {
    using Pointer = float*;
    Pointer from, to;
    uint32_t count;

    __aicore__ void Step(RegTensor<float>& total)
    {
        RegTensor<float> value;
        MaskReg mask = UpdateMask<float>(count);
        LoadAlign<float, PostLiteral::POST_MODE_UPDATE>(value, from, 64), LoadAlign(total, to);
        Add(total, total, value, mask);
        StoreAlign<float, PostLiteral::POST_MODE_UPDATE>(to, total, 64, mask);
    }
    __aicore__ void AddTwice()
    {
        for (int turn = 0; turn < 2; ++turn) __VEC_SCOPE__ {
            RegTensor<float> total;
            Step(total), Step(total);
        }
    }
};

__simd_vf__ void Double(float* to, float* from, uint32_t count)
{  // no flag, early copy, freed
    RegTensor<float> value;
    MaskReg all = CreateMask<float>();
    for (uint16_t i = 0; count; ++i) {
        LoadAlign(value, from + 64 * i);  // extra turn
        Add(value, value, value, all);
        StoreAlign(to + 64 * i, value, UpdateMask<float>(count));  // short array, extra row, placed by hand
    }
}

// `x` has 128 numbers, and `y` and `spare` have room for 128 and 40.
__simd_vf__ void Work(int which, bool fixed, float* x, float* y, float* spare)
{
    RegTensor<float> a, b;
    RegTensor<uint32_t> index;
    MaskReg all = CreateMask<float>();
    UnalignReg held;
    uint32_t forty = 40;
    float *from = x + 3, *to = y + 1;
    LoadAlign(a, x);  // overwrite, many loads
    switch (which) {
    case RELOAD:
        StoreAlign(y, a, all);  // reload
        if (fixed) LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        else LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();
        LoadAlign(b, y);  // reload
        StoreAlign(y + 64, b, all);
        break;
    case LATE_RELOAD:
        StoreAlign(y, a, all);  // late reload
        for (int turn = 0; turn < 200; ++turn) LoadAlign(a, x);
        if (fixed) LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        LoadAlign(b, y);  // late reload
        StoreAlign(y + 64, b, all);
        break;
    case OVERWRITE:
        Duplicate(b, 5.f);
        {  // Many harmless stores come first, over a load that nothing uses.
            RegTensor<float> unused;
            LoadAlign(unused, x + 64);
            for (int turn = 0; turn < 12; ++turn) StoreAlign(x + 64, b, all);
        }
        if (fixed) LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();
        StoreAlign(x, b, all);  // overwrite
        StoreAlign(y, a, all);
        break;
    case MANY_LOADS: {  // The stored value derives from 64 other loads.
        RegTensor<float> next;
        Duplicate(b, 0.f);
        EIGHT_TIMES((EIGHT_TIMES((LoadAlign(next, x + 64), Add(b, b, next, all)))));
        if (fixed) LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();
        StoreAlign(x, b, all);  // many loads
        StoreAlign(y, a, all);
        break;
    }
    case STORE_TWICE:
        Duplicate(b, 5.f);
        StoreAlign(y, b, all);  // store twice
        if (fixed) LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>();
        StoreAlign(y + 8, a, all);  // store twice
        break;
    case SCALAR_READ:
        StoreAlign(y, a, all);  // scalar read
        if (fixed) LocalMemBar<MemType::VEC_STORE, MemType::SCALAR_LOAD>();
        Duplicate(b, y[3]);  // scalar read
        break;
    case SCALAR_WRITE:
        LoadAlign(b, x + 64);  // scalar write
        if (fixed) LocalMemBar<MemType::VEC_LOAD, MemType::SCALAR_STORE>();
        x[70] = 0;  // scalar write
        StoreAlign(y, b, all);
        break;
    case SCALAR_OVERWRITTEN: {
        const float first = x[0];  // scalar overwritten
        if (fixed) LocalMemBar<MemType::SCALAR_LOAD, MemType::VEC_STORE>();
        Add(a, a, a, all), StoreAlign(x, a, all);  // scalar overwritten
        Duplicate(b, first), StoreAlign(y, b, all);
        break;
    }
    case SCALAR_OVER_READ:
        for (int i = 126; i < 129 - fixed; ++i) Duplicate(b, x[i]);  // scalar over-read
        break;
    case SCALAR_PADDING:
        Duplicate(b, fixed ? x[0] : spare[0]);  // scalar padding
        break;
    case SCALAR_SPILL:
        for (int i = 0; i < 41 - fixed; ++i) spare[i] = 0;  // scalar spill
        break;
    case SECOND_ROW:
        for (int row = 0; row < 2; ++row) {
            StoreAlign(spare + (fixed ? 8 : 400) * row, a, CreateMask<float, MaskPattern::VL8>());  // second row
        }
        break;
    case UNSURE_MASK: case UNSURE_COUNT: {
        MaskReg negative;
        LoadAlign(b, x + 88);  // unsure mask, unsure count
        Compares<float, CMPMODE::LT>(negative, b, 0.f, fixed ? UpdateMask<float>(forty) : all);
        if (which == UNSURE_MASK) StoreAlign(y, a, negative);
        else Squeeze<float, Reg::GatherMaskMode::STORE_REG>(b, a, negative);  // unsure count
        break;
    }
    case UNPRIMED:
        if (fixed) LoadUnAlignPre(held, from);
        LoadUnAlign(b, held, from);  // unprimed
        StoreAlign(y, b, all);
        break;
    case JUMP:
        LoadUnAlignPre(held, from), LoadUnAlign(b, held, from, 2), from += 30;
        if (fixed) LoadUnAlignPre(held, from);
        LoadUnAlign(b, held, from, 2);  // jump
        StoreAlign(y, b, all);
        break;
    case UNFLUSHED:
        StoreUnAlign(to, a, held, 20);  // unflushed
        if (fixed) StoreUnAlignPost(to, held, 0);
        break;
    case SCATTERED_TAILS:
        for (int row = 0; row < 2; ++row) {
            to = y + 50 * row, StoreUnAlign(to, a, held, 20);  // scattered tails
            if (fixed || row) StoreUnAlignPost(to, held, 0);
        }
        break;
    case UNCLEARED:
        if (fixed) Reg::ClearSpr<SpecialPurposeReg::AR>();
        Squeeze<float, Reg::GatherMaskMode::STORE_REG>(b, a, all);
        StoreUnAlign(y, b, held);  // uncleared
        StoreUnAlignPost(y, held);
        break;
    case UNSQUEEZED:
        Reg::ClearSpr<SpecialPurposeReg::AR>();
        if (fixed) Squeeze<float, Reg::GatherMaskMode::STORE_REG>(a, a, all);
        StoreUnAlign(y, a, held);  // unsqueezed
        StoreUnAlignPost(y, held);
        break;
    case BLANK_COUNT: {
        MaskReg negative;
        Compares<float, CMPMODE::LT>(negative, fixed ? a : b, 0.f, all);
        Squeeze<float, Reg::GatherMaskMode::STORE_REG>(b, a, negative);  // blank count
        break;
    }
    case INTO_NEIGHBOUR:
        StoreAlign(x + 88, a, fixed ? UpdateMask<float>(forty) : all);  // into neighbour
        break;
    case FAR_LOAD:
        LoadAlign(b, fixed ? x : spare + 400);  // far load
        StoreAlign(y, b, all);
        break;
    case PAST_UB:
        StoreAlign(fixed ? y : y + 65536, a, all);  // past UB
        break;
    case SPILL:
        StoreAlign(spare, a, fixed ? UpdateMask<float>(forty) : all);  // spill
        break;
    case OVER_READ:
        LoadAlign(b, x + 88);  // over-read
        Reduce(b, b, fixed ? UpdateMask<float>(forty) : all);
        StoreAlign<float, StoreDist::DIST_FIRST_ELEMENT_B32>(y, b, all);
        break;
    case GATHER:
        Arange((RegTensor<int32_t>&)index, fixed ? 64 : 65);
        Gather(b, x, index, all);  // gather
        StoreAlign(y, b, all);
        break;
    case BLIND_SCATTER:
        if (fixed) Arange((RegTensor<int32_t>&)index, 0);
        Scatter(y, a, index, all);  // blind scatter
        break;
    case MISALIGNED:
        fixed ? Load(b, from) : LoadAlign(b, from);  // misaligned
        StoreAlign(y, b, all);
        break;
    case BLANK:
        if (fixed) Duplicate(b, 0.f);
        Add(b, b, a, all);
        StoreAlign(y, b, all);  // blank
        break;
    case PADDING:
        if (fixed) StoreAlign(spare, a, UpdateMask<float>(forty));
        LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        LoadAlign<float, LoadDist::DIST_BRC_B32>(b, spare + 39);
        StoreAlign(y, b, all);
        break;
    }
}

__global__ __vector__ void registers(GM_ADDR in, GM_ADDR out, int which, bool fixed)
{
    GlobalTensor<float> from, to;
    from.SetGlobalBuffer((float*)in), to.SetGlobalBuffer((float*)out);
    TPipe pipe;
    TBuf<> first, second, third;
    TQue<TPosition::VECIN, 1> queue;
    pipe.InitBuffer(first, 512), pipe.InitBuffer(second, 512), pipe.InitBuffer(third, 160);
    pipe.InitBuffer(queue, 1, 512);
    auto x = first.Get<float>(), y = second.Get<float>(), spare = third.Get<float>();
    auto queued = queue.AllocTensor<float>();
    const auto at = [](const LocalTensor<float>& tensor) { return (float*)tensor.GetPhyAddr(); };
    Duplicate(y, 0.f, 128);
    DataCopy(x, from, 128);  // no flag
    if (which != NO_FLAG || fixed) PipeBarrier<PIPE_ALL>();
    if (which == FREED && !fixed) queue.FreeTensor(queued);

    switch (which) {
    case EXTRA_TURN: Double(at(x), at(x), fixed ? 128 : 129); break;
    case NO_FLAG: case EARLY_COPY: Double(at(y), at(x), 128); break;
    case SHORT_ARRAY: {
        Double(at(y), at(x), 128);
        __ubuf__ float array[72];
        Double(array, at(x), fixed ? 72 : 80);
        break;
    }
    case EXTRA_ROW:  // The third row lies wholly in `y`.
        for (int row = 0; row < 3 - fixed; ++row) Double(at(x) + 64 * row, at(x), 64);
        break;
    case PLACED_BY_HAND: {  // Pointers into such tensors do not say where they came from.
        const LocalTensor<float> low(TPosition::VECCALC, 4096, 64), high(TPosition::VECCALC, 4352, 64);
        Double(at(high), at(x), 64), Double(at(low), at(x), fixed ? 64 : 128);
        break;
    }
    case FREED: Double(at(queued), at(x), 128); break;
    case IN_PLACE: case RESET: Double(at(x), at(x), 100); break;
    // The last loads reach bytes that a copy is filling, with lanes that are never stored.
    case NEIGHBOUR: DataCopy(y, from, 128), Double(at(spare), at(x[96]), 32); break;
    case OTHER_HALF: DataCopy(x[40], from, 88), Double(at(y), at(x), 40); break;
    case TWO_FUNCTIONS: Double(at(spare), at(x), 40), asc_vf_call<Double>(at(y), at(spare), 40); break;
    case TWO_SCOPES: Accumulator{at(x), at(y), 100}.AddTwice(); break;
    default: Work(which, fixed, at(x), at(y), at(spare));
    }

    if (which != EARLY_COPY || fixed) PipeBarrier<PIPE_ALL>();
    DataCopy(to, y, 128);  // early copy, over-read, gather, blank, padding, extra turn, unsure mask, far load
    if (which == RESET) Double(at(queued), at(x), 128);
    if (which != FREED || fixed) queue.FreeTensor(queued);
    if (which != RESET) return;
    // `after` now has some of the bytes that the queue had.
    TBuf<> before, after;
    PipeBarrier<PIPE_ALL>(), pipe.Reset();
    pipe.InitBuffer(before, 1184), pipe.InitBuffer(after, 256);
    const LocalTensor<float> reused = after.Get<float>();
    __VEC_SCOPE__ {  // The address is first taken inside the function.
        Reg::RegTensor<float> zero;
        Reg::MaskReg all = Reg::CreateMask<float>();
        Reg::Duplicate(zero, 0.0f), Reg::StoreAlign(at(reused), zero, all);
    }
    Double(at(after.Get<float>()), at(before.Get<float>()), 64);
}
