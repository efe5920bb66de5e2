// Matmul's tilers. Each keeps the calls that it was given, and Python's tiler of the same name is
// then given them all at once. See `tiled` in bindings/matmul.py.
#pragma once

namespace matmul_tiling {

constexpr int32_t UINT8_BYTES = 1, INT8_BYTES = 1, FP16_BYTES = 2, FP32_BYTES = 4;
constexpr int32_t C0_SIZE = 16, C0_BYTE_SIZE = 32, BITS_PER_BYTE = 8;

enum class DataType : int32_t {
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8, DT_INT16 = 6, DT_UINT16, DT_UINT32, DT_INT64,
    DT_UINT64, DT_DOUBLE, DT_BOOL, DT_STRING, DT_COMPLEX64 = 16, DT_COMPLEX128, DT_BF16 = 27,
    DT_UNDEFINED, DT_INT4, DT_UINT1, DT_INT2, DT_UINT2, DT_BFLOAT16, DT_HIFLOAT8, DT_FLOAT8_E4M3FN,
    DT_FLOAT8_E5M2, DT_FLOAT4_E2M1, DT_FLOAT8_E8M0, DT_FLOAT4_E1M2, DT_MAX
};
#ifdef MCORE_HOST
using half = double;  // As in the toolkit, where sizeof(half) is therefore 8.
#endif
enum class TPosition : int32_t {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, SHM = SPM,
    TSCM, MAX
};
enum class CubeFormat : int32_t {
    ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND
};
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };
enum class MatrixMadType : int32_t { NORMAL, HF32, MXMODE };
enum class DequantType : int32_t { SCALAR, TENSOR };
enum class ScheduleType : int32_t { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };

struct SysTilingTempBufSize { int32_t ubSize = 0, l1Size = 0, l0cSize = 0; };
struct PlatformInfo {
    platform_ascendc::SocVersion socVersion;
    uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0;
};
struct MatmulConfigParams {
    int32_t mmConfigType;
    bool enableL1CacheUB;
    ScheduleType scheduleType;
    MatrixTraverse traverse;
    bool enVecND2NZ;
    MatmulConfigParams(int32_t style = 1, bool l1_cache = false, ScheduleType schedule = {},
                       MatrixTraverse traverse = {}, bool by_vector = false)
        : mmConfigType(style), enableL1CacheUB(l1_cache), scheduleType(schedule),
          traverse(traverse), enVecND2NZ(by_vector) {}
};

class MatmulApiTilingBase {
public:
    virtual ~MatmulApiTilingBase() = default;
    int32_t SetAType(TPosition at, CubeFormat format, DataType type, bool transposed = false) {
        return keep("set_a_type", at, format, type, transposed);
    }
    int32_t SetBType(TPosition at, CubeFormat format, DataType type, bool transposed = false) {
        return keep("set_b_type", at, format, type, transposed);
    }
    int32_t SetCType(TPosition at, CubeFormat format, DataType type) {
        return keep("set_c_type", at, format, type);
    }
    int32_t SetShape(int32_t m, int32_t n, int32_t k) { return keep("set_shape", m, n, k); }
    int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb = -1) {
        return keep("set_org_shape", m, n, ka, kb);
    }
#define MCORE_FIVE_SIZES(Name, python) \
    int32_t Name(int32_t a, int32_t b, int32_t c, int32_t d, int32_t e) { return keep(python, a, b, c, d, e); }
    MCORE_FIVE_SIZES(SetALayout, "set_a_layout")
    MCORE_FIVE_SIZES(SetBLayout, "set_b_layout")
    MCORE_FIVE_SIZES(SetCLayout, "set_c_layout")
    MCORE_FIVE_SIZES(SetBatchInfoForNormal, "set_batch_info_for_normal")
    int32_t SetBatchNum(int32_t count) { return keep("set_batch_num", count); }
    int32_t EnableBias(bool has_bias = false) { return keep("enable_bias", has_bias); }
    int32_t SetBias(bool has_bias = false) { return EnableBias(has_bias); }
    int32_t SetTraverse(MatrixTraverse order) { return keep("set_traverse", order); }
    int32_t SetMadType(MatrixMadType type) { return keep("set_mad_type", type); }
    int32_t SetSparse(bool sparse = false) { return keep("set_sparse", sparse); }
    int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
        const auto before = calls;
        m = m == -1 ? fixed[0] : m, n = n == -1 ? fixed[1] : n, k = k == -1 ? fixed[2] : k;
        if (keep("set_fix_split", m, n, k); mcore::Tiler(calls.c_str())().refused()) return calls = before, -1;
        return chosen.baseM = fixed[0] = m, chosen.baseN = fixed[1] = n, chosen.baseK = fixed[2] = k, 0;
    }
    int32_t SetSplitRange(int32_t max_m = -1, int32_t max_n = -1, int32_t max_k = -1,
                          int32_t min_m = -1, int32_t min_n = -1, int32_t min_k = -1) {
        return keep("set_split_range", max_m, max_n, max_k, min_m, min_n, min_k);
    }
    int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t bt = -1) {
        return keep("set_buffer_space", l1, l0c, ub, bt);
    }
    void SetMatmulConfigParams(const MatmulConfigParams& params) {
        if (params.traverse != MatrixTraverse::NOSET) SetTraverse(params.traverse);
    }
    void SetMatmulConfigParams(int32_t = 1, bool = false, ScheduleType = {},
                               MatrixTraverse order = {}, bool = false) {
        SetMatmulConfigParams(MatmulConfigParams(1, false, {}, order));
    }

    // These tune Huawei's tiler, and do not affect this one.
    int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
    int32_t SetDequantType(DequantType) { return 0; }
    int32_t SetScaleAType(TPosition, CubeFormat, bool = false) { return 0; }
    int32_t SetScaleBType(TPosition, CubeFormat, bool = true) { return 0; }
    int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; }
    bool EnableL1BankConflictOptimise() { return false; }

    int32_t GetBaseM() const { return chosen.baseM; }
    int32_t GetBaseN() const { return chosen.baseN; }
    int32_t GetBaseK() const { return chosen.baseK; }
    template <class Tiling>
    int64_t GetTiling(Tiling& tiling) {
        if (!mcore::Tiler((calls + " ; get_tiling").c_str())().fill(chosen)) return -1;
        return memcpy(mcore::words(tiling), &chosen, sizeof chosen), 0;
    }

protected:
    AscendC::tiling::TCubeTiling chosen;

    MatmulApiTilingBase(const char* name, const PlatformInfo& sizes) {
        using Chip = fe::PlatFormInfos;
        const auto size = [](uint64_t given, const char* key) { return given ?: Chip::Number(key); };
        keep(name, size(sizes.l1Size, "AICoreSpec.l1_size"), size(sizes.l0CSize, "AICoreSpec.l0_c_size"),
             size(sizes.ubSize, "AICoreSpec.ub_size"), size(sizes.l0ASize, "AICoreSpec.l0_a_size"),
             size(sizes.l0BSize, "AICoreSpec.l0_b_size"), Chip::Number("AICoreSpec.bt_size"),
             Chip::Number("SoCInfo.cube_core_cnt"));
        chosen.baseM = chosen.baseN = chosen.baseK = -1;
    }
    // Only the latest call of each name counts.
    template <class... Values>
    int32_t keep(const char* name, Values... values) {
        std::string call = std::string(" ; ") + name + " ";
        if (const size_t at = calls.find(call); at != calls.npos)
            calls.erase(at, calls.find(" ; ", at + 1) - at);
        calls += (call + ... + (std::to_string(int64_t(values)) + " "));
        return 0;
    }
    int32_t shares(int32_t whole, int32_t share) const { return (whole + share - 1) / share; }

private:
    std::string calls = "matmul_tiling";
    int32_t fixed[3] = {-1, -1, -1};
};

#define MCORE_MATMUL_TILER(Name)                                                     \
    explicit Name(const PlatformInfo& sizes = {}) : MatmulApiTilingBase(#Name, sizes) {} \
    explicit Name(const platform_ascendc::PlatformAscendC&) : Name() {}

struct MatmulApiTiling : MatmulApiTilingBase {
    MCORE_MATMUL_TILER(MatmulApiTiling)
};

struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    MCORE_MATMUL_TILER(MultiCoreMatmulTiling)
    int32_t SetDim(int32_t cores) { return keep("set_dim", cores); }
    int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
        return keep("set_single_shape", m, n, k);
    }
    int32_t SetSingleRange(int32_t max_m = -1, int32_t max_n = -1, int32_t max_k = -1,
                           int32_t min_m = -1, int32_t min_n = -1, int32_t min_k = -1) {
        return keep("set_single_range", max_m, max_n, max_k, min_m, min_n, min_k);
    }
    int32_t SetAlignSplit(int32_t m, int32_t n, int32_t k) { return keep("set_align_split", m, n, k); }
    void EnableMultiCoreSplitK(bool splits) { keep("enable_multi_core_split_k", splits); }
    void SetSplitK(bool splits) { EnableMultiCoreSplitK(splits); }
    int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) {
        m = chosen.singleCoreM, n = chosen.singleCoreN, k = chosen.singleCoreK;
        return chosen.usedCoreNum ? 0 : -1;
    }
    int32_t GetCoreNum(int32_t& cores, int32_t& along_m, int32_t& along_n) {
        if (!(cores = chosen.usedCoreNum)) return -1;
        along_m = shares(chosen.M, chosen.singleCoreM), along_n = shares(chosen.N, chosen.singleCoreN);
        return 0;
    }
};

struct BatchMatmulTiling : MatmulApiTilingBase {
    MCORE_MATMUL_TILER(BatchMatmulTiling)
    int32_t GetCoreNum(int32_t& cores, int32_t& m, int32_t& n, int32_t& batch_m, int32_t& batch_n) {
        return cores = m = n = batch_m = batch_n = 1, chosen.usedCoreNum ? 0 : -1;
    }
};

}  // namespace matmul_tiling

template <class Tiling>
int32_t MatmulGetTmpBufSize(const Tiling& given, matmul_tiling::SysTilingTempBufSize& sizes) {
    const auto& tiling = *(const AscendC::tiling::TCubeTiling*)mcore::words(given);
    return sizes = {tiling.shareUbSize, tiling.shareL1Size, tiling.shareL0CSize}, 0;
}
#define MatmulGetTmpBufSizeV2 MatmulGetTmpBufSize
#define MultiCoreMatmulGetTmpBufSize MatmulGetTmpBufSize
#define MultiCoreMatmulGetTmpBufSizeV2 MatmulGetTmpBufSize
#define BatchMatmulGetTmpBufSize MatmulGetTmpBufSize
#define BatchMatmulGetTmpBufSizeV2 MatmulGetTmpBufSize
