// `Matmul`, and how a kernel registers its objects. Both depend on ASCENDC_CUBE_ONLY.
#pragma once
#include "mcore/matmul.h"

namespace mcore {

// It lasts as long as the scope in which the objects were registered.
class MatmulRegistration {
    const void* workspace;
    int64_t count = 0;
    bool connects = false;
    MatmulCalls* last = nullptr;

    void add(MatmulCalls& object) {
        if (connects) serves = object.mcore_attach(workspace, count++);
#if ENABLE_CV_COMM_VIA_SSBUF || KFC_C310_SSBUF
        if (connects) object.mcore_use_ssbuf();
#endif
        (last = &object)->Init(nullptr);
    }
    void add(const TCubeTiling* tiling) { last->Init(tiling); }

public:
    bool serves = false;
    // Each object may be followed by a pointer to its tiling.
    template <class... Items>
    MatmulRegistration(bool connects, AscendC::TPipe*, const void* workspace, Items&&... items)
        : workspace(workspace), connects(connects) {
        if (connects || mcore_core_type == AscendC::AIC) (add(items), ...);
        if (serves) call("mcore.asc.adv.matmul.link:serve");
    }
    ~MatmulRegistration() { if (connects) call("mcore.asc.adv.matmul.link:disconnect"); }
};

}  // namespace mcore

namespace AscendC {

// Messages need no clearing here.
inline void clearWorkspace(const void*) {}
inline void ClearWorkspace(const void*) {}

#ifdef ASCENDC_CUBE_ONLY
template <MCORE_MATMUL_PARAMETERS>
using Matmul = MatmulImpl<MCORE_MATMUL_ARGUMENTS>;
#define REGIST_CUBE_OBJ(...)                                                     \
    if (mcore::MatmulRegistration(false, __VA_ARGS__); mcore_core_type != AscendC::AIC) return
#else
template <MCORE_MATMUL_PARAMETERS>
using Matmul = MatmulClient<MCORE_MATMUL_ARGUMENTS>;
#define REGIST_CUBE_OBJ(...)                                        \
    MCORE_MENTION(&mcore_cube_buffer);                              \
    MCORE_MENTION(&mcore_vector_buffer);                            \
    mcore::MatmulRegistration mcore_matmuls(true, __VA_ARGS__);     \
    if (mcore_matmuls.serves) return
#endif
#define REGIST_MATMUL_OBJ REGIST_CUBE_OBJ
#define REGIST_MATMUL_OBJ_STATIC REGIST_CUBE_OBJ

}  // namespace AscendC
