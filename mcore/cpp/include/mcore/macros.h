// Keywords and macros. `__global__`, `__vector__`, `__cube__` and `__mix__` are left undefined:
// toolchain/source.py turns them into a mark at the start of the kernel.
#pragma once
#include "mcore/dialect.h"
#include "mcore/key_constants.h"

#define bfloat16_t bfloat16_t  // Sources test for it with #ifndef.
#define __bf16 bfloat16_t
#if !defined(ASC_DEVKIT_VERSION_NUM) && !defined(MCORE_BARE)
#define ASC_DEVKIT_VERSION_NUM 90100000  // 9.1.0. Sources choose among the forms of calls by it.
#endif
#define GM_ADDR __gm__ uint8_t*
#define UB_ADDR __ubuf__ uint8_t*
#define likely(condition) __builtin_expect(bool(condition), true)
#define unlikely(condition) __builtin_expect(bool(condition), false)
#define PRELOAD(length) ((void)(length))  // It only warms the instruction cache.

// A source that uses `g_coreType` is built again for each kind of core, with MCORE_CORE_TYPE.
#ifdef MCORE_CORE_TYPE
extern "C" { __attribute__((used)) inline char mcore_built_for_one_kind; }
#endif
#ifdef MCORE_BARE  // The source's own library has it.
#elif defined(MCORE_CORE_TYPE)
constexpr int32_t g_coreType = AscendC::MCORE_CORE_TYPE;
#define ASCEND_IS_AIC constexpr(g_coreType == AscendC::AIC)
#define ASCEND_IS_AIV constexpr(g_coreType == AscendC::AIV)
#else
#define g_coreType mcore_core_type
#define ASCEND_IS_AIC (mcore_core_type == AscendC::AIC)
#define ASCEND_IS_AIV (mcore_core_type == AscendC::AIV)
#endif
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC

#define MCORE_KERNEL_TYPE(key, type) do MCORE_DECLARE(mcore_declared, key, #type) while (false)
#define KERNEL_TASK_TYPE(key, type) MCORE_KERNEL_TYPE(uint64_t(key), type)
// This one is a bare declaration, since outside a function it serves all of a file's kernels.
#define KERNEL_TASK_TYPE_DEFAULT(type) MCORE_DEFAULT_TYPE(__COUNTER__, type)
// It asks for a second build with DETERMINISTIC_MODE, which every operator gets here.
#define ENABLE_DETERMINISTIC()
#define MCORE_DEFAULT_TYPE(serial, type) MCORE_NAMED_DEFAULT(serial, type)
#define MCORE_NAMED_DEFAULT(serial, type) \
    __attribute__((used)) static const ::mcore::Declaration mcore_declared##serial{~0ul, #type}

// Tiling data. Templates are instantiated by whoever launches, so their declarations vanish.
namespace mcore {
template <class T>
T tiling(const void* from) {
    T data;
    describe<T>();
    read_gm(&data, from, sizeof data);
    return data;
}
}  // namespace mcore
#ifdef MCORE_TILING
#define McoreTiling MCORE_TILING
#define REGISTER_TILING_DEFAULT(...)
#else
#define REGISTER_TILING_DEFAULT(...) using McoreTiling = __VA_ARGS__
#endif
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define GET_TILING_DATA_WITH_STRUCT(type, name, from) type name = mcore::tiling<type>(from)
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(McoreTiling, name, from)
// The toolkit generates this with the tiling data, and kernels copy its arrays so.
#define copy_data_align64(dst, src, bytes) __builtin_memcpy(dst, src, bytes)
#define GET_TILING_DATA_MEMBER(type, member, name, from) \
    type name##_whole = mcore::tiling<type>(from);       \
    auto& name = name##_whole.member
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, from) \
    type name##_whole = mcore::tiling<type>(from);        \
    type* name = &name##_whole
#define COPY_TILING_WITH_STRUCT(type, from, name) \
    const type name##_whole = *(const type*)(from); \
    const type* name = &name##_whole;
#define COPY_TILING_WITH_ARRAY(type, count, from, name) const type(*name)[count] = (const type(*)[count])(from);
#define __tiling_data_ptr__
// `load` builds a kernel for each key. A program's key is a variable, unless the user fixes it.
#ifdef TILING_KEY_VAR
#define MCORE_TAKES_KEY(key) (uint64_t(key) == TILING_KEY_VAR)
#else
#define MCORE_TAKES_KEY(key) true
#define TILING_KEY_VAR mcore_tiling_key
#endif
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(key, other) (TILING_KEY_IS(key) || TILING_KEY_IS(other))
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#define BEGIN_TILING_DATA_DEF(name) struct alignas(8) name {
#define TILING_DATA_FIELD_DEF(type, name) type name;
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) type name[count];
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) alignas(8) type name;
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(...)

#ifndef MCORE_BARE
// The chip ignores ASSERT and ASCENDC_ASSERT. Here they are checked, as in Huawei's CPU mode.
#define MCORE_ASSERT(holds, text, ...)                     \
    do {                                                   \
        if (!(holds)) {                                    \
            __VA_ARGS__;                                   \
            mcore::fail("crash", "%s does not hold", text); \
        }                                                  \
    } while (false)
// The chip's compiler never sees their conditions, so toolchain/diagnostics.py drops one that is stale.
#define MCORE_IF_IT_BUILDS(...) do { enum { mcore_if_it_builds }; __VA_ARGS__; } while (false)
#define ASSERT(holds) MCORE_IF_IT_BUILDS(MCORE_ASSERT(holds, #holds))
#define ASCENDC_ASSERT(holds, ...) MCORE_IF_IT_BUILDS(MCORE_ASSERT(holds, #holds, __VA_ARGS__))
#define ascendc_assert(holds, ...) MCORE_ASSERT(holds, #holds, AscendC::printf("" __VA_ARGS__))
#define assert ascendc_assert
#define KERNEL_LOG(level, format, ...) AscendC::printf(format "\n", ##__VA_ARGS__)
#endif
