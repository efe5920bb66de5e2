// opbase's small helpers for tiling functions.
#pragma once

namespace Ops::Base {

// Whether the vector unit computes in registers.
inline bool IsRegbaseSocVersion(const gert::ExtendedKernelContext*) {
    return platform_ascendc::PlatformAscendCManager::GetInstance()->GetVecRegLen();
}

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}

}  // namespace Ops::Base
