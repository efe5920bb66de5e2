// Matmul objects are handles to Python's `asc.adv.Matmul`. bindings/matmul.py is the other end.
#pragma once
#include "mcore/matmul_config.h"
#include "mcore/matmul_extensions.h"

#define MCORE_MATMUL "mcore.cpp.bindings.matmul:"

namespace mcore {

struct MatmulOperand {
    AscendC::TPosition position;
    CubeFormat format;
    Type type;
    LayoutMode layout;
    bool is_trans, shared, sparse;
    CubeFormat scale_format;
};
template <class T>
constexpr CubeFormat scale_format() {
    if constexpr (requires { T::scaleFormat; }) return T::scaleFormat;
    return CubeFormat::ND;
}
template <class T>
inline constexpr MatmulOperand matmul_operand{
    T::pos, T::format, type<typename T::T>, T::layout, T::isTrans, T::ibShare,
    requires { T::indexPosition; }, scale_format<T>()};
inline void put(Message& message, const MatmulOperand& given) {
    message.record(MCORE_MATMUL "operand", 8);
    put(message, given.position), put(message, int64_t(given.format)), put(message, given.type);
    put(message, given.is_trans), put(message, int64_t(given.layout));
    put(message, given.shared), put(message, given.sparse), put(message, int64_t(given.scale_format));
}

// All that a Matmul's template arguments say.
struct MatmulKind {
    MatmulOperand a, b, c, bias;
    MatmulApiStaticTiling fixed;
    int64_t policy;
    bool has_callback;
};
constexpr MatmulApiStaticTiling as_static(const MatmulApiStaticTiling& tiling) { return tiling; }
constexpr MatmulApiStaticTiling as_static(const MatmulConfig& config) {
    MatmulApiStaticTiling open;
    return open.cfg = config, open;
}

// The calls that every Matmul has. They are no templates where they need not be, to build quickly.
class MatmulCalls : Object {
public:
    void Init(const TCubeTiling* tiling, AscendC::TPipe* = nullptr) {
        if (!client) MCORE_MENTION(&mcore_cube_buffer);
        if (!client) idle = false;
        if (tiling) ask(".init", *tiling);
        else ask(".init", none);
    }
    void SetOrgShape(int m, int n, int k) { SetOrgShape(m, n, k, k); }
    void SetOrgShape(int m, int n, int ka, int kb, int kc = 0) {
        ask(".set_org_shape", Operand(m), Operand(n), Operand(ka), Operand(kb), Operand(kc));
    }
    void SetSingleShape(int m, int n, int k) { SetTail(m, n, k); }
    void SetTail(int m = -1, int n = -1, int k = -1) {
        ask(".set_tail", Operand(m), Operand(n), Operand(k));
    }
    void SetTensorA(const Tensor& a, bool transposed = false) { ask(".set_tensor_a", a, transposed); }
    void SetTensorB(const Tensor& b, bool transposed = false) { ask(".set_tensor_b", b, transposed); }
    void SetTensorA(Operand number) { ask(".set_tensor_a", number); }
    void SetTensorB(Operand number) { ask(".set_tensor_b", number); }
    void SetTensorScaleA(const Tensor& a, bool transposed = false) { ask(".set_tensor_scale_a", a, transposed); }
    void SetTensorScaleB(const Tensor& b, bool transposed = true) { ask(".set_tensor_scale_b", b, transposed); }
    void SetBias(const Tensor& bias) { ask(".set_bias", bias); }
    void DisableBias() { ask(".disable_bias"); }
    void ClearBias() { DisableBias(); }
    void SetQuantScalar(uint64_t scale) { ask(".set_quant_scalar", Operand(scale)); }
    void SetQuantVector(const Tensor& scales) { ask(".set_quant_vector", scales); }
    void SetSparseIndex(const Tensor& indices) { ask(".set_sparse_index", indices); }
    void SetBatchNum(int32_t a, int32_t b) { ask(".set_batch_num", Operand(a), Operand(b)); }
    void SetHF32(bool enable = false, int32_t mode = 0) { ask(".set_hf32", enable, int64_t(mode)); }
    void SetWorkspace(const Global& workspace) { ask(".set_workspace", workspace); }
    template <class T>
    void SetWorkspace(const T* workspace, int64_t) { ask(".set_workspace", pointer(workspace)); }
    void SetSubBlockIdx(uint8_t index) { sub_block = index; }
    uint8_t GetSubBlockIdx() { return sub_block; }

    // Only a callback reads the first two, and the third is for chips that have no fixpipe.
    template <class T>
    void SetSelfDefineData(const T&) {}
    void SetUserDefInfo(uint64_t) {}
    void SetLocalWorkspace(const Local&) {}
    template <class... Values>
    void SetAntiQuantScalar(const Values&...) { lacks("SetAntiQuantScalar"); }
    template <class... Tensors>
    void SetAntiQuantVector(const Tensors&...) { lacks("SetAntiQuantVector"); }

    template <bool sync = true>
    bool Iterate(bool partial_sum = false) { return ask<bool>(".step", partial_sum, sync); }
    template <bool sync = true, class T>
    bool Iterate(bool partial_sum, const AscendC::LocalTensor<T>& sums) {
        return ask<bool>(".step", partial_sum, sync, sums);
    }
    template <bool sync = true>
    void IterateAll(const Tensor& c, uint8_t atomic = 0, bool in_sequence = false,
                    bool awaited = false, bool fake = false) {
        ask(".iterate_all", c, int64_t(atomic), sync, in_sequence, awaited, fake);
    }
    void WaitIterateAll() { ask(".wait_iterate_all"); }
    void WaitIterateBatch() { ask(".wait_iterate_batch"); }
    template <bool sync = true, bool pads = false>
    void GetTensorC(const Tensor& c, uint8_t atomic = 0, bool in_sequence = false, uint32_t = 0,
                    uint32_t = 0, uint32_t = 0, uint32_t = 0) {
        if (pads) lacks("GetTensorC with doPad");
        ask(".get_tensor_c", c, int64_t(atomic), in_sequence, sync);
    }
    template <bool sync = true>
    void GetTensorC(const Global& c, const Local& copy, uint8_t atomic = 0, bool in_sequence = false) {
        ask(".get_tensor_c", c, int64_t(atomic), in_sequence, sync, copy);
    }
    void AsyncGetTensorC(const Local& c) { ask(".async_get_tensor_c", c); }
    void WaitGetTensorC() { ask(".wait_get_tensor_c"); }
    template <bool = true>
    MatrixOffset GetOffsetC() {
        const auto field = [&](int64_t at) { return ask<int32_t>(MCORE_MATMUL "offset_c", at); };
        return {field(0), field(1), field(2), field(3), field(4)};
    }
    void End() { ask(".end"); }

    void mcore_use_ssbuf() { ask(".use_ssbuf"); }
    // Returns whether this core has only to serve the object. `number` counts a kernel's objects.
    bool mcore_attach(const void* workspace, int64_t number) {
        const bool serves = ask<bool>(".attach", pointer((const uint8_t*)workspace), number);
        return idle = serves;
    }

protected:
    // A vector core passes over an object of its cube core's, unless it has called Init too.
    MatmulCalls(const MatmulKind& kind, bool client) : kind(&kind), client(client), idle(!client) {}

    template <class Result = void, class... Arguments>
    Result ask(const char* callee, const Arguments&... args) {
        if (idle && (client || mcore_core_type == AscendC::AIV)) return Result();
        return call<Result>(callee, self(), args...);
    }
    // The next result that waits in the workspace.
    template <class T>
    AscendC::GlobalTensor<T> waiting() {
        AscendC::GlobalTensor<T> result;
        const uint64_t size = ask<uint64_t>(MCORE_MATMUL "waiting_size");
        return result.SetGlobalBuffer(ask<T*>(MCORE_MATMUL "waiting"), size), result;
    }

private:
    const MatmulKind* kind;
    bool client, idle;
    uint8_t sub_block = 0;

    void lacks(const char* what) { fail("unsupported", "Matmul's %s is not emulated", what); }
    Handle self() {
        if (made()) return object("");
        const MatmulConfig& config = kind->fixed.cfg;
#define MCORE_OPTION(python, name) Keyword{#python}, int64_t(config.name)
        return object(
            MCORE_MATMUL "made", kind->a, kind->b, kind->c, kind->bias, TCubeTiling(kind->fixed),
            kind->policy, kind->has_callback, client,
            MCORE_OPTION(basic_m, basicM), MCORE_OPTION(single_core_m, singleCoreM),
            MCORE_OPTION(basic_n, basicN), MCORE_OPTION(single_core_n, singleCoreN),
            MCORE_OPTION(basic_k, basicK), MCORE_OPTION(single_core_k, singleCoreK),
            MCORE_OPTION(intrinsics_check, intrinsicsCheck), MCORE_OPTION(en_unit_flag, enUnitFlag),
            MCORE_OPTION(enable_set_bias, enableSetBias), MCORE_OPTION(is_bias_batch, isBiasBatch),
            MCORE_OPTION(iterate_order, iterateOrder), MCORE_OPTION(batch_out_mode, bmmOutMode),
            MCORE_OPTION(intra_block_part_sum, intraBlockPartSum),
            MCORE_OPTION(is_partial_output, isPartialOutput), MCORE_OPTION(enable_relu, enableRelu),
            MCORE_OPTION(enable_mix_dual_master, enableMixDualMaster),
            MCORE_OPTION(enable_set_tail, enableSetTail), MCORE_OPTION(is_n_batch, isNBatch),
            MCORE_OPTION(enable_set_org_shape, enableSetOrgShape),
            MCORE_OPTION(enable_quant_vector, enableQuantVector),
            MCORE_OPTION(enable_get_tensor_c, enableGetTensorC),
            MCORE_OPTION(iterate_mode, iterateMode), MCORE_OPTION(batch_mode, batchMode),
            MCORE_OPTION(enable_static_pad_zeros, enableStaticPadZeros),
            MCORE_OPTION(is_enable_channel_split, isEnableChannelSplit));
    }
};

#define MCORE_MATMUL_PARAMETERS                                                        \
    class A, class B, class C, class Bias = C, const auto& MM_CFG = CFG_NORM,          \
        class Callbacks = AscendC::MatmulCallBackFunc<>, MATMUL_POLICY_DEFAULT_OF(MatmulPolicy)
#define MCORE_MATMUL_ARGUMENTS A, B, C, Bias, MM_CFG, Callbacks, MATMUL_POLICY

template <MCORE_MATMUL_PARAMETERS>
struct TypedMatmul : MatmulCalls {
    using AType = A;
    using BType = B;
    using CType = C;
    using BiasType = Bias;
    using CallBack = Callbacks;
    static constexpr MatmulKind mcore_kind{
        matmul_operand<A>, matmul_operand<B>, matmul_operand<C>, matmul_operand<Bias>,
        as_static(MM_CFG), policy_number<MATMUL_POLICY, MM_CFG, A, B, C, Bias>(),
        !std::is_same_v<Callbacks, AscendC::MatmulCallBackFunc<>>};
    explicit TypedMatmul(bool client) : MatmulCalls(mcore_kind, client) {}
};

}  // namespace mcore

namespace AscendC {

// The object that a cube core runs by itself.
template <MCORE_MATMUL_PARAMETERS>
struct MatmulImpl : mcore::TypedMatmul<MCORE_MATMUL_ARGUMENTS> {
    MatmulImpl() : MatmulImpl::TypedMatmul(false) {}
    void IterateBatch(const mcore::Tensor& c, bool partial_sum, uint8_t atomic, bool in_sequence,
                      uint32_t stride_a = 0, uint32_t stride_b = 0, uint32_t stride_c = 0) {
        this->ask(".iterate_batch", c, false, false, in_sequence, stride_a, stride_b, stride_c,
                  partial_sum, int64_t(atomic));
    }
};

// The object through which a vector core asks its cube core.
template <MCORE_MATMUL_PARAMETERS>
struct MatmulClient : mcore::TypedMatmul<MCORE_MATMUL_ARGUMENTS> {
    using Result = GlobalTensor<typename C::T>;
    MatmulClient() : MatmulClient::TypedMatmul(true) {}

    template <bool sync = true, bool awaited = false>
    void IterateBatch(const mcore::Tensor& c, uint32_t a, uint32_t b, bool in_sequence,
                      uint32_t stride_a = 0, uint32_t stride_b = 0, uint32_t stride_c = 0,
                      bool partial_sum = false, uint8_t atomic = 0) {
        this->ask(".iterate_batch", c, a, b, in_sequence, stride_a, stride_b, stride_c, partial_sum,
                  int64_t(atomic), sync, awaited);
    }
    template <bool sync = true, bool awaited = false>
    void IterateNBatch(uint32_t loops, uint32_t a, uint32_t b, bool in_sequence,
                       uint32_t stride_a = 0, uint32_t stride_b = 0, uint32_t stride_c = 0,
                       bool partial_sum = false, uint8_t atomic = 0) {
        this->ask(".iterate_n_batch", loops, a, b, in_sequence, stride_a, stride_b, stride_c, sync,
                  awaited, partial_sum, int64_t(atomic));
    }
    using mcore::MatmulCalls::GetTensorC;
    template <bool = true>
    Result GetTensorC(uint8_t = 0, bool = false) { return this->template waiting<typename C::T>(); }
    template <bool = true>
    Result GetBatchTensorC(uint32_t, uint32_t, bool = false) { return GetTensorC(); }
    template <bool = true>
    void GetBatchTensorC(const mcore::Local& c, uint32_t, uint32_t, bool = false) {
        this->ask(".get_batch_tensor_c", c);
    }
    template <bool = true, class... Arguments>
    auto GetBatchC(const Arguments&... args) { return GetBatchTensorC(args...); }
};

}  // namespace AscendC
