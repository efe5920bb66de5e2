// What host code can ask about the chip. Programs include this too, so it is all inline.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

enum class NpuArch : uint32_t {
    DAV_1001 = 1001, DAV_1002, DAV_1003, DAV_1004, DAV_1999 = 1999,
    DAV_2002 = 2002, DAV_2003, DAV_2004, DAV_2006 = 2006, DAV_2102 = 2102, DAV_2103, DAV_2104,
    DAV_2201 = 2201, DAV_3002 = 3002, DAV_3003, DAV_3004, DAV_3102 = 3102, DAV_3103,
    DAV_3113 = 3113, DAV_3502 = 3502, DAV_3505 = 3505, DAV_3510 = 3510, DAV_3801 = 3801,
    DAV_5101 = 5101, DAV_5102, DAV_5161 = 5161, DAV_9201 = 9201, DAV_9202, DAV_9301 = 9301,
    DAV_RESV = 0xFFFF
};

namespace mcore {
// Entries like "SoCInfo.ai_core_cnt=24;", as bindings/platform.py writes them.
#ifdef MCORE_PLATFORM
inline const char* platform_entries() { return MCORE_PLATFORM; }
#else
const char* platform_entries();
#endif
}  // namespace mcore

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
public:
    bool Init() { return true; }
    bool GetPlatformRes(const std::string& label, const std::string& key,
                        std::string& value) const {
        const char* found = Find(label + "." + key);
        if (found) value.assign(found, strcspn(found, ";"));
        return found;
    }
    bool GetPlatformResWithLock(const std::string& label, const std::string& key,
                                std::string& value) const {
        return GetPlatformRes(label, key, value);
    }
    uint32_t GetCoreNum() const { return Number("SoCInfo.vector_core_cnt"); }
    uint32_t GetCoreNumWithLock() const { return GetCoreNum(); }
    uint32_t GetCoreNumByType(const std::string& type) const {
        return type == "VectorCore" ? GetCoreNum() : Number("SoCInfo.ai_core_cnt");
    }
    void GetLocalMemSize(LocalMemType type, uint64_t& bytes) const {
        const char* const keys[] = {"AICoreSpec.l0_a_size", "AICoreSpec.l0_b_size",
                                    "AICoreSpec.l0_c_size", "AICoreSpec.l1_size",
                                    "SoCInfo.l2_size",      "AICoreSpec.ub_size",
                                    "SoCInfo.memory_size"};
        if (type < LocalMemType::RESERVED) bytes = Number(keys[int(type)]);
    }
    // In bytes for each cycle. The manual reserves the other memories.
    void GetLocalMemBw(LocalMemType type, uint64_t& rate) const {
        rate = type == LocalMemType::L2    ? Number("AICoreMemoryRates.l2_rate")
               : type == LocalMemType::HBM ? Number("AICoreMemoryRates.ddr_rate")
                                           : 0;
    }

    static const char* Find(const std::string& key) {
        const char* found = strstr(mcore::platform_entries(), (key + "=").c_str());
        return found ? found + key.size() + 1 : nullptr;
    }
    static uint64_t Number(const char* key) { return Find(key) ? strtoull(Find(key), 0, 10) : 0; }
};

struct OptionalInfo {
    std::string soc_version, core_type, l1_fusion_flag;
    uint32_t ai_core_num = 0;
};

struct PlatformInfo {
    struct { std::string short_soc_version; } str_info;
    struct { uint32_t ai_core_cnt, vector_core_cnt; uint64_t memory_size, l2_size; } soc_info{};
    struct { uint64_t l0_a_size, l0_b_size, l0_c_size, l1_size, ub_size; } ai_core_spec{};
};

struct PlatformInfoManager {
    static PlatformInfoManager& Instance() {
        static PlatformInfoManager only;
        return only;
    }
    static PlatformInfoManager& GeInstance() { return Instance(); }
    uint32_t InitializePlatformInfo() { return 0; }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo& optional) {
        const auto number = PlatFormInfos::Number;
        PlatFormInfos().GetPlatformRes("version", "SoC_version", optional.soc_version);
        PlatFormInfos().GetPlatformRes("version", "Short_SoC_version",
                                       info.str_info.short_soc_version);
        optional.ai_core_num = number("SoCInfo.ai_core_cnt");
        info.soc_info = {optional.ai_core_num, uint32_t(number("SoCInfo.vector_core_cnt")),
                         number("SoCInfo.memory_size"), number("SoCInfo.l2_size")};
        info.ai_core_spec = {number("AICoreSpec.l0_a_size"), number("AICoreSpec.l0_b_size"),
                             number("AICoreSpec.l0_c_size"), number("AICoreSpec.l1_size"),
                             number("AICoreSpec.ub_size")};
        return 0;
    }
};

}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_55, AS31XM1 = 5, ASCEND031,
    ASCEND035, ASCEND310, ASCEND610, ASCEND610Lite, ASCEND910_93, BS9SX1A, BS9SX2A, HI3796CV300CS,
    HI3796CV300ES, MC61AM21A, MC62, SD3403, KIRINX90, KIRIN9030, MC32DM11A, ASCEND350,
    ASCEND910_95 = ASCEND950, MC62CM12A = MC62, RESERVED_VERSION = 99999
};

class PlatformAscendC {
    static uint64_t Number(const char* key) { return fe::PlatFormInfos::Number(key); }
    uint32_t reserved_ub = 0;

public:
    explicit PlatformAscendC(const fe::PlatFormInfos*) {}
    uint32_t GetCoreNumAic() const { return Number("SoCInfo.cube_core_cnt"); }
    uint32_t GetCoreNumAiv() const { return Number("SoCInfo.vector_core_cnt"); }
    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetCoreNumVector() const { return 0; }  // Only the 310P has such cores.
    uint32_t GetVecRegLen() const { return Number("AICoreSpec.vector_reg_width"); }
    NpuArch GetCurNpuArch() const { return NpuArch(Number("version.NpuArch")); }
    // The 910_93 calls itself a 910B here.
    SocVersion GetSocVersion() const {
        return GetCurNpuArch() == NpuArch::DAV_2201 ? SocVersion::ASCEND910B
                                                    : SocVersion::ASCEND950;
    }
    uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
    uint32_t GetResCubeGroupWorkSpaceSize() const { return 1 << 20; }
    uint32_t GetResGroupBarrierWorkSpaceSize() const { return 1 << 20; }
    void ReserveLocalMemory(ReservedSize size) { reserved_ub = 8192 << int(size); }

    void GetCoreMemSize(CoreMemType type, uint64_t& bytes) const {
        fe::PlatFormInfos().GetLocalMemSize(fe::LocalMemType(type), bytes);
        const bool holds_messages = type == CoreMemType::UB || type == CoreMemType::L1;
        if (holds_messages && GetSocVersion() == SocVersion::ASCEND910B) bytes -= 256;
        if (type == CoreMemType::UB) bytes -= reserved_ub;
        if (type == CoreMemType::FB) bytes = Number("AICoreSpec.fb0_size");
        if (type == CoreMemType::BT) bytes = Number("AICoreSpec.bt_size");
    }
    void GetCoreMemBw(CoreMemType type, uint64_t& rate) const {
        fe::PlatFormInfos().GetLocalMemBw(fe::LocalMemType(type), rate);
    }

    // The blocks of a mixed kernel that give `slices` vector cores, or 0 if there are too few.
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        if (!cubes || cubes > vectors) return slices;
        const uint32_t ratio = vectors / cubes, blocks = (slices + ratio - 1) / ratio;
        return ratio == 2 && blocks > cubes ? 0 : blocks;
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        return CalcTschNumBlocks(slices, cubes, vectors);
    }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC only(nullptr);
        return &only;
    }
};

}  // namespace platform_ascendc
