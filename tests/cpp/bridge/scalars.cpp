// Runs a program that test_grants.py makes up. Each way of reaching an element has a line of its own.
#include "kernel_operator.h"

using namespace AscendC;

enum Code { LOOP, COPY_IN, COPY_OUT, VECTOR, BARRIER, FLUSH, SYNC, FREE, PUBLISH, POLL, CRASH, MATHS, WATCH };
enum Buffer { X, Y, W, TABLE, TILE, NOWHERE };
enum Way { TENSOR, POINTER, SLICE, BRACKETS, PIECES, BYTE };
constexpr int UB_ELEMENTS = 1024;

// Element `i` is `start + core * apart + i * stride`, or for a stride of 0 is picked by data.
struct Walk { int32_t buffer, way, start, apart, stride; };
struct Step { int32_t code, cores, count, turns, value; Walk from, to; };
struct Program { int32_t length; Step steps[18]; };

class Machine {
    TPipe pipe;
    TBuf<> table;
    TQue<TPosition::VECIN, 1> queue;
    GlobalTensor<int32_t> gm[3];
    LocalTensor<int32_t> tile;
    int core = GetBlockIdx();

    int64_t Index(const Walk& walk, int i, int count)
    {
        const int64_t first = walk.start + core * walk.apart;
        return first + (walk.stride ? i * walk.stride : gm[X].GetValue(i) % count);
    }
    template <class Tensor>
    int32_t Load(const Tensor& tensor, int way, int64_t at)
    {
        int32_t pair[2];
        switch (way) {
            case TENSOR: return tensor.GetValue(at);
            case POINTER: return ((int32_t*)tensor.GetPhyAddr())[at];
            case SLICE: return tensor[at].GetValue(0);
            case BRACKETS: return tensor(at);
            case PIECES: return memcpy(pair, (int32_t*)tensor.GetPhyAddr(at), 8), pair[0] ^ pair[1];
            default: return tensor.template ReinterpretCast<int8_t>().GetValue(4 * at + 1);
        }
    }
    template <class Tensor>
    void Store(const Tensor& tensor, int way, int64_t at, int32_t value)
    {
        switch (way) {
            case TENSOR: tensor.SetValue(at, value); break;
            case POINTER: ((int32_t*)tensor.GetPhyAddr())[at] = value; break;
            case SLICE: tensor[at].SetValue(0, value); break;
            case BRACKETS: tensor(at) = value; break;
            case PIECES: memset((int32_t*)tensor.GetPhyAddr(at), value, 6); break;
            default: tensor.template ReinterpretCast<int8_t>().SetValue(4 * at + 1, value);
        }
    }
    LocalTensor<int32_t> Local(int buffer) { return buffer == TABLE ? table.Get<int32_t>() : tile; }

    void Loop(const Step& step)
    {
        const Walk &from = step.from, &to = step.to;
        for (int i = 0; i < step.count * step.turns; ++i) {
            int32_t loaded = 0;
            const int64_t source = Index(from, i % step.count, step.count);
            const int64_t target = Index(to, i % step.count, step.count);
            if (from.buffer <= W) loaded = Load(gm[from.buffer], from.way, source);
            else if (from.buffer != NOWHERE) loaded = Load(Local(from.buffer), from.way, source);
            // What other cores may be writing must not decide what this one stores.
            const int32_t value = step.value * (core + 1) + (GetBlockNum() == 1 || from.buffer == X) * loaded;
            if (to.buffer <= W) Store(gm[to.buffer], to.way, target, value);
            else if (to.buffer != NOWHERE) Store(Local(to.buffer), to.way, target, value);
        }
    }

    // Waits until any of `count` elements is set.
    void Poll(const Step& step)
    {
        for (int32_t sum = 0; !sum;) {
            if (step.value) DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(gm[Y]);
            for (int i = 0; i < step.count; ++i) sum |= Load(gm[Y], step.from.way, step.from.start - i);
        }
    }

    // Each float of x gives nine results, and is then copied as two halves.
    void Maths(int count)
    {
        for (int i = 0; i < count; ++i) {
            const float value = gm[X].ReinterpretCast<float>().GetValue(i);
            const uint64_t bits = int64_t(gm[X].GetValue(i)) << i % 33;
            int32_t* results = gm[Y].GetPhyAddr(9 * i);
            *results++ = ScalarCast<float, int32_t, RoundMode::CAST_RINT>(value);
            *results++ = ScalarCast<float, int32_t, RoundMode::CAST_FLOOR>(value);
            *results++ = ScalarCast<float, int32_t, RoundMode::CAST_CEIL>(value);
            *results++ = ScalarCast<float, int32_t, RoundMode::CAST_ROUND>(value);
            *(half*)results++ = ScalarCast<float, half, RoundMode::CAST_ODD>(value);
            *results++ = 100 * ScalarGetCountOfValue<0>(bits) + ScalarGetCountOfValue<1>(bits);
            *results++ = 100 * ScalarGetSFFValue<0>(bits) + ScalarGetSFFValue<1>(bits);
            *results++ = ScalarCountLeadingZero(bits);
            *results++ = CountBitsCntSameAsSignBit(bits);
        }
        const auto from = gm[X].ReinterpretCast<half>(), to = gm[Y][9 * count].ReinterpretCast<half>();
        for (int i = 0; i < 2 * count; ++i) to.SetValue(i, from.GetValue(i));
        if (!count) ScalarCast<float, int32_t, RoundMode::CAST_ODD>(1.5f);
    }

public:
    Machine(int32_t* x, int32_t* y, int32_t* w)
    {
        gm[X].SetGlobalBuffer(x), gm[Y].SetGlobalBuffer(y), gm[W].SetGlobalBuffer(w);
        pipe.InitBuffer(table, 4 * UB_ELEMENTS);
        pipe.InitBuffer(queue, 1, 4 * UB_ELEMENTS);
        tile = queue.AllocTensor<int32_t>();
    }
    ~Machine() { queue.FreeTensor(tile); }

    void Run(const Step& step)
    {
        if (step.code == SYNC) return SyncAll();
        if (!(step.cores >> core & 1)) return;
        const int64_t from = step.from.start + core * step.from.apart;
        const int64_t to = step.to.start + core * step.to.apart;
        switch (step.code) {
            case LOOP: return Loop(step);
            case COPY_IN: return DataCopy(Local(step.to.buffer)[to], gm[step.from.buffer][from], step.count);
            case COPY_OUT: return DataCopy(gm[step.to.buffer][to], Local(step.from.buffer)[from], step.count);
            case VECTOR:
                if (step.from.buffer == NOWHERE) Duplicate(Local(step.to.buffer), step.value, step.count);
                else Adds(Local(step.to.buffer), Local(step.from.buffer), 1, step.count);
                return;
            case BARRIER: return PipeBarrier<PIPE_ALL>();
            case FLUSH:
                if (step.value) DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(gm[Y]);
                else DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(gm[Y][to]);
                return;
            case FREE:
                queue.FreeTensor(tile);
                Loop(step);
                tile = queue.AllocTensor<int32_t>();
                return;
            case PUBLISH:
                gm[Y].SetValue(step.to.start, 1);
                return DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(gm[Y]);
            case POLL: return Poll(step);
            case CRASH: Loop(step), *(volatile int*)nullptr = 0; return;
            case MATHS: return Maths(step.count);
            case WATCH: return CheckLocalMemoryIA({0, 1, 3, true, true, false, false, false, false, step.value != 0});
        }
    }
};

__global__ __vector__ void run(__gm__ int32_t* x, __gm__ int32_t* y, __gm__ int32_t* w, Program program)
{
    Machine machine(x, y, w);
    for (int i = 0; i < program.length; ++i) {
        if (i % 2) machine.Run(program.steps[i]);
        else machine.Run(program.steps[i]);
    }
}
