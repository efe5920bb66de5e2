// Kernels that are only built. The comment after each name gives its type for tiling key 0.
#include <array>

using namespace AscendC;

constexpr TPosition FAR = TPosition::A1;
constexpr int TWO = 2;
constexpr uint64_t BIG_KEY = 10'000'000'000'000'000'000ul;

template <class T> void NeverInstantiated() { TQue<TPosition::A1, 1> queue; queue.AllocTensor<T>(); }
inline LocalTensor<half> At(TPosition position) { return LocalTensor<half>(position, 0, 256); }
static void Multiply(const LocalTensor<half>& t) { Mmad(t, t, t, MmadParams{}); }
static void Negate(const LocalTensor<half>& t) { Muls(t, t, -1, 256); }
static void Fetch(const LocalTensor<half>& t) { DataCopy(t, GlobalTensor<half>(), 256); }

#define KERNEL extern "C" __global__ __aicore__ void
KERNEL scalar() { MmadParams unused; SetHF32Mode(true); }  // AIV_ONLY
KERNEL vector() { Negate({}); }  // AIV_ONLY
KERNEL cube() { Multiply({}); ResetMask(); }  // AIC_ONLY
KERNEL both() { Multiply({}); Negate({}); }  // MIX_AIC_1_2
KERNEL dead_branch() { if (TWO == 3) Multiply({}); Negate({}); }  // AIV_ONLY
KERNEL queue_in_l1() { TQue<FAR, 1> queue; Fetch(queue.AllocTensor<half>()); }  // AIC_ONLY
KERNEL allocator_in_l1() { LocalMemAllocator<Hardware::L1>().Alloc<half>(256); }  // AIC_ONLY
KERNEL tensor_in_l1() { Fetch(At(FAR)); }  // AIC_ONLY
KERNEL tensor_in_ub() { Fetch(At(TPosition::VECIN)); }  // AIV_ONLY
KERNEL copies_beside_a_cube() {  // MIX_AIC_1_2
    if ASCEND_IS_AIC Multiply(At(FAR));
    else Fetch(At(TPosition::VECIN));
}
KERNEL guarded_vector() { if ASCEND_IS_AIV Negate(At(TPosition::VECIN)); }  // AIV_ONLY
KERNEL unknowable(TPosition position) { if ASCEND_IS_AIV Fetch(At(position)); }

extern "C" __cube__ __global__ void said_cube() { Negate({}); }  // explicit AIC_ONLY
extern "C" __global__ __mix__(TWO - 1, 1) void said_mix() {}  // explicit MIX_AIC_1_1
KERNEL said_in_a_dead_branch() {  // explicit MIX_AIV_1_0
    if (TWO == 3) KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);
}
KERNEL by_key() {  // AIV_ONLY
    KERNEL_TASK_TYPE(0x10, KERNEL_TYPE_AIC_ONLY);
    KERNEL_TASK_TYPE(BIG_KEY, KERNEL_TYPE_MIX_AIC_1_1);
    KERNEL_TASK_TYPE(TWO, KERNEL_TYPE_MIX_VECTOR_CORE);
}

namespace shapes {
struct Base { int8_t inherited = 7; };
enum class Mode : uint16_t { FAST = 1 };
typedef struct { bfloat16_t weight; } Unnamed;
struct Odd : Base {
    static const int shared = 1;
    uint32_t low : 3, : 2, high : 9;
    int32_t sign : 4;
    union { float real; int32_t whole; };
    Mode mode;
    std::array<Unnamed, 2> parts;
};
}  // namespace shapes
KERNEL takes(uint8_t*, const shapes::Odd odd, __gm__ shapes::Base* base, int n = 3) {
    mcore::describe<shapes::Odd>(), mcore::describe<shapes::Base>();  // As `load` does.
}
