// Calls whose parameters differ from those in Python.
#pragma once

namespace AscendC {

template <class T, bool suspends = false>
void MrgSort(mcore::In dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[4],
             uint32_t taken[4], int64_t valid, int64_t repeats) {
    const mcore::List<int64_t, 4> four(lengths);
    mcore::call("mcore.asc:mrg_sort", dst, lists, four, four, valid, repeats, suspends);
    if (suspends) GetMrgSortResult(taken[0], taken[1], taken[2], taken[3]);
}

// The library's inner functions, which take pointers. Some kernels call them to choose a type.
template <class T>
LocalTensor<T> mcore_in_ub(T* pointer) {
    MCORE_BUFFER_AT(TPosition::VECCALC);
    const mcore::Address start{uint64_t(pointer), int(TPosition::VECCALC), mcore::type<T>.name};
    return mcore::call<LocalTensor<T>>("mcore.operands.addresses:rest_of_buffer", start);
}
template <class T>
GlobalTensor<T> mcore_in_gm(T* pointer) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer(pointer), tensor;
}
#define MCORE_INNER_COPY(Name, callee, to, from)                                                \
    template <class T, class Parameters = DataCopyParams, class... Padding>                     \
    void Name(T* dst, T* src, const Parameters& parameters, const Padding&... padding) {        \
        mcore::call("mcore.asc:" callee, mcore_in_##to(dst), mcore_in_##from(src), parameters,  \
                    padding...);                                                                \
    }
MCORE_INNER_COPY(DataCopyGM2UBImpl, "data_copy", ub, gm)
MCORE_INNER_COPY(DataCopyUB2GMImpl, "data_copy", gm, ub)
MCORE_INNER_COPY(DataCopyPadGm2UBImpl, "data_copy_pad", ub, gm)
MCORE_INNER_COPY(DataCopyPadUB2GMImpl, "data_copy_pad", gm, ub)
template <class T, class Parameters>
void TransDataTo5HDImpl(T* const* dst, T* const* src, const Parameters& parameters) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = uint64_t(dst[i]), from[i] = uint64_t(src[i]);
    using Addresses = mcore::List<uint64_t, 16>;
    mcore::call("mcore.asc:trans_data_to_5hd", Addresses(to), Addresses(from), parameters,
                mcore::type<T>);
}

// The flags of SyncAll, and the older names of those between a cube core and its vector cores.
constexpr uint16_t SYNC_AIC_FLAG = 11, SYNC_AIV_FLAG = 12, SYNC_AIC_AIV_FLAG = 13;
constexpr uint16_t SYNC_AIV_ONLY_ALL = 14;
template <pipe_t pipe, uint8_t mode = 2>
void NotifyEvent(int64_t flag) { CrossCoreSetFlag<mode, pipe>(flag); }
template <pipe_t pipe = PIPE_S, uint8_t mode = 0>
void WaitEvent(int64_t flag) { CrossCoreWaitFlag<mode, pipe>(flag); }

constexpr uint32_t DROPOUT_MODE_BYTE_MISALIGN = 1, DROPOUT_MODE_BYTE_ALIGN = 2;
constexpr uint32_t DROPOUT_MODE_BIT_ALIGN = 3, DROPOUT_MODE_BIT_MISALIGN = 4;

// Neither chip needs scores prepared for sorting.
template <class T>
void Concat(LocalTensor<T>& dst, const LocalTensor<T>& src, mcore::In, int64_t) { dst = src; }

// The 950's forms that take a `BinaryConfig`, or a tensor in place of a scalar. reg/library.h has
// most of those with a count. The others are declared, and refused only if they run.
#if MCORE_REGISTER_VECTORS
struct BinaryDefaultType {};
struct BinaryConfig { int8_t scalarTensorIndex = 1; };
#define MCORE_REFUSED(name, ...) \
    void name(__VA_ARGS__) { mcore::fail("unsupported", "this form of " #name " is not emulated"); }
#define MCORE_FLEXIBLE(name)                                                         \
    template <class, bool, const BinaryConfig&> MCORE_REFUSED(name, ...)             \
    template <class, class, bool, const BinaryConfig&> MCORE_REFUSED(name, ...)      \
    template <class...> MCORE_REFUSED(name, mcore::In, mcore::In, mcore::In, ...)
MCORE_FLEXIBLE(Adds) MCORE_FLEXIBLE(Subs) MCORE_FLEXIBLE(Muls) MCORE_FLEXIBLE(Divs)
MCORE_FLEXIBLE(Maxs) MCORE_FLEXIBLE(Mins) MCORE_FLEXIBLE(Ands) MCORE_FLEXIBLE(Ors)
MCORE_FLEXIBLE(Compares) MCORE_FLEXIBLE(ShiftLeft) MCORE_FLEXIBLE(ShiftRight)
template <class, class, const BinaryConfig&> MCORE_REFUSED(Select, ...)
#endif

}  // namespace AscendC

namespace matmul = AscendC;
using AscendC::GetSysWorkSpacePtr;

// The chip's compiler has these: the unit flag's values, and a tiling that is a constant.
enum { UFMode0, UFMode1, UFMode2, UFMode3 };
template <class T>
constexpr T convert_from_bytes(const uint8_t* from) {
    struct { uint8_t items[sizeof(T)]; } bytes{};
    for (size_t i = 0; i < sizeof(T); ++i) bytes.items[i] = from[i];
    return __builtin_bit_cast(T, bytes);
}

// toolchain/source.py starts a kernel with this call if a parameter has the mark. As on the chip, the
// first 16 MiB become the system's workspace, and the parameter then points past them.
#define __kfc_workspace__ __attribute__((mcore_workspace))
namespace mcore {
template <class T>
void split_workspace(T*& workspace) {
    T* const user = (T*)AscendC::GetUserWorkspace(workspace);
    call("mcore.asc.tpipe.workspace:lay_out_workspace", pointer(workspace), pointer(user));
    workspace = user;
}
}  // namespace mcore
