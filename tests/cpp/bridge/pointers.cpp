// Ways in which C++ reaches memory through pointers. The last argument picks one.
#include <algorithm>
#include <atomic>
#include <vector>

using namespace AscendC;

struct Triple { int32_t a, b, c; };
static Triple Rotated(Triple t) { return {t.b, t.c, t.a}; }

static void Store(__gm__ int32_t* to, int32_t value)
{
    GlobalTensor<int32_t> out;
    out.SetGlobalBuffer(to);
    LocalTensor<int32_t> tile(TPosition::VECCALC, 0, 8);
    Duplicate(tile, value, 8);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, tile, 8);  // tensor
}

// Each array has four elements, and harmless bytes on either side.
struct Single {
    int32_t only[1], after;
    void Set(int32_t n) { only[n] = 1; }  // array of one
};

#define COPY(to, at, from, index) to[at] = from[index]

static void Index(int32_t* y, int32_t n, int way)
{
    struct { int32_t rows[3][4]; Triple triples[4], spare; int32_t other; } own{}, *const p = &own;
    const decltype(own) constant{};
    struct { int32_t first, last[4]; } endings[2]{}, *const ending = endings;
    int32_t wide[8]{};
    switch (way) {
    case 40: y[0] = own.rows[1][n]; break;  // load
    case 41: p->other = p->rows[1][n]; break;  // load into a member
    case 42: p->other = constant.rows[1][n]; break;  // load of a constant
    case 43: if (p->rows[1][n]) p->other = 1; break;  // condition
    case 44: y[p->rows[1][n]] = 1; break;  // index of a store
    case 45: p->spare = Rotated({1, 2, p->rows[1][n]}); break;  // load into braces
    case 46: COPY(wide, n + 1, p->rows[1], n); break;  // load in a macro
    case 47: y[0] = ending->last[n]; break;  // load of a last member
    case 48: own.rows[1][n] = 1, y[0] = &own.rows[1][4] - own.rows[1]; break;  // store
    case 49: p->rows[1][n] = p->other; break;  // store of a member
    case 50: p->rows[1][n] += p->other; break;  // sum
    case 51: p->rows[1][n]++; break;  // increment
    case 52: p->triples[n].b = 1; break;  // store to a field
    case 53: ++p->rows[1][n]; break;  // prefix increment
    case 54: p->rows[1][n] |= Rotated({1, 2, 3}).a; break;  // update by a call
    case 55: COPY(p->rows[1], n, wide, n + 1); break;  // store in a macro
    case 56: p->rows[1][n]  // store over two lines
                 = 1; break;
    case 57: ending->last[n] = 1; break;  // store to a last member
    case 58: { struct Queue { int32_t size, items[1]; }; ((Queue*)y)->items[n] = 7; break; }
    case 59: Single().Set(n); break;
    }
}

__global__ __vector__ void pointers(__gm__ int32_t* y, __gm__ int32_t* x, int64_t n, int way)
{
    LocalTensor<int32_t> tile(TPosition::VECCALC, 0, 64);
    const auto ub = (__ubuf__ int32_t*)tile.GetPhyAddr();
    switch (way) {
    // Each of these stores to y + n, or loads from x + n.
    case 0: Store(y + n, 7); break;
    case 1: y[n] = 7; break;  // raw store
    case 2: memset(y + n, 7, 32); break;  // memset
    case 3: memcpy(y + n, x, 32); break;  // memcpy
    case 4: std::copy(x, x + 8, y + n); break;  // std::copy
    case 5: std::fill((char*)(y + n), (char*)(y + n + 8), 7); break;  // std::fill
    case 6: *(Triple*)(y + n) = Rotated({1, 2, 3}); break;  // returned struct
    case 7: __builtin_memset(y + n, 7, 8); break;  // builtin
    case 8: __atomic_fetch_add(y + n, 7, __ATOMIC_RELAXED); break;  // atomic
    case 9: y[0] = Rotated(*(Triple*)(x + n)).a; break;  // passed struct
    case 10: y[0] = x[n]; break;  // raw load

    case 20:  // Overlapping and unaligned, in both memories.
        memcpy(ub, x, 256);
        memmove((char*)ub + 3, ub, 101);
        memcpy(y, ub, 256);
        memmove((char*)y + 130, (char*)y + 129, 77);
        break;
    case 21: memcpy(y, ub, 4); break;
    case 22: Duplicate(tile, 1, 64), memset(ub, 0, 8); break;
    case 23: tile(n) = 1; break;  // element
    case 24:
        for (int i = 0; i < 200; ++i) reinterpret_cast<std::atomic<int32_t>*>(y)->fetch_add(1);
        if (n && !block_idx) y[0] = 0;
        break;
    case 25: {
        int32_t expected = 5;
        y[16] = __atomic_compare_exchange_n(y, &expected, 9, false, 5, 5), y[17] = expected;
        y[18] = __atomic_compare_exchange_n(y, &expected, 9, false, 5, 5);
        y[19] = __atomic_fetch_sub(y, 10, 5), y[20] = __atomic_load_n(y, 5);
        break;
    }
    case 26: y[0] = x == y, y[1] = x - y; break;
    case 27: y[0] = *(int32_t*)n; break;  // host
    case 28: y[0] = std::vector<int32_t>(4, n)[3]; break;
    case 29: {
        ListTensorDesc list(x);
        TensorDesc<int32_t> last;
        uint64_t shape[2];
        last.SetShapeAddr(shape);
        list.GetDesc(last, list.GetSize() - 1);
        Store(list.GetDataPtr<int32_t>(0) + n, 100 * list.GetSize() + last.GetShape(1));
        y[0] = last.GetDataPtr()[1];
        break;
    }
    case 34:  // A barrier made of a counter, after which each core reads the other's value.
        __atomic_store_n(y + 16 + 16 * block_idx, 5 + block_idx, 5);
        __atomic_fetch_add(y, 1, 5);
        while (__atomic_load_n(y, 5) < n) {}
        y[48 + 16 * block_idx] = __atomic_load_n(y + 32 - 16 * block_idx, 5);
        break;
    case 37: { static volatile __gm__ int32_t turn; turn = turn + 1; break; }
    case 32: strcpy((char*)y, "seven"); break;
    case 33: { char text[8]; snprintf(text, 8, "%ld", n), y[0] = strlen(text); break; }
    case 30: *(int32_t**)y = x + 8; break;
    case 31: Store(*(int32_t**)y, 7), (*(int32_t**)y)[16] = 8; break;
    default: Index(y, n, way);
    }
}
