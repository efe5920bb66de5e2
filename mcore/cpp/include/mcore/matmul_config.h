// The compile-time description of a Matmul. Kernels fill these structs by position, so their fields
// are in the toolkit's order. Most only tune Huawei's library; matmul.h sends Python the others.
#pragma once
#include "mcore/generated/kernel_tiling.h"

enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class LayoutMode { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };
enum class BatchMode { NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 };
enum BatchOutMode { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
enum class IterateOrder { ORDER_M, ORDER_N, UNDEF };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT };
enum IterateMode : uint8_t {
    ITERATE_MODE_NORMAL = 1, ITERATE_MODE_ALL = 2, ITERATE_MODE_BATCH = 4, ITERATE_MODE_N_BATCH = 8,
    ITERATE_MODE_DEFAULT = 255
};
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
constexpr uint32_t SHARED_CO1_BUFFER_SIZE = 64 << 10;

struct MatmulConfig {
    bool doNorm, doBasicBlock, doMultiDataLoad;
    uint32_t basicM, basicN, basicK;
    bool intrinsicsCheck, isNBatch, enVecND2NZ, doSpecialBasicBlock;
    uint32_t doMTE2Preload, singleCoreM, singleCoreN, singleCoreK, stepM, stepN, baseMN, singleCoreMN;
    bool enUnitFlag = true, isPerTensor, hasAntiQuantOffset, doIBShareNorm, doSpecialMDL;
    bool enableInit = true;
    BatchMode batchMode;
    bool enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetBias = true;
    bool enableSetTail = true, enableQuantVector = true, enableSetDefineData = true;
    uint8_t iterateMode = ITERATE_MODE_DEFAULT;
    bool enableReuse = true, enableUBReuse, enableL1CacheUB, intraBlockPartSum = false;
    IterateOrder iterateOrder = IterateOrder::UNDEF;
    ScheduleType scheduleType;
    bool enableDoubleCache, isBiasBatch = true, enableStaticPadZeros = false;
    bool isPartialOutput = false, enableMixDualMaster = false, isA2B2Shared = false;
    bool isEnableChannelSplit = false, enableKdimReorderLoad = false, isCO1Shared = false;
    uint32_t sharedCO1BufferSize = SHARED_CO1_BUFFER_SIZE;
    BatchOutMode bmmOutMode = SINGLE_BATCH;
    bool enableL1BankConflictOptimise = false, enableRelu = false;
};

struct MatmulShapeParams {
    uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK;
};
struct MatmulQuantParams { bool isPerTensor, hasAntiQuantOffset; };
struct MatmulBatchParams {
    bool isNBatch;
    BatchMode batchMode;
    bool isBiasBatch = true;
    BatchOutMode bmmOutMode = SINGLE_BATCH;
};
struct MatmulFuncParams {
    bool intrinsicsCheck, enVecND2NZ, enableDoubleCache, enableL1CacheUB;
    uint32_t doMTE2Preload;
    IterateOrder iterateOrder;
    ScheduleType scheduleType;
    bool enableReuse = true, enableUBReuse, isPartialOutput = false, isA2B2Shared = false;
    bool isEnableChannelSplit = false, enableKdimReorderLoad = false;
    bool enableL1BankConflictOptimise = false, enableRelu = false;
};
struct MatmulBiasParams { bool enableSetBias = true; };
struct MatrixOffset { int32_t offset, row, col, height, width; };

// Each of these makes a config of the fields that it names, from the variables of those names.
#define MCORE_FIELD_1(name) made.name = name;
#define MCORE_FIELD_2(name) made.name = from.name;
#define MCORE_EACH_0(form, name, ...) form(name) __VA_OPT__(MCORE_EACH_1 MCORE_PARENS(form, __VA_ARGS__))
#define MCORE_EACH_1() MCORE_EACH_0
#define MCORE_PARENS ()
#define MCORE_AGAIN(...) MCORE_TWICE(MCORE_TWICE(MCORE_TWICE(MCORE_TWICE(MCORE_TWICE(__VA_ARGS__)))))
#define MCORE_TWICE(...) MCORE_ONCE(MCORE_ONCE(__VA_ARGS__))
#define MCORE_ONCE(...) __VA_ARGS__
#define MCORE_CONFIG(style, unit_flag, ...)                           \
    MatmulConfig made{};                                              \
    made.style = made.enableUBReuse = true;                           \
    made.enUnitFlag = unit_flag;                                      \
    MCORE_AGAIN(MCORE_EACH_0(MCORE_FIELD_1, __VA_ARGS__)) return made
#define MCORE_TAKE(Params, ...)                                   \
    constexpr void take(MatmulConfig& made, const Params& from) { \
        MCORE_AGAIN(MCORE_EACH_0(MCORE_FIELD_2, __VA_ARGS__))     \
    }

constexpr MatmulConfig GetNormalConfig(
    bool intrinsicsCheck = false, bool isNBatch = false, bool enVecND2NZ = false,
    BatchMode batchMode = BatchMode::BATCH_LESS_THAN_L1, bool enableReuse = true,
    IterateOrder iterateOrder = IterateOrder::UNDEF,
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT, bool unit_flag = true,
    bool enableMixDualMaster = false, BatchOutMode bmmOutMode = SINGLE_BATCH) {
    MCORE_CONFIG(doNorm, unit_flag, intrinsicsCheck, isNBatch, enVecND2NZ, batchMode, enableReuse,
                 iterateOrder, scheduleType, enableMixDualMaster, bmmOutMode);
}
constexpr MatmulConfig GetMDLConfig(
    bool intrinsicsCheck = false, bool isNBatch = false, uint32_t doMTE2Preload = 0,
    bool enVecND2NZ = false, bool isPerTensor = false, bool hasAntiQuantOffset = false,
    bool unit_flag = false, bool enableReuse = true, bool enableUBReuse = true,
    bool enableL1CacheUB = false, bool enableMixDualMaster = false,
    bool enableKdimReorderLoad = false, bool enableL1BankConflictOptimise = false) {
    MCORE_CONFIG(doMultiDataLoad, unit_flag, intrinsicsCheck, isNBatch, doMTE2Preload, enVecND2NZ,
                 isPerTensor, hasAntiQuantOffset, enableReuse, enableUBReuse, enableL1CacheUB,
                 enableMixDualMaster, enableKdimReorderLoad, enableL1BankConflictOptimise);
}
constexpr MatmulConfig GetSpecialMDLConfig(
    bool intrinsicsCheck = false, bool isNBatch = false, uint32_t doMTE2Preload = 0,
    bool enVecND2NZ = false, bool isPerTensor = false, bool hasAntiQuantOffset = false) {
    MCORE_CONFIG(doSpecialMDL, false, intrinsicsCheck, isNBatch, doMTE2Preload, enVecND2NZ,
                 isPerTensor, hasAntiQuantOffset);
}
constexpr MatmulConfig GetBasicConfig(
    uint32_t basicM, uint32_t basicN, uint32_t basicK, bool intrinsicsCheck = false,
    bool isNBatch = false, BatchMode batchMode = BatchMode::BATCH_LESS_THAN_L1) {
    MCORE_CONFIG(doBasicBlock, false, basicM, basicN, basicK, intrinsicsCheck, isNBatch, batchMode);
}
constexpr MatmulConfig GetSpecialBasicConfig(
    uint32_t basicM, uint32_t basicN, uint32_t basicK, uint32_t singleCoreM, uint32_t singleCoreN,
    uint32_t singleCoreK, uint32_t stepM, uint32_t stepN, bool intrinsicsCheck = false,
    bool isNBatch = false, BatchMode batchMode = BatchMode::BATCH_LESS_THAN_L1) {
    MCORE_CONFIG(doSpecialBasicBlock, false, basicM, basicN, basicK, singleCoreM, singleCoreN,
                 singleCoreK, stepM, stepN, intrinsicsCheck, isNBatch, batchMode);
}
constexpr MatmulConfig GetIBShareNormConfig(
    bool intrinsicsCheck = false, bool isNBatch = false, bool enVecND2NZ = false,
    BatchMode batchMode = BatchMode::BATCH_LESS_THAN_L1, bool enableDoubleCache = false,
    bool unit_flag = true) {
    MCORE_CONFIG(doIBShareNorm, unit_flag, intrinsicsCheck, isNBatch, enVecND2NZ, batchMode,
                 enableDoubleCache);
}
constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig();
constexpr MatmulConfig CFG_IBSHARE_NORM = GetIBShareNormConfig();
constexpr MatmulConfig MM_CFG_BB = GetBasicConfig(128, 128, 128);

namespace mcore {
MCORE_TAKE(MatmulShapeParams, singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK)
MCORE_TAKE(MatmulQuantParams, isPerTensor, hasAntiQuantOffset)
MCORE_TAKE(MatmulBatchParams, isNBatch, batchMode, isBiasBatch, bmmOutMode)
MCORE_TAKE(MatmulFuncParams, intrinsicsCheck, enVecND2NZ, enableDoubleCache, enableL1CacheUB,
           doMTE2Preload, iterateOrder, scheduleType, enableReuse, enableUBReuse, isPartialOutput,
           isA2B2Shared, isEnableChannelSplit, enableKdimReorderLoad, enableL1BankConflictOptimise,
           enableRelu)
MCORE_TAKE(MatmulBiasParams, enableSetBias)
}  // namespace mcore

template <MatmulConfigMode mode, class... Params>
constexpr MatmulConfig GetMMConfig(const Params&... params) {
    const MatmulConfig styles[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig made = styles[int(mode)];
    (mcore::take(made, params), ...);
    return made;
}

// A field of -1 is left to the tiling that the kernel is given.
struct MatmulApiStaticTiling : AscendC::tiling::TCubeTiling {
    MatmulConfig cfg = CFG_NORM;
    constexpr MatmulApiStaticTiling() : TCubeTiling(open()) {}

private:
    static constexpr TCubeTiling open() {
        struct { int32_t items[sizeof(TCubeTiling) / 4]; } words{};
        for (int32_t& word : words.items) word = -1;
        return __builtin_bit_cast(TCubeTiling, words);
    }
};

namespace AscendC {

constexpr MatmulConfig ToMatmulConfig(const MatmulConfig& config) { return config; }
constexpr MatmulConfig ToMatmulConfig(const MatmulApiStaticTiling& tiling) { return tiling.cfg; }
constexpr bool DoMatmulNorm(const auto& config) { return ToMatmulConfig(config).doNorm; }
constexpr bool DoMatmulMDL(const auto& config) { return ToMatmulConfig(config).doMultiDataLoad; }

template <TPosition POSITION, CubeFormat FORMAT, class TYPE, bool ISTRANS = false,
          LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false,
          TPosition SRCPOS = TPosition::GM>
struct MatmulType {
    using T = TYPE;
    static constexpr TPosition pos = POSITION, srcPos = SRCPOS;
    static constexpr CubeFormat format = FORMAT;
    static constexpr LayoutMode layout = LAYOUT;
    static constexpr bool isTrans = ISTRANS, ibShare = IBSHARE;
};
template <TPosition POSITION, TPosition INDEX_POSITION, CubeFormat FORMAT, class TYPE,
          bool ISTRANS = false, LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false>
struct SparseMatmulType : MatmulType<POSITION, FORMAT, TYPE, ISTRANS, LAYOUT, IBSHARE> {
    static constexpr TPosition indexPosition = INDEX_POSITION;
};
template <TPosition POSITION, TPosition SCALE_POSITION, CubeFormat FORMAT, class TYPE,
          bool ISTRANS = false, TPosition SRCPOS = TPosition::GM, CubeFormat SCALE_FORMAT = FORMAT,
          bool SCALE_ISTRANS = ISTRANS, TPosition SCALE_SRCPOS = SRCPOS>
struct MatmulTypeWithScale
    : MatmulType<POSITION, FORMAT, TYPE, ISTRANS, LayoutMode::NONE, false, SRCPOS> {
    static constexpr TPosition scalePosition = SCALE_POSITION, srcScalePos = SCALE_SRCPOS;
    static constexpr CubeFormat scaleFormat = SCALE_FORMAT;
    static constexpr bool isScaleTrans = SCALE_ISTRANS;
};

// Kernels make constants with this, so it cannot ask Python's `get_matmul_api_tiling`.
template <class A, class B, class C, class Bias = C>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t = 0) {
    MatmulApiStaticTiling made;
    made.cfg = config;
    if (config.basicM && config.basicN && config.basicK) {
        made.baseM = config.basicM, made.baseN = config.basicN, made.baseK = config.basicK;
        made.isBias = config.enableSetBias;
    }
    if (config.singleCoreM && config.singleCoreN && config.singleCoreK) {
        made.M = made.singleCoreM = config.singleCoreM;
        made.N = made.singleCoreN = config.singleCoreN;
        made.Ka = made.Kb = made.singleCoreK = config.singleCoreK;
        made.stepM = made.stepN = made.stepKa = made.stepKb = made.dbL0C = 1;
        made.depthA1 = made.depthB1 = 2;
        // A base block has two buffers only if both fit in the 64 KiB of its L0.
        const auto buffers = [&](int64_t side, int64_t bits) { return side * config.basicK * bits / 8 > 32 << 10 ? 1 : 2; };
        made.dbL0A = buffers(config.basicM, ::mcore::bits<typename A::T>);
        made.dbL0B = buffers(config.basicN, ::mcore::bits<typename B::T>);
        made.iterateOrder = made.shareMode = made.shareUbSize = made.transLength = 0;
    }
    return made;
}

}  // namespace AscendC
