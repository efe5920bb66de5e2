// What kernels name of the inside of the Matmul library: its helpers, callbacks and policies.
// A kernel's own callback or policy may be declared, and is refused if an object has it.
#pragma once

#define MATMUL_POLICY_TEMPLATE MATMUL_POLICY
#define MATMUL_POLICY_TEMPLATE_OF(name) template <const auto&, class...> class name
#define MATMUL_POLICY_DEFAULT_OF(name) \
    MATMUL_POLICY_TEMPLATE_OF(MATMUL_POLICY) = ::AscendC::Impl::Detail::name

namespace AscendC {

constexpr uint16_t CeilDiv(uint16_t a, uint16_t b) { return (a + b - 1) / b; }
constexpr uint16_t CeilAlign(uint16_t a, uint16_t b) { return CeilDiv(a, b) * b; }
template <class T> constexpr T Ceil(T a, T b) { return (a + b - 1) / b; }
template <class T> constexpr T CeilAlign(T a, T b) { return (a + b - 1) / b * b; }
template <class T> constexpr T CeilT(T a, T b) { return Ceil<T>(a, b); }
template <class T> constexpr T CeilAlignT(T a, T b) { return CeilAlign<T>(a, b); }
template <class T> constexpr T Align(T a, T b) { return b ? CeilAlign<T>(a, b) : 0; }
template <class T> constexpr T AlignDown(T a, T b) { return b ? a / b * b : 0; }

constexpr bool PhyPosIsGM(TPosition at) { return at == TPosition::GM; }
constexpr bool PhyPosIsUB(TPosition at) { return at >= TPosition::VECIN && at <= TPosition::VECCALC; }
constexpr bool PhyPosIsL0C(TPosition at) { return at == TPosition::CO1; }
constexpr bool PhyPosIsL1(TPosition at) {
    using enum TPosition;
    return at == A1 || at == B1 || at == C1 || at == TSCM;
}
template <class T>
struct GetMmDstType { using Type = std::conditional_t<mcore::is_float<T>, float, int32_t>; };
template <class T>
using GetDstType = GetMmDstType<T>;

struct DataCopyOutParams {
    uint8_t quantMode = 0;
    uint16_t cBurstNum = 0, burstLen = 0, srcStride = 0;
    uint32_t dstStride = 0;
    uint16_t oriNSize = 0;
    bool enUnitFlag = false;
    uint64_t quantScalar = 0;
    int curM = 0, curN = 0;
    uint64_t cbufWorkspaceAddr = 0;
};
using McoreCopyOut = void(const void*, const LocalTensor<int8_t>&, const void*, uint64_t, uint64_t);
using McoreCopyIn = void(const LocalTensor<int8_t>&, const void*, int, int, int, int, uint64_t,
                         uint64_t);
template <McoreCopyOut* = nullptr, McoreCopyIn* = nullptr, McoreCopyIn* = nullptr>
struct MatmulCallBackFunc {};

namespace Impl {
constexpr int32_t QUEUE_DEPTH = 1, DB_FACTOR = 2, DOUBLE_SIZE = 2, L0_SIZE = 64 << 10;
constexpr int32_t B4_C0SIZE = 64, B8_C0SIZE = 32, B16_C0SIZE = 16, B32_C0SIZE = 8;
}  // namespace Impl

namespace Impl::Detail {
#define MCORE_POLICY(Name) \
    template <const auto&, class Impl, class A, class B, class C, class Bias> struct Name {};
MCORE_POLICY(MatmulPolicy) MCORE_POLICY(NBuffer33MatmulPolicy)
MCORE_POLICY(TrianUpperMatmulPolicy) MCORE_POLICY(TrianLowerMatmulPolicy)
MCORE_POLICY(MatmulWithScalePolicy) MCORE_POLICY(SplitMMatmulPolicy)
}  // namespace Impl::Detail

}  // namespace AscendC

namespace mcore {

// A member of Python's `MatmulPolicy`, or -1 for a policy of the kernel's own.
template <MATMUL_POLICY_TEMPLATE_OF(Policy), const auto& config, class... Types>
constexpr int64_t policy_number() {
    using namespace AscendC::Impl::Detail;
    using Given = Policy<config, void, Types...>;
    return std::is_same_v<Given, MatmulPolicy<config, void, Types...>>             ? 0
           : std::is_same_v<Given, TrianUpperMatmulPolicy<config, void, Types...>> ? 1
           : std::is_same_v<Given, TrianLowerMatmulPolicy<config, void, Types...>> ? 2
           : std::is_same_v<Given, NBuffer33MatmulPolicy<config, void, Types...>>  ? 3
           : std::is_same_v<Given, MatmulWithScalePolicy<config, void, Types...>>  ? 4
           : std::is_same_v<Given, SplitMMatmulPolicy<config, void, Types...>>     ? 5
                                                                                   : -1;
}

}  // namespace mcore
